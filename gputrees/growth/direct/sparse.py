"""What stands in for some of the direct search's formulas when the table is sparse.

A node scores each drawn feature from its entries alone. Only those that may be the best are spelled out, zeros and
all, for the full search; so the tree is that of the dense table.

`job.by_row` holds the numbers from 0 up; then, for each tree and row, its position in the list of rows; then, for each
part and position, a code that is spelled out.
"""

from typing import NamedTuple

from gputrees.data.codes import ROW_BITS, ROW_MASK, first_pair, sparse_code, zero_code
from gputrees.growth.direct import rows, screening
from gputrees.growth.direct.cuts import cut_sorted, unsplit_worth
from gputrees.growth.direct.job import Job, Work
from gputrees.growth.direct.monotony import Bounds
from gputrees.growth.direct.packed_cuts import Scorer
from gputrees.growth.direct.rows import ABOVE_ALL, Codes, Span, read_codes
from gputrees.growth.direct.screening import PERFECT, Draws, Shortlist, drawn_feature, may_screen, screen
from gputrees.growth.direct.sorting import onward
from gputrees.growth.direct.summary import Summary
from gputrees.growth.thresholds import threshold_at_random
from gputrees.numerics.elementary import INFINITY, clamp
from gputrees.numerics.hashing import fraction
from gputrees_backends.formulas import Ints, Unsigned, apart, past, set_unsigned, unsigned_at
from gputrees_backends.formulas.team import LANE, LANES, last_lane, meet, team_max, team_sum
from gputrees_backends.layout import COLUMN_FIELDS, FIRST_EDGE

LOOKUP_COST = 8  # of finding one row's code, in entries of a column that could be read instead
# A grade is a share of the node's impurity in whole steps, each far more than two ways of scoring a cut differ by.
GRADES = 2**24
NO_CUT = -1
CONSTANT = -2
UNJUDGED = 2 * GRADES


class Range(NamedTuple):
    """A node's part of the list of rows."""

    numbers: Unsigned
    start: int
    size: int


def _places_of(job: Job, start: int) -> int:
    return job.row_count + start % job.positions // job.row_count * job.row_count


def _place_of(job: Job, node: Range, places: int, entry: int) -> int:
    """Return the place of an entry's row among the node's, or -1. What is noted for other rows may be stale."""
    at = (unsigned_at(job.by_row, places + (entry & ROW_MASK), 4) - node.start) & ROW_MASK
    return at if at < node.size and unsigned_at(node.numbers, node.start + at, 4) == entry & ROW_MASK else -1


def _is_long(job: Job, feature: int, size: int) -> bool:
    return job.sparse_columns[feature + 1] - job.sparse_columns[feature] > LOOKUP_COST * size


@apart
def codes_of(job: Job, numbers: Unsigned, start: int, size: int, feature: int, part: int) -> Codes:
    first = job.row_count + (1 + part) * job.positions + start % job.positions
    meet()
    if _is_long(job, feature, size):
        for at in range(LANE, size, LANES):
            code = sparse_code(job.sparse_rows, job.row_count, unsigned_at(numbers, start + at, 4), feature)
            set_unsigned(job.by_row, first + at, 4, code)
    else:
        zero = zero_code(job.sparse_rows, job.row_count, feature)
        for at in range(LANE, size, LANES):
            set_unsigned(job.by_row, first + at, 4, zero)
        meet()
        places = _places_of(job, start)
        for index in range(job.sparse_columns[feature] + LANE, job.sparse_columns[feature + 1], LANES):
            at = _place_of(job, Range(numbers, start, size), places, job.sparse_columns[index])
            if at >= 0:
                set_unsigned(job.by_row, first + at, 4, job.sparse_columns[index] >> ROW_BITS)
    meet()
    return Codes(job.by_row, 4, first, 1, job.by_row, 0)


def _list_entries(job: Job, node: Range, places: int, feature: int, listed: Ints) -> int:
    """List the node's entries, each as a code above a place, and return their number."""
    count = 0
    stop = job.sparse_columns[feature + 1]
    for first in range(job.sparse_columns[feature], stop, LANES):
        entry = job.sparse_columns[min(first + LANE, stop - 1)]
        at = _place_of(job, node, places, entry) if first + LANE < stop else -1
        count = onward(count, int(at >= 0))
        if at >= 0 or LANES == 1:  # on a CPU, what is not wanted is overwritten
            listed[count - int(at >= 0)] = entry >> ROW_BITS << ROW_BITS | at
    return last_lane(count)


def _count_within(listed: Ints, count: int, bound: int) -> int:
    within = 0
    for at in range(LANE, count, LANES):
        within += int(listed[at] >> ROW_BITS <= bound)
    return team_sum(within)


def _best_gain(job: Job, work: Work, summary: Summary, least_mass: int, count: int, zero: int, bound: int) -> float:
    """Move the entries on each side of zero away from the rest, the outermost first. `bound` is a drawn cut, or 0."""
    listed = work.spare
    below = _count_within(listed, count, bound if job.at_random else zero)
    gain = -INFINITY
    for side in range(2):
        moved = count - below if side == 0 else below
        if moved == 0 or (job.at_random and (bound >= zero) != (side == 0)):
            continue
        for step in range(LANE, moved, LANES):
            entry = listed[count - 1 - step if side == 0 else step]
            work.keys[step] = entry & ROW_MASK if job.at_random else entry
        # Only a change of code from one key to the next matters, and none is 2**30.
        anywhere = Bounds(0.0, -INFINITY, INFINITY)
        cut = cut_sorted(job, work, summary, least_mass, anywhere, work.keys, moved, 0, 1 << 30)
        gain = cut.gain if cut.gain > gain else gain
    return gain


