"""The kernel that moves the rows of split nodes to their children."""

import numpy as np

from gputrees_backends.cpu.intrinsics import fetch_add, on_stack, pointer
from gputrees_backends.cpu.kernels import SLOT, Pointer
from gputrees_backends.cpu.kernels.sets import mark_outsiders
from gputrees_backends.cpu.kernels.tasks import TILE, claim
from gputrees_backends.cpu.masks import DEALT, deal_vector
from gputrees_backends.cpu.packs import HAS_AVX2
from gputrees_backends.layout import BOUND, END, LINK, NO_SPLIT, NODE_FIELDS, OPEN, START
from gputrees_backends.protocol import Array

formula_feature_of = formula_goes_right = formula_irregular = SLOT

PARTITION_ROWS = 4 * TILE


def partition(
    tasks: Array,
    by_column: Array,
    parents: Array,
    split: Array,
    children: Array,
    sets: Array,
    rows: Array,
    target: Array,
) -> None:
    """A task is a run of positions, and serves each split node that overlaps it.

    It deals a node's rows into two buffers, then reserves room in each child.
    """
    lefts, rights = on_stack(np.uint32, PARTITION_ROWS), on_stack(np.uint32, PARTITION_ROWS)
    sides, members, count = on_stack(np.uint8, PARTITION_ROWS), pointer(sets, 0), split.shape[0]
    feature_step, row_step = by_column.strides[0] // by_column.itemsize, by_column.strides[1] // by_column.itemsize
    while count and split[count - 1] == NO_SPLIT:
        count -= 1
    first_position, index = parents[max(split[0], 0), START], 0
    while True:
        run_start = first_position + claim(tasks) * PARTITION_ROWS
        run_end, beyond = run_start + PARTITION_ROWS, count
        while index < beyond:
            middle = (index + beyond) >> 1
            index, beyond = (index, middle) if parents[split[middle], END] > run_start else (middle + 1, beyond)
        if index == count:
            return
        for pair in range(index, count):
            node, left = pointer(parents, split[pair] * NODE_FIELDS), pointer(children, 2 * pair * NODE_FIELDS)
            right, start = pointer(left, NODE_FIELDS), max(node[START], run_start)
            size = min(node[END], run_end) - start
            if start >= run_end:
                break
            if not (left[OPEN] or right[OPEN]):
                continue
            bound, link, source = node[BOUND], node[LINK], pointer(rows, start)
            codes = pointer(by_column, formula_feature_of(link) * feature_step)
            if HAS_AVX2 and formula_irregular(link) and by_column.itemsize == 1:
                for position in range(size):
                    sides[position] = codes[np.int64(source[position]) * row_step]
                mark_outsiders(sets, bound, sides, size)
            elif formula_irregular(link):  # the same call under each test gets a loop of its own
                _take_sides(source, size, codes, row_step, bound, link, members, sides)
            else:
                _take_sides(source, size, codes, row_step, bound, link, members, sides)
            right_count = _deal(source, sides, size, lefts, rights)
            if size == node[END] - node[START]:  # no other thread has a share, so atomics are not needed
                left_at, right_at = start, start + size - right_count
                left[END] = right[START] = right_at
            else:
                left_at = fetch_add(left, END, size - right_count)
                right_at = fetch_add(right, START, -right_count) - right_count
            _copy(lefts, pointer(target, left_at), size - right_count)
            _copy(rights, pointer(target, right_at), right_count)


def _take_sides(
    rows: Pointer, size: int, codes: Pointer, step: int, bound: int, link: int, members: Pointer, sides: Pointer
) -> None:
    for position in range(size):
        sides[position] = formula_goes_right(bound, link, np.int64(codes[np.int64(rows[position]) * step]), members)


def _deal(rows: Pointer, sides: Pointer, size: int, lefts: Pointer, rights: Pointer) -> int:
    """Write each row to both buffers, but advance only its own. Return how many went right."""
    held_rows, held_sides = on_stack(np.uint32, DEALT), on_stack(np.int64, DEALT)
    right_count = 0
    for first in range(0, size - DEALT + 1, DEALT):
        if HAS_AVX2:
            targets = pointer(lefts, first - right_count), pointer(rights, right_count)
            right_count += deal_vector(pointer(rows, first), pointer(sides, first), *targets)
            continue
        # Loading ahead keeps the loads from waiting on stores whose addresses are not yet known.
        for lane in range(DEALT):
            held_rows[lane], held_sides[lane] = rows[first + lane], sides[first + lane]
        for lane in range(DEALT):
            lefts[first + lane - right_count] = rights[right_count] = held_rows[lane]
            right_count += held_sides[lane]
    for position in range(size - size % DEALT, size):
        lefts[position - right_count] = rights[right_count] = rows[position]
        right_count += sides[position]
    return right_count


def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for position in range(count):
        target[position] = source[position]
