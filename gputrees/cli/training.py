"""Reads a file to fit on: finds what each column holds, and which rows have a target."""

import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputrees.cli.cells import (
    DOUBTFUL,
    MISSING,
    SAMPLE_ROWS,
    Interpreter,
    Readings,
    among,
    is_text,
    relabelled,
    sample,
    trimmed,
    without,
    without_numbers,
)
from gputrees.cli.delimited import open_source
from gputrees.cli.options import Decimal, Hints, Task
from gputrees.cli.sources import Cells, Parquet, Streamed, Wanted, find, loosely
from gputrees.cli.spellings import SPELLINGS, truths
from gputrees.cli.terminal import counted, listed, note, working
from gputrees.data.columns import Kind

CODE = r"^(0\d+|\d{16,})$"  # as a number it would lose its zeros, or its last digits
MARK = "[.,]"  # that a code lacks
LIKELY = "NA", "N/A", "n/a", "?"  # to mean missing, even where no column of numbers has them
MOST_INFERRED_CLASSES = 20
LEAST_SUMMED_ROWS = 4
MOST_HELD_CELLS = 2**26  # of a Parquet file


class Roles(NamedTuple):
    target: str
    dropped: Sequence[str]
    categorical: Sequence[str]


class Training(NamedTuple):
    X: pa.Table | Streamed
    y: Cells
    task: Task
    file: dict[str, Any]  # what the model should remember of it


def read_training(path: Path, hints: Hints, roles: Roles, task: Task | None, may_stream: bool = False) -> Training:
    with open_source(path, hints, Wanted([roles.target], 2)) as source, working("Reading") as show:
        (target,), dropped, categorical = (find(own, source.names) for own in ([roles.target], *roles[1:]))
        names = [*find([name for name in source.names if name not in (target, *dropped)], source.names), target]
        is_large = may_stream and isinstance(source, Parquet) and source.row_count * len(names) > MOST_HELD_CELLS
        batches, features = [], names[:-1]
        names = [target] if is_large else names

        def stored(cells: Cells, name: str) -> Cells:
            return _stored(cells, name in categorical, hints.na or ())

        for batch in source.batches(names):
            batches.append(batch)
            show(sum(map(len, batches)))
        if not batches or not features:
            raise ValueError(f"{path} has no {'column but the target' if batches else 'rows'}.")
        columns = dict(zip(names, pa.concat_tables(batches).columns, strict=True))
        del batches
        rows, interpreter = np.arange(1, len(columns[target]) + 1), Interpreter(hints, source.has_commas)
        if source.is_text:
            _refuse_second_header(columns[target], target)
            columns = Typist(interpreter, categorical, target, task).typed(columns, rows)
            columns = {name: without_numbers(cells, hints.na or ()) for name, cells in columns.items()}
        else:
            for name in names:
                columns[name] = stored(columns[name], name)
    y = columns.pop(target)
    y = y.cast(y.type.value_type) if pa.types.is_dictionary(y.type) else y
    has_target = pc.invert(y.is_null(nan_is_null=True))
    X = Streamed(path, features, stored, np.asarray(has_target)) if is_large else pa.table(columns).filter(has_target)
    y = y.filter(has_target)
    if not len(y):
        raise ValueError(f"No row of {path} has a value in {target!r}.")
    if len(y) < len(rows):
        note(f"Left out {counted(len(rows) - len(y), 'row')} with no value in {target!r}.")
    task = task or _inferred_task(y)
    file = {
        "target": target,
        "missing": list(hints.na or ()),
        "decimal_commas": any(f"--decimal {Decimal.COMMA}" in shown for shown in interpreter.shown.values()),
        "unnamed_columns": 0 if hints.header or not source.is_text else len(source.names),
    }
    return Training(X, _classes(y) if task is Task.CLASSIFICATION else _quantities(y, target), task, file)


def _refuse_second_header(y: Cells, target: str) -> None:
    """A title that names the target may have passed for the header."""
    if len(y) > 2 and loosely(y[0].as_py() or "") == loosely(target) and pc.sum(pc.equal(y, y[0])).as_py() == 1:
        raise ValueError(f"Two rows at the top name {target!r}. Give --skip for the lines above the header.")


def _stored(cells: Cells, categorical: bool, markers: Sequence[str]) -> Cells:
    """A typed file's columns are what it says they are."""
    cells = without_numbers(cells, markers)
    if categorical:
        cells = pc.if_else(cells.is_null(nan_is_null=True), None, cells).cast(pa.string())
    return without(cells.cast(pa.string()), markers) if is_text(cells) else cells


