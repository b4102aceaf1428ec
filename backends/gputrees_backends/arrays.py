"""Finds out where a user's array lives, and moves arrays between the host and GPUs."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gputrees_backends.cuda import runtime
from gputrees_backends.protocol import Array, HostArray


def is_device_array(array: Any) -> bool:
    """Tell whether `array` lives on a GPU."""
    return runtime.gpu_holding(array) is not None


def activate_holder(array: Any) -> AbstractContextManager[object]:
    """Return the context in which array operations on `array` must run."""
    index = runtime.gpu_holding(array)
    return nullcontext() if index is None else runtime.reach_gpu(index).activate()


def to_host(array: Array) -> HostArray:
    """Return `array`, from wherever it lives, as a NumPy array."""
    index = runtime.gpu_holding(array)
    return np.asarray(array) if index is None else runtime.reach_gpu(index).download(array)


def move_beside(array: Array, model: Any) -> Array:
    """Return `array` in the namespace and on the device of `model`; NumPy if that is on the host."""
    index = runtime.gpu_holding(model)
    if index is None:
        return to_host(array)
    gpu = runtime.reach_gpu(index)
    with gpu.activate():
        return gpu.receive(array)
