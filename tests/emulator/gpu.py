"""A stand-in for `cuda.runtime.Gpu`. Its arrays are array-api-strict's, on a device that NumPy cannot read."""

import ctypes
import re
import threading
import weakref
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

import array_api_strict as strict
import numpy as np

from gputrees_backends.cuda import runtime, self_check
from tests.emulator.build import PLAIN, build

DEVICE = strict.Device("device1")
ARRAY = type(strict.empty(0))
SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}  # the only scalars that a kernel may be given
FAULTS = {1: "a warp's lanes did not all reach the same warp operation", 2: "a block did not all reach a barrier"}
# These kernels are told their tables' strides.
STRIDED_KERNELS = {"encode", "add_trees", "add_trees_staged", "partition"}
FREE_FUNCTIONS = {"empty", "isdtype", "matrix_transpose", "reshape"}
HOST_READS = {"nonzero", "__bool__", "__int__", "__float__", "__index__"}
HOST_READS |= {"clip"}  # array-api-compat's, for CuPy, indexes with boolean masks
OPERATORS = [
    f"__{prefix}{name}__"
    for name in "add sub mul truediv floordiv mod pow and or xor lshift rshift lt le gt ge eq ne neg abs invert".split()  # noqa: SIM905
    for prefix in ("", "r", "i")
]


class Kernel(NamedTuple):
    name: str
    function: object
    parameters: list
    shared_bytes: int
    formula: str  # what `each` or `each_team` calls


class CountingNamespace:
    """array-api-strict, with its calls counted and its `empty` poisoned."""

    def __init__(self, gpu):
        self._gpu = gpu

    def empty(self, shape, *, dtype, device):
        array = strict.empty(shape, dtype=dtype, device=device)
        np.from_dlpack(array).reshape(-1).view(np.uint8)[:] = 0xA5
        return array

    def __getattr__(self, name):
        attribute = getattr(strict, name)
        return self._gpu.counted(name, attribute) if callable(attribute) and name not in FREE_FUNCTIONS else attribute


