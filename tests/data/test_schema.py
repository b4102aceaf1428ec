import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest

from gputrees import GradientBoostingRegressor
from gputrees.data import schema
from gputrees.data.columns import Kind
from gputrees.data.inputs import read_input
from tests.support import assert_same_model, messy_table

pd, pl, pa = (pytest.importorskip(name) for name in ("pandas", "polars", "pyarrow"))


def fit(X, y, weights=None, **parameters):
    return GradientBoostingRegressor(n_estimators=8, learning_rate=0.5, **parameters).fit(X, y, weights)


def sample_frame():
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
        frame["mass [kg]"].fillna(2),
        frame["city"].isin(["Zürich", ""]) + 2 * frame["city"].isna(),
        frame["count"] > 4,
        frame["paid"].map({True: 0, False: 1, None: 2}),
        frame["when"] > pd.Timestamp("2024-01-03"),
        frame["wait"] > pd.Timedelta(30, "s"),
        frame["day"] > datetime.date(2020, 1, 9),
        frame["price"] > 5,
    ]
    return frame, np.sum([part.to_numpy(float) for part in parts], axis=0)


FRAME, Y = sample_frame()
CONTAINERS = {
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).with_columns(pl.col("city").cast(pl.Categorical)),
    "arrow": pa.Table.from_pandas,
    "arrow dictionary": lambda frame: pa.Table.from_pandas(frame.astype({"city": "category"})),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow dtypes": lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda frame: frame.astype(object),
    "object array": lambda frame: frame.astype(object).to_numpy(),
    "other category order": lambda frame: frame.astype(
        {"city": pd.CategoricalDtype(["x", "Oslo", "", "Zürich", "Lima"])}
    ),
    "other time units": lambda frame: frame.astype({"when": "datetime64[ns]", "wait": "timedelta64[ms]"}),
    "time zone": lambda frame: frame.assign(when=frame["when"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
}


def test_a_frame_fits_as_it_was_read(device):
    model = fit(FRAME, Y, device=device, min_samples_leaf=2)
    assert model.score(FRAME, Y) > 0.97
    assert set(model.trees_.feature) == {-1, *range(8)}
    assert model.feature_names_in_.tolist() == list(FRAME)
    assert [
        feature.kind.name[:3] for feature in model.schema_.features
    ] == "NUM CAT NUM NUM DAT DUR DAT NUM EMP".split()  # noqa: SIM905


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_the_container_does_not_matter(convert):
    model = fit(FRAME, Y)
    assert_same_model(fit(convert(FRAME), Y), model)
    np.testing.assert_array_equal(model.predict(convert(FRAME)), model.predict(FRAME))


def test_columns_are_matched_by_name():
    model = fit(FRAME, Y)
    np.testing.assert_array_equal(model.predict(FRAME.iloc[:, ::-1].assign(extra=[[1]] * 400)), model.predict(FRAME))
    with pytest.raises(ValueError, match=r"lacks columns.*\['city'\]"):
        model.predict(FRAME.drop(columns="city"))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_one_row_from_a_dict_with_gaps(make):
    model = fit(FRAME, Y)
    row = FRAME.iloc[1].to_dict() | {"city": None, "mass [kg]": None, "count": None, "empty": "now text"}
    frame = FRAME.copy()
    frame.loc[1, ["city", "mass [kg]"]] = None
    frame["count"] = frame["count"].where(frame.index != 1)
    assert model.predict(make([row]))[0] == model.predict(frame)[1]


def test_numeric_categories_are_matched_by_value():
    values = np.tile([10, 20, 30], 40)
    model = fit(pd.DataFrame({"size": pd.Categorical(values, [30, 10, 20])}), values == 20)
    for X in (pd.DataFrame({"size": [10, 20, 30]}), np.array([[10.0], [20.0], [30.0]]), [[10], [20], [30]]):
        np.testing.assert_allclose(model.predict(X), [0, 1, 0], atol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"count": "many"}, "'count' of X holds text, but held numbers"),
        ({"city": 5}, "'city' of X holds values such as 5, but held categories such as ''"),
        ({"when": 5}, "'when' of X holds numbers, but held dates"),
    ],
)
def test_a_column_that_changed_its_kind_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        fit(FRAME, Y).predict(FRAME.assign(**change))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_an_unreadable_column_is_named(make):
    with pytest.raises(TypeError, match="'tags'"):
        fit(make({"tags": [[1], [2]]}), [0, 1])


@pytest.mark.parametrize("chosen", [["count"], [2], np.arange(9) == 2])
def test_categorical_features(chosen):
    assert fit(FRAME, Y, categorical_features=chosen).schema_.features[2].categories == tuple(range(9))


@pytest.mark.parametrize("chosen", [["cuont"], [9], [True]])
def test_bad_categorical_features(chosen):
    with pytest.raises(ValueError, match="categorical_features"):
        fit(FRAME, Y, categorical_features=chosen)


def test_only_the_commonest_categories_are_kept(monkeypatch):
    monkeypatch.setattr(schema, "MOST_CATEGORIES", 2)
    (feature,) = fit([[letter] for letter in "abbcccdd"], np.arange(8)).schema_.features
    assert (feature.kind, feature.categories) == (Kind.CATEGORY, ("b", "c"))


def test_a_mixed_list_keeps_its_numbers():
    kinds = [feature.kind for feature in fit([[1.5, "a"], [2.5, "b"]], [0, 1]).schema_.features]
    assert kinds == [Kind.NUMBER, Kind.CATEGORY]


