import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from tests.support import assert_same_model, classes_of, messy_table

X, SIGNAL = messy_table(1200)


@pytest.mark.parametrize("limits", [{"max_depth": 3, "max_leaf_nodes": None}, {"max_depth": None, "max_leaf_nodes": 7}])
def test_equals_scikit_learns_histogram_boosting_where_bins_are_exact(device, limits):
    exact, weights = np.round(X, 1), np.random.default_rng(0).uniform(0.5, 2, len(X))
    common = {"min_samples_leaf": 30, "l2_regularization": 1.0, **limits}
    ours = GradientBoostingRegressor(n_estimators=15, device=device, **common).fit(exact, SIGNAL, weights)
    theirs = HistGradientBoostingRegressor(max_iter=15, **common).fit(exact, SIGNAL, weights)
    np.testing.assert_allclose(ours.predict(exact), theirs.predict(exact), atol=1e-5)
    ours = GradientBoostingClassifier(n_estimators=15, device=device, **common).fit(exact, SIGNAL > 1, weights)
    theirs = HistGradientBoostingClassifier(max_iter=15, **common).fit(exact, SIGNAL > 1, weights)
    np.testing.assert_allclose(ours.predict_proba(exact), theirs.predict_proba(exact), atol=1e-5)


def test_many_classes_are_learned_as_well_as_by_scikit_learn():
    X, new, y, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    ours, theirs = GradientBoostingClassifier(n_estimators=100).fit(X, y), HistGradientBoostingClassifier().fit(X, y)
    assert log_loss(truth, ours.predict_proba(new)) < 1.1 * log_loss(truth, theirs.predict_proba(new))


@pytest.mark.parametrize(("name", "most"), [("flights", 0.45), ("adult", 0.285), ("letter", 0.13)])
def test_real_tables_fit_as_pandas_reads_them(real_table, name, most):
    X, new, y, truth = train_test_split(*real_table(name), test_size=0.2, random_state=0)
    assert log_loss(truth, GradientBoostingClassifier(n_estimators=100).fit(X, y).predict_proba(new)) < most


def test_integer_weights_equal_repeated_rows(device):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    exact, y = np.round(X[:, :3], 1), classes_of(SIGNAL, 3)
    model = GradientBoostingClassifier(
        n_estimators=4, max_depth=2, min_samples_leaf=1, l2_regularization=1, device=device
    )
    weighted = model.fit(exact, y, counts).predict_proba(exact)
    repeated = model.fit(exact.repeat(counts, axis=0), y.repeat(counts)).predict_proba(exact)
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)


@pytest.mark.parametrize(("penalty", "subsample"), [(0.0, 1.0), (0.25, 0.8)], ids=["plain", "as tuned"])
def test_classes_of_very_unequal_size_converge(penalty, subsample):
    y = np.repeat(np.arange(30), np.geomspace(5, 3000, 30).astype(int))
    rng = np.random.default_rng(0)
    table = 10 * rng.normal(size=(30, 6))[y] + rng.normal(size=(len(y), 6))
    shape = {"l2_regularization": penalty, "subsample": subsample, "random_state": 0}
    model = GradientBoostingClassifier(n_estimators=100, learning_rate=0.3, **shape).fit(table, y)
    assert log_loss(y, model.predict_proba(table)) < 1e-3


def test_a_tiny_table_is_learned_at_the_defaults():
    table = np.arange(30.0)[:, None]
    assert GradientBoostingRegressor().fit(table, table[:, 0] > 11).score(table, table[:, 0] > 11) > 0.999


def test_missingness_alone_separates(device):
    table = np.tile([1.0, np.nan], 50)[:, None]
    model = GradientBoostingClassifier(n_estimators=3, device=device).fit(table, np.isnan(table[:, 0]))
    assert model.predict([[1], [np.nan], [np.inf], [-np.inf]]).tolist() == [False, True, False, False]


def test_the_seed_decides_the_draws():
    one, same, other = (
        GradientBoostingRegressor(n_estimators=3, subsample=0.5, random_state=seed).fit(X, SIGNAL) for seed in (1, 1, 2)
    )
    assert_same_model(one, same)
    assert not np.array_equal(one.predict(X), other.predict(X))


def test_a_pickle_holds_the_model_and_no_caches(device):
    model = GradientBoostingClassifier(n_estimators=3, categorical_features=[4], device=device).fit(X, SIGNAL > 1)
    saved, expected = pickle.dumps(model), model.predict_proba(X)
    assert pickle.dumps(model) == saved
    assert_same_model(pickle.loads(saved), model)
    np.testing.assert_array_equal(pickle.loads(saved).predict_proba(X), expected)


def test_inside_a_parallel_search():
    grid = {"max_depth": [1, 4]}
    search = GridSearchCV(GradientBoostingRegressor(n_estimators=10, device="cpu"), grid, cv=2, n_jobs=2)
    assert search.fit(X, SIGNAL).best_params_ == {"max_depth": 4}


def test_every_parameter_is_described():
    for kind in (GradientBoostingClassifier, GradientBoostingRegressor):
        assert all(f"\n{name} : " in kind.__doc__ for name in kind().get_params())
