"""Formulas that deal a node's cases to its children, and count their classes.

A *case* is one word: a fraction, above the number of the row that it is a fraction of. Weights are summed as integers.
"""

from typing import NamedTuple

from gputrees.data.codes import Reader, code_in
from gputrees.growth.direct.sorting import onward
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, past, unsigned_at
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
WAYS = 4
FIRST_SLOT = 5  # a split has a slot for its cases whose value is missing, and then one for each child
FIRST_PAIR = 2  # for `count_classes`, in place of a split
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
    shares_missing: bool  # otherwise such a case stops at the split


def row_of(case: int) -> int:
    return case & ROW_MASK


def class_of(rows: Rows, case: int) -> int:
    return unsigned_at(rows.classes, row_of(case), 2)


def weight_of(rows: Rows, case: int) -> int:
    return max(1, int(float(case >> ROW_BITS) * rows.units[row_of(case) if rows.weighted else 0]))


def _slot_of(rows: Rows, node: Ints, case: int) -> int:
    code = code_in(rows.codes, row_of(case), node[FEATURE])
    return code if node[BOUND] == MANY_WAYS else int(code > 0) + int(code > node[BOUND])


def _share(rows: Rows, weights: Ints, known: int, ways: int, slot: int) -> float:
    """Return how much of a case whose value is missing goes to a child."""
    share = float(weights[slot]) / float(known) if known > 0 else 1.0 / float(ways)
    return share if rows.shares_missing and share > SLIGHT else 0.0


def size_children(index: int, scratch: Ints, rows: Rows, cases: Ints, nodes: IntTable, sizes: Ints, sums: Ints) -> None:
    """Fill in the sizes of a split's slots, and the weights of the known cases: their total, then each child's."""
    node = nodes[index]
    own = past(sizes, node[FIRST_SLOT])
    weights = past(sums, node[FIRST_SLOT])
    known = 0
    for at in range(node[START] + LANE, node[START] + node[SIZE], LANES):
        slot = _slot_of(rows, node, cases[at])
        weight = weight_of(rows, cases[at]) * int(slot > 0)
        team_add(own, slot, 1)
        team_add(weights, slot, weight)
        known += weight
    known = team_sum(known)
    for slot in range(1 + LANE, 1 + node[WAYS], LANES):
        own[slot] += own[0] if _share(rows, weights, known, node[WAYS], slot) > 0.0 else 0
    if LANE == 0:
        weights[0] = known


def deal_cases(
    index: int, scratch: Ints, rows: Rows, cases: Ints, nodes: IntTable, starts: Ints, sums: Ints, dealt: Ints
) -> None:
    node = nodes[index]
    cursors = past(starts, node[FIRST_SLOT])
    weights = past(sums, node[FIRST_SLOT])
    first_missing = cursors[0]
    for first in range(0, node[SIZE], LANES):
        inside = first + LANE < node[SIZE]
        case = cases[node[START] + (first + LANE if inside else 0)]
        place = add_in_turn(cursors, _slot_of(rows, node, case), int(inside))
        if inside:
            dealt[place] = case
    meet()
    missing = cursors[0] - first_missing
    for slot in range(1, 1 + node[WAYS] * int(missing > 0)):
        share = _share(rows, weights, weights[0], node[WAYS], slot)
        for at in range(LANE, missing if share > 0.0 else 0, LANES):
            case = dealt[first_missing + at]
            dealt[cursors[slot] + at] = int(float(case >> ROW_BITS) * share + 0.5) << ROW_BITS | row_of(case)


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
