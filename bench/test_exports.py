"""pytest-benchmark suites for exporting large forests, and for how closely the exported models predict."""

import numpy as np
import pytest

import gputrees
from bench import tables
from tests.export.runtimes import by_onnx, by_treelite, ours


@pytest.fixture(scope="module", params=["Regressor", "Classifier"])
def forest(request):
    """About 6 million nodes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 10))
    y = X[:, 0] + rng.normal(size=len(X)) if request.param == "Regressor" else rng.integers(0, 10, len(X))
    return getattr(gputrees, f"RandomForest{request.param}")(random_state=0).fit(X, y)


def test_to_onnx(benchmark, forest):
    size = benchmark.pedantic(forest.to_onnx, rounds=2).ByteSize()
    benchmark.extra_info.update(nodes=len(forest.trees_.feature), bytes=size)
    assert size < 20 * len(forest.trees_.feature)


def test_to_treelite(benchmark, forest):
    benchmark.extra_info.update(nodes=len(forest.trees_.feature))
    assert benchmark.pedantic(forest.to_treelite, rounds=2).num_tree == len(forest)


@pytest.mark.parametrize(
    ("family", "count"), [("DecisionTree", None), ("RandomForest", 100), ("GradientBoosting", 300)]
)
@pytest.mark.parametrize("name", ["adult", "california_housing"])
def test_largest_difference(name, family, count):
    """Run with -s. The model is fitted on four rows in five, and predicts them all."""
    if not tables.is_available(name):
        pytest.skip("GPUTREES_DATA does not hold this table")
    X = tables.read(name)
    y, fitted = X.pop("target"), np.arange(len(X)) % 5 > 0
    estimator = getattr(gputrees, family + ("Regressor" if name in tables.REGRESSIONS else "Classifier"))
    model = estimator(random_state=0, **({"n_estimators": count} if count else {})).fit(X[fitted], y[fitted])
    expected = ours(model, X)
    onnx, treelite = (np.abs(runtime(model, X) - expected).max() for runtime in (by_onnx, by_treelite))
    print(f"\n{name}, {family}: onnxruntime {onnx:.1e}, Treelite {treelite:.1e}")
    assert max(onnx, treelite) < 1e-13 * expected.max()
