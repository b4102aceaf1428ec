"""Hands a kernel to waiting threads through a shared board, without the interpreter or its lock."""

from typing import Any

from gputrees_backends.cpu.intrinsics import (
    exchange,
    fetch_add,
    give_way,
    make_call,
    package_call,
    read_shared,
    replace_if,
)
from gputrees_backends.cpu.kernels import SLOT
from gputrees_backends.protocol import Array

kernel = SLOT

# The board. Its first two words are the kernel's `tasks`; the rest start on another cache line.
SEATS = 16  # helpers that may still join
FINISHED = 17
ENTRY = 18
ARGUMENTS = 19
BOARD_WORDS = 32


def lead(board: Array, helpers: int, arguments: tuple[Any, ...]) -> None:
    """Run the kernel with up to `helpers` others. One that has not joined by the end is not waited for."""
    board[ENTRY], board[ARGUMENTS] = package_call(kernel, (board, *arguments))
    exchange(board, SEATS, helpers)
    make_call(board[ENTRY], board[ARGUMENTS])
    joined = helpers - exchange(board, SEATS, 0)
    while read_shared(board, FINISHED) < joined:
        give_way()
    board[0] = board[1] = board[FINISHED] = 0  # not at the start, where it could undo a call to stop


def assist(board: Array, patience: int) -> None:
    """Join each kernel that has a seat, and return after looking `patience` times in vain."""
    idle = 0
    while idle < patience:
        seats = read_shared(board, SEATS)
        if seats > 0 and replace_if(board, SEATS, seats, seats - 1):
            make_call(board[ENTRY], board[ARGUMENTS])
            fetch_add(board, FINISHED, 1)
            idle = 0
        else:
            give_way()
            idle += 1
