"""Works out, before a fit starts, the least memory that it needs on its device."""

import numpy as np

from gputrees.data.schema import Schema
from gputrees.data.tables import Table
from gputrees_backends.memory import reserve
from gputrees_backends.protocol import Backend

ENTRY_BYTES = 36  # of a sparse table's codes
# For each row: in boosting, its target; and for each raw score, the score, a cell and two places in lists.
TARGET_BYTES = 8
SCORE_BYTES = 32
TREE_BYTES = 100  # of a classic tree that is growing, its nodes aside
ROOMY = 0.75  # of the memory, up to which boosting keeps its bins in two layouts, for speed
MOST_STREAMED_TWICE = 1 << 28  # bytes of bins; whoever streams a larger table is short of memory


def _bins(table: Table, rows: int, schema: Schema, max_bins: int | None) -> int:
    if (entries := table.entries()) is not None:
        return ENTRY_BYTES * int(entries.nnz)
    highest = max(int(schema.category_counts.max()), min(max_bins or 0, table.row_count))
    return rows * table.column_count * np.min_scalar_type(highest).itemsize


def plan_boosting(
    backend: Backend, table: Table, schema: Schema, max_bins: int | None, scores: int, holds_out: bool, direct: bool
) -> bool:
    """Return whether to keep the bins in the lean layout, which the `direct` search cannot read."""
    rows, copies = table.held_count, 2 if holds_out else 1
    bins = _bins(table, rows, schema, max_bins)
    needs = {"bins": bins * copies, "the rows' sums and scores": rows * (TARGET_BYTES * copies + SCORE_BYTES * scores)}
    way_out = "Use fewer rows or columns, or more machines through Dask"
    reserve(backend, needs, way_out + (", or set n_estimators, so that no rows are held out." if holds_out else "."))
    is_tight = sum(needs.values()) + bins > ROOMY * backend.memory
    return not direct and (is_tight or (table.is_streamed and bins > MOST_STREAMED_TWICE))


def plan_trees(backend: Backend, table: Table, schema: Schema, max_bins: int | None) -> None:
    needs = {"bins": _bins(table, table.row_count, schema, max_bins), "one tree": table.row_count * TREE_BYTES}
    reserve(
        backend, needs, "Use fewer rows or columns, or gradient boosting, which needs less and can spread its rows."
    )
