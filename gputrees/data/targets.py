"""Checks and reads y and sample_weight. Rows of weight zero are dropped before anything looks at them."""

import warnings
from typing import Any, NamedTuple, cast

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.exceptions import DataConversionWarning

from gputrees.data.class_limits import check_classes
from gputrees.data.columns import Column, Kind, Labels, Numbers, is_number, label_order, read_series, read_vector
from gputrees.data.inputs import as_array
from gputrees.numerics.sums import count_each
from gputrees_backends.arrays import to_host
from gputrees_backends.protocol import HostArray

LARGEST = 1e100  # the product of a target and a weight, summed over all rows, must stay finite
LEAST_WEIGHT = 1e-100


class Weights(NamedTuple):
    kept: HostArray | None  # the rows of positive weight; None if that is all of them
    values: HostArray | None  # of those rows; None if no weights were given


def read_weights(sample_weight: Any, row_count: int) -> Weights:
    if sample_weight is None:
        return Weights(None, None)
    if is_number(sample_weight):
        sample_weight = np.full(row_count, sample_weight)
    weights = _as_floats(_read_column(sample_weight, "sample_weight", row_count), "sample_weight")
    valid = (weights == 0) | ((weights >= LEAST_WEIGHT) & (weights <= LARGEST))
    _require(valid, weights, None, f"sample_weight must be zero or between {LEAST_WEIGHT} and {LARGEST}")
    if weights.all():
        return Weights(None, weights)
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to fit.")
    kept = np.flatnonzero(weights)
    return Weights(kept, weights[kept])


def read_numbers(y: Any, row_count: int, kept: HostArray | None, name: str = "y") -> HostArray:
    """Return a regressor's targets."""
    targets = _as_floats(_read_target(y, row_count, kept, name), name)
    valid = (targets >= -LARGEST) & (targets <= LARGEST)
    _require(valid, targets, kept, f"{name} must be finite, not NaN, and within {LARGEST} of zero")
    return targets


def read_classes(y: Any, row_count: int, kept: HostArray | None, all_classes: bool) -> tuple[HostArray, HostArray]:
    """Return the sorted classes, of the `kept` rows or of all, and each kept row's class number as a float."""
    whole = _read_target(y, row_count, None)
    if isinstance(whole, Numbers) and whole.kind is not Kind.NUMBER:
        raise ValueError(f"Unknown label type: y holds {whole.kind.value}. Give classes as text or integers.")
    if isinstance(whole, Numbers) and whole.rests is not None and whole.values.dtype.kind == "f":
        whole = whole.as_labels()
    column = whole if kept is None else whole.take(kept)
    listed = whole if all_classes else column
    if isinstance(column, Labels):
        _require(column.places >= 0, np.broadcast_to(np.nan, len(column.places)), kept, "y must have no missing label")
        present = np.flatnonzero(cast(Labels, listed).counts()).tolist()
        check_classes(len(present))  # before sorting what may be millions of ids
        order = sorted(present, key=lambda at: label_order(column.distinct[at]))
        classes = _as_given([column.distinct[at] for at in order], y)
        ranks = np.zeros(len(column.distinct))
        ranks[order] = np.arange(len(order))
        numbers = ranks[column.places]
    elif (small := _as_small_integers(values := cast(Numbers, listed).values)) is not None:
        is_present = count_each(small, int(small.max()) + 1) > 0  # far quicker than searching
        classes = np.flatnonzero(is_present).astype(values.dtype)
        small = small if listed is column else small[kept]
        numbers = small.astype(np.float64) if is_present.all() else (np.cumsum(is_present, dtype=np.float64) - 1)[small]
    else:
        _require(np.isfinite(column.values), column.values, kept, "y must have no NaN or infinite label")
        classes = np.unique(values)
        classes = classes[np.isfinite(classes)]
        numbers = np.searchsorted(classes, column.values).astype(np.float64)
    if classes.dtype.kind == "f" and (fractional := classes[classes != np.floor(classes)]).size:
        raise ValueError(f"Unknown label type: continuous. y holds values such as {fractional[0]}; use a regressor.")
    check_classes(len(classes))
    return classes, numbers


def _as_small_integers(values: HostArray) -> HostArray | None:
    if not (len(values) and float(values.min()) >= 0 and (highest := float(values.max())) < len(values)):
        return None
    small = values.astype(np.min_scalar_type(int(highest)))
    return small if values.dtype.kind != "f" or (small == values).all() else None


def _as_given(labels: list[Any], y: Any) -> HostArray:
    """Return labels in the plainest array that leaves each as it was."""
    if isinstance(y, np.ndarray) and y.dtype.kind in "SUT":
        return np.array(labels, y.dtype)
    if all(map(is_number, labels)) and (numbers := np.array(labels)).tolist() == labels:
        return numbers
    return np.fromiter(labels, object)


def read_groups(ids: Any, name: str, row_count: int, kept: HostArray | None) -> HostArray:
    """Return a number for each row, which depends only on the order of the distinct ids."""
    labels = _read_target(ids, row_count, kept, name).as_labels()
    _require(
        labels.places >= 0, np.broadcast_to(np.nan, len(labels.places)), kept, f"{name} must have no missing value"
    )
    order = sorted(range(len(labels.distinct)), key=lambda at: label_order(labels.distinct[at]))
    numbers: HostArray = np.argsort(order)[labels.places]
    return numbers


def _read_target(y: Any, row_count: int, kept: HostArray | None, name: str = "y") -> Column:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    column = _read_column(y, name, row_count)
    return column if kept is None else column.take(kept)


def _read_column(values: Any, name: str, row_count: int) -> Column:
    series = nw.from_native(values, pass_through=True, allow_series=True)
    vector = series if isinstance(series, nw.Series | nw.DataFrame) else to_host(as_array(values))
    if vector.shape == (row_count, 1) and name == "y":
        message = "A column-vector y was passed when a 1d array was expected. Pass y with shape (n_samples,)."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        vector = vector[:, 0]
    if vector.shape != (row_count,):
        raise ValueError(f"{name} must have one value for each of X's {row_count} rows, but has shape {vector.shape}.")
    return read_series(vector, name) if isinstance(vector, nw.Series) else read_vector(np.asarray(vector), name)


def _as_floats(column: Column, name: str) -> HostArray:
    numbers = column if isinstance(column, Numbers) else column.as_numbers()
    if numbers is None or numbers.kind is not Kind.NUMBER:
        raise ValueError(f"{name} must hold numbers, but holds {numbers.kind.value if numbers else 'text'}.")
    return numbers.values.astype(np.float64)


def _require(valid: HostArray, values: HostArray, kept: HostArray | None, rule: str) -> None:
    if not valid.all():
        first = int(np.argmin(valid))
        shown = "NaN" if np.isnan(values[first]) else values[first]
        raise ValueError(f"{rule}, but row {first if kept is None else kept[first]} (from 0) is {shown}.")
