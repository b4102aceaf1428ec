"""The kernel that sums rows into histograms."""

from typing import Any

import numpy as np

from gputrees_backends.cpu.bundles import DIGITS, LOWEST, MEMBER, MEMBER_FIELDS, STEP
from gputrees_backends.cpu.intrinsics import add_cell, exchange, on_stack, pointer, prefetch, wrapping_multiply
from gputrees_backends.cpu.kernels import Pointer
from gputrees_backends.cpu.kernels.tasks import claim, pieces, thread_number
from gputrees_backends.layout import BIN_COUNT, BUILD, END, OFFSET, SOURCE, START, TREE
from gputrees_backends.protocol import Array

# The most bundles in a group. A group's histogram must stay in the second-level cache.
GROUP = 32
# Words between bundles of 8-bit codes in a thread's buffer. A constant saves a load for each cell, and the odd cache
# line keeps the features' low bins from competing for the same cache sets.
STRIDE = 2 * (256 + 4)
PACKED_STRIDE = 256 + 8
PACKED_WORDS = GROUP * PACKED_STRIDE
LEAST_PACKED = 1024  # rows, that repay unpacking
GLANCED_ROWS = 32
ROWS_AHEAD = 32
FEW_BUNDLES = 12  # whose rows are added so quickly that they must be fetched from further ahead
# With fewer rows than this, clearing and merging a partial histogram would outweigh building it.
LEAST_PIECE = 4096
EMPTY, LOCKED, FILLED = 0, 1, 2


def build_histograms(
    tasks: Array,
    threads: int,
    by_row: Array,
    members: Array,
    starts: Array,
    columns: Array,
    statistics: Array,
    rows: Array,
    nodes: Array,
    histograms: Array,
    buffers: Array,
    states: Array,
) -> None:
    """A task is one group of bundles over one node, or over a piece of a node too large for one thread.

    It is summed in the thread's row of `buffers`, which is all zeros between tasks, and then merged under the lock
    states[node, group].
    """
    groups, row_count, width = by_row.shape
    group_step, row_step = by_row.strides[0] // by_row.itemsize, by_row.strides[1] // by_row.itemsize
    buffer = pointer(buffers, thread_number(tasks) * buffers.shape[1])
    offsets, narrow = on_stack(np.int64, GROUP), by_row.itemsize == 1
    piece = _piece_size(nodes, groups, threads)
    task, passed = claim(tasks), 0
    for node in range(nodes.shape[0]):
        if nodes[node, SOURCE] != BUILD:
            continue
        start, size = nodes[node, START], nodes[node, END] - nodes[node, START]
        parts = max(1, pieces(size, piece))
        while task < passed + parts * groups:
            part, group = divmod(task - passed, groups)
            first, count = group * width, min(width, starts.shape[0] - 1 - group * width)
            words = 0
            for at in range(count):
                offsets[at], top = words, pointer(members, starts[first + at] * MEMBER_FIELDS)
                words += STRIDE if narrow else 2 * (top[DIGITS] * top[STEP] or columns[top[MEMBER], BIN_COUNT])
            low, high = start + size * part // parts, start + size * (part + 1) // parts
            codes = pointer(by_row, group * group_step)
            cells = pointer(statistics, 2 * nodes[node, TREE] * row_count)
            piece_rows, may_pack = pointer(rows, low), narrow and high - low >= LEAST_PACKED
            if not (may_pack and _add_packed(codes, row_step, count, cells, piece_rows, high - low, buffer)):
                _add_rows(codes, row_step, count, narrow, offsets, cells, piece_rows, high - low, buffer)

            state = LOCKED
            while state == LOCKED:
                state = exchange(states, node * groups + group, LOCKED)
            for at in range(count):
                for place in range(starts[first + at], starts[first + at + 1]):
                    member = pointer(members, place * MEMBER_FIELDS)
                    stored = pointer(histograms, 2 * (node * histograms.shape[1] + columns[member[MEMBER], OFFSET]))
                    bin_count, is_last = columns[member[MEMBER], BIN_COUNT], place + 1 == starts[first + at + 1]
                    _drain(pointer(buffer, offsets[at]), member, is_last, stored, bin_count, state == FILLED)
            exchange(states, node * groups + group, FILLED)
            task = claim(tasks)
        passed += parts * groups


def _piece_size(nodes: Array, groups: int, threads: int) -> int:
    total = 0
    for node in range(nodes.shape[0]):
        if nodes[node, SOURCE] == BUILD:
            total += nodes[node, END] - nodes[node, START]
    return max(LEAST_PIECE, total if threads == 1 else pieces(total * groups, 8 * threads))


