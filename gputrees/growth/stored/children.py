"""Formulas that turn a histogram's best split into a step and two children."""

from gputrees.growth.constraints import pass_bounds_down
from gputrees.growth.fields import DESCENDANTS, RULE_FIELDS, THRESHOLD, UP
from gputrees.growth.frontier import link_children, start_children, write_absent
from gputrees.growth.sampling import may_split, rows_in
from gputrees.growth.stored.newton import step_of
from gputrees.growth.thresholds import threshold_between, threshold_of_missing
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, fetch_add, float_bits, past
from gputrees_backends.layout import (
    BIN,
    BOUND,
    BUILD,
    CATEGORICAL,
    FEATURE,
    FIRST_EDGE,
    LEFT_MASS,
    LEFT_VALUE,
    MASS,
    MISSING_LEFT,
    NEXT_BIN,
    NO_MISSING,
    NO_SPLIT,
    OPEN,
    ROWS_ALONE,
    SKIP,
    SOURCE,
    TREE,
    VALUE,
)


def _plan_histograms(smaller: Ints, larger: Ints, parent_slot: int) -> None:
    """Build the smaller child's histogram and subtract for the larger's, if the parent's is stored."""
    subtract = larger[OPEN] != 0 and parent_slot >= 0
    smaller[SOURCE] = BUILD if subtract or smaller[OPEN] != 0 else SKIP
    larger[SOURCE] = parent_slot if subtract else (BUILD if larger[OPEN] != 0 else SKIP)


def write_children(
    pair: int,
    nodes: IntTable,
    first_parent: int,
    split: Ints,
    first_child: int,
    may_deepen: bool,
    deal_all: bool,
    stored_parents: int,
    most_rows_alone: int,
    columns: IntTable,
    edges: Floats,
    sets: IntTable,
    set_words: int,
    scales: FloatTable,
    rules: Ints,
) -> None:
    index = first_parent + split[pair]
    child = first_child + 2 * pair
    if split[pair] == NO_SPLIT:
        write_absent(nodes, child)
        write_absent(nodes, child + 1)
        return
    start_children(nodes, index, child)
    parent = nodes[index]
    fetch_add(nodes[parent[TREE]], DESCENDANTS, 2)
    left = nodes[child]
    right = nodes[child + 1]
    left[VALUE] = parent[LEFT_VALUE]
    left[MASS] = parent[LEFT_MASS]
    right[VALUE] = parent[VALUE] - left[VALUE]
    right[MASS] = parent[MASS] - left[MASS]
    left[UP] = child - index
    right[UP] = child + 1 - index
    own = scales[parent[TREE]]
    direction = rules[RULE_FIELDS + parent[FEATURE]]
    pass_bounds_down(parent, left, right, 0, 0.0)
    middle = step_of(left, own, rules) / 2.0 + step_of(right, own, rules) / 2.0 if direction != 0 else 0.0
    pass_bounds_down(parent, left, right, direction, middle)
    # Rows are dealt to a pair of which one is open.
    left[OPEN] = int(deal_all or (may_deepen and may_split(left[MASS], rules)))
    right[OPEN] = int(may_deepen and may_split(right[MASS], rules))

    left_is_larger = int(rows_in(left[MASS], rules) > rows_in(right[MASS], rules))
    slot = split[pair] if split[pair] < stored_parents else -1
    _plan_histograms(nodes[child + left_is_larger], nodes[child + 1 - left_is_larger], slot)
    for side in range(2):
        if rows_in(nodes[child + side, MASS], rules) <= most_rows_alone:
            nodes[child + side, SOURCE] = ROWS_ALONE

    if parent[MISSING_LEFT] == NO_MISSING:
        parent[MISSING_LEFT] = left_is_larger
    column = columns[parent[FEATURE]]
    link_children(parent, child, column[CATEGORICAL] != 0)
    if column[CATEGORICAL] != 0:
        sets[index, 0] |= parent[MISSING_LEFT]
        parent[BOUND] = index * set_words
        return
    placed = threshold_of_missing(column)
    if parent[NEXT_BIN] != 0:
        placed = threshold_between(column, past(edges, column[FIRST_EDGE]), parent[BIN], parent[NEXT_BIN])
    parent[BOUND] = placed.bound
    parent[THRESHOLD] = float_bits(placed.value)
