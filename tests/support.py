"""Helpers that several test modules share."""

import os
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from gputrees_backends.cuda import runtime

ROOT = Path(__file__).parents[1]


def unavailable(reason):
    """Skip for a user who lacks a tool. CI must have them all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run_python(code, *, first_on_path=(), **environment):
    """Run `code` in a new process that sees this checkout, and return what it printed."""
    path = [*first_on_path, ROOT, ROOT / "backends", *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))} | environment
    outcome = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=500)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout


def on_gpu(array):
    gpu = runtime.open_gpu(None)
    with gpu.activate():
        return gpu.receive(array)


def assert_same_model(one, other):
    """Compare every bit."""
    if hasattr(one, "named_estimators_"):
        learned = [own.weights_ if hasattr(own, "weights_") else own.final_estimator_.coef_ for own in (one, other)]
        assert learned[0].tobytes() == learned[1].tobytes()
        for members in zip(one.estimators_, other.estimators_, strict=True):
            assert_same_model(*members)
        return
    if hasattr(one, "start_scores_"):
        assert one.start_scores_.tobytes() == other.start_scores_.tobytes()
    pair = [getattr(model, "trees_", None) or model.tree_ for model in (one, other)]
    for field in fields(pair[0]):
        ours, theirs = (np.asarray(getattr(trees, field.name)) for trees in pair)
        np.testing.assert_array_equal(ours, theirs, err_msg=field.name, strict=True)
        assert ours.tobytes() == theirs.tobytes(), field.name


def messy_table(rows, seed=0, levels=40):
    """Return X, whose columns 3 and 4 are categories, and a signal that depends on most of it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 7))
    X[:, 1] = rng.integers(0, 6, rows)
    X[:, 3] = rng.integers(0, 4, rows)
    X[:, 4] = rng.integers(0, levels, rows)
    X[:, 6] = 1.5
    signal = np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0) / 3 + (X[:, 3] == 2) + (X[:, 4] % 3 == 0)
    for column in (0, 3, 4, 5):
        missing = rng.random(rows) < 0.1
        X[missing, column] = np.nan
        signal += missing * (column - 3) / 2
    return X, signal + 0.2 * rng.normal(size=rows)


def classes_of(signal, count):
    return np.searchsorted(np.quantile(signal, np.arange(1, count) / count), signal)
