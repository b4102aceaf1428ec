"""Gradient boosting itself: each round fits trees to the loss's derivatives and adds them to the scores."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.growth.settings import Settings
from gputrees.growth.stored.collection import Collection
from gputrees.growth.stored.fixed_point import lift_light_weights
from gputrees.growth.stored.newton import Newton
from gputrees.growth.stored.search import StoredSearch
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
    weights = None if weights is None else lift_light_weights(weights)
    least_hessian = LEAST_HESSIAN * (1.0 if weights is None else float(weights.min()))
    newton = Newton(recipe.l2_regularization, least_hessian, loss.longest_step, recipe.learning_rate)
    rules = recipe.settings.rules(table.row_count, by_column.shape[0])
    batch = newton.new_batch(backend, len(start), table.row_count, rules)
    search = StoredSearch(backend, table, recipe.settings, newton, batch)
    collection = Collection(backend, table.bin_counts)
    rows = backend.receive(targets), None if weights is None else backend.receive(weights)
    scores = constant_scores(backend, start, table.row_count)

    for number in rounds:
        backend.differentiate(loss.objective, scores, *rows, batch)
        grown = search.grow(derive(recipe.seed, number))
        backend.add_trees(search.routing, grown.walk, by_column, scores)
        collection.add(grown)
    return start, collection.trees()
