"""Formulas that send a row on from a node, by its code. Code 0 is a missing value, unless codes are order keys.

A step is two words. Its *link* packs the left child, the feature and two flags. Its *bound* is the last code that goes
left or, for categories, the place of the node's set, whose members go left. A set is a run of bits, or a
*list*: a count, and then that many codes in ascending order.
"""

from gputrees.data.edges import MISSING_KEY
from gputrees_backends.formulas import Ints
from gputrees_backends.protocol import Routing

MISSING_RIGHT = 1
BY_SET = 2
FEATURE_SHIFT = 2
CHILD_SHIFT = 32
FEATURE_MASK = (1 << (CHILD_SHIFT - FEATURE_SHIFT)) - 1
HIGHEST_CODE = 2**32 - 1
LEAF_BOUND = HIGHEST_CODE


def pack_link(child: int, feature: int, flags: int) -> int:
    return (child << CHILD_SHIFT) | (feature << FEATURE_SHIFT) | flags


def feature_of(link: int) -> int:
    return (link >> FEATURE_SHIFT) & FEATURE_MASK


def child_of(link: int) -> int:
    return link >> CHILD_SHIFT


def by_set(link: int) -> bool:
    return link & BY_SET != 0


def shift_of(link: int) -> int:
    # If missing rows go right, subtracting one wraps their code round to the highest.
    return link & MISSING_RIGHT


def above_bound(bound: int, link: int, code: int, sets: Ints) -> bool:
    return (code - shift_of(link)) & HIGHEST_CODE > bound - shift_of(link)


def above_bound_or_outside_set(bound: int, link: int, code: int, sets: Ints) -> bool:
    # Rows alternate between the two kinds of node at random, so both answers are worked out, with no branch.
    inside = (sets[(bound + (code >> 6)) & -int(by_set(link))] >> (code & 63)) & 1 != 0
    return (by_set(link) & (not inside)) | ((not by_set(link)) & above_bound(bound, link, code, sets))


def _is_listed(lists: Ints, start: int, code: int) -> bool:
    count = lists[start]
    while count > 1:
        half = count >> 1
        start += half if lists[start + 1 + half] <= code else 0
        count -= half
    return lists[start + 1] == code


def above_bound_or_unlisted(bound: int, link: int, code: int, sets: Ints) -> bool:
    return not _is_listed(sets, bound, code) if by_set(link) else above_bound(bound, link, code, sets)


def above_key(bound: int, link: int, code: int) -> bool:
    return (code > bound) & ((code != MISSING_KEY) | (link & MISSING_RIGHT != 0))


def above_key_or_unlisted(bound: int, link: int, code: int, sets: Ints) -> bool:
    return not _is_listed(sets, bound, code) if by_set(link) else above_key(bound, link, code)


def above_key_or_outside_set(bound: int, link: int, code: int, sets: Ints) -> bool:
    if by_set(link):
        return (sets[bound + (code >> 6)] >> (code & 63)) & 1 == 0
    return above_key_or_unlisted(bound, link, code, sets)


def always(link: int) -> bool:
    return True


BY_KEY = Routing(feature_of, child_of, above_key_or_unlisted, always, shift_of)
BY_KEY_OR_BITS = BY_KEY._replace(goes_right=above_key_or_outside_set)


def routing_for(has_categories: bool) -> Routing:
    goes_right = above_bound_or_outside_set if has_categories else above_bound
    return Routing(feature_of, child_of, goes_right, by_set, shift_of)
