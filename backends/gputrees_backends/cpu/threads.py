"""Runs a kernel on several threads.

Numba's own pools either break after a fork or abort when two threads call in. A standard pool does neither, but takes
longer to wake than a small table's kernels take to run. So helpers here stay awake for a moment after each kernel.
"""

import os
from collections.abc import Mapping
from functools import cache
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from gputrees_backends.cpu.bind import bind
from gputrees_backends.cpu.kernels.team import BOARD_WORDS, assist, lead
from gputrees_backends.protocol import Formula
from gputrees_backends.waiting import interruptibly

# Nanoseconds of work that repay one more thread.
WORK_PER_THREAD = 10_000
MOST_THREADS = 1024
# Times that an idle helper offers its core to other threads before it sleeps: a fraction of a millisecond.
PATIENCE = 2000
# A helper that sleeps this long ends.
IDLE_SECONDS = 5.0
# Nanoseconds for each thread, beside which it costs little to start one more in the caller's place.
LONG_WORK = 20_000_000
# Times the size of a task, it still fits in 63 bits.
PAST_EVERY_TASK = 1 << 36


class Team:
    """Helper threads, started as they are needed, that serve one caller at a time."""

    def __init__(self) -> None:
        self.board = np.zeros(BOARD_WORDS, np.int64)
        self.size = 0
        self.sleepers: list[SimpleQueue[None]] = []
        self.lock = Lock()  # so that no helper ends between being counted and being woken

    def wake(self, helpers: int) -> None:
        if not self.sleepers and self.size >= helpers:
            return  # should one be just falling asleep, the others do its share
        with self.lock:
            while self.size < helpers:
                Thread(target=self._serve, args=(_assist(),), name="gputrees", daemon=True).start()
                self.size += 1
            while self.size - len(self.sleepers) < helpers:
                self.sleepers.pop().put(None)

    def _serve(self, compiled: Any) -> None:
        bell: SimpleQueue[None] = SimpleQueue()
        while True:
            compiled(self.board, PATIENCE)
            self.sleepers.append(bell)
            try:
                bell.get(timeout=IDLE_SECONDS)
            except Empty:
                with self.lock:
                    if bell in self.sleepers:
                        self.sleepers.remove(bell)
                        self.size -= 1
                        return
                bell.get()  # it was rung just as the wait ended


_free_teams: list[Team] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_teams.clear)


@cache
def _assist() -> Any:
    compiled = bind(assist, {})
    compiled(np.zeros(BOARD_WORDS, np.int64), 0)  # here, so that helpers are ready when they start
    return compiled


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
    return limit if work >= limit * WORK_PER_THREAD else int(work // WORK_PER_THREAD) or 1


def for_team(kernel: Formula, slots: Mapping[str, Formula]) -> Any:
    """Bind a kernel for `run`."""
    return bind(lead, slots, kernel)


def run(kernel: Any, threads: int, arguments: tuple[Any, ...], work: float = 0) -> None:
    """Call `kernel(tasks, *arguments)` on `threads` threads. `tasks` holds their counters.

    If about `work` nanoseconds make it long, Ctrl-C returns at once, and the threads stop after their present tasks.
    """
    try:
        team = _free_teams.pop()
    except IndexError:
        team = Team()
    try:
        if threads > 1:
            team.wake(threads - 1)
        if work < LONG_WORK * threads:
            kernel(team.board, threads - 1, arguments)
        else:
            interruptibly(kernel, team.board, threads - 1, arguments)
    except BaseException:
        team.board[0] = PAST_EVERY_TASK  # and the team, which may still be busy, is never used again
        raise
    _free_teams.append(team)
