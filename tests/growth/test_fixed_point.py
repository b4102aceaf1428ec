"""Integer sums must not lose small values beside huge ones."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from tests.support import classes_of, messy_table

X, Y = messy_table(1500)


def fitted(device, y, weights=None, **parameters):
    parameters = {"n_estimators": 12, "learning_rate": 0.5, "max_depth": 4, "device": device} | parameters
    return GradientBoostingRegressor(**parameters).fit(X, y, weights).predict(X)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e20, 0), (1, 1e9), (1e-200, 0), (1e95, 0)])
def test_the_targets_units_do_not_matter(device, factor, shift):
    score = r2_score(Y, (fitted(device, Y * factor + shift) - shift) / factor)
    assert score == pytest.approx(r2_score(Y, fitted("cpu", Y)), abs=0.003)


@pytest.mark.parametrize("weight", [1e-8, 1e9, 2.0**-300, 2.0**300])
def test_the_weights_units_do_not_matter(device, weight):
    models = [
        GradientBoostingClassifier(n_estimators=10, device=device).fit(X, Y > 1, np.full(len(Y), each))
        for each in (1.0, weight)
    ]
    assert np.abs(models[0].predict_proba(X) - models[1].predict_proba(X)).mean() < 1e-3


@pytest.mark.parametrize("heavy_rows", [1, 750])
def test_light_rows_are_learned_beside_rows_a_trillion_times_heavier(device, heavy_rows):
    light = np.arange(len(Y)) >= heavy_rows
    table = np.column_stack([light, X])
    model = GradientBoostingRegressor(n_estimators=15, learning_rate=1.0, min_samples_leaf=1, device=device)
    model.fit(table, np.where(light, Y, 0), np.where(light, 1, 1e12))
    assert r2_score(Y[light], model.predict(table[light])) > 0.95


def test_light_rows_are_learned_in_a_large_table():
    table = np.random.default_rng(0).random((300_000, 2))
    light = (table[:, 0] > 0.5) & (np.arange(len(table)) % 2 == 0)
    table[:, 0], y = light, np.sin(6 * table[:, 1]) * light
    model = GradientBoostingRegressor(n_estimators=40).fit(table, y, np.where(light, 1, 1e12))
    assert r2_score(y[light], model.predict(table[light])) > 0.95


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("weight", [1e10, 1e14])
def test_one_heavy_row_leaves_the_other_classes_learned(classes, weight):
    y = classes_of(Y, classes)
    assert GradientBoostingClassifier().fit(X, y, np.r_[weight, np.ones(len(y) - 1)]).score(X, y) > 0.85


def test_one_huge_target_leaves_the_others_fitted(device):
    y = np.r_[1e12, Y[1:]]
    predicted = fitted(device, y, learning_rate=1.0, max_depth=8, min_samples_leaf=1, max_bins=None)
    assert r2_score(Y[1:], predicted[1:]) > 0.95


def test_a_constant_target_grows_no_splits(device):
    model = GradientBoostingRegressor(n_estimators=3, device=device).fit(X, np.full(len(X), 0.1))
    assert len(model.trees_.value) == 3
    np.testing.assert_allclose(model.predict(X), 0.1)
