"""Measures one contender on one table, in a process of its own so that memory and thread pools are its alone."""

import ctypes
import gc
import hashlib
import multiprocessing
import pickle
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import contenders, tables
from gputrees.model.trees import ARRAYS

WARM_UP_ROWS = 20_000


class Result(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    error: float
    peak_bytes: float  # of host memory, above what the process held before the fit; NaN except on Linux
    pickled_bytes: int
    fingerprint: str  # of the predictions and, for gputrees, the trees


def measure(name: str, table: str, shape: contenders.Shape, repeats: int, seed: int) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, name, table, shape, repeats, seed).result()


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


def _measure(name: str, table: str, shape: contenders.Shape, repeats: int, seed: int) -> Result:
    split = contenders.as_taken(name, shape, tables.load(table, seed))
    # Compiling and loading are not what is compared. A frame's rare categories decide which kernels it needs.
    rows = len(split.y) if hasattr(split.X, "columns") else WARM_UP_ROWS
    warm = contenders.make(name, shape._replace(rounds=2), split.is_regression).fit(split.X[:rows], split.y[:rows])
    contenders.predict(warm, split)
    fits, predictions, peaks = [], [], []
    for _ in range(repeats):
        model = contenders.make(name, shape, split.is_regression).set_params(random_state=seed)
        before, started = _reset_peak(), time.perf_counter()
        model.fit(split.X, split.y)
        fits.append(time.perf_counter() - started)
        peaks.append(resident("VmHWM") - before)
        started = time.perf_counter()
        predicted = contenders.predict(model, split)
        predictions.append(time.perf_counter() - started)
    parts = [predicted, *(getattr(model.trees_, field) for field in ARRAYS if name.startswith("gputrees"))]
    fingerprint = hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()
    error = contenders.held_out_error(predicted, split, shape)
    return Result(min(fits), min(predictions), error, min(peaks), len(pickle.dumps(model)), fingerprint)
