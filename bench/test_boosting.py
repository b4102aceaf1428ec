"""pytest-benchmark suites: `python -m pytest bench --device cuda`."""

import pytest

from bench import contenders
from gputrees.data.binning import bin_table
from gputrees.data.inputs import read_input
from gputrees.data.schema import learn_schema
from gputrees_backends.devices import choose_backend

SHAPES = {"depth 6": contenders.Shape(20), "31 leaves": contenders.Shape(20, None, 31)}


def model_for(split, shape, device):
    return contenders.make("gputrees-cpu", shape, split.is_regression).set_params(device=device)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_fit(benchmark, device, split, shape):
    model = benchmark.pedantic(model_for(split, shape, device).fit, (split.X, split.y), rounds=3, warmup_rounds=1)
    assert model.device_.startswith(device)


def test_binning(benchmark, device, split):
    backend = choose_backend(device, None, None, 0)

    def run():
        schema, table = learn_schema(read_input(split.X), None, None)
        with backend.activate():
            binned = bin_table(backend, table, schema.category_counts, 255)
            backend.download(binned.bins.columns)  # waits for the device
        return binned

    assert benchmark.pedantic(run, rounds=3, warmup_rounds=1).row_count == len(split.y)


@pytest.mark.parametrize("rows", [1, 10_000])
def test_predict(benchmark, device, split, rows):
    model = model_for(split, contenders.Shape(), device).fit(split.X[:20_000], split.y[:20_000])
    assert len(benchmark.pedantic(model.predict, (split.X_new[:rows],), rounds=20, warmup_rounds=1)) == rows
