"""The entry point. Whatever goes wrong becomes one line and an exit status."""

import signal
import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Any, NoReturn

from gputrees.cli.terminal import note

EXTRA = {"duckdb", "pyarrow", "typer"}


class Stopped(BaseException):
    """A signal, as an exception that no library takes for its own."""


def run() -> NoReturn:
    received: list[int] = []

    def stop(number: int, _: Any) -> NoReturn:
        received.append(number)
        raise Stopped  # so that an unfinished file is removed

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main(sys.argv[1:], received)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(status)


def main(arguments: Sequence[str], signals: Sequence[int] = ()) -> int:
    """Run the command, and return its exit status. `signals` gains those that arrive meanwhile."""
    try:
        from gputrees.cli.commands import app

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            return int(app(list(arguments) or ["--help"], prog_name="gputrees", standalone_mode=False) or 0)
    except (Exception, Stopped) as error:
        if signals:  # compiled code may report the interruption as an error of its own
            note("Interrupted.")
            return 128 + signals[0]
        note(f"Error: {' '.join(_cause(error).splitlines())}")
        return getattr(error, "exit_code", 1)


def _cause(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in EXTRA:
        return f'The command needs {error.name}, from the cli extra: pip install "path/to/gputrees[cli]".'
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if hasattr(error, "format_message"):  # a mistake in the arguments
        return str(error.format_message())
    return str(error) if isinstance(error, ValueError | TypeError) else f"{type(error).__name__}: {error}"
