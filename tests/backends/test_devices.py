import pickle
import sys
import tomllib
from unittest.mock import Mock, call

import numpy as np
import pytest
from packaging.requirements import Requirement

from bench import gpu_check
from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from gputrees.data import binning
from gputrees_backends import devices
from gputrees_backends.arrays import is_device_array, to_host
from gputrees_backends.cuda import runtime
from tests.support import ROOT, assert_same_model, classes_of, messy_table, on_gpu
from tests.workload import exercise

X, SIGNAL = messy_table(2500, levels=90)
OPEN_GPU = runtime.open_gpu


def remove_gpu(monkeypatch):
    monkeypatch.setattr(runtime, "open_gpu", OPEN_GPU)
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"categorical_features": [3, 4], "l2_regularization": 2.0, "max_bins": 20},
        {"categorical_features": [4], "max_depth": None, "max_leaf_nodes": 13, "max_bins": 1000},
        {"subsample": 0.5, "max_features": "sqrt", "max_depth": 10, "min_samples_leaf": 1},
    ],
    ids=str,
)
def test_a_gpu_fits_the_cpus_model(gpu_device, classes, parameters):
    kind, y = (
        (GradientBoostingClassifier, classes_of(SIGNAL, classes)) if classes else (GradientBoostingRegressor, SIGNAL)
    )
    weights = np.random.default_rng(0).exponential(size=len(y)) if parameters else None
    cpu, gpu = (
        kind(n_estimators=5, random_state=1, device=device, **parameters).fit(X, y, weights)
        for device in ("cpu", gpu_device)
    )
    assert (cpu.device_, gpu.device_[:5]) == ("cpu", "cuda:")
    assert_same_model(cpu, gpu)
    for method in ("predict", "predict_proba", "decision_function") if classes else ("predict",):
        assert getattr(cpu, method)(X).tobytes() == getattr(gpu, method)(X).tobytes()


def test_a_gpu_fits_the_cpus_model_on_many_rows(gpu_device):
    X, signal = messy_table(230_000)
    X[:, 5] *= 1e-40  # denormal as float32
    X[1234, 1] = 77
    X = X.astype(np.float32)
    cpu = GradientBoostingClassifier(n_estimators=2, device="cpu").fit(X, signal > 1)
    assert_same_model(cpu, GradientBoostingClassifier(n_estimators=2).fit(on_gpu(X), signal > 1))


def test_every_kernel_variant_agrees_with_the_cpu(gpu_device):
    assert [out.tobytes() for out in exercise(gpu_device)] == [out.tobytes() for out in exercise("cpu")]


@pytest.mark.parametrize("name", ["flights", "adult", "letter"])
def test_a_gpu_fits_the_cpus_model_on_real_tables(gpu_device, real_table, name):
    X, y = (part[:40_000] for part in real_table(name))
    assert_same_model(*(GradientBoostingClassifier(n_estimators=3, device=on).fit(X, y) for on in ("cpu", gpu_device)))


@pytest.mark.parametrize("chosen", ["auto", "cpu", "cuda"])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_results_come_back_where_the_input_lives(gpu_device, monkeypatch, chosen, dtype):
    monkeypatch.setattr(binning, "SAMPLE_ROWS", 500)
    host, y = np.asfortranarray(np.nan_to_num(10 * X).astype(dtype)), 5 * classes_of(SIGNAL, 3)
    weights = np.arange(len(y)) % 3
    expected = GradientBoostingClassifier(n_estimators=2, max_bins=20, device="cpu").fit(host, y, weights)
    model = GradientBoostingClassifier(n_estimators=2, max_bins=20, device=chosen)
    model.fit(on_gpu(host), on_gpu(y), on_gpu(weights))
    assert (model.device_ == "cpu") == (chosen == "cpu")
    assert_same_model(model, expected)
    for method in ("predict", "predict_proba", "decision_function"):
        result = getattr(model, method)(on_gpu(host))
        assert is_device_array(result)
        assert isinstance(getattr(model, method)(host), np.ndarray)
        np.testing.assert_array_equal(to_host(result), getattr(expected, method)(host))


def test_auto_sends_only_large_work_to_a_gpu(gpu_device, monkeypatch):
    monkeypatch.setattr(devices, "LEAST_GPU_WORK", 2 * X.size)
    used = [GradientBoostingRegressor(n_estimators=rounds).fit(X, SIGNAL).device_ for rounds in (1, 2)]
    remove_gpu(monkeypatch)
    assert [*used, GradientBoostingRegressor(n_estimators=2).fit(X, SIGNAL).device_] == ["cpu", "cuda:0", "cpu"]


def test_a_model_from_a_gpu_predicts_the_same_without_one(gpu_device, monkeypatch):
    model = GradientBoostingRegressor(n_estimators=2, device=gpu_device).fit(X, SIGNAL)
    expected, saved = model.predict(X), pickle.dumps(model)
    remove_gpu(monkeypatch)
    np.testing.assert_array_equal(pickle.loads(saved).predict(X), expected)


def test_cuda_without_a_gpu_says_what_to_install(monkeypatch):
    remove_gpu(monkeypatch)
    with pytest.raises(RuntimeError, match=r'device="cuda" cannot be used.*cupy.*\[cuda13\]'):
        GradientBoostingRegressor(device="cuda").fit(X, SIGNAL)


def test_the_cpu_takes_input_from_a_gpu_that_cannot_run_the_kernels(gpu_device, monkeypatch):
    data, weights = on_gpu(X), np.arange(len(X)) % 3
    expected = GradientBoostingRegressor(n_estimators=2, device="cpu").fit(X, SIGNAL, weights).predict(X)
    monkeypatch.setattr(runtime, "open_gpu", Mock(side_effect=runtime.NoGpuError))
    result = GradientBoostingRegressor(n_estimators=2, device="cpu").fit(data, SIGNAL, weights).predict(data)
    assert is_device_array(result)
    np.testing.assert_array_equal(to_host(result), expected)


def test_memcheck_runs_without_the_memory_pool(monkeypatch):
    calls = Mock()
    monkeypatch.setitem(sys.modules, "cupy", calls.cupy)
    monkeypatch.setattr("tests.workload.exercise", calls.exercise)
    monkeypatch.setattr("tests.backends.cuda.long_walks.long_walks", calls.long_walks)
    (step,) = (step for step in gpu_check.steps() if step.title == "memcheck")
    exec(step.command[-1], {})
    assert calls.mock_calls == [call.cupy.cuda.set_allocator(None), call.exercise("cuda"), call.long_walks("cuda")]


@pytest.mark.parametrize("extra", ["cuda12", "cuda13"])
def test_the_test_extra_admits_each_cuda_version(extra):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    cuda = {wanted.name: wanted.specifier for wanted in map(Requirement, extras[extra])}
    for wanted in map(Requirement, extras["test"]):
        if wanted.name.startswith("cuda"):
            least = next(bound.version for bound in cuda[wanted.name] if bound.operator == ">=")
            assert least in wanted.specifier
