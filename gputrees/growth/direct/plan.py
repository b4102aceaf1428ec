"""What is to be grown: the rows' targets, and how each tree samples, splits and is pruned."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gputrees.growth.direct.bags import Bag, draw_rows
from gputrees.growth.direct.job import ABSOLUTE_ERROR, SQUARED_ERROR
from gputrees.growth.frontier import write_root
from gputrees.growth.settings import Settings
from gputrees.numerics.sums import stable_sum
from gputrees_backends.devices import host_backend
from gputrees_backends.layout import NODE_FIELDS
from gputrees_backends.protocol import Array, Backend, HostArray

MOST_WHOLE_WEIGHT = 2**31  # beyond it, whole weights would leave a node's values too few bits
LEAST_REACHED = 0.1  # of the rows that even draws reach
BYTES_PER_ROW = 500  # of a tree that is growing: its nodes, lists and row arrays


class Task(NamedTuple):
    criterion: int
    targets: HostArray  # (rows, outputs) floats: values, or the slots of classes
    slots: int
    weights: HostArray | None


@dataclass(frozen=True)
class Sampling:
    draws: int  # of rows
    features: int  # that a tree may use
    replace: bool = False
    replace_features: bool = False
    balanced: bool = False
    evenly: bool = False  # with replacement, the rows' weights weigh their draws, and are not their chances

    @property
    def weighs_draws(self) -> bool:
        return self.evenly or not self.replace

    def suited_to(self, weights: HostArray | None) -> "Sampling":
        """Draw evenly if a few heavy rows would take nearly all the draws, and leave a tree nothing to learn from."""
        if weights is None or not self.replace:
            return self
        reached = stable_sum(np.minimum(weights * (self.draws / stable_sum(weights)), 1.0))
        return replace(self, evenly=reached < LEAST_REACHED * min(self.draws, len(weights)))


@dataclass(frozen=True)
class Plan:
    settings: Settings
    sampling: Sampling
    at_random: bool
    seed: int
    least_leaf_share: float
    least_decrease: float
    alpha: float

    def prunes(self, criterion: int) -> bool:
        """With absolute error, pruning also measures the gains, which the search only estimates."""
        return self.alpha > 0 or criterion == ABSOLUTE_ERROR


def batch_size(backend: Backend, task: Task, tree_count: int) -> int:
    """Return how many trees to grow together: enough to keep the device busy, in batches of about equal size."""
    row_count, outputs = task.targets.shape
    wanted = -(-backend.batch_rows // (row_count * backend.wide_teams)) * backend.wide_teams
    most = max(1, min(wanted, backend.batch_bytes // (row_count * (BYTES_PER_ROW + 100 * outputs))))
    return min(most, tree_count)


class Bags:
    """Draws the rows of batches of trees."""

    def __init__(self, backend: Backend, task: Task, sampling: Sampling) -> None:
        xp, (row_count, outputs), weights = backend.xp, task.targets.shape, task.weights
        as_given = weights is not None and sampling.weighs_draws
        whole = not sampling.balanced
        if as_given and weights is not None:
            whole &= bool(
                weights.sum() * (sampling.draws if sampling.replace else 1) < MOST_WHOLE_WEIGHT
                and (weights == np.floor(weights)).all()
            )
        chances = np.ones(1) if weights is None else weights if as_given else np.cumsum(weights)
        self.backend = backend
        self.bag = Bag(
            *(
                row_count,
                sampling.draws,
                sampling.replace,
                as_given,
                weights is not None and not as_given,
                backend.receive(chances),
            ),
            *(whole, sampling.balanced, backend.receive(task.targets.ravel()), outputs, task.slots),
        )
        self.scratch = xp.empty((backend.wide_teams, task.slots), dtype=xp.int64, device=backend.device)

    def draw(self, roots: Array, weights: Array, rows: Array) -> None:
        """See `draw_rows`. `rows` is untyped."""
        count, bag = roots.shape[0], self.bag
        work = 5 * count * (bag.draws + bag.row_count)
        self.backend.each_team(draw_rows, count, self.scratch, bag, roots, weights, rows, wide=True, work=work)


def counts_drawn(sampling: Sampling, seed: int, tree: int, row_count: int, chances: HostArray | None) -> HostArray:
    """Return how often one tree draws each row, on the host."""
    backend, root = host_backend(1), np.empty((1, NODE_FIELDS), np.int64)
    chances = None if sampling.evenly else chances
    task, counts = Task(SQUARED_ERROR, np.empty((row_count, 1)), 1, chances), np.empty(row_count, np.int64)
    backend.each(write_root, 1, root, row_count, seed, tree)
    Bags(backend, task, replace(sampling, balanced=False)).draw(root, counts, np.empty(4 * row_count, np.uint8))
    return counts
