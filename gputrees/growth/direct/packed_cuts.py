"""Finds the best cut of a node whose rows are packed. It does the job of `cuts` for most nodes, several times faster.

First the *candidates* are listed: codes, each with the sums of the rows above it. A few rows are compared in pairs,
dense codes are summed into a histogram, and scattered ones are sorted. Then the candidates are scored, in packs.
"""

from typing import NamedTuple

from gputrees.growth.direct.cuts import LOW_HALF, Cut, list_rows_above_lowest
from gputrees.growth.direct.job import COPIES, GINI, Job, Work
from gputrees.growth.direct.packing import Packing, fields_of, word_of
from gputrees.growth.direct.rows import ABOVE_ALL, Codes, code_at
from gputrees.growth.direct.sorting import onward, sort_keys
from gputrees.growth.direct.summary import Summary, join_copies
from gputrees.numerics.elementary import INFINITY
from gputrees_backends.formulas import Ints, apart, bits_float, float_bits, past
from gputrees_backends.formulas.packs import (
    OVERHANG,
    PACK,
    Pack,
    fields_at,
    first_of,
    highest,
    keep_best,
    nan_unless_within,
    repeated,
    sum_above,
)
from gputrees_backends.formulas.team import (
    LANE,
    LANES,
    last_lane,
    list_filled,
    meet,
    team_add,
    team_max,
    team_sum,
    uniform,
)

MOST_PAIRED = 24
CELLS_PER_ROW = 3  # beyond which sorting costs less than a histogram
NONE = -1.0


class Candidates(NamedTuple):
    length: int
    codes: Ints
    sums: Ints  # (words, stride)
    stride: int


@uniform
class Scorer(NamedTuple):
    """What all of a node's candidates share."""

    totals: Ints
    slots: int
    words: int
    count_bits: int
    mass_bits: int
    amount_bits: int
    per_word: int
    code_mask: int
    size: float
    mass: float
    total: float  # of the amounts; for several classes, the sum of their squares
    least_rows: float
    least_mass: float
    unsplit: float  # the worth of no split
    scale: float  # from a worth to a gain


def scorer_of(job: Job, work: Work, node: Summary, packing: Packing, least_mass: int) -> Scorer:
    """Also pads the codes, for `sum_above`."""
    for at in range(LANE, OVERHANG, LANES):
        work.codes[node.size + at] = ABOVE_ALL
    mass = float(node.mass)
    by_amount = packing.amount_bits > 0
    least_mass = max(least_mass, job.least_leaf_rows)
    return Scorer(
        work.totals,
        node.slots,
        packing.words,
        packing.count_bits,
        packing.mass_bits,
        packing.amount_bits,
        packing.per_word,
        job.code_mask,
        float(node.size),
        mass,
        float(work.totals[node.slots - 1]) if by_amount else node.terms,
        float(job.least_leaf_rows),
        float(least_mass),
        0.0 if by_amount else node.terms / mass,
        (2.0 if job.criterion == GINI else 1.0) / mass if by_amount else 1.0,
    )


class Scored(NamedTuple):
    worth: Pack  # NaN if the cut is not allowed
    mass: Pack  # of the right side


def score_pack(scorer: Scorer, sums: Ints, stride: int, at: int) -> Scored:
    mask = (1 << scorer.mass_bits) - 1
    mass = fields_at(sums, at, scorer.count_bits, mask)
    if scorer.amount_bits > 0:
        amount = fields_at(sums, at, scorer.count_bits + scorer.mass_bits, (1 << scorer.amount_bits) - 1)
        contrast = amount * scorer.mass - mass * scorer.total
        worth = contrast * contrast
    else:
        squares = mass * mass
        products = mass * float(scorer.totals[0])
        index = at
        field = 0
        for slot in range(1, scorer.slots):
            index += stride if field + 1 == scorer.per_word else 0
            field = field + 1 if field + 1 < scorer.per_word else 0
            right = fields_at(sums, index, scorer.count_bits + field * scorer.mass_bits, mask)
            mass += right
            squares += right * right
            products += right * float(scorer.totals[slot])
        worth = (scorer.total - 2.0 * products) * mass + squares * scorer.mass
    worth = worth / (mass * (scorer.mass - mass))
    if scorer.count_bits > 0:
        count = repeated(0.0)
        for word in range(scorer.words):
            count += fields_at(sums, word * stride + at, 0, (1 << scorer.count_bits) - 1)
        worth = nan_unless_within(count, scorer.least_rows, scorer.size - scorer.least_rows, worth)
    return Scored(nan_unless_within(mass, scorer.least_mass, scorer.mass - scorer.least_mass, worth), mass)


