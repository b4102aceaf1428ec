"""Chooses a node's split among its features.

A node draws its features in a random order. It tries `features_drawn` of them, and draws on while all so far were
constant; or, in a table with categories, while none gained clearly more than its charge.
The highest merit wins, and ties go to the feature drawn first.
"""

from typing import NamedTuple

from gputrees.growth.direct.candidates import Order, list_members, order_categories, order_numbers, share_by_luck
from gputrees.growth.direct.cuts import Cut, best_cut
from gputrees.growth.direct.job import Job, Work
from gputrees.growth.direct.monotony import bounds_of, middle_of
from gputrees.growth.direct.packed_cuts import (
    MOST_PAIRED,
    Candidates,
    best_listed,
    list_candidates,
    may_list,
    may_tally,
    scorer_of,
    tally_column,
)
from gputrees.growth.direct.packing import pack_rows, packing_of
from gputrees.growth.direct.rows import Span, codes_of, read_codes
from gputrees.growth.direct.screening import PERFECT, Draws, drawn_feature, first_draws
from gputrees.growth.direct.summary import Summary
from gputrees.growth.fields import KEY
from gputrees.growth.sampling import FOR_FEATURES, FOR_THRESHOLDS
from gputrees.numerics.elementary import INFINITY, clamp
from gputrees.numerics.hashing import derive, fraction
from gputrees_backends.formulas import Ints, Unsigned, past
from gputrees_backends.formulas.team import meet, uniform
from gputrees_backends.layout import BIN_COUNT, CATEGORICAL, COLUMN_FIELDS, FIRST_EDGE, TREE

NEVER = 2**62
# On noise, each category beyond the first explains about one row's share of the impurity. The choice of a threshold is
# not charged for, so neither are this many categories.
FREE_CATEGORIES = 2
BEYOND_LUCK = 1.1  # times the charge; an id just earns the charge itself


class Split(NamedTuple):
    left: int  # the last code on the left; for categories, how many are listed in `members`
    right: int  # the first code on the right; 0 if only missing rows go right; -1 if the threshold is drawn
    threshold: float
    missing_left: int


@uniform
class Choice(NamedTuple):
    merit: float  # the share less any charge
    share: float  # of the node's impurity that it removes
    feature: int
    draw: int  # NEVER if there is no split
    first_varied: int  # the first draw after which no more than `features_drawn` are needed
    left: int
    right: int
    threshold: float
    missing_left: int
    middle: float  # of the sides' values, under monotonic constraints


def _split_of(job: Job, work: Work, cut: Cut, order: Order, mass: int, has_missing: bool, trial: int) -> Split:
    left_is_heavier = 2 * cut.right_mass < mass
    if order.present > 0:
        # The lighter side is listed, so that categories which the node lacks follow the heavier.
        listed = list_members(work, order.present, cut.left, not left_is_heavier)
        return Split(listed, 0, 0.0, 0)
    if has_missing and (cut.right == order.high if trial == 0 else cut.left == order.low):
        return Split(0, 0, 0.0, 0)
    missing_left = trial if has_missing else int(left_is_heavier)
    if job.at_random:
        return Split(order.bound, -1, order.threshold, missing_left)
    return Split(cut.left, cut.right, 0.0, missing_left)


