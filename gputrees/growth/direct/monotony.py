"""Formulas that hold a classic tree's cuts to monotonic constraints. A side's value is its mean in the last slot."""

from typing import NamedTuple

from gputrees.growth.direct.impurity import has_classes
from gputrees.growth.direct.job import ABSOLUTE_ERROR, Job, Work
from gputrees.growth.direct.summary import Summary
from gputrees.growth.fields import HIGH, LOW
from gputrees.numerics.elementary import INFINITY
from gputrees_backends.formulas import Ints, bits_float
from gputrees_backends.formulas.team import LANE, LANES, team_sum


class Bounds(NamedTuple):
    """On the two sides' amounts for each unit of mass."""

    direction: float
    low: float
    high: float


def _mean(work: Work, summary: Summary) -> float:
    return float(work.totals[summary.slots - 1]) / float(summary.mass)


def bounds_of(job: Job, work: Work, summary: Summary, node: Ints, feature: int) -> Bounds:
    direction = float(job.directions[feature])
    # As in scikit-learn, other features cut freely and their sides are clipped. Signs do not tell a side's median.
    if direction == 0.0 or job.criterion == ABSOLUTE_ERROR:
        return Bounds(direction, -INFINITY, INFINITY)
    if has_classes(job.criterion):
        return Bounds(direction, bits_float(node[LOW]), bits_float(node[HIGH]))
    low = (bits_float(node[LOW]) - summary.value) / summary.per_amount
    high = (bits_float(node[HIGH]) - summary.value) / summary.per_amount
    return Bounds(direction, _mean(work, summary) + low, _mean(work, summary) + high)


def keeps_to(bounds: Bounds, work: Work, summary: Summary, right_amount: int, right_mass: int) -> bool:
    left = float(work.totals[summary.slots - 1] - right_amount) / float(summary.mass - right_mass)
    right = float(right_amount) / float(right_mass)
    inside = (left >= bounds.low) & (left <= bounds.high) & (right >= bounds.low) & (right <= bounds.high)
    return inside & (bounds.direction * (right - left) >= 0.0)


def middle_of(job: Job, work: Work, summary: Summary, last_left: int, right_mass: int) -> float:
    """Return the value halfway between those of a cut's sides."""
    amount = 0
    for at in range(LANE, summary.size, LANES):
        own = work.units[at] * work.amounts[at] if has_classes(job.criterion) else work.amounts[at]
        amount += own if work.codes[at] > last_left else 0
    amount = team_sum(amount)
    left = float(work.totals[summary.slots - 1] - amount) / float(summary.mass - right_mass)
    middle = (left + float(amount) / float(right_mass)) / 2.0
    if has_classes(job.criterion):
        return middle
    return (
        summary.value + (0.0 if job.criterion == ABSOLUTE_ERROR else middle - _mean(work, summary)) * summary.per_amount
    )
