import numpy as np
from sklearn.metrics import r2_score

from gputrees import GradientBoostingRegressor


def model(device, **parameters):
    return GradientBoostingRegressor(categorical_features=[0], device=device, **parameters)


def test_one_split_separates_any_subset(device):
    X = np.repeat(np.arange(12.0), 5)[:, None]
    y = np.isin(X[:, 0], [0, 3, 4, 9]) * 1.0
    np.testing.assert_allclose(
        model(device, n_estimators=1, max_depth=1, learning_rate=1).fit(X, y).predict(X), y, atol=1e-6
    )


def test_hundreds_of_levels_are_learned(device):
    X = np.repeat(np.arange(300), 30)[:, None]
    assert r2_score(X[:, 0] % 2, model(device, n_estimators=40).fit(X, X[:, 0] % 2).predict(X)) > 0.95


def test_thousands_of_meaningless_levels_do_little_harm():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 7000, 40_000), rng.normal(size=40_000)])
    y = X[:, 1] + rng.normal(size=len(X))
    assert model("cpu").fit(X[:30_000], y[:30_000]).score(X[30_000:], y[30_000:]) > 0.47  # 0.5 is the most possible


def test_missing_is_a_category_and_unseen_ones_join_it(device):
    X = np.repeat([1, 2, np.nan], [50, 30, 20])[:, None]
    fitted = model(device, n_estimators=1, learning_rate=1).fit(X, np.isnan(X[:, 0]))
    np.testing.assert_allclose(fitted.predict([[1], [2], [np.nan], [7], [-3]]), [0, 0, 1, 1, 1], atol=1e-6)


def test_a_first_missing_value_follows_the_larger_child(device):
    for sizes in ([70, 30], [30, 70]):
        X = np.repeat([1.0, 2.0], sizes)[:, None]
        for categorical in ([0], None):
            fitted = model(device, n_estimators=1).set_params(categorical_features=categorical).fit(X, X[:, 0])
            assert fitted.predict([[np.nan]]) == fitted.predict([[np.median(X)]])
