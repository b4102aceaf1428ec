"""The same data gives the same model and predictions, whatever holds it."""

import datetime
from decimal import Decimal
from operator import itemgetter

import numpy as np
import pytest

from gputrees import DecisionTreeRegressor, GradientBoostingRegressor
from tests.behaviour.families import assert_same_output, assert_separates, families, first_reader, output, quality
from tests.behaviour.tables import FRAME, FRAME_Y, objects, pa, pd, pl, table_of
from tests.support import assert_same_model, messy_table

CONTAINERS = [
    pl.from_pandas(FRAME),
    pl.from_pandas(FRAME).with_columns(pl.col("city").cast(pl.Categorical)),
    pa.Table.from_pandas(FRAME),
    pa.Table.from_pandas(FRAME.astype({"city": "category"})),
    FRAME.convert_dtypes(),
    pa.Table.from_pandas(FRAME).to_pandas(types_mapper=pd.ArrowDtype),
    FRAME.astype(object),
    FRAME.to_records(index=False),
    FRAME.astype(object).to_numpy(),
    FRAME.astype({"city": pd.CategoricalDtype(["x", "Oslo", "", "Zürich", "Lima"])}),
    FRAME.astype({"when": "datetime64[ns]", "wait": "timedelta64[ms]"}),
    FRAME.assign(when=FRAME["when"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
]


@families(gpu=True)
def test_a_frame_fits_as_it_was_read(family):
    model = family.fit(FRAME, FRAME_Y)
    is_small = not family.traits.isdisjoint(["weak", "many-way"])
    assert quality(model, FRAME, FRAME_Y) > (0.3 if is_small else 0.85)
    assert is_small or set(first_reader(model).trees_.feature) == {-1, *range(8)}
    assert model.feature_names_in_.tolist() == list(FRAME)


@families()
def test_a_frames_library_and_dtypes_do_not_matter(family):
    model = family.quick_fit(FRAME, FRAME_Y)
    for same in (*CONTAINERS, FRAME.to_dict("records"), FRAME.to_dict("list")):
        if "many-way" in family.traits:  # declared levels have leaves of their own
            np.testing.assert_allclose(output(family.quick_fit(same, FRAME_Y), FRAME), output(model, FRAME))
        else:
            assert_same_model(family.quick_fit(same, FRAME_Y), model)
        assert_same_output(model, same, model, FRAME)


@families()
def test_columns_are_matched_by_name(family):
    model = family.quick_fit(FRAME, FRAME_Y)
    assert_same_output(model, FRAME.iloc[:, ::-1].assign(extra=[[1]] * 400), model, FRAME)
    with pytest.raises(ValueError, match=r"lacks columns.*\['city'\]"):
        model.predict(FRAME.drop(columns="city"))


@families("regressor", taking="estimator")
def test_members_get_records_by_name(family):
    member = GradientBoostingRegressor(n_estimators=2)
    model = family.fit(FRAME.to_dict("records"), FRAME_Y, estimator=member, n_estimators=2)
    assert_same_output(model, FRAME.iloc[:, ::-1].to_dict("records"), model, FRAME)


@families()
def test_names_need_not_be_text_but_must_differ(family):
    X, y = np.c_[np.arange(60) % 2, np.zeros(60)], np.arange(60) % 2
    for names in ([1, 0], ["a", 1], [np.nan, 1.5], pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")])):
        frame = pd.DataFrame(X, columns=names)
        assert_separates(family.quick_fit(frame, y), frame.iloc[:, ::-1], y)
    with pytest.raises(ValueError, match="'a' 2 times"):
        family.quick_fit(pd.DataFrame(X, columns=["a", "a"]), y)


@families()
def test_one_row_from_a_dict_with_gaps(family):
    model, frame = family.quick_fit(FRAME, FRAME_Y), FRAME.copy()
    row = FRAME.iloc[1].to_dict() | {"city": None, "mass [kg]": None, "count": None, "empty": "now text"}
    frame.loc[1, ["city", "mass [kg]"]] = None
    frame["count"] = frame["count"].where(frame.index != 1)
    for make in (pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, list, itemgetter(0)):
        np.testing.assert_array_equal(output(model, make([row])), output(model, frame)[1:2])


@families(gpu=True)
def test_an_arrays_layout_does_not_matter(family):
    X, signal = messy_table(100)
    X, y = X.astype(np.float16).astype(np.float64), 1 * (signal > 1)
    frozen, masked = X.copy(), np.ma.masked_invalid(X)
    frozen.flags.writeable, masked.data[masked.mask] = False, 0
    strided, backwards = np.repeat(X, 2, axis=1)[:, ::2], X[::-1].copy()[::-1]
    expected = family.quick_fit(X.copy(), y, n_estimators=2) if family.takes("n_estimators") else family.fit(X, y)
    for same in (np.asfortranarray(X), strided, backwards, frozen, masked, X.astype(">f8"), X.astype("f2"), X.tolist()):
        before = np.array(same)
        model = family.fit(same, y, **expected.get_params(deep=False))
        assert_same_model(model, expected)
        assert_same_output(model, same, expected, X)
        np.testing.assert_array_equal(np.asarray(same), before)


@families(gpu=True)
def test_an_empty_batch_gives_an_empty_result(family):
    model = family.quick_fit(FRAME, FRAME_Y)
    for X in CONTAINERS:
        assert output(model, X[:0]).shape == (0, *output(model, FRAME[:1]).shape[1:])
        assert model.predict(X[:0]).shape == (0,)


def in_pandas(array):
    return pd.arrays.ArrowExtensionArray(array)


def spellings_of_integers(low):
    whole, decimals = [low, low + 1, low + 2, None], [*(Decimal(low + step) for step in range(3)), None]
    return [
        *(objects(whole), pd.array(whole, "Int64"), pd.array(whole, "int64[pyarrow]"), pa.array(whole)),
        *(pl.Series(whole), pl.Series(whole, dtype=pl.Int128)),
        *(objects(decimals), pl.Series(decimals), pa.array(decimals), in_pandas(pa.array(decimals))),
    ]


TEXT = ["\u00e9", "b", "c", None]
DAYS = [*(datetime.date(2020, 1, day) for day in (1, 2, 3)), None]
MIDNIGHTS = pd.to_datetime(objects(DAYS))
TIMES = [datetime.time(1), datetime.time(2, 3), datetime.time(2, 3, 0, 1), None]
WAITS = [*(datetime.timedelta(seconds=count) for count in (1, 2, 3)), None]
INSTANTS = np.array([*range(1_700_000_000_123_456_789, 1_700_000_000_123_456_792), "NaT"], "M8[ns]")
PRICES = [Decimal("0.10"), Decimal("0.30"), Decimal("1.70"), None]
BANDS = pd.cut([1, 11, 21, 99], [0, 10, 20, 30])
# Each list has one column, of four different values, in many types.
SPELLINGS = {
    "text": [
        *(objects(TEXT), objects(["e\u0301", *TEXT[1:]]), pd.array(TEXT, "string[python]")),
        *(pl.Series(TEXT, dtype=pl.Enum(["c", "b", "\u00e9", "z"])), pl.Series(TEXT).cast(pl.Binary)),
        *(pa.array(TEXT, pa.large_string()), pa.array(TEXT, pa.string_view()), pa.array(TEXT, pa.binary())),
        pa.array(TEXT, pa.string_view()).dictionary_encode(null_encoding="encode"),
        pa.DictionaryArray.from_arrays([3, 1, 0, None], ["c", "b", "c", "\u00e9"]),
        in_pandas(pa.array(TEXT).dictionary_encode()),
        np.array(TEXT, np.dtypes.StringDType(na_object=None)),
    ],
    "dates": [
        *(objects(DAYS), pl.Series(DAYS), pa.array(DAYS), np.array(DAYS, "M8[D]"), pa.array(DAYS).dictionary_encode()),
        *(MIDNIGHTS.astype("M8[ns]"), MIDNIGHTS.astype("M8[us]"), MIDNIGHTS.astype("category")),
        *(MIDNIGHTS.dt.to_period("D"), MIDNIGHTS.dt.to_period("D").astype(object)),
        pl.Series(DAYS).cast(pl.Datetime("ns", "Asia/Tokyo")),
        MIDNIGHTS.dt.tz_localize("UTC").dt.tz_convert("America/Lima").astype(object),
    ],
    "times of day": [objects(TIMES), pl.Series(TIMES), pa.array(TIMES), in_pandas(pa.array(TIMES))],
    "durations": [objects(WAITS), pd.to_timedelta(WAITS), pl.Series(WAITS), pa.array(WAITS)],
    "nanoseconds": [INSTANTS, pl.Series(INSTANTS), pa.array(INSTANTS), pd.Series(INSTANTS).astype(object)],
    "decimals": [objects(PRICES), pl.Series(PRICES), pa.array(PRICES), pd.Series([0.1, 0.3, 1.7, None])],
    "numbers": [
        *(pd.arrays.SparseArray([0, 1, 2, np.nan], fill_value=0), pd.array([0, 1, 2, None], "UInt8")),
        *(pa.array([0, 1, 2, None]).dictionary_encode(), np.array([0, 1, 2, np.nan], np.longdouble)),
    ],
    "intervals": [BANDS, pd.Series(BANDS).astype(object), pd.arrays.IntervalArray(BANDS)],
    "mixed": [objects([1, "a", 2.5, None]), objects([1.0, "a", Decimal("2.5"), pd.NA])],
    "from 2**53": spellings_of_integers(2**53),
    "from -2**62": spellings_of_integers(-(2**62)),
    "unsigned": [np.arange(2**64 - 5, 2**64 - 1, dtype=np.uint64), objects(range(2**64 - 5, 2**64 - 1))],
}


@pytest.mark.parametrize("columns", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("categorical", [None, [0]])
def test_a_value_is_the_same_in_any_type(columns, categorical):
    """Every family reads through one schema, so the tree stands for all."""
    y, tables = np.tile(np.arange(4.0), 5), [table_of(column, 5) for column in columns]
    first = DecisionTreeRegressor(categorical_features=categorical).fit(tables[0], y)
    for X in tables:
        np.testing.assert_array_equal(first.predict(X), y)
        model = DecisionTreeRegressor(categorical_features=categorical).fit(X, y)
        np.testing.assert_array_equal(model.predict(tables[0]), y)
        assert model.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Categorical, pl.Date, pl.Boolean, pl.Decimal(4, 2)], ids=str)
def test_a_column_of_nulls_is_missing_in_any_type(dtype):
    nulls, y = pl.DataFrame({"c": pl.Series([None] * 2, dtype=dtype)}), [0.0, 1.0]
    model = DecisionTreeRegressor().fit(pd.DataFrame({"c": ["a", None]}), y)
    for X in (nulls, nulls.to_arrow(), nulls.to_pandas(), nulls.to_pandas(use_pyarrow_extension_array=True)):
        assert model.predict(X).tolist() == [1, 1]
        assert DecisionTreeRegressor().fit(X, y).predict(X).tolist() == [0.5, 0.5]
