"""Bins a table on the device. It goes there a block at a time, so that only its codes stay."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gputrees.data.codes import RowCodes, SparseCodes, encode_sparse
from gputrees.data.edges import BIN_CODES, SORT_KEYS, STRAY, place_edges
from gputrees.data.shares import Share, gathered, unite
from gputrees.data.tables import Coding, Table
from gputrees.numerics.hashing import GOLDEN
from gputrees_backends import layout
from gputrees_backends.protocol import Array, Backend, Bins, HostArray

SAMPLE_ROWS = 200_000
SAMPLE_ROWS_PER_BIN = 16
LEAST_WIDE_KEYS = 1 << 14  # in an average column, that repay a wide team


@dataclass(frozen=True)
class BinnedTable:
    bins: Bins  # its `by_column` may be `SparseCodes` or `RowCodes`
    edges: Array  # on the device
    bin_counts: HostArray
    most_categories: int  # of any feature; 0 if all are numeric

    @property
    def row_count(self) -> int:
        return int(self.bins.by_column.shape[1])


class DenseBinner:
    """Holds the column table and the edges while they are worked out."""

    def __init__(self, backend: Backend, table: Table, category_counts: HostArray, most_bins: int) -> None:
        self.backend, self.table, self.most_bins = backend, table, most_bins
        room = np.where(category_counts > 0, 1, np.minimum(most_bins, self._most_distinct()))
        described = np.zeros((table.column_count, layout.COLUMN_FIELDS), np.int64)
        described[:, layout.BIN_COUNT] = category_counts + 1
        described[:, layout.FIRST_EDGE] = np.cumsum(room) - room
        described[:, layout.CATEGORICAL] = category_counts > 0
        self.columns = backend.receive(described)
        self.edges = backend.xp.empty(int(room.sum()), dtype=backend.xp.float64, device=backend.device)

    def _most_distinct(self) -> HostArray | int:
        return self.table.row_count

    def _place(self, keys: Array, starts: HostArray, size: int, columns: Array) -> None:
        backend, count, total = self.backend, len(starts) - 1, int(starts[-1])
        wide = total >= LEAST_WIDE_KEYS * count
        teams = min(count, backend.wide_teams if wide else backend.narrow_teams)
        shape = teams, self.most_bins if size > self.most_bins else 1
        scratch = backend.xp.empty(shape, dtype=backend.xp.int64, device=backend.device)
        given = keys, backend.receive(starts), size, self.most_bins, columns, self.edges
        backend.each_team(place_edges, count, scratch, *given, wide=wide, work=4 * total)

    def place_edges(self, rows: slice | HostArray, size: int, features: range) -> None:
        backend, xp, cells = self.backend, self.backend.xp, self.table.held_count * self.table.column_count // 4
        # The keys take no more room than the bins will, unless each team needs that for a column.
        cells = min(max(cells, backend.block_cells // 4, size * backend.wide_teams), 2 * backend.block_cells)
        # Machines read a sample together, so they must agree on its runs.
        width = max(1, (2 * backend.block_cells if self.table.share else cells) // size)
        for first in features[::width]:
            run = slice(first, min(first + width, features.stop))
            keys = xp.empty((run.stop - first, size), dtype=xp.int64, device=backend.device)
            self.table.encode(backend, Coding(SORT_KEYS, self.columns, self.edges), rows, run, keys)
            starts = np.arange(keys.shape[0] + 1) * size
            self._place(xp.reshape(backend.sort_rows(keys), (-1,)), starts, size, self.columns[run, :])

    def judge_again(self, features: HostArray) -> None:
        for feature in features.tolist():
            self.place_edges(slice(0, self.table.row_count), self.table.row_count, range(feature, feature + 1))

    def encode(self, lean: bool) -> Array:
        backend, table = self.backend, self.table
        highest_code = backend.download(self.columns)[:, layout.BIN_COUNT].max() - 1
        xp, narrowest, width = backend.xp, np.min_scalar_type(highest_code), table.column_count
        typed = {"dtype": getattr(xp, narrowest.name), "device": backend.device}
        coding = Coding(BIN_CODES, self.columns, self.edges)
        if not lean:
            codes = xp.empty((width, table.held_count), **typed)
            for rows, part, own in table.blocks(backend):
                part.encode(backend, coding, own, slice(0, width), codes[:, rows])
            return codes
        padded = xp.zeros((table.held_count, backend.row_width(width, narrowest.itemsize)), **typed)
        for rows, codes in table.coded_blocks(backend, coding, typed["dtype"]):
            padded[rows, :width] = codes.T
        return RowCodes(padded, width)


class SparseBinner(DenseBinner):
    """Gives the same bins, from the entries alone."""

    def _most_distinct(self) -> HostArray:
        return np.bincount(self.table.entries().indices, minlength=self.table.column_count) + 1

    def _sorted_keys(self, matrix: Any) -> tuple[Array, HostArray]:
        """Return the keys of the values that are not zero, feature after feature, and where each feature's start."""
        keyed = _sparse_keys(self.backend, matrix).matrix
        order = np.argsort(keyed.data)
        places = np.sort(keyed.indices[order].astype(np.int64) << 32 | np.arange(len(order))) & 0xFFFFFFFF
        starts = np.cumulative_sum(np.bincount(keyed.indices, minlength=matrix.shape[1]), include_initial=True)
        return self.backend.receive(np.append(keyed.data[order[places]], 0)), starts

    def place_edges(self, rows: slice | HostArray, size: int, features: range) -> None:
        matrix = self.table.entries()
        self._place(*self._sorted_keys(matrix if size == matrix.shape[0] else matrix[rows]), size, self.columns)

    def judge_again(self, features: HostArray) -> None:
        backend, described = self.backend, self.backend.download(self.columns).copy()
        columns = backend.receive(described[features])
        self._place(*self._sorted_keys(self.table.entries()[:, features]), self.table.row_count, columns)
        described[features] = backend.download(columns)
        self.columns = backend.receive(described)

    def encode(self, lean: bool) -> Array:
        return encode_sparse(self.backend, self.table.entries(), self.columns, self.edges, keyed=False)


