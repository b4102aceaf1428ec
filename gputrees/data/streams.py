"""Reads a stream of batches: its size and targets, its schema, and its rows as one table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from gputrees.data.batches import Batches, Stream
from gputrees.data.columns import Column, Kind, Labels, Numbers, has_wide_integers
from gputrees.data.inputs import Input, read_input
from gputrees.data.schema import (
    EMPTY,
    NUMBER,
    Feature,
    Schema,
    categorical_positions,
    categories_of,
    learn_schema,
    origin_of,
)
from gputrees.data.shares import Peers, Share, gathered
from gputrees.data.tables import Table
from gputrees_backends.devices import host_backend
from gputrees_backends.protocol import Array, Backend, HostArray

MOST_SAMPLE_CELLS = 1 << 25  # that one pass collects
READER = "the model"


def open_stream(
    batches: Batches, named: list[str], peers: Peers | None = None, numbers: list[int] | None = None
) -> tuple[Stream, dict[str, Any]]:
    """Count the rows, and return the `named` columns, which are then no part of the table.

    With `peers`, `numbers` are the places of this machine's batches among them all.
    """
    firsts = [(data.names, data.column_count) for _, data in zip([0], map(read_input, batches.read()), strict=False)]
    if not (firsts := gathered(peers, firsts)):
        raise ValueError("X has no batches.")
    names, width = firsts[0]
    if absent := [name for name in named if name not in (names or ())]:
        raise ValueError(f"X's batches have no column {absent[0]!r}.")
    sizes, parts = [], []
    for data in map(read_input, batches.read(named or list(map(str, (names or ())[:1])) or None)):
        sizes.append(data.row_count)
        parts += [data.source.select(named).clone()] if named and data.row_count else []
    numbers = list(range(len(sizes))) if numbers is None else numbers
    counts = dict(sorted(gathered(peers, list(zip(numbers, sizes, strict=True)))))
    starts = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
    names = names and tuple(name for name in names if name not in named)
    shape = sum(counts.values()), width - len(named)
    columns: dict[str, Any] = {name: nw.concat(parts).get_column(name).to_native() if parts else [] for name in named}
    return Stream(batches, [starts[number] for number in numbers], sizes, names, shape, width, peers), columns


def _parts(stream: Stream, kept: HostArray | None) -> Iterator[tuple[int, Input, HostArray | None]]:
    """Yield each batch that has kept rows, after the number of the first among all those, and before their places."""
    for start, size, data in zip_longest(stream.starts, stream.sizes, map(read_input, stream.batches.read())):
        if data is None or data.row_count != size:
            raise ValueError("X's batches changed between readings. They must be the same each time.")
        if data.column_count != stream.batch_width:
            raise ValueError(f"X's first batch has {stream.batch_width} columns, but another has {data.column_count}.")
        first, stop = (start, start + size) if kept is None else np.searchsorted(kept, [start, start + size]).tolist()
        if first < stop:
            yield first, data, None if kept is None else kept[first:stop] - start


@dataclass
class _Seen:
    """What batches have shown of one column."""

    kinds: set[Kind] = field(default_factory=set)
    counts: Counter[Any] = field(default_factory=Counter)
    is_inexact: bool = False  # floats round some of its values

    def add(self, column: Column, categorical: bool) -> None:
        if column.is_empty():
            return
        if isinstance(column, Labels) and not (categorical or column.declared):
            column = column.only(column.counts() > 0).as_numbers() or column
        if isinstance(column, Numbers) and not categorical:
            self.kinds.add(column.kind)
            self.is_inexact |= column.rests is not None
            return
        labels = column.as_labels().as_categories()
        self.kinds.add(Kind.CATEGORY)
        self.counts.update(dict(zip(labels.distinct, labels.counts().tolist(), strict=True)))

    def joined(self, other: "_Seen") -> "_Seen":
        return _Seen(self.kinds | other.kinds, self.counts + other.counts, self.is_inexact or other.is_inexact)

    def feature(self, name: str) -> Feature:
        if len(self.kinds) > 1:
            kinds = " and ".join(sorted(kind.value for kind in self.kinds))
            raise ValueError(f"{name} holds {kinds} in different batches. Give it one type.")
        if self.kinds <= {Kind.CATEGORY}:
            categories = categories_of(list(self.counts), np.array(list(self.counts.values()), np.int64), name)
            return Feature(Kind.CATEGORY, categories) if categories else EMPTY
        return Feature(next(iter(self.kinds)))


def _with_origin(feature: Feature, data: Input, outline: Schema, position: int, kept: HostArray | None) -> Feature:
    """That depends on all the column's values, so they are read once more."""
    parts = []
    for _, batch, rows in _parts(data.source, kept):
        column = batch.column(outline.positions(batch, READER)[position])
        column = column if rows is None else column.take(rows)
        if numbers := (column if isinstance(column, Numbers) else column.only(column.counts() > 0).as_numbers()):
            parts.append((numbers.values, np.zeros(len(numbers.values)) if numbers.rests is None else numbers.rests))
    values, rests = (
        np.concatenate(own, dtype=np.float64) for own in zip(*gathered(data.source.peers, parts), strict=True)
    )
    return Feature(feature.kind, origin=origin_of(Numbers(values, feature.kind, rests), data.describe(position)))


