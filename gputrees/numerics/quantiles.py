"""Formulas that bisect. For a weighted quantile, a range of keys that holds it is halved, and snapped to values."""

from typing import NamedTuple

from gputrees.numerics.elementary import INFINITY, from_order_key, order_key
from gputrees_backends.formulas import Ints, apart, bits_float
from gputrees_backends.formulas.team import LANE, LANES, team_max, team_sum

LEAST_REACH = 1e-200  # stands in for a quantile of sizes that is zero, within which no row would have a gradient


class Probe(NamedTuple):
    """Of the middle of a range."""

    weight: int  # up to it, in the whole team
    below: int  # the nearest keys that this lane saw
    above: int


def count_below(keys: Ints, count: int, key: int) -> int:
    """Return how many of `count` ascending keys are below `key`."""
    low = 0
    while low < count:
        middle = (low + count) >> 1
        low = middle + 1 if keys[middle] < key else low
        count = count if keys[middle] < key else middle
    return low


def probe(values: Ints, units: Ints, size: int, low: int, high: int) -> Probe:
    middle = (low >> 1) + (high >> 1) + (low & high & 1)
    weight = 0
    below = low
    above = high
    for at in range(LANE, size, LANES):
        key = order_key(bits_float(values[at]))
        weight += units[at] if key <= middle else 0
        below = max(below, key if key <= middle else low)
        above = min(above, high if key <= middle else key)
    return Probe(team_sum(weight), below, above)


def settled(low: int, high: int) -> float:
    return from_order_key(low) if low == high else from_order_key(low) / 2.0 + from_order_key(high) / 2.0


@apart
def weighted_quantile(values: Ints, units: Ints, size: int, twice_below: int) -> float:
    """Return the value with half of `twice_below` units below it; where that falls between two, their middle.

    `values` are the bits of floats.
    """
    low = order_key(-INFINITY)
    high = order_key(INFINITY)
    while low < high:
        seen = probe(values, units, size, low, high)
        if 2 * seen.weight >= twice_below:
            high = team_max(seen.below)
        if 2 * seen.weight <= twice_below:
            low = -team_max(-seen.above)
    return settled(low, high)
