import tracemalloc

import numpy as np
import pytest

from gputrees import GradientBoostingRegressor
from gputrees.data import schema
from gputrees.data.columns import Kind
from gputrees.data.inputs import read_input
from gputrees_backends.arrays import to_host
from tests.behaviour.tables import FRAME, pd, pl
from tests.behaviour.tables import FRAME_Y as Y
from tests.support import on_gpu


def fit(X, y, weights=None, **parameters):
    return GradientBoostingRegressor(n_estimators=8, learning_rate=0.5, **parameters).fit(X, y, weights)


def test_each_column_gets_its_kind():
    kinds = [feature.kind.name[:3] for feature in fit(FRAME, Y).schema_.features]
    assert kinds == ["NUM", "CAT", "NUM", "NUM", "DAT", "DUR", "DAT", "NUM", "EMP"]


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


def test_a_mixed_list_keeps_its_numbers():
    kinds = [feature.kind for feature in fit([[1.5, "a"], [2.5, "b"]], [0, 1]).schema_.features]
    assert kinds == [Kind.NUMBER, Kind.CATEGORY]


def test_wide_integers_have_an_origin_only_where_floats_would_merge_them():
    X = np.array([[2**60, 2**60, 1], [2**61, 2**60 + 1, 2]])
    assert [feature.origin for feature in fit(X, [0, 1]).schema_.features] == [0, 2**60, 0]


def test_wide_integers_on_a_gpu_are_separated(gpu_device):
    y = np.arange(40) % 2
    X = on_gpu(2**60 + y[:, None])
    np.testing.assert_allclose(to_host(fit(X, y, device=gpu_device).predict(X)), y, atol=0.01)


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
