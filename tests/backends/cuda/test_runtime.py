"""The one module that the emulator replaces, against a mock of CuPy."""

import os
import sys
from unittest.mock import MagicMock, PropertyMock

import numpy as np
import pytest

from gputrees import DecisionTreeRegressor
from gputrees_backends.cuda import runtime, self_check
from gputrees_backends.devices import choose_backend
from gputrees_backends.memory import releasing
from tests.emulator.tensors import Tensor


class PoolError(MemoryError):
    pass


class StatusError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


@pytest.fixture
def cupy(monkeypatch):
    cupy = MagicMock(ndarray=type("ndarray", (), {}))
    cuda, device = cupy.cuda, cupy.cuda.Device.return_value
    cuda.memory.OutOfMemoryError = PoolError
    cuda.runtime.CUDARuntimeError = cuda.driver.CUDADriverError = StatusError
    cuda.runtime.getDeviceCount.return_value, cuda.runtime.getDevice.return_value = 1, 0
    device.compute_capability, device.mem_info = "90", (3000, 8000)
    monkeypatch.setattr(runtime, "import_module", lambda name: cupy)
    monkeypatch.setattr(runtime, "_started_in", set())
    monkeypatch.setattr(self_check, "fault_of", lambda gpu: None)
    return cupy


def fail_on(gpu, error):
    with gpu.activate():
        raise error


@pytest.mark.parametrize("error", [PoolError("Out of memory allocating 9,000 bytes."), StatusError(2)], ids=repr)
def test_running_out_of_memory_empties_the_pool_and_gives_the_sizes(cupy, error):
    with pytest.raises(MemoryError, match=f"GPU 0 is out of memory. {error}.*3,000 of its 8,000 bytes"):
        releasing(fail_on, runtime.open_gpu(None), error)
    cupy.get_default_memory_pool().free_all_blocks.assert_called_once()


def test_other_errors_pass_unchanged(cupy):
    with pytest.raises(StatusError, match="700"):
        releasing(fail_on, runtime.open_gpu(None), StatusError(700))


def test_cuda_after_a_fork_is_refused_and_auto_takes_the_cpu(cupy, monkeypatch):
    assert choose_backend("auto", 1, None, 10**12).name == "cuda:0"
    monkeypatch.setattr(os, "getpid", lambda: -1)
    assert choose_backend("auto", 1, None, 10**12).name == "cpu"
    for use in (runtime.open_gpu, runtime.reach_gpu):
        with pytest.raises(runtime.NoGpuError, match=r"forked after CUDA had started.*spawn"):
            use(0)


def test_a_fork_after_another_library_started_cuda_is_named(cupy):
    cupy.cuda.runtime.getDeviceCount.side_effect = RuntimeError("cudaErrorInitializationError: initialization error")
    with pytest.raises(runtime.NoGpuError, match="forked"):
        runtime.open_gpu(None)


def test_a_gpu_that_cannot_be_started_is_named_and_auto_takes_the_cpu(cupy):
    type(cupy.cuda.Device.return_value).mem_info = PropertyMock(side_effect=StatusError(46))
    assert choose_backend("auto", 1, None, 10**12).name == "cpu"
    with pytest.raises(runtime.NoGpuError, match="GPU 0 cannot be started: status 46"):
        choose_backend("cuda", 1, None, 0)


def test_a_gpus_tensor_without_cupy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"read through CuPy.*\[cuda13\].*move it to the host"):
        DecisionTreeRegressor().fit(Tensor(np.eye(2)), [0, 1])
