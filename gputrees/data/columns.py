"""Reads one column, of a frame or of an array, as numbers or as labels."""

import datetime
import numbers
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from itertools import compress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas

from gputrees_backends.protocol import HostArray

EXACT_INTEGERS = 2**53


class Kind(Enum):
    """What a column holds. The values are worded for error messages."""

    NUMBER = "numbers"
    DATE = "dates"
    DURATION = "durations"
    CATEGORY = "categories"
    EMPTY = "nothing"


@dataclass(frozen=True)
class Numbers:
    """Values in order; NaN is missing. Dates and durations are microseconds."""

    values: HostArray
    kind: Kind = Kind.NUMBER
    integers: HostArray | None = None  # the exact values, if they became floats only to hold NaN; 0 where missing

    def take(self, rows: HostArray) -> "Numbers":
        return Numbers(self.values[rows], self.kind, None if self.integers is None else self.integers[rows])

    def is_empty(self) -> bool:
        return bool(np.isnan(self.values[:1]).all() and np.isnan(self.values).all())

    def has_wide_integers(self) -> bool:
        return has_wide_integers(self.values if self.integers is None else self.integers)

    def as_labels(self) -> "Labels":
        if self.integers is not None:
            present, places = ~np.isnan(self.values), np.full(len(self.values), -1)
            distinct, places[present] = np.unique(self.integers[present], return_inverse=True)
            return Labels(places, distinct.tolist(), declared=False)
        distinct, places = np.unique(self.values, return_inverse=True)
        return _without_missing(places, distinct.tolist(), declared=False)


@dataclass(frozen=True)
class Labels:
    """Values without order: row i holds distinct[places[i]], or is missing if its place is -1."""

    places: HostArray
    distinct: list[Any]
    declared: bool  # the column's type says that it is categorical

    def take(self, rows: HostArray) -> "Labels":
        return Labels(self.places[rows], self.distinct, self.declared)

    def is_empty(self) -> bool:
        return bool((self.places[:1] < 0).all() and (self.places < 0).all())

    def has_wide_integers(self) -> bool:
        present = compress(self.distinct, self.counts())
        return any(isinstance(label, int | np.integer) and abs(int(label)) > EXACT_INTEGERS for label in present)

    def as_labels(self) -> "Labels":
        return self

    def counts(self) -> HostArray:
        return np.bincount(self.places + 1, minlength=len(self.distinct) + 1)[1:]

    def translate(self, replacements: Any, missing: Any) -> HostArray:
        """Return each row's replacement for its label."""
        replacements = np.asarray(replacements)
        return np.append(replacements, np.array(missing, replacements.dtype))[self.places]

    def as_numbers(self) -> Numbers | None:
        """Return the column as numbers, if all its labels are numbers, or all dates, or all durations."""
        if all(map(is_number, self.distinct)):
            return Numbers(self.translate(np.array(self.distinct, np.float64), np.nan))
        times = [getattr(label, "start_time", label) for label in self.distinct]  # a pandas Period is its start
        for kinds, dtype in (
            (datetime.date | np.datetime64, "M8[us]"),
            (datetime.timedelta | np.timedelta64, "m8[us]"),
        ):
            if all(isinstance(time, kinds) for time in times):
                return _from_times(self.translate(np.array(list(map(_in_utc, times)), dtype), "NaT"))
        return None


Column = Numbers | Labels


def is_number(label: object) -> bool:
    return isinstance(label, numbers.Real | Decimal | np.bool_) and not isinstance(label, np.timedelta64)


def has_wide_integers(values: Any) -> bool:
    """Tell whether a host array has integers that a float may round."""
    wide = isinstance(values, np.ndarray) and values.dtype.kind in "iu" and values.itemsize == 8
    return wide and max(int(values.max(initial=0)), -int(values.min(initial=0))) > EXACT_INTEGERS


