"""A node as its search sees it, in integers, and as the model describes it."""

from typing import NamedTuple

from gputrees.growth.constraints import within_bounds
from gputrees.growth.direct.impurity import has_classes
from gputrees.growth.direct.job import COPIES, Job, Work, open_list
from gputrees.growth.direct.packing import SUM_BITS
from gputrees.growth.direct.rows import Rows, target_word
from gputrees.growth.fields import NODE_IMPURITY, NODE_ROWS, NODE_VALUE, NODE_VOTES, NODE_WEIGHT
from gputrees.numerics.elementary import (
    bit_length,
    exponent_above,
    safe_scale,
)
from gputrees_backends.formulas import Ints, apart, bits_float, float_bits, past, unsigned_at
from gputrees_backends.formulas.team import (
    LANE,
    LANES,
    meet,
    team_max,
    uniform,
)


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


def read_weights(job: Job, work: Work, weights: Ints, size: int) -> float:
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


def targets_of(job: Job, work: Work, rows: Rows, start: int, size: int, output: int) -> Ints:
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