def choose(
    job: Job,
    work: Work,
    numbers: Unsigned,
    start: int,
    node: Ints,
    summary: Summary,
    least_mass: int,
    least_share: float,
    part: int,
    parts: int,
) -> Choice:
    """Try every `parts`-th draw, from `part` on."""
    size = summary.size
    bits = derive(node[KEY], FOR_FEATURES)
    chosen = node[TREE] * job.order_count + ((bits & 0xFFFFFF) * job.order_count >> 24)
    offset = ((bits >> 32) & 0xFFFFFFFF) * job.order_length >> 32
    key = derive(node[KEY], FOR_THRESHOLDS)
    draws = Draws(past(job.orders, chosen * job.order_length), offset, key, part, parts)
    packing = packing_of(job, size, summary.mass, summary.slots)
    if packing.words > 0:
        pack_rows(job, work, size, summary.slots, packing)
    scorer = scorer_of(job, work, summary, packing, least_mass)
    per_gain = 1.0 / summary.spread
    # Few rows often tie, and are never searched in parts, so there a gain must be clearly higher to be looked at.
    margin = summary.spread * (1.0 + 1e-9 if size <= MOST_PAIRED else 1.0 - 1e-9)

    best = Choice(-INFINITY, 0.0, 0, NEVER, NEVER, 0, 0, 0.0, 0, 0.0)
    first_varied = NEVER
    first = first_draws(job, work, scorer, numbers, start, summary, least_mass, draws)
    turn = 0
    trial = 0
    while True:
        meet()
        draw = work.shortlist[turn] if turn < first.listed else first.then + (turn - first.listed) * parts
        if draw >= (job.order_length if first_varied == NEVER else job.features_drawn) and trial == 0:
            break
        feature = drawn_feature(job, draws, draw)
        column = past(job.columns, feature * COLUMN_FIELDS)
        codes = codes_of(job, numbers, start, size, feature, part)
        is_plain = column[CATEGORICAL] == 0 and not job.at_random
        listed = Candidates(0, work.codes, work.sums, 0)
        order = Order(0, 0, 1, 0, 0, 0.0)
        luck = 0.0
        if is_plain and may_tally(job, packing.words, size, column[BIN_COUNT] + 1):
            listed = tally_column(work, codes, size, packing.words, column[BIN_COUNT] + 1, trial == 0)
            seen = Span(listed.codes[listed.length - 1], listed.codes[0])
            has_missing = seen.low == 0 or seen.high == column[BIN_COUNT]
            order = Order(seen.low, seen.high, 1 + int(has_missing and listed.length > 2), 0, 0, 0.0)
        else:
            seen = read_codes(codes, size, work.codes)
            has_missing = seen.low == 0
        if seen.low == seen.high:
            turn += 1
            continue
        first_varied = min(first_varied, draw if job.most_categories == 0 else NEVER)
        if listed.length == 0:
            if column[CATEGORICAL] != 0:
                if not job.whole and not job.at_random:
                    luck = share_by_luck(work, summary)
                order = order_categories(job, work, summary, seen, derive(key, draw), trial)
            elif is_plain and not has_missing:
                order = Order(seen.low, seen.high, 1, 0, 0, 0.0)
            else:
                edges = past(job.edges, column[FIRST_EDGE])
                order = order_numbers(job, work, size, seen, column, edges, fraction(key, draw), trial)
            if may_list(job, packing.words, size, order.high - order.low + 1):
                listed = list_candidates(job, work, size, packing.words, order.low, order.high)
        if listed.length > 0:
            cut = best_listed(scorer, listed, order.high, best.merit * margin)
        else:
            bounds = bounds_of(job, work, summary, node, feature)
            cut = best_cut(job, work, summary, least_mass, bounds, order.low, order.high)
        if cut.gain > -INFINITY:
            share = clamp(cut.gain * per_gain, 0.0, 1.0)
            merit = share if share < PERFECT else 1.0
            if order.present > FREE_CATEGORIES and not job.at_random:
                # Uneven weights are worth fewer rows.
                unevenness = 1.0 if job.whole else luck * float(size) / float(order.present)
                charge = unevenness * float(order.present - FREE_CATEGORIES) / float(size - 1)
                merit -= charge if share >= BEYOND_LUCK * charge else BEYOND_LUCK * charge
            if merit >= 0.0 and share >= least_share:
                first_varied = min(first_varied, draw)
            if merit > best.merit and share >= least_share:
                middle = middle_of(job, work, summary, cut.left, cut.right_mass) if job.monotonic else 0.0
                split = _split_of(job, work, cut, order, summary.mass, has_missing, trial)
                best = Choice(
                    merit, share, feature, draw, 0, split.left, split.right, split.threshold, split.missing_left, middle
                )
                if merit == 1.0:
                    break
        trial = trial + 1 if trial + 1 < order.trials else 0
        turn += int(trial == 0)
    return Choice(
        best.merit,
        best.share,
        best.feature,
        best.draw,
        first_varied,
        best.left,
        best.right,
        best.threshold,
        best.missing_left,
        best.middle,
    )
