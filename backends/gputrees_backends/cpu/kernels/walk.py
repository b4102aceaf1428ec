"""The kernel that sends rows down trees, to update the scores of a fit or to predict."""

from typing import Any

import numpy as np

from gputrees_backends.cpu.intrinsics import on_stack, pointer
from gputrees_backends.cpu.kernels import SLOT, Pointer
from gputrees_backends.cpu.kernels.tasks import claim
from gputrees_backends.protocol import Array

formula_feature_of = formula_child_of = formula_goes_right = formula_irregular = formula_shift_of = SLOT

ROWS = 1024
# A sweep names nodes in one byte, and repays its cost for each node only on this many rows.
MOST_SWEPT = 255
LEAST_SWEEP_ROWS = 64


def add_trees(
    tasks: Array,
    steps: Array,
    values: Array,
    roots: Array,
    sets: Array,
    depth: int,
    codes: Array,
    scores: Array,
    score_step: int,
    outputs: int,
) -> None:
    """A task is a run of rows through every tree: swept through the top of each, then walked down the rest."""
    row_count = codes.shape[1]
    step, leaf_values, members = pointer(steps, 0), pointer(values, 0), pointer(sets, 0)
    places, swept, at = on_stack(np.uint8, ROWS), on_stack(np.int64, MOST_SWEPT), on_stack(np.int64, ROWS)
    swept_values = on_stack(np.float64, MOST_SWEPT)
    while True:
        start = claim(tasks) * ROWS
        if start >= row_count:
            return
        size, first_codes = min(ROWS, row_count - start), pointer(codes, start)
        for tree in range(roots.shape[0]):
            output = pointer(scores, tree % outputs * score_step + start)
            swept[0] = roots[tree]
            leaves = _sweep(step, first_codes, row_count, size, codes.dtype.type, swept, places)
            if leaves:
                for place in range(leaves):
                    swept_values[place] = leaf_values[swept[place]]
                for row in range(size):
                    output[row] += swept_values[places[row]]
                continue
            for row in range(size):
                at[row] = swept[places[row]]
            _walk(step, first_codes, row_count, size, members, depth, at)
            for row in range(size):
                output[row] += leaf_values[at[row]]


def _sweep(
    steps: Pointer, codes: Pointer, row_count: int, size: int, narrow: Any, swept: Pointer, places: Pointer
) -> int:
    """Apply each threshold below swept[0] to all the rows at once, which vectorises with no gathers.

    Leaves each row at the node swept[places[row]]. Returns the length of `swept` if all rows are at leaves, else 0.
    """
    for row in range(size):
        places[row] = 0
    place, count, complete = 0, 1, True
    while place < count:
        bound, link = steps[2 * swept[place]], steps[2 * swept[place] + 1]
        is_leaf = formula_child_of(link) == swept[place]
        if is_leaf or formula_irregular(link) or count + 2 > MOST_SWEPT or size < LEAST_SWEEP_ROWS:
            complete &= is_leaf
        else:
            column = pointer(codes, formula_feature_of(link) * row_count)
            # Every operand is cast down, or the lanes would be 64 bits wide.
            here, onward = np.uint8(place), np.uint8(count - place)
            shift, last = narrow(formula_shift_of(link)), narrow(bound - formula_shift_of(link))
            for row in range(size):
                move = np.uint8(onward + (narrow(column[row] - shift) > last))
                places[row] += move if places[row] == here else np.uint8(0)
            swept[count], swept[count + 1] = formula_child_of(link), formula_child_of(link) + 1
            count += 2
        place += 1
    return count * complete


def _walk(steps: Pointer, codes: Pointer, row_count: int, size: int, members: Pointer, depth: int, at: Pointer) -> None:
    for _ in range(depth):
        moved = 0
        for row in range(size):
            node = at[row]
            bound, link = steps[2 * node], steps[2 * node + 1]
            code = np.int64(codes[formula_feature_of(link) * row_count + row])
            at[row] = formula_child_of(link) + formula_goes_right(bound, link, code, members)
            moved |= node ^ at[row]
        if moved == 0:
            break