class EmulatedGpu:
    """Successive launches run their blocks, warps and lanes in opposite orders; `reverse` picks the first."""

    index = 0
    device = DEVICE
    multiprocessors = 2
    memory = 1 << 32
    _running = threading.Lock()  # the shim's state is static

    def __init__(self, flags=PLAIN):
        self.flags, self.reverse = flags, False
        self.xp = CountingNamespace(self)
        self.sources = set()
        self.calls, self.host_reads, self.transfers = Counter(), Counter(), []
        self._local = threading.local()

    def counted(self, name, function):
        def call(*arguments, **keywords):
            self.calls[name] += 1
            self.host_reads[name] += name in HOST_READS
            return function(*arguments, **keywords)

        return call

    @contextmanager
    def counting(self, monkeypatch):
        """Count afresh, array operators and boolean masks included."""
        self.calls, self.host_reads, self.transfers = Counter(), Counter(), []
        index = ARRAY.__getitem__

        def get_item(array, key):
            keys = [part for part in (key if isinstance(key, tuple) else [key]) if isinstance(part, ARRAY)]
            self.calls["gather"] += bool(keys)
            self.host_reads["mask"] += any(part.dtype == strict.bool for part in keys)
            return index(array, key)

        with monkeypatch.context() as patch:
            patch.setattr(ARRAY, "__getitem__", get_item)
            for name in [*OPERATORS, *HOST_READS, "__setitem__"]:
                if name in vars(ARRAY):
                    patch.setattr(ARRAY, name, self.counted(name, vars(ARRAY)[name]))
            yield

    @contextmanager
    def metering(self, monkeypatch, limit=np.inf):
        """Keep the bytes of the arrays made from now on in `held`, and refuse any that would take them over `limit`."""
        self.held, self.peak, self.limit, wrap = {}, 0, limit, ARRAY._new

        def new(memory, /, device):
            array = wrap(memory, device=device)
            owner = array._array if array._array.base is None else array._array.base
            if device == DEVICE and isinstance(owner, np.ndarray) and id(owner) not in self.held:
                total = sum(self.held.values()) + owner.nbytes
                if total > limit:
                    raise runtime.GpuFullError(f"Out of memory allocating {owner.nbytes:,} bytes.", self)
                self.held[id(owner)], self.peak = owner.nbytes, max(self.peak, total)
                weakref.finalize(owner, self.held.pop, id(owner))
            return array

        with monkeypatch.context() as patch:
            patch.setattr(ARRAY, "_new", staticmethod(new))
            yield

    def release(self):
        return self.limit - sum(self.held.values()), self.limit

    def borrow(self, array):
        self._require_active()
        return ARRAY._new(np.from_dlpack(array), device=DEVICE)

    @contextmanager
    def activate(self):
        self._local.depth = getattr(self._local, "depth", 0) + 1
        try:
            yield
        finally:
            self._local.depth -= 1

    def _require_active(self):
        assert getattr(self._local, "depth", 0), "the device was used outside activate()"

    def receive(self, array):
        self._require_active()
        if gpu_holding(array) is not None:
            return array
        self.calls["upload"] += 1
        self.transfers.append(array.size)
        return strict.asarray(np.array(array, order="K"), device=DEVICE)

    def download(self, array):
        self.calls["download"] += 1
        self.host_reads["download"] += 1
        self.transfers.append(array.size)
        return _memory(array).copy()

    def strides(self, array):
        return tuple(stride // _memory(array).itemsize for stride in _memory(array).strides)

    def load(self, source, name, shared_bytes):
        self._require_active()
        self.sources.add(source)
        library, text = build(source, self.flags), ctypes.create_string_buffer(4096)
        getattr(library, f"describe_{name}")(text)
        parameters = [text.value[at : at + 3].decode() for at in range(0, len(text.value), 3)]
        formula = "".join(re.findall(r"#define formula_body (\w+)", source))
        return Kernel(name, getattr(library, f"launch_{name}"), parameters, shared_bytes, formula)

    def launch(self, kernel, blocks, threads, shared_bytes, arguments):
        self._require_active()
        if note := getattr(self._local, "note", None):
            note(kernel, blocks, threads, shared_bytes, arguments)
            return
        assert 0 < blocks < 2**31, f"{kernel.name}: {blocks} blocks"
        assert threads in range(32, 1025, 32), f"{kernel.name}: {threads} threads"
        assert shared_bytes <= kernel.shared_bytes <= 64 * 1024, f"{kernel.name}: {shared_bytes} shared bytes"
        assert 8 * len(arguments) <= 4096, f"{kernel.name}: more bytes of parameters than every driver takes"
        values = [_pack(kernel, *pair) for pair in zip(arguments, kernel.parameters, strict=True)]
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        self.calls[kernel.name] += 1
        with self._running:
            self.reverse = not self.reverse
            fault = kernel.function(blocks, threads, shared_bytes, self.reverse, addresses)
        assert not fault, f"{kernel.name}: {FAULTS[fault]}"

    def capture(self, launch_all):
        """Like a CUDA graph, it runs nothing now, and does not keep its arrays alive."""
        launches = []

        def note(*launch):
            launches.append((launch[:-1], [weakref.ref(own) if isinstance(own, ARRAY) else own for own in launch[-1]]))

        def replay():
            for geometry, held in launches:
                arguments = [own() if isinstance(own, weakref.ref) else own for own in held]
                assert all(own is not None for own in arguments), f"{geometry[0].name}: an array has been freed"
                self.launch(*geometry, arguments)

        self._local.note = note
        try:
            launch_all()
        finally:
            del self._local.note
        return replay


def _memory(array):
    assert gpu_holding(array) is not None, "a host array was given to the device"
    return np.from_dlpack(array)


def _pack(kernel, argument, parameter):
    """Check what CuPy does not: that an argument has its parameter's type."""
    if parameter[0] == "*":
        memory = _memory(argument)
        assert parameter[1:] in (memory.dtype.str[1:], "V0"), f"{kernel.name}: {memory.dtype} for {parameter}"
        strided = kernel.name in STRIDED_KERNELS and memory.ndim == 2
        assert memory.flags.c_contiguous or strided, f"{kernel.name}: an array is not contiguous"
        return np.array(memory.ctypes.data, np.uintp)
    value = np.array(argument, SCALARS[type(argument)])
    assert value.dtype.str[1:] == parameter[1:], f"{kernel.name}: {argument!r} for {parameter}"
    return value


def gpu_holding(array):
    return 0 if isinstance(array, ARRAY) and array.device == DEVICE else None


def install(gpu, monkeypatch, *, trusted=True):
    """Make device="cuda" mean `gpu`. One that is `trusted` skips the self-check, and compiling its kernels."""
    if trusted:
        monkeypatch.setattr(self_check, "fault_of", lambda gpu: None)
    monkeypatch.setattr(runtime, "open_gpu", lambda index: gpu)
    monkeypatch.setattr(runtime, "reach_gpu", lambda index: gpu)
    monkeypatch.setattr(runtime, "gpu_holding", gpu_holding)
