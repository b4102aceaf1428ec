"""The kernel that finds each node's best split in its histogram."""

from typing import Any

import numpy as np

from gputrees_backends.cpu.intrinsics import add_cell, fetch_add, float_bits, on_stack, pointer
from gputrees_backends.cpu.kernels import SLOT, Pointer
from gputrees_backends.cpu.kernels.tasks import claim, pieces
from gputrees_backends.cpu.masks import bit_count, lowest_bit, those_below, those_equal
from gputrees_backends.formulas import apart
from gputrees_backends.layout import (
    BIN,
    BIN_COUNT,
    CATEGORICAL,
    DIRECTION,
    END,
    FEATURE,
    GAIN,
    LEFT_MASS,
    LEFT_VALUE,
    MISSING_LEFT,
    MOST_LISTED,
    NEXT_BIN,
    NO_MISSING,
    NODE_FIELDS,
    OFFSET,
    OPEN,
    ROWS_ALONE,
    SOURCE,
    START,
    TREE,
)
from gputrees_backends.protocol import Array

formula_considers = formula_prepare = formula_gain = formula_subset_gain = formula_rank = SLOT

TASKS_PER_THREAD = 8
# Bins are summed one by one, then scored as a vector, this many at a time.
RUN = 256
VECTOR = 8
TWO_RUNS = 2 * RUN
# Categories that may be among the best MOST_LISTED are put in order whenever there are this many.
MOST_HELD = 64
BOTH_HELD = 2 * MOST_HELD
INFINITY = float("inf")