def _row_at(codes: Pointer, step: int, count: int, cells: Pointer, rows: Pointer, position: int, size: int) -> Any:
    """Also start loading a later one."""
    ahead = np.int64(rows[min(position + (ROWS_AHEAD if count > FEW_BUNDLES else 2 * ROWS_AHEAD), size - 1)])
    prefetch(codes, ahead * step)
    prefetch(codes, ahead * step + count - 1)
    prefetch(cells, 2 * ahead)
    return np.int64(rows[position])


def _add_word(codes: Pointer, first: int, count: int, word: int, words: Pointer) -> None:
    for at in range(count):
        pointer(words, (first + at) * PACKED_STRIDE)[np.int64(codes[first + at])] += word


def _add_cell(codes: Pointer, first: int, count: int, value: int, mass: int, sums: Pointer) -> None:
    for at in range(count):
        add_cell(pointer(sums, (first + at) * STRIDE), 2 * np.int64(codes[first + at]), value, mass)


def _add_packed(codes: Pointer, step: int, count: int, cells: Pointer, rows: Pointer, size: int, sums: Pointer) -> bool:
    """Where all the masses are equal, a value above a count is one word, which is quicker to add than a cell.

    Return False, having changed nothing, if they differ or the values are too large.
    """
    mass = cells[2 * np.int64(rows[0]) + 1]
    for position in range(1, size, size // GLANCED_ROWS):
        if cells[2 * np.int64(rows[position]) + 1] != mass:
            return False
    words, bits, reach, differ = on_stack(np.int64, PACKED_WORDS), 1, 0, 0
    while size >> bits:
        bits += 1
    for word in range(count * PACKED_STRIDE):
        words[word] = 0
    for position in range(size):
        row = _row_at(codes, step, count, cells, rows, position, size)
        row_codes, word = pointer(codes, row * step), wrapping_multiply(cells[2 * row], 1 << bits) + 1
        reach, differ = reach + abs(cells[2 * row]), differ | (cells[2 * row + 1] ^ mass)
        for first in range(0, count - 7, 8):
            _add_word(row_codes, first, 8, word, words)
        if count & 4:
            _add_word(row_codes, count & -8, 4, word, words)
        if count & 2:
            _add_word(row_codes, count & -4, 2, word, words)
        if count & 1:
            _add_word(row_codes, count - 1, 1, word, words)
    if differ or reach >> (62 - bits):
        return False
    for at in range(count):
        own, target = pointer(words, at * PACKED_STRIDE), pointer(sums, at * STRIDE)
        for code in range(256):
            target[2 * code], target[2 * code + 1] = own[code] >> bits, (own[code] & ((1 << bits) - 1)) * mass
    return True


def _add_rows(
    codes: Pointer,
    step: int,
    count: int,
    narrow: bool,
    offsets: Pointer,
    cells: Pointer,
    rows: Pointer,
    size: int,
    sums: Pointer,
) -> None:
    for position in range(size):
        row = _row_at(codes, step, count, cells, rows, position, size)
        row_codes, value, mass = pointer(codes, row * step), cells[2 * row], cells[2 * row + 1]
        if narrow:
            for first in range(0, count - 7, 8):
                _add_cell(row_codes, first, 8, value, mass, sums)
            if count & 4:
                _add_cell(row_codes, count & -8, 4, value, mass, sums)
            if count & 2:
                _add_cell(row_codes, count & -4, 2, value, mass, sums)
            if count & 1:
                _add_cell(row_codes, count - 1, 1, value, mass, sums)
        else:
            for at in range(count):
                add_cell(sums, offsets[at] + 2 * np.int64(row_codes[at]), value, mass)


def _drain(sums: Pointer, member: Pointer, is_last: bool, stored: Pointer, bin_count: int, add: bool) -> None:
    """Move a member's histogram out, and leave that of the members after it."""
    if member[DIGITS] == 0:
        for word in range(2 * bin_count):
            stored[word] = sums[word] + (stored[word] if add else 0)
            sums[word] = 0
        return
    for word in range(0 if add else 2 * bin_count):
        stored[word] = 0
    step, own = member[STEP], pointer(stored, 2 * member[LOWEST])
    if is_last:
        for word in range(2 * member[DIGITS]):
            own[word] += sums[word]
            sums[word] = 0
        return
    for digit in range(member[DIGITS]):
        run, value, mass = pointer(sums, 2 * digit * step), 0, 0
        for cell in range(step):
            moved = run[2 * cell], run[2 * cell + 1]
            value, mass = value + moved[0], mass + moved[1]
            run[2 * cell] = run[2 * cell + 1] = 0
            add_cell(sums, 2 * cell, *moved)
        add_cell(own, 2 * digit, value, mass)
