import numpy as np
import pytest
from sklearn import datasets, ensemble
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_pinball_loss, mean_squared_error, mean_tweedie_deviance, r2_score

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from tests.support import assert_same_model, classes_of, messy_table

X, Y = messy_table(1200)


def test_li_hangs_boosting_tree(device):
    x, y = np.arange(1.0, 11)[:, None], [5.56, 5.7, 5.91, 6.4, 6.8, 7.05, 8.9, 8.7, 9.0, 9.05]
    model = GradientBoostingRegressor(n_estimators=6, learning_rate=1, max_depth=1, init="zero", device=device).fit(
        x, y
    )
    trees = model.trees_
    assert trees.threshold[trees.roots].tolist() == [6.5, 3.5, 6.5, 4.5, 6.5, 2.5]
    np.testing.assert_allclose(trees.value[[1, 2, 16, 17]], [6.236667, 8.9125, -0.150648, 0.037662], atol=2e-6)
    errors = [((stage - y) ** 2).sum() for stage in model.staged_predict(x)]
    np.testing.assert_allclose(errors, [1.930008, 0.800675, 0.478008, 0.305559, 0.228915, 0.172178], atol=2e-6)
    expected = np.repeat([5.63, 5.81831, 6.551644, 6.819699, 8.950162], [2, 1, 1, 2, 4])
    np.testing.assert_allclose(model.predict(x), expected, atol=2e-6)


def test_scikit_learns_documented_examples():
    X, y = datasets.make_hastie_10_2(random_state=0)
    stumps = {"n_estimators": 100, "max_depth": 1, "random_state": 0}
    assert (
        GradientBoostingClassifier(learning_rate=1.0, **stumps).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) >= 0.9
    )
    X, y = datasets.make_friedman1(1200, noise=1.0, random_state=0)
    model = GradientBoostingRegressor(learning_rate=0.1, loss="squared_error", **stumps).fit(X[:200], y[:200])
    assert mean_squared_error(y[200:], model.predict(X[200:])) <= 5.6


@pytest.mark.parametrize("name", ["ls", "reg:squarederror"])
def test_a_foreign_loss_name_gets_the_list_of_ours(name):
    with pytest.raises(ValueError, match=r"'squared_error'.*'tweedie'"):
        GradientBoostingRegressor(loss=name).fit(X, Y)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.95])
@pytest.mark.parametrize("shape", [{"max_depth": 3}, {"max_leaf_nodes": 7}], ids=str)
def test_a_leaf_is_its_rows_weighted_quantile(device, level, shape):
    weights = np.random.default_rng(0).random(len(X))
    model = GradientBoostingRegressor(
        loss="quantile", quantile=level, n_estimators=1, learning_rate=1, device=device, **shape
    )
    predicted = model.fit(X, Y, weights).predict(X)
    assert len(np.unique(predicted)) > 2
    for value in np.unique(predicted):
        rows = predicted == value
        assert value == pytest.approx(np.quantile(Y[rows], level, weights=weights[rows], method="inverted_cdf"))


def test_huber_is_scikit_learns():
    X, y = datasets.make_friedman1(401, noise=1.0, random_state=0)
    y[:20] += 100
    same = {"loss": "huber", "n_estimators": 30, "max_depth": 2, "min_samples_leaf": 15, "alpha": 0.8}
    ours, theirs = GradientBoostingRegressor(max_bins=None, **same), ensemble.GradientBoostingRegressor(**same)
    assert r2_score(theirs.fit(X, y).predict(X), ours.fit(X, y).predict(X)) > 0.99


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_one_huge_target_leaves_the_robust_losses_alone(loss):
    model = GradientBoostingRegressor(loss=loss, random_state=0).fit(X, np.r_[1e12, Y[1:]])
    assert model.score(X[1:], Y[1:]) > 0.6


def test_quantiles_never_cross_and_keep_their_order():
    model = GradientBoostingRegressor(loss="quantile", quantile=[0.6, 0.4, 0.5], n_estimators=100).fit(X, Y)
    X_new, y_new = messy_table(3000, seed=1)
    high, low, middle = model.predict(X_new).T
    assert ((low <= middle) & (middle <= high)).all()
    alone = clone(model).set_params(quantile=None, alpha=0.6).fit(X, Y).predict(X_new)
    assert mean_pinball_loss(y_new, high, alpha=0.6) < 1.02 * mean_pinball_loss(y_new, alone, alpha=0.6)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("gamma", 2)])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e20])
def test_deviances_fit_as_scikit_learns_in_any_unit(loss, power, unit):
    (X_new, signal), y = messy_table(2000, seed=1), np.exp(Y / 2)
    ours = (
        GradientBoostingRegressor(loss=loss, n_estimators=100, max_leaf_nodes=31).fit(X, y * unit).predict(X_new) / unit
    )
    theirs = ensemble.HistGradientBoostingRegressor(loss=loss).fit(X, y).predict(X_new)
    errors = [mean_tweedie_deviance(np.exp(signal / 2), each, power=power) for each in (ours, theirs)]
    assert errors[0] < 1.05 * errors[1]


