"""Formulas that bisect. For a weighted quantile, a range of keys that holds it is narrowed, and snapped to values."""

from typing import NamedTuple

from gputrees.numerics.elementary import INFINITY, NAN, from_order_key, order_key
from gputrees_backends.formulas import Ints, apart, bits_float
from gputrees_backends.formulas.team import LANE, LANES, team_max, team_sum

LEAST_REACH = 1e-200  # stands in for a quantile of sizes that is zero, within which no row would have a gradient
MOST_GUESSES = 16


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


def halfway(low: int, high: int) -> int:
    return (low >> 1) + (high >> 1) + (low & high & 1)


def probe(values: Ints, units: Ints, size: int, low: int, middle: int, high: int) -> Probe:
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
    turn = 0
    guess = NAN
    last_value = NAN
    last_excess = NAN
    while low < high:
        # Any key of the range gives the same result. The secant of the last two probes gets there sooner.
        is_likely = from_order_key(low) <= guess and guess < from_order_key(high) and turn < MOST_GUESSES
        middle = order_key(guess) if is_likely else halfway(low, high)
        seen = probe(values, units, size, low, middle, high)
        excess = float(2 * seen.weight - twice_below)
        value = from_order_key(middle)
        guess = value - excess * (value - last_value) / (excess - last_excess) if excess != last_excess else NAN
        last_value = value
        last_excess = excess
        turn += 1
        if 2 * seen.weight >= twice_below:
            high = team_max(seen.below)
        if 2 * seen.weight <= twice_below:
            low = -team_max(-seen.above)
    return settled(low, high)
