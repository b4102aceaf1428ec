"""Packs all that a row adds to a side into one word, which Gini impurity and squared error allow with whole weights.

A word holds, from its low end: a count of rows, if leaves have a least size; then either a mass and an amount (of
the value, or of the second of two classes), or the masses of several classes. Many classes take several words, and a
row's top bits say which one is its own.
"""

from typing import NamedTuple

from gputrees.growth.direct.job import GINI, Job, Work
from gputrees.numerics.elementary import bit_length
from gputrees_backends.formulas import Ints, apart
from gputrees_backends.formulas.team import LANE, LANES, meet

SUM_BITS = 51  # a sum is exact as a float
WORD_SHIFT = 59
MOST_WORDS = 16
FIELDS_MASK = (1 << WORD_SHIFT) - 1
LEAST_VALUE_BITS = 26  # of the node's range
MOST_CLASS_BITS = 25  # squares are exact as floats


class Packing(NamedTuple):
    words: int  # 0 if the node's rows cannot be packed
    count_bits: int
    mass_bits: int
    amount_bits: int  # 0 for several classes
    per_word: int  # classes


def packing_of(job: Job, size: int, mass: int, slots: int) -> Packing:
    count_bits = bit_length(size) if job.least_leaf_rows > 1 and mass > size else 0
    mass_bits = bit_length(mass)
    room = min(SUM_BITS, 63 - count_bits - mass_bits)
    if job.packs and slots <= 2 and room - mass_bits >= (0 if job.criterion == GINI else LEAST_VALUE_BITS):
        return Packing(1, count_bits, mass_bits, room, 0)
    if job.packs and job.criterion == GINI and mass_bits <= MOST_CLASS_BITS:
        per_word = (WORD_SHIFT - count_bits) // mass_bits
        if slots <= per_word * MOST_WORDS:
            return Packing(
                1 if slots <= per_word else (slots + per_word - 1) // per_word, count_bits, mass_bits, 0, per_word
            )
    return Packing(0, 0, 0, SUM_BITS, 0)


def word_of(packed: int, words: int) -> int:
    return packed >> WORD_SHIFT if words > 1 else 0


def fields_of(packed: int, words: int) -> int:
    return packed & FIELDS_MASK if words > 1 else packed


@apart
def _pack_amounts(units: Ints, amounts: Ints, size: int, packing: Packing, are_classes: bool, packed: Ints) -> None:
    one = int(packing.count_bits > 0)
    for at in range(LANE, size if are_classes else 0, LANES):
        packed[at] = ((((units[at] & -amounts[at]) << packing.mass_bits) + units[at]) << packing.count_bits) + one
    for at in range(LANE, 0 if are_classes else size, LANES):
        packed[at] = (((amounts[at] << packing.mass_bits) + units[at]) << packing.count_bits) + one


@apart
def _pack_few_classes(units: Ints, classes: Ints, size: int, packing: Packing, packed: Ints) -> None:
    for at in range(LANE, size, LANES):
        packed[at] = (units[at] << (packing.count_bits + classes[at] * packing.mass_bits)) + int(packing.count_bits > 0)


@apart
def _pack_classes(units: Ints, classes: Ints, size: int, places: Ints, one: int, packed: Ints) -> None:
    for at in range(LANE, size, LANES):
        place = places[classes[at]]
        packed[at] = (units[at] << (place & 63)) + (place >> WORD_SHIFT << WORD_SHIFT) + one


def pack_rows(job: Job, work: Work, size: int, slots: int, packing: Packing) -> None:
    if packing.amount_bits > 0:
        _pack_amounts(work.units, work.amounts, size, packing, job.criterion == GINI, work.packed)
    elif packing.words == 1:
        _pack_few_classes(work.units, work.amounts, size, packing, work.packed)
    else:
        meet()
        word = 0
        field = 0
        for slot in range(slots if LANE == 0 else 0):
            work.carry[slot] = (word << WORD_SHIFT) + packing.count_bits + field * packing.mass_bits
            word += int(field + 1 == packing.per_word)
            field = field + 1 if field + 1 < packing.per_word else 0
        meet()
        _pack_classes(work.units, work.amounts, size, work.carry, int(packing.count_bits > 0), work.packed)
    meet()
