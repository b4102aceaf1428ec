import numpy as np
import pytest

from gputrees import DecisionTreeClassifier
from tests.behaviour.families import assert_separates, families, output, score
from tests.behaviour.tables import pd, smooth_table

X, SIGNAL = smooth_table(300)
NOISY = SIGNAL + 2 * np.random.default_rng(1).normal(size=300)
Y = 1 * (NOISY > 0)
GAPPY = np.where(np.random.default_rng(2).random(X.shape) < 0.2, np.nan, X)


@families(taking="n_iter_no_change", gpu=True)
def test_early_stopping_predicts_with_the_best_round(family):
    model = family.fit(X, Y, n_estimators=200, learning_rate=0.3, n_iter_no_change=4, validation_fraction=0.3)
    best = 1 + np.argmax(model.validation_score_[1:])
    assert model.n_estimators_ == len(list(model.staged_predict(X[:1]))) == best < len(model.validation_score_) - 1


@families("classifier", taking="scoring")
def test_early_stopping_waits_out_a_level_score(family):
    y = 1 * (np.arange(300) % 10 == 0)
    stopping = {"n_estimators": 100, "learning_rate": 0.02, "n_iter_no_change": 3, "scoring": "accuracy"}
    model = family.fit(y[:, None], y, **stopping)
    assert model.validation_score_[1] == model.validation_score_[5] < 1
    assert model.score(y[:, None], y) == 1


@families(taking="oob_score", gpu=True)
def test_rows_that_are_never_out_of_bag_are_left_out(family):
    model = family.fit(X, Y, n_estimators=5, oob_score=True, bootstrap=True)
    always = np.all([np.isin(np.arange(len(X)), rows) for rows in model.estimators_samples_], axis=0)
    classifies = "classifier" in family.traits
    estimates = model.oob_decision_function_[:, 1] if classifies else model.oob_prediction_
    assert always.any()
    np.testing.assert_array_equal(np.isnan(estimates), always)
    y, estimates = Y[~always], estimates[~always]
    expected = np.mean((estimates > 0.5) == y) if classifies else 1 - np.mean((estimates - y) ** 2) / y.var()
    assert model.oob_score_ == pytest.approx(expected)


@families(taking="quantile", gpu=True)
def test_quantiles_never_cross(family):
    predicted = family.fit(X, NOISY, loss="quantile", quantile=[0.4, 0.5, 0.6]).predict(smooth_table(2000, 1)[0])
    assert (np.diff(predicted) >= 0).all()
    assert (np.diff(predicted) > 0).any(axis=0).all()


def sweeps(model, frame, name):
    """Return each of a few rows' scores as one column rises."""
    steps = np.linspace(-3, 3, 40)
    swept = frame.iloc[np.repeat(np.arange(30), len(steps))].assign(**{name: np.tile(steps, 30)})
    return score(model, swept).reshape(30, -1)


@families(taking="monotonic_cst", gpu=True)
def test_constraints_hold_on_the_named_columns_with_gaps(family):
    frame = pd.DataFrame({"free": GAPPY[:, 2], "up": GAPPY[:, 0], "kind": list("abc") * 100, "down": -GAPPY[:, 1]})
    for loss in [{}, {"loss": "quantile", "quantile": 0.8}] if family.takes("quantile") else [{}]:
        model = family.quick_fit(frame, NOISY if loss else Y, monotonic_cst={"down": -1, "up": 1}, **loss)
        rises, falls, free = (np.diff(sweeps(model, frame, name)) for name in ("up", "down", "free"))
        assert rises.min() == 0 < rises.max()
        assert falls.min() < 0 == falls.max()
        assert free.min() < 0 < free.max()
    with pytest.raises(ValueError, match="'kind'"):
        family.fit(frame, Y, monotonic_cst={"kind": 1})


@families("boosted", gpu=True)
def test_boosting_stays_finite(family):
    model = family.fit(GAPPY, Y, n_estimators=30 if family.device == "cpu" else 4, learning_rate=5)
    assert np.isfinite(output(model, GAPPY)).all()
    assert np.isfinite(model.feature_importances_).all()
    perfect = family.quick_fit(Y[:, None], Y)
    assert np.isfinite(output(perfect, Y[:, None])).all()
    assert_separates(perfect, Y[:, None], Y)


BAD_PARAMETERS = [
    ("loss", "ls", "'(log_loss|squared_error|linear)'"),
    ("criterion", "mse", "'(gini|squared_error)'"),
    ("device", "gpu", "'cuda:N'"),
    ("n_estimators", 0, "from 1"),
    ("n_estimators", 2.5, "integer"),
    ("learning_rate", float("nan"), "above 0"),
    ("max_depth", -1, "None"),
    ("max_leaf_nodes", 1, "from 2"),
    ("min_samples_leaf", 1.5, "from 1"),
    ("min_samples_split", 1, "from 2"),
    ("l2_regularization", -1, "from 0"),
    ("subsample", 0, r"\(0, 1\]"),
    ("max_features", "all", "from 1"),
    ("max_bins", 1, "from 2"),
    ("categorical_features", "city", "a list"),
    ("class_weight", "balance", "'balanced'"),
    ("n_jobs", 0, "other than 0"),
    ("random_state", "x", "RandomState"),
]
CONTRADICTIONS = [
    ({"oob_score": True, "bootstrap": False}, "oob_score.*bootstrap=True"),
    ({"quantile": 0.5, "loss": "huber"}, "quantile=0.5 needs loss='quantile'"),
    ({"monotonic_cst": [1]}, "monotonic_cst has 1 entries, but X has 3"),
]


@families()
def test_a_bad_parameter_is_named_with_its_valid_values(family):
    with pytest.raises(TypeError, match="n_estimator'"):
        family.kind(n_estimator=5)
    with pytest.raises(ValueError, match=r"(?s)'max_dept'.*Valid parameters"):
        family.kind().set_params(max_dept=5)
    cases = [({name: value}, f"{name} must be .*{valid}.*; got {value!r}") for name, value, valid in BAD_PARAMETERS]
    for parameters, message in cases + CONTRADICTIONS:
        if all(map(family.takes, parameters)):
            with pytest.raises(ValueError, match=message):
                family.fit(X, Y, **parameters)


@families("classifier", taking="estimator")
def test_a_members_bad_parameter_is_named(family):
    with pytest.raises(ValueError, match=r"criterion must be 'gini'.*got 'ginni'"):
        family.fit(X, Y, estimator=DecisionTreeClassifier(criterion="ginni"))
