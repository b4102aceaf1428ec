"""Finds the best place to cut a node's rows, in the order of their `codes`.

This serves every criterion; `packed_cuts` is faster where it applies.

Dense codes are summed into a histogram, and scattered ones are sorted; both give the same bits. Either way rows move to
the right side from the highest code down, so those with the lowest, often most of them, need no sorting. Ties go to the
lowest cut.
"""

from typing import NamedTuple

from gputrees.growth.direct.impurity import has_classes, term, uses_logs, worth, worth_by_squares
from gputrees.growth.direct.job import GINI, Job, Work
from gputrees.growth.direct.monotony import Bounds, keeps_to
from gputrees.growth.direct.sorting import onward, sort_keys
from gputrees.growth.direct.summary import Summary
from gputrees.numerics.elementary import INFINITY, from_order_key, order_key
from gputrees_backends.formulas import Ints, apart
from gputrees_backends.formulas.team import (
    LANE,
    LANES,
    accumulate,
    add_in_turn,
    last_lane,
    meet,
    team_add,
    team_max,
)

LOW_HALF = 2**32 - 1
EXACT_SQUARES = 2**26  # below this mass, sums of squares are exact as floats
# What a bin costs besides its slots, and what a sorted row costs, in additions to one slot.
BIN_COST = 3
ROW_COST = 4


class Cut(NamedTuple):
    gain: float  # -INFINITY if no cut is allowed
    left: int  # the last code on the left
    right: int  # the first on the right
    right_mass: int


class Leader(NamedTuple):
    """A lane's best cut so far, after `step`."""

    score: float
    step: int
    mass: int


def _score(job: Job, node: Summary, left_terms: float, right_terms: float, total: int, mass: int) -> float:
    if not uses_logs(job.criterion):
        return worth_by_squares(left_terms, node.mass - mass, right_terms, mass)
    left = worth(job.criterion, left_terms, node.total - total, node.mass - mass)
    return left + worth(job.criterion, right_terms, total, mass)


def unsplit_worth(job: Job, node: Summary) -> float:
    return worth(job.criterion, node.terms, node.total, node.mass)


def _agree(score: float, step: int, mass: int) -> Leader:
    """Return the best of the lanes' cuts."""
    if LANES == 1:
        return Leader(score, step, mass)
    top = from_order_key(team_max(order_key(score)))
    last = team_max(step if score == top else -1)
    return Leader(top, last, team_max(mass if score == top and step == last else 0))


def _clear_carry(work: Work, slots: int) -> None:
    meet()
    for slot in range(LANE, slots, LANES):
        work.carry[slot] = 0


def _fill_histogram(job: Job, work: Work, node: Summary, high: int, width: int) -> None:
    """A bin has the node's slots, then a weight unless those are classes, then a count if leaves have a least size."""
    cells = work.cells
    for output in range(job.outputs):
        first = output * node.size
        if has_classes(job.criterion):
            for at in range(LANE, node.size, LANES):
                team_add(cells, (high - work.codes[at]) * width + work.amounts[first + at], work.units[at])
        else:
            for at in range(LANE, node.size, LANES):
                cell = (high - work.codes[at]) * width
                team_add(cells, cell + output, work.amounts[first + at])
                if output == 0:
                    team_add(cells, cell + node.slots, work.units[at])
    if job.least_leaf_rows > 1:
        for at in range(LANE, node.size, LANES):
            team_add(cells, (high - work.codes[at]) * width + width - 1, 1)
    meet()


def _cut_histogram(
    job: Job, work: Work, node: Summary, least_mass: int, bounds: Bounds, high: int, span: int, width: int
) -> Cut:
    _fill_histogram(job, work, node, high, width)
    _clear_carry(work, node.slots)
    cells = work.cells
    best_score = -INFINITY
    best_step = 0
    best_mass = 0
    mass = 0
    count = 0
    for first in range(0, span, LANES):
        step = first + LANE
        inside = step < span
        cell = step * width
        left_terms = 0.0
        right_terms = 0.0
        total = 0
        right = 0
        for slot in range(node.slots):
            right = accumulate(work.carry, slot, cells[cell + slot] if inside else 0)
            total += right
            left_terms += term(job.criterion, work.totals[slot] - right)
            right_terms += term(job.criterion, right)
        mass = total if has_classes(job.criterion) else onward(mass, cells[cell + node.slots] if inside else 0)
        allowed = inside & (min(mass, node.mass - mass) >= least_mass)
        if job.least_leaf_rows > 1:
            count = onward(count, cells[cell + width - 1] if inside else 0)
            allowed &= min(count, node.size - count) >= job.least_leaf_rows
        if job.monotonic:
            allowed &= keeps_to(bounds, work, node, right, mass)
        if inside:
            work.keys[step] = mass
        score = _score(job, node, left_terms, right_terms, total, mass)
        better = allowed & (score >= best_score)
        best_score = score if better else best_score
        best_step = step if better else best_step
        best_mass = mass if better else best_mass
    meet()
    for cell in range(LANE, (span + 1) * width, LANES):
        cells[cell] = 0
    best = _agree(best_score, best_step, best_mass)
    # An empty bin ties with the one before it, so the best step is the last before a full bin.
    opening = best.step
    while opening > 0 and work.keys[opening - 1] == best.mass:
        opening -= 1
    meet()
    return Cut(best.score - unsplit_worth(job, node), high - best.step - 1, high - opening, best.mass)


