import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from gputrees import (
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    RandomForestRegressor,
)
from gputrees_backends.arrays import is_device_array, to_host
from tests.support import assert_same_model, classes_of, messy_table, on_gpu


def members_predictions(model, X):
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    return np.array([member.predict(X[:, features]) for member, features in pairs])


def test_bagged_trees_are_a_forest_that_tries_every_feature(device):
    X, y = messy_table(300)
    bagged = BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=3), 4, random_state=0, device=device).fit(X, y)
    assert_same_model(bagged, RandomForestRegressor(4, min_samples_leaf=3, max_bins=None, random_state=0).fit(X, y))


@pytest.mark.parametrize("estimator", [None, Ridge(), KNeighborsRegressor()], ids=str)
@pytest.mark.parametrize("repeats", [False, True])
def test_members_see_their_own_rows_and_columns(estimator, repeats):
    X, y = load_diabetes(return_X_y=True)
    model = BaggingRegressor(estimator, 5, max_features=4, bootstrap_features=repeats, oob_score=True, random_state=0)
    each = members_predictions(model.fit(X, y), X)
    np.testing.assert_allclose(model.predict(X), each.mean(axis=0))
    assert {len(set(features)) == 4 for features in model.estimators_features_} == {True, not repeats}
    undrawn = np.array([~np.isin(np.arange(len(X)), rows) for rows in model.estimators_samples_])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(model.oob_prediction_, (each * undrawn).sum(axis=0) / undrawn.sum(axis=0))
    rows, features = model.estimators_samples_[2], model.estimators_features_[2]
    again = clone(model.estimators_[2]).fit(X[rows][:, features], y[rows])
    np.testing.assert_allclose(again.predict(X[rows][:, features]), each[2, rows])


@pytest.mark.parametrize("estimator", [LogisticRegression(max_iter=500), RidgeClassifier()], ids=str)
def test_classes_come_back_as_given_from_probabilities_or_votes(estimator):
    X, y = load_iris(return_X_y=True)
    labels = np.array(["setosa", "versicolor", "virginica"])[y]
    model = BaggingClassifier(estimator, 20, oob_score=True, random_state=0).fit(X, labels)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert min(model.score(X, labels), model.oob_score_) > 0.8


def test_a_member_may_lack_a_class():
    X, y = np.arange(41.0)[:, None], np.repeat([1, 0, 2], [20, 1, 20])
    model = BaggingClassifier(make_pipeline(LogisticRegression()), 10, random_state=0).fit(X, y)
    assert {len(member.classes_) for member in model.estimators_} == {2, 3}
    assert model.predict([[0], [40]]).tolist() == [1, 2]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_members_get_a_frame_as_a_frame(frame):
    columns = {"colour": ["red", "green"] * 30, "size": np.arange(60.0)}
    y = np.tile([0, 10], 30) + columns["size"]
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    model = BaggingRegressor(make_pipeline(encoder, Ridge(1e-6)), 3, random_state=0).fit(frame(columns), y)
    np.testing.assert_allclose(model.predict(frame(dict(reversed(columns.items())))), y, atol=1e-3)


class DeviceMean(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        assert is_device_array(X)
        self.mean_ = float(y.__array_namespace__().mean(y))
        return self

    def predict(self, X):
        return X[:, 1] * 0.0 + self.mean_


def test_device_arrays_reach_the_members_and_come_back(gpu_device):
    X, y = messy_table(200)
    model = BaggingRegressor(DeviceMean(), 3, oob_score=True).fit(on_gpu(X), on_gpu(y))
    predicted = model.predict(on_gpu(X))
    assert is_device_array(predicted)
    np.testing.assert_allclose(to_host(predicted), np.mean([y[rows].mean() for rows in model.estimators_samples_]))

    boosted = BaggingClassifier(GradientBoostingClassifier(n_estimators=2), 2, max_features=5, random_state=0)
    shares = clone(boosted).fit(on_gpu(X), on_gpu(classes_of(y, 3))).predict_proba(on_gpu(X))
    np.testing.assert_array_equal(to_host(shares), boosted.fit(X, classes_of(y, 3)).predict_proba(X))


@pytest.mark.parametrize("estimator", [None, Ridge()], ids=str)
def test_a_warm_start_equals_one_longer_fit(estimator):
    X, y = load_diabetes(return_X_y=True)
    whole = BaggingRegressor(estimator, 5, max_features=0.5, random_state=0)
    staged = clone(whole).set_params(n_estimators=2, warm_start=True).fit(X, y).set_params(n_estimators=5).fit(X, y)
    np.testing.assert_array_equal(staged.predict(X), whole.fit(X, y).predict(X))


def test_contradictions_are_named():
    X, y = load_diabetes(return_X_y=True)
    with pytest.raises(ValueError, match="cannot bag a LogisticRegression"):
        BaggingRegressor(LogisticRegression()).fit(X, y)
    with pytest.raises(ValueError, match="takes no sample_weight"):
        BaggingRegressor(KNeighborsRegressor(), bootstrap=False).fit(X, y, y)
    with pytest.raises(ValueError, match="max_depth must be"):
        BaggingRegressor(DecisionTreeRegressor(max_depth=0)).fit(X, y)


def test_a_trees_class_weights_do_not_change_the_draws():
    X, _ = messy_table(1000)
    y = np.arange(1000) < 50
    model = BaggingClassifier(DecisionTreeClassifier(class_weight="balanced", max_depth=2), random_state=0).fit(X, y)
    assert y[np.concatenate(list(model.estimators_samples_))].mean() == pytest.approx(0.05, abs=0.01)
    np.testing.assert_allclose(model[0].tree_.value[0], 0.5, atol=1e-9)
    assert model.predict_proba(X[:0]).shape == (0, 2)


def test_members_may_have_labels_of_mixed_types():
    X, y = np.arange(40)[:, None], np.array(["no", 1], object)[np.arange(40) // 20]
    bag = BaggingClassifier(BaggingClassifier(n_estimators=2), 3, random_state=0).fit(X, y)
    assert bag.predict([[0], [39]]).tolist() == ["no", 1]
