"""Users' names and labels, made safe and short enough to show."""

import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len

LONGEST_LABEL, WHOLE = 40, sys.maxsize
JOINERS = "\u200c\u200d"  # Persian and emoji are spelled with them


def printable(label: Any) -> str:
    """Spell out what could move a cursor, break a line or turn the text round."""
    text = str(label)
    return text if text.isprintable() else "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    is_safe = character.isprintable() or character in JOINERS or unicodedata.category(character) == "Zs"
    return character if is_safe else character.encode("unicode_escape").decode()


def shortened(label: Any, longest: int = LONGEST_LABEL) -> str:
    """Cut out the middle, since long names often differ only at one end."""
    text, tail = printable(label), (longest - 3) // 2
    return text if len(text) <= longest else f"{text[: longest - 3 - tail]}...{text[-tail:]}"


def quoted(label: Any, longest: int = LONGEST_LABEL) -> str:
    """Quote text where it could be misread in a list."""
    text = shortened(label, longest)
    is_unclear = not text or text != text.strip() or text == "missing" or any(mark in text for mark in ',{}"')
    return '"' + text.replace('"', '""') + '"' if is_unclear else text


def with_rest(shown: list[str], count: int) -> str:
    return ", ".join(shown) + f" and {count - len(shown):,} more" * (count > len(shown))


def listed(labels: Sequence[Any], room: int) -> str:
    """List the first labels, in about `room` characters, and count the rest."""
    shown: list[str] = []
    for label in labels:
        room -= cell_len(text := quoted(label)) + 2
        if shown and room < -2 and len(shown) < len(labels) - 1:
            break
        shown.append(text)
    return with_rest(shown, len(labels))


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def rounded(value: float, digits: int = 4) -> str:
    """Keep that many significant digits, and every whole digit of a number of ordinary size."""
    if 10**digits <= abs(value) + 0.5 < 1e15:
        return f"{value:.0f}"
    if 1e-4 <= abs(value) < 1e15:
        return np.format_float_positional(value, digits, fractional=False, trim="-")
    return f"{value + 0.0:.{digits}g}"
