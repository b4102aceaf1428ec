import pickle

import numpy as np
import pytest

from tests.behaviour.families import assert_same_output, assert_separates, families, quality, score
from tests.behaviour.tables import objects, smooth_table, table_of

ALTERNATING = np.arange(120) % 2


@families(gpu=True)
def test_large_neighbours_are_separated(family):
    for low in (20240115, 2**53, 2**60, np.datetime64("2024-01-15T10:00:00.123456789")):
        X = (low + ALTERNATING)[:, None]
        assert_separates(pickle.loads(pickle.dumps(family.quick_fit(X, ALTERNATING))), X, ALTERNATING)


@families()
def test_wide_integers_stay_exact_in_masked_arrays_and_mixed_lists(family):
    masked = np.ma.masked_array(np.c_[2**60 + ALTERNATING, ALTERNATING], [[False, True]] * len(ALTERNATING))
    for X in (masked, [[2**60 + int(step), 0.5] for step in ALTERNATING]):
        assert_separates(family.quick_fit(X, ALTERNATING), X, ALTERNATING)


@families(without=["ranges"])
def test_the_seconds_of_a_timestamp_are_separated(family):
    seconds = np.arange(240) % 60
    X, y = 1.7e9 + seconds[:, None], 1 * (seconds > 36)
    assert_separates(family.quick_fit(X, y), X, y)


@families()
def test_neighbours_that_no_origin_separates_are_reported(family):
    X, y = table_of(objects([0, 1, 2**60, 2**60 + 1]), 30), ALTERNATING
    with pytest.warns(UserWarning, match=r"'c' of X spans over 2\*\*53 times the gap"):
        family.quick_fit(X, y)
    assert_separates(family.quick_fit(X, y, X["c"] > 1), X[2:4], y[2:4])


@families(gpu=True)
def test_the_features_unit_does_not_matter(family):
    X, signal = smooth_table(200)
    y = 1 * (signal > 0)
    assert_same_output(family.quick_fit(X * 1e-9, y), X * 1e-9, family.quick_fit(X, y), X)


@families(without=["many-way"], gpu=True)
@pytest.mark.parametrize("common", [0, 1])
def test_a_first_nan_follows_the_heavier_child(family, common):
    y = np.where(np.arange(200) % 5 == 0, 1 - common, common)
    scores = score(family.quick_fit(1.0 * y[:, None], y), [[np.nan], [common], [1 - common]])
    assert scores[0] == scores[1] != scores[2]


@families(gpu=True)
def test_infinities_are_the_extremes_and_not_missing(family):
    values = np.array([-np.inf, -1.0, 1.0, np.inf, np.nan])
    X = np.tile(values, 24)[:, None]
    for odd in (0, 3) if "many-way" in family.traits else (0, 3, 4):
        y = 1 * (np.arange(120) % 5 == odd)
        assert_separates(family.quick_fit(X, y), X, y)
    finite = family.quick_fit(ALTERNATING[:, None], ALTERNATING)
    assert_same_output(finite, [[-np.inf], [np.inf]], finite, [[0], [1]])


@families(without=["many-way"], gpu=True)
def test_being_missing_is_enough_to_split_on(family):
    X = np.where(ALTERNATING, np.nan, 1.0)[:, None]
    assert_separates(family.quick_fit(X, ALTERNATING), X, ALTERNATING)


@families(without=["weak", "ranges"])
def test_bands_in_a_column_of_zeros_are_learned(family):
    X, y = np.zeros((40_000, 1)), np.zeros(40_000)
    X[::100, 0] = 1 + np.random.default_rng(0).random(400)
    y[::100] = (X[::100, 0] * 10).astype(int) % 2
    fit = family.quick_fit if "ranker" in family.traits else family.fit
    assert quality(fit(X, y, qid=np.arange(40_000) // 400), X[::100], y[::100]) > 0.9


@families()
def test_a_few_far_values_are_separated(family):
    rng = np.random.default_rng(0)
    X = rng.permutation(np.r_[rng.random(20_000), [1000] * 25])[:, None]
    assert_separates(family.fit(X, 1 * (X[:, 0] > 1)), X, X[:, 0] > 1)
