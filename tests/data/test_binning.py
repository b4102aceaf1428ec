import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputrees.data import binning
from gputrees.data.edges import EXACT
from gputrees.data.tables import MatrixTable

RNG = np.random.default_rng(0)


def binned(backend, values, max_bins=255):
    """Return one column's codes, its edges and whether it is exact."""
    table = binning.bin_table(backend, MatrixTable(np.asarray(values)[:, None]), np.zeros(1, int), max_bins)
    edges = backend.download(table.edges)[: table.bin_counts[0] - 1]
    return backend.download(table.bins.by_column)[0], edges, backend.download(table.bins.columns)[0, EXACT]


@given(
    pool=st.lists(st.floats(), min_size=1, max_size=60),
    max_bins=st.sampled_from([2, 3, 7, 30, None]),
    skew=st.sampled_from([0.2, 5]),
    seed=st.integers(0, 99),
)
def test_codes_follow_the_order_of_any_floats(backend, pool, max_bins, skew, seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(pool, 400, p=rng.dirichlet([skew] * len(pool)))
    codes, edges, exact = binned(backend, values, max_bins)
    present = ~np.isnan(values)
    distinct = len(np.unique(values[present]))
    assert len(edges) <= (max_bins or 400)
    assert (edges[1:] > edges[:-1]).all()
    np.testing.assert_array_equal(codes, np.where(present, np.searchsorted(edges, values) + 1, 0))
    assert exact == (distinct <= (max_bins or 400))
    assert len(np.unique(codes[present])) == (distinct if exact else len(edges))


def test_bins_hold_equal_shares(backend):
    counts = np.bincount(binned(backend, RNG.lognormal(size=25_500))[0])[1:]
    assert len(counts) == 255
    assert np.percentile(counts, 5) >= 95
    assert counts.max() <= 105


def test_ties_do_not_use_up_bins(backend):
    values = np.r_[np.zeros(39_600), RNG.uniform(-1, 1, 400)]
    codes, edges, _ = binned(backend, values)
    assert len(edges) > 240
    assert (codes == codes[0]).sum() == 39_600


@pytest.mark.parametrize("sign", [1, -1])
def test_a_wide_gap_gets_an_edge(backend, sign):
    codes, _, _ = binned(backend, sign * np.r_[RNG.random(20_000), 1000 + RNG.random(25), 1e12])
    assert set(codes[:20_000]).isdisjoint(codes[20_000:])


@pytest.mark.parametrize("rare_values", [3, 400])
def test_values_that_the_sample_missed_are_binned(backend, monkeypatch, rare_values):
    monkeypatch.setattr(binning, "SAMPLE_ROWS", 100)
    values = np.zeros(20_000)
    unsampled = np.setdiff1d(np.arange(20_000), binning.sample_rows(20_000, 16 * 255))
    values[unsampled[:rare_values]] = np.arange(rare_values) + 1
    codes, edges, exact = binned(backend, values)
    assert exact == (rare_values == 3)
    assert len(np.unique(codes)) >= min(rare_values + 1, 200)
    np.testing.assert_array_equal(codes, np.searchsorted(edges, values) + 1)


def test_the_sample_is_even_and_out_of_step_with_periods():
    rows = binning.sample_rows(1_000_000, 1000)
    np.testing.assert_array_equal(rows // 1000, np.arange(1000))
    assert np.bincount(rows % 10).min() > 70


@pytest.mark.parametrize(("distinct", "dtype"), [(255, np.uint8), (256, np.uint16), (65_536, np.uint32)])
def test_codes_are_as_narrow_as_the_bins_allow(backend, distinct, dtype):
    codes, _, _ = binned(backend, np.arange(distinct), None)
    np.testing.assert_array_equal(codes, np.arange(1, distinct + 1, dtype=dtype), strict=True)
