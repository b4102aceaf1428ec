"""Tables that several modules here share."""

import datetime
from decimal import Decimal

import numpy as np
import pytest

pd, pl, pa = (pytest.importorskip(name) for name in ("pandas", "polars", "pyarrow"))


def frame_as_read():
    """Return a frame of every kind of column, and a y of zeros and ones that depends on each but the empty one."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "mass [kg]": np.where(rng.random(400) < 0.1, np.nan, rng.normal(size=400)),
            "city": rng.choice(np.array(["Zürich", "Oslo", "Lima", "", None]), 400),
            "count": rng.integers(0, 9, 400),
            "paid": rng.choice(np.array([True, False, None]), 400),
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 400), "h"),
            "wait": pd.to_timedelta(rng.integers(0, 60, 400), "s"),
            "day": [datetime.date(2020, 1, day) for day in rng.integers(1, 28, 400)],
            "price": [Decimal(int(cents)) / 4 for cents in rng.integers(0, 40, 400)],
            "empty": [None] * 400,
        }
    )
    frame.loc[::17, "when"] = pd.NaT
    parts = [
        frame["mass [kg]"].fillna(2) > 0,
        frame["city"].isin(["Zürich", ""]) | frame["city"].isna(),
        frame["count"] > 4,
        frame["paid"].isna(),
        frame["when"] > pd.Timestamp("2024-01-03"),
        frame["wait"] > pd.Timedelta(30, "s"),
        frame["day"] > datetime.date(2020, 1, 9),
        frame["price"] > 5,
    ]
    return frame, 1 * (np.sum(parts, axis=0) > 4)


FRAME, FRAME_Y = frame_as_read()


def smooth_table(rows, seed=0):
    """Return X and a real signal."""
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    return X, 2 * X[:, 0] + np.sin(2 * X[:, 1])


def objects(values):
    return pd.Series(values, dtype=object)


def table_of(column, repeats=1):
    """Return a table, of the column's own library, in which it is "c"."""
    if isinstance(column, pl.Series):
        return pl.DataFrame({"c": pl.concat([column] * repeats, rechunk=False)})
    if isinstance(column, pa.Array):
        return pa.table({"c": pa.chunked_array([column] * repeats)})
    if isinstance(column, np.ndarray):
        return np.tile(column, repeats)[:, None]
    return pd.DataFrame({"c": pd.concat([pd.Series(column)] * repeats, ignore_index=True)})
