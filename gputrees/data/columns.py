"""Reads one column, of a frame or of an array, as numbers or as labels."""

import datetime
import math
import numbers
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from itertools import compress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from array_api_compat import array_namespace
from narwhals.dependencies import get_pandas

from gputrees_backends.arrays import activate_holder
from gputrees_backends.protocol import Array, HostArray

EXACT_INTEGERS = 2**53
SPARE_BITS = 2**11 - 1  # that a 64-bit integer has and a float lacks
DATES = datetime.date | np.datetime64
DURATIONS = datetime.timedelta | np.timedelta64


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
    rests: HostArray | None = None  # what each value loses by being a float; None if none loses anything

    def take(self, rows: HostArray) -> "Numbers":
        return Numbers(self.values[rows], self.kind, None if self.rests is None else self.rests[rows])

    def is_empty(self) -> bool:
        return not len(self.values) or bool(self.values[0] != self.values[0] and np.isnan(self.values).all())

    def counted_from(self, origin: float) -> HostArray:
        if origin == 0:
            return self.values
        return np.asarray(self.values.astype(np.float64) - origin + (0.0 if self.rests is None else self.rests))

    def merged(self, origin: float) -> HostArray:
        """Return, in order, the floats that stand for more than one value when those are counted from `origin`."""
        if self.rests is None:
            return np.empty(0)
        counted = self.counted_from(origin).astype(np.float64)
        order = np.argsort(counted)
        counted, values, rests = counted[order], self.values[order], self.rests[order]
        differ = (values[1:] != values[:-1]) | (rests[1:] != rests[:-1])
        return np.unique(counted[1:][differ & (counted[1:] == counted[:-1])])

    def as_labels(self) -> "Labels":
        """Integers stay exact, and times become whole nanoseconds."""
        if self.kind is Kind.NUMBER and (self.rests is None or self.values.dtype.kind != "f"):
            distinct, places = np.unique(self.values, return_inverse=True)
            return _without_missing(places, distinct.tolist(), declared=False)
        distinct, places = np.unique(self.values + 1j * (0 if self.rests is None else self.rests), return_inverse=True)
        return _without_missing(places, [self._exact(own.real, own.imag) for own in distinct.tolist()], declared=False)

    def _exact(self, value: float, rest: float) -> float:
        if self.kind is Kind.NUMBER or math.isnan(value):
            return int(value) + int(rest) if value.is_integer() else value
        return int(value) * 1000 + round((value - int(value) + rest) * 1000)


@dataclass(frozen=True)
class Labels:
    """Values without order: row i holds distinct[places[i]], or is missing if its place is -1."""

    places: HostArray
    distinct: list[Any]
    declared: bool  # the column's type says that it is categorical
    known_counts: HostArray | None = None

    def take(self, rows: HostArray) -> "Labels":
        return Labels(self.places[rows], self.distinct, self.declared)

    def is_empty(self) -> bool:
        return not len(self.places) or bool(self.places[0] < 0 and (self.places < 0).all())

    def as_labels(self) -> "Labels":
        return self

    def counts(self) -> HostArray:
        return _count_places(self.places, len(self.distinct)) if self.known_counts is None else self.known_counts

    def only(self, wanted: HostArray) -> "Labels":
        """Make the other labels missing."""
        if wanted.all():
            return self
        places = self.translate(np.where(wanted, np.cumsum(wanted) - 1, -1), -1)
        return Labels(places, list(compress(self.distinct, wanted)), self.declared)

    def translate(self, replacements: Any, missing: Any) -> HostArray:
        """Return each row's replacement for its label."""
        replacements = np.asarray(replacements)
        return np.append(replacements, np.array(missing, replacements.dtype)).take(self.places, mode="wrap")

    def as_numbers(self) -> Numbers | None:
        """Return the column as numbers, if all its labels are numbers, or all dates, or all durations."""
        if all(map(is_number, self.distinct)):
            floats = np.array(self.distinct, np.float64)
            wide = np.flatnonzero(np.isfinite(floats) & (np.abs(floats) >= EXACT_INTEGERS)).tolist()
            rests = np.zeros(len(floats))
            rests[wide] = [int(self.distinct[at]) - int(floats[at]) for at in wide]
            return Numbers(self.translate(floats, np.nan), rests=self.translate(rests, 0) if rests.any() else None)
        for kinds, dtype in ((DATES, "M8[us]"), (DURATIONS, "m8[us]")):
            if all(isinstance(_as_time(label), kinds) for label in self.distinct):
                times = np.array(list(map(_as_time, self.distinct)), dtype)
                return _from_microseconds(
                    self.translate(times, "NaT"), self.translate(list(map(_beyond_microseconds, self.distinct)), 0)
                )
        return None

    def as_categories(self) -> "Labels":
        """Give each label one spelling, as text or a number, whichever library or file it came from."""
        if all(type(label) is int or (type(label) is str and label.isascii()) for label in self.distinct):
            return self
        times = None if any(map(is_number, self.distinct)) else self.as_numbers()
        if times is not None:
            return times.as_labels()
        places, distinct = _numbered(map(_as_category, self.distinct))
        return Labels(self.translate(places, -1), distinct, self.declared)


