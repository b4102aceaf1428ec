"""Formulas that deal a node's cases to its children, and count their classes.

A *case* is one word: a fraction, above the number of the row that it is a fraction of. Weights are summed as integers.
"""

from typing import NamedTuple

from gputrees.data.codes import Reader, code_in
from gputrees.growth.direct.sorting import onward
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, unsigned_at
from gputrees_backends.formulas.team import LANE, LANES, add_in_turn, last_lane, meet, team_add, team_max, team_sum

ROW_BITS = 30
ROW_MASK = (1 << ROW_BITS) - 1
WHOLE = 2**32  # the fraction that is all of a row
SLIGHT = 1e-6  # as in J48: two weights or gains that differ by less are equal
MANY_WAYS = -1

# A table of nodes. Their cases are cases[START : START + SIZE].
START = 0
SIZE = 1
FEATURE = 2
BOUND = 3  # the last code of the first of two children, or MANY_WAYS
FIRST_SLOT = 4
SLOTS = 5
FIRST_PAIR = 2  # for `count_classes`, in place of a split
# A table of slots. A split has one for each way that its cases take. Way 0 is for those whose value is missing.
WAY = 0
CASES = 1
UNITS = 2
# What `count_classes` finds.
WEIGHT = 0
HEAVIEST = 1
PRESENT = 2


class Rows(NamedTuple):
    codes: Reader
    classes: Unsigned  # of two bytes
    class_count: int
    weighted: bool
    units: Floats  # for each row if `weighted`, else for all: its weight for each step of a fraction


def row_of(case: int) -> int:
    return case & ROW_MASK


def class_of(rows: Rows, case: int) -> int:
    return unsigned_at(rows.classes, row_of(case), 2)


def weight_of(rows: Rows, case: int) -> int:
    return max(1, int(float(case >> ROW_BITS) * rows.units[row_of(case) if rows.weighted else 0]))


def _way_of(rows: Rows, node: Ints, case: int) -> int:
    code = code_in(rows.codes, row_of(case), node[FEATURE])
    return code if node[BOUND] == MANY_WAYS else int(code > 0) + int(code > node[BOUND])


def find_ways(index: int, sums: Ints, rows: Rows, cases: Ints, nodes: IntTable, slots: IntTable) -> None:
    """Fill in a split's slots, in any order. `sums` has two words for each way, and is left all zero."""
    node = nodes[index]
    found = 0
    for first in range(0, node[SIZE], LANES):
        inside = first + LANE < node[SIZE]
        case = cases[node[START] + (first + LANE if inside else 0)]
        way = _way_of(rows, node, case)
        team_add(sums, 2 * way + 1, weight_of(rows, case) if inside else 0)
        before = add_in_turn(sums, 2 * way, int(inside))
        found = onward(found, int(inside and before == 0))
        if inside and before == 0:
            slots[node[FIRST_SLOT] + found - 1, WAY] = way
    found = last_lane(found)
    for slot in range(node[FIRST_SLOT] + LANE, node[FIRST_SLOT] + found, LANES):
        way = slots[slot, WAY]
        slots[slot, CASES] = sums[2 * way]
        slots[slot, UNITS] = sums[2 * way + 1]
        sums[2 * way] = 0
        sums[2 * way + 1] = 0
    meet()


def deal_cases(
    index: int,
    cursors: Ints,
    rows: Rows,
    cases: Ints,
    nodes: IntTable,
    ways: Ints,
    starts: Ints,
    shares: Floats,
    dealt: Ints,
) -> None:
    """A split's slots now ascend. Each has a start, and its share of a missing value. `cursors` is left all zero."""
    node = nodes[index]
    stop = node[FIRST_SLOT] + node[SLOTS]
    for slot in range(node[FIRST_SLOT] + LANE, stop, LANES):
        cursors[ways[slot]] = starts[slot]
    for first in range(0, node[SIZE], LANES):
        inside = first + LANE < node[SIZE]
        case = cases[node[START] + (first + LANE if inside else 0)]
        place = add_in_turn(cursors, _way_of(rows, node, case), int(inside))
        if inside:
            dealt[place] = case
    meet()
    first_missing = starts[node[FIRST_SLOT]]
    missing = cursors[0] - first_missing if ways[node[FIRST_SLOT]] == 0 else 0
    for slot in range(node[FIRST_SLOT], stop):
        for at in range(LANE, missing if shares[slot] > 0.0 else 0, LANES):
            case = dealt[first_missing + at]
            fraction = int(float(case >> ROW_BITS) * shares[slot] + 0.5)
            dealt[cursors[ways[slot]] + at] = fraction << ROW_BITS | row_of(case)
    meet()
    for slot in range(node[FIRST_SLOT] + LANE, stop, LANES):
        cursors[ways[slot]] = 0
    meet()


def count_classes(
    index: int, totals: Ints, rows: Rows, cases: Ints, nodes: IntTable, found: IntTable, pairs: Ints
) -> None:
    """Also list the node's (class, weight) pairs, from FIRST_PAIR on. `totals` is left all zero."""
    node = nodes[index]
    for at in range(node[START] + LANE, node[START] + node[SIZE], LANES):
        team_add(totals, class_of(rows, cases[at]), weight_of(rows, cases[at]))
    meet()
    weight = 0
    heaviest = 0
    present = 0
    for first in range(0, rows.class_count if node[SIZE] > 0 else 0, LANES):
        total = totals[first + LANE] if first + LANE < rows.class_count else 0
        weight += total
        heaviest = max(heaviest, total)
        present = onward(present, int(total > 0))
        if total > 0:
            pairs[2 * (node[FIRST_PAIR] + present - 1)] = first + LANE
            pairs[2 * (node[FIRST_PAIR] + present - 1) + 1] = total
            totals[first + LANE] = 0
    weight = team_sum(weight)
    heaviest = team_max(heaviest)
    present = last_lane(present)
    if LANE == 0:
        found[index, WEIGHT] = weight
        found[index, HEAVIEST] = heaviest
        found[index, PRESENT] = present
