"""Visits the nodes of a level: describes each one and finds its best split.

A node draws its features in a random order. It tries `features_drawn` of them, and draws on while all so far were
constant. The highest merit wins, and ties go to the feature drawn first.
"""

from typing import NamedTuple

from gputrees.growth.direct.candidates import list_members, order_categories, order_numbers, read_codes
from gputrees.growth.direct.cuts import best_cut
from gputrees.growth.direct.impurity import worth
from gputrees.growth.direct.job import ABSOLUTE_ERROR, ROW_ARRAYS, Job, Work, lay_out, open_list, scratch_words
from gputrees.growth.direct.sorting import sort_keys
from gputrees.growth.direct.summary import Summary, describe, summarize, weight_of
from gputrees.growth.fields import KEY, NODE_WEIGHT, THRESHOLD
from gputrees.growth.sampling import FOR_FEATURES, FOR_THRESHOLDS
from gputrees.growth.thresholds import Threshold, threshold_between, threshold_of_missing
from gputrees.model.trees import LEAST_GAIN
from gputrees.numerics.elementary import INFINITY, clamp
from gputrees.numerics.hashing import derive
from gputrees_backends.formulas import Ints, IntTable, Unsigned, bits_float, float_bits, past
from gputrees_backends.formulas.team import LANE, LANES, meet
from gputrees_backends.layout import (
    BIN,
    BOUND,
    CATEGORICAL,
    COLUMN_FIELDS,
    END,
    FEATURE,
    GAIN,
    MISSING_LEFT,
    NEXT_BIN,
    NODE_FIELDS,
    START,
    TREE,
)

# The fields in which one part of a large node's search reports how its split compares.
MERIT = BIN
DRAW = NEXT_BIN
FIRST_VARIED = TREE

NEVER = 2**62
# A split that removes this share of the impurity cannot be bettered, beyond rounding, and ends the search.
PERFECT = 1.0 - 1e-10
# On noise, each category beyond the first explains about one row's share of the impurity. The choice of a threshold is
# not charged for, so neither are this many categories.
FREE_CATEGORIES = 2


class Choice(NamedTuple):
    merit: float  # the share less any charge; -INFINITY if there is no split
    share: float  # of the node's impurity that it removes
    feature: int
    draw: int
    left: int  # the last code on the left; for categories, how many are listed
    right: int  # the first code on the right; 0 if only missing rows go right; -1 if the threshold is drawn
    threshold: float
    missing_left: int


def _search(
    job: Job,
    work: Work,
    rows: Unsigned,
    node: Ints,
    summary: Summary,
    tree_weight: float,
    part: int,
    parts: int,
    report: Ints,
) -> None:
    least = (
        clamp(job.least_leaf_share * tree_weight / weight_of(job, summary), 0.0, 1.0) * float(summary.mass) * PERFECT
    )
    least_mass = int(least) + int(float(int(least)) < least)
    unsplit = worth(job.criterion, summary.terms, summary.total, summary.mass)
    bits = derive(node[KEY], FOR_FEATURES)
    chosen = node[TREE] * job.order_count + ((bits & 0xFFFFFF) * job.order_count >> 24)
    features = past(job.orders, chosen * job.order_length)
    offset = ((bits >> 32) & 0xFFFFFFFF) * job.order_length >> 32

    best = Choice(-INFINITY, 0.0, 0, NEVER, 0, 0, 0.0, 0)
    first_varied = NEVER
    draw = part
    trial = 0
    while draw < (job.order_length if first_varied == NEVER else job.features_drawn) or trial > 0:
        feature = features[offset + draw - (job.order_length if offset + draw >= job.order_length else 0)]
        seen = read_codes(job, work, rows, node[START], summary.size, feature)
        if seen.low == seen.high:
            draw += parts
            continue
        first_varied = min(first_varied, draw)
        column = past(job.columns, feature * COLUMN_FIELDS)
        key = derive(derive(node[KEY], FOR_THRESHOLDS), draw) if job.at_random else 0
        if column[CATEGORICAL] != 0:
            order = order_categories(job, work, summary, seen, key, trial)
        else:
            edges = past(job.edges, feature * job.edge_step)
            order = order_numbers(job, work, summary.size, seen, column, edges, key, trial)
        cut = best_cut(job, work, summary, least_mass, order.low, order.high)
        share = clamp((cut.score - unsplit) / summary.spread, 0.0, 1.0)
        merit = share if share < PERFECT else 1.0
        if order.present > FREE_CATEGORIES and not job.at_random:
            merit -= float(order.present - FREE_CATEGORIES) / float(summary.size - 1)
        if cut.score > -INFINITY and merit > best.merit:
            left_is_heavier = 2 * cut.right_mass < summary.mass
            if column[CATEGORICAL] != 0:
                # The lighter side is listed, so that categories which the node lacks follow the heavier.
                listed = list_members(work, order.present, cut.left, not left_is_heavier)
                best = Choice(merit, share, feature, draw, listed, 0, 0.0, 0)
            else:
                missing_left = trial if seen.low == 0 else int(left_is_heavier)
                if seen.low == 0 and trial == 0 and cut.right == order.high:
                    best = Choice(merit, share, feature, draw, 0, 0, 0.0, 0)
                elif job.at_random:
                    best = Choice(merit, share, feature, draw, order.bound, -1, order.threshold, missing_left)
                else:
                    best = Choice(merit, share, feature, draw, cut.left, cut.right, 0.0, missing_left)
            if merit == 1.0:
                break
        trial = trial + 1 if trial + 1 < order.trials else 0
        draw += parts if trial == 0 else 0

    if parts > 1 and LANE == 0:
        report[MERIT] = float_bits(best.merit)
        report[DRAW] = best.draw
        report[FIRST_VARIED] = first_varied
    gain = best.share * summary.impurity * weight_of(job, summary)
    # The gain in signs only estimates that in absolute error, which pruning judges later.
    gains_enough = gain >= job.least_decrease * tree_weight * PERFECT or job.criterion == ABSOLUTE_ERROR
    if best.draw != NEVER and gains_enough:
        _write_split(job, work, best, gain, report)


def _write_split(job: Job, work: Work, best: Choice, gain: float, report: Ints) -> None:
    column = past(job.columns, best.feature * COLUMN_FIELDS)
    missing_left = best.missing_left
    placed = Threshold(best.left, best.threshold)
    if column[CATEGORICAL] != 0:
        for at in range(LANE, best.left, LANES):
            work.keys[at] = work.members[at] << 32
        members = sort_keys(work, best.left, job.most_categories)
        start = open_list(work.pool, work.stock, best.left, 1)
        for at in range(LANE, best.left, LANES):
            work.pool[start + 1 + at] = members[at] >> 32
        missing_left = int(members[0] == 0)
        placed = Threshold(start, 0.0)
    elif best.right == 0:
        placed = threshold_of_missing(column)
    elif best.right > 0:
        placed = threshold_between(column, past(job.edges, best.feature * job.edge_step), best.left, best.right, 0.5)
    if LANE == 0:
        report[GAIN] = float_bits(gain if gain > LEAST_GAIN else LEAST_GAIN)
        report[FEATURE] = best.feature
        report[BOUND] = placed.bound
        report[THRESHOLD] = float_bits(placed.value)
        report[MISSING_LEFT] = missing_left


def _take_best_part(job: Job, node: Ints, reports: Ints) -> None:
    last_draw = NEVER
    for part in range(job.parts):
        last_draw = min(last_draw, reports[part * NODE_FIELDS + FIRST_VARIED])
    last_draw = max(last_draw, job.features_drawn - 1)
    merit = -INFINITY
    draw = NEVER
    for part in range(job.parts):
        report = past(reports, part * NODE_FIELDS)
        offered = bits_float(report[MERIT])
        if report[DRAW] <= last_draw and (offered > merit or (offered == merit and report[DRAW] < draw)):
            merit = offered
            draw = report[DRAW]
            node[GAIN] = report[GAIN]
            node[FEATURE] = report[FEATURE]
            node[BOUND] = report[BOUND]
            node[THRESHOLD] = report[THRESHOLD]
            node[MISSING_LEFT] = report[MISSING_LEFT]


def _large_node_in(job: Job, nodes: IntTable, first: int, count: int, stretch: int) -> int:
    """Return the large node that starts in a stretch of small_rows positions, or -1. It is the last to start there."""
    while count > 1:
        half = count >> 1
        first += half if nodes[first + half, START] < (stretch + 1) * job.small_rows else 0
        count -= half
    is_large = nodes[first, END] - nodes[first, START] > job.small_rows
    return first if is_large and nodes[first, START] // job.small_rows == stretch else -1


def visit(
    task: int,
    scratch: Ints,
    job: Job,
    pool: Ints,
    rows: Unsigned,
    nodes: IntTable,
    first: int,
    count: int,
    may_split: bool,
    large: bool,
) -> None:
    """A level is nodes[first : first + count], and takes two launches.

    In the first a task is one part of a large node. In the second it is a node: all of a small one's work, or the
    choice among a large one's parts.
    """
    index = _large_node_in(job, nodes, first, count, task // job.parts) if large else first + task
    if index < 0:
        return
    node = nodes[index]
    size = node[END] - node[START]
    if size > job.small_rows and not large:
        if job.parts > 1 and may_split and LANE == 0:
            _take_best_part(job, node, past(job.found, node[START] // job.small_rows * job.parts * NODE_FIELDS))
        return

    part = task % job.parts if large else 0
    parts = job.parts if large else 1
    row_arrays = past(scratch, scratch_words(job, 0))
    report = past(nodes[index], 0)
    if large:
        row_arrays = past(job.roomy, (part * job.positions + node[START]) * (ROW_ARRAYS + job.outputs))
    if parts > 1:
        report = past(job.found, task * NODE_FIELDS)
        if LANE == 0:
            report[GAIN] = 0
            report[MERIT] = float_bits(-INFINITY)
            report[DRAW] = NEVER
            report[FIRST_VARIED] = NEVER
    work = lay_out(job, scratch, pool, row_arrays, size)
    summary = summarize(job, work, rows, node[START], size, node[TREE])
    if part == 0:
        describe(job, work, summary, node)
    if may_split and size >= job.least_split_rows and summary.spread > 0.0:
        tree_weight = weight_of(job, summary) if index == node[TREE] else bits_float(nodes[node[TREE], NODE_WEIGHT])
        _search(job, work, rows, node, summary, tree_weight, part, parts, report)
    meet()
