"""A table of codes is a (features, rows) array, `SparseCodes` or `RowCodes`. A `Reader` serves the first two."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from gputrees.data.edges import encode_entry
from gputrees_backends.formulas import Ints, Unsigned, unsigned_at
from gputrees_backends.layout import FIRST_EDGE
from gputrees_backends.protocol import Array, Backend, HostArray

# A row's filter has a bit for each remainder of a feature's number, and answers most questions in one cache line.
FILTER_WORDS = 8
ROW_BITS = 32
ROW_MASK = 2**ROW_BITS - 1


def fill_filter(row: int, row_count: int, words: Ints) -> None:
    for word in range(FILTER_WORDS):
        words[row * FILTER_WORDS + word] = 0
    for at in range(words[row_count * FILTER_WORDS + row], words[row_count * FILTER_WORDS + row + 1], 2):
        words[row * FILTER_WORDS + (words[at] >> 6) % FILTER_WORDS] |= 1 << (words[at] & 63)


@dataclass(frozen=True, eq=False)
class SparseCodes:
    """Lists only the *entries*: the cells whose code is not that of zero in their feature."""

    backend: Backend
    matrix: Any  # SciPy CSR, on the host
    zeros: HostArray  # each feature's code for zero
    keyed: bool  # the codes are order keys

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[1], self.matrix.shape[0]

    @property
    def size(self) -> int:
        """How many cells a pass over the table reads."""
        return int(self.matrix.nnz + sum(self.shape))

    @cached_property
    def by_row(self) -> Array:
        """One run of words: the filters, where each row's pairs start, `zeros`, and (feature, code) pairs."""
        matrix, (feature_count, row_count) = self.matrix, self.shape
        starts = FILTER_WORDS * row_count
        pairs = starts + row_count + 1 + feature_count
        words = np.empty(pairs + 2 * matrix.nnz, np.int64)
        words[starts:pairs] = np.concatenate([pairs + 2 * matrix.indptr.astype(np.int64), self.zeros])
        words[pairs::2], words[pairs + 1 :: 2] = matrix.indices, matrix.data
        words = self.backend.receive(words)
        self.backend.each(fill_filter, row_count, row_count, words, cost=10 + matrix.nnz // max(row_count, 1))
        return words

    @cached_property
    def by_column(self) -> Array:
        """One run of words: where each feature's entries start, and those, as a code above a row, by rising code."""
        columns = self.matrix.tocsc()
        by_code = csc_array((columns.indices, columns.data, columns.indptr), shape=(ROW_MASK, self.shape[0]))
        by_code.sort_indices()
        starts = by_code.indptr.astype(np.int64) + len(by_code.indptr)
        return self.backend.receive(np.concatenate([starts, by_code.indices << ROW_BITS | by_code.data]))


def encode_sparse(backend: Backend, matrix: Any, columns: Array, edges: Array, keyed: bool) -> SparseCodes:
    """Code a CSR matrix by bins, or by order keys."""

    def encode(features: HostArray, values: HostArray) -> HostArray:
        codes = backend.xp.empty(len(values), dtype=backend.xp.int64, device=backend.device)
        given = backend.receive(features.astype(np.int64)), backend.receive(np.array(values, np.float64))
        backend.each(encode_entry, len(values), *given, keyed, columns, edges, codes, cost=20)
        return backend.download(codes)

    row_count, feature_count = matrix.shape
    # In a column that has no zero, it would pass for a stray value. There the first edge serves instead.
    is_full = np.bincount(matrix.indices, minlength=feature_count) == row_count
    implied = np.where(is_full, backend.download(edges)[backend.download(columns)[:, FIRST_EDGE]], 0.0)
    zeros, codes = encode(np.arange(feature_count), implied), encode(matrix.indices, matrix.data)
    listed = np.flatnonzero(codes != zeros.take(matrix.indices))
    entries = codes.take(listed), matrix.indices.take(listed), np.searchsorted(listed, matrix.indptr)
    return SparseCodes(backend, csr_array(entries, shape=matrix.shape), zeros, keyed)


class RowCodes(NamedTuple):
    """Boosting's lean layout: one copy, row by row, serves both its histograms and its splits."""

    padded: Array  # (rows, `Backend.row_width`)
    feature_count: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.feature_count, self.padded.shape[0]

    @property
    def dtype(self) -> Any:
        return self.padded.dtype


def by_feature(codes: Array) -> Array:
    """Return dense codes as (features, rows), with any strides."""
    return codes.padded[:, : codes.feature_count].T if isinstance(codes, RowCodes) else codes


def take_rows(backend: Backend, codes: Array, rows: HostArray) -> Array:
    if isinstance(codes, RowCodes):
        return codes._replace(padded=backend.xp.take(codes.padded, backend.receive(rows), axis=0))
    if isinstance(codes, SparseCodes):
        return replace(codes, matrix=codes.matrix[rows])
    return backend.xp.take(codes, backend.receive(rows), axis=1)


def are_keys(backend: Backend, codes: Array) -> bool:
    return codes.keyed if isinstance(codes, SparseCodes) else bool(codes.dtype == backend.xp.int64)


class Reader(NamedTuple):
    narrow: Unsigned  # codes of 1, 2 or 4 bytes
    words: Ints  # order keys, or `SparseCodes.by_row`
    size: int  # of a code; 0 if they are sparse
    keyed: bool
    row_count: int

    @staticmethod
    def of(backend: Backend, codes: Array) -> "Reader":
        xp, keyed = backend.xp, are_keys(backend, codes)
        if isinstance(codes, SparseCodes):
            return Reader(backend.untyped(codes.by_row), codes.by_row, 0, keyed, codes.shape[1])
        words = xp.reshape(codes, (-1,)) if keyed else xp.empty(1, dtype=xp.int64, device=backend.device)
        return Reader(backend.untyped(codes), words, xp.iinfo(codes.dtype).bits // 8, keyed, codes.shape[1])


def first_pair(by_row: Ints, row_count: int, row: int) -> int:
    return by_row[row_count * FILTER_WORDS + row]


def zero_code(by_row: Ints, row_count: int, feature: int) -> int:
    return by_row[row_count * (FILTER_WORDS + 1) + 1 + feature]


def may_have_entry(by_row: Ints, row: int, feature: int) -> bool:
    return (by_row[row * FILTER_WORDS + (feature >> 6) % FILTER_WORDS] >> (feature & 63)) & 1 != 0


def sparse_code(by_row: Ints, row_count: int, row: int, feature: int) -> int:
    if may_have_entry(by_row, row, feature):
        at = first_pair(by_row, row_count, row)
        count = (first_pair(by_row, row_count, row + 1) - at) >> 1
        while count > 1:
            half = count >> 1
            at += 2 * half if by_row[at + 2 * half] <= feature else 0
            count -= half
        if by_row[at] == feature:
            return by_row[at + 1]
    return zero_code(by_row, row_count, feature)


def code_in(table: Reader, row: int, feature: int) -> int:
    if table.size == 0:
        return sparse_code(table.words, table.row_count, row, feature)
    cell = feature * table.row_count + row
    return table.words[cell] if table.keyed else unsigned_at(table.narrow, cell, table.size)
