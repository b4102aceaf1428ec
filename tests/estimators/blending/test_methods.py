"""Each method against scikit-learn, or against a general optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize, nnls
from scipy.special import softmax
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor

import gputrees as gt
from gputrees.estimators.blending.fitting import least_point
from tests.estimators.blending.support import Column, Columns, blend, finest

X, NUMBERS = make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
LABELS, VALUES = np.array(["b", "c", "a"])[NUMBERS], X[:, 0] + np.sin(3 * X[:, 1])
WEIGHTS = 0.2 + np.random.default_rng(0).random(len(X))
CLASSIFIERS = [
    ("logistic", LogisticRegression()),
    ("gone", "drop"),
    ("bayes", GaussianNB()),
    ("tree", gt.DecisionTreeClassifier(max_depth=3, random_state=1)),
]
REGRESSORS = [("ridge", Ridge()), ("gone", "drop"), ("tree", gt.DecisionTreeRegressor(max_depth=3, random_state=1))]


@pytest.mark.parametrize("weights", [None, [1, 9, 2, 3]])
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_a_vote_is_scikit_learns(voting, weights):
    given = {"voting": voting, "weights": weights}
    ours = blend("Classifier", "uniform", CLASSIFIERS, **given).fit(X, LABELS, WEIGHTS)
    theirs = ensemble.VotingClassifier(CLASSIFIERS, **given).fit(X, LABELS, sample_weight=WEIGHTS)
    new = 2 * np.random.default_rng(0).normal(size=(500, 6))  # with tied votes
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))
    np.testing.assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-12)
    np.testing.assert_allclose(ours.predict_proba(new).sum(axis=1), 1)
    assert len(ours.get_feature_names_out()) == ours.transform(new).shape[1]
    assert (list(ours.named_estimators_), ours.named_estimators_.gone) == (list(dict(CLASSIFIERS)), "drop")
    assert ours.estimators_[1] is ours.named_estimators_["bayes"]


def test_a_mean_is_scikit_learns():
    ours = blend("Regressor", "uniform", REGRESSORS, weights=[1, 9, 3]).fit(X, VALUES)
    theirs = ensemble.VotingRegressor(REGRESSORS, weights=[1, 9, 3]).fit(X, VALUES)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    assert ours.weights_.tolist() == [0.25, 0.75]


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("y", [LABELS, NUMBERS > 0, VALUES], ids=["labels", "flags", "values"])
def test_a_stack_is_scikit_learns(y, passthrough):
    task, members, final = (
        ("Regressor", REGRESSORS, Ridge()) if y is VALUES else ("Classifier", CLASSIFIERS, LogisticRegression(tol=1e-9))
    )
    given = {"final_estimator": final, "passthrough": passthrough, "cv": KFold(3)}
    ours = blend(task, "stacking", members, **given).fit(X, y, WEIGHTS)
    theirs = getattr(ensemble, f"Stacking{task}")(members, **given).fit(X, y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-12)
    np.testing.assert_allclose(finest(ours, X), finest(theirs, X), atol=1e-6)
    np.testing.assert_array_equal(finest(ours, X).ravel(), finest(ours.final_estimator_, ours.transform(X)).ravel())
    assert len(set(ours.get_feature_names_out())) == ours.transform(X).shape[1]
    assert not hasattr(ours, "weights_")


def best_mean(loss, count):
    sums_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    return minimize(loss, np.ones(count) / count, bounds=[(0, 1)] * count, constraints=sums_to_one, tol=1e-14).x


def test_linear_weights_have_the_least_squared_error():
    errors = np.random.default_rng(0).normal(size=(150, 3)) * [1, 2, 1]
    answers = VALUES[:, None] + np.c_[errors, 2 * errors[:, 0]]  # a negative weight on the last would be best
    model = blend("Regressor", members=list(map(Column, range(4)))).fit(answers, VALUES, WEIGHTS)
    expected = best_mean(lambda weights: np.average((answers @ weights - VALUES) ** 2, weights=WEIGHTS), 4)
    np.testing.assert_allclose(model.weights_, expected, atol=1e-6)
    assert model.weights_[3] == 0
    np.testing.assert_allclose(model.predict(answers), answers @ model.weights_)


def noisy_probabilities(strengths, rows=150):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, rows)
    return np.hstack([softmax(own * (y[:, None] == range(3)) + rng.normal(size=(rows, 3)), 1) for own in strengths]), y


def test_linear_weights_have_the_least_log_loss():
    answers, y = noisy_probabilities([1.5, 1.4, -1])
    answers[0] = np.tile(np.eye(3)[y[0] - 1], 3)  # every member rules the truth out
    model = blend("Classifier", members=list(map(Columns, range(3)))).fit(answers, y, WEIGHTS)
    chances = answers.reshape(-1, 3, 3)[range(len(y)), :, y][1:]
    expected = best_mean(lambda weights: -np.average(np.log(chances @ weights), weights=WEIGHTS[1:]), 3)
    np.testing.assert_allclose(model.weights_, expected, atol=1e-5)
    assert model.weights_[2] == 0 < model.weights_[1]


@pytest.mark.parametrize("seed", range(5))
def test_the_least_point_is_that_of_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    table, y = rng.normal(size=(40, 20)) + 3 * rng.normal(size=(40, 1)), rng.normal(size=40)
    start = rng.random(20)
    found = least_point(table.T @ table, table.T @ (table @ start - y), start)
    np.testing.assert_allclose(found, nnls(table, y)[0], atol=1e-6)


@pytest.mark.parametrize("method", ["linear", "stacking"])
def test_a_member_that_memorises_gets_no_credit(method):
    noisy = X[:, 0] + np.random.default_rng(0).normal(size=len(X))
    model = blend("Regressor", method, [KNeighborsRegressor(1), LinearRegression()]).fit(X, noisy)
    assert (model.weights_ if method == "linear" else model.final_estimator_.coef_)[0] < 0.15


@pytest.mark.parametrize("method", ["linear", "stacking"])
def test_copies_perfect_members_and_constants(method):
    answers = np.c_[VALUES + X[:, 2], VALUES, 1e30 * X[:, 3], np.full(len(X), 0.1)]
    for places in ([0, 1, 1, 3], [1, 2], [1]):
        model = blend("Regressor", method, list(map(Column, places))).fit(answers, VALUES)
        np.testing.assert_allclose(model.predict(answers), VALUES, atol=1e-6)
    model = blend("Regressor", method).fit(X, np.full(len(X), 0.1))
    np.testing.assert_allclose(model.predict(X), 0.1)


def test_the_default_stack_undoes_a_scale_and_a_shift():
    answers = np.c_[VALUES / 2 - 4, -VALUES, X[:, 3]]
    model = blend("Regressor", "stacking", list(map(Column, range(3))))
    pool = model.fit(np.tile(answers, (100, 1)), np.tile(VALUES, 100)).final_estimator_
    np.testing.assert_allclose([*pool.coef_, *pool.intercept_], [2, 0, 0, 8], atol=0.01)
    np.testing.assert_array_equal(pool.predict(model.transform(answers)), model.predict(answers))
    assert not hasattr(pool, "predict_proba")


def test_the_default_stack_adds_up_independent_evidence():
    answers, y = noisy_probabilities([1, 1, 0], rows=3000)
    weights = np.array([4, 1, 1])[y]
    model = blend("Classifier", "stacking", list(map(Columns, range(3)))).fit(answers, y, weights)
    exact = softmax(np.log(answers[:, :3] * answers[:, 3:6] * [4, 1, 1]), axis=1)
    ours, best = (log_loss(y, own, sample_weight=weights) for own in (model.predict_proba(answers), exact))
    assert ours == pytest.approx(best, rel=0.003)
    np.testing.assert_allclose(model.final_estimator_.coef_, [1, 1, 0], atol=0.1)
    np.testing.assert_array_equal(model.final_estimator_.predict(model.transform(answers)), model.predict(answers))


@pytest.mark.parametrize("method", ["uniform", "linear", "stacking"])
def test_a_member_without_probabilities_votes(method):
    model = blend("Classifier", method, [RidgeClassifier(), GaussianNB()]).fit(X, LABELS)
    np.testing.assert_array_equal(model.transform(X)[:, :3], np.eye(3)[model.estimators_[0].predict(X)])
    assert model.score(X, LABELS) > 0.6


def test_a_final_estimator_without_probabilities_votes():
    model = blend("Classifier", "stacking", CLASSIFIERS, final_estimator=RidgeClassifier()).fit(X, LABELS)
    np.testing.assert_array_equal(model.predict(X), model.classes_[model.final_estimator_.predict(model.transform(X))])
