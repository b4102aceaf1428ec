import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from gputrees.estimators.boosting import estimator

X, Y = np.arange(40.0).reshape(20, 2), np.arange(20.0) % 2
either = pytest.mark.parametrize("kind", [GradientBoostingClassifier, GradientBoostingRegressor])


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
        ((X, Y, np.ones(3)), "sample_weight must have one value"),
        ((X, Y, np.zeros(20)), "Every sample_weight is zero"),
    ],
)
def test_bad_data_is_named(kind, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kind().fit(*arguments)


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
