"""Turns columns of text into values. Where a cell can be read in two ways, the file or the user must settle it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputrees.cli.options import Decimal, Hints
from gputrees.cli.sources import Cells
from gputrees.cli.spellings import SPELLINGS, TRUTHS, Rivals, numbers
from gputrees.data.columns import Kind

SAMPLE_ROWS = 300
PADDING = " \t\r\n\0\N{NO-BREAK SPACE}"
SPREADSHEET_ERRORS = "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"
MISSING = "", "NaN", "nan", "NaT", "<NA>", "NULL", "null", r"\N", *SPREADSHEET_ERRORS
# Among numbers and dates these are missing. Among text they may be meant: NA is Namibia.
DOUBTFUL = "NA", "na", "N/A", "n/a", "N.A.", "n.a.", "None", "none", "Null", "NAN", "?", "-", "--", ".", "\N{EM DASH}"

Readings = dict[str, Cells]  # a whole column, as each of the rivals that can read it does


def is_text(cells: Cells) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def among(cells: Cells, labels: Iterable[str]) -> Cells:
    return pc.is_in(cells, pa.array(list(labels), pa.string()))


def without(cells: Cells, labels: Iterable[str]) -> Cells:
    is_listed = among(cells, labels)
    return pc.if_else(is_listed, None, cells) if pc.any(is_listed).as_py() else cells


def without_numbers(cells: Cells, markers: Iterable[str]) -> Cells:
    """A marker such as -999 also stands for -999.0, and for that number in a typed file."""
    values = numbers(pa.array(list(markers), pa.string()), ".", ",").drop_null().cast(pa.float64(), safe=False)
    if not len(values) or not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return cells
    return pc.if_else(pc.is_in(cells.cast(pa.float64(), safe=False), values), None, cells)


def trimmed(cells: Cells) -> Cells:
    return pc.utf8_trim(cells.cast(pa.string()), PADDING)


def relabelled(cells: Cells, change: Callable[[Any], Any], kind: pa.DataType | None = None) -> Cells:
    distinct = pc.unique(cells).drop_null()
    return pa.array(list(map(change, distinct.to_pylist())), kind).take(pc.index_in(cells, distinct))


def sample(cells: Cells) -> Cells:
    """Return some of the cells that are not missing, evenly spread."""
    present = np.flatnonzero(np.asarray(cells.is_valid()))
    return cells.take(present[:: len(present) // SAMPLE_ROWS + 1])


@dataclass
class Interpreter:
    """Reads one file's columns, and gathers what they show of its conventions."""

    hints: Hints
    has_commas: bool  # between the file's cells
    shown: dict[str, set[str]] = field(default_factory=dict)  # for each column, the rivals that alone could read it

    def present(self, cells: Cells) -> Cells:
        """Return trimmed text with null for all that, among numbers or dates, means missing."""
        return without(cells, [*MISSING, *DOUBTFUL, *(self.hints.na or ())])

    def readings(self, name: str, text: Cells, kinds: Iterable[Kind]) -> Readings:
        """Return no reading if some cell is not of these kinds, and several only if they differ."""
        few = sample(text)
        for rivals in self.rivals(kinds):
            read = {option: spelling(text) for option, spelling in rivals.items() if not spelling(few).null_count}
            read = {option: values for option, values in read.items() if values.null_count == text.null_count}
            if len(read) == 1:
                self.shown.setdefault(name, set()).update(read)
            if read:
                option, first = next(iter(read.items()))
                return {option: first} if all(map(first.equals, read.values())) else read
        return {}

    def settle(self, name: str, text: Cells, read: Readings, rows: Any) -> Cells:
        """Return the reading that the rest of the column bears out, or else the other columns."""
        if len(read) == 1:
            return next(iter(read.values()))
        in_file = set().union(*self.shown.values())
        if self.has_commas and not self.hints.fitted_on_commas and not pc.any(pc.match_substring(text, ",")).as_py():
            in_file.add(f"--decimal {Decimal.POINT}")
        if len(borne_out := self.shown.get(name, set()) & set(read) or in_file & set(read)) == 1:
            return read[borne_out.pop()]
        first, *others = read.values()
        at = max(pc.index(pc.not_equal(first, other), True).as_py() for other in others)
        choices = " or ".join(f"{option} for {values[at].as_py()}" for option, values in read.items())
        raise ValueError(f"{_cell(name, text, at, rows)} is ambiguous. Give {choices.replace(' 00:00:00', '')}.")

    def refuse_strays(self, name: str, text: Cells, kind: Kind, rows: Any, share: float, advice: str = "") -> None:
        """Name a cell that is not of this kind, if more than `share` of the column is."""
        few = sample(text)
        spellings = [own for rivals in self.rivals([kind]) if rivals is not TRUTHS for own in rivals.values()]
        best = min(spellings, key=lambda spelling: spelling(few).null_count)
        if len(few) - best(few).null_count > share * len(few):
            at = pc.index(pc.and_(text.is_valid(), best(text).is_null()), True).as_py()
            raise ValueError(
                f"{_cell(name, text, at, rows)} does not belong in a column of {kind.value}. "
                f"Correct it, or give --na {text[at].as_py()!r:.60} if it means missing{advice}."
            )

    def rivals(self, kinds: Iterable[Kind]) -> Iterator[Rivals]:
        chosen = {f"--decimal {self.hints.decimal}", f"--dates {self.hints.dates}"}
        for kind in kinds:
            for rivals in SPELLINGS[kind]:
                yield {option: rivals[option] for option in chosen & set(rivals)} or rivals


def _cell(name: str, text: Cells, at: int, rows: Any) -> str:
    return f"{text[at].as_py()!r:.60} in row {rows[at]} of column {name!r}"
