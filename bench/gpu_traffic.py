"""Prints what each CUDA kernel asks of memory, counted in the emulator, beside the least that its job needs.

    python -m bench.gpu_traffic [JOB ...]

It needs g++ and no GPU. Nothing is timed. docs/gpu.md explains the columns.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier
from gputrees_backends import layout
from gputrees_backends.cuda.backend import CudaBackend
from tests.emulator.gpu import install
from tests.emulator.meter import Launch, MeteredGpu, Traffic

H100_BYTES_PER_SECOND = 3e12
H100_MULTIPROCESSORS = 132
# With this many rows, the emulator's two multiprocessors get the tiles that an H100 gets with ten million.
ROWS = 10**7 * MeteredGpu.multiprocessors // H100_MULTIPROCESSORS
FEATURES = 28
CELL = 16


class Need(NamedTuple):
    """A kernel's work, and the bytes that each unit of it must read and write."""

    kernel: str
    unit: str
    units: int
    least_bytes: float


def table(rows: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, FEATURES)).astype(np.float32)
    return X, (X / np.arange(3, FEATURES + 3)).sum(axis=1) + X[:, 0] * X[:, 1] / 4 + rng.normal(size=rows) / 4


def tally_last_round(gpu: MeteredGpu, patch: pytest.MonkeyPatch) -> Counter[str]:
    """Keep only the last round's launches, and count the rows and nodes that they are given."""
    done: Counter[str] = Counter()

    def restart(*_: Any) -> None:
        gpu.launches.clear()
        done.clear()

    def build(bins: Any, batch: Any, rows: Any, nodes: Any, histograms: Any) -> None:
        nodes = gpu.download(nodes)
        built = nodes[nodes[:, layout.SOURCE] == layout.BUILD]
        sizes = built[:, layout.END] - built[:, layout.START]
        done["summed"] += int(sizes.sum())
        done["filled"] += int(np.sum(bins.cell_count * (1 - np.exp(-sizes * FEATURES / bins.cell_count))))  # by chance
        done["built"] += len(built) * bins.cell_count
        done["scanned"] += int(nodes[:, layout.OPEN].sum()) * bins.cell_count
        done["subtracted"] += int((nodes[:, layout.SOURCE] >= 0).sum()) * bins.cell_count

    def partition(routing: Any, bins: Any, fork: Any, *_: Any) -> None:
        parents = gpu.download(fork.parents)[gpu.download(fork.split)]
        dealt = gpu.download(fork.children)[:, layout.OPEN].reshape(-1, 2).any(axis=1)
        done["moved"] += int((parents[dealt, layout.END] - parents[dealt, layout.START]).sum())

    def before(name: str, watch: Callable[..., None]) -> None:
        method = getattr(CudaBackend, name)
        patch.setattr(CudaBackend, name, lambda backend, *given: watch(*given) or method(backend, *given))

    before("differentiate", restart)
    before("build_histograms", build)
    before("partition", partition)
    return done


def boosting_round(gpu: MeteredGpu, rows: int, depth: int) -> list[Need]:
    X, y = table(rows)
    model = GradientBoostingClassifier(
        n_estimators=2, max_depth=depth, max_leaf_nodes=None, learning_rate=0.5, device="cuda"
    )
    with pytest.MonkeyPatch.context() as patch:
        done = tally_last_round(gpu, patch)
        model.set_params(early_stopping=False, subsample=1.0, random_state=0)
        model.fit(X, y > 0)
    summed, scanned = done["summed"], done["scanned"]
    return [
        Need("differentiate", "row", rows, 8 + 8 + CELL),
        Need("survey", "row", rows, CELL),
        Need("plant", "row", rows, 2 * CELL + 4),
        Need("clear_histograms", "cell", done["built"], CELL),
        Need("build_histograms", "row summed", summed, 4 + CELL + FEATURES + CELL * done["filled"] / summed),
        Need("scan_features", "cell", scanned, CELL + CELL * done["subtracted"] / scanned),
        Need("pick_splits", "cell", scanned, 8 / 256),
        Need("partition", "row moved", done["moved"], 4 + 1 + 4),
        Need("add_trees", "row", rows, 8 + depth + 8),
    ]


def binning(gpu: MeteredGpu) -> list[Need]:
    X, y = table(ROWS)
    GradientBoostingRegressor(n_estimators=1, max_depth=1, early_stopping=False, device="cuda").fit(X, y)
    return [
        Need("encode", "value", X.size, (4 + 8) + (4 + 1)),  # to a sort key, and later to a bin
        Need("place_edges", "value", X.size, 8),
        Need("group_rows", "value", X.size, 2),
    ]


def prediction(gpu: MeteredGpu) -> list[Need]:
    X, y = table(20_000)
    model = GradientBoostingRegressor(n_estimators=100, max_depth=6, early_stopping=False, device="cpu", random_state=0)
    model.fit(X, y).set_params(device="cuda").predict(X)
    return [Need("encode", "row", len(X), 5 * FEATURES), Need("add_trees", "row", len(X), FEATURES + 16)]


def forest(gpu: MeteredGpu) -> list[Need]:
    X, y = table(20_000)
    trees = RandomForestClassifier(4, max_depth=12, max_features=5, device="cuda", random_state=0).fit(X, y > 0).trees_
    # A row's number, weight and class are read and moved, and five of its codes are read.
    return [Need("visit", "row of a split", int(trees.count[trees.gain > 0].sum()), 2 * (4 + 8 + 8) + 5)]


JOBS: dict[str, Callable[[MeteredGpu], list[Need]]] = {
    "depth-6": lambda gpu: boosting_round(gpu, ROWS, 6),
    "depth-10": lambda gpu: boosting_round(gpu, 20_000, 10)[4:8],
    "binning": binning,
    "predict": prediction,
    "forest": forest,
}
HEADER = (
    "| job | kernel | for each | least bytes | floor, ps | bytes by launch | by block | by warp "
    "| global atomics | shared atomics | shared passes | longest warp |"
)


def line(job: str, need: Need, launches: list[Launch]) -> str:
    counted = np.array([launch.traffic for launch in launches if need.kernel in launch.name])
    totals = counted.sum(axis=0)[: Traffic._fields.index("longest")]
    figures = need.least_bytes, need.least_bytes / H100_BYTES_PER_SECOND * 1e12, *totals / need.units
    spelled = (np.format_float_positional(figure, 3, fractional=False, trim="-") for figure in figures)
    # In the emulator, the first team to run takes all the tasks that are left over.
    longest = "" if need.kernel == "visit" else f"{counted[:, -1].max():,}"
    return f"| {job} | {need.kernel} | {need.unit} | {' | '.join(spelled)} | {longest} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
    jobs = parser.parse_args().jobs or list(JOBS)
    if unknown := set(jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    install(gpu := MeteredGpu(), pytest.MonkeyPatch())
    print(HEADER, "|---" * (HEADER.count("|") - 1) + "|", sep="\n")
    for job in jobs:
        gpu.launches.clear()
        for need in JOBS[job](gpu):
            print(line(job, need, gpu.launches), flush=True)


if __name__ == "__main__":
    main()
