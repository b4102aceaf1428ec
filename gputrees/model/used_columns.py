"""Spells out only the columns of a sparse table that shallow trees split on, so that rows can be walked in runs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gputrees.data.edges import MODEL_CODES, search_bin
from gputrees.data.tables import Coding, SparseTable, Table
from gputrees.model.predictor import Predictor
from gputrees.model.routing import FEATURE_MASK, FEATURE_SHIFT
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, set_unsigned, unsigned_at
from gputrees_backends.layout import BIN_COUNT, UNUSED
from gputrees_backends.protocol import Array, Backend, HostArray

MOST_DEPTH = 12  # in deeper trees, a row gains more by skipping the path of zeros
MOST_COLUMNS_PER_TREE = 64
LEAST_ROWS = 64


class Entries(NamedTuple):
    """A run of rows of a CSR matrix."""

    starts: Ints
    features: Unsigned
    values: Floats


class Spelled(NamedTuple):
    codes: Unsigned
    size: int  # of a code
    row_count: int


def code_zero(feature: int, columns: IntTable, edges: Floats, zeros: Ints) -> None:
    code = search_bin(0.0, columns[feature], edges)
    zeros[feature] = code


def spell_row(row: int, entries: Entries, places: Ints, columns: IntTable, edges: Floats, out: Spelled) -> None:
    for at in range(entries.starts[row], entries.starts[row + 1]):
        place = places[unsigned_at(entries.features, at, 4)]
        if place >= 0:
            code = search_bin(entries.values[at], columns[place], edges)
            set_unsigned(out.codes, place * out.row_count + row, out.size, code)


class UsedColumns(Table):
    """The `used` columns of a CSR matrix."""

    def __init__(self, matrix: Any, used: HostArray) -> None:
        self.matrix, self.used, self.row_count, self.column_count = matrix, used, matrix.shape[0], len(used)
        self.places = np.full(matrix.shape[1], -1)
        self.places[used] = np.arange(len(used))

    def read(self, backend: Backend, rows: slice | HostArray, features: slice) -> Array:
        return backend.receive(self.matrix[rows][:, self.used[features]].astype(np.float64).toarray())

    def coded_blocks(
        self, backend: Backend, coding: Coding, dtype: Any, most_rows: int | None = None
    ) -> Iterator[tuple[slice, Array]]:
        xp, matrix, places, (_, columns, edges) = backend.xp, self.matrix, backend.receive(self.places), coding
        zeros = xp.empty(self.column_count, dtype=xp.int64, device=backend.device)
        backend.each(code_zero, self.column_count, columns, edges, zeros, cost=10)
        zeros = xp.astype(zeros, dtype)[:, None]
        for rows in self.runs(most_rows or max(LEAST_ROWS, backend.block_cells // self.column_count)):
            starts, count = matrix.indptr[rows.start : rows.stop + 1].astype(np.int64), rows.stop - rows.start
            own = slice(starts[0], starts[-1])
            entries = Entries(
                backend.receive(starts - starts[0]),
                backend.untyped(backend.receive(matrix.indices[own].astype(np.uint32))),
                backend.receive(matrix.data[own].astype(np.float64)),
            )
            codes = xp.empty((self.column_count, count), dtype=dtype, device=backend.device)
            codes[...] = zeros
            out = Spelled(backend.untyped(codes), xp.iinfo(dtype).bits // 8, count)
            backend.each(
                spell_row, count, entries, places, columns, edges, out, cost=5 + 5 * matrix.nnz // self.row_count
            )
            yield rows, codes


def narrowed(predictor: Predictor, table: Table) -> tuple[Predictor, Table]:
    """Return the two with only the columns that are used, where that is quicker; or else as they are."""
    walk = predictor.walk
    if not isinstance(table, SparseTable) or table.coded or predictor.encoder is not MODEL_CODES:
        return predictor, table
    # Renumbering the nodes must cost less than it saves.
    if walk.depth > MOST_DEPTH or table.row_count < max(LEAST_ROWS, len(walk.steps) // len(walk.roots)):
        return predictor, table
    used = np.flatnonzero(predictor.columns[:, BIN_COUNT] != UNUSED)
    if len(used) > MOST_COLUMNS_PER_TREE * len(walk.roots):
        return predictor, table
    narrow, steps = UsedColumns(table.matrix, used), walk.steps.copy()
    features = steps[:, 1] >> FEATURE_SHIFT & FEATURE_MASK
    steps[:, 1] += narrow.places[features] - features << FEATURE_SHIFT
    return predictor._replace(columns=predictor.columns[used], walk=walk._replace(steps=steps)), narrow