def test_rows_of_weight_zero_are_as_if_dropped(device):
    kept = (FRAME["city"] != "Oslo").to_numpy() & (np.arange(400) % 5 > 0)
    weighted = fit(FRAME, np.where(kept, Y, np.nan), kept, subsample=0.7, random_state=0, device=device)
    dropped = fit(FRAME[kept], Y[kept], subsample=0.7, random_state=0)
    assert_same_model(weighted, dropped)
    assert weighted.schema_ == dropped.schema_


def test_an_arrays_layout_does_not_matter(device):
    X, y = messy_table(600)
    X = X.astype(np.float16).astype(np.float64)
    frozen = X.copy()
    frozen.flags.writeable = False
    masked = np.ma.masked_invalid(X)
    masked.data[masked.mask] = 0
    expected = fit(X, y)
    strided, backwards = np.repeat(X, 2, axis=1)[:, ::2], X[::-1].copy()[::-1]
    for same in (np.asfortranarray(X), strided, backwards, frozen, masked, X.astype(">f8"), X.astype("f2"), X.tolist()):
        model = fit(same, y, device=device)
        assert_same_model(model, expected)
        np.testing.assert_array_equal(model.predict(same), expected.predict(X))


@pytest.mark.parametrize("low", [20240115, 1_700_000_000, 2**53 - 1])
def test_neighbouring_integers_are_separated(low):
    y = np.arange(100) % 2
    assert fit((low + y)[:, None], y).score((low + y)[:, None], y) > 0.99


def test_integers_that_floats_cannot_separate_are_reported():
    with pytest.warns(UserWarning, match=r"'id' of X has integers beyond 2\*\*53"):
        fit(pd.DataFrame({"id": 2**60 + np.arange(2)}), [0, 1])


WIDE_INTEGERS = {
    "pandas": lambda ids: pd.DataFrame({"id": pd.array(ids, "Int64")}),
    "pandas unsigned": lambda ids: pd.DataFrame({"id": pd.array(ids, "UInt64")}),
    "arrow dtype": lambda ids: pd.DataFrame({"id": pd.array(ids, "int64[pyarrow]")}),
    "objects": lambda ids: pd.DataFrame({"id": np.array(ids, object)}),
    "polars": lambda ids: pl.DataFrame({"id": ids}),
    "polars 128": lambda ids: pl.DataFrame({"id": pl.Series(ids, dtype=pl.Int128)}),
    "arrow": lambda ids: pa.table({"id": ids}),
}


@pytest.mark.parametrize("make", WIDE_INTEGERS.values(), ids=WIDE_INTEGERS)
@pytest.mark.parametrize("low", [2**53, 2**60 + 1])
def test_wide_integers_beside_a_null_are_exact_categories(make, low):
    ids = [low, low + 1, None]
    model = fit(make(ids * 40), [0, 1, 2] * 40, categorical_features=["id"])
    assert model.schema_.features[0].categories == (low, low + 1)
    np.testing.assert_allclose(model.predict(make(ids)), [0, 1, 2], atol=0.01)
    np.testing.assert_allclose(model.predict(make(ids[:2])), [0, 1], atol=0.01)


@pytest.mark.parametrize("make", WIDE_INTEGERS.values(), ids=WIDE_INTEGERS)
def test_wide_integers_beside_a_null_are_reported(make):
    with pytest.warns(UserWarning, match=r"'id' of X has integers beyond 2\*\*53"):
        fit(make([0, 2**53 + 1, None]), [0, 1, 2])
    fit(make([0, 2**53, None]), [0, 1, 2])
    fit(make([0, 2**53 + 1, None]), [0, 1, 2], [1, 0, 1])


def test_a_period_is_the_date_of_its_start():
    months = pd.DataFrame({"month": pd.PeriodIndex([*pd.period_range("2020-01", periods=99, freq="M"), None])})
    starts, y = months.assign(month=months["month"].dt.start_time), np.arange(100)
    expected = fit(starts, y)
    for X in (months, months.astype(object)):
        assert fit(X, y).schema_ == expected.schema_
        assert_same_model(fit(X, y), expected)
        np.testing.assert_array_equal(expected.predict(X), expected.predict(starts))


def test_rows_of_weight_zero_do_not_cost_a_copy_of_the_frame():
    frame = pd.DataFrame(np.random.default_rng(0).random((20_000, 40)))
    data, kept = read_input(frame), np.arange(1, len(frame))
    tracemalloc.start()
    try:
        _, table = schema.learn_schema(data, kept, None)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert table.row_count == len(kept)
    assert peak < frame.memory_usage().sum() / 4


@pytest.mark.parametrize(("category", "wrong"), [("1545", 1545), ("1545", 1545.0), (1545, "1545"), (0.1, "0.1")])
@pytest.mark.parametrize("other", ["UA", 7])
def test_a_label_of_the_wrong_type_is_refused_among_known_ones(category, wrong, other):
    def flights(*labels):
        return pd.DataFrame({"flight": np.array(labels, object)})

    model = fit(flights(other, category), [0, 1], categorical_features=["flight"])
    with pytest.raises(ValueError, match=f"'flight' of X holds values such as {wrong!r}.* such as {category!r}"):
        model.predict(flights(other, wrong))
    model.predict(flights(other, 99, "98", "new"))
    fit(flights(other, category, wrong), [0, 1, 2], [1, 1, 0], categorical_features=["flight"])


def test_a_list_far_down_a_text_column_is_named():
    with pytest.raises(TypeError, match="'tags'"):
        fit(pd.DataFrame({"tags": ["a"] * 399 + [["b"]]}), Y)
