"""Everything that needs a real GPU. The tests' emulator replaces this module's three functions and nothing else."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from gputrees_backends.cuda import compiler
from gputrees_backends.protocol import Array, HostArray

LEAST_ARCHITECTURE = 75
INSTALL = (
    "It needs an NVIDIA GPU, its driver, and the extra for that driver's CUDA version: "
    'pip install "path/to/gputrees[cuda13]" (or [cuda12]).'
)
FORKED = (
    "CUDA cannot be used in a process that was forked after CUDA had started. Start workers with joblib, or with "
    'multiprocessing.get_context("spawn"). Or use device="cpu".'
)
OUT_OF_MEMORY = 2  # the status, in both the driver's and the runtime's errors

_started_in: set[int] = set()  # process ids


class NoGpuError(RuntimeError):
    """A GPU was asked for and cannot be used."""


class GpuFullError(MemoryError):
    """An allocation failed on `gpu`."""

    def __init__(self, message: str, gpu: Any = None) -> None:
        super().__init__(message)
        self.gpu = gpu


class Gpu:
    """One GPU, driven on CuPy's current stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        _started_in.add(os.getpid())
        self._cupy = cupy
        self._modules: dict[str, Any] = {}
        self.index = index
        self.xp = import_module("array_api_compat.cupy")
        self.device = cupy.cuda.Device(index)
        self.architecture = int(self.device.compute_capability)
        self.multiprocessors = int(self.device.attributes["MultiProcessorCount"])
        self.memory = int(self.device.mem_info[1])

    @contextmanager
    def activate(self) -> Iterator[None]:
        cuda = self._cupy.cuda
        try:
            with cuda.Device(self.index):
                yield
        except cuda.memory.OutOfMemoryError as error:
            raise GpuFullError(str(error), self) from error
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
            if error.status != OUT_OF_MEMORY:
                raise
            raise GpuFullError(str(error), self) from error

    def release(self) -> tuple[int, int]:
        """Give CuPy's spare blocks back to the driver, and return the free and the total bytes."""
        with self.activate():
            self._cupy.get_default_memory_pool().free_all_blocks()
            free, total = self.device.mem_info
        return free, total

    def borrow(self, array: Any) -> Array:
        """Return a view of another library's array. That library makes our stream wait for its own."""
        return self._cupy.from_dlpack(array)

    def receive(self, array: Array) -> Array:
        return self._cupy.asarray(array)

    def download(self, array: Array) -> HostArray:
        with self.activate():
            return np.asarray(self._cupy.asnumpy(array))

    def strides(self, array: Array) -> tuple[int, ...]:
        """Return the steps, in elements, along each axis."""
        return tuple(stride // array.itemsize for stride in array.strides)

    def load(self, source: str, name: str, shared_bytes: int) -> Any:
        """Return a kernel of `source` that may use this much dynamic shared memory."""
        if source not in self._modules:
            # RawModule(code=...) would flush denormals to zero, which moves rows between bins.
            self._modules[source] = self._cupy.RawModule(path=str(compiler.cubin(source, self.architecture)))
        kernel = self._modules[source].get_function(name)
        if shared_bytes:
            kernel.max_dynamic_shared_size_bytes = shared_bytes
        return kernel

    def launch(self, kernel: Any, blocks: int, threads: int, shared_bytes: int, arguments: tuple[Any, ...]) -> None:
        """CuPy passes an array as its address, an int as a long long and a float as a double, and checks none."""
        kernel((blocks,), (threads,), arguments, shared_mem=shared_bytes)

    def capture(self, launch_all: Callable[[], object]) -> Callable[[], object]:
        """Return what makes the same launches in one call, as a CUDA graph. They are not run now."""
        with self._cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                launch_all()
            finally:
                graph = stream.end_capture()
        return lambda: graph.launch()


def gpu_holding(array: Any) -> int | None:
    """Return the index of the GPU that holds `array`, or None for anything but a CuPy array."""
    cupy = sys.modules.get("cupy")
    return int(array.device.id) if cupy and isinstance(array, cupy.ndarray) else None


def reach_gpu(index: int) -> Gpu:
    """Return a GPU that holds an array, for copies. Those need neither our compiler nor a recent card."""
    _refuse_after_fork()
    try:
        return _gpu(import_module("cupy"), index)
    except ImportError as error:
        raise NoGpuError(
            f"An array on a GPU is read through CuPy: {error}. {INSTALL} Or move it to the host."
        ) from error


def open_gpu(index: int | None) -> Gpu:
    """Return the GPU with this index, or the current one, if it can run the kernels."""
    _refuse_after_fork()
    try:
        cupy = import_module("cupy")
        import_module("cuda.bindings.nvrtc").nvrtcVersion()
        count = cupy.cuda.runtime.getDeviceCount()
        index = cupy.cuda.runtime.getDevice() if index is None else index
    except (ImportError, RuntimeError) as error:
        advice = FORKED if "cudaErrorInitializationError" in str(error) else f'{INSTALL} Or use device="cpu".'
        raise NoGpuError(f'device="cuda" cannot be used: {error}. {advice}') from error
    if index >= count:
        raise NoGpuError(f'device="cuda:{index}" does not exist: there are {count} GPUs, numbered from 0.')
    try:
        gpu = _gpu(cupy, index)
    except RuntimeError as error:  # it is full, or another process has it to itself
        raise NoGpuError(f'GPU {index} cannot be started: {error}. Choose another, or use device="cpu".') from error
    if gpu.architecture < LEAST_ARCHITECTURE:
        raise NoGpuError(f'GPU {index} has compute capability {gpu.architecture / 10}; device="cuda" needs 7.5.')
    return gpu


def _refuse_after_fork() -> None:
    if _started_in and os.getpid() not in _started_in:
        raise NoGpuError(FORKED)


_gpu = cache(Gpu)
