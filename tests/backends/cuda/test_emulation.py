"""The CUDA backend under sanitizers, and proof that the emulator notices the faults it is there for."""

import os
import subprocess

import numpy as np
import pytest

from gputrees_backends.cuda import sources
from tests.backends.cuda.long_walks import long_walks
from tests.support import run_python, unavailable
from tests.workload import exercise

pytestmark = pytest.mark.emulated

SANITIZED = """
import numpy as np, pytest
from tests.emulator.build import SANITIZED
from tests.emulator.gpu import EmulatedGpu, install
gpu = EmulatedGpu(SANITIZED)
install(gpu, pytest.MonkeyPatch())
"""
FAULTY = """
KERNEL(64) no_barrier(i64* out) {
  DYNAMIC_SHARED(i64, shared);
  if (threadIdx.x == 0) shared[0] = 7;
  out[threadIdx.x] = shared[0];
}
KERNEL(64) half_a_warp(i64* out) { if (lane_index() < 16) out[0] = warp_sum(1); }
KERNEL(64) half_a_block(i64* out) { if (threadIdx.x < 32) __syncthreads(); }
KERNEL(64) overrun(i64* out) { out[threadIdx.x + 1] = 1; }
"""


def launch_faulty(gpu, name, dtype=np.int64):
    with gpu.activate():
        out = gpu.receive(np.zeros(64, dtype))
        gpu.launch(gpu.load(sources._preamble({}) + FAULTY, name, 8), 1, 64, 8, (out,))
        return gpu.download(out)


def run_sanitized(code):
    # Python itself is not built with ASan, so its runtime must be loaded first.
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not all(map(os.path.isabs, libraries)):
        unavailable("g++ has no AddressSanitizer runtime")
    return run_python(SANITIZED + code, LD_PRELOAD=" ".join(libraries), ASAN_OPTIONS="detect_leaks=0")


def test_no_kernel_touches_memory_that_is_not_its_own(emulator):
    printed = run_sanitized(
        f"from {__name__} import exercise, long_walks\n"
        "print([sorted(out.flat) for out in exercise('cuda') + long_walks('cuda')])"
    )
    assert printed.strip() == str([sorted(out.flat) for out in exercise("cpu") + long_walks("cpu")])


def test_the_sanitizer_notices_an_overrun(emulator):
    with pytest.raises(AssertionError, match="heap-buffer-overflow"):
        run_sanitized(f"from {__name__} import launch_faulty\nlaunch_faulty(gpu, 'overrun')")


@pytest.mark.parametrize("reverse", [False, True])
def test_every_launch_is_right_in_both_thread_orders(emulator, monkeypatch, reverse):
    monkeypatch.setattr(type(emulator), "reverse", property(lambda _: reverse, lambda *_: None), raising=False)
    for emulated, cpu in zip(exercise("cuda"), exercise("cpu"), strict=True):
        assert emulated.tobytes() == cpu.tobytes()


def test_a_missing_barrier_shows_in_one_order(emulator):
    assert sorted((launch_faulty(emulator, "no_barrier") == 7).all() for _ in range(2)) == [False, True]


@pytest.mark.parametrize(("name", "fault"), [("half_a_warp", "same warp operation"), ("half_a_block", "a barrier")])
def test_divergence_is_reported(emulator, name, fault):
    with pytest.raises(AssertionError, match=fault):
        launch_faulty(emulator, name)


def test_an_argument_of_the_wrong_type_is_reported(emulator):
    with pytest.raises(AssertionError, match="float64 for"):
        launch_faulty(emulator, "no_barrier", np.float64)


def test_numpy_cannot_read_a_device_array(emulator):
    with emulator.activate(), pytest.raises((RuntimeError, ValueError, BufferError)):
        np.asarray(emulator.receive(np.zeros(3)))