def bin_table(backend: Backend, table: Table, category_counts: HostArray, max_bins: int | None) -> BinnedTable:
    """Bin `table`, whose feature f has category_counts[f] categories, or is numeric if that is zero.

    Every machine gets every row.
    """
    binned = bin_held_rows(backend, table, category_counts, max_bins, lean=False)
    if table.share is None:
        return binned
    return replace(binned, bins=binned.bins._replace(by_column=_all_rows(backend, table.share, binned.bins.by_column)))


def _all_rows(backend: Backend, share: Share, codes: Array) -> Array:
    parts = gathered(share.peers, [(share.own, backend.download(codes))])
    whole = np.empty((codes.shape[0], share.total), parts[0][1].dtype)
    for rows, part in parts:
        whole[:, rows] = part
    return backend.receive(whole)


def bin_held_rows(
    backend: Backend, table: Table, category_counts: HostArray, max_bins: int | None, lean: bool
) -> BinnedTable:
    """The same, but rows stay where they are. If `lean`, dense codes are `RowCodes`."""
    most_bins = min(max_bins or table.row_count, table.row_count)
    binner = (DenseBinner if table.entries() is None else SparseBinner)(backend, table, category_counts, most_bins)
    size = min(table.row_count, max(SAMPLE_ROWS, SAMPLE_ROWS_PER_BIN * most_bins))
    sample = sample_rows(table.row_count, size) if table.row_count > size else slice(0, size)
    binner.place_edges(sample, size, range(table.column_count))
    codes = binner.encode(lean)
    unite(table.share, backend, binner.columns, np.maximum)

    # A column that only looked exact, because the sample missed a rare value, is judged again on every row.
    if len(strays := np.flatnonzero(backend.download(binner.columns)[:, STRAY])):
        del codes
        binner.judge_again(strays)
        codes = binner.encode(lean)

    described = backend.download(binner.columns).copy()
    bin_counts = described[:, layout.BIN_COUNT].copy()
    described[:, layout.OFFSET] = np.cumsum(bin_counts) - bin_counts
    bins = Bins(codes, None, backend.receive(described), int(bin_counts.sum()))
    return BinnedTable(bins, binner.edges, bin_counts, int(category_counts.max()))


def _key_columns(backend: Backend, category_counts: HostArray) -> tuple[Array, Array]:
    described = np.zeros((len(category_counts), layout.COLUMN_FIELDS), np.int64)
    described[:, layout.CATEGORICAL] = category_counts > 0
    return backend.receive(described), backend.receive(np.zeros(1))


def _sparse_keys(backend: Backend, matrix: Any) -> SparseCodes:
    return encode_sparse(backend, matrix, *_key_columns(backend, np.zeros(matrix.shape[1])), keyed=True)


def keyed_blocks(backend: Backend, table: Table, category_counts: HostArray) -> Iterator[tuple[slice, Array]]:
    """Yield runs of rows, each with codes that order as its values do, so that they need no bins."""
    if (entries := table.entries()) is not None:
        yield slice(0, table.row_count), _sparse_keys(backend, entries)
        return
    yield from table.coded_blocks(backend, Coding(SORT_KEYS, *_key_columns(backend, category_counts)), backend.xp.int64)


def order_keys(backend: Backend, table: Table, category_counts: HostArray) -> Array:
    """Return those codes for the whole table."""
    if (entries := table.entries()) is not None:
        return _sparse_keys(backend, entries)
    keys = backend.xp.empty((table.column_count, table.held_count), dtype=backend.xp.int64, device=backend.device)
    for rows, block in keyed_blocks(backend, table, category_counts):
        keys[:, rows] = block
    return keys


def sample_rows(row_count: int, size: int) -> HostArray:
    """Return a row from each of `size` equal stretches, placed so as not to fall in step with any period."""
    bounds = np.arange(size + 1) * row_count // size
    fractions = (np.arange(size) * GOLDEN >> 32) & 0xFFFFFFFF
    rows: HostArray = bounds[:-1] + (np.diff(bounds) * fractions >> 32)
    return rows
