import pickle

import numpy as np
import pytest
from sklearn.ensemble import BaggingClassifier

from tests.behaviour.families import assert_separates, families, quality
from tests.behaviour.tables import FRAME, FRAME_Y, objects, pd, pl, smooth_table
from tests.support import assert_same_model

X, SIGNAL = smooth_table(300)
NEW_X, NEW_SIGNAL = smooth_table(1000, seed=1)
Y, NEW_Y = 1 * (SIGNAL > 0), 1 * (NEW_SIGNAL > 0)


def median_loss(family):
    return {"loss" if "gradient" in family.traits else "criterion": "absolute_error"}


@families("regressor", gpu=True)
def test_the_targets_unit_does_not_matter(family):
    def r2(factor, shift):
        stopping = {"n_estimators": 40, "n_iter_no_change": 3} if "gradient" in family.traits else {}
        model = family.quick_fit(X, SIGNAL * factor + shift, **stopping if family.device == "cpu" else {})
        return model.score(NEW_X, NEW_SIGNAL * factor + shift)

    assert (expected := r2(1, 0)) > 0.8
    assert [r2(1e-9, 0), r2(1e20, 0), r2(1, 1e9)] == pytest.approx([expected] * 3, abs=0.01)


@families("regressor", without=["weak"], gpu=True)
def test_one_huge_target_leaves_the_other_rows_fitted(family):
    steps = np.arange(300) % 5
    X, y = np.c_[steps, np.arange(300)], np.r_[1e12, steps[1:]]
    model = family.fit(X, y, **median_loss(family) if "gradient" in family.traits else {})
    assert np.mean(np.abs(model.predict(X) - y) < 0.1) > 0.9


@families("regressor", without=["weak"], taking="min_samples_leaf")
@pytest.mark.parametrize("size", [10, -10])
def test_the_median_loss_sees_past_a_majority_of_zeros(family, size):
    X = np.c_[np.arange(300) % 10, SIGNAL]
    y = size * (X[:, 0] >= 7)
    assert family.fit(X[:200], y[:200], **median_loss(family)).score(X[200:], y[200:]) > 0.95


LABELS = [
    *(np.array(["no", "yes"]), np.array([b"no", b"yes"]), objects(["nö", 1]).to_numpy(), np.array([False, True])),
    *(np.array([7, -3], np.int8), np.array([5.0, 100.0], np.float32), np.array([2**60 + 1, 2**60])),
    objects([2**63 + 1, -1]).to_numpy(),
]


@families("classifier", gpu=True)
def test_labels_come_back_as_given(family):
    for labels in LABELS:
        predicted = family.quick_fit(Y[:, None], labels[Y]).predict([[0], [1]])
        np.testing.assert_array_equal(predicted, labels, strict=True)
    for y in (pd.Categorical.from_codes(Y, ["b", "a", "unused"]), pl.Series(np.array(["b", "a"])[Y])):
        assert family.quick_fit(Y[:, None], y).classes_.tolist() == ["a", "b"]
    assert family.quick_fit(Y[:, None], [2**63 + 1 if own else -1 for own in Y]).classes_.tolist() == [-1, 2**63 + 1]
    y = pl.Series([None, *(2**60 + Y[1:]).tolist()])
    assert family.quick_fit(Y[:, None], y, y.is_not_null()).classes_.tolist() == [2**60, 2**60 + 1]


@families()
def test_y_and_weights_are_matched_to_rows_by_position(family):
    index, weights = np.random.default_rng(0).permutation(len(Y)), 1.0 + np.arange(len(Y)) % 3
    shuffled = family.quick_fit(pd.DataFrame(X), pd.Series(Y, index), pd.Series(weights, index[::-1]))
    assert_same_model(shuffled, family.quick_fit(X, Y, weights))


@families("classifier", gpu=True)
def test_one_class_and_a_class_of_one_row(family):
    for loss in [{}, {"loss": "exponential"}] if "gradient" in family.traits else [{}]:
        model = family.fit(X, ["only"] * len(X), **loss)
        assert model.predict_proba(X[:2]).tolist() == [[1], [1]]
        assert model.predict(X[:1]).tolist() == ["only"]
    shares = family.fit(X[:120], np.r_[2, Y[1:120]]).predict_proba(X)
    assert shares.shape == (len(X), 3)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


