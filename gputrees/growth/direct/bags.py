"""Formulas that draw a tree's rows and features. They depend on the tree's key alone, so can be drawn again."""

from typing import NamedTuple

from gputrees.growth.direct.sorting import onward
from gputrees.growth.fields import KEY
from gputrees.growth.sampling import FOR_ORDERS, FOR_ROWS, FOR_SUBSETS
from gputrees.growth.thresholds import last_code_within
from gputrees.numerics.hashing import below, derive, fraction, shuffled
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, float_bits, past, set_unsigned
from gputrees_backends.formulas.team import LANE, LANES, last_lane, meet, team_add
from gputrees_backends.layout import END, START


class Bag(NamedTuple):
    """How rows are drawn."""

    row_count: int
    draws: int
    replace: bool
    weighted: bool
    by_chance: bool
    weights: Floats  # if `weighted`, the rows'; if `by_chance`, the running sums of their chances of being drawn
    whole: bool  # a tree's weights are whole numbers; otherwise they are stored as the bits of floats
    balanced: bool  # each tree reweights its classes to be equal
    targets: Floats
    outputs: int
    slots: int


def _count_draws(bag: Bag, key: int, counts: Ints) -> None:
    for row in range(LANE, bag.row_count, LANES):
        counts[row] = int(not bag.replace)
    if not bag.replace and bag.draws < bag.row_count:
        for row in range(LANE, bag.row_count, LANES):
            counts[row] = int(shuffled(key, row, bag.row_count) < bag.draws)
    meet()
    for draw in range(LANE, bag.draws if bag.replace else 0, LANES):
        row = below(key, draw, bag.row_count)
        if bag.by_chance:
            row = last_code_within(bag.weights, fraction(key, draw) * bag.weights[bag.row_count - 1], 0, bag.row_count)
        team_add(counts, row, 1)
    meet()


def _weigh(bag: Bag, scratch: Ints, weights: Ints) -> None:
    """Turn counts into weights. `scratch` has a word for each slot."""
    if bag.balanced:
        for slot in range(LANE, bag.slots, LANES):
            scratch[slot] = 0
        meet()
        for cell in range(LANE, bag.row_count * bag.outputs, LANES):
            team_add(scratch, int(bag.targets[cell]), weights[cell // bag.outputs])
        meet()
    even_share = float(bag.draws * bag.outputs) / float(bag.slots)
    for row in range(LANE, bag.row_count, LANES):
        weight = float(weights[row]) * (bag.weights[row] if bag.weighted else 1.0)
        for output in range(bag.outputs if bag.balanced else 0):
            weight *= even_share / float(max(scratch[int(bag.targets[row * bag.outputs + output])], 1))
        weights[row] = int(weight) if bag.whole else float_bits(weight)
    meet()


def draw_rows(tree: int, scratch: Ints, bag: Bag, roots: IntTable, weights: Ints, rows: Unsigned) -> None:
    """Set a tree's weights. List its rows from its root's START up, and the others from the end of its range down."""
    root = roots[tree]
    start = root[START]
    own = past(weights, start)
    _count_draws(bag, derive(root[KEY], FOR_ROWS), own)
    if not bag.whole or bag.weighted:
        _weigh(bag, scratch, own)
    drawn = 0
    for first in range(0, bag.row_count, LANES):
        row = first + LANE
        is_drawn = row < bag.row_count and own[row] != 0
        drawn = onward(drawn, int(is_drawn))
        if row < bag.row_count:
            set_unsigned(rows, start + (drawn - 1 if is_drawn else bag.row_count - 1 - (row - drawn)), 4, row)
    drawn = last_lane(drawn)
    if LANE == 0:
        root[END] = start + drawn


def subset_feature(tree_key: int, place: int, feature_count: int, replace: bool) -> int:
    """Return the feature at a place in the subset that a tree may use."""
    key = derive(tree_key, FOR_SUBSETS)
    return below(key, place, feature_count) if replace else shuffled(key, place, feature_count)


def shuffle_features(
    index: int, roots: IntTable, order_count: int, length: int, feature_count: int, replace: bool, orders: Ints
) -> None:
    """Write one of a tree's orders of its subset."""
    tree_key = roots[index // order_count, KEY]
    key = derive(derive(tree_key, FOR_ORDERS), index % order_count)
    order = past(orders, index * length)
    for place in range(length):
        other = below(key, place, place + 1)
        order[place] = order[other] if other < place else 0
        is_all = length == feature_count and not replace
        order[other] = place if is_all else subset_feature(tree_key, place, feature_count, replace)
