"""What runs where the user calls `fit` or `predict`."""

import secrets
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any

import dask
import dask.array
import distributed
import numpy as np
from sklearn.utils import check_random_state

from gputrees.distributed import workers
from gputrees.distributed.links import LostWorkerError
from gputrees.distributed.partitions import is_dask, partitions_of

POLL_SECONDS = 0.5
TABLES = "X", "X_val"
LEFT = "A worker left the cluster during the fit, so there is no new model. Fit again."


def with_rows_computed(given: dict[str, Any]) -> dict[str, Any]:
    """Compute the tables on the workers, and fetch y and the like, which are a few bytes a row.

    All are computed in one graph: after a shuffle, two would order the rows differently.
    """
    if names := [name for name, value in given.items() if isinstance(value, str)]:
        raise TypeError(f"On Dask, {names[0]} must be a column, such as frame[{given[names[0]]!r}], and not its name.")
    lazy = {name: value for name, value in given.items() if is_dask(value)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Computing mixed collections")  # of frames with arrays, which is meant
        held = dict(zip(lazy, dask.persist(*lazy.values()), strict=True))
    return given | {name: value if name in TABLES else value.compute() for name, value in held.items()}


def _client() -> Any:
    try:
        client = distributed.get_client()
    except ValueError:
        raise RuntimeError("X is a Dask collection, so start a dask.distributed.Client, or pass X.compute().") from None
    if client.scheduler.address.startswith(("tls", "wss")):
        raise RuntimeError("A cluster with TLS is not supported: the workers of a fit exchange sums unencrypted.")
    return client


def _place(client: Any, tables: list[Any]) -> tuple[list[str], list[list[Any]]]:
    """Compute the partitions. Return the workers that have them, and each one's `parts` for `fit_share`."""
    futures = [client.compute(partitions_of(table)) for table in tables]
    for future in distributed.wait(every := [future for own in futures for future in own]).done:
        if future.status != "finished":
            future.result()
    holders, loads = client.who_has(every), dict[str, list[list[Any]]]()
    for table, own in enumerate(futures):
        for number, future in enumerate(own):
            if not holders[future.key]:
                raise LostWorkerError(LEFT)
            holder = min(holders[future.key], key=lambda worker: sum(map(len, loads.get(worker, ()))))
            numbers, partitions = loads.setdefault(holder, [[] for _ in 2 * tables])[2 * table : 2 * table + 2]
            numbers.append(number)
            partitions.append(future)
    return list(loads), list(loads.values())


@contextmanager
def _linked(client: Any, team: list[str]) -> Iterator[tuple[str, list[tuple[str, int]]]]:
    """One fit runs at a time, or two might each hold a thread that the other waits for."""
    fit, turn = secrets.token_hex(8), distributed.Lock("gputrees")
    while not turn.acquire(blocking=False):  # a wait that Ctrl-C left behind would still take the lock
        time.sleep(POLL_SECONDS)
    try:
        addresses = client.run(workers.open_links, fit, team, secrets.token_bytes(32), workers=team)
        yield fit, [addresses[worker] for worker in team]
    finally:
        turn.release()
        client.run(workers.close_links, fit, workers=list(client.nthreads(team)), on_error="ignore")


def _await(client: Any, team: list[str], futures: list[Any]) -> Any:
    """Return the first worker's result, or raise the cause of the first failure."""
    pending = futures
    while pending:
        with suppress(TimeoutError, CancelledError):
            distributed.wait(pending, POLL_SECONDS, "FIRST_COMPLETED")
        for future in (future for future in futures if future.status == "error"):
            with suppress(LostWorkerError):  # the cause lies with another worker
                future.result()
        if set(team) - client.nthreads(team).keys() or any(future.cancelled() for future in futures):
            raise LostWorkerError(LEFT)
        pending = [future for future in futures if not future.done()]
    return client.gather(futures)[0]


def fit(model: Any, given: dict[str, Any]) -> Any:
    client = _client()
    present = set(client.nthreads())
    try:
        fitted = _fitted_copy(client, model, with_rows_computed(given))
    except (KeyError, OSError, CancelledError) as error:  # how Dask meets a worker's absence
        if present <= client.nthreads().keys():
            raise
        raise LostWorkerError(LEFT) from error
    learned = {name: value for name, value in vars(fitted).items() if name.endswith("_")}
    model.__dict__ = {name: value for name, value in vars(model).items() if not name.endswith("_")} | learned
    return model


def _fitted_copy(client: Any, model: Any, given: dict[str, Any]) -> Any:
    template = copy(model)
    if given.get("X_val") is not None and not is_dask(given["X_val"]):
        raise TypeError("X is a Dask collection, so X_val must be one too.")
    if not isinstance(model.random_state, int | np.integer):  # every worker must draw alike
        template.random_state = int(check_random_state(model.random_state).randint(2**32, dtype=np.int64))
    team, loads = _place(client, [given[name] for name in TABLES if given.get(name) is not None])
    about_rows = {name: value for name, value in given.items() if name not in TABLES}
    shared = client.scatter([template, Parcel(about_rows)], team, broadcast=True, hash=False)
    with _linked(client, team) as linking:
        futures = [
            client.submit(workers.fit_share, *linking, *shared, *load, workers=[worker], pure=False, retries=0)
            for worker, load in zip(team, loads, strict=True)
        ]
        try:
            return _await(client, team, futures)
        finally:
            client.cancel(futures)


class Parcel(dict[str, Any]):
    """Dask would take a plain dict apart."""


def predict(model: Any, method: str, X: Any) -> Any:
    """Return a lazy Dask array, with a chunk for each partition."""
    is_array = hasattr(X, "chunks")
    empty = getattr(model, method)(np.empty_like(X._meta, shape=(0, X.shape[1])) if is_array else X._meta)
    if isinstance(empty, list):
        raise TypeError(f"{method} of several outputs is not supported on Dask. Call it on each partition.")
    # A copy, since the user may fit the model again before asking for the result.
    frozen, partitions = dask.delayed(copy(model), traverse=False), partitions_of(X)
    heights = X.chunks[0] if is_array else [np.nan] * len(partitions)
    parts = [
        dask.array.from_delayed(
            dask.delayed(workers.predict_part)(frozen, method, part), (height, *empty.shape[1:]), meta=empty
        )
        for part, height in zip(partitions, heights, strict=True)
    ]
    return dask.array.concatenate(parts)
