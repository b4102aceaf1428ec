"""Reads a y of one or several outputs, and weights its classes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from gputrees.data.class_limits import check_boosted_classes
from gputrees.data.inputs import as_array
from gputrees.data.targets import LARGEST, LEAST_WEIGHT, Weights, read_classes, read_numbers
from gputrees_backends.arrays import to_host
from gputrees_backends.protocol import HostArray


class Outputs(NamedTuple):
    """The rows that count."""

    targets: HostArray  # (rows, outputs) floats: values, or slots, which number the classes of all outputs in turn
    weights: Weights
    classes: list[HostArray] | None = None

    @property
    def sizes(self) -> list[int]:
        """How many slots each output has."""
        return [1] * self.targets.shape[1] if self.classes is None else list(map(len, self.classes))


def _columns(y: Any, several: bool) -> list[Any]:
    if hasattr(y, "tocsr"):
        raise TypeError("y is sparse, and sparse targets are not supported. Pass y.toarray().")
    frame = nw.from_native(y, pass_through=True, allow_series=True)
    if y is None or not several or isinstance(frame, nw.Series):
        return [y]
    if isinstance(frame, nw.DataFrame):
        return list(frame.iter_columns()) or [y]
    array = to_host(as_array(y))
    return list(array.T) if array.ndim == 2 and array.shape[1] else [array]


def _side_by_side(columns: list[HostArray]) -> HostArray:
    return columns[0].reshape(-1, 1) if len(columns) == 1 else np.column_stack(columns)


def read_values(y: Any, row_count: int, weights: Weights, several: bool, name: str = "y") -> Outputs:
    """Unless `several`, y must be one column."""
    columns = [read_numbers(column, row_count, weights.kept, name) for column in _columns(y, several)]
    return Outputs(_side_by_side(columns), weights)


def read_labels(
    y: Any,
    row_count: int,
    weights: Weights,
    several: bool,
    class_weight: Any,
    known: list[HostArray] | None,
    all_classes: bool = False,
    boosted: bool = True,
) -> Outputs:
    """`known` are the classes of a model that is being extended. `all_classes` lists those of no weight too."""
    read = [read_classes(column, row_count, weights.kept, all_classes) for column in _columns(y, several)]
    classes, numbers = map(list, zip(*read, strict=True))
    if boosted and known is None:
        check_boosted_classes(len(classes[0]), len(numbers[0]))
    if known is not None and len(known) == len(classes):
        numbers, classes = list(map(_renumbered, numbers, classes, known)), known
    targets = _side_by_side(numbers)
    targets[:, 1:] += np.cumsum(list(map(len, classes)))[:-1]
    if class_weight is None:
        return Outputs(targets, weights, classes)
    values = np.ones(len(targets)) if weights.values is None else weights.values
    for own, labels, given in zip(numbers, classes, _for_each_output(class_weight, len(classes)), strict=True):
        places = own.astype(np.intp)
        values = values * _class_weights(given, labels, np.bincount(places, weights.values, len(labels)))[places]
    if not (values.any() and ((values == 0) | ((values >= LEAST_WEIGHT) & (values <= LARGEST))).all()):
        raise ValueError(f"class_weight must leave some rows a weight, and each zero or in {LEAST_WEIGHT}..{LARGEST}.")
    if values.all():
        return Outputs(targets, Weights(weights.kept, values), classes)
    kept = np.flatnonzero(values)
    return Outputs(targets[kept], Weights(kept if weights.kept is None else weights.kept[kept], values[kept]), classes)


def _renumbered(numbers: HostArray, labels: HostArray, known: HostArray) -> HostArray:
    places = {label: float(place) for place, label in enumerate(known.tolist())}
    if new := [label for label in labels.tolist() if label not in places]:
        raise ValueError(f"y has classes that the first training rows lack: {new[:10]}.")
    return np.array([places[label] for label in labels.tolist()])[numbers.astype(np.intp)]


def _for_each_output(class_weight: Any, outputs: int) -> list[Any]:
    given = [class_weight] * outputs if isinstance(class_weight, str) else class_weight
    given = [given] if isinstance(given, Mapping) else given
    if len(given) != outputs:
        raise ValueError(f"class_weight must have a dict for each of y's {outputs} outputs, but has {len(given)}.")
    return list(given)


def _class_weights(given: Any, labels: HostArray, totals: HostArray) -> HostArray:
    if isinstance(given, str):
        balanced: HostArray = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        return balanced
    names = labels.tolist()
    # A class may be absent from one fold; but then every class that is present must be named, or it is a typing error.
    if (unknown := given.keys() - set(names)) and not given.keys() >= set(names):
        raise ValueError(f"class_weight names {list(unknown)[:10]}, but the classes of y are {names[:10]}.")
    return np.array([given.get(label, 1.0) for label in names], np.float64)
