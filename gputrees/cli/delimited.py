"""CSV and TSV files. DuckDB finds the delimiter and splits the lines; every cell stays text, and no row is lost."""

import bz2
import glob
import gzip
import lzma
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from io import TextIOWrapper
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import ZipFile

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputrees.cli.engine import connect
from gputrees.cli.options import Hints
from gputrees.cli.quotes import unclosed_line
from gputrees.cli.sources import Source, Wanted, batch_rows, is_parquet, loosely, open_parquet
from gputrees.cli.terminal import counted, listed, note

HEAD_ROWS = 200  # among which the header is looked for
SPARE_COLUMNS = 8  # so that a title, or a row that is too long, can still be read
BUFFER_BYTES, ROWS_IN_HAND, CELL_BYTES = 2**28, 2**13, 16  # what DuckDB needs while it streams
STREAMED = {".gz": "gzip", ".zst": "zstd"}  # DuckDB unpacks these as it reads
PUNCTUATION = r'[,;\t|"]'
SPREADSHEETS = ".xlsx", ".xls", ".ods"
# Only the delimiter is left to the sniffer: a guessed quote or comment sign would swallow rows.
FIXED = {"header": False, "quote": '"', "escape": '"', "comment": ""}
# Unless it may pad, the sniffer takes a ragged file for one column, or skips its rows. Padding cannot run in parallel.
PADDED = {"null_padding": True, "parallel": False}
SNIFF = "SELECT Delimiter, len(Columns) FROM sniff_csv"
NO_CELL = "\x01"  # as the text for null, so that an empty cell is "" and null is one that a short row lacks
FAULTS = {
    "Invalid unicode": "is not UTF-8. Give its encoding, such as --encoding cp1252 or --encoding utf-16.",
    "unterminated quote": "has a quote that is not closed at the end of its cell.",
    "Expected Number of Columns": "has more cells than the header. Put quotes around cells that hold the delimiter.",
    "state machine": "mixes kinds of line end. Give --encoding utf-8, which reads any mixture.",
    "Maximum line size": "is over 2 MB long, or has a quote that is never closed.",
    "Error when sniffing": "has a stray quote, or mixes kinds of line end, which --encoding utf-8 reads.",
}


def _only_member(path: Path) -> Any:
    with ZipFile(path) as archive:
        members = [own for own in archive.namelist() if not own.endswith("/") and not own.startswith("__MACOSX/")]
        if len(members) != 1:
            raise ValueError(f"{path} holds {counted(len(members), 'file')}. Unpack the one to read.")
        return archive.open(members[0])


UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".zst": lambda path: pa.input_stream(path.open("rb"), "zstd"),
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


@contextmanager
def open_source(path: Path, hints: Hints, wanted: Wanted) -> Iterator[Source]:
    suffix = path.suffix.lower()
    if suffix in SPREADSHEETS:
        raise ValueError(f"{path} is a spreadsheet. Save it as CSV.")
    with ExitStack() as stack:
        if is_parquet(path):
            yield stack.enter_context(open_parquet(path))
            return
        readable, compression = path, STREAMED.get(suffix, "none")
        if hints.encoding or (suffix in UNPACKERS and suffix not in STREAMED) or not path.is_file():
            readable, compression = Path(stack.enter_context(TemporaryDirectory())) / "rows.csv", "none"
            _copy_as_utf8(path, hints.encoding or "utf-8", readable)
        if not readable.stat().st_size:
            raise ValueError(f"{path} is empty.")
        yield Delimited(path, readable, compression, hints, wanted)


def _copy_as_utf8(path: Path, encoding: str, copy: Path) -> None:
    with UNPACKERS[suffix](path) if (suffix := path.suffix.lower()) in UNPACKERS else path.open("rb") as packed:
        try:
            with copy.open("w", encoding="utf-8") as plain, TextIOWrapper(packed, encoding) as text:
                shutil.copyfileobj(text, plain)
        except UnicodeError as error:
            raise ValueError(f"{path} is not in {encoding}. Give its encoding with --encoding.") from error


