import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputrees.growth import fields
from gputrees.growth.stored.line_search import LineSearch
from gputrees.numerics.quantiles import weighted_quantile
from gputrees_backends.protocol import Scored

numbers = st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False) | st.integers(-3, 3).map(float)


@given(st.lists(st.tuples(numbers, st.integers(1, 4)), min_size=1, max_size=60), st.floats(0, 1))
def test_a_weighted_quantile_is_that_of_the_repeated_values(rows, level):
    values, units = map(np.array, zip(*rows, strict=True))
    repeated = np.sort(np.repeat(values, units))
    twice_below = 1 + int(level * (2 * len(repeated) - 2))
    low, high = repeated[(twice_below - 1) // 2], repeated[twice_below // 2]
    found = weighted_quantile(values.view(np.int64).tolist(), units.tolist(), len(rows), twice_below)
    assert found == (low if low == high else low / 2 + high / 2)


@pytest.mark.parametrize("weighted", [False, True])
def test_reaches_are_exact_however_far_a_round_moves_them(backend, weighted):
    rng, count = np.random.default_rng(0), 20_001
    weights = rng.integers(1, 5, count).astype(float) if weighted else None
    search = LineSearch(backend, weights, count, (0.5, 0.5), np.zeros(fields.RULE_FIELDS, np.int64), None)
    spread, crowded = rng.normal(size=(2, count)), rng.uniform(1.2, 1.3, (2, count))
    for scores in (spread, 0.95 * spread, 0.5 * spread, spread, crowded, 0.99 * crowded, spread.round(1)):
        rows = Scored(backend.receive(scores), backend.receive(np.zeros((1, count))), None)
        expected = np.quantile(np.abs(scores), 0.777, axis=1, weights=weights, method="inverted_cdf")
        np.testing.assert_array_equal(backend.download(search.renew_reaches(rows, 0.777)), expected)
