"""Kernels that turn a table into codes."""

import numpy as np

from gputrees_backends.cpu.bundles import LOWEST, MEMBER, STEP
from gputrees_backends.cpu.intrinsics import on_stack, pointer, prefetch
from gputrees_backends.cpu.kernels import SLOT, Pointer
from gputrees_backends.cpu.kernels.tasks import claim, pieces
from gputrees_backends.cpu.masks import bit_count, those_below
from gputrees_backends.layout import BIN_COUNT, CATEGORICAL, COLUMN_FIELDS, FIRST_EDGE, UNUSED
from gputrees_backends.protocol import Array

formula_encode = SLOT

# Few enough rows that their cache lines last from one column to the next, whichever way the table is laid out.
ROWS = 512
FEATURES = 256
FEATURES_AHEAD = 16  # of a table that lies row by row, which a processor does not fetch ahead by itself
LINE = 8  # values in a cache line, at the least
MOST_COUNTED = 12
FAN = 16
FANNED = FAN * FAN


def encode(
    tasks: Array,
    block: Array,
    row_step: int,
    column_step: int,
    row_count: int,
    columns: Array,
    edges: Array,
    codes: Array,
    code_step: int,
) -> None:
    """A task is a run of rows of a run of features."""
    values, below = on_stack(np.float64, ROWS), on_stack(np.int64, ROWS)
    runs = pieces(columns.shape[0], FEATURES)
    while True:
        task = claim(tasks)
        if task >= runs * pieces(row_count, ROWS):
            return
        start, first = task // runs * ROWS, task % runs * FEATURES
        for feature in range(first, min(first + FEATURES, columns.shape[0])):
            source = pointer(block, start * row_step + feature * column_step)
            target = pointer(codes, feature * code_step + start)
            column = pointer(columns, feature * COLUMN_FIELDS)
            column_edges = pointer(edges, column[FIRST_EDGE])
            size = min(ROWS, row_count - start)
            if row_step > FEATURES_AHEAD and feature + FEATURES_AHEAD < columns.shape[0]:
                for row in range(feature % LINE, size, LINE):
                    prefetch(source, row * row_step + FEATURES_AHEAD * column_step)
            size *= column[BIN_COUNT] != UNUSED
            for row in range(size):
                values[row], below[row] = source[row * row_step], 0
            if size and not column[CATEGORICAL]:
                _count_below(column_edges, column[BIN_COUNT] - 1, values, size, below)
            for row in range(size):
                below[row] = formula_encode(values[row], below[row], column, column_edges)
            for row in range(size):  # apart, or each store of a byte would have the column's fields read again
                target[row] = below[row]


def _count_below(edges: Pointer, span: int, values: Pointer, size: int, below: Pointer) -> None:
    """A binary search, a step at a time for all the rows: no step waits for another, and none branches.

    A few edges are searched faster by two vector comparisons: with every FAN-th edge, and then with those between.
    """
    if span <= MOST_COUNTED:
        for at in range(span - 1):
            for row in range(size):
                below[row] += edges[at] < values[row]
        return
    if size >= FAN and span <= FANNED:
        pivots, padded = on_stack(np.float64, FAN), on_stack(np.float64, FANNED)
        for at in range(pieces(span, FAN) * FAN):
            padded[at] = edges[at] if at < span - 1 else np.inf
        for at in range(FAN):
            pivots[at] = padded[(at + 1) * FAN - 1] if (at + 1) * FAN < span else np.inf
        for row in range(size if span > FAN else 0):
            below[row] = FAN * bit_count(those_below(pivots, FAN, values[row]))
        for row in range(size):
            below[row] += bit_count(those_below(pointer(padded, below[row]), FAN, values[row]))
        return
    while span > 1:
        half = span >> 1
        for row in range(size):
            below[row] += half * (edges[below[row] + half - 1] < values[row])
        span -= half


def group_rows(tasks: Array, by_column: Array, by_row: Array, members: Array, starts: Array) -> None:
    """A task is a run of rows. See `Bundled`."""
    row_count, width, joined = by_column.shape[1], by_row.shape[2], on_stack(np.uint32, ROWS)
    while True:
        start = claim(tasks) * ROWS
        if start >= row_count:
            return
        size = min(ROWS, row_count - start)
        for bundle in range(starts.shape[0] - 1):
            for row in range(size):
                joined[row] = 0
            for at in range(starts[bundle], starts[bundle + 1]):
                source = pointer(by_column, members[at, MEMBER] * row_count + start)
                lowest, step = members[at, LOWEST], members[at, STEP]
                for row in range(size):
                    joined[row] += np.uint32((np.int64(source[row]) - lowest) * step)
            target = pointer(by_row, (bundle // width * row_count + start) * width + bundle % width)
            for row in range(size):
                target[row * width] = joined[row]
