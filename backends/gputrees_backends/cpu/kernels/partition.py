"""The kernel that moves the rows of split nodes to their children."""

import numpy as np

from gputrees_backends.cpu.intrinsics import fetch_add, on_stack, pointer
from gputrees_backends.cpu.kernels import SLOT, Pointer
from gputrees_backends.cpu.kernels.tasks import TILE, claim, pieces
from gputrees_backends.layout import BOUND, END, LINK, NODE_FIELDS, OPEN, START
from gputrees_backends.protocol import Array

formula_feature_of = formula_goes_right = SLOT

LANES = 8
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
    """A task is a run of one node's rows. It sorts them into two buffers, then reserves room in each child."""
    lefts, rights = on_stack(np.uint32, PARTITION_ROWS), on_stack(np.uint32, PARTITION_ROWS)
    sides, members = on_stack(np.uint8, PARTITION_ROWS), pointer(sets, 0)
    task, passed = claim(tasks), 0
    for index in range(split.shape[0]):
        node = pointer(parents, split[index] * NODE_FIELDS)
        left = pointer(children, 2 * index * NODE_FIELDS)
        right = pointer(left, NODE_FIELDS)
        if not (left[OPEN] or right[OPEN]):
            continue
        bound, link, parts = node[BOUND], node[LINK], pieces(node[END] - node[START], PARTITION_ROWS)
        codes = pointer(by_column, formula_feature_of(link) * by_column.shape[1])
        while task < passed + parts:
            start = node[START] + (task - passed) * PARTITION_ROWS
            source, size = pointer(rows, start), min(PARTITION_ROWS, node[END] - start)
            for position in range(size):
                sides[position] = formula_goes_right(bound, link, np.int64(codes[source[position]]), members)
            right_count = _deal(source, sides, size, lefts, rights)
            _copy(lefts, pointer(target, fetch_add(left, END, size - right_count)), size - right_count)
            _copy(rights, pointer(target, fetch_add(right, START, -right_count) - right_count), right_count)
            task = claim(tasks)
        passed += parts


def _deal(rows: Pointer, sides: Pointer, size: int, lefts: Pointer, rights: Pointer) -> int:
    """Write each row to both buffers, but advance only its own. Return how many went right."""
    held_rows, held_sides = on_stack(np.uint32, LANES), on_stack(np.int64, LANES)
    right_count = 0
    for first in range(0, size - LANES + 1, LANES):
        # Loading ahead keeps the loads from waiting on stores whose addresses are not yet known.
        for lane in range(LANES):
            held_rows[lane], held_sides[lane] = rows[first + lane], sides[first + lane]
        for lane in range(LANES):
            lefts[first + lane - right_count] = rights[right_count] = held_rows[lane]
            right_count += held_sides[lane]
    for position in range(size - size % LANES, size):
        lefts[position - right_count] = rights[right_count] = rows[position]
        right_count += sides[position]
    return right_count


def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for position in range(count):
        target[position] = source[position]
