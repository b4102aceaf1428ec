"""A table that is read a batch at a time, as often as need be, and never held whole."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from gputrees.data.shares import Peers

BATCH_CELLS = 1 << 22


class Batches:
    """A table too large for memory, to give to `fit` or `predict` as X. The model is that of the whole table.

    Parameters
    ----------
    source : callable or collection
        A function that returns an iterable of frames or arrays, or a collection of them. It is read several times, and
        must give the same batches each time.

    Examples
    --------
    >>> import pandas as pd
    >>> from gputrees import Batches, DecisionTreeClassifier
    >>> def read():
    ...     yield pd.DataFrame({"age": [20, 30], "stays": ["no", "no"]})
    ...     yield pd.DataFrame({"age": [50], "stays": ["yes"]})
    >>> DecisionTreeClassifier().fit(Batches(read), "stays").predict(Batches(read))
    array(['no', 'no', 'yes'], dtype=object)
    """

    doubt = ""  # about the order of the rows

    def __init__(self, source: Callable[[], Iterable[Any]] | Iterable[Any]) -> None:
        if isinstance(source, Iterator | str | PathLike) or not (callable(source) or isinstance(source, Iterable)):
            raise TypeError(
                f"Batches are read several times, so source must be a function or a collection, not a "
                f"{type(source).__name__}. For files, use Batches.from_parquet."
            )
        self.source = source

    def read(self, needed: list[str] | None = None) -> Iterable[Any]:
        """Return the batches. They may lack all but the `needed` columns."""
        return self.source() if callable(self.source) else self.source

    @staticmethod
    def from_parquet(path: Any, columns: list[str] | None = None) -> "Batches":
        """Return the batches of a Parquet file, a folder of them or a list of them: of some `columns`, or all."""
        return _ParquetBatches(path, columns)


def _with_numbers_padded(path: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


class _ParquetBatches(Batches):
    def __init__(self, path: Any, columns: list[str] | None) -> None:
        from pyarrow import dataset

        paths = fspath(path) if isinstance(path, str | PathLike) else list(map(fspath, path))
        is_file = isinstance(paths, str) and Path(paths).is_file()
        folders = None if is_file else dataset.HivePartitioning.discover(infer_dictionary=True)
        self.files, self.takes_all = dataset.dataset(paths, partitioning=folders), columns is None
        if isinstance(paths, str) and self.files.files != sorted(self.files.files, key=_with_numbers_padded):
            self.doubt = (
                f"The files in {path} are read as pandas reads them, 10 before 2, and not as Dask does. "
                "To settle their order, give from_parquet a list of them."
            )
        index = (self.files.schema.pandas_metadata or {}).get("index_columns", [])
        self.columns = [name for name in self.files.schema.names if name not in index] if columns is None else columns
        if absent := [name for name in self.columns if name not in self.files.schema.names]:
            raise ValueError(f"{path} has no columns {absent}.")

    def read(self, needed: list[str] | None = None) -> Iterator[Any]:
        """Arrow's own scanner reads far ahead, and holds whole row groups."""
        import pyarrow as pa
        from pyarrow import dataset, parquet

        wanted = self.columns if needed is None else [name for name in self.columns if name in needed]
        for file in self.files.get_fragments():
            folders = dataset.get_partition_keys(file.partition_expression)
            with parquet.ParquetFile(file.open(), buffer_size=1 << 18, pre_buffer=False) as reader:
                if self.takes_all and (more := set(reader.schema_arrow.names) - set(self.files.schema.names)):
                    raise ValueError(f"{file.path} has columns that the first file lacks: {sorted(more)}.")
                stored = [name for name in wanted if name not in folders]
                for batch in reader.iter_batches(max(1, BATCH_CELLS // len(self.columns)), columns=stored):
                    table = pa.Table.from_batches([batch])
                    for name in folders.keys() & wanted:
                        table = table.append_column(name, pa.repeat(folders[name], len(batch)).dictionary_encode())
                    yield table


@dataclass(frozen=True)
class Stream:
    """Batches whose rows have been counted. With `peers`, they are this machine's part of the table."""

    batches: Batches
    starts: list[int]  # each batch's first row in the whole table
    sizes: list[int]
    names: tuple[Hashable, ...] | None
    shape: tuple[int, int]
    batch_width: int  # with the columns that hold y and the like
    peers: Peers | None = None
