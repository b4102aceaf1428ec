"""Gives frames, arrays and lists one shape: named or numbered columns, read on demand."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from array_api_compat import array_namespace
from scipy.sparse import issparse

from gputrees.data.columns import Column, read_series, read_vector
from gputrees_backends.arrays import is_device_array, to_host
from gputrees_backends.foreign import borrow
from gputrees_backends.protocol import Array


@dataclass(frozen=True)
class Input:
    """A user's X."""

    source: Any  # a narwhals frame, a SciPy CSR matrix, or a dense one on the host or on a GPU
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
        return read_series(self.source.get_column(self.names[position]), self.describe(position))


def as_array(values: Any) -> Array:
    """Return an array-like as an array, leaving a GPU's where it is."""
    values = borrow(values)
    if is_device_array(values):
        return values
    if isinstance(values, np.ma.MaskedArray):
        numeric = values.dtype.kind in "biuf"
        return np.ma.filled(values.astype(np.float64 if numeric else object), np.nan)
    array = np.asarray(values)
    # NumPy would turn the numbers of a mixed list into text.
    return np.asarray(values, object) if array.dtype.kind == "U" and not isinstance(values, np.ndarray) else array


def read_input(X: Any) -> Input:
    """Check the shape of X."""
    if type(X) is not np.ndarray:
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Collect it first.")
        if isinstance(frame, nw.DataFrame):
            return Input(frame, tuple(frame.columns), *frame.shape)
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
