"""Visits the nodes of a level: describes each one, finds its best split and deals out its rows."""

from gputrees.growth.constraints import pass_bounds_down
from gputrees.growth.direct.choice import NEVER, Choice, choose
from gputrees.growth.direct.class_sums import summarize_classes
from gputrees.growth.direct.impurity import has_classes
from gputrees.growth.direct.job import (
    ABSOLUTE_ERROR,
    ROW_ARRAYS,
    Job,
    Work,
    digits_of,
    lay_out,
    open_list,
    open_pair,
    scratch_words,
)
from gputrees.growth.direct.rows import DEALT_AT_ONCE, Rows, Step, codes_of, deal_rows, spell_out
from gputrees.growth.direct.screening import PERFECT
from gputrees.growth.direct.sorting import sort_keys
from gputrees.growth.direct.summary import Summary, describe, list_votes, read_weights, weight_of
from gputrees.growth.direct.value_sums import summarize_values
from gputrees.growth.fields import DESCENDANTS, NODE_WEIGHT, THRESHOLD, UP
from gputrees.growth.frontier import flags_of, link_children, start_children
from gputrees.growth.thresholds import Threshold, threshold_between, threshold_of_missing
from gputrees.model.trees import LEAST_GAIN
from gputrees.numerics.elementary import INFINITY, clamp
from gputrees_backends.formulas import (
    Ints,
    IntTable,
    Unsigned,
    bits_float,
    fetch_add,
    float_bits,
    past,
)
from gputrees_backends.formulas.packs import OVERHANG
from gputrees_backends.formulas.team import LANE, LANES, meet
from gputrees_backends.layout import (
    BIN,
    BIN_COUNT,
    BOUND,
    CATEGORICAL,
    COLUMN_FIELDS,
    END,
    FEATURE,
    FIRST_EDGE,
    GAIN,
    MISSING_LEFT,
    NEXT_BIN,
    NODE_FIELDS,
    OPEN,
    START,
    TREE,
)

# What a task is, in each kind of launch.
LARGE = 0  # one part of a large node's search
JOIN = 1  # the choice among its parts
SMALL = 2  # a small node
SUBTREE = 3  # a small node and all below it, depth first, while its rows stay in the cache

DEPTH = BIN
LEFT_ROWS = NEXT_BIN  # of a node that is split
MIDDLE = UP
THEN = OPEN  # the node that a subtree's team visits after this one's descendants, or -1
# The fields in which one part of a large node's search reports how its split compares.
MERIT = BIN
DRAW = NEXT_BIN
FIRST_VARIED = TREE


def _start_of(job: Job, node: Ints, levels_below: int) -> int:
    return node[START] + ((node[DEPTH] + levels_below) & 1) * job.positions


def _summarize(job: Job, work: Work, rows: Rows, start: int, size: int) -> Summary:
    unit = read_weights(job, work, past(rows.weights, start), size)
    if has_classes(job.criterion):
        return summarize_classes(job, work, rows, start, size, unit)
    return summarize_values(job, work, rows, start, size, unit)


def _search(
    job: Job,
    work: Work,
    numbers: Unsigned,
    node: Ints,
    summary: Summary,
    tree_weight: float,
    part: int,
    parts: int,
    report: Ints,
) -> None:
    weight = weight_of(job, summary)
    least_mass = 0
    if job.least_leaf_share > 0.0:
        least = clamp(job.least_leaf_share * tree_weight / weight, 0.0, 1.0) * float(summary.mass) * PERFECT
        least_mass = int(least) + int(float(int(least)) < least)
    # The gain in signs only estimates that in absolute error, which pruning judges later.
    least_share = 0.0
    if job.least_decrease > 0.0 and job.criterion != ABSOLUTE_ERROR:
        least_share = job.least_decrease * tree_weight * PERFECT / (summary.impurity * weight)
    best = choose(job, work, numbers, _start_of(job, node, 0), node, summary, least_mass, least_share, part, parts)
    if parts > 1 and LANE == 0:
        report[MERIT] = float_bits(best.merit)
        report[DRAW] = best.draw
        report[FIRST_VARIED] = best.first_varied
    if best.draw != NEVER:
        _write_split(job, work, best, best.share * summary.impurity * weight, report)


def _write_split(job: Job, work: Work, best: Choice, gain: float, report: Ints) -> None:
    column = past(job.columns, best.feature * COLUMN_FIELDS)
    missing_left = best.missing_left
    placed = Threshold(best.left, best.threshold)
    if column[CATEGORICAL] != 0:
        for at in range(LANE, best.left, LANES):
            work.keys[at] = work.members[at] << 32
        members = sort_keys(work, best.left, job.most_categories)
        start = open_list(job, work, best.left, 1)
        if start == 0:
            return
        for at in range(LANE, best.left, LANES):
            job.pool[start + 1 + at] = members[at] >> 32
        missing_left = int(members[0] == 0)
        placed = Threshold(start, 0.0)
    elif best.right == 0:
        placed = threshold_of_missing(column)
    elif best.right > 0:
        placed = threshold_between(column, past(job.edges, column[FIRST_EDGE]), best.left, best.right)
    if LANE == 0:
        report[GAIN] = float_bits(gain if gain > LEAST_GAIN else LEAST_GAIN)
        report[FEATURE] = best.feature
        report[BOUND] = placed.bound
        report[THRESHOLD] = float_bits(placed.value)
        report[MISSING_LEFT] = missing_left
        report[MIDDLE] = float_bits(best.middle)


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
            node[MIDDLE] = report[MIDDLE]