def find_splits(
    tasks: Array,
    columns: Array,
    by_column: Array,
    statistics: Array,
    scales: Array,
    rules: Array,
    rows: Array,
    nodes: Array,
    sets: Array,
    histograms: Array,
    parents: Array,
    candidates: Array,
    finished: Array,
) -> None:
    """A task is a run of features of a pair of nodes. The thread that finishes a pair's last task picks its splits."""
    (node_count, runs, fields), feature_count, words = candidates.shape, columns.shape[0], 2 * histograms.shape[1]
    tallied, occupied = on_stack(np.int64, TWO_RUNS), on_stack(np.uint8, RUN)  # all zeros between uses
    unread = on_stack(np.uint8, RUN)
    for code in range(RUN):
        tallied[2 * code] = tallied[2 * code + 1] = occupied[code] = 0
    while True:
        pair, run = divmod(claim(tasks), runs)
        if 2 * pair >= node_count:
            return
        pair_end = min(2 * pair + 2, node_count)
        for index in range(2 * pair, pair_end):
            candidates[index, run, GAIN] = 0
        for feature in range(run * feature_count // runs, (run + 1) * feature_count // runs):
            offset, bin_count = 2 * columns[feature, OFFSET], columns[feature, BIN_COUNT]
            for index in range(2 * pair, pair_end):
                node, cells = pointer(nodes, index * NODE_FIELDS), pointer(histograms, index * words + offset)
                if not node[OPEN]:
                    continue
                other = pointer(nodes, (index ^ 1) * NODE_FIELDS)
                if node[SOURCE] >= 0 and other[SOURCE] == ROWS_ALONE:
                    for word in range(2 * bin_count):
                        cells[word] = pointer(parents, node[SOURCE] * words + offset)[word]
                    _tally(by_column, feature, statistics, rows, other, -1, cells, unread)
                elif node[SOURCE] >= 0:
                    sibling = pointer(histograms, (index ^ 1) * words + offset)
                    _subtract(pointer(parents, node[SOURCE] * words + offset), sibling, 2 * bin_count, cells)
                if not formula_considers(node, feature, pointer(rules, 0)):
                    continue
                best = pointer(candidates, (index * runs + run) * fields)
                to_beat = best[GAIN]
                context = formula_prepare(
                    node, feature, pointer(scales, node[TREE] * scales.shape[1]), pointer(rules, 0)
                )
                if node[SOURCE] == ROWS_ALONE:
                    cells = _tally(by_column, feature, statistics, rows, node, 1, tallied, occupied)
                if columns[feature, CATEGORICAL]:
                    _scan_categories(context, cells, bin_count, best)
                    _clear(tallied, occupied, bin_count * (node[SOURCE] == ROWS_ALONE))
                elif node[SOURCE] == ROWS_ALONE:
                    _scan_occupied(context, cells, occupied, best)
                else:
                    _scan_numbers(context, cells, bin_count, best)
                if best[GAIN] > to_beat:
                    best[FEATURE] = feature
        if fetch_add(finished, pair, 1) < runs - 1:
            continue
        for index in range(2 * pair, pair_end):
            node = pointer(nodes, index * NODE_FIELDS)
            if node[OPEN] and _pick(pointer(candidates, index * runs * fields), runs, fields, node):
                feature = node[FEATURE]
                cells = pointer(histograms, index * words + 2 * columns[feature, OFFSET])
                if node[SOURCE] == ROWS_ALONE:
                    cells = _tally(by_column, feature, statistics, rows, node, 1, tallied, occupied)
                if columns[feature, CATEGORICAL]:
                    own_scales = pointer(scales, node[TREE] * scales.shape[1])
                    context = formula_prepare(node, feature, own_scales, pointer(rules, 0))
                    _write_set(context, cells, columns[feature, BIN_COUNT], node, pointer(sets, index * sets.shape[1]))
                else:
                    node[NEXT_BIN] = _next_occupied(cells, node[BIN], columns[feature, BIN_COUNT])
                _clear(tallied, occupied, RUN * (node[SOURCE] == ROWS_ALONE))


def _tally(
    by_column: Array,
    feature: int,
    statistics: Array,
    rows: Array,
    node: Pointer,
    sign: int,
    cells: Pointer,
    occupied: Pointer,
) -> Pointer:
    """Add or subtract a node's rows in one feature's `cells`, and return those."""
    codes, own = pointer(by_column, feature * by_column.shape[1]), pointer(rows, node[START])
    given = pointer(statistics, 2 * node[TREE] * by_column.shape[1])
    for position in range(node[END] - node[START]):
        row = np.int64(own[position])
        code = np.int64(codes[row])
        add_cell(cells, 2 * code, sign * given[2 * row], sign * given[2 * row + 1])
        occupied[code] = 1
    return cells


def _clear(cells: Pointer, occupied: Pointer, count: int) -> None:
    for code in range(count):
        cells[2 * code] = cells[2 * code + 1] = occupied[code] = 0


def _subtract(parent: Pointer, sibling: Pointer, words: int, cells: Pointer) -> None:
    for word in range(words):
        cells[word] = parent[word] - sibling[word]


@apart
def _top_gain(context: Any, sums: Pointer, count: int, value: int, mass: int, gains: Pointer) -> int:
    """Score running sums, each with a cell added. Whole vectors are scored, so `sums` must be padded."""
    top = 0  # positive floats order as their bits do, and an integer maximum vectorises
    for at in range(pieces(count, VECTOR) * VECTOR):
        gains[at] = float_bits(formula_gain(context, sums[at] + value, sums[RUN + at] + mass))
        top = max(top, gains[at] if at < count else 0)
    return top


def _scan_numbers(context: Any, cells: Pointer, bin_count: int, best: Pointer) -> None:
    """An empty bin ties with the one before it, so it never wins."""
    sums = on_stack(np.int64, TWO_RUNS)
    has_missing, first = cells[1] != 0, _next_occupied(cells, 0, bin_count)
    for missing_left in range((1 + has_missing) * (first > 0)):
        value = mass = 0
        for start in range(first, bin_count, RUN):
            run, size = pointer(cells, 2 * start), min(RUN, bin_count - start)
            if not missing_left or bin_count - first > RUN:
                for at in range(size):
                    value += run[2 * at]
                    mass += run[2 * at + 1]
                    sums[at], sums[RUN + at] = value, mass
            place = _offer(context, sums, size, cells, missing_left, best)
            if place >= 0:
                best[BIN] = start + place


def _scan_occupied(context: Any, cells: Pointer, occupied: Pointer, best: Pointer) -> None:
    """The same for what `_tally` left, which this clears."""
    sums, codes = on_stack(np.int64, TWO_RUNS), on_stack(np.uint8, RUN)
    value = mass = count = 0
    for first in range(0, RUN, 64):
        due = those_equal(pointer(occupied, first), 64, np.uint8(1)) & (-1 if first else -2)
        while due:
            code, due = first + lowest_bit(due), due & due - 1
            value, mass = value + cells[2 * code], mass + cells[2 * code + 1]
            sums[count], sums[RUN + count], codes[count] = value, mass, code
            cells[2 * code] = cells[2 * code + 1] = 0
            count += 1
    for missing_left in range(1 + (cells[1] != 0)):
        place = _offer(context, sums, count, cells, missing_left, best)
        if place >= 0:
            best[BIN] = codes[place]
    cells[0] = cells[1] = 0
    for code in range(RUN):
        occupied[code] = 0


def _offer(context: Any, sums: Pointer, count: int, missing: Pointer, missing_left: int, best: Pointer) -> int:
    """Return the place of the running sum that is the new `best`, or -1."""
    gains, value, mass = on_stack(np.int64, RUN), missing[0] * missing_left, missing[1] * missing_left
    top, at = _top_gain(context, sums, count, value, mass, gains), 0
    if top <= best[GAIN]:
        return -1
    while gains[at] != top:
        at += 1
    best[GAIN], best[MISSING_LEFT] = top, missing_left if missing[1] != 0 else NO_MISSING
    best[LEFT_VALUE], best[LEFT_MASS] = sums[at] + value, sums[RUN + at] + mass
    return at


def _next_occupied(cells: Pointer, code: int, bin_count: int) -> int:
    """Return 0 if there is none."""
    code += 1
    while code < bin_count and cells[2 * code + 1] == 0:
        code += 1
    return code if code < bin_count else 0


@apart
def _keep_lowest(keys: Pointer, codes: Pointer, count: int) -> int:
    """Put up to MOST_LISTED in order, with equal keys as they were, and return how many. No branch is a guess."""
    old_keys, old_codes = on_stack(np.float64, MOST_HELD), on_stack(np.int64, MOST_HELD)
    for at in range(MOST_HELD):
        old_keys[at], old_codes[at] = keys[at] if at < count else INFINITY, codes[at]
    free = -1
    for at in range(count):
        key = old_keys[at]
        below = those_below(old_keys, 16, key) if count <= 16 else those_below(old_keys, MOST_HELD, key)
        place = lowest_bit(free & (-1 << bit_count(below)))
        free ^= 1 << place
        keys[place], codes[place] = key, old_codes[at]
    return min(count, MOST_LISTED)


def _scan_categories(context: Any, cells: Pointer, bin_count: int, best: Pointer) -> None:
    """Each direction holds the categories that are below its bar, which falls as better ones are found."""
    keys, codes = on_stack(np.float64, BOTH_HELD), on_stack(np.int64, BOTH_HELD)
    counts, bars, ranks = on_stack(np.int64, 2), on_stack(np.float64, 2), on_stack(np.float64, RUN)
    counts[0] = counts[1] = present = 0
    bars[0] = bars[1] = INFINITY
    for start in range(0, bin_count, RUN):
        run, size = pointer(cells, 2 * start), min(RUN, bin_count - start)
        for at in range(size):
            rank = formula_rank(context, run[2 * at], run[2 * at + 1])
            ranks[at] = rank if run[2 * at + 1] != 0 else np.nan
            present += run[2 * at + 1] != 0
        for side in range(2):
            own_keys, own_codes, count = pointer(keys, side * MOST_HELD), pointer(codes, side * MOST_HELD), counts[side]
            for first in range(0, size, 64):
                due = those_below(pointer(ranks, first), 64, bars[side]) & (
                    -1 if size - first > 63 else (1 << size - first) - 1
                )
                while due:
                    at = first + lowest_bit(due)
                    own_keys[count], own_codes[count] = ranks[at], start + at
                    count, due = count + 1, due & due - 1
                    if count == MOST_HELD:
                        count = _keep_lowest(own_keys, own_codes, count)
                        bars[side] = own_keys[count - 1]
            counts[side] = count
            for at in range(size):
                ranks[at] = -ranks[at]
    for side in range(2):
        listed = pointer(codes, side * MOST_HELD)
        count = _keep_lowest(pointer(keys, side * MOST_HELD), listed, counts[side])
        _score_sets(context, cells, listed, count, present, 1 - 2 * side, best)


@apart
def _score_sets(
    context: Any, cells: Pointer, codes: Pointer, count: int, present: int, direction: int, best: Pointer
) -> None:
    values, masses = on_stack(np.int64, MOST_LISTED), on_stack(np.int64, MOST_LISTED)
    gains, value, mass, top = on_stack(np.int64, MOST_LISTED), 0, 0, 0
    for at in range(count):
        value += cells[2 * codes[at]]
        mass += cells[2 * codes[at] + 1]
        values[at], masses[at] = value, mass
    for at in range(pieces(count, VECTOR) * VECTOR):
        gains[at] = float_bits(formula_subset_gain(context, values[at], masses[at], min(at + 1, count), present))
        top = max(top, gains[at] if at < count else 0)
    missing_left = 0
    for at in range(count if top > best[GAIN] else 0):
        missing_left |= codes[at] == 0
        if gains[at] > best[GAIN]:
            best[GAIN], best[LEFT_VALUE], best[LEFT_MASS], best[BIN] = gains[at], values[at], masses[at], codes[at]
            best[MISSING_LEFT], best[DIRECTION] = missing_left if cells[1] != 0 else NO_MISSING, direction


def _pick(candidates: Pointer, count: int, fields: int, node: Pointer) -> bool:
    winner = candidates
    for at in range(1, count):
        if candidates[at * fields + GAIN] > winner[GAIN]:
            winner = pointer(candidates, at * fields)
    for field in range(fields if winner[GAIN] else 0):
        node[field] = winner[field]
    return bool(winner[GAIN])


def _write_set(context: Any, cells: Pointer, bin_count: int, node: Pointer, members: Pointer) -> None:
    last = node[BIN]
    last_key = node[DIRECTION] * formula_rank(context, cells[2 * last], cells[2 * last + 1])
    for word in range(pieces(bin_count, 64)):
        members[word] = 0
    for code in range(bin_count):
        if cells[2 * code + 1] != 0:
            key = node[DIRECTION] * formula_rank(context, cells[2 * code], cells[2 * code + 1])
            if key < last_key or (key == last_key and code <= last):
                members[code >> 6] |= 1 << (code & 63)