def floor_of(scorer: Scorer) -> float:
    """Return a worth that even a cut which gains nothing is above."""
    return scorer.unsplit * (1.0 - 1e-12) - 1e-200


def best_listed(scorer: Scorer, listed: Candidates, high: int, to_beat: float) -> Cut:
    """Ties go to the lowest cut. One that gains less than `to_beat` may be left out."""
    floor = floor_of(scorer)
    best = repeated(NONE)
    for at in range(LANE * PACK, listed.length, LANES * PACK):
        tag = float(scorer.code_mask) - fields_at(listed.codes, at, 0, scorer.code_mask)
        best = keep_best(best, score_pack(scorer, listed.sums, listed.stride, at).worth - floor, tag, scorer.code_mask)
    top = team_max(float_bits(highest(best)))
    if top < 0 or bits_float(top | scorer.code_mask) * scorer.scale < to_beat:
        return Cut(-INFINITY, 0, 0, 0)
    left = scorer.code_mask - (top & scorer.code_mask)
    right = high
    place = 0
    for at in range(LANE, listed.length, LANES):
        code = listed.codes[at]
        right = min(right, code if code > left else high)
        place = max(place, at if code == left else 0)
    scored = score_pack(scorer, listed.sums, listed.stride, team_max(place))
    gain = (first_of(scored.worth) - scorer.unsplit) * scorer.scale
    return Cut(gain, left, -team_max(-right), int(first_of(scored.mass)))


def _add_row(cells: Ints, code: int, packed: int, words: int, bins: int) -> None:
    team_add(cells, word_of(packed, words) * bins + code, fields_of(packed, words))


def _tally(codes: Codes, code_size: int, size: int, packed: Ints, words: int, bins: int, cells: Ints) -> None:
    whole_turns = size - size % (COPIES * LANES)
    for at in range(LANE, whole_turns, COPIES * LANES):
        # Loading ahead keeps the loads from waiting on stores whose addresses are not yet known.
        first = code_at(codes, at, code_size)
        second = code_at(codes, at + LANES, code_size)
        third = code_at(codes, at + 2 * LANES, code_size)
        fourth = code_at(codes, at + 3 * LANES, code_size)
        _add_row(cells, first, packed[at], words, bins)
        _add_row(past(cells, words * bins), second, packed[at + LANES], words, bins)
        _add_row(past(cells, 2 * words * bins), third, packed[at + 2 * LANES], words, bins)
        _add_row(past(cells, 3 * words * bins), fourth, packed[at + 3 * LANES], words, bins)
    for at in range(whole_turns + LANE, size, LANES):
        _add_row(cells, code_at(codes, at, code_size), packed[at], words, bins)


@apart
def _tally_rows(codes: Codes, size: int, packed: Ints, words: int, bins: int, cells: Ints) -> None:
    """The same call under each test gets a loop of its own."""
    if codes.size == 1 and words == 1:
        _tally(codes, 1, size, packed, 1, bins, cells)
    elif codes.size == 1:
        _tally(codes, 1, size, packed, max(words, 2), bins, cells)
    else:
        _tally(codes, codes.size, size, packed, words, bins, cells)


@apart
def _tally_codes(
    codes: Ints, low: int, size: int, packed: Ints, words: int, bins: int, copies: int, cells: Ints
) -> None:
    for at in range(LANE, size, LANES):
        _add_row(past(cells, (at & (copies - 1)) * words * bins), codes[at] - low, packed[at], words, bins)


@apart
def _empty_histogram(cells: Ints, words: int, bins: int, low: int, codes: Ints, sums: Ints, stride: int) -> int:
    """List its occupied bins as candidates, highest first, and return their number."""
    count = list_filled(cells, words, bins, low, codes)
    for word in range(words):
        own = past(cells, word * bins)
        above = 0
        for first in range(0, count, LANES):
            inside = first + LANE < count
            held = own[codes[first + LANE] - low] if inside else 0
            above = onward(above, held)
            if inside:
                own[codes[first + LANE] - low] = 0
                sums[word * stride + first + LANE] = above - held
        _pad(past(sums, word * stride + count))
    meet()
    return count


