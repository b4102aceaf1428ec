"""Records: objects as dicts of plain values, under names that never change. Reading one checks each entry's type."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gputrees.data.columns import Kind
from gputrees.data.schema import MOST_CATEGORIES, Feature, Schema
from gputrees.model.checks import MOST_NODES, ModelFileError, require
from gputrees.model.packing import Packed, pack, unpack
from gputrees.model.trees import DTYPES, Trees
from gputrees_backends.protocol import HostArray

Reader = Callable[[Any], Any]


def as_it_is(value: Any) -> Any:
    return value


class Field(NamedTuple):
    """How an attribute is kept in a record."""

    attribute: str
    read: Reader
    write: Callable[[Any], Any] = as_it_is
    optional: bool = False


Fields = Mapping[str, Field]


def write_record(fields: Fields, attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: own.write(attributes[own.attribute]) for name, own in fields.items() if own.attribute in attributes}


def read_record(fields: Fields, record: Any) -> dict[str, Any]:
    """Return the attributes."""
    unknown = [name for name in of_type(dict)(record) if name not in fields]
    require(not unknown, f"This release knows nothing of {unknown}. If a later one saved the model, upgrade gputrees.")
    attributes: dict[str, Any] = {}
    for name, own in fields.items():
        require(name in record or own.optional, f"{name} is missing.")
        try:
            attributes |= {own.attribute: own.read(record[name])} if name in record else {}
        except ModelFileError as error:
            raise ModelFileError(f"In {name}: {error}") from None
    return attributes


def named(**readers: Reader) -> dict[str, Field]:
    """Return fields whose attributes have the same names."""
    return {name: Field(name, read) for name, read in readers.items()}


def of_type(kind: type) -> Reader:
    def read(value: Any) -> Any:
        require(isinstance(value, kind), f"Expected {kind.__name__}, but found {type(value).__name__}.")
        return value

    return read


def integer(least: int, most: int) -> Reader:
    def read(value: Any) -> Any:
        is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)
        require(is_integer and least <= value <= most, f"Expected an integer from {least} to {most}.")
        return int(value)

    return read


def array_of(dtype: type, most_axes: int = 1) -> Reader:
    def read(value: Any) -> Any:
        fits = isinstance(value, np.ndarray) and value.dtype == dtype and 1 <= value.ndim <= most_axes
        require(fits, f"Expected an array of {dtype.__name__} with at most {most_axes} axes.")
        return np.array(value, order="C")  # joblib may have mapped it read-only

    return read


def list_of(read: Reader) -> Reader:
    return lambda value: [read(item) for item in of_type(list)(value)]


def or_none(read: Reader) -> Reader:
    return lambda value: None if value is None else read(value)


def _distinct(labels: Any, most: int) -> tuple[Any, ...]:
    require(1 <= len(of_type(list)(labels)) <= most, f"Expected from 1 to {most} labels, but found {len(labels)}.")
    require(len(set(labels)) == len(labels), "A label is repeated.")
    return tuple(labels)


def read_classes(classes: Any) -> HostArray:
    require(isinstance(classes, np.ndarray) and classes.ndim == 1, "Expected an array of classes.")
    _distinct(classes.tolist(), MOST_NODES)
    return np.array(classes)


def read_packed(dtype: str, packed: Any) -> HostArray:
    length, *arrays = of_type(Packed)(packed)
    return unpack(Packed(integer(0, 2**62)(length), *map(of_type(np.ndarray), arrays)), dtype)


_TREES = {
    **named(depth=integer(0, MOST_NODES)),
    **{name: Field(name, partial(read_packed, dtype), pack) for name, dtype in DTYPES.items()},
}


def write_trees(trees: Trees) -> dict[str, Any]:
    return write_record(_TREES, vars(trees))


def read_trees(record: Any) -> Trees:
    """They have yet to pass `check_trees`, which needs the rest of the model."""
    return Trees(**read_record(_TREES, record))


_KINDS = {
    Kind.NUMBER: "number",
    Kind.DATE: "date",
    Kind.DURATION: "duration",
    Kind.CATEGORY: "category",
    Kind.EMPTY: "empty",
}
_SCHEMA = {
    **named(
        names=or_none(partial(_distinct, most=MOST_NODES)),
        kinds=of_type(list),
        categories=list_of(partial(_distinct, most=MOST_CATEGORIES)),
        all_numbers=of_type(bool),
    ),
    "origins": Field("origins", array_of(np.float64), optional=True),
}


def write_schema(schema: Schema) -> dict[str, Any]:
    origins = np.array([feature.origin for feature in schema.features])
    return {
        "names": None if schema.names is None else list(schema.names),
        "kinds": [_KINDS[feature.kind] for feature in schema.features],
        "categories": [list(feature.categories) for feature in schema.features if feature.kind is Kind.CATEGORY],
        "all_numbers": schema.all_numbers,
    } | ({"origins": origins} if origins.any() else {})


def read_schema(record: Any) -> Schema:
    names, kinds, categories, all_numbers, *optional = read_record(_SCHEMA, record).values()
    plain, listed = {name: Feature(kind) for kind, name in _KINDS.items()}, iter(categories)
    require(kinds and set(kinds) <= plain.keys(), f"Each column must be of a kind among {list(plain)}.")
    require(names is None or len(names) == len(kinds), "The columns and their names differ in number.")
    require(kinds.count("category") == len(categories), "Not every column of categories has one list of them.")
    # Such a model takes a matrix as it comes, so a number in it would pass for a category's code.
    require(not all_numbers or set(kinds) <= {"number", "empty"}, "all_numbers is not true of the columns.")
    features = [Feature(Kind.CATEGORY, next(listed)) if kind == "category" else plain[kind] for kind in kinds]
    for origins in optional:
        require(not all_numbers, "all_numbers is not true of columns that have origins.")
        require(len(origins) == len(kinds) and np.isfinite(origins).all(), "Each column must have a finite origin.")
        features = [replace(own, origin=origin) for own, origin in zip(features, origins.tolist(), strict=True)]
    return Schema(names, tuple(features), all_numbers)
