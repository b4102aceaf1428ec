"""Shortlists the features of a node of few rows, where the cost lies in starting on each feature, not in its rows.

Several features are laid side by side in a *tile*, and scored as one pack. Only the best goes on to the full search,
with those that a tile cannot judge: categories, and numbers of which some are missing.
"""

from typing import NamedTuple

from gputrees.growth.direct.job import MOST_SCREENED, MOST_SCREENED_WORDS, Job, Work
from gputrees.growth.direct.packed_cuts import NONE, Scorer, floor_of, score_pack
from gputrees.growth.direct.packing import fields_of, word_of
from gputrees.growth.direct.rows import Span, codes_of, read_codes_apart
from gputrees.growth.direct.summary import Summary
from gputrees.growth.thresholds import value_between
from gputrees.numerics.elementary import order_key
from gputrees.numerics.hashing import fraction
from gputrees_backends.formulas import Ints, Unsigned, apart, bits_float, past
from gputrees_backends.formulas.packs import (
    BOUND_ROWS,
    PACK,
    keep_best,
    repeated,
    store_pack,
    sum_above_bounds,
    sum_above_one,
)
from gputrees_backends.formulas.team import LANE, LANES, meet
from gputrees_backends.layout import CATEGORICAL, COLUMN_FIELDS, FIRST_EDGE

LEAST_SCREENED = 3  # two rows are split by the first feature that varies
MOST_PAIRED_ROWS = 48  # when every row is a candidate, the work grows with their square
CLEARLY = 1.0 + 1e-9
# A split that removes this share of the impurity cannot be bettered, beyond rounding, and ends the search.
PERFECT = 1.0 - 1e-10


class Draws(NamedTuple):
    """A node's features in their random order, of which one team takes every `parts`-th, from `part` on."""

    features: Ints
    offset: int  # of the first; they wrap round
    key: int  # for random thresholds
    part: int
    parts: int


class Shortlist(NamedTuple):
    listed: int  # draws, in `work.shortlist`
    then: int  # the draw from which the search goes on after those


def may_screen(job: Job, words: int, size: int) -> bool:
    fits = words > 0 and words <= MOST_SCREENED_WORDS and size <= (MOST_SCREENED if job.at_random else MOST_PAIRED_ROWS)
    return fits and size >= LEAST_SCREENED and job.features_drawn > 1


def drawn_feature(job: Job, draws: Draws, draw: int) -> int:
    return draws.features[draws.offset + draw - (job.order_length if draws.offset + draw >= job.order_length else 0)]


def draw_in_turn(work: Work, turn: int) -> int:
    return turn


@apart
def _score_tile(
    scorer: Scorer, tile: Ints, bounds: Ints, at_random: bool, size: int, amounts: Ints, sums: Ints
) -> None:
    """Leave in `sums` each feature's best worth above the floor. A stale row past the last is one more real cut."""
    width = LANES * PACK
    best = repeated(NONE)
    for first in range(0, 1 if at_random else size, BOUND_ROWS):
        for word in range(scorer.words):
            own = past(sums, word * BOUND_ROWS * width)
            if at_random:
                sum_above_one(tile, width, bounds, past(amounts, word * size), size, own)
            else:
                sum_above_bounds(tile, width, past(tile, first * width), past(amounts, word * size), size, own)
        for row in range(1 if at_random else BOUND_ROWS):
            worth = score_pack(scorer, sums, BOUND_ROWS * width, row * width).worth
            best = keep_best(best, worth - floor_of(scorer), repeated(0.0), 0)
    store_pack(sums, best)


def screen(
    job: Job,
    work: Work,
    scorer: Scorer,
    numbers: Unsigned,
    start: int,
    size: int,
    draws: Draws,
    turns: int,
    perfect: float,
) -> int:
    """List in `work.shortlist` the draws that need the full search, and return their number."""
    width = LANES * PACK
    tile = work.tile
    bounds = past(tile, (size + BOUND_ROWS) * width)
    tiled = past(bounds, width)
    sums = past(tiled, width)
    amounts = past(work.packed, 0)
    if scorer.words > 1:
        amounts = past(sums, MOST_SCREENED_WORDS * BOUND_ROWS * width)
        for word in range(scorer.words):
            for at in range(LANE, size, LANES):
                amounts[word * size + at] = fields_of(work.packed[at], 2) if word_of(work.packed[at], 2) == word else 0
    count = 0
    leader = -1
    top = 2.0 * NONE
    turn = 0
    while turn < turns and top * scorer.scale < perfect:
        filled = 0
        while filled < width and turn < turns:
            draw = draw_in_turn(work, turn)
            feature = drawn_feature(job, draws, draw)
            column = past(tile, filled)
            seen = Span(0, 1)
            if job.columns[feature * COLUMN_FIELDS + CATEGORICAL] == 0:
                codes = codes_of(job, numbers, start, size, feature, 0)
                seen = read_codes_apart(codes, size, width, column)
            if job.at_random and seen.low > 0 and seen.low < seen.high:
                edges = past(job.edges, job.columns[feature * COLUMN_FIELDS + FIRST_EDGE])
                for at in range(LANE, size, LANES):
                    column[at * width] = order_key(edges[column[at * width] - 1])
                if LANE == 0:
                    bounds[filled] = order_key(value_between(edges, seen.low, seen.high, fraction(draws.key, draw)))
            if LANE == 0:
                work.shortlist[count] = draw
                tiled[filled] = draw
            count += int((seen.low == 0) & (seen.high > 0))
            filled += int((seen.low > 0) & (seen.low < seen.high))
            turn += 1
        meet()
        own = LANE * PACK
        if own < filled:
            _score_tile(scorer, past(tile, own), past(bounds, own), job.at_random, size, amounts, past(sums, own))
        meet()
        for place in range(filled):
            worth = bits_float(sums[place])
            leader = tiled[place] if worth > top * CLEARLY else leader
            top = worth if worth > top * CLEARLY else top
        meet()
    # The leader goes first, so that a perfect split ends the search.
    if LANE == 0 and leader >= 0:
        work.shortlist[count] = work.shortlist[0]
        work.shortlist[0] = leader
    meet()
    return count + int(leader >= 0)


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
    if not may_screen(job, scorer.words, summary.size):
        return Shortlist(0, draws.part)
    listed = screen(
        job, work, scorer, numbers, start, summary.size, draws, job.features_drawn, summary.spread * PERFECT
    )
    return Shortlist(listed, job.features_drawn)
