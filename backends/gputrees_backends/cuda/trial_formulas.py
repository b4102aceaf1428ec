"""Formulas for the self-check, so plain that NumPy can say what each kernel must give."""

from typing import NamedTuple

from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable
from gputrees_backends.formulas.team import (
    LANE,
    LANES,
    add_in_turn,
    last_lane,
    meet,
    running_sum,
    team_add,
    team_max,
    team_sum,
)
from gputrees_backends.protocol import Criterion, Encoder, Objective, Quantizer, Routing

CHILD_STEP = 256  # a link is its child times this, plus its feature


class Derivatives(NamedTuple):
    value: float
    mass: float


class Cell(NamedTuple):
    value: int
    mass: int


class Tally(NamedTuple):
    first: int
    second: int
    third: int
    fourth: int
    fifth: int


def calculate(index: int, numbers: FloatTable, offset: float, negate: bool, results: FloatTable) -> None:
    results[0, index] = numbers[0, index] * numbers[1, index] + offset
    results[1, index] = (-numbers[0, index] if negate else 0.0) / numbers[1, index]


def sort_digits(task: int, scratch: Ints, digits: IntTable, size: int, results: IntTable, summaries: IntTable) -> None:
    """A counting sort of digits below 32. `size` is a multiple of any team's lanes."""
    if LANE < 32:
        scratch[LANE] = 0
    meet()
    total = 0
    for at in range(LANE, size, LANES):
        team_add(scratch, digits[task, at], 1)
        total += digits[task, at]
    meet()
    held = scratch[LANE] if LANE < 32 else 0
    reached = running_sum(held)
    if LANE < 32:
        scratch[LANE] = reached - held
    for at in range(LANE, size, LANES):
        place = add_in_turn(scratch, digits[task, at], 1)
        results[task, place] = at
    total = team_sum(total)
    held = team_max(held)
    reached = last_lane(reached)
    if LANE == 0:
        summaries[task, 0] = total
        summaries[task, 1] = held
        summaries[task, 2] = reached


def encode(value: float, below: int, column: Ints, edges: Floats) -> int:
    return below + 1


def couple(first: float, second: float) -> float:
    return (first + second) / 2.0


def derive(score: float, target: float, output: int, shared: float, constant: float) -> Derivatives:
    return Derivatives(shared, target + constant)


def tally(value: float, mass: float, value_peak: float, mass_peak: float) -> Tally:
    return Tally(int(value), int(mass), 1, int(value_peak), int(mass_peak))


def quantize(value: float, mass: float, scales: Floats, rules: Ints) -> Cell:
    return Cell(int(value), int(mass))


def in_sample(sample_key: int, row: int, rules: Ints) -> bool:
    return row % sample_key != 0


def considers(node: Ints, feature: int, rules: Ints) -> bool:
    return True


def prepare(node: Ints, feature: int, scales: Floats, rules: Ints) -> float:
    return scales[0]


def gain(scale: float, value: int, mass: int) -> float:
    return scale * abs(float(value))


def subset_gain(scale: float, value: int, mass: int, listed: int, present: int) -> float:
    return gain(scale, value, mass)


def feature_of(link: int) -> int:
    return link % CHILD_STEP


def child_of(link: int) -> int:
    return link // CHILD_STEP


def goes_right(bound: int, link: int, code: int, sets: Ints) -> bool:
    return code > bound


def irregular(link: int) -> bool:
    return False


def shift_of(link: int) -> int:
    return 0


ENCODER = Encoder(encode)
OBJECTIVE = Objective(derive, couple, couple)
QUANTIZER = Quantizer(tally, quantize, in_sample)
CRITERION = Criterion(considers, prepare, gain, subset_gain, gain)
ROUTING = Routing(feature_of, child_of, goes_right, irregular, shift_of)
