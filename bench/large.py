"""Measures a fit from Parquet that is larger than its memory, and fits on Dask beside xgboost.dask. Prints Markdown."""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import gputrees
from bench import contenders, tables
from bench.measure import resident

PART_ROWS = 1_000_000


def write_parquet(path: Path, rows: int, columns: int) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    X, y = tables.synthetic(PART_ROWS, columns, 2, 0)
    schema = pa.schema([*((f"x{at}", pa.float32()) for at in range(columns)), ("target", pa.int64())])
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for part in range(rows // PART_ROWS):
            jittered = X + np.random.default_rng(part).standard_normal(X.shape, np.float32) / 10
            writer.write_table(pa.table([*jittered.T, y], schema=schema))


def fit_parquet(path: Path, shape: contenders.Shape) -> tuple[float, float]:
    started = time.perf_counter()
    contenders.make("gputrees-cpu", shape, False).fit(gputrees.Batches.from_parquet(path), "target")
    return time.perf_counter() - started, resident("VmHWM")


def from_parquet(rows: int, columns: int, shape: contenders.Shape) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        write_parquet(path := Path(folder, "table.parquet"), rows, columns)
        seconds, peak = process.submit(fit_parquet, path, shape).result()
        print(
            f"{path.stat().st_size / 1e9:.2f} GB of Parquet: {seconds:.1f} s; the process peaked at {peak / 1e9:.2f} GB"
        )


def dask_model(library: str, shape: contenders.Shape) -> Any:
    model = contenders.make(f"{library}-cpu", shape, False).set_params(random_state=0)
    if library == "gputrees":
        return model
    from xgboost.dask import DaskXGBClassifier

    return DaskXGBClassifier(**model.get_params())


def on_dask(split: tables.Split, shape: contenders.Shape, count: int) -> dict[str, tuple[float, float]]:
    """Return each library's seconds and held-out error on `count` one-thread workers."""
    import dask.array as da
    import distributed

    results = {}
    with distributed.Client(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        workers = list(client.nthreads())
        pairs = zip(np.array_split(split.X, 8), np.array_split(split.y, 8), strict=True)
        parts = [
            [da.from_delayed(client.scatter(own, [workers[at % count]]), own.shape, own.dtype) for own in pair]
            for at, pair in enumerate(pairs)
        ]
        X, y = (da.concatenate(own) for own in zip(*parts, strict=True))
        new = da.from_delayed(client.scatter(split.X_new), split.X_new.shape, split.X_new.dtype)
        for library in ("gputrees", "xgboost"):
            dask_model(library, shape._replace(rounds=2)).fit(X, y)
            started = time.perf_counter()
            model = dask_model(library, shape).fit(X, y)
            seconds = time.perf_counter() - started
            results[library] = seconds, contenders.held_out_error(model.predict_proba(new).compute(), split, shape)
    return results


def by_workers(rows: int, columns: int, shape: contenders.Shape) -> None:
    split = tables.load(f"{rows}x{columns}")
    print("| workers | library | fit, s | held-out log loss |\n|--:|---|--:|--:|")
    for count in (1, 2):
        for library, (seconds, error) in on_dask(split, shape, count).items():
            print(f"| {count} | {library} | {seconds:.1f} | {error:.5f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["parquet", "dask"])
    parser.add_argument("--rows", type=int, help="by default 30 million from Parquet, and 4 million on Dask")
    parser.add_argument("--columns", type=int, default=28)
    parser.add_argument("--rounds", type=int, default=100)
    options = parser.parse_args()
    run, rows = (from_parquet, 30_000_000) if options.kind == "parquet" else (by_workers, 4_000_000)
    run(options.rows or rows, options.columns, contenders.Shape(options.rounds))


if __name__ == "__main__":
    main()
