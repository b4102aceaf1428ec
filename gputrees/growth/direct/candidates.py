"""Puts a node's rows in the orders in which one feature may cut them, by rewriting their `codes`.

A feature may have several orders, or *trials*: missing rows last and then first; categories ranked by one slot and then
by another. A random split is an order with only two places.
"""

from typing import NamedTuple

from gputrees.growth.direct.impurity import has_classes
from gputrees.growth.direct.job import Job, Work
from gputrees.growth.direct.rows import ABOVE_ALL, Span
from gputrees.growth.direct.sorting import onward
from gputrees.growth.direct.summary import Summary
from gputrees.growth.thresholds import Threshold, threshold_at_random
from gputrees.numerics.elementary import INFINITY, from_order_key, order_key
from gputrees.numerics.hashing import derive
from gputrees_backends.formulas import Floats, Ints, apart
from gputrees_backends.formulas.team import LANE, LANES, add_in_turn, last_lane, meet, team_add, team_max, team_sum

MOST_RANKED = 64  # more categories than this are not ranked one by one, but put in RANK_LEVELS levels
RANK_LEVELS = 256
MOST_TRIALS = 4  # of a categorical feature: one for each of the heaviest classes, or of the first outputs


class Order(NamedTuple):
    low: int
    high: int  # the same as `low` if the order cannot cut
    trials: int
    present: int  # categories
    bound: int  # of a random threshold
    threshold: float


@apart
def order_numbers(
    job: Job, work: Work, size: int, seen: Span, column: Ints, edges: Floats, share: float, trial: int
) -> Order:
    low = seen.low
    high = seen.high
    if low == 0:
        low = ABOVE_ALL
        for at in range(LANE, size, LANES):
            low = min(low, work.codes[at] if work.codes[at] > 0 else ABOVE_ALL)
        low = -team_max(-low)
    drawn = Threshold(0, INFINITY)
    if job.at_random and low < high:
        drawn = threshold_at_random(column, edges, low, high, share)
        for at in range(LANE, size, LANES):
            work.codes[at] = int(work.codes[at] > 0) + int(work.codes[at] > drawn.bound)
        low = 1
        high = 2
    if seen.low > 0:
        return Order(low, high, 1, 0, drawn.bound, drawn.value)
    missing = high + 1 if trial == 0 else low - 1
    for at in range(LANE, size, LANES):
        work.codes[at] = work.codes[at] if work.codes[at] > 0 else missing
    return Order(min(low, missing), max(high, missing), 2 if low < high else 1, 0, drawn.bound, drawn.value)


def _slot_to_rank_by(job: Job, work: Work, slots: int, trial: int) -> int:
    if not has_classes(job.criterion):
        return trial
    chosen = -1
    for _ in range(trial + 1):
        last = chosen
        chosen = -1
        for slot in range(slots):
            total = work.totals[slot]
            is_lighter = last < 0 or total < work.totals[last] or (total == work.totals[last] and slot > last)
            if is_lighter and (chosen < 0 or total > work.totals[chosen]):
                chosen = slot
    return chosen


def _sum_categories(job: Job, work: Work, size: int, slot: int) -> int:
    """Add up each category's weight and its amount in `slot`, list those `present`, and return their number."""
    present = 0
    for first in range(0, size, LANES):
        inside = first + LANE < size
        at = first + LANE if inside else first
        code = work.codes[at]
        units = work.units[at] if inside else 0
        amount = 0
        if has_classes(job.criterion):
            for output in range(job.outputs):
                amount += units if work.amounts[output * size + at] == slot else 0
        elif inside:
            amount = work.amounts[slot * size + at]
        team_add(work.category_sums, 2 * code + 1, amount)
        before = add_in_turn(work.category_sums, 2 * code, units)
        present = onward(present, int(before == 0))
        if before == 0 or (LANES == 1 and present <= job.most_categories):
            work.present[present - int(before == 0)] = code
    return last_lane(present)


def _place_categories(job: Job, work: Work, present: int, seen: Span, key: int) -> Span:
    """Give each category a place by its mean. Equal means share one, unless all are equal."""
    sums = work.category_sums
    low = order_key(INFINITY)
    high = -low
    for at in range(LANE, present, LANES):
        code = work.present[at]
        work.keys[at] = order_key(float(sums[2 * code + 1]) / float(sums[2 * code]))
        low = min(low, work.keys[at])
        high = max(high, work.keys[at])
    least = from_order_key(-team_max(-low))
    width = from_order_key(team_max(high)) - least
    low = ABOVE_ALL
    high = 0
    for at in range(LANE, present, LANES):
        code = work.present[at]
        place = 0
        if job.at_random:
            place = int(code == seen.high or (code != seen.low and derive(key, code) < 0))
        elif width == 0.0:
            place = code
        elif present > MOST_RANKED:
            place = int((from_order_key(work.keys[at]) - least) / width * float(RANK_LEVELS - 1))
        else:
            for other in range(present):
                place += int(work.keys[other] < work.keys[at])
        work.places[at] = place
        sums[2 * code] = place
        low = min(low, place)
        high = max(high, place)
    return Span(-team_max(-low), team_max(high))


@apart
def share_by_luck(work: Work, node: Summary) -> float:
    """Return how much of the impurity categories explain on noise: a heavy row decides its category's mean alone."""
    for at in range(LANE, node.size, LANES):
        team_add(work.category_sums, 2 * work.codes[at], work.units[at])
    meet()
    lucky = 0
    weight = 0
    for at in range(LANE, node.size, LANES):
        units = float(work.units[at])
        lucky += int(units * (units / float(work.category_sums[2 * work.codes[at]])))
        weight += work.units[at]
    meet()
    for at in range(LANE, node.size, LANES):
        work.category_sums[2 * work.codes[at]] = 0
    meet()
    return float(team_sum(lucky)) / float(team_sum(weight))


@apart
def order_categories(job: Job, work: Work, node: Summary, seen: Span, key: int, trial: int) -> Order:
    present = _sum_categories(job, work, node.size, _slot_to_rank_by(job, work, node.slots, trial))
    places = _place_categories(job, work, present, seen, key)
    for at in range(LANE, node.size, LANES):
        work.codes[at] = work.category_sums[2 * work.codes[at]]
    meet()
    for at in range(LANE, present, LANES):
        work.category_sums[2 * work.present[at]] = 0
        work.category_sums[2 * work.present[at] + 1] = 0
    meet()
    one_order = job.at_random or present == 2 or (has_classes(job.criterion) and node.slots == 2)
    return Order(places.low, places.high, 1 if one_order else min(node.slots, MOST_TRIALS), present, 0, 0.0)


def list_members(work: Work, present: int, last_left: int, take_left: bool) -> int:
    """List one side's categories in `members`, and return their number."""
    count = 0
    for first in range(0, present, LANES):
        taken = first + LANE < present and (work.places[first + LANE] <= last_left) == take_left
        count = onward(count, int(taken))
        if taken:
            work.members[count - 1] = work.present[first + LANE]
    return last_lane(count)
