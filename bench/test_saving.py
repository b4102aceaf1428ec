"""pytest-benchmark suites for saving and loading a forest of about 25 million nodes."""

import pickle

import numpy as np
import pytest

import gputrees


@pytest.fixture(scope="module", params=["Regressor", "Classifier"])
def forest(request):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 10))
    y = X[:, 0] + rng.normal(size=len(X)) if request.param == "Regressor" else rng.integers(0, 50, len(X))
    return getattr(gputrees, f"RandomForest{request.param}")(random_state=0).fit(X, y)


def test_save(benchmark, forest, tmp_path):
    path = tmp_path / "forest.gputrees"
    benchmark.pedantic(forest.save, (path,), rounds=2, warmup_rounds=1)
    benchmark.extra_info.update(nodes=len(forest.trees_.feature), bytes=path.stat().st_size)
    assert path.stat().st_size < 40 * len(forest.trees_.feature)


def test_load(benchmark, forest, tmp_path):
    forest.save(path := tmp_path / "forest.gputrees")
    assert len(benchmark.pedantic(gputrees.load, (path,), rounds=2, warmup_rounds=1)) == len(forest)


def test_pickle_and_unpickle(benchmark, forest):
    twin = benchmark.pedantic(lambda: pickle.loads(pickle.dumps(forest)), rounds=2, warmup_rounds=1)
    assert len(twin) == len(forest)
