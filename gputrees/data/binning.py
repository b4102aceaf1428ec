"""Bins a table on the device. It goes there a block at a time, so that only its codes stay."""

from dataclasses import dataclass

import numpy as np

from gputrees.data.edges import BIN_CODES, SORT_KEYS, STRAY, place_edges
from gputrees.data.tables import Table
from gputrees.numerics.hashing import GOLDEN
from gputrees_backends import layout
from gputrees_backends.protocol import Array, Backend, Bins, HostArray

SAMPLE_ROWS = 200_000
SAMPLE_ROWS_PER_BIN = 16


@dataclass(frozen=True)
class BinnedTable:
    bins: Bins
    edges: Array  # (features, bins), on the device
    bin_counts: HostArray
    most_categories: int  # of any feature; 0 if all are numeric

    @property
    def row_count(self) -> int:
        return int(self.bins.by_column.shape[1])


def bin_table(backend: Backend, table: Table, category_counts: HostArray, max_bins: int | None) -> BinnedTable:
    """Bin `table`, whose feature f has category_counts[f] categories, or is numeric if that is zero."""
    xp, feature_count = backend.xp, table.column_count
    most_bins = min(max_bins or table.row_count, table.row_count)
    described = np.zeros((feature_count, layout.COLUMN_FIELDS), np.int64)
    described[:, layout.BIN_COUNT] = category_counts + 1
    described[:, layout.CATEGORICAL] = category_counts > 0
    columns = backend.receive(described)
    edges = xp.empty((feature_count, most_bins), dtype=xp.float64, device=backend.device)

    size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_BIN * most_bins)
    sample = sample_rows(table.row_count, size) if table.row_count > size else slice(0, table.row_count)
    width = max(1, 2 * backend.block_cells // min(size, table.row_count))
    for first in range(0, feature_count, width):
        _place_edges(backend, table, sample, slice(first, min(first + width, feature_count)), columns, edges)
    by_column = _encode(backend, table, columns, edges)

    # A column that only looked exact, because the sample missed a rare value, is judged again on every row.
    strays = np.flatnonzero(backend.download(columns)[:, STRAY]).tolist()
    for feature in strays:
        _place_edges(backend, table, slice(0, table.row_count), slice(feature, feature + 1), columns, edges)
    if strays:
        del by_column
        by_column = _encode(backend, table, columns, edges)

    described = backend.download(columns).copy()
    bin_counts = described[:, layout.BIN_COUNT].copy()
    described[:, layout.OFFSET] = np.cumsum(bin_counts) - bin_counts
    bins = Bins(by_column, None, backend.receive(described), int(bin_counts.sum()))
    return BinnedTable(bins, edges, bin_counts, int(category_counts.max()))


def order_keys(backend: Backend, table: Table, category_counts: HostArray) -> Array:
    """Return (features, rows) integers that order as the values do, so that they need no bins."""
    xp, described = backend.xp, np.zeros((table.column_count, layout.COLUMN_FIELDS), np.int64)
    described[:, layout.CATEGORICAL] = category_counts > 0
    columns, edges = backend.receive(described), backend.receive(np.zeros((table.column_count, 1)))
    keys = xp.empty((table.column_count, table.row_count), dtype=xp.int64, device=backend.device)
    for rows, block in table.blocks(backend):
        backend.encode(SORT_KEYS, block, columns, edges, keys[:, rows])
    return keys


def sample_rows(row_count: int, size: int) -> HostArray:
    """Return a row from each of `size` equal stretches, placed so as not to fall in step with any period."""
    bounds = np.arange(size + 1) * row_count // size
    fractions = (np.arange(size) * GOLDEN >> 32) & 0xFFFFFFFF
    rows: HostArray = bounds[:-1] + (np.diff(bounds) * fractions >> 32)
    return rows


def _place_edges(
    backend: Backend, table: Table, rows: slice | HostArray, features: slice, columns: Array, edges: Array
) -> None:
    block = table.read(backend, rows, features)
    size, count = block.shape
    columns, edges = columns[features, :], edges[features, :]
    keys = backend.xp.empty((count, size), dtype=backend.xp.int64, device=backend.device)
    backend.encode(SORT_KEYS, block, columns, edges, keys)
    backend.each(place_edges, count, backend.sort_rows(keys), size, edges.shape[1], columns, edges, cost=4 * size)


def _encode(backend: Backend, table: Table, columns: Array, edges: Array) -> Array:
    highest_code = backend.download(columns)[:, layout.BIN_COUNT].max() - 1
    dtype = getattr(backend.xp, np.min_scalar_type(highest_code).name)
    codes = backend.xp.empty((table.column_count, table.row_count), dtype=dtype, device=backend.device)
    for rows, block in table.blocks(backend):
        backend.encode(BIN_CODES, block, columns, edges, codes[:, rows])
    return codes
