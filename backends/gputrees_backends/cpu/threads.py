"""Runs a kernel on several threads.

Numba's own pools either break after a fork or abort when two threads call in; a standard pool does neither.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

# Nanoseconds of work that repay waking one more thread.
WORK_PER_THREAD = 60_000
MOST_THREADS = 1024


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "gputrees")  # starts threads only as they are needed


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def _machine() -> tuple[int, list[Any]]:
    return joblib.cpu_count(), ThreadpoolController().select(user_api="openmp").lib_controllers


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None means all usable cores, within the OpenMP limit that joblib and threadpoolctl set."""
    cores, libraries = _machine()
    if n_jobs is None:
        return max(1, min([cores, *(library.num_threads for library in libraries)]))
    return min(n_jobs, MOST_THREADS) if n_jobs > 0 else max(1, cores + 1 + n_jobs)


def threads_for(work: float, limit: int) -> int:
    """Return how many threads, up to `limit`, suit about `work` nanoseconds."""
    return max(1, min(limit, int(work // WORK_PER_THREAD)))


def run(kernel: Callable[..., None], threads: int, *arguments: Any) -> None:
    """Call `kernel(tasks, *arguments)` on this thread and its helpers. `tasks` holds their counters."""
    tasks = np.zeros(2, np.int64)
    helpers = [_pool().submit(kernel, tasks, *arguments) for _ in range(threads - 1)]
    try:
        kernel(tasks, *arguments)
    finally:
        for helper in helpers:
            if not helper.cancel():  # one that has not started would find no task left
                helper.result()
