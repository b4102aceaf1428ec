"""Formulas that score each feature of a node by information gain, and choose among them.

A feature's known cases become *runs*: weights of one code and one class, by rising code. An entropy is then a sum of
terms x log x, each rounded to an integer, so that it can be kept up run by run and is the same in any order.
"""

from typing import NamedTuple

from gputrees.data.codes import code_in
from gputrees.data.edges import between
from gputrees.growth.direct.job import MOST_DIGIT_BITS
from gputrees.growth.direct.sorting import onward, sort_between
from gputrees.growth.many_way.cases import MANY_WAYS, SIZE, SLIGHT, START, Rows, class_of, row_of, weight_of
from gputrees.growth.thresholds import last_code_within
from gputrees.numerics.elementary import LN2, clamp, from_order_key, log, order_key
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, past
from gputrees_backends.formulas.team import LANE, LANES, add_in_turn, last_lane, meet, team_add, team_max, team_sum
from gputrees_backends.layout import BIN_COUNT, CATEGORICAL, FIRST_EDGE

TERM_RANGE = 2.0**55  # for each unit of a node's weight; a logarithm takes up to six bits more
LOW_HALF = 2**32 - 1
CELLS_PER_CASE = 2  # up to which a histogram is quicker than a sort
NODE_UNITS = 2  # the field of a node that holds its weight
# Quinlan's rules: a side of a threshold needs this share of an average class, but never more than 25 cases; and a
# test's gain may fall this far short of the average.
SIDE_SHARE = 0.1
MOST_SIDE_CASES = 25.0
NEARLY_AVERAGE = 1e-3

# A row of scores. A choice has the same fields.
GAIN = 0  # in bits for each case; NO_TEST if the feature offers none
RATIO = 1
LAST_LEFT = 2
FIRST_RIGHT = 3
CHOSEN = 1  # of a choice: the feature
THRESHOLD = 3
SCORE_FIELDS = 4
NO_TEST = -1.0


class Rules(NamedTuple):
    quinlan: bool  # C4.5's rules, and not ID3's
    case: float  # the units of weight in one
    least_cases: float  # in two of a split's children
    least_gain: float
    classes: float  # declared ones included
    feature_count: int


class Runs(NamedTuple):
    keys: Ints  # a code above a class
    weights: Ints
    length: int
    known: int  # their weight
    scale: float  # of a term


class Test(NamedTuple):
    gain: float
    split_terms: int  # of the children's weights
    last_left: int
    first_right: int


def scratch_words(class_count: int, most_cases: int) -> int:
    return 2 * class_count + (1 << MOST_DIGIT_BITS) + (2 + CELLS_PER_CASE) * (most_cases + 8)


def _term(runs: Runs, weight: int) -> int:
    return int(float(weight) * log(float(max(weight, 1))) * runs.scale)


def _bits(terms: int) -> float:
    return float(terms) / TERM_RANGE / LN2


def _tally(rows: Rows, cases: Ints, size: int, feature: int, bins: int, keys: Ints, weights: Ints, cells: Ints) -> int:
    for cell in range(LANE, bins * rows.class_count, LANES):
        cells[cell] = 0
    meet()
    for at in range(LANE, size, LANES):
        cell = code_in(rows.codes, row_of(cases[at]), feature) * rows.class_count + class_of(rows, cases[at])
        team_add(cells, cell, weight_of(rows, cases[at]))
    meet()
    count = 0
    for first in range(rows.class_count, bins * rows.class_count, LANES):
        weight = cells[first + LANE] if first + LANE < bins * rows.class_count else 0
        count = onward(count, int(weight > 0))
        if weight > 0:
            keys[count - 1] = (first + LANE) // rows.class_count << 32 | (first + LANE) % rows.class_count
            weights[count - 1] = weight
    return last_lane(count)


def _sort(
    rows: Rows, cases: Ints, size: int, feature: int, bins: int, keys: Ints, weights: Ints, digits: Ints, spare: Ints
) -> int:
    """Each known case is a run."""
    count = 0
    for first in range(0, size, LANES):
        code = code_in(rows.codes, row_of(cases[first + LANE]), feature) if first + LANE < size else 0
        count = onward(count, int(code > 0))
        if code > 0:
            keys[count - 1] = code << 32 | first + LANE
    count = last_lane(count)
    ordered = sort_between(keys, spare, digits, count, bins)
    for at in range(LANE, count, LANES):
        case = cases[ordered[at] & LOW_HALF]
        weights[at] = weight_of(rows, case)
        keys[at] = ordered[at] >> 32 << 32 | class_of(rows, case)
    return count


