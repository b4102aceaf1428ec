import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import gputrees as gt
from gputrees.export import layers, treelite

X, Y = np.arange(8.0)[:, None], np.arange(8) // 4
CALLS = {"to_onnx": (), "to_treelite": (), "onnx_inputs": (X,), "encode": (X,)}


@pytest.mark.parametrize("method", CALLS)
def test_an_unfitted_model(method):
    with pytest.raises(NotFittedError):
        getattr(gt.RandomForestRegressor(), method)(*CALLS[method])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (gt.C45Classifier(), "C45Classifier cannot be exported"),
        (gt.BaggingClassifier(LogisticRegression(), 2, bootstrap=False), "members are LogisticRegression"),
        (gt.AdaBoostClassifier(LogisticRegression()), "members are LogisticRegression"),
    ],
)
def test_other_kinds_of_model(model, cause):
    model.fit(X, Y)
    for method, arguments in CALLS.items():
        with pytest.raises(TypeError, match=cause):
            getattr(model, method)(*arguments)


@pytest.mark.parametrize("library", ["onnx", "treelite"])
def test_a_missing_library_names_its_extra(monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"gputrees.export.{library}", raising=False)
    with pytest.raises(ImportError, match=rf"gputrees\[{library}\]"):
        getattr(gt.DecisionTreeRegressor().fit(X, Y), f"to_{library}")()


@pytest.mark.parametrize("dtype", ["float16", int, None, "model.onnx"])
def test_another_dtype(dtype):
    with pytest.raises(ValueError, match="dtype must be"):
        gt.DecisionTreeRegressor().fit(X, Y).to_onnx(dtype)


@pytest.mark.parametrize(
    ("column", "y", "cause"),
    [
        (2**63 + np.arange(2, dtype=np.uint64), [0, 1], "column 'x': neither a float nor an int64"),
        ([1, "1"], [0, 1], "column 'x': it has '1' both as text and as a number"),
        ([1, 2], ["a", 1], "the classes include 1"),
    ],
)
def test_what_no_onnx_type_holds(column, y, cause):
    with pytest.raises(ValueError, match=cause):
        gt.DecisionTreeClassifier().fit(pd.DataFrame({"x": column}), y).to_onnx()


@pytest.mark.parametrize("value", [0.5, np.inf, 1e30])
def test_a_value_that_an_integer_input_cannot_hold(value):
    model = gt.DecisionTreeRegressor().fit({"x": [2**60, 2**60 + 1]}, [0, 1])
    with pytest.raises(ValueError, match=r"column 'x' of X holds .* int64"):
        model.onnx_inputs({"x": [value]})


def test_leaves_beyond_float32(runtime):
    with pytest.raises(ValueError, match="beyond the range of float32"):
        runtime(gt.DecisionTreeRegressor().fit(X, 1e50 * Y), X, "float32")


@pytest.mark.parametrize("depth", [None, 6])
def test_onnx_refuses_whatever_would_pass_its_limit_and_little_else(monkeypatch, depth):
    rng = np.random.default_rng(0)
    model = gt.RandomForestClassifier(60, max_depth=depth, categorical_features=[0], random_state=0)
    size = model.fit(rng.integers(0, 99, (1500, 3)), rng.integers(0, 9, 1500)).to_onnx().ByteSize()
    monkeypatch.setattr(layers, "MOST_BYTES", int(1.25 * size))
    model.to_onnx()
    monkeypatch.setattr(layers, "MOST_BYTES", size - 1)
    with pytest.raises(ValueError, match="over ONNX's limit of 2 GB"):
        model.to_onnx()


def test_onnx_refuses_a_huge_forest_without_reading_it():
    model = gt.DecisionTreeRegressor().fit(X, Y)
    model.trees_ = replace(model.trees_, feature=np.broadcast_to(np.int32(0), 10**11))
    with pytest.raises(ValueError, match="over ONNX's limit of 2 GB"):
        model.to_onnx()


def test_treelite_refuses_too_many_classes_in_too_many_leaves(monkeypatch):
    monkeypatch.setattr(treelite, "MOST_LEAF_CELLS", 3)
    with pytest.raises(ValueError, match="makes 4 numbers"):
        gt.DecisionTreeClassifier().fit(X, Y).to_treelite()
