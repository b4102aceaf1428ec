"""Recognises Dask's arrays and frames, without importing Dask."""

from typing import Any


def is_dask(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")


def partitions_of(X: Any) -> list[Any]:
    """Return a delayed object for each run of whole rows."""
    if X.ndim != 2:
        raise ValueError(f"X must be a table of rows and columns, but has {X.ndim} dimensions.")
    return list(X.rechunk({1: -1}).to_delayed().ravel()) if hasattr(X, "chunks") else list(X.to_delayed())
