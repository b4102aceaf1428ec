"""Kernels that send rows down trees."""

from typing import Any

import numpy as np

from gputrees_backends.cpu.intrinsics import fetch_add, on_stack, pointer
from gputrees_backends.cpu.kernels import SLOT, Pointer
from gputrees_backends.cpu.kernels.tasks import TILE, claim, pieces
from gputrees_backends.layout import BOUND, END, LINK, NODE_FIELDS, OPEN, START
from gputrees_backends.protocol import Array

formula_feature_of = formula_child_of = formula_goes_right = SLOT

# Rows that walk a tree side by side, so that each one's loads overlap the others'.
LANES = 8
WALK_ROWS = 256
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
    members = pointer(sets, 0)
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
            right_count = 0
            for position in range(size):
                row = source[position]
                lefts[position - right_count] = rights[right_count] = row
                right_count += formula_goes_right(bound, link, np.int64(codes[row]), members)
            _copy(lefts, pointer(target, fetch_add(left, END, size - right_count)), size - right_count)
            _copy(rights, pointer(target, fetch_add(right, START, -right_count) - right_count), right_count)
            task = claim(tasks)
        passed += parts


def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for position in range(count):
        target[position] = source[position]


def add_trees(
    tasks: Array,
    steps: Array,
    values: Array,
    roots: Array,
    sets: Array,
    depth: int,
    block: Array,
    row_step: int,
    column_step: int,
    row_count: int,
    scores: Array,
    score_step: int,
    output_step: int,
    outputs: int,
    wide: Any,
) -> None:
    """A task is a run of rows through every tree. `wide` is a zero of the type that cells are widened to."""
    step, leaf_values, members = pointer(steps, 0), pointer(values, 0), pointer(sets, 0)
    at = on_stack(np.int64, LANES)
    while True:
        start = claim(tasks) * WALK_ROWS
        if start >= row_count:
            return
        stop = min(start + WALK_ROWS, row_count)
        for tree in range(roots.shape[0]):
            output = pointer(scores, tree % outputs * output_step)
            for first in range(start, stop - LANES + 1, LANES):
                cells = pointer(block, first * row_step)
                for lane in range(LANES):
                    at[lane] = roots[tree]
                for _ in range(depth):
                    moved = 0
                    for lane in range(LANES):
                        node = at[lane]
                        at[lane] = _follow(
                            step, node, pointer(cells, lane * row_step), column_step, members, wide
                        )
                        moved |= node ^ at[lane]
                    if moved == 0:
                        break
                for lane in range(LANES):
                    output[(first + lane) * score_step] += leaf_values[at[lane]]
            for row in range(stop - (stop - start) % LANES, stop):
                node, previous = roots[tree], -1
                while node != previous:
                    previous = node
                    node = _follow(step, node, pointer(block, row * row_step), column_step, members, wide)
                output[row * score_step] += leaf_values[node]


def _follow(steps: Pointer, node: int, cells: Pointer, column_step: int, members: Pointer, wide: Any) -> Any:
    bound, link = steps[2 * node], steps[2 * node + 1]
    cell = type(wide)(cells[formula_feature_of(link) * column_step])
    return formula_child_of(link) + formula_goes_right(bound, link, cell, members)
