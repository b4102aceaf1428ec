"""Repeats a run of kernels without the Python that planned them, which takes longer than small kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

Task = Callable[[], object]


@dataclass
class Repeat:
    task: Task
    calls: list[Task]  # keep their arrays alive, of which a CUDA graph has only the addresses

    def __call__(self) -> None:
        self.task()


class Repeating:
    """The part of a backend that supplies `repeatable`. Whatever changes an array must go through `_call`."""

    _recorded: list[Task] | None = None

    def _call(self, function: Callable[..., object], *arguments: Any) -> None:
        function(*arguments)
        if self._recorded is not None:
            self._recorded.append(partial(function, *arguments))

    def _fused(self, task: Task) -> Task:
        """Return the quickest way to do `task` many times."""
        return task

    def repeatable[Result](self, work: Callable[[], Result]) -> tuple[Result, Task]:
        calls: list[Task] = []
        self._recorded = calls
        try:
            result = work()
        finally:
            self._recorded = None
        return result, Repeat(self._fused(lambda: [call() for call in calls]), calls)
