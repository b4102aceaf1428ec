"""The paths that only the CUDA kernels have. tests/backends/test_splits.py compares all backends with oracles."""

from typing import NamedTuple

import numpy as np
import pytest

from gputrees.model.routing import LEAF_BOUND, pack_link, routing_for
from gputrees_backends.cuda import backend as launches
from gputrees_backends.cuda import trial_formulas
from gputrees_backends.cuda.arguments import flatten
from gputrees_backends.devices import choose_backend
from gputrees_backends.formulas import Ints, IntTable
from gputrees_backends.protocol import Walk
from tests.backends.cuda.long_walks import long_walks


@pytest.fixture
def gpu_backend(gpu_device):
    backend = choose_backend(gpu_device, None, None, 0)
    with backend.activate():
        yield backend


def test_long_walks_stage_their_rows_and_agree_with_the_cpu(gpu_device, monkeypatch):
    used, kernel = set(), launches._kernel

    def noted(gpu, module, name, *given, **types):
        used.add((name, types["Code"]))
        return kernel(gpu, module, name, *given, **types)

    monkeypatch.setattr(launches, "_kernel", noted)
    assert [out.tobytes() for out in long_walks(gpu_device)] == [out.tobytes() for out in long_walks("cpu")]
    assert {code for name, code in used if name == "add_trees_staged"} == {"unsigned char", "unsigned short", "i64"}


@pytest.mark.parametrize(("trees", "dtype"), [(3, np.uint8), (27, np.uint8), (27, np.uint16)])
def test_a_block_walks_several_outputs(gpu_backend, monkeypatch, trees, dtype):
    monkeypatch.setattr(gpu_backend.gpu, "multiprocessors", 1)
    monkeypatch.setattr(launches, "WALK_BLOCKS_PER_MULTIPROCESSOR", 4)  # two groups for two tiles, and three outputs
    rng, firsts = np.random.default_rng(0), 3 * np.arange(trees)
    codes, values, bounds = (
        rng.integers(1, np.iinfo(dtype).max, (2, 300), dtype, endpoint=True),
        rng.integers(9, size=3 * trees),
        rng.integers(1, np.iinfo(dtype).max, trees),
    )
    steps = np.array([[LEAF_BOUND, pack_link(node, 0, 0)] for node in range(3 * trees)])
    steps[firsts] = np.column_stack([bounds, pack_link(firsts + 1, firsts % 2, 0)])
    walk = Walk(*map(gpu_backend.receive, (steps, 1.0 * values, firsts, np.zeros((1, 1), np.int64))), 1)
    gpu_backend.add_trees(
        routing_for(False), walk, gpu_backend.receive(codes), scores := gpu_backend.receive(np.ones((3, 300)))
    )
    leaves = values[firsts[:, None] + 1 + (codes[firsts % 2] > bounds[:, None])]
    np.testing.assert_array_equal(gpu_backend.download(scores), 1 + leaves.reshape(-1, 3, 300).sum(axis=0))


@pytest.mark.parametrize("wide", [False, True])
def test_teams_take_every_task_in_launch_after_launch(gpu_backend, wide):
    for tasks in (7, 2, 3, 8):
        digits = np.random.default_rng(tasks).integers(0, 32, (tasks, 256))
        scratch, order, summaries = (
            gpu_backend.receive(np.zeros(shape, np.int64)) for shape in ((3, 32), digits.shape, (tasks, 3))
        )
        given = gpu_backend.receive(digits), 256, order, summaries
        gpu_backend.each_team(trial_formulas.sort_digits, tasks, scratch, *given, wide=wide)
        np.testing.assert_array_equal(gpu_backend.download(order), np.argsort(digits, kind="stable"))


class Settings(NamedTuple):
    size: int
    share: float
    words: Ints


def configured(index: int, settings: Settings, flag: bool, table: IntTable) -> None:
    table[index, 0] = settings.size


def test_numbers_reach_a_kernel_as_the_types_that_its_formula_declares():
    words, table = object(), np.zeros((2, 5))
    flat = flatten(configured, 1, (Settings(np.int32(-3), 2, words), np.True_, table))
    assert list(map(type, flat)) == [int, float, object, bool, np.ndarray, int]
    assert flat[:4] + flat[5:] == [-3, 2.0, words, True, 5]
    with pytest.raises(TypeError, match="float"):
        flatten(configured, 1, (Settings(2.5, 2, words), True, table))
