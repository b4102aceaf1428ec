"""Gives frames, arrays and lists one shape: named or numbered columns, read on demand."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from array_api_compat import array_namespace
from scipy.sparse import issparse

from gputrees.data.batches import Stream
from gputrees.data.columns import EXACT_INTEGERS, Column, has_wide_integers, read_categorical, read_series, read_vector
from gputrees_backends.arrays import is_device_array, to_host
from gputrees_backends.foreign import borrow
from gputrees_backends.protocol import Array, HostArray


@dataclass(frozen=True)
class Input:
    """A user's X."""

    source: Any  # a narwhals frame, a structured array, a `Stream`, a SciPy CSR matrix, or a dense one anywhere
    names: tuple[Hashable, ...] | None
    row_count: int
    column_count: int

    def numeric_matrix(self) -> Array | None:
        """Return the input if it is a matrix that holds only numbers."""
        if self.names is None and (is_device_array(self.source) or self.source.dtype.kind in "biuf"):
            return self.source
        return None

    def describe(self, position: int) -> str:
        return f"column {position if self.names is None else self.names[position]!r} of X"

    def column(self, position: int) -> Column:
        if issparse(self.source):
            return read_vector(self.source[:, [position]].toarray()[:, 0], self.describe(position))
        if self.names is None:
            return read_vector(to_host(self.source[:, position]), self.describe(position))
        if isinstance(self.source, np.ndarray):
            return read_vector(as_array(self.source[str(self.names[position])]), self.describe(position))
        if self._library.is_pandas():  # narwhals takes several times as long over each column
            series = self.source.to_native()[self.names[position]]
            if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
                return read_vector(series.to_numpy(), self.describe(position))
            if series.dtype.name == "category":
                return read_categorical(series.array)
        return read_series(self.source.get_column(self.names[position]), self.describe(position))

    @cached_property
    def _library(self) -> nw.Implementation:
        library: nw.Implementation = self.source.implementation
        return library

    def cells(self) -> Callable[[int], list[Any]]:
        """Return what lists a named column's cells as Python objects, which suits a few rows.

        It gives none for a column whose values Python may be unable to hold, such as dates beyond the year 9999.
        """
        source, names = self.source, self.names or ()
        if isinstance(source, np.ndarray):
            return lambda position: list(source[str(names[position])])
        native = source.to_native()
        if self._library.is_pandas():
            try:
                listed: list[list[Any]] = native.to_numpy(object).T.tolist()
            except (OverflowError, ValueError, NotImplementedError):
                return lambda position: []
            return listed.__getitem__

        def of_column(position: int) -> list[Any]:
            series = native.to_series(position) if self._library.is_polars() else source.get_column(names[position])
            return [] if (dtype := series.dtype).is_temporal() or dtype.is_nested() else list(series.to_list())

        return of_column


def as_array(values: Any) -> Array:
    """Return an array-like as an array, leaving a GPU's where it is."""
    values = borrow(values)
    if is_device_array(values):
        return values
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "mM":
            return np.where(values.mask, np.array("NaT", values.dtype), values.data)
        fits_floats = values.dtype.kind in "biuf" and not has_wide_integers(values.compressed())
        return np.ma.filled(values.astype(np.float64 if fits_floats else object), np.nan)
    array = np.asarray(values)
    if not isinstance(values, list | tuple):
        return array
    # NumPy would turn the numbers of a mixed list into text, and round its integers to floats.
    may_be_rounded = array.dtype.kind == "f" and (np.isfinite(array) & (np.abs(array) >= EXACT_INTEGERS)).any()
    return np.asarray(values, object) if array.dtype.kind == "U" or may_be_rounded else array


def _as_records(X: Any) -> HostArray | None:
    """Return a structured array of rows given by name: one dict, a list of them, or a dict of columns."""
    if isinstance(X, np.ndarray):
        return X if X.dtype.names and X.ndim == 1 else None
    if isinstance(X, Mapping) and not issparse(X):
        are_columns = all(np.ndim(value) == 1 for value in X.values())
        if are_columns and len(set(map(len, X.values()))) > 1:
            raise ValueError(f"X's columns differ in length: {dict(zip(X, map(len, X.values()), strict=True))}.")
        names, rows = list(X), zip(*X.values(), strict=True) if are_columns else [tuple(X.values())]
    elif isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = list(dict.fromkeys(name for row in X for name in row))
        rows = [tuple(map(row.get, names)) for row in X]
    else:
        return None
    if other := [name for name in names if not (isinstance(name, str) and name)]:
        raise TypeError(f"A dict names its columns with text, but X has the key {other[0]!r}.")
    return np.fromiter(rows, [(name, object) for name in names]) if names else np.empty(0, [])


def read_input(X: Any) -> Input:
    """Check the shape of X."""
    if type(X) is not np.ndarray:
        if isinstance(X, Stream):
            return Input(X, X.names, *X.shape)
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Collect it first.")
        if isinstance(frame, nw.DataFrame):
            return Input(frame, tuple(frame.columns), *frame.shape)
    if (records := _as_records(X)) is not None:
        names = records.dtype.names or ()
        return Input(records, names, len(records), len(names))
    matrix = X if issparse(X) else as_array(X)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but this {type(X).__name__} has shape {matrix.shape}. "
            "Reshape your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    xp = array_namespace(matrix) if is_device_array(matrix) else np
    if not isinstance(matrix, np.ndarray) and xp.isdtype(matrix.dtype, "complex floating"):
        raise ValueError("Complex data not supported: X holds complex numbers.")
    return Input(_canonical(matrix) if issparse(matrix) else matrix, None, *matrix.shape)


def _canonical(sparse: Any) -> Any:
    """Return CSR in which a row's columns ascend. Kernels trust its indices, so they are checked."""
    if sparse.format in ("csr", "csc"):
        sparse = type(sparse)(sparse)  # shares the arrays; the check may rebind them
        sparse.check_format(full_check=True)
    rows = sparse.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows
