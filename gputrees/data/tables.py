"""Tables of numbers, read a block at a time so that the input is never copied whole."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from gputrees.data.shares import Share
from gputrees_backends.arrays import activate_holder, is_device_array, move_beside
from gputrees_backends.protocol import Array, Backend, Encoder, HostArray

# With a smaller share of its cells stored, a sparse table is quicker and leaner to work on by its entries.
MOST_THIN_SHARE = 0.05
FLOATS = np.dtype(np.float32), np.dtype(np.float64)
STACKED_SHARE = 32  # of a block, that short columns are copied to at a time
MAPPED_CELLS = 1 << 24  # of a file, that are in memory at a time


class Coding(NamedTuple):
    """See `Backend.encode`."""

    encoder: Encoder
    columns: Array
    edges: Array


class Table(ABC):
    """A missing number is NaN. A category is its code, from 1, or 0 if it is missing or unseen."""

    row_count: int
    column_count: int
    is_streamed = False  # its rows are not in memory
    share: Share | None = None

    @property
    def held_count(self) -> int:
        """How many rows this machine has, and so `blocks` yields."""
        return self.row_count if self.share is None else len(self.share.own)

    @abstractmethod
    def read(self, backend: Backend, rows: slice | HostArray, features: slice) -> Array:
        """Return part of the table on the backend's device, as float32 or float64."""

    def entries(self) -> Any:
        """Return a SciPy CSR matrix if the table is all numbers, and nearly all zeros; otherwise None."""
        return None

    def runs(self, height: int) -> Iterator[slice]:
        step = max(1, height)
        return (slice(start, min(start + step, self.row_count)) for start in range(0, self.row_count, step))

    def blocks(self, backend: Backend) -> Iterator[tuple[slice, "Table", slice]]:
        """Yield runs of rows, each with a table that holds them, and their place in that."""
        return ((rows, self, rows) for rows in self.runs(backend.block_cells // self.column_count))

    def encode(self, backend: Backend, coding: Coding, rows: slice | HostArray, features: slice, codes: Array) -> None:
        """Write the codes of part of the table to the (features, rows) `codes`."""
        encoder, columns, edges = coding
        backend.encode(encoder, self.read(backend, rows, features), columns[features, :], edges, codes)

    def coded_blocks(
        self, backend: Backend, coding: Coding, dtype: Any, most_rows: int | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """Yield the `blocks` as codes, in parts of at most `most_rows`."""
        for rows, table, own in self.blocks(backend):
            for start in range(0, rows.stop - rows.start, most_rows or self.row_count):
                stop = min(start + (most_rows or self.row_count), rows.stop - rows.start)
                codes = backend.xp.empty((self.column_count, stop - start), dtype=dtype, device=backend.device)
                part = slice(own.start + start, own.start + stop)
                table.encode(backend, coding, part, slice(0, self.column_count), codes)
                yield slice(rows.start + start, rows.start + stop), codes


def _as_floats(block: HostArray) -> HostArray:
    if block.dtype in FLOATS and block.flags.aligned:
        return block
    return block.astype(np.float32 if block.dtype == np.float32 else np.float64)


def _mapping_under(matrix: Array) -> Any:
    """Return the mapping of a large file, unless letting go of its pages would lose changes."""
    while isinstance(getattr(matrix, "base", None), np.ndarray):
        matrix = matrix.base
    is_shared = isinstance(matrix, np.memmap) and matrix.mode != "c" and matrix.size > MAPPED_CELLS
    return matrix.base if is_shared and hasattr(matrix.base, "madvise") else None


class MatrixTable(Table):
    """The `kept` rows, or all, of a numeric matrix on the host or on a GPU."""

    def __init__(self, matrix: Array, kept: HostArray | None = None) -> None:
        self.matrix, self.kept = matrix, kept
        self.row_count = matrix.shape[0] if kept is None else len(kept)
        self.column_count = matrix.shape[1]
        self.mapping = _mapping_under(matrix)
        self.is_streamed = self.mapping is not None

    def _fetch(self, rows: slice | HostArray, features: slice) -> HostArray:
        """Copy a run at a time from a mapped file, and let go of its pages."""
        numbers = np.arange(*rows.indices(len(self.matrix))) if isinstance(rows, slice) else rows
        parts, height = [], max(1, MAPPED_CELLS // self.column_count)
        for run in np.split(numbers, np.flatnonzero(np.diff(numbers // height)) + 1):
            parts.append(self.matrix[run, features])
            self.mapping.madvise(mmap.MADV_DONTNEED)
        return np.concatenate(parts)

    def read(self, backend: Backend, rows: slice | HostArray, features: slice) -> Array:
        rows = rows if self.kept is None else self.kept[rows]
        if not is_device_array(self.matrix):
            block = self._fetch(rows, features) if self.is_streamed else self.matrix[rows, features]
            return backend.receive(_as_floats(block))
        xp = array_namespace(self.matrix)
        with activate_holder(self.matrix):
            if isinstance(rows, slice):
                block = self.matrix[rows, features]
            else:
                block = xp.take(self.matrix[:, features], move_beside(rows, self.matrix), axis=0)
            block = block if block.dtype == xp.float32 else xp.astype(block, xp.float64, copy=False)
        return backend.receive(block)


class ColumnTable(Table):
    """The `kept` rows, or all, of host columns of any numeric types."""

    def __init__(self, columns: list[HostArray], kept: HostArray | None = None) -> None:
        self.columns, self.kept = columns, kept
        self.row_count, self.column_count = len(columns[0] if kept is None else kept), len(columns)

    def read(self, backend: Backend, rows: slice | HostArray, features: slice) -> Array:
        rows = rows if self.kept is None else self.kept[rows]
        columns = [column[rows] for column in self.columns[features]]
        if len(columns) == 1:
            return backend.receive(_as_floats(columns[0])[:, None])
        return backend.receive(np.array(columns, np.float64).T)

    def encode(self, backend: Backend, coding: Coding, rows: slice | HostArray, features: slice, codes: Array) -> None:
        """Long columns are read where they lie."""
        width = max(1, backend.block_cells // STACKED_SHARE // codes.shape[1])
        for first in range(features.start, features.stop, width):
            run = slice(first, min(first + width, features.stop))
            part = codes[run.start - features.start : run.stop - features.start, :]
            super().encode(backend, coding, rows, run, part)


class SparseTable(Table):
    """The `kept` rows, or all, of a CSR matrix, in which the `coded` columns stand in for its own."""

    def __init__(self, matrix: Any, kept: HostArray | None, coded: dict[int, HostArray]) -> None:
        self.matrix = matrix if kept is None else matrix[kept]
        self.coded = coded if kept is None else {at: column[kept] for at, column in coded.items()}
        self.row_count, self.column_count = self.matrix.shape

    def entries(self) -> Any:
        is_thin = self.matrix.nnz <= MOST_THIN_SHARE * self.row_count * self.column_count
        return self.matrix if is_thin and not self.coded else None

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()

    def read(self, backend: Backend, rows: slice | HostArray, features: slice) -> Array:
        wanted = range(self.column_count)[features]
        part = self.matrix if len(wanted) == self.column_count else self._by_column[:, features]
        block = part[rows].astype(np.float64).toarray()
        for at, column in self.coded.items():
            if at in wanted:
                block[:, at - wanted.start] = column[rows]
        return backend.receive(block)