def _large_node_in(job: Job, nodes: IntTable, first: int, count: int, stretch: int) -> int:
    """Return the large node that starts in a stretch of small_rows positions, or -1. It is the last to start there."""
    while count > 1:
        half = count >> 1
        first += half if nodes[first + half, START] < (stretch + 1) * job.small_rows else 0
        count -= half
    is_large = nodes[first, END] - nodes[first, START] > job.small_rows
    return first if is_large and nodes[first, START] // job.small_rows == stretch else -1


def _examine(job: Job, scratch: Ints, rows: Rows, nodes: IntTable, index: int, task: int, large: bool) -> None:
    node = nodes[index]
    start = _start_of(job, node, 0)
    size = node[END] - node[START]
    part = task % job.parts if large else 0
    parts = job.parts if large else 1
    row_arrays = past(scratch, scratch_words(job, 0))
    report = past(node, 0)
    if large:
        position = part * job.positions + node[START] + task // job.parts * OVERHANG
        row_arrays = past(job.roomy, position * (ROW_ARRAYS + job.outputs))
    if parts > 1:
        report = past(job.found, task * NODE_FIELDS)
        if LANE == 0:
            report[GAIN] = 0
            report[MERIT] = float_bits(-INFINITY)
            report[DRAW] = NEVER
            report[FIRST_VARIED] = NEVER
    work = lay_out(job, scratch, row_arrays, size, past(rows.weights, start))
    summary = _summarize(job, work, rows, start, size)
    if part == 0:
        describe(job, summary, node)
    if node[DEPTH] < job.deepest and size >= job.least_split_rows and summary.spread > 0.0:
        tree_weight = weight_of(job, summary) if index == node[TREE] else bits_float(nodes[node[TREE], NODE_WEIGHT])
        _search(job, work, rows.numbers, node, summary, tree_weight, part, parts, report)
    meet()
    if part == 0 and (node[GAIN] == 0 or job.may_be_cut):
        list_votes(job, work, summary, node)


def _is_by_set(job: Job, node: Ints) -> bool:
    return job.columns[node[FEATURE] * COLUMN_FIELDS + CATEGORICAL] != 0


def _deal(job: Job, scratch: Ints, rows: Rows, node: Ints) -> None:
    size = node[END] - node[START]
    codes = codes_of(job, rows.numbers, _start_of(job, node, 0), size, node[FEATURE], 0)
    marks = digits_of(job, scratch)
    bits = past(marks, DEALT_AT_ONCE)
    by_set = _is_by_set(job, node)
    if by_set:
        spell_out(past(job.pool, node[BOUND]), job.columns[node[FEATURE] * COLUMN_FIELDS + BIN_COUNT], bits)
    step = Step(0 if by_set else node[BOUND], flags_of(node, by_set), bits)
    lefts = deal_rows(codes, size, step, marks, rows, _start_of(job, node, 0), _start_of(job, node, 1))
    if LANE == 0:
        node[LEFT_ROWS] = lefts


def _add_children(job: Job, nodes: IntTable, index: int, child: int) -> None:
    node = nodes[index]
    start_children(nodes, index, child)
    link_children(node, child, _is_by_set(job, node))
    if job.monotonic:
        # A split that sends every value left has no order to keep.
        direction = job.directions[node[FEATURE]] * int(bits_float(node[THRESHOLD]) < INFINITY)
        pass_bounds_down(node, nodes[child], nodes[child + 1], direction, bits_float(node[MIDDLE]))
    nodes[child, END] = node[START] + node[LEFT_ROWS]
    nodes[child + 1, START] = node[START] + node[LEFT_ROWS]
    nodes[child, DEPTH] = node[DEPTH] + 1
    nodes[child + 1, DEPTH] = node[DEPTH] + 1


def write_children(pair: int, job: Job, nodes: IntTable, start: int, split: Ints, stop: int) -> None:
    _add_children(job, nodes, start + split[pair], stop + 2 * pair)
    fetch_add(nodes[nodes[stop + 2 * pair, TREE]], DESCENDANTS, 2)


def visit(task: int, scratch: Ints, job: Job, rows: Rows, nodes: IntTable, first: int, count: int, kind: int) -> None:
    """Do one task among nodes[first : first + count]."""
    index = first + task
    if kind < SMALL:
        index = _large_node_in(job, nodes, first, count, task // job.parts if kind == LARGE else task)
    if index < 0 or (kind >= SMALL and nodes[index, END] - nodes[index, START] > job.small_rows):
        return
    root = nodes[nodes[index, TREE]]
    added = 0
    then = -1
    while index >= 0:
        node = nodes[index]
        if kind != JOIN:
            _examine(job, scratch, rows, nodes, index, task, kind == LARGE)
        elif LANE == 0:
            _take_best_part(job, node, past(job.found, task * job.parts * NODE_FIELDS))
        meet()
        if node[GAIN] != 0 and (kind != LARGE or job.parts == 1):
            _deal(job, scratch, rows, node)
        if node[GAIN] != 0 and kind == SUBTREE:
            child = open_pair(job, scratch)
            if LANE == 0:
                _add_children(job, nodes, index, child)
                nodes[child + 1, THEN] = then
            added += 2
            index = child
            then = child + 1
        else:
            index = then
            then = nodes[then, THEN] if then >= 0 else -1
        meet()
    if added > 0 and LANE == 0:
        fetch_add(root, DESCENDANTS, added)
