"""Tables of numbers, read a block at a time so that the input is never copied whole."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from array_api_compat import array_namespace

from gputrees_backends.arrays import activate_holder, is_device_array, move_beside
from gputrees_backends.protocol import Array, Backend, HostArray


class Table(ABC):
    """A missing number is NaN. A category is its code, from 1, or 0 if it is missing or unseen."""

    row_count: int
    column_count: int

    @abstractmethod
    def read(self, backend: Backend, rows: slice | HostArray, features: slice) -> Array:
        """Return part of the table on the backend's device, as float32 or float64."""

    def blocks(self, backend: Backend, width: int = 1) -> Iterator[tuple[slice, Array]]:
        """Yield runs of rows, each with its block. The caller needs room for `width` numbers a row."""
        height = max(1, backend.block_cells // max(self.column_count, width))
        for start in range(0, self.row_count, height):
            rows = slice(start, min(start + height, self.row_count))
            yield rows, self.read(backend, rows, slice(0, self.column_count))


class MatrixTable(Table):
    """The `kept` rows, or all, of a numeric matrix on the host or on a GPU."""

    def __init__(self, matrix: Array, kept: HostArray | None = None) -> None:
        self.matrix, self.kept = matrix, kept
        self.row_count = matrix.shape[0] if kept is None else len(kept)
        self.column_count = matrix.shape[1]

    def read(self, backend: Backend, rows: slice | HostArray, features: slice) -> Array:
        rows = rows if self.kept is None else self.kept[rows]
        if not is_device_array(self.matrix):
            block = self.matrix[rows, features]
            return backend.receive(np.require(block, np.float32 if block.dtype == np.float32 else np.float64, "A"))
        xp = array_namespace(self.matrix)
        with activate_holder(self.matrix):
            if isinstance(rows, slice):
                block = self.matrix[rows, features]
            else:
                block = xp.take(self.matrix[:, features], move_beside(rows, self.matrix), axis=0)
            block = block if block.dtype == xp.float32 else xp.astype(block, xp.float64, copy=False)
        return backend.receive(block)


class ColumnTable(Table):
    """The `kept` rows, or all, of host columns of any numeric types."""

    def __init__(self, columns: list[HostArray], kept: HostArray | None = None) -> None:
        self.columns, self.kept = columns, kept
        self.row_count, self.column_count = len(columns[0] if kept is None else kept), len(columns)

    def read(self, backend: Backend, rows: slice | HostArray, features: slice) -> Array:
        rows = rows if self.kept is None else self.kept[rows]
        return backend.receive(np.array([column[rows] for column in self.columns[features]], np.float64).T)