@families("classifier", without=["weak", "ranges"])
def test_30_classes_of_very_unequal_size_converge(family):
    y = np.repeat(np.arange(30), np.maximum(2, 300 * 0.8 ** np.arange(30)).astype(int))
    X = (y + np.random.default_rng(0).integers(0, 5, len(y)) / 10)[:, None]
    rounds = {"learning_rate": 0.3, "n_estimators": 40, "min_samples_leaf": 2} if "gradient" in family.traits else {}
    assert family.fit(X, y, **rounds).score(X, y) > 0.995


@families(without=["ranges"])
def test_a_step_in_30_rows_is_learned(family):
    X, y = np.arange(30)[:, None], 1 * (np.arange(30) >= 15)
    model = family.fit(X, y)
    assert_separates(model, X, y)
    assert quality(model, X, y) > 0.95


@families(gpu=True)
def test_rows_of_weight_zero_are_as_if_dropped(family):
    kept, qid = (FRAME["city"] != "Oslo").to_numpy() & (np.arange(400) % 5 > 0), np.arange(400) // 20
    frame = FRAME.assign(count=FRAME["count"].astype(object).where(kept, "unknown"))
    sampling = {"subsample": 0.7} if family.takes("subsample") else {}
    weighted = family.quick_fit(frame, np.where(kept, FRAME_Y, np.nan), kept, qid, **sampling)
    dropped = family.quick_fit(FRAME[kept], FRAME_Y[kept], np.ones(kept.sum()), qid[kept], **sampling)
    assert_same_model(weighted, dropped)
    assert weighted.schema_ == dropped.schema_


@families("classifier")
def test_a_class_of_weight_zero_changes_no_probability(family):
    model = family.quick_fit(X, np.r_[[-1] * 10, Y[10:]], np.arange(len(Y)) >= 10)
    dropped = family.quick_fit(X[10:], Y[10:], np.ones(len(Y) - 10))
    assert model.classes_.tolist() == ([-1, 0, 1] if "single" in family.traits else [0, 1])
    np.testing.assert_array_equal(model.predict_proba(NEW_X)[:, -2:], dropped.predict_proba(NEW_X))


@families("classifier", "single")
def test_scikit_learn_can_bag_a_tree_when_a_class_is_rare(family):
    bag = BaggingClassifier(family.kind(), 30, oob_score=True, random_state=0).fit(X, np.r_[2, Y[1:]])
    assert bag.oob_score_ > 0.9


@families(gpu=True)
def test_the_weights_unit_does_not_matter(family):
    weights = 1 + np.random.default_rng(0).random(len(Y))
    small, plain, large = (quality(family.quick_fit(X, Y, weights * unit), NEW_X, NEW_Y) for unit in (1e-8, 1, 1e9))
    assert plain > 0.7
    assert [small, large] == pytest.approx([plain] * 2, abs=0.02)


@families(gpu=True)
@pytest.mark.parametrize("heavy_rows", [1, 150])
def test_weights_may_span_a_trillion(family, heavy_rows):
    steps = np.arange(300) % 4
    X, y = np.c_[steps, SIGNAL > 0], 1 * (steps > 1)
    assert quality(family.fit(X, y, np.where(np.arange(300) < heavy_rows, 1e12, 1)), X, y) > 0.9


@families("regressor", taking="oob_score")
def test_a_bootstrap_that_a_few_rows_would_fill_is_drawn_evenly(family):
    weights = np.r_[1e12, np.ones(len(X) - 1)]
    model = family.fit(X, SIGNAL, weights, n_estimators=30, bootstrap=True, oob_score=True)
    model = pickle.loads(pickle.dumps(model))
    assert model.oob_score_ > 0.9
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert tree.tree_.weighted_n_node_samples[0] == pytest.approx(weights[rows].sum(), rel=1e-6)


@families()
def test_the_first_bad_target_or_weight_is_named(family):
    def spoilt(values, bad):
        return np.where(np.isin(np.arange(len(Y)), [7, 9]), bad, values)

    for bad, shown in ((np.nan, "NaN"), (np.inf, "inf"), (None, "NaN")):
        with pytest.raises(ValueError, match=f"y must.*row 7 .* is {shown}"):
            family.fit(X, spoilt(Y, bad), np.arange(len(Y)) != 2)
    for bad, shown in ((np.nan, "NaN"), (-1, "-1"), (np.inf, "inf")):
        with pytest.raises(ValueError, match=f"sample_weight.*row 7 .* is {shown}"):
            family.fit(X, Y, spoilt(1.0, bad))