Column = Numbers | Labels


def is_number(label: object) -> bool:
    return isinstance(label, numbers.Real | Decimal | np.bool_) and not isinstance(label, np.timedelta64)


def has_wide_integers(values: Array) -> bool:
    """Tell whether an array has integers that a float may round."""
    if type(values) is np.ndarray and values.dtype.kind not in "iu":
        return False
    xp = array_namespace(values)
    if not xp.isdtype(values.dtype, "integral") or xp.iinfo(values.dtype).bits < 64 or 0 in values.shape:
        return False
    with activate_holder(values):
        return max(int(xp.max(values)), -int(xp.min(values))) > EXACT_INTEGERS


def label_order(label: Any) -> tuple[bool, Any]:
    """A sort key that puts numbers before text."""
    return (False, label) if type(label) is not str and is_number(label) else (True, str(label))


def read_series(series: nw.Series[Any], name: str) -> Column:
    """Read a frame's column. `name` is how errors call it."""
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return _read_numeric(series, name)
    if dtype.is_nested():
        raise TypeError(f"{name} has type {dtype}, which is neither numbers, dates, text nor categories.")
    if series.implementation.is_pandas() and isinstance(series.to_native().dtype, get_pandas().PeriodDtype):
        return _from_times(series.to_native().dt.start_time.to_numpy())
    declared = dtype in (nw.Categorical, nw.Enum)
    if not declared and dtype != nw.String:
        return read_vector(series.to_numpy(), name)
    try:
        return _without_missing(*_factorized(series), declared)
    except TypeError as error:  # an object column passes for text if it starts with text
        raise _unreadable(name, error) from error


def read_categorical(values: Any) -> Labels:
    """Read a pandas `Categorical`. The categories that no row has are left out."""
    places = values.codes
    counts = _count_places(places, len(values.categories))
    if (used := counts > 0).all():
        return Labels(places, values.categories.tolist(), True, counts)
    return Labels(np.append(np.cumsum(used) - 1, -1)[places], values.categories[used].tolist(), True, counts[used])


def _count_places(places: HostArray, count: int) -> HostArray:
    return np.bincount(np.add(places, 1, dtype=np.intp), minlength=count + 1)[1:]


def _read_numeric(series: nw.Series[Any], name: str) -> Column:
    in_numpy = series.dtype not in (nw.Int128, nw.UInt128, nw.Decimal)
    values = series.to_numpy() if in_numpy else None
    if values is None or values.dtype.kind not in "biuf":
        values = series.cast(nw.Float64).to_numpy()
    if series.dtype.is_float() or values.dtype.kind != "f" or not (np.abs(values) >= EXACT_INTEGERS).any():
        return read_vector(values, name)
    if in_numpy:  # integers that became floats only to hold NaN
        return Numbers(values, rests=_rests(series.fill_null(0).to_numpy()))
    return read_vector(np.array(series.to_list(), object), name)


def _rests(integers: HostArray) -> HostArray:
    low = integers & SPARE_BITS
    return np.asarray((integers - low).astype(np.float64) - integers.astype(np.float64) + low)


