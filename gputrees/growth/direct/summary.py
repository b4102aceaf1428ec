"""Reads a node's rows into a team's arrays, as integers, and describes the node.

Each node has its own origin and power-of-two scales, so a huge target or weight costs precision only where it is.
"""

from typing import NamedTuple

from gputrees.growth.constraints import within_bounds
from gputrees.growth.direct.impurity import deviation, has_classes, term, worth
from gputrees.growth.direct.job import ABSOLUTE_ERROR, COPIES, GINI, POISSON, SQUARED_ERROR, Job, Work, open_list
from gputrees.growth.direct.packing import SUM_BITS, packing_of
from gputrees.growth.direct.rows import Rows, Span, target_word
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
from gputrees.numerics.quantiles import weighted_quantile
from gputrees_backends.formulas import Ints, apart, bits_float, float_bits, past, unsigned_at
from gputrees_backends.formulas.team import (
    LANE,
    LANES,
    last_lane,
    meet,
    running_sum,
    team_add,
    team_max,
    team_sum,
    uniform,
)

RESIDUE_BITS = 30
DEVIATION_BITS = 56
LOG2_E = 1.4426950408889634


@uniform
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
    per_amount: float  # the rise in that value if the amounts rise by one for each unit of mass


class Extent(NamedTuple):
    low: float
    high: float


def _read_weights(job: Job, work: Work, weights: Ints, size: int) -> float:
    """Fill `units`, unless they are the weights themselves, and return the weight of one."""
    if job.whole:
        return 1.0
    heaviest = 0
    for at in range(LANE, size, LANES):
        heaviest = max(heaviest, weights[at])
    scale = safe_scale(SUM_BITS - 1 - exponent_above(bits_float(team_max(heaviest))) - bit_length(size * job.outputs))
    for at in range(LANE, size, LANES):
        work.units[at] = max(1, int(bits_float(weights[at]) * scale + 0.5))
    return 1.0 / scale


def _targets_of(job: Job, work: Work, rows: Rows, start: int, size: int, output: int) -> Ints:
    """Return an output's slots, or the bits of its values."""
    if output == 0:
        return past(rows.targets, start)
    targets = past(work.amounts, output * size)
    for at in range(LANE, size, LANES):
        index = unsigned_at(rows.numbers, start + at, 4) * job.outputs + output
        targets[at] = target_word(job.targets, index, has_classes(job.criterion))
    return targets


@apart
def join_copies(cells: Ints, count: int) -> None:
    """Add the other COPIES of a histogram to the first, and clear them."""
    meet()
    for copy in range(1, COPIES):
        other = past(cells, copy * count)
        for cell in range(LANE, count, LANES):
            cells[cell] += other[cell]
            other[cell] = 0
    meet()


@apart
def _add_classes(classes: Ints, units: Ints, size: int, slots: int, slot_map: Ints) -> Span:
    """Return a span that holds the slots which were added to."""
    if slots == 2:
        mass = 0
        second = 0
        for at in range(LANE, size, LANES):
            mass += units[at]
            second += units[at] & -classes[at]
        team_add(slot_map, 0, mass - second)
        team_add(slot_map, 1, second)
    elif size > COPIES * slots:
        for at in range(LANE, size, LANES):
            team_add(slot_map, (at & (COPIES - 1)) * slots + classes[at], units[at])
        join_copies(slot_map, slots)
    else:
        low = slots
        high = 0
        for at in range(LANE, size, LANES):
            team_add(slot_map, classes[at], units[at])
            low = min(low, classes[at])
            high = max(high, classes[at])
        return Span(-team_max(-low), team_max(high))
    meet()
    return Span(0, slots - 1)


@apart
def _look_up(keys: Ints, size: int, table: Ints, target: Ints) -> None:
    for at in range(LANE, size, LANES):
        target[at] = table[keys[at]]


def _count_classes(job: Job, work: Work, rows: Rows, start: int, size: int) -> int:
    """Fill `slot_ids`, `totals` and `amounts`, and return how many slots the node has."""
    low = job.slots
    high = 0
    for output in range(job.outputs):
        classes = _targets_of(job, work, rows, start, size, output)
        seen = _add_classes(classes, work.units, size, job.slots, work.slot_map)
        low = min(low, seen.low)
        high = max(high, seen.high)
    slots = 0
    for first in range(low, high + 1, LANES):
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
    for output in range(job.outputs if slots > job.outputs else 0):
        amounts = past(work.amounts, output * size)
        _look_up(past(rows.targets, start) if output == 0 else amounts, size, work.carry, amounts)
    return slots


