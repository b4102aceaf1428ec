"""recorded/ has what Weka 3.6.14's J48 printed for `noisy_frame(400, seed)`, through `bench.weka.run_j48`.

The pruned tree is one that subtree raising changes.
"""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

from bench.weka import branches_in, branches_of, first_difference, training_errors_in
from gputrees import AdaBoostClassifier, C45Classifier, ID3Classifier
from gputrees.data import tables
from gputrees.growth.many_way import growing
from tests.many_way.tables import WEATHER, noisy_frame, split
from tests.support import assert_same_model, classes_of, messy_table

RECORDED = Path(__file__).parent / "recorded"
CLASSIC = "contact_lenses diabetes hypothyroid iris labor lihang_loan soybean vote weather_nominal weather_numeric"


def check_against(printed, model, frame):
    X, y = split(frame)
    model.fit(X, y)
    assert first_difference(branches_of(model), branches_in(printed)) is None
    assert f"Number of Leaves  : \t{model.get_n_leaves()}\n" in printed
    assert model.get_depth() == 1 + max(branch.depth for branch in branches_in(printed))
    assert (model.predict(X) != y).sum() == training_errors_in(printed)


@pytest.mark.parametrize(
    ("name", "seed", "parameters"),
    [("pruned", 3, {}), ("unpruned", 1, {"prune": False}), ("strict", 2, {"confidence": 0.05, "min_samples_leaf": 4})],
)
def test_the_tree_is_wekas(device, name, seed, parameters):
    printed = (RECORDED / f"{name}.txt").read_text()
    check_against(printed, C45Classifier(device=device, **parameters), noisy_frame(400, seed))


@pytest.mark.skipif(not os.environ.get("GPUTREES_DATA"), reason="GPUTREES_DATA is not set")
@pytest.mark.parametrize("kind", ["pruned", "unpruned"])
@pytest.mark.parametrize("name", CLASSIC.split())
def test_the_classic_trees_are_wekas(name, kind):
    folder = Path(os.environ["GPUTREES_DATA"], "classic")
    columns = json.loads((folder / "schema.json").read_text())[name]["columns"]
    types = {column: pd.CategoricalDtype(levels) for column, levels in columns.items() if levels != "numeric"}
    frame = pd.read_csv(folder / f"{name}.csv", keep_default_na=False, na_values=[""], dtype=dict.fromkeys(types, str))
    printed = (folder / "j48" / f"{name}.{kind}.txt").read_text()
    check_against(printed, C45Classifier(prune=kind == "pruned"), frame.astype(types))


@pytest.mark.parametrize("kind", [C45Classifier, ID3Classifier])
def test_a_gpu_fits_the_cpus_tree(gpu_device, kind):
    X, signal = messy_table(1500, levels=12)
    y, weights = classes_of(signal, 5), np.random.default_rng(0).exponential(size=len(X))
    models = [
        kind(categorical_features=[3, 4], max_depth=3, device=own).fit(X, y, weights) for own in ("cpu", gpu_device)
    ]
    assert_same_model(*models)
    np.testing.assert_array_equal(*(model.predict_proba(X) for model in models))


def test_a_missing_or_unseen_value_is_shared_among_the_children(device):
    model = C45Classifier(device=device).fit(*split(WEATHER))
    rows = pd.DataFrame(
        {"outlook": [None, "fog", None], "temperature": "hot", "humidity": ["high", "high", None], "windy": "F"}
    )
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], [5 / 14, 5 / 14, 5 / 14 * 3 / 5])


def test_a_level_with_no_rows_answers_as_its_parent():
    X = pd.DataFrame({"a": pd.Categorical(list("xxxxyy"), ["z", "y", "x"])})
    model = C45Classifier().fit(X, [0, 0, 0, 0, 1, 1])
    np.testing.assert_array_equal(model.tree_.weight, [6, 0, 2, 4])
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame({"a": ["z"]})), [[4 / 6, 2 / 6]])
    assert_same_model(
        model, C45Classifier().fit(pl.DataFrame({"a": list("xxxxyy")}, {"a": pl.Enum(list("zyx"))}), [0] * 4 + [1] * 2)
    )


