"""Awkward tables, targets, weights and folds."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gputrees as gt
from tests.behaviour.tables import FRAME, FRAME_Y, objects, pa, pd, pl, smooth_table
from tests.estimators.blending.support import Column, Columns, blend, each_method, finest, own_members

X, SIGNAL = smooth_table(120)
Y = np.digitize(SIGNAL, [-1, 1])
WAYS = [{"method": "uniform"}, {"method": "linear"}, {"method": "stacking"}]
QUICK_FINAL = {"method": "stacking", "passthrough": True, "final_estimator": gt.DecisionTreeClassifier(max_depth=6)}


def test_passthrough_keeps_a_frames_columns_as_they_are():
    frame = FRAME.rename(columns={"count": "tree"}).set_index(np.arange(400)[::-1] // 2)
    model = blend("Classifier", **QUICK_FINAL).fit(frame, FRAME_Y)
    table = model.transform(frame)
    assert list(table) == model.get_feature_names_out().tolist() == ["boosting", "tree_", *frame]
    pd.testing.assert_frame_equal(table[list(frame)], frame.reset_index(drop=True))
    np.testing.assert_array_equal(table["tree_"], model.named_estimators_.tree.predict_proba(frame)[:, 1])
    assert model.final_estimator_.schema_.features[3].categories == ("", "Lima", "Oslo", "Zürich")
    expected, plain = model.predict_proba(frame), frame.reset_index(drop=True)
    for same in (pl.from_pandas(plain), pa.Table.from_pandas(plain), plain.astype(object).to_numpy()):
        np.testing.assert_array_equal(model.predict_proba(same), expected)
        np.testing.assert_array_equal(clone(model).fit(same, FRAME_Y).predict_proba(same), expected)
        assert model.predict_proba(same[:0]).shape == (0, 2)
    np.testing.assert_array_equal(model.predict_proba(frame.iloc[:, ::-1].assign(extra=1)), expected)


def test_passthrough_takes_records_sparse_tables_and_numbered_columns():
    dense = np.where(np.abs(X) > 0.5, X, 0)
    model = blend("Classifier", **QUICK_FINAL)
    expected = model.fit(dense, Y).predict_proba(dense)
    for same in (np.rec.fromarrays(dense.T), pd.DataFrame(dense), sparse.csr_matrix(dense), sparse.coo_array(dense)):
        np.testing.assert_array_equal(model.fit(same, Y).predict_proba(same), expected)
    assert sparse.issparse(model.transform(same))


def test_the_default_final_estimator_reads_the_features():
    model = blend("Regressor", "stacking", [Column(0)], passthrough=True).fit(X, X[:, 1] > 0)
    assert model.score(X, X[:, 1] > 0) > 0.9


def test_a_pipeline_gets_the_frame_and_the_weights():
    encoded = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["city"]), (StandardScaler(), ["count"]))
    linear, weights = make_pipeline(encoded, LogisticRegression()), 1.0 + 5 * FRAME_Y
    model = blend("Classifier", members=[linear, *own_members("Classifier")]).fit(FRAME, FRAME_Y, weights)
    alone = clone(linear).fit(FRAME, FRAME_Y, logisticregression__sample_weight=weights)
    np.testing.assert_array_equal(model.named_estimators_.pipeline[-1].coef_, alone[-1].coef_)


def test_a_stray_word_among_numbers_may_be_held_out():
    frame = pd.DataFrame({"size": objects(["unknown", *Y[1:].tolist()])})
    assert blend("Classifier").fit(frame, Y).score(frame, Y) > 0.98


@pytest.mark.parametrize("way", [*WAYS, QUICK_FINAL, {"cv": KFold(3)}])
def test_rows_of_weight_zero_are_as_if_dropped(way):
    weights = np.arange(len(Y)) % 4
    kept, model = weights > 0, blend("Classifier", **way)
    weighted = clone(model).fit(X, np.where(kept, Y, 7), weights)
    np.testing.assert_array_equal(finest(weighted, X), finest(model.fit(X[kept], Y[kept], weights[kept]), X))


def test_a_member_that_takes_no_weights_takes_only_equal_ones():
    model, kept = blend("Classifier", members=[("near", KNeighborsClassifier())]), Y < 2
    assert model.fit(X, Y, 2.0 * kept).estimators_[0].n_samples_fit_ == kept.sum()
    with pytest.raises(ValueError, match="'near' takes no sample_weight"):
        model.fit(X, Y, 1 + Y)


@pytest.mark.parametrize("method", ["linear", "stacking"])
def test_units_of_targets_and_weights_do_not_matter(method):
    answers = SIGNAL[:, None] + X

    def predicted(factor, shift, unit):
        model = blend("Regressor", method, list(map(Column, range(3))))
        model.fit(answers * factor + shift, SIGNAL * factor + shift, unit * (1.0 + Y))
        return (model.predict(answers * factor + shift) - shift) / factor

    for case in [(1e-9, 0, 1), (1e-170, 0, 1e-99), (1e90, 0, 1e99), (1, 1e9, 1)]:
        np.testing.assert_allclose(predicted(*case), predicted(1, 0, 1), atol=1e-5)


def test_a_sorted_table_is_shuffled():
    order = np.argsort(SIGNAL)
    members = [gt.DecisionTreeRegressor(), Column(1)]
    table = np.c_[SIGNAL, SIGNAL + X[:, 2] / 2][order]  # a tree does badly only beyond the range that it saw
    assert blend("Regressor", members=members).fit(table, SIGNAL[order]).weights_[0] > 0.5
    assert blend("Regressor", members=members, cv=KFold(3)).fit(table, SIGNAL[order]).weights_[0] < 0.3


@pytest.mark.parametrize("way", [*WAYS, {"method": "stacking", "final_estimator": LogisticRegression()}])
@pytest.mark.parametrize("others", [Y > 0, 0 * Y], ids=["two others", "one other"])
def test_classes_of_one_or_two_rows(way, others):
    for rare in (1, 2):
        y = np.where(np.arange(len(Y)) < rare, "rare", np.array(["a", "z"])[1 * others])
        table = np.full((len(y), len(set(y))), 1 / len(set(y)))
        members = [LogisticRegression(), Columns(), gt.DecisionTreeClassifier()]
        model = blend("Classifier", members=members, **way).fit(table, y)
        assert model.classes_.tolist() == sorted(set(y))
        np.testing.assert_allclose(model.predict_proba(table).sum(axis=1), 1)


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(3)])
@pytest.mark.parametrize("way", [*WAYS[1:], {"method": "stacking", "final_estimator": LogisticRegression()}])
def test_a_splitter_may_leave_classes_out_of_a_fold(way, cv):
    order = np.argsort(np.where(Y == 0, -1, X[:, 2]))  # the first fold has all of the first class
    model = blend("Classifier", members=[LogisticRegression(), gt.DecisionTreeClassifier()], cv=cv, **way)
    shares = model.fit(X[order], np.array(["a", "b", "c"])[Y[order]]).predict_proba(X)
    assert np.mean(shares[Y > 0, 1:].argmax(axis=1) + 1 == Y[Y > 0]) > 0.8


@each_method
def test_labels_reach_the_members_that_can_use_them(method):
    labels = np.array(["low", "middle", "high"])[Y]
    weighted = LogisticRegression(class_weight={"low": 2})
    members = [gt.DecisionTreeClassifier(), weighted, FrozenEstimator(clone(weighted).fit(X, labels)), Columns()]
    table = np.abs(X) / np.abs(X).sum(axis=1, keepdims=True)
    model = blend("Classifier", method, members).fit(table, labels)
    assert [own.classes_.tolist() for own in model.estimators_] == [["high", "low", "middle"]] * 3 + [[0, 1, 2]]
    np.testing.assert_array_equal(model.transform(table), np.hstack([finest(own, table) for own in model.estimators_]))


class Spy(Column):
    def predict(self, X):
        assert not self.rows_.size or set(X[:, -1]).isdisjoint(self.rows_)
        return super().predict(X)


def test_groups_stay_together():
    groups = np.arange(len(Y)) // 10
    table, model = np.c_[SIGNAL, groups], blend("Regressor", members=[Spy()], cv=GroupKFold(3))
    assert model.fit(table, SIGNAL, groups > 0, groups=groups.astype(str)).weights_ == [1]
    with pytest.raises(AssertionError):
        model.set_params(cv=3).fit(table, SIGNAL)


def test_a_list_of_splits_numbers_the_rows_as_given():
    rows = np.arange(len(Y))
    table = np.c_[SIGNAL + (rows < 100), SIGNAL + (rows >= 100)]
    model = blend("Regressor", members=[Column(0), Column(1)], cv=[(rows < 90, rows[90:])])
    np.testing.assert_allclose(model.fit(table, SIGNAL, (rows < 60) | (rows >= 95)).weights_, [0.8, 0.2])


@each_method
def test_prefit_members_are_kept_as_they_were(method):
    labels = np.array([3, 1, 2])[Y]
    members = [LogisticRegression().fit(X[Y > 0], labels[Y > 0]), gt.DecisionTreeClassifier().fit(X[:60], labels[:60])]
    expected = np.c_[members[0].predict_proba(X), np.zeros(len(X)), members[1].predict_proba(X)]
    model = blend("Classifier", method, members, cv="prefit").fit(X[60:], labels[60:])
    members[0].fit(X, Y)
    np.testing.assert_array_equal(model.transform(X), expected)
    with pytest.raises(ValueError, match=r"'logisticregression' was fitted on classes that y lacks: \[0\]"):
        model.fit(X, labels)
    with pytest.raises(ValueError, match="cv='prefit', every estimator must be fitted"):
        blend("Regressor", method, [Ridge()], cv="prefit").fit(X, Y)


@each_method
def test_fewer_rows_than_folds(method):
    assert blend("Regressor", method, cv=10).fit(X[:2], [1, 1]).predict(X[:1]) == pytest.approx([1])
    model = blend("Classifier", method, [gt.DecisionTreeClassifier()], cv=10).fit(X[:2], ["a", "b"])
    assert model.predict(X[:2]).tolist() == ["a", "b"]
