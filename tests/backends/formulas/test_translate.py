from typing import NamedTuple

import numpy as np
import pytest

from gputrees_backends.cpu.backend import CpuBackend
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, bits_float, float_bits, wrapping_multiply
from gputrees_backends.formulas.translate import translate
from gputrees_backends.formulas.types import FormulaError

LIST = [1, 2]
TINY = 5e-324


class Pair(NamedTuple):
    signed: int  # a C++ keyword
    half: float


def pair_of(number: int) -> Pair:
    return Pair(-number, float(number) / 2.0)


def every_construct(index: int, numbers: IntTable, floats: FloatTable) -> None:
    row = numbers[index]
    a = row[0]
    b = row[1]
    x = floats[index, 0]
    row[2] = a // b + 1000 * (a % b)
    row[3] = wrapping_multiply(a << 40, b * 123456789012345) ^ (a >> 1)
    total = 0
    for step in range(abs(b), 12):
        if step == 5:
            continue
        if step > 9 and not (a < 0 or b < 0):
            break
        total += step
    while total > 20:
        total -= 7
    row[4] = total + min(a, b) * max(a, b) + int(x) + pair_of(a).signed + int((a > 0) ^ (b > 0))
    floats[index, 1] = x * x - x / 3.0 + pair_of(b).half  # a fused multiply-add would round differently
    floats[index, 2] = bits_float(float_bits(abs(x)) + 1) if x != 0.0 else TINY * 3.0


def test_every_backend_agrees_with_python(backend):
    rng = np.random.default_rng(0)
    numbers = rng.integers(1, 12, (300, 5)) * rng.choice([-1, 1], (300, 5))
    floats = rng.normal(size=(300, 3)) * 5
    floats[0] = 0
    tables = backend.receive(numbers.copy()), backend.receive(floats.copy())
    backend.each(every_construct, 300, *tables)
    for index in range(300):
        every_construct(index, numbers, floats)
    np.testing.assert_array_equal(backend.download(tables[0]), numbers)
    np.testing.assert_array_equal(backend.download(tables[1]), floats)


def mixes_types(a: int, x: float) -> float:
    return a * x


def divides_integers(a: int) -> float:
    return a / 2


def retypes(a: int) -> float:
    a = 0.5
    return a


def branches_on_a_number(a: int) -> int:
    return 1 if a else 0


def float_minimum(x: float) -> float:
    return min(x, 0.0)


def falls_off_the_end(a: int) -> int:
    if a > 0:
        return 1


def unannotated(a) -> int:
    return a


def reads_a_list(a: int) -> int:
    return LIST[a]


def counts_from_the_end(values: Floats) -> float:
    return values[-1]


def calls_a_library(x: float) -> float:
    return np.exp(x)


def recurses(a: int) -> int:
    return recurses(a)


def stores(values: Ints) -> int:
    values[0] = 1
    return 1


def hides_a_store(values: Ints) -> int:
    return values[0] + stores(values)


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        (mixes_types, "float where int is needed"),
        (divides_integers, "unsupported operator on int"),
        (retypes, "int where float is needed"),
        (branches_on_a_number, "int where bool is needed"),
        (float_minimum, "unsupported function or argument types"),
        (falls_off_the_end, "does not return"),
        (unannotated, "annotated"),
        (reads_a_list, "not a variable or a scalar constant"),
        (counts_from_the_end, "counts from zero"),
        (calls_a_library, "unsupported function"),
        (recurses, "recursion"),
        (hides_a_store, "called as a statement"),
    ],
)
def test_what_backends_could_disagree_on_is_refused(formula, reason):
    with pytest.raises(FormulaError, match=f"{formula.__name__}: .*{reason}"):
        translate(formula)


def test_the_cpu_refuses_the_same_formulas():
    with pytest.raises(FormulaError):
        CpuBackend().each(mixes_types, 1, 1.0)
