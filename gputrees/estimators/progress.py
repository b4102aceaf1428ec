"""The progress bar of a fit."""

import sys
import time
from collections.abc import Generator
from typing import Any

QUIET_SECONDS = 2.0
REFRESH_SECONDS = 0.1


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def rounds_with_progress(count: int, verbose: int | None, title: str = "Fitting") -> Generator[int]:
    """Yield range(count). The bar shows if `verbose`, or if that is None, once a watched fit proves long."""
    wanted = _is_watched() if verbose is None else bool(verbose)
    due = time.monotonic() + (QUIET_SECONDS if verbose is None else 0.0)
    for done in range(count):
        if wanted and time.monotonic() >= due:
            yield from _with_bar(done, count, title)
            return
        yield done


def _with_bar(first: int, count: int, title: str) -> Generator[int]:
    from rich import console, progress  # slow to import, and most fits never need it

    # As plain text, the bar needs no widgets in a notebook.
    notebook = "ipykernel" in sys.modules
    screen = console.Console(file=sys.stdout if notebook else sys.stderr, force_jupyter=False)
    columns: list[Any] = [
        title,
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    ]
    bar = progress.Progress(*columns, console=screen, auto_refresh=False)
    task, drawn = bar.add_task("", total=count, completed=first), 0.0

    def draw(done: int) -> None:
        bar.update(task, completed=done)
        with screen.capture() as captured:
            screen.print(bar.get_renderable())
        print("\r" + captured.get().rstrip("\n"), end="", file=screen.file, flush=True)

    pause = REFRESH_SECONDS if notebook or screen.is_terminal else QUIET_SECONDS
    try:
        for done in range(first, count):
            if time.monotonic() - drawn >= pause:
                draw(done)
                drawn = time.monotonic()
            yield done
        draw(count)
    finally:
        print(file=screen.file, flush=True)