def _summarize_classes(job: Job, work: Work, rows: Rows, start: int, size: int, unit: float) -> Summary:
    slots = _count_classes(job, work, rows, start, size)
    mass = 0
    terms = 0.0
    for slot in range(slots):
        mass += work.totals[slot]
        terms += term(job.criterion, work.totals[slot])
    if slots == job.outputs:
        return Summary(size, slots, mass, mass, terms, unit, 0.0, 0.0, 0.0, 0.0)
    weight = mass // job.outputs
    if job.criterion == GINI:
        spread = float(weight) - terms / float(mass)
        impurity = spread / float(weight)
    else:
        spread = -worth(job.criterion, terms, mass, weight)
        impurity = spread * LOG2_E / float(mass)
    # Rounding may leave nothing of a very light class, but the node is still impure.
    return Summary(size, slots, mass, mass, terms, unit, spread if spread > 0.5 else 0.5, abs(impurity), 0.0, 1.0)


def _extent(values: Ints, size: int) -> Extent:
    low = INFINITY
    high = -INFINITY
    for at in range(LANE, size, LANES):
        value = bits_float(values[at])
        low = value if value < low else low
        high = value if value > high else high
    if LANES == 1:
        return Extent(low, high)
    return Extent(from_order_key(-team_max(-order_key(low))), from_order_key(team_max(order_key(high))))


class Scale(NamedTuple):
    origin: float
    shrink: float  # brings a value's distance from the origin below one
    stretch: float  # from that to an amount
    fine: float  # from a shrunk loss to an integer


class Sums(NamedTuple):
    total: int  # of the amounts
    mean: float  # shrunk
    loss: int


def _quantize_by(
    criterion: int,
    whole: bool,
    scale: Scale,
    values: Ints,
    units: Ints,
    size: int,
    mass: int,
    shrunk: Ints,
    amounts: Ints,
) -> Sums:
    total = 0
    residue = 0
    for at in range(LANE, size, LANES):
        value = (bits_float(values[at]) - scale.origin) * scale.shrink
        exact = float(units[at]) * value * scale.stretch
        # Rounding before weighting makes a row of whole weight equal to so many copies of it.
        amount = units[at] * int(value * scale.stretch + 0.5) if whole else int(exact + 0.5)
        if criterion == ABSOLUTE_ERROR:
            amount = units[at] * (int(value > 0.0) - int(value < 0.0))
        else:
            amount = max(amount, 1) if criterion == POISSON and value > 0.0 else amount
            residue += int((exact - float(amount)) * power_of_two(RESIDUE_BITS))
        shrunk[at] = float_bits(value)
        amounts[at] = amount
        total += amount
    total = team_sum(total)
    mean = (float(total) + float(team_sum(residue)) * power_of_two(-RESIDUE_BITS)) / (float(mass) * scale.stretch)
    mean = 0.0 if criterion == ABSOLUTE_ERROR else mean
    loss = 0
    for at in range(LANE, size, LANES):
        loss += int(float(units[at]) * deviation(criterion, bits_float(shrunk[at]), mean) * scale.fine)
    return Sums(total, mean, team_sum(loss))


@apart
def _quantize(
    criterion: int,
    whole: bool,
    scale: Scale,
    values: Ints,
    units: Ints,
    size: int,
    mass: int,
    shrunk: Ints,
    amounts: Ints,
) -> Sums:
    if criterion == SQUARED_ERROR and whole:  # the usual case gets loops of its own
        return _quantize_by(SQUARED_ERROR, True, scale, values, units, size, mass, shrunk, amounts)
    return _quantize_by(criterion, whole, scale, values, units, size, mass, shrunk, amounts)


