"""What the command prints. A file's text can neither style the terminal nor control it."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

MOST_LISTED = 12


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(*lines: str) -> None:
    """Print a result."""
    print(*map(printable, lines), sep="\n", flush=True)


def note(line: str) -> None:
    """Print what is no part of the result."""
    print(printable(line), file=sys.stderr, flush=True)


def listed(names: Iterable[object]) -> str:
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - MOST_LISTED} more" if len(shown) > MOST_LISTED else ""
    return ", ".join(shown[:MOST_LISTED]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def working(title: str) -> Iterator[Callable[[int], None]]:
    """Show a spinner on a terminal, and yield a function that takes the number of rows done."""
    from rich.console import Console

    with Console(stderr=True).status(title) as status:
        yield lambda rows: status.update(f"{title}: {counted(rows, 'row')}")