def _pad(sums: Ints) -> None:
    for at in range(PACK - 1):
        sums[at] = 0


@apart
def _sum_sorted(
    keys: Ints, size: int, high: int, packed: Ints, words: int, codes: Ints, sums: Ints, stride: int
) -> int:
    """List a candidate wherever the next key's code differs, and return their number."""
    count = 0
    for word in range(words):
        above = 0
        count = 0
        for first in range(0, size, LANES):
            inside = first + LANE < size
            step = first + LANE if inside else first
            row = packed[keys[step] & LOW_HALF]
            above = onward(above, fields_of(row, words) if inside and word_of(row, words) == word else 0)
            ends = int(inside and keys[step] ^ keys[step + 1] > LOW_HALF)
            count = onward(count, ends)
            if ends != 0 or LANES == 1:
                codes[count - ends] = high - (keys[step + 1] >> 32)
                sums[word * stride + count - ends] = above
        count = last_lane(count)
        _pad(past(sums, word * stride + count))
    meet()
    return count


@apart
def _sum_over(codes: Ints, bound: int, size: int, packed: Ints, words: int, word: int) -> int:
    total = 0
    for at in range(LANE, size, LANES):
        total += fields_of(packed[at], words) & -int((codes[at] > bound) & (word_of(packed[at], words) == word))
    return team_sum(total)


def may_list(job: Job, words: int, size: int, bins: int) -> bool:
    """Sorted rows are summed once for each word, where `cuts` takes one step for any number of classes."""
    if words > 1 and words * bins >= CELLS_PER_ROW * size and bins > 2 and not job.at_random:
        return False
    return words == 1 or (words > 1 and words * (min(size, bins) + OVERHANG) <= job.cell_words)


def may_tally(job: Job, words: int, size: int, bins: int) -> bool:
    return words > 0 and words * bins <= size and COPIES * words * (bins + OVERHANG) <= job.cell_words


def tally_column(work: Work, codes: Codes, size: int, words: int, bins: int, missing_last: bool) -> Candidates:
    """List a numeric column's candidates straight from the table. If `missing_last`, those rows get code bins - 1."""
    _tally_rows(codes, size, work.packed, words, bins, work.cells)
    join_copies(work.cells, words * bins)
    meet()
    for word in range(LANE, words if missing_last else 0, LANES):
        work.cells[word * bins + bins - 1] = work.cells[word * bins]
        work.cells[word * bins] = 0
    count = _empty_histogram(work.cells, words, bins, 0, work.codes, work.word_sums, bins + OVERHANG)
    return Candidates(count, work.codes, work.word_sums, bins + OVERHANG)


def list_candidates(job: Job, work: Work, size: int, words: int, low: int, high: int) -> Candidates:
    """List them from the rows' `codes`, of which `low` and `high` are the least and the greatest."""
    if size <= MOST_PAIRED and words == 1:
        sum_above(work.codes, work.packed, size, work.sums)
        return Candidates(size, work.codes, work.sums, 0)
    bins = high - low + 1
    sums = work.sums if words == 1 else work.word_sums
    stride = min(size, bins) + OVERHANG
    if bins == 2 or job.at_random:  # each of a few codes is present
        for word in range(words):
            for place in range(bins):
                above = _sum_over(work.codes, low + place, size, work.packed, words, word) if place + 1 < bins else 0
                if LANE == 0:
                    sums[word * stride + place] = above
            _pad(past(sums, word * stride + bins))
        for place in range(LANE, bins, LANES):
            work.codes[place] = low + place
        meet()
        count = bins
    elif words * bins < CELLS_PER_ROW * size and words * bins <= job.cell_words:
        copies = COPIES if may_tally(job, words, size, COPIES * bins) else 1
        _tally_codes(work.codes, low, size, work.packed, words, bins, copies, work.cells)
        if copies > 1:
            join_copies(work.cells, words * bins)
        count = _empty_histogram(work.cells, words, bins, low, work.codes, sums, stride)
    else:
        rows = list_rows_above_lowest(work.codes, size, high, bins - 1, work.keys)
        keys = sort_keys(work, rows, bins - 1)
        if LANE == 0:
            keys[rows] = (bins - 1) << 32
        meet()
        count = _sum_sorted(keys, rows, high, work.packed, words, work.codes, sums, stride)
    return Candidates(count, work.codes, sums, stride)
