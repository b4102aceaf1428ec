"""Summarises a node whose targets are classes."""

from gputrees.growth.direct.impurity import term, worth
from gputrees.growth.direct.job import COPIES, GINI, Job, Work
from gputrees.growth.direct.rows import Rows, Span
from gputrees.growth.direct.summary import Summary, join_copies, targets_of
from gputrees_backends.formulas import Ints, apart, past
from gputrees_backends.formulas.team import (
    LANE,
    LANES,
    last_lane,
    meet,
    running_sum,
    team_add,
    team_max,
)

LOG2_E = 1.4426950408889634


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
def _look_up(keys: Ints, size: int, table: Ints, is_identity: bool, target: Ints) -> None:
    for at in range(LANE, size if is_identity else 0, LANES):
        target[at] = keys[at]
    for at in range(LANE, 0 if is_identity else size, LANES):
        target[at] = table[keys[at]]


def _count_classes(job: Job, work: Work, rows: Rows, start: int, size: int) -> int:
    """Fill `slot_ids`, `totals` and `amounts`, and return how many slots the node has."""
    low = job.slots
    high = 0
    for output in range(job.outputs):
        classes = targets_of(job, work, rows, start, size, output)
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
        _look_up(past(rows.targets, start) if output == 0 else amounts, size, work.carry, slots == job.slots, amounts)
    return slots


def summarize_classes(job: Job, work: Work, rows: Rows, start: int, size: int, unit: float) -> Summary:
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