def _ends_code(runs: Runs, at: int) -> bool:
    return at + 1 == runs.length or runs.keys[at] >> 32 != runs.keys[at + 1] >> 32


def _best_threshold(rules: Rules, runs: Runs, totals: Ints, lefts: Ints, weight: int, slight: float) -> Test:
    """A later threshold must gain more than `slight` over an earlier."""
    least = SIDE_SHARE * float(runs.known) / rules.case / rules.classes
    least = rules.least_cases if least <= rules.least_cases + SLIGHT else clamp(least, 0.0, MOST_SIDE_CASES)
    least = (least - SLIGHT) * rules.case
    unsplit = _term(runs, runs.known)
    best = 0.0
    best_at = -1
    best_left = 0
    tried = 0
    moved = 0
    left = 0
    for first in range(0, runs.length - 1, LANES):
        at = min(first + LANE, runs.length - 1)
        slot = runs.keys[at] & LOW_HALF
        added = runs.weights[at] * int(at == first + LANE)
        before = add_in_turn(lefts, slot, added)
        rest = totals[slot] - before
        change = _term(runs, before + added) - _term(runs, before) + _term(runs, rest - added) - _term(runs, rest)
        moved = onward(moved, change)
        left = onward(left, added)
        gain = 0.0
        if at + 1 < runs.length and _ends_code(runs, at) and float(min(left, runs.known - left)) >= least:
            gain = _bits(unsplit + moved - _term(runs, left) - _term(runs, runs.known - left))
            tried += 1
        while True:
            leader = -team_max(-at if gain > best + slight else -runs.length)
            if leader == runs.length:
                break
            best = from_order_key(team_max(order_key(gain if at == leader else 0.0)))
            best_left = team_max(left if at == leader else 0)
            best_at = leader
    tried = team_sum(tried)
    # Naming one threshold among those tried costs this much.
    best -= log(float(max(tried, 1))) / LN2 * rules.case / float(weight)
    if best <= slight:
        return Test(NO_TEST, 0, 0, 0)
    sides = _term(runs, best_left) + _term(runs, runs.known - best_left)
    return Test(best, sides, runs.keys[best_at] >> 32, runs.keys[best_at + 1] >> 32)


def _every_code(rules: Rules, runs: Runs, counted: Ints, terms: int, cells: Ints) -> Test:
    """`counted` has a zero for each class, and `terms` are those of the classes' totals."""
    count = 0
    for first in range(0, runs.length, LANES):
        ends = first + LANE < runs.length and _ends_code(runs, first + LANE)
        count = onward(count, int(ends))
        if ends:
            cells[count] = first + LANE + 1
    count = last_lane(count)
    children = 0
    by_class = 0
    large = 0
    for child in range(count):
        start = cells[child] if child > 0 else 0
        weight = 0
        for at in range(start + LANE, cells[child + 1], LANES):
            team_add(counted, runs.keys[at] & LOW_HALF, runs.weights[at])
            weight += runs.weights[at]
        weight = team_sum(weight)
        children += _term(runs, weight)
        large += int(float(weight) >= (rules.least_cases - SLIGHT) * rules.case)
        drained = _drain(runs, start, cells[child + 1], counted)
        by_class += drained
    gain = _bits(_term(runs, runs.known) - terms - children + team_sum(by_class))
    return Test(NO_TEST if large < 2 else gain if gain > 0.0 else 0.0, children, MANY_WAYS, 0)


def _drain(runs: Runs, start: int, stop: int, counted: Ints) -> int:
    """Clear the sums of the classes that some runs have, and return this lane's part of their terms."""
    terms = 0
    for first in range(start, stop, LANES):
        slot = runs.keys[min(first + LANE, stop - 1)] & LOW_HALF
        held = counted[slot]
        # Of the lanes that name a class, only the first finds its sum untouched.
        before = add_in_turn(counted, slot, -1)
        terms += _term(runs, held) if before == held and held > 0 else 0
        counted[slot] = 0
        meet()
    return terms


