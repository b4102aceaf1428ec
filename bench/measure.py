"""Measures one contender on one table, in a process of its own so that memory and thread pools are its alone."""

import ctypes
import gc
import hashlib
import multiprocessing
import pickle
import re
import statistics
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from bench import contenders, tables
from bench.jobs import JOBS, ONE_ROW, Fitted
from gputrees.model.trees import ARRAYS

WARM_UP_ROWS = 20_000
ONE_ROW_SECONDS = 0.1


class Case(NamedTuple):
    table: str
    shape: contenders.Shape
    jobs: tuple[str, ...] = ()  # besides the fit and two predictions, the first of which lays the trees out
    container: str | None = None  # by default, what the table comes in


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float  # of host memory, above what the process held before; NaN except on Linux


class Result(NamedTuple):
    costs: dict[str, Cost]  # for "fit" and each job that the contender has
    error: float
    pickled_bytes: int
    fingerprint: str  # of the predictions and, for gputrees, the trees
    refusals: dict[str, str]  # why a job failed


def measure(name: str, case: Case, repeats: int, seed: int, **overrides: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, name, case, repeats, seed, overrides).result()


def measure_all(names: list[str], case: Case, repeats: int, seed: int) -> tuple[dict[str, Result], dict[str, str]]:
    """Return the results, and why any peer refused."""
    results, refusals = {}, {}
    for name in names:
        try:
            results[name] = measure(name, case, repeats, seed)
        except Exception as error:
            if name.startswith("gputrees"):
                raise
            refusals[name] = _cause(error)
    return results, refusals


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0][:90]


def resident(field: str) -> float:
    if sys.platform != "linux":
        return float("nan")
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _reset_peak() -> float:
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # or a fit could reuse freed memory unseen
        Path("/proc/self/clear_refs").write_text("5")
    return resident("VmRSS")


def _cost(call: Callable[[], Any], repeated: bool = False) -> Cost:
    before, times = _reset_peak(), []
    while not times or (repeated and (sum(times) < ONE_ROW_SECONDS or len(times) < 3)):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return Cost(statistics.median(times), resident("VmHWM") - before)


def _run_jobs(fitted: Fitted, jobs: tuple[str, ...], refusals: dict[str, str]) -> dict[str, Cost]:
    costs = {}
    for job in dict.fromkeys(("predict", "predict again", *jobs)):
        try:
            if call := JOBS[job](fitted):
                costs[job] = _cost(call, job in ONE_ROW)
        except Exception as error:
            if fitted.library == "gputrees" or job.startswith("predict"):
                raise
            refusals[job] = _cause(error)
    return costs


def _measure(name: str, case: Case, repeats: int, seed: int, overrides: dict[str, Any]) -> Result:
    warnings.simplefilter("ignore")
    shape, library = case.shape, name.partition("-")[0]
    split = tables.held_in(contenders.as_taken(name, shape, tables.load(case.table, seed)), case.container)
    # Compiling and loading are not what is compared. A frame's rare categories decide which kernels it needs.
    rows = len(split.y) if hasattr(split.X, "columns") else WARM_UP_ROWS
    few = split._replace(X=split.X[:rows], y=split.y[:rows])
    costs: dict[str, list[Cost]] = defaultdict(list)
    refusals: dict[str, str] = {}
    with TemporaryDirectory() as folder:
        warm = contenders.fit(contenders.make(name, shape._replace(rounds=2), split.is_regression), few, shape)
        _run_jobs(Fitted(library, warm, shape, few, Path(folder)), case.jobs, {})
        for _ in range(repeats):
            model = contenders.make(name, shape, split.is_regression).set_params(random_state=seed, **overrides)
            costs["fit"].append(_cost(partial(contenders.fit, model, split, shape)))
            for job, cost in _run_jobs(Fitted(library, model, shape, split, Path(folder)), case.jobs, refusals).items():
                costs[job].append(cost)
    predicted = contenders.predict(model, split)
    parts = [predicted, *(getattr(model.trees_, field) for field in ARRAYS if library == "gputrees")]
    fingerprint = hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()
    error = contenders.held_out_error(predicted, split, shape)
    best = {job: Cost(*map(min, zip(*own, strict=True))) for job, own in costs.items()}
    return Result(best, error, len(pickle.dumps(model)), fingerprint, refusals)
