"""The kernel that sums rows into histograms."""

import numpy as np

from gputrees_backends.cpu.intrinsics import add_cell, exchange, on_stack, pointer, prefetch
from gputrees_backends.cpu.kernels import Pointer
from gputrees_backends.cpu.kernels.tasks import claim, pieces, thread_number
from gputrees_backends.layout import BIN_COUNT, BUILD, END, OFFSET, SOURCE, START, TREE
from gputrees_backends.protocol import Array

# The most features in a group. A group's histogram must stay in the second-level cache.
GROUP = 32
ROWS_AHEAD = 32
# With fewer rows than this, clearing and merging a partial histogram would outweigh building it.
LEAST_PIECE = 4096
EMPTY, LOCKED, FILLED = 0, 1, 2


def build_histograms(
    tasks: Array,
    threads: int,
    by_row: Array,
    columns: Array,
    statistics: Array,
    rows: Array,
    nodes: Array,
    histograms: Array,
    partials: Array,
    states: Array,
) -> None:
    """A task is one group of features over one node, or over a piece of a node too large for one thread.

    A piece is summed in the thread's row of `partials`, then merged under the lock states[node, group].
    """
    groups, row_count, width = by_row.shape
    partial = pointer(partials, thread_number(tasks) * partials.shape[1])
    offsets = on_stack(np.int64, GROUP)
    piece = _piece_size(nodes, groups, threads)
    task, passed = claim(tasks), 0
    for node in range(nodes.shape[0]):
        if nodes[node, SOURCE] != BUILD:
            continue
        start, size = nodes[node, START], nodes[node, END] - nodes[node, START]
        parts = max(1, pieces(size, piece))
        while task < passed + parts * groups:
            part, group = divmod(task - passed, groups)
            first, count = group * width, min(width, columns.shape[0] - group * width)
            for feature in range(count):
                offsets[feature] = 2 * (columns[first + feature, OFFSET] - columns[first, OFFSET])
            words = offsets[count - 1] + 2 * columns[first + count - 1, BIN_COUNT]
            stored = pointer(histograms, 2 * (node * histograms.shape[1] + columns[first, OFFSET]))
            sums = stored if parts == 1 else partial
            for word in range(words):
                sums[word] = 0
            low, high = size * part // parts, size * (part + 1) // parts
            codes = pointer(by_row, group * row_count * width)
            cells = pointer(statistics, 2 * nodes[node, TREE] * row_count)
            _add_rows(codes, width, count, offsets, cells, pointer(rows, start + low), high - low, sums)
            if parts > 1:
                _merge(partial, stored, words, pointer(states, node * groups + group))
            task = claim(tasks)
        passed += parts * groups


def _piece_size(nodes: Array, groups: int, threads: int) -> int:
    total = 0
    for node in range(nodes.shape[0]):
        if nodes[node, SOURCE] == BUILD:
            total += nodes[node, END] - nodes[node, START]
    return max(LEAST_PIECE, total if threads == 1 else pieces(total * groups, 8 * threads))


def _add_rows(
    codes: Pointer,
    width: int,
    count: int,
    offsets: Pointer,
    cells: Pointer,
    rows: Pointer,
    size: int,
    sums: Pointer,
) -> None:
    for position in range(size):
        ahead = np.int64(rows[min(position + ROWS_AHEAD, size - 1)])
        prefetch(codes, ahead * width)
        prefetch(codes, ahead * width + width - 1)
        prefetch(cells, 2 * ahead)
        row = np.int64(rows[position])
        row_codes, value, mass = pointer(codes, row * width), cells[2 * row], cells[2 * row + 1]
        for feature in range(count):
            add_cell(sums, offsets[feature] + 2 * np.int64(row_codes[feature]), value, mass)


def _merge(partial: Pointer, stored: Pointer, words: int, lock: Pointer) -> None:
    state = LOCKED
    while state == LOCKED:
        state = exchange(lock, 0, LOCKED)
    for word in range(words):
        stored[word] = partial[word] + (stored[word] if state == FILLED else 0)
    exchange(lock, 0, FILLED)
