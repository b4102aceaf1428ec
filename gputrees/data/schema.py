"""What a model remembers of its columns, so that later input is read the same way."""

import warnings
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse

from gputrees.data.columns import Column, Kind, Labels, Numbers, has_wide_integers, is_missing, is_number, label_order
from gputrees.data.inputs import Input
from gputrees.data.tables import ColumnTable, MatrixTable, SparseTable, Table
from gputrees_backends.protocol import HostArray

MOST_COLUMNS = 2**24
MOST_CATEGORIES = 2**16 - 1  # a code has 16 bits
MOST_FEW_ROWS = 16  # that are read cell by cell
COMMON_ROWS = 10  # a category that has this many is never left without a code


@dataclass(frozen=True)
class Feature:
    kind: Kind
    categories: tuple[Any, ...] = ()  # in order; the first has code 1
    origin: float = 0.0  # subtracted from values that are too far from zero for floats to separate them

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {category: code for code, category in enumerate(self.categories, 1)}

    @cached_property
    def _by_number(self) -> dict[tuple[bool, Any], Any]:
        return {(is_number(category), _spelled_number(category)): category for category in self.categories}

    def encode(self, column: Column, name: str) -> HostArray:
        """Return a column as `Table` holds it."""
        if self.kind is Kind.EMPTY or column.is_empty():
            row_count = len(column.values if isinstance(column, Numbers) else column.places)
            return np.broadcast_to(np.nan if self.kind is not Kind.CATEGORY else 0.0, row_count)
        if self.kind is Kind.CATEGORY:
            return self._encode_labels(column.as_labels().as_categories(), name)
        numbers = column if isinstance(column, Numbers) else column.as_numbers()
        if numbers is None or numbers.kind is not self.kind:
            found = "text" if numbers is None else numbers.kind.value
            raise ValueError(f"{name} holds {found}, but held {self.kind.value} when the model was fitted.")
        return numbers.counted_from(self.origin)

    def encode_plain(self, cells: list[Any]) -> list[float] | None:
        """Do the same for a few numbers or known categories, without arrays. Return None if any cell needs thought."""
        encoded: list[Any] = []
        for cell in cells:
            if cell is None or (type(cell) is float and cell != cell):
                encoded.append(0.0 if self.kind is Kind.CATEGORY else np.nan)
            elif self.kind is Kind.CATEGORY and type(cell) in (str, int) and cell in self._codes:
                encoded.append(self._codes[cell])
            elif self.kind is Kind.NUMBER and type(cell) in (float, int, bool) and not self.origin:
                encoded.append(float(cell))
            else:
                return None
        return encoded

    def codes_of(self, labels: Labels) -> HostArray:
        """Return the code of each distinct label."""
        return np.array([self._codes.get(label, 0) for label in labels.distinct], np.uint16)

    def _encode_labels(self, labels: Labels, name: str) -> HostArray:
        codes = self.codes_of(labels)
        # 1545 is not "1545": taking it for unseen would give wrong predictions without a word.
        known = {is_number(self.categories[0]), is_number(self.categories[-1])}
        for label in compress(labels.distinct, codes == 0):
            other_type = not is_number(label)
            if other_type in known and (key := (other_type, _spelled_number(label))) in self._by_number:
                raise _wrong_type(name, label, self._by_number[key])
        if not codes.any() and known.isdisjoint(map(is_number, labels.distinct)):
            raise _wrong_type(name, labels.distinct[0], self.categories[0])
        return labels.translate(codes, 0)

    def __getstate__(self) -> dict[str, Any]:
        return {"kind": self.kind, "categories": self.categories, "origin": self.origin}


def _spelled_number(label: Any) -> Any:
    """Return the number that a text spells, or else the label."""
    if isinstance(label, str):
        for parse in (int, float):
            with suppress(ValueError):
                return parse(label)
    return label


def _wrong_type(name: str, label: Any, category: Any) -> ValueError:
    return ValueError(
        f"{name} holds values such as {label!r}, but held categories such as {category!r} "
        "when the model was fitted. Give it the same type."
    )