def _summarize_values(job: Job, work: Work, rows: Rows, start: int, size: int, unit: float) -> Summary:
    """Fill `totals` and `amounts`, and leave each output's prediction in `centres`."""
    mass = 0
    for at in range(LANE, size, LANES):
        mass += work.units[at]
    mass = team_sum(mass)
    widest = 0.0
    highest = 0.0
    centre = 0.0
    for output in range(job.outputs):
        values = _targets_of(job, work, rows, start, size, output)
        extent = _extent(values, size)
        widest = extent.high - extent.low if extent.high - extent.low > widest else widest
        highest = extent.high if extent.high > highest else highest
        centre = extent.low
        if LANE == 0:
            work.slot_ids[output] = output
            work.centres[output] = float_bits(centre)
    meet()
    if widest == 0.0:
        return Summary(size, job.outputs, mass, 0, 0.0, unit, 0.0, 0.0, centre, 0.0)

    # Values are shrunk to lie between 0 and 1, then stretched as far as their sum allows.
    shrink = safe_scale(-exponent_above(highest if job.criterion == POISSON else widest))
    stretch = power_of_two(packing_of(job, size, mass, 1).amount_bits - bit_length(mass * job.outputs))
    fine = power_of_two(DEVIATION_BITS - bit_length(mass))
    total = 0
    terms = 0.0
    loss = 0.0
    for output in range(job.outputs):
        amounts = past(work.amounts, output * size)
        values = past(rows.targets, start) if output == 0 else amounts
        origin = 0.0 if job.criterion == POISSON else bits_float(work.centres[output])
        if job.criterion == ABSOLUTE_ERROR:
            origin = weighted_quantile(values, work.units, size, mass)
        scale = Scale(origin, shrink, stretch, fine)
        sums = _quantize(job.criterion, job.whole, scale, values, work.units, size, mass, work.keys, amounts)
        loss += float(sums.loss) / fine
        centre = origin + sums.mean / shrink
        total += sums.total
        terms += term(job.criterion, sums.total)
        if LANE == 0:
            work.totals[output] = sums.total
            work.centres[output] = float_bits(centre)
    meet()
    impurity = loss / float(mass * job.outputs) / shrink
    spread = loss * stretch
    if job.criterion == SQUARED_ERROR:
        impurity /= shrink
        spread *= stretch
    elif job.criterion == ABSOLUTE_ERROR:
        spread = float(mass * job.outputs)
    spread = spread if spread > 0.0 else 1e-30
    return Summary(size, job.outputs, mass, total, terms, unit, spread, impurity, centre, 1.0 / stretch / shrink)


def summarize(job: Job, work: Work, rows: Rows, start: int, size: int) -> Summary:
    unit = _read_weights(job, work, past(rows.weights, start), size)
    if has_classes(job.criterion):
        return _summarize_classes(job, work, rows, start, size, unit)
    return _summarize_values(job, work, rows, start, size, unit)


def weight_of(job: Job, summary: Summary) -> float:
    return float(summary.mass) * summary.unit / float(job.outputs if has_classes(job.criterion) else 1)


def describe(job: Job, summary: Summary, node: Ints) -> None:
    if LANE == 0:
        node[NODE_VALUE] = float_bits(within_bounds(node, summary.value))
        node[NODE_ROWS] = summary.size
        node[NODE_WEIGHT] = float_bits(weight_of(job, summary))
        node[NODE_IMPURITY] = float_bits(summary.impurity)


def list_votes(job: Job, work: Work, summary: Summary, node: Ints) -> None:
    """Give a node its class shares, or its predictions of several outputs."""
    if not has_classes(job.criterion) and job.outputs == 1:
        return
    count = summary.slots
    second = 0.0
    if job.monotonic:  # a bound may give a share to the class that the node lacks
        count = job.slots
        second = float(work.totals[summary.slots - 1] * work.slot_ids[summary.slots - 1]) / float(summary.mass)
        second = within_bounds(node, second)
    votes = open_list(job, work, count, 2)
    for slot in range(LANE, count if votes > 0 else 0, LANES):
        vote = work.centres[slot]
        if has_classes(job.criterion) and not job.monotonic:
            vote = float_bits(float(work.totals[slot] * job.outputs) / float(summary.mass))
        if job.monotonic:
            vote = float_bits(second if slot == 1 else 1.0 - second)
        job.pool[votes + 1 + 2 * slot] = slot if job.monotonic else work.slot_ids[slot]
        job.pool[votes + 2 + 2 * slot] = vote
    if LANE == 0:
        node[NODE_VOTES] = votes
