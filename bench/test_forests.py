"""pytest-benchmark suites for trees and forests."""

import pytest

from bench import contenders


def model_for(split, model, device):
    shape = contenders.Shape(10, None, None, model)
    return contenders.make("gputrees-cpu", shape, split.is_regression).set_params(device=device)


@pytest.mark.parametrize("model", ["DecisionTree", "RandomForest", "ExtraTrees"])
def test_fit(benchmark, device, split, model):
    fitted = benchmark.pedantic(model_for(split, model, device).fit, (split.X, split.y), rounds=2, warmup_rounds=1)
    assert fitted.device_.startswith(device)


def test_fit_with_out_of_bag_estimates(benchmark, device, split):
    model = model_for(split, "RandomForest", device).set_params(oob_score=True)
    assert benchmark.pedantic(model.fit, (split.X, split.y), rounds=2, warmup_rounds=1).oob_score_ <= 1


@pytest.mark.parametrize("rows", [1, 10_000])
def test_predict(benchmark, device, split, rows):
    model = model_for(split, "RandomForest", device).fit(split.X[:20_000], split.y[:20_000])
    assert len(benchmark.pedantic(model.predict, (split.X_new[:rows],), rounds=20, warmup_rounds=1)) == rows
