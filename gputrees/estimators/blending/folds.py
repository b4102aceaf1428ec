"""Which rows a blend's members are fitted on, and which they then predict."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gputrees.data.inputs import Input, as_array
from gputrees.data.outputs import Outputs
from gputrees.data.targets import read_groups
from gputrees.estimators.boosting.rows import Labelled, places_for_holding_out
from gputrees.estimators.members import select
from gputrees_backends.arrays import to_host
from gputrees_backends.protocol import HostArray


class Fold(NamedTuple):
    """Places among the rows that have weight."""

    fitted: HostArray
    held_out: HostArray


def make_folds(cv: Any, data: Input, outputs: Outputs, groups: Any, seed: int) -> list[Fold]:
    kept, targets = outputs.weights.kept, outputs.targets[:, 0]
    if len(targets) < 2:
        raise ValueError("1 sample is too few to predict any row from the others. Use method='uniform'.")
    if isinstance(cv, Integral):
        return _shuffled(int(cv), outputs, seed)
    if hasattr(cv, "split"):
        groups = None if groups is None else read_groups(groups, "groups", data.row_count, kept)
        pairs = cv.split(select(data, kept, None), targets, groups)
        folds = [Fold(*(_rows(part, len(targets)) for part in pair)) for pair in pairs]
    else:
        folds = [Fold(*(_among(_rows(part, data.row_count), kept) for part in pair)) for pair in cv]
    folds = [fold for fold in folds if len(fold.held_out)]
    if not folds or not all(len(fold.fitted) for fold in folds):
        raise ValueError("cv must hold out some rows that have weight, and leave each fold some to fit on.")
    if any(np.isin(fold.held_out, fold.fitted).any() for fold in folds):
        raise ValueError("cv holds out rows that the same fold is fitted on, which would favour members that overfit.")
    return folds


def _shuffled(count: int, outputs: Outputs, seed: int) -> list[Fold]:
    """Every fold is fitted on every class. So a class's only row goes in a last fold, with nothing to fit on."""
    targets, by_class = outputs.targets[:, 0], outputs.classes is not None
    places = places_for_holding_out(Labelled(outputs.targets.T, None, None, None), by_class, seed)
    numbers = (places * min(count, len(places))).astype(np.intp)
    if by_class:
        classes = targets.astype(np.intp)
        numbers[np.bincount(classes)[classes] == 1] = len(places)
    return [
        Fold(np.flatnonzero((numbers != number) & (number < len(places))), np.flatnonzero(numbers == number))
        for number in np.unique(numbers)
    ]


def _rows(given: Any, row_count: int) -> HostArray:
    rows = to_host(as_array(given))
    if rows.dtype == bool and rows.shape == (row_count,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (len(rows) and not (rows.dtype.kind in "iu" and 0 <= rows.min() <= rows.max() < row_count)):
        raise ValueError(f"cv must give pairs of lists of row numbers, from 0 to {row_count - 1}.")
    return rows.astype(np.intp)


def _among(rows: HostArray, kept: HostArray | None) -> HostArray:
    return rows if kept is None else np.searchsorted(kept, rows[np.isin(rows, kept)])
