"""The `device` and `backend` fixtures run a test on the CPU, in the emulator and, where there is one, on a GPU."""

import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gputrees_backends.cuda import runtime
from gputrees_backends.devices import choose_backend
from tests.support import unavailable

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("GPUTREES_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def marked(*names):
    return [pytest.param(name, marks=getattr(pytest.mark, name)) for name in names]


@cache
def _emulated_gpu():
    from tests.emulator.gpu import EmulatedGpu

    return EmulatedGpu()


@pytest.fixture
def emulator(monkeypatch):
    """The emulated GPU, which device="cuda" now means."""
    if shutil.which("g++") is None:
        unavailable("the CUDA emulator needs g++")
    from tests.emulator.gpu import install

    install(_emulated_gpu(), monkeypatch)
    return _emulated_gpu()


def _prepare(request):
    if request.param == "emulated":
        request.getfixturevalue("emulator")
    elif request.param == "cuda":
        try:
            runtime.open_gpu(None)
        except runtime.NoGpuError:
            pytest.skip("no GPU")
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=marked("cpu", "emulated", "cuda"))
def device(request):
    return _prepare(request)


@pytest.fixture(params=marked("emulated", "cuda"))
def gpu_device(request):
    return _prepare(request)


@pytest.fixture
def backend(device):
    backend = choose_backend(device, None, None, 0)
    with backend.activate():
        yield backend


@pytest.fixture
def real_table():
    """Reads a table from the folder that GPUTREES_DATA names, as (X, y)."""
    if not os.environ.get("GPUTREES_DATA"):
        pytest.skip("GPUTREES_DATA is not set")
    import pandas as pd

    def read(name):
        frame = pd.read_parquet(Path(os.environ["GPUTREES_DATA"]) / f"{name}.parquet")
        return frame.drop(columns="target"), frame["target"]

    return read
