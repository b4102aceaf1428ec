"""Formulas that send a row on from a node, by its code (in a fit) or by its value (in a prediction).

A step is two words. Its *link* packs the left child, the feature and two flags. Its *bound* is the last code or the
bits of the highest value that goes left, or for categories the place of the node's set, whose members go left.
A table's categories are codes already: 0 for a missing or unseen one, as a float in a prediction.
"""

from gputrees.numerics.elementary import INFINITY
from gputrees_backends.formulas import Ints, bits_float, float_bits
from gputrees_backends.protocol import Routing

MISSING_RIGHT = 1
BY_SET = 2
FEATURE_SHIFT = 2
CHILD_SHIFT = 32
FEATURE_MASK = (1 << (CHILD_SHIFT - FEATURE_SHIFT)) - 1
# No code is above this and, read as a float, no value is. So a leaf's step never goes right.
LEAF_BOUND = float_bits(INFINITY)


def pack_link(child: int, feature: int, flags: int) -> int:
    return (child << CHILD_SHIFT) | (feature << FEATURE_SHIFT) | flags


def feature_of(link: int) -> int:
    return (link >> FEATURE_SHIFT) & FEATURE_MASK


def child_of(link: int) -> int:
    return link >> CHILD_SHIFT


def code_above(bound: int, link: int, code: int, sets: Ints) -> bool:
    # If missing rows go right, subtracting one wraps their code round to the highest.
    shift = link & MISSING_RIGHT
    return (code - shift) & 0xFFFFFFFF > bound - shift


def value_above(bound: int, link: int, value: float, sets: Ints) -> bool:
    return (value > bits_float(bound)) | ((value != value) & (link & MISSING_RIGHT != 0))


def _choose(bound: int, link: int, code: int, sets: Ints, above: bool) -> bool:
    # Rows alternate between the two kinds of node at random, so both answers are worked out, with no branch.
    by_set = (link >> 1) & 1
    outside = ((sets[(bound + (code >> 6)) & -by_set] >> (code & 63)) & 1) ^ 1
    return (outside & by_set) | (int(above) & (by_set ^ 1)) != 0


def code_above_or_outside(bound: int, link: int, code: int, sets: Ints) -> bool:
    return _choose(bound, link, code, sets, code_above(bound, link, code, sets))


def value_above_or_outside(bound: int, link: int, value: float, sets: Ints) -> bool:
    # Adding 2**52 leaves a code in the low bits, and is harmless on the number of a numeric node.
    code = float_bits(value + 4503599627370496.0) & 0xFFFFFFFF
    return _choose(bound, link, code, sets, value_above(bound, link, value, sets))


def code_routing(has_categories: bool) -> Routing:
    return Routing(feature_of, child_of, code_above_or_outside if has_categories else code_above)


def value_routing(has_categories: bool) -> Routing:
    return Routing(feature_of, child_of, value_above_or_outside if has_categories else value_above)
