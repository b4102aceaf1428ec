"""Gradient boosting itself: each round fits trees to the loss's derivatives and adds them to the scores."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.growth.grower import Grower
from gputrees.growth.harvest import Harvest
from gputrees.growth.newton import Newton
from gputrees.growth.settings import Settings
from gputrees.losses.base import Loss
from gputrees.model.prediction import constant_scores
from gputrees.model.trees import Trees
from gputrees.numerics.hashing import derive
from gputrees_backends.protocol import Backend, HostArray

# A leaf needs this much hessian, as a share of the lightest row's weight. With less, its rows are already certain.
LEAST_HESSIAN = 1e-3


class Recipe(NamedTuple):
    loss: Loss
    settings: Settings
    learning_rate: float
    l2_regularization: float
    seed: int


def boost(
    backend: Backend,
    table: BinnedTable,
    targets: HostArray,
    weights: HostArray | None,
    recipe: Recipe,
    rounds: Iterable[int],
) -> tuple[HostArray, Trees]:
    """Return the start scores and the trees: one for each output in each round."""
    loss, by_column = recipe.loss, table.bins.by_column
    start = np.array(loss.start(targets, weights))
    least_hessian = LEAST_HESSIAN * (1.0 if weights is None else float(weights.min()))
    newton = Newton(recipe.l2_regularization, least_hessian, loss.longest_step, recipe.learning_rate)
    rules = recipe.settings.rules(table.row_count, by_column.shape[0])
    batch = newton.new_batch(backend, len(start), table.row_count, rules)
    grower, harvest = Grower(backend, table, recipe.settings, newton, len(start)), Harvest(backend, table)
    rows = backend.receive(targets), None if weights is None else backend.receive(weights)
    scores = constant_scores(backend, start, table.row_count)

    for number in rounds:
        backend.differentiate(loss.objective, scores, *rows, batch)
        grown = grower.grow(batch, derive(recipe.seed, number))
        backend.add_trees(grower.routing, grown.walk, by_column, scores)
        harvest.add(grown)
    return start, harvest.trees()
