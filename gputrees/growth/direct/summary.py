"""Reads a node's rows into a team's arrays, as integers, and describes the node.

Each node has its own origin and power-of-two scales, so a huge target or weight costs precision only where it is.
"""

from typing import NamedTuple

from gputrees.growth.direct.impurity import deviation, has_classes, term, worth
from gputrees.growth.direct.job import ABSOLUTE_ERROR, GINI, POISSON, SQUARED_ERROR, Job, Work, open_list
from gputrees.growth.fields import NODE_IMPURITY, NODE_ROWS, NODE_VALUE, NODE_VOTES, NODE_WEIGHT
from gputrees.numerics.elementary import (
    INFINITY,
    bit_length,
    exponent_above,
    from_order_key,
    order_key,
    power_of_two,
    safe_scale,
)
from gputrees_backends.formulas import Ints, Unsigned, bits_float, float_bits, past, unsigned_at
from gputrees_backends.formulas.team import LANE, LANES, last_lane, meet, running_sum, team_add, team_max, team_sum

SUM_BITS = 51  # a sum is exact as a float
RESIDUE_BITS = 30
DEVIATION_BITS = 56
LOG2_E = 1.4426950408889634


class Summary(NamedTuple):
    """A node, in its own units."""

    size: int
    slots: int  # that its rows have
    mass: int  # its weight; with classes, once for each output
    total: int  # of its slots
    terms: float
    unit: float  # the weight of one unit of mass
    spread: float  # the gain of a split that leaves no impurity; zero if it is pure
    impurity: float  # in the user's units
    value: float  # of a regression's last output


class Extent(NamedTuple):
    low: float
    high: float


def _read_weights(job: Job, work: Work, rows: Unsigned, start: int, size: int, tree: int) -> float:
    """Fill `units`, and return the weight of one."""
    weights = past(job.weights, tree * job.row_count)
    for at in range(LANE, size, LANES):
        work.units[at] = weights[unsigned_at(rows, start + at, 4)]
    if job.whole:
        return 1.0
    heaviest = 0
    for at in range(LANE, size, LANES):
        heaviest = max(heaviest, work.units[at])
    scale = safe_scale(SUM_BITS - 1 - exponent_above(bits_float(team_max(heaviest))) - bit_length(size * job.outputs))
    for at in range(LANE, size, LANES):
        work.units[at] = max(1, int(bits_float(work.units[at]) * scale + 0.5))
    return 1.0 / scale


def _count_classes(job: Job, work: Work, rows: Unsigned, start: int, size: int) -> int:
    """Fill `slot_ids`, `totals` and `amounts`, and return how many slots the node has."""
    low = job.slots
    high = 0
    for output in range(job.outputs):
        for at in range(LANE, size, LANES):
            slot = int(job.targets[unsigned_at(rows, start + at, 4) * job.outputs + output])
            work.amounts[output * size + at] = slot
            team_add(work.slot_map, slot, work.units[at])
            low = min(low, slot)
            high = max(high, slot)
    high = team_max(high)
    slots = 0
    for first in range(-team_max(-low), high + 1, LANES):
        slot = first + LANE
        total = work.slot_map[slot] if slot <= high else 0
        place = slots + running_sum(int(total != 0)) - int(total != 0)
        # An absent slot writes where the next present one will, which on a CPU saves a branch.
        if total != 0 or LANES == 1:
            work.slot_ids[place] = slot
            work.totals[place] = total
            work.carry[slot] = place
            work.slot_map[slot] = 0
        slots = last_lane(place + int(total != 0))
    if slots > job.outputs:
        for at in range(LANE, size * job.outputs, LANES):
            work.amounts[at] = work.carry[work.amounts[at]]
    return slots


def _summarize_classes(job: Job, work: Work, rows: Unsigned, start: int, size: int, unit: float) -> Summary:
    slots = _count_classes(job, work, rows, start, size)
    mass = 0
    terms = 0.0
    for slot in range(slots):
        mass += work.totals[slot]
        terms += term(job.criterion, work.totals[slot])
    if slots == job.outputs:
        return Summary(size, slots, mass, mass, terms, unit, 0.0, 0.0, 0.0)
    weight = mass // job.outputs
    if job.criterion == GINI:
        spread = float(weight) - terms / float(mass)
        impurity = spread / float(weight)
    else:
        spread = -worth(job.criterion, terms, mass, weight)
        impurity = spread * LOG2_E / float(mass)
    # Rounding may leave nothing of a very light class, but the node is still impure.
    return Summary(size, slots, mass, mass, terms, unit, spread if spread > 0.5 else 0.5, abs(impurity), 0.0)


def _read_values(job: Job, values: Ints, rows: Unsigned, start: int, size: int, output: int) -> Extent:
    low = INFINITY
    high = -INFINITY
    for at in range(LANE, size, LANES):
        value = job.targets[unsigned_at(rows, start + at, 4) * job.outputs + output]
        values[at] = float_bits(value)
        low = value if value < low else low
        high = value if value > high else high
    if LANES == 1:
        return Extent(low, high)
    return Extent(from_order_key(-team_max(-order_key(low))), from_order_key(team_max(order_key(high))))


