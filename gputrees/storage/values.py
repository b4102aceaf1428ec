"""Python values as JSON. One that JSON lacks is {"$tag": [parts]}, and only a fixed table of types can be built."""

import datetime as dt
import math
import re
import zoneinfo
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from importlib import import_module
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from narwhals.dependencies import get_pandas

from gputrees.data.columns import EXACT_INTEGERS
from gputrees.model.checks import require
from gputrees.model.packing import Packed
from gputrees_backends.protocol import HostArray

MOST_NESTING = 48  # of values; an estimator within another takes up to four
PLAIN_DTYPE = re.compile(r"[<>|][biufcSUmM][1-9]\d*(\[([1-9]\d*)?[a-zA-Z]+\])?")
SURROGATE = re.compile("[\ud800-\udfff]")  # JSON would join two into one character
TWISTER_WORDS = 624
DAY, CLOCK = ("year", "month", "day"), ("hour", "minute", "second", "microsecond")


@dataclass(frozen=True)
class UnsavedFunction:
    """Stands in a loaded model for the user's loss, scorer or metric, which predicting does not need."""

    name: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise ValueError(f"{self.name} was not saved, since a model file holds no code.")


class Type(NamedTuple):
    holds: Callable[[Any], bool]
    parts: Callable[[Any], Iterable[Any]]
    build: Callable[..., Any]  # from parts that cannot be trusted


def _exactly(kind: type) -> Callable[[Any], bool]:
    return lambda value: type(value) is kind


def _any(kind: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind)


def _vector_of(kind: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == kind


def _of_pandas(name: str) -> Callable[[Any], bool]:
    return lambda value: get_pandas() is not None and isinstance(value, attrgetter(name)(get_pandas()))


def _pandas() -> Any:
    return import_module("pandas")


def _zone_of(time: Any) -> list[Any] | None:
    """Return the offset, and the zone's name if it has one."""
    name = getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)  # zoneinfo's, or pytz's
    return None if time.utcoffset() is None else [time.utcoffset(), name]


_known_zones = cache(zoneinfo.available_timezones)


def _zone(zone: list[Any] | None) -> dt.tzinfo | None:
    if zone is None:
        return None
    offset, name = zone
    return zoneinfo.ZoneInfo(name) if name is not None and name in _known_zones() else dt.timezone(offset)


def _clocked(kind: Any, fields: tuple[str, ...]) -> Type:
    def build(zone: list[Any] | None, fold: int, *numbers: int) -> Any:
        time = kind(*numbers, tzinfo=_zone(zone), fold=fold)
        # The instant must stay the same, even if this machine has other rules for the zone.
        return time if zone is None or time.utcoffset() == zone[0] else time.replace(tzinfo=dt.timezone(zone[0]))

    return Type(_exactly(kind), lambda time: [_zone_of(time), time.fold, *attrgetter(*fields)(time)], build)


def _timestamp(instant: np.datetime64, zone: list[Any] | None) -> Any:
    naive = _pandas().Timestamp(np.datetime64(instant))
    return naive if zone is None else naive.tz_localize("UTC").tz_convert(_zone(zone))


def _scalar(dtype: str, content: str) -> Any:
    require(PLAIN_DTYPE.fullmatch(dtype), f"{dtype!r} is not a plain NumPy type.")
    (scalar,) = np.frombuffer(bytes.fromhex(content), dtype)
    return scalar


def _scalar_parts(scalar: np.generic) -> list[str]:
    array = np.array([scalar])
    return [array.dtype.str, array.tobytes().hex()]


def _random_state(words: HostArray, place: int, has_spare: int, spare: float) -> np.random.RandomState:
    # NumPy would read outside the words.
    require(type(place) is int and 0 <= place <= TWISTER_WORDS, "A RandomState's place is out of range.")
    random = np.random.RandomState(0)
    random.set_state(("MT19937", words, place, has_spare, spare))
    return random


def _is_twister(value: Any) -> bool:
    return type(value) is np.random.RandomState and value.get_state(legacy=False)["bit_generator"] == "MT19937"


def _pairs(mapping: Any) -> list[list[Any]]:
    return [[key, value] for key, value in mapping.items()]


def _dict(*pairs: Any) -> dict[Any, Any]:
    require(all(type(pair) is list for pair in pairs), "A dict is not made of pairs.")
    return dict(pairs)


def _series(*pairs: Any) -> Any:
    return _pandas().Series([value for _, value in pairs], [key for key, _ in pairs])


def _set(kind: Any) -> Type:
    return Type(_exactly(kind), lambda items: sorted(items, key=repr), lambda *items: kind(items))


