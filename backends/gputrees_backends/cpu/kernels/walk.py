"""The kernel that sends rows down trees, to update the scores of a fit or to predict."""

from typing import Any

import numpy as np

from gputrees_backends.cpu.intrinsics import on_stack, pointer, prefetch
from gputrees_backends.cpu.kernels import SLOT, Pointer
from gputrees_backends.cpu.kernels.sets import mark_outsiders
from gputrees_backends.cpu.kernels.tasks import claim, pieces
from gputrees_backends.cpu.masks import bit_count, lowest_bit, those_equal
from gputrees_backends.cpu.packs import HAS_AVX2
from gputrees_backends.formulas import apart
from gputrees_backends.protocol import Array

formula_feature_of = formula_child_of = formula_goes_right = formula_irregular = formula_shift_of = SLOT

ROWS = 1024
STRIDE = 3  # steps after which the rows that have reached a leaf are dropped
# A sweep names nodes in one byte, and repays its cost for each node only on this many rows.
MOST_SWEPT = 255
LEAST_SWEEP_ROWS = 64
LISTED_AT_ONCE = 6
LISTED = ROWS + LISTED_AT_ONCE


def add_trees(
    tasks: Array,
    steps: Array,
    values: Array,
    roots: Array,
    sets: Array,
    codes: Array,
    scores: Array,
    score_step: int,
    outputs: int,
    run: int,
) -> None:
    """A task is a `run` of rows through an output's trees. ROWS at a time are swept through a top, and walk on."""
    row_count = codes.shape[1]
    feature_step, row_step = codes.strides[0] // codes.itemsize, codes.strides[1] // codes.itemsize
    step, leaf_values, members = pointer(steps, 0), pointer(values, 0), pointer(sets, 0)
    places, swept, at = on_stack(np.uint8, ROWS), on_stack(np.int64, MOST_SWEPT), on_stack(np.int64, ROWS)
    swept_values, narrow = on_stack(np.float64, MOST_SWEPT), codes.dtype.type
    may_sweep = row_step == 1 and codes.itemsize < 8
    while True:
        turn, output = divmod(claim(tasks), outputs)
        if turn * run >= row_count:
            return
        stop = min((turn + 1) * run, row_count)
        for tree in range(output, roots.shape[0], outputs):
            for start in range(turn * run, stop, ROWS):
                size, first_codes = min(ROWS, stop - start), pointer(codes, start * row_step)
                totals = pointer(scores, output * score_step + start)
                swept[0], most = roots[tree], MOST_SWEPT if may_sweep and size >= LEAST_SWEEP_ROWS else 1
                leaves = _sweep(step, first_codes, feature_step, size, narrow, sets, most, swept, places)
                for place in range(leaves):
                    swept_values[place] = leaf_values[swept[place]]
                for row in range(size if leaves else 0):
                    totals[row] += swept_values[places[row]]
                if not leaves:
                    for row in range(size):
                        at[row] = swept[places[row]]
                    _walk(step, first_codes, feature_step, row_step, size, members, at)
                    for row in range(size):
                        totals[row] += leaf_values[at[row]]


def _sweep(
    steps: Pointer,
    codes: Pointer,
    feature_step: int,
    size: int,
    narrow: Any,
    sets: Array,
    most: int,
    swept: Pointer,
    places: Pointer,
) -> int:
    """Apply each split below swept[0] to all the rows at once, which vectorises with no gathers.

    Leaves each row at the node swept[places[row]]. Returns the length of `swept` if all rows are at leaves, else 0.
    """
    listed, padded = on_stack(np.int64, LISTED), size if most == 1 else pieces(size, 64) * 64
    members, sides = pointer(sets, 0), on_stack(np.uint8, ROWS)
    for row in range(padded):
        places[row] = 0 if row < size else MOST_SWEPT
    place, count, complete = 0, 1, True
    while place < count:
        bound, link = steps[2 * swept[place]], steps[2 * swept[place] + 1]
        is_leaf = formula_child_of(link) == swept[place]
        if is_leaf or count + 2 > most:
            complete &= is_leaf
        else:
            column = pointer(codes, formula_feature_of(link) * feature_step)
            # Every operand is cast down, or the lanes would be 64 bits wide.
            here, onward = np.uint8(place), np.uint8(count - place)
            if HAS_AVX2 and formula_irregular(link) and narrow(256) == 0:
                for row in range(size):
                    sides[row] = column[row]
                mark_outsiders(sets, bound, sides, size)
                for row in range(size):
                    move = np.uint8(onward + sides[row])
                    places[row] += move if places[row] == here else np.uint8(0)
            elif formula_irregular(link):
                for at in range(_list_rows(places, padded, here, listed)):
                    places[listed[at]] = count + formula_goes_right(bound, link, np.int64(column[listed[at]]), members)
            else:
                shift, last = narrow(formula_shift_of(link)), narrow(bound - formula_shift_of(link))
                for row in range(size):
                    move = np.uint8(onward + (narrow(column[row] - shift) > last))
                    places[row] += move if places[row] == here else np.uint8(0)
            swept[count], swept[count + 1] = formula_child_of(link), formula_child_of(link) + 1
            count += 2
        place += 1
    return count * complete


def _list_rows(places: Pointer, size: int, here: Any, listed: Pointer) -> int:
    """List those that are `here`. Writing a few too many saves guessing how many there are."""
    count = 0
    for first in range(0, size, 64):
        bits, target = those_equal(pointer(places, first), 64, here), pointer(listed, count)
        count += bit_count(bits)
        while True:
            for at in range(LISTED_AT_ONCE):
                target[at] = first + lowest_bit(bits)
                bits &= bits - 1
            if not bits:
                break
            target = pointer(target, LISTED_AT_ONCE)
    return count


@apart
def _walk(
    steps: Pointer, codes: Pointer, feature_step: int, row_step: int, size: int, members: Pointer, at: Pointer
) -> None:
    """Move each row on to its leaf. They step in turn, so that their loads overlap."""
    nodes, places, rows = on_stack(np.int64, ROWS), on_stack(np.int64, ROWS), on_stack(np.int64, ROWS)
    offsets = on_stack(np.int64, ROWS)
    for row in range(size):
        nodes[row], rows[row], offsets[row] = at[row], row, row * row_step
    while size > 0:
        for _ in range(STRIDE):
            for place in range(size):
                node = nodes[place]
                bound, link = steps[2 * node], steps[2 * node + 1]
                code = np.int64(codes[formula_feature_of(link) * feature_step + offsets[place]])
                nodes[place] = formula_child_of(link) + formula_goes_right(bound, link, code, members)
                prefetch(steps, 2 * nodes[place])
        moving = 0
        for place in range(size):
            at[rows[place]] = nodes[place]
            places[place] = moving
            moving += formula_child_of(steps[2 * nodes[place] + 1]) != nodes[place]
        for place in range(size):
            node, row, to = nodes[place], rows[place], places[place]
            nodes[to], rows[to], offsets[to] = node, row, row * row_step
        size = moving