def _median(values: Ints, units: Ints, size: int, mass: int, least: float) -> float:
    """Halve a range that holds the weighted median, snapping its ends to values, until they meet."""
    low = order_key(least)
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
        if 2 * weight >= mass:
            high = team_max(below)
        if 2 * weight <= mass:
            low = -team_max(-above)
        if low >= high:
            break
    return from_order_key(low) if low == high else from_order_key(low) / 2.0 + from_order_key(high) / 2.0


def _summarize_values(job: Job, work: Work, rows: Unsigned, start: int, size: int, unit: float) -> Summary:
    """Fill `totals` and `amounts`, and leave each output's prediction in `carry`."""
    mass = 0
    for at in range(LANE, size, LANES):
        mass += work.units[at]
    mass = team_sum(mass)
    widest = 0.0
    highest = 0.0
    centre = 0.0
    for output in range(job.outputs):
        extent = _read_values(job, past(work.amounts, output * size), rows, start, size, output)
        widest = extent.high - extent.low if extent.high - extent.low > widest else widest
        highest = extent.high if extent.high > highest else highest
        centre = extent.low
        if LANE == 0:
            work.slot_ids[output] = output
            work.carry[output] = float_bits(centre)
    meet()
    if widest == 0.0:
        return Summary(size, job.outputs, mass, 0, 0.0, unit, 0.0, 0.0, centre)

    # Values are shrunk to lie between 0 and 1, then stretched as far as their sum allows.
    shrink = safe_scale(-exponent_above(highest if job.criterion == POISSON else widest))
    stretch = power_of_two(SUM_BITS - bit_length(mass * job.outputs))
    fine = power_of_two(DEVIATION_BITS - bit_length(mass))
    total = 0
    terms = 0.0
    loss = 0.0
    for output in range(job.outputs):
        amounts = past(work.amounts, output * size)
        origin = 0.0 if job.criterion == POISSON else bits_float(work.carry[output])
        if job.criterion == ABSOLUTE_ERROR:
            origin = _median(amounts, work.units, size, mass, origin)
        own = 0
        residue = 0
        for at in range(LANE, size, LANES):
            value = (bits_float(amounts[at]) - origin) * shrink
            exact = float(work.units[at]) * value * stretch
            # Rounding before weighting makes a row of whole weight equal to so many copies of it.
            amount = work.units[at] * int(value * stretch + 0.5) if job.whole else int(exact + 0.5)
            if job.criterion == ABSOLUTE_ERROR:
                amount = work.units[at] * (int(value > 0.0) - int(value < 0.0))
            else:
                amount = max(amount, int(value > 0.0 and job.criterion == POISSON))
                residue += int((exact - float(amount)) * power_of_two(RESIDUE_BITS))
            work.keys[at] = float_bits(value)
            amounts[at] = amount
            own += amount
        own = team_sum(own)
        mean = (float(own) + float(team_sum(residue)) * power_of_two(-RESIDUE_BITS)) / (float(mass) * stretch)
        mean = 0.0 if job.criterion == ABSOLUTE_ERROR else mean
        lost = 0
        for at in range(LANE, size, LANES):
            lost += int(float(work.units[at]) * deviation(job.criterion, bits_float(work.keys[at]), mean) * fine)
        loss += float(team_sum(lost)) / fine
        centre = origin + mean / shrink
        total += own
        terms += term(job.criterion, own)
        if LANE == 0:
            work.totals[output] = own
            work.carry[output] = float_bits(centre)
    meet()
    impurity = loss / float(mass * job.outputs) / shrink
    spread = loss * stretch
    if job.criterion == SQUARED_ERROR:
        impurity /= shrink
        spread *= stretch
    elif job.criterion == ABSOLUTE_ERROR:
        spread = float(mass * job.outputs)
    return Summary(size, job.outputs, mass, total, terms, unit, spread if spread > 0.0 else 1e-30, impurity, centre)


def summarize(job: Job, work: Work, rows: Unsigned, start: int, size: int, tree: int) -> Summary:
    unit = _read_weights(job, work, rows, start, size, tree)
    if has_classes(job.criterion):
        return _summarize_classes(job, work, rows, start, size, unit)
    return _summarize_values(job, work, rows, start, size, unit)


def weight_of(job: Job, summary: Summary) -> float:
    return float(summary.mass) * summary.unit / float(job.outputs if has_classes(job.criterion) else 1)


def describe(job: Job, work: Work, summary: Summary, node: Ints) -> None:
    """Write a node's finished fields, straight after `summarize`. Its votes are class shares, or several outputs."""
    votes = 0
    if has_classes(job.criterion) or job.outputs > 1:
        votes = open_list(work.pool, work.stock, summary.slots, 2)
        for slot in range(LANE, summary.slots, LANES):
            vote = work.carry[slot]
            if has_classes(job.criterion):
                vote = float_bits(float(work.totals[slot] * job.outputs) / float(summary.mass))
            work.pool[votes + 1 + 2 * slot] = work.slot_ids[slot]
            work.pool[votes + 2 + 2 * slot] = vote
    if LANE == 0:
        node[NODE_VALUE] = float_bits(summary.value)
        node[NODE_VOTES] = votes
        node[NODE_ROWS] = summary.size
        node[NODE_WEIGHT] = float_bits(weight_of(job, summary))
        node[NODE_IMPURITY] = float_bits(summary.impurity)