def test_a_tie_goes_to_the_class_declared_first():
    model = C45Classifier().fit([[0], [0]], pd.Series(pd.Categorical(["a", "b"], ["b", "a"])))
    assert model.classes_.tolist() == ["a", "b"]
    assert model.predict([[0]]).tolist() == ["b"]


def test_weights_count_cases_and_others_are_relative():
    X, y = split(noisy_frame(300, 0))
    counts = np.random.default_rng(0).integers(1, 4, len(X))
    repeated = C45Classifier().fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert first_difference(branches_of(C45Classifier().fit(X, y, counts)), branches_of(repeated)) is None
    for unit in (1e-8, 1.5, 1e9):
        scaled = C45Classifier().fit(X, y, np.full(len(X), unit))
        assert first_difference(branches_of(scaled), branches_of(C45Classifier().fit(X, y))) is None


def test_boosting_beats_one_tree():
    X, signal = messy_table(3000)
    y = signal > 1
    one, many = C45Classifier(), AdaBoostClassifier(C45Classifier(), n_estimators=10, random_state=0)
    scores = [model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) for model in (one, many)]
    assert scores[1] > scores[0] + 0.01
    assert many.feature_importances_[6] == 0 < many.feature_importances_[0]


def test_a_tree_may_be_deeper_than_python_nests():
    X = np.arange(1100.0)[:, None]
    model = C45Classifier(prune=False).fit(X, np.arange(1100) % 2, np.full(1100, 999))
    assert model.get_depth() > 1000
    assert model.score(X, np.arange(1100) % 2) == 1


@pytest.mark.parametrize("kind", [C45Classifier, ID3Classifier])
def test_sparse_input_gives_the_same_tree(monkeypatch, kind):
    monkeypatch.setattr(tables, "MOST_THIN_SHARE", 1.0)
    X, signal = messy_table(400)
    X[np.abs(X) < 0.7] = 0
    sparse, dense = (kind().fit(own, signal > 1) for own in (sp.csr_array(X), X))
    assert_same_model(sparse, dense)
    np.testing.assert_array_equal(sparse.predict_proba(sp.csr_array(X)), dense.predict_proba(X))


@pytest.mark.parametrize("kind", [C45Classifier, ID3Classifier])
def test_declared_levels_of_any_type_are_matched(kind):
    y = np.arange(60) % 3
    for levels in (
        pd.interval_range(0, 3),
        pd.date_range("2024", periods=3),
        [b"a", b"b", b"c"],
        ["e\u0301", "a", "b"],
    ):
        X = pd.DataFrame({"a": pd.Categorical.from_codes(y, levels)})
        assert kind().fit(X, y).score(X, y) == 1


def test_a_heavy_class_leaves_the_others_their_cases():
    y = np.arange(150) // 50
    assert C45Classifier().fit(y[:, None], y, np.where(y == 0, 100.5, 1)).score(y[:, None], y) == 1


@pytest.mark.parametrize("kind", [C45Classifier, ID3Classifier])
def test_leaves_of_no_cases_need_not_be_stored(kind, device, monkeypatch):
    X, y = split(noisy_frame(150, 3))
    listed = kind(max_depth=4).fit(X, y)
    monkeypatch.setattr(growing, "MOST_LISTED_WAYS", 0)
    lean = pickle.loads(pickle.dumps(kind(max_depth=4, device=device).fit(X, y)))
    assert len(lean.tree_.feature) < len(listed.tree_.feature)
    assert lean.get_n_leaves() == listed.get_n_leaves()
    new = noisy_frame(60, 4).assign(colour=[*X["colour"].cat.categories] * 10)
    np.testing.assert_array_equal(lean.predict_proba(new), listed.predict_proba(new))
    np.testing.assert_allclose(lean.shap_values(new), listed.shap_values(new), atol=1e-12)


def test_columns_of_many_levels_cost_nodes_in_step_with_the_rows():
    rng = np.random.default_rng(0)
    model = ID3Classifier(categorical_features=[0, 1, 2]).fit(
        rng.integers(0, 1000, (10_000, 3)), rng.integers(0, 2, 10_000)
    )
    assert len(model.tree_.feature) < 20_000 < 500_000 < model.get_n_leaves()
