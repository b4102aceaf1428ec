"""What a round fits to the gradients: a tree for each output, or one tree whose leaves are vectors."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.data.codes import Reader, are_keys
from gputrees.estimators.boosting.rows import Labelled
from gputrees.growth.direct.job import SQUARED_ERROR
from gputrees.growth.direct.plan import Plan, Sampling, Task
from gputrees.growth.direct.residuals import add_leaf, write_residuals
from gputrees.growth.direct.search import DirectSearch
from gputrees.growth.settings import Settings
from gputrees.growth.stored.bounded import BOUNDED
from gputrees.growth.stored.collection import Collection
from gputrees.growth.stored.fixed_point import Limits
from gputrees.growth.stored.line_search import LineSearch
from gputrees.growth.stored.newton import PLAIN, Newton
from gputrees.growth.stored.search import StoredSearch, walk_by_keys
from gputrees.growth.stored.spread import SpreadLineSearch
from gputrees.losses.base import Loss, Sample
from gputrees.model.routing import BY_KEY_OR_BITS
from gputrees.model.sparse_walk import add_trees
from gputrees.model.trees import LEAF, Trees, join
from gputrees.numerics.elementary import INFINITY
from gputrees.numerics.hashing import derive
from gputrees_backends.protocol import Array, Backend

# A leaf needs this much hessian, as a share of the lightest row's. With less, its rows are already certain.
LEAST_HESSIAN = 1e-3


class Recipe(NamedTuple):
    loss: Loss
    settings: Settings
    limits: Limits  # as the user set them
    learning_rate: float
    forest_size: int
    vector_leaves: bool
    seed: int

    @property
    def trees_per_round(self) -> int:
        return self.forest_size * (1 if self.vector_leaves else len(self.loss.start))


class Follower(NamedTuple):
    """Rows whose scores follow the fit."""

    codes: Array  # (features, rows): codes in the training bins, or int64 order keys
    scores: Array


class Learner(Protocol):
    def fit_round(self, number: int, followers: list[Follower]) -> None:
        """Grow a round's trees at the training rows' scores, and add them to those of the followers."""

    def trees(self) -> Trees: ...


class ScalarLeaves:
    def __init__(self, backend: Backend, table: BinnedTable, rows: Labelled, sample: Sample, recipe: Recipe) -> None:
        self.backend, self.sample, self.recipe = backend, sample, recipe
        loss, limits, settings = recipe.loss, recipe.limits, recipe.settings
        lightest = loss.typical_hessian * (1.0 if rows.weights is None else float(rows.weights.min()))
        # A line search finds its steps in other units than those of the gradients.
        longest_step = INFINITY if loss.levels else min(limits.longest_step, loss.longest_step)
        is_bounded = limits.l1 > 0 or longest_step < loss.longest_step or settings.constraints.directions.any()
        limits = limits._replace(
            least_hessian=max(limits.least_hessian, LEAST_HESSIAN * lightest), longest_step=longest_step
        )
        self.newton = Newton(
            limits, recipe.learning_rate / recipe.forest_size, BOUNDED if is_bounded else PLAIN, rows.share
        )
        rules = settings.rules(all_rows := rows.targets.shape[1], len(table.bin_counts))
        self.batch = self.newton.new_batch(backend, len(loss.start), table.row_count, rules)
        self.search = StoredSearch(backend, table, settings, self.newton, self.batch, bool(loss.levels), rows.share)
        kind = LineSearch if rows.share is None else SpreadLineSearch
        self.line_search = (
            kind(backend, rows.weights, all_rows, loss.levels, rules, rows.share) if loss.levels else None
        )
        self.collection = Collection(backend, table.bin_counts)
        self.constants = backend.receive(np.array(loss.constants))

    def fit_round(self, number: int, followers: list[Follower]) -> None:
        backend, recipe, line_search, forest = self.backend, self.recipe, self.line_search, []
        if line_search and recipe.loss.reach_level:
            self.constants = line_search.renew_reaches(self.sample.rows, recipe.loss.reach_level)
        sample = self.sample
        if line_search and recipe.loss.soft_level:
            sample = sample._replace(rows=line_search.rescaled(sample.rows, recipe.loss.soft_level))
        for member in range(recipe.forest_size):
            recipe.loss.differentiate(backend, sample, self.constants, self.batch)
            forest += self.search.grow(derive(recipe.seed, number * recipe.forest_size + member))
            if line_search:
                line_search.refit(
                    forest[-1], self.search.rows, self.sample.rows, recipe.limits.longest_step, self.newton.shrinkage
                )
        for grown in forest:
            for codes, scores in followers:
                if are_keys(backend, codes):
                    add_trees(backend, BY_KEY_OR_BITS, walk_by_keys(backend, grown), codes, scores[grown.outputs, :])
                else:
                    add_trees(backend, self.search.routing, grown.walk, codes, scores[grown.outputs, :])
            self.collection.add(grown)

    def trees(self) -> Trees:
        return self.collection.trees()


class VectorLeaves:
    """For squared error, where a classic tree of several outputs on the residuals is the Newton step."""

    def __init__(self, backend: Backend, table: BinnedTable, rows: Labelled, sample: Sample, recipe: Recipe) -> None:
        self.backend, self.sample, self.recipe, settings = backend, sample, recipe, recipe.settings
        task = Task(SQUARED_ERROR, np.zeros(rows.targets.shape[::-1]), len(rows.targets), rows.weights)
        sampling = Sampling(max(1, round(settings.subsample * table.row_count)), settings.features_per_tree)
        plan = Plan(settings, sampling, False, recipe.seed, recipe.limits.least_share, 0.0, 0.0)
        self.search = DirectSearch(backend, table, task, plan, recipe.forest_size)
        self.parts: list[Trees] = []

    def fit_round(self, number: int, followers: list[Follower]) -> None:
        backend, search, size, (scores, targets, _) = (
            self.backend,
            self.search,
            self.recipe.forest_size,
            self.sample.rows,
        )
        rate, penalty = self.recipe.learning_rate / size, self.recipe.limits.l2
        backend.each(write_residuals, scores.shape[1], scores, targets, scores.shape[0], search.job.targets, cost=5)
        trees = search.grow(number * size, size)
        for codes, own in followers:
            arguments = search.grower.nodes, size, search.job.pool, Reader.of(backend, codes), rate, penalty, own
            backend.each(add_leaf, codes.shape[1], *arguments, cost=30 * size)
        weights = np.repeat(trees.weight[trees.feature == LEAF], trees.vote_counts)
        self.parts.append(replace(trees, votes=trees.votes * (rate * weights / (weights + penalty))))

    def trees(self) -> Trees:
        return join(self.parts)
