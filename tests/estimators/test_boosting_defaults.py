"""Tables on which a careless choice of rounds or sampling goes wrong."""

import numpy as np
import pytest

from gputrees import GradientBoostingClassifier, GradientBoostingRanker, GradientBoostingRegressor

X = np.random.default_rng(0).random((1000, 5))
Y = 2 * X[:, 0] + 2 * (X[:, 1] > 0.5)
GRADES = (6 * X[:, 0] * X[:, 1] + X[:, 2]).astype(int)


def typical_error(y, truth=Y, table=X, **parameters):
    return np.median(
        np.abs(GradientBoostingRegressor(random_state=0, **parameters).fit(table, y).predict(table) - truth)
    )


@pytest.mark.parametrize(("loss", "outlier"), [("squared_error", 300), ("absolute_error", 1e36)])
def test_one_outlier_does_not_decide_the_rounds(loss, outlier):
    assert typical_error(np.r_[outlier, Y[1:]], loss=loss) < 0.3


def test_a_small_effect_is_learned_beside_a_huge_one():
    table = np.column_stack([X[:, :2], X[:, 2] > 0.5])
    y = 2 * table[:, 0] + 1e3 * table[:, 2]
    assert typical_error(y, y, table) < 0.05


def test_one_informative_column_among_many():
    table, new = np.random.default_rng(0).random((2, 200, 60))
    assert GradientBoostingRegressor(random_state=0).fit(table, table[:, 0]).score(new, new[:, 0]) > 0.99


def test_huber_stays_robust_when_most_targets_are_equal():
    y = 10.0 * (X[:, 0] > 0.93)
    model = GradientBoostingRegressor(loss="huber", n_estimators=100).fit(X, np.r_[1e12, y[1:]])
    assert model.score(X[1:], y[1:]) > 0.9


def test_a_users_loss_may_be_in_any_unit():
    assert typical_error(Y, loss=lambda y, raw: (1e-9 * (raw - y), 1e-9, 1e-9 * (raw - y) ** 2 / 2)) < 0.02


@pytest.mark.parametrize("qid", [np.arange(1000) % 50, np.zeros(1000)], ids=["many queries", "one"])
def test_a_ranker_gains_nothing_from_rows_sorted_by_relevance(qid):
    order = np.argsort(-GRADES, kind="stable")
    model = GradientBoostingRanker(random_state=0).fit(X[order], GRADES[order], qid=qid)
    assert model.n_estimators_ > 10
    assert model.score(X, GRADES, qid=qid) > 0.9
    assert model.score(0 * X, GRADES[order], qid=qid) < 0.6


def test_a_score_of_nan_cannot_stop_a_fit():
    with pytest.raises(ValueError, match="score is NaN"):
        GradientBoostingClassifier(early_stopping=True, scoring=lambda *_: np.nan).fit(X, Y > 2)


def test_a_warm_start_refuses_another_link():
    model = GradientBoostingRegressor(n_estimators=2, warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="same kind of thing"):
        model.set_params(loss="poisson", n_estimators=3).fit(X, Y)
