"""Finds a quote that is still open at the end of a file. DuckDB drops such a cell, and so all the lines after it."""

from itertools import islice
from typing import TextIO

BLOCK_CHARACTERS = 2**20


def unclosed_line(text: TextIO, delimiter: str, skip: int) -> int | None:
    """Return the number of the line on which that quote opens, if there is one. The first `skip` are not looked at."""
    done, opened = sum(1 for _ in islice(text, skip)), None
    while block := text.read(BLOCK_CHARACTERS) + text.readline():
        switches, follows_text = _last_switches(block, delimiter)
        if follows_text:
            opened = None
        if switches:
            is_open = (opened is not None) != len(switches) % 2
            opened = done + 1 + block.count("\n", 0, switches[0]) if is_open else None
        done += block.count("\n")
    return opened


def _last_switches(block: str, delimiter: str) -> tuple[list[int], bool]:
    """Return the places of the quotes that decide how a block ends, last first, and whether those before are closed.

    Quotes in pairs change nothing. An odd one where a cell could start opens it, or closes the one that is open. An odd
    one after other text leaves none open, so the search stops there, and that is almost always at once.
    """
    switches: list[int] = []
    start = len(block)
    while (stop := block.rfind('"', 0, start) + 1) > 0:
        start = stop - 1
        while block.endswith('"', 0, start):
            start -= 1
        if (stop - start) % 2:
            ends = start, start - block.endswith(" ", 0, start)  # DuckDB lets a space come before an opening quote
            if not any(end == 0 or block.endswith(("\n", delimiter), 0, end) for end in ends):
                return switches, True
            switches.append(start)
    return switches, False
