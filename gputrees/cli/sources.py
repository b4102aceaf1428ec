"""Opens a file as named columns, to be read a batch at a time."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from gputrees.cli.terminal import listed
from gputrees.data.batches import Batches
from gputrees_backends.protocol import HostArray

BATCH_CELLS = 2**21
BATCH_ROWS = 2**11, 2**17  # the least and the most

Cells = Any  # an Arrow array, chunked or not


class Wanted(NamedTuple):
    """How to know the header: it has these names, and at least this many."""

    names: Sequence[str]
    width: int


class Source(Protocol):
    names: list[str]
    is_text: bool  # its cells have no types of their own
    has_commas: bool  # between its cells

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]: ...


class Parquet:
    is_text = has_commas = False

    def __init__(self, file: ParquetFile) -> None:
        self._file, self.row_count = file, file.metadata.num_rows
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        self.names = [name for name in file.schema_arrow.names if not (name in index and name.startswith("__index"))]

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        for batch in self._file.iter_batches(batch_rows(len(names)), columns=names):
            yield pa.table(batch).select(names)


@contextmanager
def open_parquet(path: Path) -> Iterator[Source]:
    with path.open("rb") as file:
        try:
            parquet = ParquetFile(file, pre_buffer=False, buffer_size=2**20)
        except pa.ArrowException as error:
            raise ValueError(f"{path} cannot be read as Parquet. {error}") from error
        yield Parquet(parquet)


class Streamed(Batches):
    """Some columns and rows of a Parquet file that is too large to hold. `convert` gets each column and its name."""

    def __init__(self, path: Path, names: list[str], convert: Callable[[Cells, str], Cells], kept: HostArray) -> None:
        self.path, self.names, self.convert, self.kept = path, names, convert, kept

    def filter(self, chosen: Any) -> "Streamed":
        """As Arrow's: `chosen` has a flag for each kept row."""
        kept = self.kept.copy()
        kept[self.kept] = chosen
        return Streamed(self.path, self.names, self.convert, kept)

    def read(self, needed: list[str] | None = None) -> Iterator[pa.Table]:
        done = 0
        with open_parquet(self.path) as source:
            for batch in source.batches(self.names):
                kept = self.kept[done : (done := done + len(batch))]
                yield pa.table({name: self.convert(batch[name], name) for name in self.names}).filter(kept)


def is_parquet(path: Path) -> bool:
    """Parquet is compressed inside, whatever its name ends with."""
    return not {".parquet", ".pq"}.isdisjoint(suffix.lower() for suffix in path.suffixes)


def batch_rows(width: int) -> int:
    return min(max(BATCH_CELLS // width, BATCH_ROWS[0]), BATCH_ROWS[1])


def loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def find(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the file's name for each wanted column. Case and outer spaces count only where they tell two apart."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(loosely(name), []).append(name)
    if absent := [name for name in wanted if loosely(name) not in alike]:
        raise ValueError(f"The file lacks {listed(absent)}. Its columns are {listed(names)}.")
    found: dict[str, str] = {}
    taken: dict[str, str] = {}
    for name in wanted:
        matches = [own for own in alike[loosely(name)] if own == name.strip()] or alike[loosely(name)]
        if len(matches) > 1:
            raise ValueError(f"The file has {len(matches)} columns called {name!r}. Give each its own name.")
        if taken.setdefault(matches[0], name) != name:
            raise ValueError(f"The file has one column for both {taken[matches[0]]!r} and {name!r}.")
        found[name] = matches[0]
    return [found[name] for name in wanted]