NUMBER = Feature(Kind.NUMBER)
EMPTY = Feature(Kind.EMPTY)


@dataclass(frozen=True)
class Schema:
    names: tuple[Hashable, ...] | None  # a frame's
    features: tuple[Feature, ...]
    all_numbers: bool

    @property
    def category_counts(self) -> HostArray:
        return np.array([len(feature.categories) for feature in self.features])

    def read(self, data: Input, reader: str, kept: HostArray | None = None) -> Table:
        """Return the `kept` rows, or all, in the fitted columns. `reader` is how errors call the model."""
        positions = self.positions(data, reader)
        if issparse(data.source):
            others = enumerate(() if self.all_numbers else self.features)
            coded = {at: own.encode(data.column(at), data.describe(at)) for at, own in others if own != NUMBER}
            return SparseTable(data.source, kept, coded)
        if self.all_numbers and (matrix := data.numeric_matrix()) is not None:
            return MatrixTable(matrix, kept)
        pairs = zip(self.features, positions, strict=True)
        if data.names is not None and 0 < data.row_count <= MOST_FEW_ROWS and data.column_count <= 2 * len(positions):
            cells = data.cells()
            columns = [
                (own.kind in (Kind.NUMBER, Kind.CATEGORY) and own.encode_plain(cells(at)))
                or own.encode(data.column(at), data.describe(at))
                for own, at in pairs
            ]
            return MatrixTable(np.array(columns, np.float64).T, kept)
        return ColumnTable([feature.encode(data.column(at), data.describe(at)) for feature, at in pairs], kept)

    def positions(self, data: Input, reader: str) -> range | list[int]:
        """Return where new input has each fitted column."""
        if self.names is not None and data.names is not None:
            found = {_findable(name): position for position, name in enumerate(data.names)}
            if absent := [name for name in self.names if _findable(name) not in found]:
                more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
                raise ValueError(f"X lacks columns that {reader} was fitted on: {absent[:10]}{more}.")
            return [found[_findable(name)] for name in self.names]
        if data.column_count != len(self.features):
            raise ValueError(
                f"X has {data.column_count} features, but {reader} is expecting {len(self.features)} features as input."
            )
        return range(data.column_count)


def _findable(name: Hashable) -> Hashable:
    """`pandas.get_dummies` may call a column NaN, which does not equal itself."""
    return name if type(name) is str or not is_missing(name) else None


def learn_schema(data: Input, kept: HostArray | None, categorical_features: Any) -> tuple[Schema, Table]:
    """Return the schema of the `kept` rows (None for all), and their table."""
    if data.column_count > MOST_COLUMNS:
        raise ValueError(f"X has {data.column_count} columns, over the limit of {MOST_COLUMNS}.")
    categorical = categorical_positions(data, categorical_features)
    if issparse(data.source):
        return _learn_sparse(data, kept, categorical)
    if not categorical and (matrix := data.numeric_matrix()) is not None and not has_wide_integers(matrix):
        return Schema(None, (NUMBER,) * data.column_count, all_numbers=True), MatrixTable(matrix, kept)
    features, encoded = [], []
    for position in range(data.column_count):
        feature, values = _learn_feature(data.column(position), kept, position in categorical, data.describe(position))
        features.append(feature)
        encoded.append(values)
    all_numbers = all(feature in (NUMBER, EMPTY) for feature in features)
    return Schema(data.names, tuple(features), all_numbers), ColumnTable(encoded, kept)


def _learn_sparse(data: Input, kept: HostArray | None, categorical: set[int]) -> tuple[Schema, Table]:
    if not categorical and has_wide_integers(data.source.data):
        warnings.warn("Sparse X has integers beyond 2**53, where neighbours round to one float.", stacklevel=2)
    features, coded = [NUMBER] * data.column_count, {}
    for at in categorical:
        features[at], coded[at] = _learn_feature(data.column(at), kept, True, data.describe(at))
    return Schema(None, tuple(features), all_numbers=not categorical), SparseTable(data.source, kept, coded)


