"""How threads share out work, and the kernels that need nothing else."""

from typing import Any

from gputrees_backends.cpu.intrinsics import as_pointers, fetch_add, pointer
from gputrees_backends.cpu.kernels import SLOT
from gputrees_backends.protocol import Array

formula_body = SLOT

# Rows in a task. The buffers of one tile stay in the first-level cache.
TILE = 2048


def claim(tasks: Array) -> int:
    """Return the next task. A thread's claims only increase."""
    task: int = fetch_add(tasks, 0, 1)
    return task


def thread_number(tasks: Array) -> int:
    """Return a number that no other thread in this launch has. Call it once."""
    number: int = fetch_add(tasks, 1, 1)
    return number


def pieces(size: int, piece: int) -> int:
    return (size + piece - 1) // piece


def each(tasks: Array, count: int, span: int, arguments: tuple[Any, ...]) -> None:
    """A task is `span` indices."""
    while True:
        start = claim(tasks) * span
        if start >= count:
            return
        for index in range(start, min(start + span, count)):
            formula_body(index, *as_pointers(arguments))


def each_team(tasks: Array, count: int, span: int, scratch: Array, arguments: tuple[Any, ...]) -> None:
    """A team is one thread, and a task is `span` indices."""
    own = pointer(scratch, thread_number(tasks) * scratch.shape[1])
    while True:
        start = claim(tasks) * span
        if start >= count:
            return
        for index in range(start, min(start + span, count)):
            formula_body(index, own, *as_pointers(arguments))
