"""What the parameters left at "auto" become. The rules look only at the table's shape, and at held-out rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.estimators.boosting.learners import Recipe
from gputrees.estimators.boosting.rounds import Booster, part_of
from gputrees.estimators.boosting.rows import Labelled, places_for_holding_out
from gputrees.losses.totals import Meter
from gputrees_backends.protocol import Backend, HostArray

# With a given number of rounds: textbook boosting.
PLAIN = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "subsample": 1.0,
    "max_features": None,
    "l2_regularization": 0.0,
    "max_depth": 6,
}
LEAST_SEARCHED_ROWS = 100  # on fewer, held-out rows say too little
MOST_FOLDS = 5
FOLD_CELLS = 5e6  # rows times features times outputs, in all the folds, beyond which no more are added
ENOUGH_HELD_OUT = 3000  # rows, in all the folds
HELD_OUT_SHARE = 0.2
LEAST_PATIENCE = 30
UNSEARCHED_ROUNDS = 300  # if no rows can be held out
CERTAIN = 1e-4  # of its first loss, at which a classifier has no more to learn
FENCE = 3  # times the span of all but the extreme targets
LEAST_FALL = 1e-4  # of the loss, or of its fall so far if that is less, for a round to count as better


class Size(NamedTuple):
    rows: int
    features: int
    outputs: int


def plain(size: Size) -> dict[str, Any]:
    return PLAIN | {"min_samples_leaf": min(20, max(1, size.rows // 20))}


def tuned(size: Size, classifies: bool) -> dict[str, Any]:
    """`n_estimators` is the most rounds to try."""
    # With few rows for each feature, a node that is denied the right one finds a false one.
    is_wide = size.rows < 5 * size.features
    return {
        "n_estimators": 2000,
        "learning_rate": round(min(0.1, 0.04 * max(1.0, size.rows * size.outputs / 5000) ** 0.25), 3),
        "subsample": 0.8,
        "max_features": None
        if is_wide
        else min(size.features, math.ceil(size.features * 0.2 + math.sqrt(size.features))),
        "l2_regularization": 0.25 if classifies else 1.0,  # the hessian of one undecided row
        "max_depth": 6,
        "min_samples_leaf": min(20, max(3, round(math.sqrt(size.rows) / 10))),
    }


def light(weights: HostArray | None) -> float:
    """Return the weight that a penalty is counted in: one that most rows exceed, so that it stifles few."""
    return 1.0 if weights is None else float(np.quantile(weights, 0.1, method="lower"))


def _fenced(targets: HostArray) -> HostArray:
    """Pull in wild targets, of which one would otherwise decide the rounds alone."""
    low, high = np.quantile(targets, [0.01, 0.99], axis=1, keepdims=True, method="nearest")
    margin = np.where(high > low, FENCE * (high - low), np.inf)
    return np.asarray(np.clip(targets, low - margin, high + margin))


def choose_rounds(
    backend: Backend,
    table: BinnedTable,
    rows: Labelled,
    classifies: bool,
    start: HostArray,
    recipe: Recipe,
    rounds: Any,
) -> tuple[int, dict[str, HostArray]]:
    """Boost a few folds side by side. Return the rounds that suit all the rows, and the fitted attribute of scores."""
    boosters, meters, true_meters, places = [], [], [], places_for_holding_out(rows, classifies, recipe.seed)
    given = rows
    if not classifies and rows.offsets is None and rows.queries is None:
        rows = rows._replace(targets=_fenced(rows.targets))
    has_wild_targets = not np.array_equal(rows.targets, given.targets)
    affordable = FOLD_CELLS / (len(places) * len(table.bin_counts) * recipe.trees_per_round)
    for fold in range(math.ceil(min(MOST_FOLDS, affordable, ENOUGH_HELD_OUT / (HELD_OUT_SHARE * len(places))))):
        held_out = places // HELD_OUT_SHARE == fold
        inner, outer = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        if len(inner) and len(outer):
            fitted, tested = rows.take(inner), rows.take(outer)
            boosters.append(
                Booster(
                    backend, part_of(backend, table, inner, rows.share), fitted, fitted.scores(backend, start), recipe
                )
            )
            codes = part_of(backend, table, outer, rows.share).bins.by_column
            scores = tested.scores(backend, start)
            meters.append(boosters[-1].follow(codes, tested, scores))
            if has_wild_targets:  # the scores that a user sees are of the targets as they were given
                true_meters.append(Meter(backend, recipe.loss, given.take(outer).sample(backend, scores)))
    if not boosters:
        return UNSEARCHED_ROUNDS, {}
    curve = []

    def measure() -> float:
        losses = [meter.mean_loss() for meter in meters]
        curve.append([meter.mean_loss() for meter in true_meters] or losses)
        return sum(losses)

    best, lowest = 0, measure()
    first = lowest
    for number in rounds:
        for booster in boosters:
            booster.add_round(number)
        if (loss := measure()) < lowest - LEAST_FALL * min(first - lowest, abs(lowest)):
            best, lowest = number + 1, loss
        if number - best >= max(LEAST_PATIENCE, best // 5) or (classifies and lowest < CERTAIN * first):
            break
    chosen = max(1, round(best * (1 + HELD_OUT_SHARE / 2)))  # more rows bear more rounds
    return chosen, {"fold_scores_": -np.array(curve).T.copy()}
