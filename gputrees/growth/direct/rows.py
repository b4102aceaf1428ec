"""Formulas for the list of rows, in which each node owns a range. Weights and targets move along with the rows.

So a node reads them in order, and only its features' codes are scattered.
"""

from typing import NamedTuple

from gputrees.growth.direct.impurity import has_classes
from gputrees.growth.direct.job import Job
from gputrees.model.routing import BY_SET, MISSING_RIGHT, above_bound_or_outside_set
from gputrees_backends.formulas import (
    Floats,
    Ints,
    IntTable,
    Unsigned,
    apart,
    float_bits,
    unsigned_at,
)
from gputrees_backends.formulas.dealing import Columns, deal
from gputrees_backends.formulas.team import LANE, LANES, meet, team_add, team_max
from gputrees_backends.layout import END

ABOVE_ALL = 2**32
DEALT_AT_ONCE = 512
LEAST_GATHERED = 64


class Rows(NamedTuple):
    """Each has two halves of `Job.positions`: for the nodes of even depth, and for those of odd."""

    numbers: Unsigned
    weights: Ints  # whole numbers, or the bits of floats
    targets: Ints  # of the first output: a slot, or the bits of a value


class Codes(NamedTuple):
    """Where a node's rows have one feature: the i-th at first + numbers[start + i] * step."""

    table: Unsigned
    size: int
    first: int
    step: int
    numbers: Unsigned
    start: int


class Span(NamedTuple):
    low: int
    high: int


def target_word(targets: Floats, index: int, is_class: bool) -> int:
    return int(targets[index]) if is_class else float_bits(targets[index])


def load_row(position: int, job: Job, roots: IntTable, rows: Rows) -> None:
    """Fill in a root's row. The second half of the weights starts as a (trees, rows) table."""
    tree = position // job.row_count
    if position < roots[tree, END]:
        row = unsigned_at(rows.numbers, position, 4)
        rows.weights[position] = rows.weights[job.positions + tree * job.row_count + row]
        rows.targets[position] = target_word(job.targets, row * job.outputs, has_classes(job.criterion))


def codes_of(job: Job, numbers: Unsigned, start: int, size: int, feature: int, part: int) -> Codes:
    """`part` is the caller's number among the teams that search the node."""
    if size < job.scattered_rows:
        return Codes(job.by_row, job.code_size, feature, job.feature_count, numbers, start)
    return Codes(job.by_column, job.code_size, feature * job.row_count, 1, numbers, start)


def code_at(codes: Codes, at: int, code_size: int) -> int:
    row = unsigned_at(codes.numbers, codes.start + at, 4)
    return unsigned_at(codes.table, codes.first + row * codes.step, code_size)


def _read(codes: Codes, code_size: int, size: int, step: int, target: Ints) -> Span:
    low = ABOVE_ALL
    high = 0
    for at in range(LANE, size, LANES):
        code = code_at(codes, at, code_size)
        target[at * step] = code
        low = min(low, code)
        high = max(high, code)
    return Span(-team_max(-low), team_max(high))


def read_codes_apart(codes: Codes, size: int, step: int, target: Ints) -> Span:
    """Store them `step` apart. Each size of code gets a loop of its own."""
    if codes.size == 1:
        return _read(codes, 1, size, step, target)
    if codes.size == 2:
        return _read(codes, 2, size, step, target)
    return _read(codes, 4, size, step, target)


def _gather(codes: Codes, code_size: int, start: int, count: int, target: Ints) -> None:
    for at in range(LANE, count, LANES):
        target[at] = code_at(codes, start + at, code_size)


@apart
def gather(codes: Codes, start: int, count: int, target: Ints) -> None:
    """A loop that does nothing else has the most cache misses under way at once."""
    if codes.size == 1:
        _gather(codes, 1, start, count, target)
    elif codes.size == 2:
        _gather(codes, 2, start, count, target)
    else:
        _gather(codes, 4, start, count, target)


@apart
def read_codes(codes: Codes, size: int, target: Ints) -> Span:
    if size < LEAST_GATHERED:
        return read_codes_apart(codes, size, 1, target)
    gather(codes, 0, size, target)
    low = ABOVE_ALL
    high = 0
    for at in range(LANE, size, LANES):
        low = min(low, target[at])
        high = max(high, target[at])
    return Span(-team_max(-low), team_max(high))


class Step(NamedTuple):
    bound: int
    link: int
    sets: Ints


def spell_out(members: Ints, bin_count: int, bits: Ints) -> None:
    """Turn a list of categories into a run of bits, which is quicker to ask."""
    for word in range(LANE, (bin_count + 63) >> 6, LANES):
        bits[word] = 0
    meet()
    for at in range(LANE, members[0], LANES):
        team_add(bits, members[1 + at] >> 6, 1 << (members[1 + at] & 63))
    meet()


def _mark_lefts(step: Step, count: int, codes: Ints) -> None:
    for at in range(LANE, count, LANES):
        codes[at] = int(not above_bound_or_outside_set(step.bound, step.link, codes[at], step.sets))


@apart
def deal_rows(codes: Codes, size: int, step: Step, marks: Ints, rows: Rows, origin: int, to: int) -> int:
    """Move the rows at `origin` to the range at `to`, filling it from both ends, and return how many rows went left."""
    columns = Columns(rows.numbers, rows.weights, rows.targets)
    lefts = 0
    for start in range(0, size, DEALT_AT_ONCE):
        count = min(DEALT_AT_ONCE, size - start)
        gather(codes, start, count, marks)
        if step.link & BY_SET == 0:  # the usual case gets a loop of its own
            _mark_lefts(Step(step.bound, step.link & MISSING_RIGHT, step.sets), count, marks)
        else:
            _mark_lefts(step, count, marks)
        added = deal(columns, origin + start, count, marks, to + lefts, to + size - 1 - start + lefts)
        lefts += added
    return lefts