def score_feature(
    task: int,
    scratch: Ints,
    rows: Rows,
    rules: Rules,
    columns: IntTable,
    all_cases: Ints,
    nodes: IntTable,
    scores: FloatTable,
) -> None:
    """The scratch opens with two words for each class, which are all zero between tasks."""
    node = nodes[task // rules.feature_count]
    feature = task % rules.feature_count
    cases = past(all_cases, node[START])
    size = node[SIZE]
    weight = node[NODE_UNITS]
    bins = columns[feature, BIN_COUNT]
    totals = past(scratch, 0)
    counted = past(scratch, rows.class_count)
    digits = past(counted, rows.class_count)
    keys = past(digits, 1 << MOST_DIGIT_BITS)
    weights = past(keys, size + 8)
    cells = past(weights, size + 8)
    length = 0
    if bins * rows.class_count <= CELLS_PER_CASE * size:
        length = _tally(rows, cases, size, feature, bins, keys, weights, cells)
    else:
        length = _sort(rows, cases, size, feature, bins, keys, weights, digits, cells)
    meet()
    test = Test(NO_TEST, 0, 0, 0)
    ratio = 0.0
    if length > 0 and keys[0] >> 32 != keys[length - 1] >> 32:
        known = 0
        for at in range(LANE, length, LANES):
            team_add(totals, keys[at] & LOW_HALF, weights[at])
            known += weights[at]
        known = team_sum(known)
        runs = Runs(keys, weights, length, known, TERM_RANGE / float(weight))
        is_threshold = rules.quinlan and columns[feature, CATEGORICAL] == 0
        if is_threshold:
            # Beside very heavy cases, all that the others can gain is slight.
            slight = SLIGHT * clamp(1e3 * float(size) * rules.case / float(weight), 1e-6, 1.0)
            test = _best_threshold(rules, runs, totals, counted, weight, slight)
        meet()
        terms = _drain(runs, 0, length, totals)
        terms = team_sum(terms)
        for at in range(LANE, length if is_threshold else 0, LANES):
            counted[keys[at] & LOW_HALF] = 0
        if not is_threshold:
            test = _every_code(rules, runs, counted, terms, cells)
        information = _bits(_term(runs, weight) - test.split_terms - _term(runs, weight - known))
        ratio = test.gain / information if information > 0.0 else 0.0
    if LANE == 0:
        scores[task, GAIN] = test.gain
        scores[task, RATIO] = ratio
        scores[task, LAST_LEFT] = float(test.last_left)
        scores[task, FIRST_RIGHT] = float(test.first_right)
    meet()


def _by_gain(rules: Rules, scores: FloatTable, first: int) -> int:
    chosen = -1
    best = SLIGHT * SLIGHT
    for feature in range(rules.feature_count):
        if scores[first + feature, GAIN] > best and scores[first + feature, GAIN] >= rules.least_gain:
            chosen = feature
            best = scores[first + feature, GAIN] + SLIGHT * SLIGHT
    return chosen


def _by_ratio(rules: Rules, averaged: Ints, scores: FloatTable, first: int) -> int:
    total = 0.0
    count = 0
    for feature in range(rules.feature_count):
        if scores[first + feature, GAIN] != NO_TEST and averaged[feature] != 0:
            total += scores[first + feature, GAIN]
            count += 1
    chosen = -1
    best = 0.0
    for feature in range(rules.feature_count if count > 0 else 0):
        is_good = scores[first + feature, GAIN] >= total / float(count) - NEARLY_AVERAGE
        if is_good and scores[first + feature, RATIO] > best + SLIGHT:
            chosen = feature
            best = scores[first + feature, RATIO]
    return chosen


def choose_test(
    index: int, rules: Rules, averaged: Ints, columns: IntTable, edges: Floats, scores: FloatTable, choices: FloatTable
) -> None:
    """Ties go to the first feature. A threshold is the table's greatest value up to the middle of the node's gap."""
    first = index * rules.feature_count
    chosen = _by_ratio(rules, averaged, scores, first) if rules.quinlan else _by_gain(rules, scores, first)
    score = scores[first + max(chosen, 0)]
    bound = int(score[LAST_LEFT])
    choices[index, THRESHOLD] = 0.0
    if chosen >= 0 and bound != MANY_WAYS:
        own = past(edges, columns[chosen, FIRST_EDGE])
        above = int(score[FIRST_RIGHT])
        # A value in the very middle counts, however its decimals were rounded.
        bound = last_code_within(own, between(own[bound - 1], own[above - 1], 0.5 + 1e-9), bound, above)
        choices[index, THRESHOLD] = own[bound - 1]
    choices[index, GAIN] = score[GAIN]
    choices[index, CHOSEN] = float(chosen)
    choices[index, LAST_LEFT] = float(bound)
