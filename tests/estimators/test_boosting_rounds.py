import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from tests.support import assert_same_model, classes_of, messy_table

X, Y = messy_table(400)
X_VAL, Y_VAL = messy_table(500, seed=1, levels=50)
FAST = {"learning_rate": 0.7, "max_depth": 3, "categorical_features": [3, 4], "random_state": 0}


def targets(signal, outputs):
    return signal if outputs == 1 else np.column_stack([signal, signal**2 / 3])


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("max_bins", [16, None])
def test_early_stopping_keeps_the_best_round(device, outputs, max_bins):
    y, y_val = targets(Y, outputs), targets(Y_VAL, outputs)
    model = GradientBoostingRegressor(n_estimators=99, n_iter_no_change=3, max_bins=max_bins, device=device, **FAST)
    model.fit(X, y, X_val=X_VAL, y_val=y_val)
    rounds = len(model.validation_score_) - 1
    assert model.n_estimators_ == np.argmax(model.validation_score_) == rounds - 3
    longer = clone(model).set_params(n_estimators=rounds, n_iter_no_change=None, device="cpu").fit(X, y)
    for history, rows, truth in [(model.validation_score_, X_VAL, y_val), (model.train_score_, X, y)]:
        errors = [-mean_squared_error(truth, stage) * outputs / 2 for stage in longer.staged_predict(rows)]
        np.testing.assert_allclose(history[1:], errors)
    np.testing.assert_array_equal(model.predict(X_VAL), list(longer.staged_predict(X_VAL))[-4])


@pytest.mark.parametrize("unit", [1e-9, 1e20])
def test_early_stopping_ignores_the_targets_unit(unit):
    model = GradientBoostingRegressor(n_estimators=99, early_stopping=True, **FAST)
    assert model.fit(X, Y * unit).n_estimators_ == model.fit(X, Y).n_estimators_ < 99


def test_a_scorer_sees_each_round(device):
    labels, labels_val = np.where(Y > 1, "b", "a"), np.where(Y_VAL > 1, "b", "a")
    model = GradientBoostingClassifier(n_estimators=4, scoring="roc_auc", device=device, **FAST)
    model.fit(pd.DataFrame(X), labels, X_val=pd.DataFrame(X_VAL), y_val=labels_val, sample_weight_val=np.arange(500))
    stages = model.staged_decision_function(X_VAL)
    expected = [roc_auc_score(labels_val, stage, sample_weight=np.arange(500)) for stage in stages]
    np.testing.assert_allclose(model.validation_score_, [0.5, *expected])


def test_a_held_out_share_keeps_every_class_in_the_fit():
    y = np.r_[3, classes_of(Y, 3)[1:]]
    model = GradientBoostingClassifier(n_estimators=50, early_stopping=True, validation_fraction=0.25, **FAST).fit(X, y)
    assert model.trees_.count[0] == pytest.approx(300, abs=2)
    assert model.predict(X[:1]) == 3


def test_given_rounds_are_all_fitted_on_all_the_rows():
    model = GradientBoostingRegressor(n_estimators=40, **FAST).fit(X, Y, X_val=X_VAL, y_val=-Y_VAL)
    assert model.n_estimators_ == 40
    assert set(model.trees_.count[model.trees_.roots]) == {len(X)}


def test_a_callback_can_stop_the_fit():
    seen = []
    model = GradientBoostingRegressor(n_estimators=50, **FAST)
    model.fit(X, Y, callback=lambda progress: seen.append(progress) or progress.rounds == 3)
    assert seen == [(rounds, model.train_score_[rounds], None) for rounds in (1, 2, 3)]
    assert_same_model(model, clone(model).set_params(n_estimators=3).fit(X, Y))


def test_stages_are_the_shorter_fits(device):
    model, y = (
        GradientBoostingClassifier(n_estimators=3, num_parallel_tree=2, subsample=0.7, device=device, **FAST),
        classes_of(Y, 3),
    )
    stages = zip(model.fit(X, y).staged_predict_proba(X), model.staged_predict(X), strict=True)
    for rounds, (shares, labels) in enumerate(list(stages), 1):
        np.testing.assert_array_equal(shares, model.set_params(n_estimators=rounds).fit(X, y).predict_proba(X))
        np.testing.assert_array_equal(labels, model.predict(X))


@pytest.mark.parametrize(
    ("loss", "outputs"), [("squared_error", 1), ("squared_error", 2), ("huber", 1), ("poisson", 2)]
)
def test_a_warm_start_equals_one_longer_fit(device, loss, outputs):
    y, offset = np.abs(targets(Y, outputs)), X[:, 2] / 7
    whole = GradientBoostingRegressor(loss=loss, n_estimators=5, subsample=0.8, max_features=4, device=device, **FAST)
    staged = clone(whole).set_params(n_estimators=2, warm_start=True).fit(X, y, offset=offset)
    assert_same_model(staged.set_params(n_estimators=5).fit(X, y, offset=offset), whole.fit(X, y, offset=offset))


def test_a_gpu_finds_the_cpus_rounds(gpu_device):
    model = GradientBoostingClassifier(learning_rate=0.5, max_depth=2, categorical_features=[3, 4], random_state=0)
    assert_same_model(clone(model).set_params(device=gpu_device).fit(X, Y > 1), model.fit(X, Y > 1))


def test_the_defaults_find_their_rounds_and_beat_plain_boosting():
    found = GradientBoostingClassifier(random_state=0).fit(X, Y > 1)
    plain = GradientBoostingClassifier(n_estimators=100).fit(X, Y > 1)
    assert log_loss(Y_VAL > 1, found.predict_proba(X_VAL)) < log_loss(Y_VAL > 1, plain.predict_proba(X_VAL))
    assert_same_model(found, GradientBoostingClassifier(random_state=0, **found.parameters_).fit(X, Y > 1))
    noise = np.random.default_rng(0).normal(size=len(X))
    assert GradientBoostingRegressor(random_state=0).fit(X, noise).predict(X_VAL).std() < 0.15


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"X_val": X}, "y_val must be given"),
        ({}, {"y_val": Y}, "need their X_val"),
        ({}, {"X_val": X[:, :3], "y_val": Y}, "validation rows: X has 3 features"),
        ({}, {"X_val": X, "y_val": Y, "offset": Y}, "offset_val must be given"),
        ({}, {"offset": np.full(len(X), np.nan)}, "offset must be finite"),
        ({"scoring": "r2"}, {}, "scoring needs rows"),
        ({"quantile": 0.5}, {}, "needs loss='quantile'"),
        ({"vector_leaves": True, "l1_regularization": 1}, {}, "does not work with l1_regularization"),
    ],
)
def test_contradictions_are_named(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(**parameters).fit(X, Y, **arguments)