def label_order(label: Any) -> tuple[bool, Any]:
    """A sort key that puts numbers before text."""
    return (False, label) if is_number(label) else (True, str(label))


def read_series(series: nw.Series[Any], name: str) -> Column:
    """Read a frame's column. `name` is how errors call it."""
    dtype = series.dtype
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        return read_vector(np.array(series.to_list(), object), name)
    if dtype.is_numeric() or dtype == nw.Boolean:
        values = series.to_numpy()
        values = values if values.dtype.kind in "biuf" else series.cast(nw.Float64).to_numpy()
        if dtype.is_integer() and values.dtype.kind == "f" and (np.abs(values) >= EXACT_INTEGERS).any():
            return Numbers(values, integers=series.fill_null(0).to_numpy())
        return Numbers(values)
    if dtype.is_nested() or dtype in (nw.Binary, nw.Time):
        raise TypeError(f"{name} has type {dtype}, which is neither numbers, dates, text nor categories.")
    if series.implementation.is_pandas() and isinstance(series.to_native().dtype, get_pandas().PeriodDtype):
        return _from_times(series.to_native().dt.start_time.to_numpy())
    declared = dtype in (nw.Categorical, nw.Enum)
    if series.implementation.is_pandas_like() and (declared or dtype == nw.String):
        try:
            places, distinct = series.to_native().factorize()  # several times faster than narwhals' join
        except TypeError as error:  # an object column passes for text if it starts with text
            raise _unreadable(name, error) from error
        return _without_missing(places, distinct.tolist(), declared)
    if declared or dtype == nw.String:
        return _read_labels(series, declared)
    return read_vector(series.to_numpy(), name)


def _read_labels(series: nw.Series[Any], declared: bool) -> Labels:
    if declared and not series.implementation.is_polars():
        series = nw.from_native(series.to_native().cast(series.to_native().type.value_type), series_only=True)
    distinct = series.drop_nulls().unique().to_list()
    if not distinct:
        return Labels(np.full(len(series), -1), [], declared)
    places = series.replace_strict(distinct, range(len(distinct)), default=-1, return_dtype=nw.Int64)
    return _without_missing(places.fill_null(-1).to_numpy(), distinct, declared)


def read_vector(values: HostArray, name: str) -> Column:
    """Read a one-dimensional NumPy array."""
    if values.dtype.kind in "biuf":
        return Numbers(values)
    if values.dtype.kind in "mM":
        return _from_times(values)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} holds complex numbers.")
    seen: dict[Any, int] = {}
    try:
        places = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], np.intp)
    except TypeError as error:
        raise _unreadable(name, error) from error
    return _without_missing(places, list(seen), declared=False)


def _unreadable(name: str, error: TypeError) -> TypeError:
    return TypeError(f"In {name}, each argument must be a string, a date or a number: {error}.")


def _is_missing(label: Any) -> bool:
    pandas = get_pandas()
    return label is None or (pandas is not None and label is pandas.NA) or bool(label != label)


def _without_missing(places: HostArray, distinct: list[Any], declared: bool) -> Labels:
    present = np.array([type(label) is str or not _is_missing(label) for label in distinct], bool)
    labels = Labels(places, distinct, declared)
    if present.all():
        return labels
    places = labels.translate(np.where(present, np.cumsum(present) - 1, -1), -1)
    return Labels(places, [label for label, kept in zip(distinct, present, strict=True) if kept], declared)


def _in_utc(time: Any) -> Any:
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(time, "tzinfo", None) else time


def _from_times(times: HostArray) -> Numbers:
    # Whole microseconds and the rest are converted apart, so that an instant gives one float in any unit.
    whole = times.astype(f"{times.dtype.kind}8[us]")
    rest = (times - whole) / np.timedelta64(1, "us")  # NaN for NaT
    return Numbers(whole.view(np.int64) + rest, Kind.DATE if times.dtype.kind == "M" else Kind.DURATION)
