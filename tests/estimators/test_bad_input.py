import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from gputrees.estimators.boosting import estimator

X, Y = np.arange(40.0).reshape(20, 2), np.arange(20.0) % 2
either = pytest.mark.parametrize("kind", [GradientBoostingClassifier, GradientBoostingRegressor])


def with_value(array, row, value):
    array = array.copy()
    array[row] = value
    return array


@either
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[:, 0], Y), r"shape \(20,\)"),
        ((X[:, :, None], Y), r"shape \(20, 2, 1\)"),
        ((X[:0], Y[:0]), "0 sample"),
        ((X[:, :0], Y), "0 feature"),
        ((X, Y[1:]), r"y must have one value for each of X's 20 rows, but has shape \(19,\)"),
        ((X, None), "y is None"),
        ((X, with_value(Y, 7, np.nan)), "y must.*row 7 .* is NaN"),
        ((X, with_value(Y, 7, np.inf)), "y must.*row 7 .* is inf"),
        ((X, with_value(Y.astype(object), 7, None)), "y must.*row 7 "),
        ((X, with_value(Y, 7, np.nan), with_value(np.ones(20), 2, 0)), "y must.*row 7 "),
        ((X, Y, np.ones(3)), "sample_weight must have one value"),
        ((X, Y, with_value(np.ones(20), 4, -1)), "sample_weight.*row 4 .* is -1"),
        ((X, Y, with_value(np.ones(20), 4, np.nan)), "sample_weight.*row 4 .* is NaN"),
        ((X, Y, np.zeros(20)), "Every sample_weight is zero"),
        ((scipy.sparse.csr_array(X), Y), "sparse"),
    ],
)
def test_bad_data_is_named(kind, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kind().fit(*arguments)


@either
@pytest.mark.parametrize(
    ("name", "value", "valid"),
    [
        ("loss", "ls", "'(log_loss|squared_error)'"),
        ("device", "gpu", "'cuda:N'"),
        ("n_estimators", 0, "from 1"),
        ("n_estimators", 2.5, "integer"),
        ("learning_rate", float("nan"), "above 0"),
        ("max_depth", -1, "None"),
        ("max_leaf_nodes", 1, "from 2"),
        ("min_samples_leaf", 1.5, "'auto'"),
        ("min_samples_split", 1, "from 2"),
        ("l2_regularization", -1, "from 0"),
        ("subsample", 0, r"\(0, 1\]"),
        ("max_features", "all", "'sqrt'"),
        ("max_bins", 1, "from 2"),
        ("categorical_features", "city", "a list"),
        ("n_jobs", 0, "other than 0"),
        ("random_state", "x", "RandomState"),
    ],
)
def test_a_bad_parameter_is_named_with_its_valid_values(kind, name, value, valid):
    with pytest.raises(ValueError, match=f"{name} must be .*{valid}.*; got {value!r}"):
        kind(**{name: value}).fit(X, Y)


def test_a_classifier_refuses_quantities_and_ids():
    with pytest.raises(ValueError, match=r"continuous.*0\.5"):
        GradientBoostingClassifier().fit(X, Y / 2)
    with pytest.raises(ValueError, match="20000 classes"):
        GradientBoostingClassifier().fit(np.zeros((20_000, 1)), np.arange(20_000))


def test_a_regressor_refuses_text():
    with pytest.raises(ValueError, match="y must hold numbers, but holds text"):
        GradientBoostingRegressor().fit(X, ["a"] * 20)


@either
def test_an_interrupted_fit_leaves_the_old_model_or_none(kind, monkeypatch):
    def interrupted(count, verbose):
        yield 0
        raise KeyboardInterrupt

    fresh, fitted = kind(), kind().fit(X, Y)
    before = fitted.predict(X)
    monkeypatch.setattr(estimator, "rounds_with_progress", interrupted)
    for model in (fresh, fitted):
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[:, :1], 5 - Y)
    np.testing.assert_array_equal(fitted.predict(X), before)
    with pytest.raises(NotFittedError):
        fresh.predict(X)
