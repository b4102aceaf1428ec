"""The meter counts what it is known that it should, and the hot kernels stay near their floors."""

import numpy as np
import pytest

from gputrees.growth.stored.newton import PLAIN
from gputrees_backends import layout
from gputrees_backends.cuda import sources
from gputrees_backends.cuda.backend import CudaBackend
from tests.backends.test_splits import Case, Level
from tests.emulator.meter import MeteredGpu, Traffic

pytestmark = pytest.mark.emulated
KNOWN = """
KERNEL(32) in_a_row(i64* out) { out[threadIdx.x] = 1; }
KERNEL(32) far_apart(i64* out) { fetch_add(out + 4 * threadIdx.x, 1); }
KERNEL(32) in_two_banks(i64* out) { DYNAMIC_SHARED(u32, words); atomicAdd(words + 16 * threadIdx.x, 1u); }
KERNEL(32) some_turns(i64* out) {
  for (int turn = 0; turn < (int)blockDim.x; ++turn) {
    out[2 * turn] = turn;
    if (turn == threadIdx.x) fetch_add(out + 127, 1);
  }
}
"""


@pytest.fixture
def gpu(emulator):
    with (gpu := MeteredGpu()).activate():
        yield gpu


def test_the_meter_counts_known_patterns(gpu):
    for name in ("in_a_row", "far_apart", "in_two_banks", "some_turns"):
        gpu.launch(gpu.load(sources._preamble({}) + KNOWN, name, 2048), 2, 32, 2048, (gpu.receive(np.zeros(128, int)),))
    assert [launch.traffic for launch in gpu.launches] == [
        Traffic(256, 512, 512, 0, 0, 0, 1),
        Traffic(1024, 2048, 2048, 64, 0, 0, 1),
        Traffic(0, 0, 0, 0, 64, 32, 1),
        Traffic(544, 1088, 4096, 64, 0, 0, 64),
    ]


def test_a_histograms_atomics_never_meet_in_a_bank(gpu):
    rows, cells = 2048, 16 * 256
    level = Level(CudaBackend(gpu), Case(0, [rows], [(256, False)] * 16, 20, 1))
    level.build(gpu.receive(level.nodes))
    _, blocks, traffic = gpu.launches[-1]
    clearing_and_flushing = (4 + 2 * 4 * 2) * cells // 32
    assert traffic.shared_passes == blocks * (4 * rows * 16 // 32 + clearing_and_flushing)
    assert traffic.atomic_sectors <= blocks * cells // 2


def test_a_scan_reads_each_cell_once(gpu):
    level = Level(backend := CudaBackend(gpu), Case(0, [2048], [(256, False)] * 16, 20, 1))
    level.nodes[1, layout.SOURCE] = 0
    parents = gpu.receive(np.sum([np.concatenate(level.naive_sums(node)) for node in level.nodes], axis=0)[None])
    sums = level.build(nodes := gpu.receive(level.nodes))
    backend.find_splits(PLAIN, level.bins, level.batch, None, nodes, gpu.receive(np.zeros((2, 1), int)), sums, parents)
    # One child is read; the other is written, from its parent and its sibling.
    assert 1 <= gpu.launches[-2].traffic.warp_bytes / (4 * 16 * level.bins.cell_count) < 1.25
