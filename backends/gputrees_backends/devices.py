"""Chooses the backend for a `device` parameter."""

import re
from typing import Any

from gputrees_backends.cpu.backend import CpuBackend
from gputrees_backends.cuda import runtime
from gputrees_backends.cuda.backend import CudaBackend
from gputrees_backends.protocol import Backend

DEVICE_NAME = re.compile(r"auto|cpu|cuda(?::(\d+))?")
# Cells times passes below which starting CUDA is expected to cost more than it saves. An estimate.
LEAST_GPU_WORK = 10**9


def choose_backend(device: str, n_jobs: int | None, data: Any, work: int, *, required: bool = True) -> Backend:
    """Return the backend for `work` (cells times passes) on `data`.

    A GPU that is named but cannot be used is an error if `required`; otherwise the CPU stands in.
    """
    name = DEVICE_NAME.fullmatch(device)
    if name is None:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    holder = runtime.gpu_holding(data)
    if device != "cpu" and (device != "auto" or holder is not None or work >= LEAST_GPU_WORK):
        try:
            return CudaBackend(runtime.open_gpu(int(name[1]) if name[1] else holder))
        except runtime.NoGpuError:
            if required and device != "auto":
                raise
    return CpuBackend(n_jobs)


def host_backend(n_jobs: int | None) -> Backend:
    """Return the backend for work on what always lives on the host."""
    return CpuBackend(n_jobs)
