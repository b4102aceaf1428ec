"""Chooses the backend for a `device` parameter, and says which there are."""

import re
import warnings
from importlib import import_module
from typing import Any

from gputrees_backends.cpu.backend import CpuBackend
from gputrees_backends.cuda import runtime
from gputrees_backends.cuda.self_check import FaultyGpuError, checked_backend
from gputrees_backends.protocol import Backend

DEVICE_NAME = re.compile(r"auto|cpu|cuda(?::(\d+))?")
# Cells times passes below which starting CUDA is expected to cost more than it saves. An estimate.
LEAST_GPU_WORK = 10**9


def choose_backend(device: str, n_jobs: int | None, data: Any, work: int, *, required: bool = True) -> Backend:
    """Return the backend for `work` (cells times passes) on `data`.

    A GPU that is named but cannot be used is an error if `required`; otherwise the CPU stands in, with a warning if
    the GPU failed its self-check.
    """
    name = DEVICE_NAME.fullmatch(device)
    if name is None:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    holder = runtime.gpu_holding(data)
    if device != "cpu" and (device != "auto" or holder is not None or work >= LEAST_GPU_WORK):
        try:
            return checked_backend(runtime.open_gpu(int(name[1]) if name[1] else holder))
        except runtime.NoGpuError as error:
            if required and device != "auto":
                raise
            if isinstance(error, FaultyGpuError):
                warnings.warn(f"{error} The CPU is used instead.", RuntimeWarning, stacklevel=2)
    return CpuBackend(n_jobs)


def show_devices() -> None:
    """Print the devices that a fit can use or, if no GPU is among them, why not and what to install.

    Examples
    --------
    >>> import gputrees
    >>> gputrees.show_devices()  # doctest: +ELLIPSIS
    cpu: ... thread...
    """
    threads = CpuBackend().threads
    print(f"cpu: {threads} thread{'s' * (threads > 1)}")
    for index in range(max(_gpu_count(), 1)):
        try:
            gpu = checked_backend(runtime.open_gpu(index)).gpu
        except RuntimeError as error:  # CUDA's own errors too, such as that of a GPU that is busy
            print(f"cuda:{index}: not usable. {error}")
        else:
            print(
                f"cuda:{index}: compute capability {gpu.architecture / 10}, {gpu.multiprocessors} multiprocessors, "
                f"{gpu.memory / 2**30:.1f} GiB"
            )


def _gpu_count() -> int:
    try:
        return int(import_module("cupy").cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):  # opening the first GPU gives the reason
        return 0


def host_backend(n_jobs: int | None) -> Backend:
    """Return the backend for work on what always lives on the host."""
    return CpuBackend(n_jobs)
