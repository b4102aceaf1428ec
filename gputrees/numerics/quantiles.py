"""A team formula for a weighted quantile."""

from gputrees.numerics.elementary import INFINITY, from_order_key, order_key
from gputrees_backends.formulas import Ints, apart, bits_float
from gputrees_backends.formulas.team import LANE, LANES, team_max, team_sum

LEAST_REACH = 1e-200  # stands in for a quantile of sizes that is zero, within which no row would have a gradient


@apart
def weighted_quantile(values: Ints, units: Ints, size: int, twice_below: int) -> float:
    """Return the value with half of `twice_below` units below it; where that falls between two, their middle.

    `values` are the bits of floats. A range that holds the answer is halved, and its ends snapped to values.
    """
    low = order_key(-INFINITY)
    high = order_key(INFINITY)
    while True:
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        weight = 0
        below = low
        above = high
        for at in range(LANE, size, LANES):
            key = order_key(bits_float(values[at]))
            weight += units[at] if key <= middle else 0
            below = max(below, key if key <= middle else low)
            above = min(above, high if key <= middle else key)
        weight = team_sum(weight)
        if 2 * weight >= twice_below:
            high = team_max(below)
        if 2 * weight <= twice_below:
            low = -team_max(-above)
        if low >= high:
            break
    return from_order_key(low) if low == high else from_order_key(low) / 2.0 + from_order_key(high) / 2.0
