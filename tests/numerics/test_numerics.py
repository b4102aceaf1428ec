import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputrees.numerics.elementary import exp, exponent_above, log
from gputrees.numerics.hashing import derive, shuffled
from gputrees.numerics.sums import count_each, stable_sum
from gputrees_backends.formulas import FloatTable


def evaluate(index: int, table: FloatTable) -> None:
    table[index, 1] = exp(table[index, 0])
    table[index, 2] = log(table[index, 1])


def test_exp_and_log_are_accurate_and_alike_everywhere(backend):
    rng = np.random.default_rng(0)
    expected = np.zeros((6000, 3))
    expected[:, 0] = np.r_[rng.uniform(-708, 708, 2000), rng.normal(size=2000), rng.normal(size=2000) * 1e-6]
    table = backend.receive(expected.copy())
    backend.each(evaluate, len(expected), table)
    for index in range(len(expected)):
        evaluate(index, expected)
    np.testing.assert_array_equal(backend.download(table), expected)
    np.testing.assert_array_max_ulp(expected[:, 1], np.exp(expected[:, 0]), 2)
    np.testing.assert_array_max_ulp(expected[:, 2], np.log(expected[:, 1]), 2)


def test_exp_saturates():
    assert (exp(-1e300), exp(math.inf)) == (exp(-708.0), exp(708.0))


@given(st.floats(1e-300, 1e300))
def test_exponent_above(value):
    assert exponent_above(-value) == math.frexp(value)[1]


def test_derive_is_splitmix64():
    # The generator's first outputs from a seed of zero.
    assert [derive(0, index) % 2**64 for index in range(2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@given(st.integers(-(2**63), 2**63 - 1), st.integers(1, 70))
def test_shuffled_is_a_permutation(key, count):
    assert sorted(shuffled(key, index, count) for index in range(count)) == list(range(count))


def test_every_pair_is_drawn_about_equally_often():
    pairs = [tuple(index for index in range(6) if shuffled(derive(1, key), index, 6) < 2) for key in range(3000)]
    _, counts = np.unique(pairs, axis=0, return_counts=True)
    assert counts == pytest.approx([200] * 15, abs=60)


@pytest.mark.parametrize("size", [1, 2, 3, 50_000])
def test_numbers_are_counted_across_chunks(size):
    numbers = np.random.default_rng(0).integers(size, size=120_001)
    np.testing.assert_array_equal(count_each(numbers.astype(float), size), np.bincount(numbers, minlength=size))


def test_stable_sum_is_accurate_in_any_order():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=100_000) * 10.0 ** rng.integers(-6, 6, 100_000)
    assert stable_sum(terms) == stable_sum(rng.permutation(terms)) == math.fsum(terms)
