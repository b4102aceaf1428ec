"""Every family predicts in onnxruntime and in Treelite what it predicts here."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gputrees as gt
from tests.export.runtimes import assert_alike, by_onnx, by_treelite
from tests.support import classes_of, messy_table


def frame_of(rows, seed, levels):
    X, signal = messy_table(rows, seed, levels)
    X[::17, 0], X[::19, 2] = np.inf, -np.inf
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    frame["d"], frame["e"] = frame["d"].astype("category"), frame["e"].map("town {}".format, na_action="ignore")
    return frame, signal


X, SIGNAL = frame_of(600, 0, 80)
NEW = frame_of(400, 1, 90)[0]  # with unseen towns
NEW.loc[::7, "b"] = np.nan  # which the fit never saw missing
NAMES = np.array(["low", "mid", "high", "étrange"])
TARGETS = {
    "value": SIGNAL,
    "positive": np.exp(SIGNAL / 2),
    "values": np.column_stack([SIGNAL, X["b"], np.maximum(SIGNAL, 1) - 1]),
    "constant": np.full(len(X), 2.5),
    "one": np.full(len(X), "only"),
    "two": SIGNAL > 1,
    "four": NAMES[classes_of(SIGNAL, 4)],
    "labels": np.column_stack([classes_of(SIGNAL, 3) * 10, SIGNAL > 1, np.ones(len(X), int)]),
    "ones": np.ones((len(X), 2), int),
}


def squared(y, raw):
    return raw - y, 1.0


def regressor(**given):
    return gt.GradientBoostingRegressor(n_estimators=6, **given)


def classifier(**given):
    return gt.GradientBoostingClassifier(n_estimators=6, **given)


CASES = {
    "tree": (gt.DecisionTreeRegressor(), "value"),
    "tree of one leaf": (gt.DecisionTreeRegressor(), "constant"),
    "tree of one mixed leaf": (gt.DecisionTreeClassifier(min_samples_split=1000), "four"),
    "tree of classes": (gt.DecisionTreeClassifier(), "four"),
    "tree of outputs": (gt.DecisionTreeRegressor(max_depth=5), "values"),
    "forest": (gt.RandomForestRegressor(7), "value"),
    "forest of outputs": (gt.RandomForestRegressor(7), "values"),
    "forest of one class": (gt.RandomForestClassifier(3), "one"),
    "forest of two classes": (gt.RandomForestClassifier(8), "two"),
    "forest of mixed leaves": (gt.RandomForestClassifier(7, min_samples_leaf=4), "four"),
    "forest of labels": (gt.RandomForestClassifier(7, max_depth=6), "labels"),
    "forest of constant labels": (gt.RandomForestClassifier(3), "ones"),
    "forest with some bare roots": (gt.RandomForestClassifier(20, max_samples=3), "two"),
    "extra trees": (gt.ExtraTreesClassifier(7), "four"),
    "bagging": (gt.BaggingRegressor(max_features=3, bootstrap_features=True), "value"),
    **{loss: (regressor(loss=loss), "value") for loss in ("squared_error", "absolute_error", "huber", "quantile")},
    **{loss: (regressor(loss=loss), "positive") for loss in ("poisson", "gamma", "tweedie")},
    "own loss": (regressor(loss=squared), "value"),
    "vector leaves": (regressor(), "values"),
    "parallel trees of outputs": (regressor(vector_leaves=False, num_parallel_tree=2, subsample=0.5), "values"),
    "parallel vector leaves": (regressor(num_parallel_tree=2, subsample=0.5), "values"),
    "boosting of one class": (classifier(), "one"),
    "log loss": (classifier(), "two"),
    "exponential": (classifier(loss="exponential"), "two"),
    "softmax": (classifier(num_parallel_tree=3, subsample=0.5), "four"),
    "ranker": (gt.GradientBoostingRanker(n_estimators=6), "two"),
    "adaboost of one class": (gt.AdaBoostClassifier(), "one"),
    "adaboost of two classes": (gt.AdaBoostClassifier(n_estimators=9), "two"),
    "adaboost of four classes": (gt.AdaBoostClassifier(gt.DecisionTreeClassifier(max_depth=3), n_estimators=9), "four"),
}
ONNX_ONLY = {
    "sort several quantiles": (regressor(loss="quantile", quantile=[0.52, 0.48, 0.5], learning_rate=0.9), "value"),
    "take the weighted median": (gt.AdaBoostRegressor(n_estimators=9), "value"),
}


@cache
def fitted(case):
    model, target = (CASES | ONNX_ONLY)[case]
    queries = {"qid": np.arange(len(X)) // 10} if case == "ranker" else {}
    return clone(model).set_params(random_state=0).fit(X, TARGETS[target], **queries)


@pytest.mark.parametrize("case", CASES)
def test_predicts_alike(runtime, case):
    assert_alike(runtime, fitted(case), NEW)


@pytest.mark.parametrize("case", ["forest", "forest of labels", "exponential", "softmax", "poisson"])
def test_predicts_alike_in_float32(runtime, case):
    assert_alike(runtime, fitted(case), NEW.astype(dict.fromkeys("abcfg", np.float32)), "float32")


@pytest.mark.parametrize("case", ONNX_ONLY)
def test_onnx_does_what_treelite_cannot(case):
    assert_alike(by_onnx, fitted(case), NEW)
    with pytest.raises(ValueError, match=f"Treelite cannot {case}"):
        fitted(case).to_treelite()


@pytest.mark.parametrize("case", ["forest", "forest of labels", "softmax", "log loss", *ONNX_ONLY])
@pytest.mark.parametrize("rows", [0, 1])
def test_onnx_takes_tiny_batches(case, rows):
    assert_alike(by_onnx, fitted(case), NEW[:rows])


def test_a_loaded_model_exports_the_same(tmp_path):
    model = fitted("forest of mixed leaves")
    model.save(tmp_path / "model")
    loaded = gt.load(tmp_path / "model")
    assert loaded.to_onnx() == model.to_onnx()
    assert loaded.to_treelite().serialize_bytes() == model.to_treelite().serialize_bytes()


@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "GradientBoosting"])
@pytest.mark.parametrize(("name", "task"), [("adult", "Classifier"), ("california_housing", "Regressor")])
def test_real_tables(real_table, family, name, task):
    frame, y = real_table(name)
    model = getattr(gt, family + task)(random_state=0, **({} if family == "DecisionTree" else {"n_estimators": 10}))
    model.fit(frame[:8000], y[:8000])
    for runtime in (by_onnx, by_treelite):
        assert_alike(runtime, model, frame[::5])