# The first that holds a value writes it. A tag and its parts are part of the format, so never change.
TYPES = {
    "int": Type(_exactly(int), lambda number: [hex(number)], lambda text: int(text, 16)),
    "float": Type(_exactly(float), lambda number: [repr(number)], float),
    "text": Type(
        _exactly(str),
        lambda text: [text.encode(errors="surrogatepass").hex()],
        lambda content: bytes.fromhex(content).decode(errors="surrogatepass"),
    ),
    "bytes": Type(_exactly(bytes), lambda content: [content.hex()], bytes.fromhex),
    "complex": Type(_exactly(complex), attrgetter("real", "imag"), complex),
    "decimal": Type(_exactly(Decimal), lambda number: [str(number)], Decimal),
    "fraction": Type(_exactly(Fraction), Fraction.as_integer_ratio, lambda above, below: Fraction(above, below)),
    "uuid": Type(_exactly(UUID), lambda value: [str(value)], UUID),
    "date": Type(_exactly(dt.date), attrgetter(*DAY), dt.date),
    "time": _clocked(dt.time, CLOCK),
    "datetime": _clocked(dt.datetime, DAY + CLOCK),
    "timedelta": Type(_exactly(dt.timedelta), attrgetter("days", "seconds", "microseconds"), dt.timedelta),
    "packed": Type(_exactly(Packed), tuple, Packed),
    "tuple": Type(_any(tuple), tuple, lambda *items: items),
    "set": _set(set),
    "frozenset": _set(frozenset),
    "range": Type(_exactly(range), attrgetter("start", "stop", "step"), range),
    "dict": Type(_any(Mapping), _pairs, _dict),
    "scalar": Type(lambda value: isinstance(value, np.generic) and value.dtype.kind != "V", _scalar_parts, _scalar),
    "objects": Type(_vector_of("O"), list, lambda *items: np.fromiter(items, object)),
    "strings": Type(_vector_of("T"), list, lambda *items: np.fromiter(items, object).astype("T")),
    "random_state": Type(_is_twister, lambda random: random.get_state()[1:], _random_state),
    "timestamp": Type(_of_pandas("Timestamp"), lambda time: [time.to_datetime64(), _zone_of(time)], _timestamp),
    "duration": Type(
        _of_pandas("Timedelta"), lambda span: [span.to_timedelta64()], lambda span: _pandas().Timedelta(span)
    ),
    "period": Type(
        _of_pandas("Period"),
        attrgetter("ordinal", "freqstr"),
        lambda ordinal, frequency: _pandas().Period(ordinal=ordinal, freq=frequency),
    ),
    "interval": Type(
        _of_pandas("Interval"), attrgetter("left", "right", "closed"), lambda *parts: _pandas().Interval(*parts)
    ),
    "na": Type(_of_pandas("api.typing.NAType"), lambda _: [], lambda: _pandas().NA),
    "nat": Type(_of_pandas("api.typing.NaTType"), lambda _: [], lambda: _pandas().NaT),
    "index": Type(_of_pandas("Index"), list, lambda *items: _pandas().Index(list(items))),
    "series": Type(_of_pandas("Series"), _pairs, _series),
    "function": Type(_exactly(UnsavedFunction), lambda unsaved: [unsaved.name], UnsavedFunction),
}


def size_claimed(entry: dict[str, Any]) -> int:
    """Return the most bytes that a JSON object stands for, beyond those in the file."""
    return 8 * abs(int(entry["$packed"][0])) if "$packed" in entry else 0


def _is_json(value: Any) -> bool:
    if type(value) is str:
        return not SURROGATE.search(value)
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) is bool or (type(value) is int and abs(value) <= EXACT_INTEGERS)


def _is_key(key: Any) -> bool:
    return type(key) is str and _is_json(key) and not key.startswith("$")


@dataclass
class Codec:
    """Turns a value into JSON and `arrays`, or back."""

    types: dict[str, Type]
    arrays: dict[str, HostArray]

    def encode(self, value: Any, place: tuple[str, ...] = ()) -> Any:
        """`place` has the keys that lead to the value, and "" for each list."""
        if _is_json(value):
            return value
        require(len(place) < MOST_NESTING, f"Its values are nested beyond the limit of {MOST_NESTING} levels.")
        if type(value) is list:
            return [self.encode(item, (*place, "")) for item in value]
        if type(value) is dict and all(map(_is_key, value)):
            return {key: self.encode(item, (*place, key)) for key, item in value.items()}
        if type(value) in (np.ndarray, np.memmap) and PLAIN_DTYPE.fullmatch(value.dtype.str):
            name = f"arrays/{len(self.arrays)}.npy"
            self.arrays[name] = value
            return {"$array": [name]}
        for tag, own in self.types.items():
            if own.holds(value):
                return {f"${tag}": self.encode(list(own.parts(value)), place)}
        kind, where = type(value), "/".join(filter(None, place)) or "the model"
        raise TypeError(
            f"A model file holds only plain values and gputrees' own estimators, but {where} has the type "
            f"{kind.__module__}.{kind.__qualname__}. Use pickle or joblib for this model."
        )

    def decode(self, entry: Any, depth: int = 0) -> Any:
        if not isinstance(entry, list | dict):
            return entry
        require(depth < MOST_NESTING, f"Its values are nested beyond the limit of {MOST_NESTING} levels.")
        if isinstance(entry, list):
            return [self.decode(item, depth + 1) for item in entry]
        if not any(key.startswith("$") for key in entry):
            return {key: self.decode(item, depth + 1) for key, item in entry.items()}
        ((key, parts),) = entry.items()
        require(isinstance(parts, list), f"A {key} has no list of parts.")
        if key == "$array":
            require(parts[0] in self.arrays, f"The array {parts[0]!r} is missing, or is used twice.")
            return self.arrays.pop(parts[0])
        require(key[1:] in self.types, f"This release knows no values of type {key!r}. Upgrade gputrees.")
        return self.types[key[1:]].build(*self.decode(parts, depth))
