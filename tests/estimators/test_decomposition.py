"""`bias_variance`, on cases whose answers can be worked out."""

import runpy

import numpy as np
import pytest
from scipy.stats import binom, multinomial
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import gputrees as gt
from tests.behaviour.tables import FRAME, FRAME_Y, pl, smooth_table
from tests.support import ROOT, on_gpu

X, SIGNAL = smooth_table(100)
NEW_X, NEW_SIGNAL = smooth_table(60, seed=1)


def decomposed(estimator, *tables, **options):
    found = gt.bias_variance(estimator, *tables, **{"random_state": 0} | options)
    assert found.bias + found.variance == pytest.approx(found.expected_loss, rel=1e-12, abs=0)
    return found


@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-9, 0), (1, 1e9)])
def test_a_mean_varies_by_the_targets_variance_over_the_rows(factor, shift):
    y, new = SIGNAL * factor + shift, NEW_SIGNAL * factor + shift
    found = decomposed(DummyRegressor(), X, y, NEW_X, new, n_rounds=400)
    assert found.variance / factor**2 == pytest.approx(SIGNAL.var() / len(y), rel=0.2)
    assert found.bias / factor**2 == pytest.approx(np.mean((NEW_SIGNAL - SIGNAL.mean()) ** 2), rel=0.01)


def test_an_exact_model_has_only_the_tests_error_as_bias():
    found = decomposed(LinearRegression(), X, X[:, 0], NEW_X, NEW_X[:, 0] + 3, n_rounds=3)
    assert found == pytest.approx((9, 9, 0), abs=1e-12)


def test_an_estimator_that_takes_no_weights_gets_repeats():
    """The nearer row is drawn with chance 3/4."""
    found = decomposed(KNeighborsRegressor(1), [[0], [1]], [0, 1], [[0]], [0], n_rounds=300)
    assert found == pytest.approx((1 / 4, 1 / 16, 3 / 16), abs=0.05)


def test_variance_helps_where_the_main_vote_is_wrong():
    y, strays = ["a"] * 6 + ["b"] * 3, binom.sf(4, 9, 1 / 3)
    found = decomposed(DummyClassifier(), X[:9], y, X[:4], ["a", "b", "b", "b"], n_rounds=600)
    assert found.bias == 0.75
    assert found.variance == pytest.approx((strays - 3 * strays) / 4, abs=0.02)


def test_straying_to_another_wrong_class_does_not_help():
    counts = np.array([(one, two, 10 - one - two) for one in range(11) for two in range(11 - one)])
    chances = np.bincount(counts.argmax(axis=1), multinomial.pmf(counts, 10, [0.3, 0.5, 0.2]))
    y = np.repeat([1, 2, 3], [3, 5, 2])
    found = decomposed(DummyClassifier(), X[:10], y, X[:2], [1, 99], n_rounds=600)
    assert found == pytest.approx((1 - chances[0] / 2, 1, -chances[0] / 2), abs=0.03)


def test_a_seed_decides_the_samples_and_the_copies_on_any_frame():
    forest, labels = gt.ExtraTreesClassifier(2), np.array(["no", "yes"])[FRAME_Y]
    first, same, other = (
        decomposed(forest, table[:300], labels[:300], new, labels[300:], n_rounds=3, random_state=seed)
        for table, new, seed in (
            (FRAME, FRAME[300:], 0),
            (pl.from_pandas(FRAME), FRAME.iloc[300:, ::-1], 0),
            (FRAME, FRAME[300:], 1),
        )
    )
    assert first == same != other
    assert forest.random_state is None


@pytest.mark.parametrize("loss", ["squared_error", "zero_one"])
def test_a_gpus_arrays_give_the_same_answer(loss, gpu_device):
    tables, tree = (X, 1 * (SIGNAL > 0), NEW_X, 1 * (NEW_SIGNAL > 0)), gt.DecisionTreeClassifier()
    expected = decomposed(tree, *tables, loss=loss, n_rounds=3)
    assert decomposed(tree, *map(on_gpu, tables), loss=loss, n_rounds=3) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": "mse"}, "loss must be 'squared_error', or 'zero_one'"),
        ({"loss": "zero_one"}, "needs a classifier; got DummyRegressor"),
        ({"n_rounds": 1}, "n_rounds must be an integer from 2"),
        ({"estimator": DummyRegressor}, "estimator must be an estimator"),
        ({"y_test": NEW_SIGNAL[1:]}, "In the test rows: y must have one value for each of X's 60 rows"),
        ({"X_test": NEW_X[:, 1:]}, "In the test rows: X has 2 features"),
        ({"X_test": NEW_X[:0]}, "must have rows"),
        ({"estimator": DummyClassifier(), "y": [1] * 100, "y_test": ["1"] * 60}, "none of y's"),
        (
            {"estimator": gt.GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9], n_estimators=1)},
            "one value",
        ),
    ],
)
def test_bad_input_is_named(changes, message):
    given = {"estimator": DummyRegressor(), "X": X, "y": SIGNAL, "X_test": NEW_X, "y_test": NEW_SIGNAL}
    with pytest.raises(ValueError, match=message):
        gt.bias_variance(**given | changes)


def test_in_the_example_bagging_cuts_variance_and_boosting_cuts_bias():
    found = runpy.run_path(str(ROOT / "examples" / "bias_variance.py"))["found"]
    assert found["bagged deep trees"].variance < found["deep tree"].variance / 2
    assert found["boosted stumps"].bias < found["stump"].bias / 3


def test_a_rows_copies_count_as_rows():
    class Counter(DummyRegressor):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X, np.full(len(y), len(y)))

    assert gt.bias_variance(Counter(), X, SIGNAL, NEW_X, np.full(60, 100), n_rounds=3) == (0, 0, 0)


def test_a_blend_whose_member_takes_no_weights():
    blend = gt.BlendingRegressor([KNeighborsRegressor(), LinearRegression()])
    assert gt.bias_variance(blend, X, SIGNAL, NEW_X, NEW_SIGNAL, n_rounds=3).expected_loss < NEW_SIGNAL.var() / 2
    assert gt.BaggingRegressor(blend, 2).fit(X, SIGNAL).score(NEW_X, NEW_SIGNAL) > 0.5
    assert gt.BlendingRegressor().set_params(forest__max_depth=3).get_params()["forest"].max_depth == 3