class Typist(NamedTuple):
    """Gives columns of text their types."""

    interpreter: Interpreter
    categorical: Sequence[str]
    target: str
    task: Task | None

    def typed(self, columns: dict[str, Cells], rows: Any) -> dict[str, Cells]:
        """Empty `columns`, so that the file is not held twice."""
        names, given = list(columns), self.interpreter.hints.na or ()
        # A row with no target, such as one of units or totals, has no say in the types.
        has_target = without(trimmed(columns[self.target]), ["", *given]).is_valid()
        is_whole, rows = pc.all(has_target).as_py(), rows[np.asarray(has_target)]

        def examined(name: str) -> tuple[Cells, Readings, list[str]]:
            """Return the labels or the text, its readings, and how it marks what is missing."""
            cells = trimmed(columns.pop(name)).fill_null("")
            cells = cells if is_whole else cells.filter(has_target)
            text = self.interpreter.present(cells)
            if not (read := self._readings(name, text, rows)):
                return cells, read, []
            absent = pc.unique(cells.filter(text.is_null())).to_pylist() if text.null_count else []
            return text if len(read) > 1 else None, read, absent  # only an ambiguous column needs its text again

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            found = dict(zip(names, pool.map(examined, names), strict=True))
        markers = {marker for *_, absent in found.values() for marker in absent}
        typed = {
            name: self.interpreter.settle(name, text, read, rows) for name, (text, read, _) in found.items() if read
        }
        return {
            name: typed[name] if name in typed else self._labels(name, found.pop(name)[0], markers) for name in names
        }

    def _readings(self, name: str, text: Cells, rows: Any) -> Readings:
        """Return none for a column of categories."""
        is_target = name == self.target
        must_be_numbers = is_target and self.task is Task.REGRESSION
        if not must_be_numbers and (name in self.categorical or text.null_count == len(text) or _holds_codes(text)):
            return {}
        if is_target and not must_be_numbers and not truths(text.drop_null()).null_count:
            return {}  # labels come back as they were spelled
        kinds = [Kind.NUMBER] if is_target else list(SPELLINGS)
        if read := self.interpreter.readings(name, text, kinds):
            values = next(iter(read.values()))
            are_labels = is_target and self.task is Task.CLASSIFICATION and not _are_whole(values.drop_null())
            return {} if are_labels and len(pc.unique(values)) < len(pc.unique(text)) else read  # 1.1 and 1.10
        if not (is_target and self.task is Task.CLASSIFICATION):
            advice = "" if must_be_numbers else f", or --categorical {name!r} if the column holds labels"
            for kind in kinds:
                self.interpreter.refuse_strays(name, text, kind, rows, -1 if must_be_numbers else 0.5, advice)
        return {}

    def _labels(self, name: str, cells: Cells, markers: set[str]) -> Cells:
        """A doubtful marker is missing only if the column has no other way to say so, so no two groups are merged."""
        missing = ["", *(self.interpreter.hints.na or ())]
        if name in self.categorical:
            return without(cells, missing)
        labels = without(cells, [*missing, *MISSING])
        if not labels.null_count:
            # A wrong guess would cost the target its rows. Among codes, NA may be Namibia or North America.
            is_plain = name != self.target and not _has(without(pc.unique(labels), LIKELY), "^[A-Z]{2,5}$")
            labels = without(labels, markers.union(LIKELY if is_plain else ()))
        few = sample(labels)
        if len(pc.unique(few)) > max(len(few) / 2, MOST_INFERRED_CLASSES) and _all_have_digits(few):
            note(
                f"{name!r} is read as categories, such as {few[0].as_py()!r:.40}. Rewrite it if it is dates or numbers."
            )
        if doubtful := pc.unique(labels.filter(among(labels, DOUBTFUL))).to_pylist():
            note(f"{listed(doubtful)} in {name!r} is kept as a label. If it means missing, give --na {doubtful[0]!r}.")
        return labels


def _holds_codes(text: Cells) -> bool:
    return not _has(text[:SAMPLE_ROWS], MARK) and _has(text, CODE) and not _has(text, MARK)


def _has(cells: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _all_have_digits(cells: Cells) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, r"\d")).as_py())


def _is_numeric(y: Cells) -> bool:
    return bool(pa.types.is_integer(y.type) or pa.types.is_floating(y.type) or pa.types.is_decimal(y.type))


def _are_whole(y: Cells) -> bool:
    values = np.asarray(y.cast(pa.float64(), safe=False))
    return bool(np.isfinite(values).all() and (values == np.floor(values)).all())


def _inferred_task(y: Cells) -> Task:
    if not _is_numeric(y):
        return Task.CLASSIFICATION
    are_few = len(pc.unique(y)) <= min(MOST_INFERRED_CLASSES, max(len(y) // 2, 2))
    return Task.CLASSIFICATION if are_few and _are_whole(y) else Task.REGRESSION


def _classes(y: Cells) -> Cells:
    if _is_numeric(y) and _are_whole(y):
        return y.cast(pa.int64())
    if pa.types.is_boolean(y.type):
        return y
    return relabelled(y.cast(pa.string()), lambda label: unicodedata.normalize("NFC", label))


def _quantities(y: Cells, name: str) -> Cells:
    if not (_is_numeric(y) or pa.types.is_boolean(y.type)):
        raise ValueError(f"Regression needs numbers, but {name!r} holds {y.type}.")
    y = y.cast(pa.float64(), safe=False)
    *_, last = values = np.asarray(y)
    if np.count_nonzero(values) > LEAST_SUMMED_ROWS and last and np.isclose(values[:-1].sum(), last, 1e-6, 0):
        raise ValueError(f"The last row's {name!r}, {last:g}, is the sum of the others. Remove the row of totals.")
    return y
