"""Formulas that place a numeric split's threshold, with the code that agrees with it.

edges[code - 1] is the highest value of a bin, which in an exact column is its only value.
"""

from typing import NamedTuple

from gputrees.data.edges import EXACT, between
from gputrees.numerics.elementary import INFINITY
from gputrees_backends.formulas import Floats, Ints
from gputrees_backends.layout import BIN_COUNT


class Threshold(NamedTuple):
    bound: int  # the last code that goes left
    value: float


def last_code_within(edges: Floats, value: float, low: int, stop: int) -> int:
    """Return the last code, from `low` up to but excluding `stop`, whose bin ends at or below `value`; else `low`."""
    count = stop - low
    while count > 1:
        half = count >> 1
        low += half if edges[low + half - 1] <= value else 0
        count -= half
    return low


def threshold_between(column: Ints, edges: Floats, low: int, high: int) -> Threshold:
    """Go to the middle of the gap between two codes: exactly, or else to the nearest edge."""
    is_exact = column[EXACT] != 0
    value = between(edges[low - 1], edges[high - 1 if is_exact else high - 2], 0.5)
    code = last_code_within(edges, value, low, high)
    if is_exact:
        return Threshold(code, value)
    code += int(code + 1 < high and edges[code] - value < value - edges[code - 1])
    return Threshold(code, edges[code - 1])


def value_between(edges: Floats, low: int, high: int, share: float) -> float:
    """Infinities are left out of the range, or every draw would fall on one."""
    low += int(edges[low - 1] == -INFINITY and low + 1 < high)
    high -= int(edges[high - 1] == INFINITY)
    return between(edges[low - 1], edges[high - 1], share)


def threshold_at_random(column: Ints, edges: Floats, low: int, high: int, share: float) -> Threshold:
    """Go that share of the way from one code to another: exactly, or else to the edge below."""
    value = value_between(edges, low, high, share)
    code = last_code_within(edges, value, low, high)
    return Threshold(code, value if column[EXACT] != 0 else edges[code - 1])


def threshold_of_missing(column: Ints) -> Threshold:
    """Send every value left."""
    return Threshold(column[BIN_COUNT] - 1, INFINITY)