def _learn(data: Input, kept: HostArray | None, categorical_features: Any) -> Schema:
    stream, categorical = data.source, categorical_positions(data, categorical_features)
    outline, seen = Schema(data.names, (NUMBER,) * data.column_count, True), [_Seen() for _ in range(data.column_count)]
    for _, batch, rows in _parts(stream, kept):
        matrix = batch.numeric_matrix()
        is_plain = matrix is not None and (issparse(matrix) or not has_wide_integers(matrix))
        for position, at in enumerate(outline.positions(batch, READER)):
            if is_plain and position not in categorical:
                seen[position].kinds.add(Kind.NUMBER)
            else:
                seen[position].add(
                    batch.column(at) if rows is None else batch.column(at).take(rows), position in categorical
                )
    if stream.peers is not None:
        seen = stream.peers.combine(seen, lambda ours, theirs: list(map(_Seen.joined, ours, theirs)))
    features = [own.feature(data.describe(position)) for position, own in enumerate(seen)]
    for position in (position for position, own in enumerate(seen) if own.is_inexact):
        features[position] = _with_origin(features[position], data, outline, position, kept)
    return Schema(data.names, tuple(features), all(feature in (NUMBER, EMPTY) for feature in features))


def learn_table(data: Input, kept: HostArray | None, categorical_features: Any) -> tuple[Schema, Table]:
    """As `learn_schema`, but X may be a stream."""
    if not isinstance(data.source, Stream):
        return learn_schema(data, kept, categorical_features)
    schema = _learn(data, kept, categorical_features)
    return schema, StreamTable(data.source, kept, schema)


def read_table(schema: Schema, data: Input, reader: str, kept: HostArray | None) -> Table:
    """As `Schema.read`, but X may be a stream."""
    if not isinstance(data.source, Stream):
        return schema.read(data, reader, kept)
    schema.positions(data, reader)
    return StreamTable(data.source, kept, schema)


class StreamTable(Table):
    is_streamed = True

    def __init__(self, stream: Stream, kept: HostArray | None, schema: Schema) -> None:
        self.stream, self.kept, self.schema = stream, kept, schema
        self.row_count, self.column_count = stream.shape[0] if kept is None else len(kept), len(schema.features)
        self._collected: tuple[Any, range, HostArray] = None, range(0), np.empty(0)
        if stream.peers is not None:
            bounds = np.column_stack([stream.starts, np.add(stream.starts, stream.sizes)]).astype(np.int64)
            runs = (np.arange(*run) for run in (bounds if kept is None else np.searchsorted(kept, bounds)))
            self.share = Share(stream.peers, np.concatenate([np.empty(0, np.int64), *runs]), self.row_count)

    def _tables(self) -> Iterator[tuple[int, Table]]:
        return ((first, self.schema.read(data, READER, rows)) for first, data, rows in _parts(self.stream, self.kept))

    def blocks(self, backend: Backend) -> Iterator[tuple[slice, Table, slice]]:
        self._collected, done = (None, range(0), np.empty(0)), 0
        for _, table in self._tables():
            for rows, _, _ in table.blocks(backend):
                yield slice(done + rows.start, done + rows.stop), table, rows
            done += table.row_count

    def read(self, backend: Backend, rows: slice | HostArray, features: slice) -> Array:
        """Together. A pass collects further features too, since those are asked for next."""
        last_rows, collected, block = self._collected
        is_same = rows is last_rows or (isinstance(rows, slice) and isinstance(last_rows, slice) and rows == last_rows)
        if not (is_same and features.start in collected and features.stop <= collected.stop):
            wanted = np.arange(self.row_count)[rows] if isinstance(rows, slice) else rows
            stop = max(features.stop, min(features.start + MOST_SAMPLE_CELLS // len(wanted), self.column_count))
            collected, block = range(features.start, stop), self._collect(wanted, slice(features.start, stop))
            self._collected = rows, collected, block
        return backend.receive(block[:, features.start - collected.start : features.stop - collected.start])

    def _collect(self, rows: HostArray, features: slice) -> HostArray:
        host, block, found = host_backend(1), np.empty((len(rows), features.stop - features.start)), []
        for first, table in self._tables():
            places = slice(*np.searchsorted(rows, [first, first + table.row_count]))
            block[places] = table.read(host, rows[places] - first, features)
            found.append((places, block[places]))
        for places, part in gathered(self.stream.peers, found) if self.stream.peers else ():
            block[places] = part
        return block
