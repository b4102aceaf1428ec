"""Rows fall on the same side of every split, whatever their columns hold."""

import datetime
import json
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import gputrees as gt
from gputrees.export.layers import MOST_DEPTH
from gputrees.model.trees import LEAF, NODE_ARRAYS
from tests.export.runtimes import assert_alike, by_onnx, header_of, session_of
from tests.support import messy_table, on_gpu

STEPS = np.arange(6)
NANOSECONDS = np.datetime64("2024-01-15T10:00:00.123456789") + 3 * STEPS
COLUMNS = {
    "days as integers": 20240115 + STEPS,
    "seconds": 1.7e9 + STEPS,
    "wide integers": 2**60 + STEPS,
    "wide negative integers": -(2**62) - 1025 - STEPS,
    "dates": np.datetime64("2024-01-15") + STEPS,
    "date objects": [datetime.date(1960, 1, 1 + step) for step in STEPS],
    "zoned": pd.date_range("2024-01-15", periods=6, freq="us", tz="Asia/Tokyo"),
    "nanoseconds": NANOSECONDS,
    "nanoseconds before 1970": np.datetime64("1900-01-01T00:00:00.000000995") + 3 * STEPS,
    "durations": STEPS.astype("m8[ns]"),
    "extremes": [-np.inf, -1e308, -5e-324, 0.0, 1e308, np.inf],
    "booleans": [True, False],
    "text like the missing": ["", "_", "nan", "None", "é", "007"],
    "text and numbers": ["a", 1, 2.5, "b"],
    "categories of numbers": pd.Categorical([0, 0.1, -3, np.inf]),
    "categories of booleans": pd.Categorical([True, False]),
    "categories of wide integers": pd.Categorical(2**60 + STEPS),
    "categories of wider integers": pd.Categorical(2**63 + STEPS.astype(np.uint64)),
    "categories of times": pd.Categorical(NANOSECONDS),
}


def memorised(X, **given):
    """Return a tree that has a leaf for each row."""
    rows = np.arange(X.shape[0], dtype=float)
    model = gt.DecisionTreeRegressor(**given).fit(X, rows)
    assert model.get_n_leaves() == len(rows)
    return model


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_value_of_a_column_keeps_its_leaf(runtime, kind):
    column = pd.Series(COLUMNS[kind])
    column = column.astype("Int64") if column.dtype == np.int64 else column
    frame = pd.DataFrame({"empty": None, "x": column.reindex(range(len(column) + 1))})  # and one that is missing
    model = memorised(frame)
    assert bool(model.schema_.features[1].origin) == kind.startswith(("wide", "nanoseconds"))
    assert_alike(runtime, model, frame.assign(empty="no longer"))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("model", [gt.DecisionTreeRegressor(), gt.GradientBoostingRegressor(n_estimators=9)], ids=str)
def test_values_at_and_beside_every_threshold(runtime, model, dtype):
    rng = np.random.default_rng(0)
    values = rng.normal(size=300) * 10.0 ** rng.integers(-50, 50, 300)
    values = np.concatenate([values, 20240110 + np.arange(20), 1 + np.arange(20) * 2.0**-24, [np.nan, np.inf, -np.inf]])
    model.fit(values[:, None], rng.normal(size=len(values)))
    with np.errstate(over="ignore"):
        at = np.append(model.trees_.threshold[model.trees_.feature != LEAF], values).astype(dtype)
        rows = np.concatenate([np.nextafter(at, -np.inf), at, np.nextafter(at, np.inf)])
    assert_alike(runtime, model, rows[:, None], dtype)


def test_a_split_on_being_missing_keeps_infinity_with_the_numbers(runtime):
    model = memorised(np.array([[1.0], [np.nan]]))
    for dtype in ("float64", "float32"):
        assert_alike(runtime, model, np.array([[np.inf], [-np.inf], [np.nan], [1.0]]), dtype)


def test_sets_of_thousands_of_categories(runtime):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.char.mod("id%d", np.arange(21_000) % 7000)})
    model = gt.DecisionTreeRegressor(max_depth=6).fit(frame, np.tile(rng.normal(size=7000), 3))
    assert model.trees_.set_sizes.max() > 2000
    assert_alike(runtime, model, pd.DataFrame({"id": np.char.mod("id%d", np.arange(7100))}))


def test_runs_of_splits_on_one_column_of_categories_stay_apart(runtime):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, [6, 12, 70], (300, 3)), rng.integers(0, 5, 300)
    model = gt.RandomForestClassifier(16, categorical_features=[0, 1, 2], random_state=0).fit(X, y)
    assert_alike(runtime, model, rng.integers(0, [7, 13, 71], (1000, 3)))


