"""The tables that benchmarks use: synthetic ones of any shape, and real ones from the folder GPUTREES_DATA."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.model_selection import train_test_split

KINDS = "normal", "few", "skewed", "categorical", "mixed"
CONTAINERS = "array", "pandas", "polars"
# ROWSxCOLUMNS has two classes; ROWSxCOLUMNSx7 has seven; ROWSxCOLUMNSx0 is a regression. A kind of column may follow.
SYNTHETIC = re.compile(rf"(\d+)x(\d+)(?:x(\d+))?(?::({'|'.join(KINDS)}))?")
REGRESSIONS = {"ames", "bike_sharing", "california_housing", "insurance_claims", "water_quality", "energy_efficiency"}
SPARSE = re.compile(r"(\d+)x(\d+)@([\d.]+)")  # two classes; the last number is the share of cells stored
HELD_OUT_ROWS = 100_000


class Split(NamedTuple):
    X: Any
    X_new: Any
    y: Any
    y_new: Any
    is_regression: bool


def is_available(name: str) -> bool:
    return bool(SYNTHETIC.fullmatch(name) or SPARSE.fullmatch(name)) or _path(name).is_file()


def load(name: str, seed: int = 0) -> Split:
    """Return a table's training and held-out rows. Text columns become categories, which the peers need."""
    if shape := SYNTHETIC.fullmatch(name):
        rows, classes = int(shape[1]), int(shape[3] or 2)
        X, y = synthetic(rows + min(rows, HELD_OUT_ROWS), int(shape[2]), classes, seed)
        X = X if shape[4] in (None, "normal") else _disguised(X, shape[4], seed)
        return Split(X[:rows], X[rows:], y[:rows], y[rows:], classes == 0)
    if shape := SPARSE.fullmatch(name):
        rows = int(shape[1])
        X, y = sparse(rows + min(rows, HELD_OUT_ROWS), int(shape[2]), float(shape[3]), seed)
        return Split(X[:rows], X[rows:], y[:rows], y[rows:], False)
    frame = read(name)
    targets = [column for column in frame if column.startswith("target")]
    frame, y = frame.drop(columns=targets), frame[targets].to_numpy().squeeze()
    frame.columns = [re.sub(r"[][<]", "_", column) for column in frame]  # which XGBoost and LightGBM refuse
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    y = y.astype(float) if name in REGRESSIONS else np.unique(y, return_inverse=True)[1]
    return Split(*train_test_split(frame, y, test_size=0.2, random_state=seed), name in REGRESSIONS)


def read(name: str) -> Any:
    import pandas as pd

    return pd.read_parquet(_path(name))


def as_numbers(split: Split, fill_missing: bool = False) -> Split:
    """Return the split as float32 arrays, with each category as its code, for libraries that take nothing else."""

    def convert(X: Any) -> Any:
        if issparse(X):
            return X
        if hasattr(X, "columns"):
            X = X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})
        array = np.ascontiguousarray(X, np.float32)
        return np.nan_to_num(array, nan=-1) if fill_missing else array

    return split._replace(X=convert(split.X), X_new=convert(split.X_new))


def held_in(split: Split, container: str | None) -> Split:
    if container in (None, "array"):
        return as_numbers(split) if container else split
    import pandas as pd

    frames = [pd.DataFrame(X).rename(columns=str) for X in split[:2]]
    if container == "polars":
        import polars as pl

        frames = [pl.from_pandas(frame) for frame in frames]
    return Split(*frames, *split[2:])


def _path(name: str) -> Path:
    return Path(os.environ.get("GPUTREES_DATA", "")) / f"{name}.parquet"


def synthetic(rows: int, columns: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal float32 features, and a noisy target of smooth effects and interactions among up to 24 of them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    used = np.ascontiguousarray(X[:, :24].T)
    signals = np.zeros((classes if classes > 2 else 1, rows), np.float32)
    for term in range(max(30, 4 * classes)):
        smooth, gate, wave = used[rng.integers(len(used), size=3)]
        height, centre, step, swing = rng.standard_normal(4, dtype=np.float32)
        signals[term % len(signals)] += height * np.tanh(smooth - centre) * (gate > step) + swing * np.sin(2 * wave) / 3
    signals = 2 * (signals - signals.mean(axis=1, keepdims=True)) / signals.std(axis=1, keepdims=True)
    if classes > 2:
        return X, np.argmax(signals + rng.gumbel(size=signals.shape), axis=0)
    noisy = signals[0] + rng.logistic(size=rows)
    return X, noisy if classes == 0 else (noisy > 0).astype(np.int64)


def _disguised(X: np.ndarray, kind: str, seed: int) -> Any:
    """Turn normal columns into others that keep their signal. "mixed" has every kind, and some missing values."""
    import pandas as pd

    rng, columns = np.random.default_rng(seed), {}
    for at, values in enumerate(X.T):
        own = rng.choice(KINDS[:-1]) if kind == "mixed" else kind
        if own == "few":
            values = np.digitize(values, np.sort(rng.standard_normal(rng.integers(1, 12)))).astype(np.float32)
        elif own == "skewed":  # mostly zero, with a long tail
            values = np.expm1(2 * np.maximum(values - rng.uniform(0, 1.5), 0))
        elif own == "categorical":
            levels = int(np.exp(rng.uniform(1, 5.5)))
            codes = rng.permutation(levels)[np.digitize(values, np.sort(rng.standard_normal(levels - 1)))]
            values = pd.Categorical.from_codes(codes, [f"level {code}" for code in range(levels)])
        elif kind == "mixed":
            values = np.where(rng.random(len(values)) < 0.05, np.nan, values)
        columns[f"x{at}"] = values
    frame = pd.DataFrame(columns)
    return frame if kind in ("categorical", "mixed") else np.ascontiguousarray(frame)


def sparse(rows: int, columns: int, density: float, seed: int) -> tuple[Any, np.ndarray]:
    """Entries in 0..1, in columns that are as unevenly used as words are, and a noisy linear target."""
    rng, count = np.random.default_rng(seed), round(rows * columns * density)
    chances = 1 / (np.arange(columns) + 100)
    places = rng.integers(rows, size=count), rng.choice(columns, count, p=chances / chances.sum())
    X = csr_matrix((rng.random(count, np.float32), places), shape=(rows, columns))
    signal = X @ (rng.standard_normal(columns) * (rng.random(columns) < 0.1))
    return X, (2 * (signal - signal.mean()) / signal.std() + rng.logistic(size=rows) > 0).astype(np.int64)
