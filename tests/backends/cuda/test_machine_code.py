"""What the hot kernels compile to for an H100, and whether their grids fill it."""

import re
import subprocess
from collections import Counter
from importlib.metadata import PackageNotFoundError, files
from typing import NamedTuple

import array_api_strict as xp
import pytest

from gputrees.growth.stored.newton import PLAIN
from gputrees.model.routing import routing_for
from gputrees_backends.cuda import compiler, sources, trial_formulas
from gputrees_backends.cuda.backend import CudaBackend
from gputrees_backends.formulas import Ints
from gputrees_backends.formulas.team import team_add, uniform
from gputrees_backends.protocol import Batch, Bins, Fork, Scored, Walk
from tests.support import unavailable

MULTIPROCESSORS = 132
BYTES = {"Code": "unsigned char"}
ROUTING = routing_for(False)._asdict()


@pytest.fixture
def instructions(tmp_path):
    """Gives each kernel of a source as a list of its operations."""
    try:
        (tool,) = (file.locate() for file in files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm")
    except PackageNotFoundError:
        unavailable("nvdisasm is not installed")

    def read(source):
        (tmp_path / "cubin").write_bytes(compiler.compile_source(source, 90).cubin)
        _, *parts = re.split(
            r"(?m)^\.text\.(\w+):", subprocess.check_output([tool, "-c", tmp_path / "cubin"], text=True)
        )
        operation = re.compile(r"/\*[0-9a-f]+\*/\s+(?:@\S+ )?([A-Z][\w.]*)")
        return {name: operation.findall(text) for name, text in zip(parts[::2], parts[1::2], strict=True)}

    return read


def kinds(operations, prefix):
    return Counter(
        name.removesuffix(".CONSTANT").removesuffix(".STRONG.GPU") for name in operations if name.startswith(prefix)
    )


def test_histograms_use_native_atomics_in_an_unbroken_run(instructions):
    kernels = instructions(sources.module_source("histograms", {}, BYTES))
    build = kernels["build_histograms"]
    assert kinds(build, "ATOM") == {"ATOMS.ADD": 16 * 4}
    assert set(kinds(build, "RED")) == {"REDG.E.ADD.64"}
    assert kinds(build, "LDG")["LDG.E.128"] == 2 * 2  # a cell and a word of codes, before the loop and in it
    assert max(run.count("ATOMS") for run in " ".join(build).split("BRA")) == 16 * 4
    assert set(kinds(kernels["clear_histograms"] + kernels["group_rows"], "STG")) == {"STG.E.128"}


def test_cells_move_whole(instructions):
    quantize = instructions(sources.module_source("quantize", trial_formulas.QUANTIZER._asdict(), {}))
    differentiate = instructions(sources.module_source("differentiate", trial_formulas.OBJECTIVE._asdict(), {}))
    scan = instructions(sources.module_source("splits", PLAIN._asdict(), {}))["scan_features"]
    assert set(kinds(differentiate["differentiate"], "STG")) == {"STG.E.128"}
    assert set(kinds(quantize["plant"], "STG")) == {"STG.E.128", "STG.E"}
    assert all("LDG.E.128" in kinds(kernel, "LDG") for kernel in (scan, quantize["plant"], quantize["survey"]))
    assert "STG.E.128" in scan


def test_a_walk_loads_four_steps_before_it_uses_one(instructions):
    kernels = instructions(sources.module_source("walk", ROUTING, BYTES))
    loads = {
        name: " ".join(own for own in kernels[name] if own.startswith("LD") and "LDC" not in own) for name in kernels
    }
    assert "LDG.E.128.CONSTANT " * 4 + "LDG.E.U8" in loads["add_trees"]
    assert "LDG.E.64.CONSTANT " * 4 + "LDS.U8" in loads["add_trees_staged"]


@uniform
class Shared(NamedTuple):
    sums: Ints


def add_through_a_record(task: int, scratch: Ints, places: Ints) -> None:
    shared = Shared(scratch)
    team_add(shared.sums, places[task], 1)


def test_a_teams_additions_are_not_waited_for(instructions):
    kernel = instructions(sources.team_source(add_through_a_record, 32))["each_team"]
    assert kinds(kernel, ("ATOM", "RED")) == {"REDG.E.ADD.64": 2, "ATOMG.E.ADD.64": 1}  # two of them are for tickets


@pytest.mark.parametrize("nodes", [1, 512])
def test_a_million_rows_give_every_multiprocessor_blocks(nodes):
    rows, features, cells, blocks = 10**6, 28, 28 * 256, {}

    class Idle:
        index, device, memory, multiprocessors = 0, None, 80 << 30, MULTIPROCESSORS

        def load(self, source, name, shared_bytes):
            return name

        def launch(self, kernel, count, *_):
            blocks[kernel] = count

        def strides(self, array):
            return 1, 1

    def shaped(*shape, dtype=xp.int64):
        return xp.broadcast_to(xp.zeros((), dtype=dtype), shape)

    (gpu := Idle()).xp = xp
    backend, level, listed, scores = CudaBackend(gpu), shaped(nodes, 1), shaped(rows), shaped(1, rows)
    bins = Bins(shaped(features, rows, dtype=xp.uint8), shaped(rows, 2, 4), shaped(features, 1), cells)
    batch = Batch(shaped(1, rows, 2), level, level, level)
    backend.differentiate(trial_formulas.OBJECTIVE, Scored(scores, scores, None), level, batch)
    backend.survey(trial_formulas.QUANTIZER, batch)
    backend.plant(trial_formulas.QUANTIZER, batch, 0, level, listed)
    backend.build_histograms(bins, batch, listed, level, level)
    backend.find_splits(PLAIN, bins, batch, level, level, level, level, level)
    backend.partition(trial_formulas.ROUTING, bins, Fork(level, level, level), level, listed, listed)
    backend.add_trees(trial_formulas.ROUTING, Walk(level, level, shaped(1), level, 6), bins.by_column, scores)
    # The work of these is too small to share: 112 KiB at the root, and one number for each feature of a node.
    small = {"pick_splits"} | ({"clear_histograms", "scan_features"} if nodes == 1 else set())
    assert {name for name, count in blocks.items() if count < 4 * MULTIPROCESSORS} == small
    assert len(blocks) == 9