def _factorized(series: nw.Series[Any]) -> tuple[HostArray, list[Any]]:
    """Return each row's place in a list of the labels, or -1."""
    if series.implementation.is_pandas_like():
        places, distinct = series.to_native().factorize()  # several times faster than narwhals' join
        return places, distinct.tolist()
    if series.implementation.is_pyarrow() and len(series):  # narwhals cannot filter a string_view
        encoded = series.to_native().dictionary_encode().combine_chunks()
        merged, labels = _numbered(encoded.dictionary.to_pylist())  # a dictionary may repeat a value
        return np.append(merged, -1)[encoded.indices.cast("int64").fill_null(-1).to_numpy()], labels
    labels = series.drop_nulls().unique().to_list() if len(series) else []
    if not labels:
        return np.full(len(series), -1), []
    numbered = series.replace_strict(labels, range(len(labels)), default=-1, return_dtype=nw.Int64)
    return numbered.fill_null(-1).to_numpy(), labels


def read_vector(values: HostArray, name: str) -> Column:
    """Read a one-dimensional NumPy array."""
    if values.dtype.kind in "biuf":
        return Numbers(values, rests=_rests(values) if has_wide_integers(values) else None)
    if values.dtype.kind in "mM":
        return _from_times(values)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} holds complex numbers.")
    try:
        return _without_missing(*_numbered(values.tolist()), declared=False)
    except TypeError as error:
        raise _unreadable(name, error) from error


def _numbered(labels: Iterable[Any]) -> tuple[HostArray, list[Any]]:
    seen: dict[Any, int] = {}
    return np.array([seen.setdefault(label, len(seen)) for label in labels], np.intp), list(seen)


def _unreadable(name: str, error: TypeError) -> TypeError:
    return TypeError(f"In {name}, each argument must be a string, a date or a number: {error}.")


def is_missing(label: Any) -> bool:
    pandas = get_pandas()
    return label is None or (pandas is not None and label is pandas.NA) or bool(label != label)


def _without_missing(places: HostArray, distinct: list[Any], declared: bool) -> Labels:
    present = np.array([type(label) is str or not is_missing(label) for label in distinct], bool)
    return Labels(places, distinct, declared).only(present)


def _as_category(label: Any) -> str | int | float:
    label = label.value if isinstance(label, Enum) else label
    if is_number(label):
        label = label.item() if isinstance(label, np.generic) else label
        return label if isinstance(label, int | float) else int(label) if _is_whole(label) else float(label)
    if (pandas := get_pandas()) and isinstance(label, pandas.Interval) and is_number(label.left):
        label = pandas.Interval(
            *(int(end) if _is_whole(end) else end for end in (label.left, label.right)), label.closed
        )
    # An accent may be part of its letter, or follow it.
    return unicodedata.normalize("NFC", label.decode(errors="backslashreplace") if type(label) is bytes else str(label))


def _is_whole(number: Any) -> bool:
    return math.isfinite(number) and bool(number == int(number))


def _as_time(label: Any) -> Any:
    """A pandas period is its start, a time of day is the time since midnight, and an instant is in UTC."""
    if isinstance(label, datetime.time):
        return datetime.datetime.combine(datetime.date.min, label, None) - datetime.datetime.min
    time = getattr(label, "start_time", label)
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(time, "tzinfo", None) else time


def _beyond_microseconds(time: Any) -> float:
    time = getattr(time, "asm8", time)  # of a pandas timestamp or timedelta
    return float(_in_microseconds(time)[1]) if isinstance(time, np.generic) else 0.0


def _in_microseconds(times: Any) -> tuple[Any, Any]:
    """The whole ones and the rest are converted apart, so that an instant gives one float in any unit."""
    whole = times.astype(f"{times.dtype.kind}8[us]")
    finer = np.result_type(times, whole) != whole.dtype
    return whole, (times - whole) / np.timedelta64(1, "us") if finer else np.zeros(whole.shape)


def _from_times(times: HostArray) -> Numbers:
    return _from_microseconds(*_in_microseconds(times))


def _from_microseconds(whole: HostArray, fractions: HostArray) -> Numbers:
    counts = np.where(np.isnat(whole), np.nan, whole.view(np.int64))
    values = counts + fractions
    rests = np.nan_to_num(counts - values + fractions)
    return Numbers(values, Kind.DATE if whole.dtype.kind == "M" else Kind.DURATION, rests if rests.any() else None)