def chain(depth):
    """Return a tree that sets one whole number apart at each level."""
    model, nodes = memorised(np.array([[0.0], [1.0]])), np.arange(2 * depth + 1)
    is_split = (nodes % 2 == 0) & (nodes < 2 * depth)
    arrays = {name: getattr(model.trees_, name)[np.where(is_split, 0, 1)] for name in NODE_ARRAYS}
    arrays |= {"threshold": nodes / 2 * is_split, "value": 1.0 * nodes, "node_counts": np.array([len(nodes)])}
    model.trees_ = replace(model.trees_, depth=depth, **arrays)
    return model


def test_the_deepest_tree(runtime):
    assert_alike(runtime, chain(MOST_DEPTH), np.arange(0.0, MOST_DEPTH + 20, 10)[:, None])


def test_onnx_refuses_a_deeper_tree():
    with pytest.raises(ValueError, match="5001 deep"):
        chain(MOST_DEPTH + 1).to_onnx()


def test_onnx_takes_a_frames_columns_as_they_are():
    frame = pd.DataFrame(
        {"label": ["é", "b", None, "b"], "mass [kg]": [1.0, 2.0, np.nan, 4.0], "id": 2**60 + STEPS[:4]}
    )
    model = gt.DecisionTreeClassifier(random_state=0).fit(frame, ["w", "x", "y", "z"])
    session = session_of(model)
    assert [own.name for own in session.get_outputs()] == ["label_", "probabilities"]
    labels, _ = session.run(None, {name: column.to_numpy() for name, column in frame.items()})
    assert labels.tolist() == ["w", "x", "y", "z"]


def test_onnx_matches_decomposed_accents_and_takes_unseen_text_for_missing():
    model = memorised(pd.DataFrame({"x": ["é", "b", None]}))
    (found,) = session_of(model).run(None, {"x": [unicodedata.normalize("NFD", "é"), "b", "unseen"]})
    assert found.tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_onnx_takes_one_matrix_with_its_categories_as_they_are(dtype):
    X, y = messy_table(300)
    model = gt.RandomForestRegressor(3, categorical_features=[3, 4]).fit(X, y)
    new = messy_table(300, 1, levels=50)[0].astype(dtype)
    new[new == 0] = -0.0
    np.testing.assert_allclose(session_of(model, dtype).run(None, {"X": new})[0], model.predict(new), atol=1e-6)


@pytest.mark.parametrize(
    ("X", "names"),
    [
        (np.array([["a", 1.0], ["b", 2.0], ["b", 3.0]], object), ["x0", "x1"]),
        (2**60 + STEPS[:, None], ["x0"]),
        (pd.DataFrame(np.eye(4), columns=[1, "1", "", "constant/0"]), ["1", "1_", "x2", "constant/0"]),
        (sparse.csr_matrix(np.eye(30)), ["X"]),
        (pl.DataFrame({"a": ["x", None, "y"], "b": [1, 2, None]}), ["a", "b"]),
    ],
    ids=["objects", "wide", "awkward names", "sparse", "polars"],
)
def test_other_containers(runtime, X, names):
    model = memorised(X)
    assert list(model.onnx_inputs(X)) == names
    assert_alike(runtime, model, X)


def test_a_table_with_nothing_in_it(runtime):
    frame = pd.DataFrame({"a": [None] * 3})
    assert_alike(runtime, gt.DecisionTreeClassifier().fit(frame, [0, 1, 1]), frame)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32, object])
def test_onnx_returns_labels_as_given(dtype):
    X, y = np.eye(2), np.array([0, 1], dtype)
    assert_alike(by_onnx, gt.DecisionTreeClassifier().fit(X, y), X)


def test_encode_matches_columns_by_name_and_treelite_records_how():
    frame = pd.DataFrame({"town": ["Rye", "Ayr"], "day": pd.to_datetime(["1970-01-02", None])})
    model = gt.DecisionTreeClassifier().fit(frame, ["no", "yes"])
    new = pd.DataFrame({"other": 1, "day": frame["day"], "town": ["Rye", "Ely"]})
    np.testing.assert_array_equal(model.encode(new), [[2, 86_400e6], [0, np.nan]])
    assert json.loads(header_of(model, "attributes")) == {
        "names": ["town", "day"],
        "features": [
            {"kind": "category", "categories": ["Ayr", "Rye"], "origin": 0},
            {"kind": "date", "categories": [], "origin": 0},
        ],
        "classes": [["no", "yes"]],
    }


def test_encode_returns_a_copy():
    X = np.eye(3)
    assert not np.shares_memory(memorised(X).encode(X), X)


def test_rows_on_a_gpu_come_to_the_host(gpu_device):
    X = np.eye(3)
    model = memorised(X, device="cpu")
    np.testing.assert_array_equal(model.encode(on_gpu(X)), X, strict=True)
    np.testing.assert_array_equal(model.onnx_inputs(on_gpu(X))["X"], X, strict=True)
