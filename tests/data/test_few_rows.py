"""A few rows are read cell by cell, and must mean what they do among many."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gputrees import DecisionTreeRegressor
from gputrees.data.inputs import read_input
from gputrees.data.schema import MOST_FEW_ROWS, learn_schema
from gputrees_backends.cpu.backend import CpuBackend

CELLS = {
    "single": pd.array([0.1, np.nan, np.inf, -0.0], "float32"),
    "nullable": pd.array([1, None, 3, 2**53 + 1], "Int64"),
    "wide": 2**60 + np.arange(4),
    "flag": pd.array([True, False, None, True], "boolean"),
    "text": ["caf\u00e9", "cafe\u0301", None, "new"],
    "coded": pd.Categorical([10, 30, None, 40], [40, 30, 20, 10]),
    "day": pd.to_datetime(["2020-01-01", None, "1969-05-05", "2031-01-01"]),
    "empty": [np.nan] * 4,
}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, lambda frame: frame.to_dict("records")])
def test_a_row_alone_is_read_as_in_a_batch(convert):
    frame = pd.concat([pd.DataFrame(CELLS)] * MOST_FEW_ROWS, ignore_index=True)
    schema, _ = learn_schema(read_input(frame[:3]), None, None)

    def read(rows):
        table = schema.read(read_input(convert(rows[rows.columns[::-1]])), "the test")
        return table.read(CpuBackend(), slice(None), slice(None))

    np.testing.assert_array_equal(np.concatenate([read(frame[at : at + 1]) for at in range(4)]), read(frame)[:4])
    np.testing.assert_array_equal(read(frame[:4]), read(frame)[:4])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_dates_that_python_cannot_hold_do_no_harm(convert):
    last = pd.Series(np.array(["9999-12-31T23:59:59"] * 4, "M8[ms]")).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    frame = pd.DataFrame({"x": np.arange(4.0), "until": last})
    model = DecisionTreeRegressor().fit(frame, frame["x"])
    assert model.predict(convert(frame[2:3])).tolist() == [2.0]
    with pytest.raises(ValueError, match="holds dates, but held numbers"):
        model.predict(convert(frame.assign(x=last)))