def _learn_feature(column: Column, kept: HostArray | None, categorical: bool, name: str) -> tuple[Feature, HostArray]:
    """Learn from the `kept` rows, but encode them all, so that numbers need no copy."""
    if _fitted(column, kept).is_empty():
        return EMPTY, EMPTY.encode(column, name)
    if isinstance(column, Labels) and not (categorical or column.declared):
        column = column.as_numbers() or _without_unfitted(column, kept).as_numbers() or column
    if isinstance(column, Numbers) and not categorical:
        feature = Feature(column.kind, origin=origin_of(_fitted(column, kept), name))
        return feature, column.counted_from(feature.origin)
    labels = column.as_labels().as_categories()
    categories = categories_of(labels.distinct, _fitted(labels, kept).counts(), name)
    if not categories:
        return EMPTY, EMPTY.encode(column, name)
    feature = Feature(Kind.CATEGORY, categories)
    return feature, labels.translate(feature.codes_of(labels), 0)


def _fitted[AnyColumn: Column](column: AnyColumn, kept: HostArray | None) -> AnyColumn:
    return column if kept is None else cast(AnyColumn, column.take(kept))


def _without_unfitted(labels: Labels, kept: HostArray | None) -> Labels:
    """Text in a row of weight zero must not turn numbers into categories."""
    return labels if kept is None else labels.only(labels.take(kept).counts() > 0)


def origin_of(numbers: Numbers, name: str) -> float:
    """Return a value from which to count, so that floats separate as many neighbours as they can."""
    merged = numbers.merged(0.0)
    if not len(merged):
        return 0.0
    origin = float(merged[len(merged) // 2])
    if still_merged := len(numbers.merged(origin)):
        message = f"{name} spans over 2**53 times the gap between some neighbours, so floats cannot separate those."
        warnings.warn(f"{message} Make it categorical, or split it into two columns.", stacklevel=2)
    return origin if still_merged < len(merged) else 0.0


def categories_of(distinct: list[Any], counts: HostArray, name: str) -> tuple[Any, ...]:
    """If there are too many, those of one row go first: they say nothing of any other row."""
    places = np.flatnonzero(counts > (np.count_nonzero(counts) > MOST_CATEGORIES))
    if (common := np.count_nonzero(counts >= COMMON_ROWS)) > MOST_CATEGORIES:
        raise ValueError(
            f"{name} has {common} categories of {COMMON_ROWS} rows or more, over the limit of {MOST_CATEGORIES}. "
            "Drop it, group its categories, or give it as numbers."
        )
    if len(places) > MOST_CATEGORIES:
        message = f"{name} has {len(places)} repeated categories, over the limit of {MOST_CATEGORIES}."
        warnings.warn(f"{message} The rarest count as missing.", stacklevel=2)
    ordered = sorted(places.tolist(), key=lambda place: label_order(distinct[place]))
    commonest = np.sort(np.argsort(-counts[ordered], kind="stable")[:MOST_CATEGORIES])
    return tuple(distinct[ordered[rank]] for rank in commonest.tolist())


def categorical_positions(data: Input, chosen: Any) -> set[int]:
    if chosen is None or isinstance(chosen, str):
        return set()
    chosen = list(chosen)
    if chosen and all(isinstance(item, bool | np.bool_) for item in chosen):
        if len(chosen) != data.column_count:
            raise ValueError(f"categorical_features has {len(chosen)} flags, but X has {data.column_count} columns.")
        return set(np.flatnonzero(chosen).tolist())
    return set(positions_of(chosen, data.names, data.column_count, "categorical_features"))


def positions_of(chosen: Iterable[Any], names: tuple[Hashable, ...] | None, count: int, parameter: str) -> list[int]:
    """Return where the columns are that a parameter lists, by name or by position."""
    positions: dict[Any, int] = {name: at for at, name in enumerate(names or ()) if isinstance(name, str)}
    positions |= {at: at for at in range(count)}
    if unknown := [item for item in chosen if item not in positions]:
        raise ValueError(f"{parameter} lists {unknown}, which X has neither as names nor as positions.")
    return [positions[item] for item in chosen]
