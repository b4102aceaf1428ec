import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from gputrees import GradientBoostingRanker
from tests.support import assert_same_model, classes_of, messy_table

X, SIGNAL = messy_table(900)
GRADES, QID = classes_of(SIGNAL, 4), np.random.default_rng(0).integers(0, 20, 900)


def test_its_first_step_follows_the_pairs_lambdas(device):
    grades = np.array([0, 2, 1, 3, 0])
    model = GradientBoostingRanker(n_estimators=2, learning_rate=0.1, ndcg_at=4, device=device)
    before, after = model.fit(np.arange(5.0)[:, None], grades, qid=[7] * 5).staged_predict(np.arange(5.0)[:, None])
    ranks = np.argsort(np.lexsort((grades, -before)))
    order, lead = np.sign(grades[:, None] - grades), before[:, None] - before
    change = np.abs(np.subtract.outer(2.0**grades, 2.0**grades) * np.subtract.outer(*[1 / np.log2(ranks + 2)] * 2))
    change *= (np.minimum.outer(ranks, ranks) < 4) / (0.01 + np.abs(lead))
    wrong = 1 / (1 + np.exp(order * lead))
    expected = (order * change * wrong).sum(axis=1) / (change * wrong * (1 - wrong)).sum(axis=1)
    np.testing.assert_allclose(after - before, 0.1 * expected, rtol=1e-4)


def test_a_querys_pull_is_damped_by_its_logarithm():
    model = GradientBoostingRanker(n_estimators=1).fit([[0], [1]], [0, 1], qid=[0, 0])
    pull = (1 - 1 / np.log2(3)) / 2  # on each row; its hessian is half that
    assert model.trees_.weight[0] == pytest.approx(np.log2(1 + 2 * pull) / 2)


def test_it_learns_the_order_and_scores_it_as_scikit_learn_does():
    X_new, signal = messy_table(600, seed=1)
    grades, qid = classes_of(signal, 4), np.arange(600) // 30
    model = GradientBoostingRanker(ndcg_at=10, random_state=0).fit(X, GRADES, qid=QID)
    expected = ndcg_score(2.0 ** grades.reshape(20, 30) - 1, model.predict(X_new).reshape(20, 30), k=10)
    assert model.score(X_new, grades, qid=qid) == pytest.approx(expected, abs=1e-3)
    assert expected > 0.85


def test_queries_may_be_text_and_scattered(device):
    model = GradientBoostingRanker(n_estimators=3, max_depth=3)
    order = np.argsort(QID, kind="stable")
    together = GradientBoostingRanker(n_estimators=3, max_depth=3).fit(X[order], GRADES[order], qid=QID[order])
    assert_same_model(model.set_params(device=device).fit(X, GRADES, qid=[f"q{at}" for at in QID]), together)


def test_early_stopping_follows_ndcg_and_holds_out_whole_queries():
    model = GradientBoostingRanker(n_estimators=200, n_iter_no_change=3, random_state=0)
    model.fit(X[:600], GRADES[:600], qid=QID[:600], X_val=X[600:], y_val=GRADES[600:], qid_val=QID[600:])
    assert model.validation_score_.max() == pytest.approx(model.score(X[600:], GRADES[600:], qid=QID[600:]))
    assert model.fit(X, GRADES, qid=np.arange(900) // 70).trees_.count[0] in (830, 840)


@pytest.mark.parametrize(
    ("y", "qid", "message"),
    [
        (GRADES, None, "needs qid"),
        (SIGNAL, QID, "grades of relevance"),
        (GRADES, QID * np.nan, "qid must have no missing"),
    ],
)
def test_bad_input_is_named(y, qid, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRanker().fit(X, y, qid=qid)
