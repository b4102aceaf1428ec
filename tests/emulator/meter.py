"""An emulated GPU that also counts each launch's memory traffic and atomics. `meter.cpp` does the counting."""

import ctypes
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.emulator.build import compile_library
from tests.emulator.gpu import ARRAY, EmulatedGpu

# The replay needs each access at one place in the code, and those places in the source's order.
IN_SOURCE_ORDER = ("-fno-thread-jumps", "-fno-reorder-blocks", "-fno-tree-ch", "-fno-guess-branch-probability")
# Without the default libraries, the hooks are the meter's and not ThreadSanitizer's.
HOOKED = ("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-nodefaultlibs", "-lm", "-lc")


class Traffic(NamedTuple):
    """Bytes are whole 32-byte sectors, read plus written."""

    launch_bytes: int  # a sector counts once in the launch
    block_bytes: int  # once in each block
    warp_bytes: int  # once in each load, store or atomic of a warp
    atomic_sectors: int  # of global atomics, counted in that last way
    shared_atomics: int  # by lanes
    shared_passes: int  # of warps through the banks, for loads, stores and atomics
    longest: int  # the most accesses that one warp makes


class Launch(NamedTuple):
    name: str
    blocks: int
    traffic: Traffic


class MeteredGpu(EmulatedGpu):
    def __init__(self):
        super().__init__(("-O1", "-DMETERED", *IN_SOURCE_ORDER, *HOOKED))
        path = compile_library(Path(__file__).with_suffix(".cpp").read_text(), ("-O2", "-fvisibility=default"))
        self.meter, self.launches = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL), []

    def launch(self, kernel, blocks, threads, shared_bytes, arguments):
        for array in arguments:
            if isinstance(array, ARRAY):
                self.meter.meter_watch(*map(ctypes.c_size_t, np.lib.array_utils.byte_bounds(np.from_dlpack(array))))
        super().launch(kernel, blocks, threads, shared_bytes, arguments)
        self.meter.meter_take(counts := (ctypes.c_int64 * len(Traffic._fields))())
        self.launches.append(Launch(kernel.formula or kernel.name, blocks, Traffic(*counts)))
