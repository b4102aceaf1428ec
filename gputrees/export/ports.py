"""The inputs of an ONNX graph: how each column enters it, and how to fill them from X."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from gputrees.data.columns import EXACT_INTEGERS, Column, Kind, Numbers
from gputrees.data.inputs import Input
from gputrees.data.schema import Feature, Schema
from gputrees_backends.protocol import HostArray

MATRIX = "X"
MISSING_INTEGER = -(2**63)  # as NumPy stores NaT
FLOAT64, INT64, TEXT = np.dtype(np.float64), np.dtype(np.int64), np.dtype(object)


class Port(NamedTuple):
    """How a column enters."""

    name: str
    dtype: np.dtype[Any]
    feature: Feature

    @property
    def keys(self) -> HostArray:
        """The categories, as they are given."""
        categories = self.feature.categories
        return np.array(list(map(str, categories)) if self.dtype == TEXT else categories, self.dtype)

    @property
    def missing(self) -> Any:
        if self.dtype == TEXT:
            return unused("", set(self.feature.categories))
        return MISSING_INTEGER if self.dtype == INT64 else np.nan

    @property
    def meaning(self) -> str:
        unit = "nanoseconds" if self.dtype == INT64 else "microseconds"
        meanings = {Kind.DATE: f"{unit} since 1970 in UTC", Kind.DURATION: unit, Kind.EMPTY: "ignored"}
        return f"{meanings.get(self.feature.kind, self.feature.kind.value)}; {self.missing!r} is missing"


def unused(name: str, taken: Collection[Any]) -> str:
    while name in taken:
        name += "_"
    return name


def ports_of(schema: Schema, floats: np.dtype[Any]) -> list[Port]:
    ports: dict[str, Port] = {}
    for at, feature in enumerate(schema.features):
        name = unused((schema.names and str(schema.names[at])) or f"x{at}", ports)
        ports[name] = Port(name, _type_of(feature, name, floats), feature)
    return list(ports.values())


def takes_matrix(schema: Schema, ports: list[Port], floats: np.dtype[Any]) -> bool:
    return schema.names is None and all(port.dtype == floats for port in ports)


def _fits_int64(number: Any) -> bool:
    return isinstance(number, int) and abs(number) < 2**63


def _type_of(feature: Feature, name: str, floats: np.dtype[Any]) -> np.dtype[Any]:
    if feature.kind is Kind.CATEGORY:
        return _type_of_categories(feature.categories, name, floats)
    is_time = feature.kind in (Kind.DATE, Kind.DURATION)
    if not feature.origin:
        return FLOAT64 if is_time else floats
    if not _fits_int64(int(feature.origin) * (1000 if is_time else 1)):
        raise ValueError(
            f"ONNX cannot take column {name!r}: neither a float nor an int64 tells its values apart. "
            "Subtract a constant from it, or make it categorical, before fitting."
        )
    return INT64


def _type_of_categories(categories: tuple[Any, ...], name: str, floats: np.dtype[Any]) -> np.dtype[Any]:
    if all(isinstance(own, float) or (isinstance(own, int) and abs(own) <= EXACT_INTEGERS) for own in categories):
        with np.errstate(over="ignore"):
            return floats if tuple(np.array(categories, floats).tolist()) == categories else FLOAT64
    if all(map(_fits_int64, categories)):
        return INT64
    if alike := {str(own) for own in categories if not isinstance(own, str)} & set(categories):
        raise ValueError(f"ONNX cannot take column {name!r}: it has {min(alike)!r} both as text and as a number.")
    return TEXT


def feeds(schema: Schema, data: Input, reader: str, floats: np.dtype[Any]) -> dict[str, HostArray]:
    """Return X under the names, and in the types, of the graph's inputs."""
    ports = ports_of(schema, floats)
    pairs = zip(ports, schema.positions(data, reader), strict=True)
    columns = {port.name: _feed(port, data.column(at), data.describe(at)) for port, at in pairs}
    return {MATRIX: np.column_stack(list(columns.values()))} if takes_matrix(schema, ports, floats) else columns


def _feed(port: Port, column: Column, described: str) -> HostArray:
    encoded = port.feature.encode(column, described)
    if port.feature.kind is Kind.CATEGORY:
        return np.append(np.array(port.missing, port.dtype), port.keys)[encoded.astype(np.intp)]
    if port.dtype != INT64:
        return np.array(encoded, port.dtype)
    exact = (column if isinstance(column, Numbers) else column.as_numbers() or column).as_labels()
    if others := [own for own in exact.distinct if own % 1 != 0 or not _fits_int64(int(own))]:
        raise ValueError(f"{described} holds {others[0]}, but the ONNX graph takes it as an int64.")
    return exact.translate(np.array(exact.distinct, INT64), MISSING_INTEGER)