@apart
def list_rows_above_lowest(codes: Ints, size: int, high: int, span: int, keys: Ints) -> int:
    """Give each such row a key: how far its code lies below `high`, then its place. Return their number."""
    count = 0
    for first in range(0, size, LANES):
        at = first + LANE
        step = high - codes[at] if at < size else span
        count = onward(count, int(step < span))
        # On a CPU, a key that is not wanted is overwritten by the next.
        if step < span or LANES == 1:
            keys[count - int(step < span)] = (step << 32) | at
    return last_lane(count)


def _moves_by_row(job: Job, node: Summary) -> bool:
    """Tell whether a cut's score follows from the last one's, without a look at every slot."""
    by_row = job.outputs == 1 and not uses_logs(job.criterion) and (job.criterion != GINI or node.mass < EXACT_SQUARES)
    return by_row and not job.monotonic


def cut_sorted(
    job: Job, work: Work, node: Summary, least_mass: int, bounds: Bounds, keys: Ints, count: int, high: int, span: int
) -> Cut:
    """`keys` are those of `list_rows_above_lowest`, in order."""
    by_row = _moves_by_row(job, node)
    if LANE == 0:
        keys[count] = span << 32
    _clear_carry(work, node.slots)
    best_score = -INFINITY
    best_step = 0
    best_mass = 0
    mass = 0
    total = 0
    squares = 0
    products = 0
    meet()
    stop = min(count, node.size - job.least_leaf_rows)
    for first in range(0, stop, LANES):
        inside = first + LANE < stop
        step = first + LANE if inside else first
        at = keys[step] & LOW_HALF
        units = work.units[at] if inside else 0
        amount = work.amounts[at]
        right = 0
        if by_row and job.criterion == GINI:
            # One class changes, so the sums of squares follow in a step, however many classes there are.
            before = add_in_turn(work.carry, amount, units)
            squares = onward(squares, units * (2 * before + units))
            products = onward(products, units * work.totals[amount])
            mass = onward(mass, units)
            score = worth_by_squares(node.terms + float(squares - 2 * products), node.mass - mass, float(squares), mass)
        elif by_row:
            total = onward(total, amount if inside else 0)
            mass = onward(mass, units)
            left = float(node.total - total)
            score = worth_by_squares(left * left, node.mass - mass, float(total) * float(total), mass)
        else:
            left_terms = 0.0
            right_terms = 0.0
            total = 0
            output = 0
            for slot in range(node.slots):
                if has_classes(job.criterion):
                    added = units if work.amounts[min(output, job.outputs - 1) * node.size + at] == slot else 0
                    output += int(added != 0)
                else:
                    added = work.amounts[slot * node.size + at] if inside else 0
                right = accumulate(work.carry, slot, added)
                total += right
                left_terms += term(job.criterion, work.totals[slot] - right)
                right_terms += term(job.criterion, right)
            mass = total if has_classes(job.criterion) else onward(mass, units)
            score = _score(job, node, left_terms, right_terms, total, mass)
        allowed = (keys[step] ^ keys[step + 1] > LOW_HALF) & (step + 1 >= job.least_leaf_rows)
        if job.monotonic:
            allowed &= keeps_to(bounds, work, node, right, mass)
        better = inside & allowed & (min(mass, node.mass - mass) >= least_mass) & (score >= best_score)
        best_score = score if better else best_score
        best_step = step if better else best_step
        best_mass = mass if better else best_mass
    best = _agree(best_score, best_step, best_mass)
    cut = Cut(
        best.score - unsplit_worth(job, node),
        high - (keys[best.step + 1] >> 32),
        high - (keys[best.step] >> 32),
        best.mass,
    )
    meet()
    return cut


@apart
def best_cut(job: Job, work: Work, node: Summary, least_mass: int, bounds: Bounds, low: int, high: int) -> Cut:
    """`low` and `high` are the least and the greatest of the codes, and differ."""
    span = high - low
    width = node.slots + int(not has_classes(job.criterion)) + int(job.least_leaf_rows > 1)
    row_cost = ROW_COST if _moves_by_row(job, node) else ROW_COST + width
    if span * (width + BIN_COST) < node.size * row_cost and span < node.size and (span + 1) * width <= job.cell_words:
        return _cut_histogram(job, work, node, least_mass, bounds, high, span, width)
    count = list_rows_above_lowest(work.codes, node.size, high, span, work.keys)
    keys = sort_keys(work, count, span)
    return cut_sorted(job, work, node, least_mass, bounds, keys, count, high, span)