class Layout(NamedTuple):
    delimiter: str
    width: int  # that no row may exceed
    head: list[list[str]]  # the first rows


class Delimited:
    is_text = True

    def __init__(self, shown: Path, path: Path, compression: str, hints: Hints, wanted: Wanted) -> None:
        self._shown, self._hints, self._path, self._compression = shown, hints, path, compression
        self._file = {"path": glob.escape(str(path.absolute())), "compression": compression} | FIXED | PADDED
        self._skip = hints.skip + (self._title_lines(wanted) if hints.header else 0)
        self._layout = self._sniff()
        self._first = self._find_header(wanted)
        self.has_commas = self._layout.delimiter == ","
        head = self._layout.head
        self._header = head[self._first - 1] if hints.header else [str(at + 1) for at in range(len(head[0]))]
        self.names = [name for name in self._header if name]
        self._named_width = max(at for at, name in enumerate(self._header, 1) if name)
        # Some programs end every row with a delimiter, but not the header, or the reverse.
        usual = mode([len(row) for row in head[self._first :] if any(row)] or [0])
        self._widths = [len(self._header), max(usual, self._named_width)]
        if (above := self._skip - hints.skip + self._first - 1) > 0:
            note(f"Skipped {counted(above, 'line')} above the header.")
        rows = head[self._first :]
        for at, name in enumerate(self._header[: self._named_width]):
            if not name and any(any(row[at : at + 1]) for row in rows):
                note(f"Column {at + 1} has no name, and is left out.")

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        places = {name: at for at, name in enumerate(self._header)}
        above, done = self._first, 0
        delimiter, width, head = self._layout
        row_bytes = CELL_BYTES * width + max(len("".join(row).encode()) for row in head)
        for batch in self._split(delimiter, width, batch_rows(width), BUFFER_BYTES + ROWS_IN_HAND * row_bytes):
            rows = self._checked(batch.slice(min(above, len(batch))), done)
            above, done = max(above - len(batch), 0), done + len(rows)
            if len(rows):
                yield pa.table([rows.column(places[name]) for name in names], names=names)
        self._refuse_open_quote()

    def _refuse_open_quote(self) -> None:
        packed = pa.input_stream(self._path.open("rb"), None if self._compression == "none" else self._compression)
        with TextIOWrapper(packed, "utf-8-sig", "replace") as text:
            if line := unclosed_line(text, self._layout.delimiter, self._skip):
                raise ValueError(f"Line {line} of {self._shown} has a quote that is never closed.")

    def _title_lines(self, wanted: Wanted) -> int:
        """Count those before the wanted names are first seen. The sniffer is reliable only if it starts there."""

        def words(text: str) -> list[str]:
            return list(filter(None, map(loosely, re.split(PUNCTUATION, text))))

        settings = self._file | {"quote": "", "escape": "", "delim": NO_CELL, "strict_mode": False}
        settings |= {"skip": self._hints.skip, "auto_detect": False, "columns": {"line": "VARCHAR"}}
        with self._explaining(), connect() as engine:
            lines = engine.execute(
                f"SELECT line FROM read_csv({_arguments(settings)}) LIMIT {HEAD_ROWS}", settings
            ).fetchall()
        needed = set(words(",".join(wanted.names)))
        for at, line in enumerate(line or "" for (line,) in lines):
            goes_on = line.count('"') % 2  # a name may hold a line break
            if goes_on or (needed <= set(words(line)) and len(words(line)) >= wanted.width):
                return at
        return 0

    def _find_header(self, wanted: Wanted) -> int:
        """Return how many rows come before the data."""
        names, head = set(map(loosely, wanted.names)), self._layout.head
        if not self._hints.header and head and len(head[0]) >= wanted.width:
            return 0
        for at, row in enumerate(head if self._hints.header else ()):
            if names <= set(map(loosely, row)) and sum(map(bool, row)) >= wanted.width:
                return at + 1
        likeliest = max(head, key=lambda row: (len(names.intersection(map(loosely, row))), len(row)), default=[])
        absent = [name for name in wanted.names if loosely(name) not in map(loosely, likeliest)]
        raise ValueError(
            f"{self._shown} has no header with {listed(absent) or counted(wanted.width, 'column')}. The nearest row is "
            f"{listed(likeliest) or 'empty'}. "
            "If that is split wrongly, look for an unclosed quote, or give --delimiter or --skip."
        )

    def _sniff(self) -> Layout:
        settings = self._file | {"all_varchar": True, "skip": self._skip}
        if self._hints.delimiter:
            settings["delim"] = self._hints.delimiter
        with self._explaining(), connect() as engine:
            ((delimiter, width),) = engine.execute(f"{SNIFF}({_arguments(settings)})", settings).fetchall()
            if width == 1:  # one ragged row is enough to mislead it, and is named later
                settings |= {"null_padding": False, "ignore_errors": True}
                ((delimiter, width),) = engine.execute(f"{SNIFF}({_arguments(settings)})", settings).fetchall()
        width += SPARE_COLUMNS if width > 1 else 0
        with closing(self._split(delimiter, width, HEAD_ROWS)) as batches:
            first = next(batches, None)
        rows = zip(*first.to_pydict().values(), strict=True) if first else ()
        return Layout(delimiter, width, [[cell.strip() for cell in row if cell is not None] for row in rows])

    def _split(self, delimiter: str, width: int, height: int, most_bytes: int | None = None) -> Any:
        settings = self._file | {"delim": delimiter, "skip": self._skip, "auto_detect": False}
        settings["columns"] = {f"c{at}": "VARCHAR" for at in range(width)}
        settings["hive_partitioning"] = False  # or a folder called a=b would add a column
        settings["nullstr"] = NO_CELL if width > 1 else ""  # in a single column, a blank line is a missing value
        with self._explaining(), connect(most_bytes) as engine:
            yield from engine.sql(f"FROM read_csv({_arguments(settings)})", params=settings).to_arrow_reader(height)

    def _checked(self, rows: pa.RecordBatch, done: int) -> pa.RecordBatch:
        """Drop the lines that hold only spaces, and refuse a row whose cells may have slipped sideways."""
        widths = np.zeros(len(rows), np.int32)
        for cells in rows.columns:
            widths += np.asarray(cells.is_valid()) if cells.null_count else 1
        is_odd = ~np.isin(widths, self._widths) & ((widths > self._named_width) | (not self._hints.pad))
        is_odd |= _any_filled(rows.columns[self._named_width :], len(rows))
        if rows.num_columns == 1 or not (is_odd | (widths == 1)).any():
            return rows
        is_filled = _any_filled(rows.columns, len(rows))
        is_kept = is_filled | (widths > 1)
        if len(faults := np.flatnonzero(is_odd & is_filled)):
            at, width = faults[0], self._named_width
            advice = "Put quotes around cells that hold the delimiter."
            if widths[at] <= width:
                advice = "If only its last cells are missing, give --pad."
            raise ValueError(
                f"Row {done + np.count_nonzero(is_kept[:at]) + 1} of {self._shown}, which starts "
                f"{rows.column(0)[at].as_py()!r:.40}, has {counted(widths[at], 'cell')} for {width} columns. {advice}"
            )
        return rows.filter(is_kept)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """DuckDB's messages run to a page, and name options that the command does not have."""
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            line = re.search(r"Error on Line: (\d+)", str(error))
            place = f"Line {line[1]} of {self._shown}" if line else self._shown
            other = f"cannot be read. {str(error).splitlines()[0]}"
            cause = next((cause for sign, cause in FAULTS.items() if sign in str(error)), other)
            raise ValueError(f"{place} {cause}") from error


def _arguments(settings: dict[str, Any]) -> str:
    """Every value is a parameter, so none is ever read as SQL."""
    return ", ".join("$path" if name == "path" else f"{name} = ${name}" for name in settings)


def _any_filled(columns: list[pa.Array], height: int) -> Any:
    is_filled = np.zeros(height, bool)
    for cells in columns:
        if cells.null_count < height:
            is_filled |= np.asarray(pc.not_equal(pc.utf8_trim_whitespace(cells), "").fill_null(False))
    return is_filled