def _grade(job: Job, work: Work, node: Range, summary: Summary, least_mass: int, draws: Draws, draw: int) -> int:
    feature = drawn_feature(job, draws, draw)
    if _is_long(job, feature, node.size):
        codes = codes_of(job, node.numbers, node.start, node.size, feature, draws.part)
        seen = read_codes(codes, node.size, work.spare)
        return CONSTANT if seen.low == seen.high else UNJUDGED
    meet()
    count = _list_entries(job, node, _places_of(job, node.start), feature, work.spare)
    if count == 0:
        return CONSTANT
    zero = zero_code(job.sparse_rows, job.row_count, feature)
    seen = Span(work.spare[0] >> ROW_BITS, work.spare[count - 1] >> ROW_BITS)
    if count < node.size:
        seen = Span(min(seen.low, zero), max(seen.high, zero))
    if seen.low == seen.high:
        return CONSTANT
    if seen.low == 0 or (job.monotonic and job.directions[feature] != 0):
        return UNJUDGED
    bound = 0
    if job.at_random:
        column = past(job.columns, feature * COLUMN_FIELDS)
        share = fraction(draws.key, draw)
        bound = threshold_at_random(column, past(job.edges, column[FIRST_EDGE]), seen.low, seen.high, share).bound
    gain = _best_gain(job, work, summary, least_mass, count, zero, bound)
    return int(clamp(gain / summary.spread, 0.0, 1.0) * float(GRADES)) if gain > -INFINITY else NO_CUT


def _next_marked(job: Job, marks: Ints, mark: int, draws: Draws, draw: int) -> int:
    """Return the first draw from this one on whose feature is marked, or one past the last."""
    while draw < job.order_length:
        own = draw + LANE * draws.parts
        is_marked = own < job.order_length and marks[drawn_feature(job, draws, own)] == mark
        first = -team_max(-own if is_marked else -ABOVE_ALL)
        if first < ABOVE_ALL:
            return first
        draw += LANES * draws.parts
    return draw


def _note_rows(job: Job, work: Work, node: Range, mark: int, marks_features: bool) -> None:
    places = _places_of(job, node.start)
    for at in range(LANE, node.size, LANES):
        row = unsigned_at(node.numbers, node.start + at, 4)
        set_unsigned(job.by_row, places + row, 4, node.start + at)
        if marks_features:
            stop = first_pair(job.sparse_rows, job.row_count, row + 1)
            for pair in range(first_pair(job.sparse_rows, job.row_count, row), stop, 2):
                work.marks[job.sparse_rows[pair]] = mark
    meet()


@apart
def _list_contenders(job: Job, work: Work, node: Range, summary: Summary, least_mass: int, draws: Draws) -> int:
    """List in order the draws that may give the best split, and return their number. It is 0 if all are constant."""
    by_marks = node.size * job.feature_count < job.features_drawn * job.row_count
    _note_rows(job, work, node, draws.key, by_marks)
    # Where the impurity is tiny beside the node's worth, rounding spans more grades.
    slack = 2 + int(clamp(1e-13 * abs(unsplit_worth(job, summary)) / summary.spread, 0.0, 1.0) * float(GRADES))
    first_varied = -1
    count = 0
    top = 0
    draw = draws.part
    while True:
        draw = _next_marked(job, work.marks, draws.key, draws, draw) if by_marks else draw
        if draw >= (job.order_length if first_varied < 0 else job.features_drawn):
            break
        grade = _grade(job, work, node, summary, least_mass, draws, draw)
        first_varied = draw if first_varied < 0 and grade != CONSTANT else first_varied
        top = top if grade == UNJUDGED else max(top, grade)
        if grade >= max(top - slack, 0):
            if LANE == 0:
                work.shortlist[count] = grade << ROW_BITS | draw
            count += 1
        draw += draws.parts
    kept = 0
    if LANE == 0:
        for at in range(count):
            graded = work.shortlist[at]
            work.shortlist[kept] = graded & ROW_MASK
            kept += int(graded >> ROW_BITS >= top - slack)
        # The search must learn that a feature varied, or it would draw on.
        if count == 0:
            work.shortlist[0] = first_varied
            kept = int(first_varied >= 0)
    return team_max(kept)


def draw_in_turn(work: Work, turn: int) -> int:
    return work.shortlist[turn]


def first_draws(
    job: Job,
    work: Work,
    scorer: Scorer,
    numbers: Unsigned,
    start: int,
    summary: Summary,
    least_mass: int,
    draws: Draws,
) -> Shortlist:
    listed = _list_contenders(job, work, Range(numbers, start, summary.size), summary, least_mass, draws)
    if may_screen(job, scorer.words, summary.size):
        listed = screen(job, work, scorer, numbers, start, summary.size, draws, listed, summary.spread * PERFECT)
    return Shortlist(listed, job.order_length)


SWAPS = (rows.codes_of, codes_of), (screening.draw_in_turn, draw_in_turn), (screening.first_draws, first_draws)