def test_an_exposure_as_offset_equals_a_rate_with_weights(device):
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.1, 3, len(X))
    claims = rng.poisson(exposure * np.exp(Y / 2))
    model = GradientBoostingRegressor(loss="poisson", n_estimators=4, max_depth=3, device=device)
    rates = clone(model).fit(X, claims / exposure, exposure).predict(X)
    model.fit(X, claims, offset=np.log(exposure))
    np.testing.assert_allclose(model.predict(X, offset=np.log(exposure)), rates * exposure, rtol=1e-4)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_an_offset_is_taken_from_the_target(loss):
    model, offset = GradientBoostingRegressor(loss=loss, n_estimators=1), 1e3 * X[:, 2] + 1e6
    expected = clone(model).fit(X, Y).predict(X) + offset
    assert np.abs(model.fit(X, Y + offset, offset=offset).predict(X, offset=offset) - expected).mean() < 1e-3


def logistic(y, raw):
    xp = raw.__array_namespace__()
    share = 1 / (1 + xp.exp(-raw))
    return share - y, share * (1 - share), xp.logaddexp(xp.zeros_like(raw), raw) - y * raw


def test_a_users_loss_does_what_the_built_in_one_does(device):
    common = {"n_estimators": 3, "max_depth": 3, "device": device}
    for kind, y, loss in [
        (GradientBoostingClassifier, Y > 1, logistic),
        (GradientBoostingRegressor, 1e6 + np.column_stack([Y, -Y]), lambda y, raw: (raw - y, 1.0)),
    ]:
        own, built_in = kind(loss=loss, **common).fit(X, y), kind(max_delta_step=1e9, **common).fit(X, y)
        np.testing.assert_allclose(own.start_scores_, built_in.start_scores_, rtol=1e-10)
        np.testing.assert_allclose(own.trees_.value, built_in.trees_.value, atol=1e-4)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda y, raw: raw - y, r"must return \(gradient, hessian\)"),
        (lambda y, raw: (raw[:5], 1), "gradient that loss returns must have shape"),
        (lambda y, raw: (raw - y, -1), "hessian that loss returns must be finite and not negative"),
        (lambda y, raw: (raw * np.nan, 1), "gradient that loss returns must be finite"),
        (lambda y, raw: (raw - y, 1), "set n_estimators"),
        ("poisson", "at least 0"),
        ("gamma", "above 0"),
    ],
)
def test_a_loss_that_cannot_work_says_why(loss, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(loss=loss).fit(X, Y)


def test_the_exponential_loss_gives_probabilities():
    (X_new, signal), model = messy_table(2000, seed=1), GradientBoostingClassifier(n_estimators=60, max_depth=3)
    errors = [
        log_loss(signal > 1, model.set_params(loss=loss).fit(X, Y > 1).predict_proba(X_new))
        for loss in ("exponential", "log_loss")
    ]
    assert errors[0] < 1.1 * errors[1]
    with pytest.raises(ValueError, match="two classes"):
        model.set_params(loss="exponential").fit(X, classes_of(Y, 3))


def test_class_weights_are_sample_weights():
    model = GradientBoostingClassifier(n_estimators=3)
    assert_same_model(
        clone(model).set_params(class_weight={True: 4}).fit(X, Y > 2), model.fit(X, Y > 2, 1 + 3 * (Y > 2))
    )


def test_vector_leaves_are_the_shrunk_means_of_the_residuals(device):
    y = np.column_stack([Y, 3 * X[:, 2], X[:, 1]])
    model = GradientBoostingRegressor(
        n_estimators=3, learning_rate=0.5, max_depth=3, l2_regularization=10, device=device
    )
    before = np.tile(y.mean(axis=0), (len(y), 1))
    for stage in model.fit(X, y).staged_predict(X):
        _, leaves = np.unique((stage - before).round(9), axis=0, return_inverse=True)
        assert leaves.max() == 7
        for leaf in range(8):
            expected = 0.5 * (y - before)[leaves == leaf].sum(axis=0) / ((leaves == leaf).sum() + 10)
            np.testing.assert_allclose((stage - before)[leaves == leaf][0], expected, atol=1e-8)
        before = stage
    assert len(model.trees_) == 3


@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson"])
def test_without_vector_leaves_each_target_is_fitted_alone(loss):
    y = np.exp(np.column_stack([Y, X[:, 2]]) / 2)
    model = GradientBoostingRegressor(loss=loss, n_estimators=4, vector_leaves=False)
    np.testing.assert_allclose(model.fit(X, y).predict(X).T, [model.fit(X, own).predict(X) for own in y.T])
