"""Keeps the main thread free to take Ctrl-C, which Python delivers only between calls of native code."""

from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread, current_thread, main_thread
from typing import Any

# Not every signal ends a wait: none does on Windows, nor one that reaches another thread.
POLL_SECONDS = 0.05


def interruptibly[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Return `function(*arguments)`. If the wait is interrupted, the call goes on alone, and keeps its arguments."""
    if current_thread() is not main_thread():
        return function(*arguments)
    outcomes: SimpleQueue[tuple[Result, None] | tuple[None, BaseException]] = SimpleQueue()

    def call() -> None:
        try:
            outcomes.put((function(*arguments), None))
        except BaseException as error:
            outcomes.put((None, error))

    thread, outcome = Thread(target=call, name="gputrees-call", daemon=True), None
    thread.start()
    while outcome is None:
        with suppress(Empty):
            outcome = outcomes.get(timeout=POLL_SECONDS)
    thread.join()
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]
