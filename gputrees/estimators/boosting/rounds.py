"""Gradient boosting itself: each round fits trees to the loss's derivatives and adds them to the scores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.data.codes import take_rows
from gputrees.data.shares import Share, places_held
from gputrees.estimators.boosting.learners import Follower, Learner, Recipe, ScalarLeaves, VectorLeaves
from gputrees.estimators.boosting.rows import Labelled
from gputrees.growth.stored.fixed_point import lift_light_weights
from gputrees.losses.totals import Meter
from gputrees_backends.protocol import Array, Backend, HostArray


class Booster:
    """Boosts from the rows' `scores`."""

    def __init__(self, backend: Backend, table: BinnedTable, rows: Labelled, scores: Array, recipe: Recipe) -> None:
        rows = rows if rows.weights is None else rows._replace(weights=lift_light_weights(rows.weights))
        self.backend, self.loss, self.sample = backend, recipe.loss, rows.sample(backend, scores)
        kind: Callable[..., Learner] = VectorLeaves if recipe.vector_leaves else ScalarLeaves
        self.learner = kind(backend, table, rows, self.sample, recipe)
        self.followers = [Follower(table.bins.by_column, scores)]

    def follow(self, codes: Array, rows: Labelled, scores: Array) -> Meter:
        """Keep the scores of other rows up to date, and return what measures them."""
        self.followers.append(Follower(codes, scores))
        return Meter(self.backend, self.loss, rows.sample(self.backend, scores))

    def add_round(self, number: int) -> None:
        self.learner.fit_round(number, self.followers)


def best_start(backend: Backend, rows: Labelled, recipe: Recipe) -> HostArray:
    start = np.array(recipe.loss.start)
    if recipe.loss.start_is_a_guess:
        start += Meter(backend, recipe.loss, rows.sample(backend, rows.scores(backend, start))).best_shift()
    return start


def part_of(backend: Backend, table: BinnedTable, rows: HostArray, share: Share | None) -> BinnedTable:
    """Return some of the rows, in the same bins."""
    codes = take_rows(backend, table.bins.by_column, places_held(share, rows))
    return replace(table, bins=table.bins._replace(by_column=codes))
