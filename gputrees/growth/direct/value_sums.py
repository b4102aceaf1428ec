"""Summarises a node whose targets are values.

Each node has its own origin and power-of-two scales, so a huge target or weight costs precision only where it is.
"""

from typing import NamedTuple

from gputrees.growth.direct.impurity import deviation, term
from gputrees.growth.direct.job import ABSOLUTE_ERROR, POISSON, SQUARED_ERROR, Job, Work
from gputrees.growth.direct.packing import packing_of
from gputrees.growth.direct.rows import Rows
from gputrees.growth.direct.summary import Summary, targets_of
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
from gputrees_backends.formulas import Ints, apart, bits_float, float_bits, past
from gputrees_backends.formulas.team import (
    LANE,
    LANES,
    meet,
    team_max,
    team_sum,
)

RESIDUE_BITS = 30
DEVIATION_BITS = 56


class Extent(NamedTuple):
    low: float
    high: float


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


def summarize_values(job: Job, work: Work, rows: Rows, start: int, size: int, unit: float) -> Summary:
    """Fill `totals` and `amounts`, and leave each output's prediction in `centres`."""
    mass = 0
    for at in range(LANE, size, LANES):
        mass += work.units[at]
    mass = team_sum(mass)
    widest = 0.0
    highest = 0.0
    centre = 0.0
    for output in range(job.outputs):
        values = targets_of(job, work, rows, start, size, output)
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
