"""Our estimators inside scikit-learn's meta-estimators, on a frame as it was read."""

import numpy as np
import pytest
import sklearn
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gputrees as gt
from tests.behaviour.tables import FRAME, FRAME_Y, pl
from tests.estimators.blending.support import blend, finest

TASKS = ["Classifier", "Regressor"]
QUICK = {"DecisionTree": {}} | {
    family: {"n_estimators": 3} for family in ("RandomForest", "ExtraTrees", "Bagging", "AdaBoost", "GradientBoosting")
}
MODELS = {
    task: [getattr(gt, family + task)(random_state=0, **own) for family, own in QUICK.items()]
    + [blend(task, "uniform")]
    for task in TASKS
}
MODELS["Classifier"] += [gt.C45Classifier(), gt.ID3Classifier()]
X, NUMBERS = FRAME[:150].set_index(np.arange(150)[::-1]), FRAME_Y[:150]
LABELS, WEIGHTS, FOLDS = np.array(["no", "yes"])[NUMBERS], 1.0 + np.arange(150) % 3, KFold(2)


def name_of(model):
    return type(model).__name__


each_model = pytest.mark.parametrize("model", MODELS["Classifier"] + MODELS["Regressor"], ids=name_of)


def target_for(model):
    return LABELS if is_classifier(model) else 1.0 * NUMBERS


def fold_scores(model, weights=None):
    y = target_for(model)
    fits = [(clone(model).fit(X.iloc[a], y[a], None if weights is None else weights[a]), b) for a, b in FOLDS.split(X)]
    return [fitted.score(X.iloc[rows], y[rows]) for fitted, rows in fits]


@pytest.mark.parametrize("table", [X, pl.from_pandas(X)], ids=["pandas", "polars"])
@pytest.mark.parametrize("task", TASKS)
def test_voting(task, table):
    members, y = [(name_of(own), own) for own in MODELS[task]], target_for(MODELS[task][0])
    vote = getattr(ensemble, f"Voting{task}")(members, **{"voting": "soft"} if task == "Classifier" else {})
    alone = [finest(clone(own).fit(X, y, WEIGHTS), X) for own in MODELS[task]]
    np.testing.assert_allclose(finest(vote.fit(table, y, sample_weight=WEIGHTS), table), np.mean(alone, axis=0))


@pytest.mark.parametrize("task", TASKS)
def test_stacking(task):
    members, y = [(name_of(own), own) for own in MODELS[task]], target_for(MODELS[task][0])
    given = {"final_estimator": getattr(gt, f"DecisionTree{task}")(max_depth=3, random_state=0), "cv": FOLDS}
    theirs = getattr(ensemble, f"Stacking{task}")(members, **given).fit(X, y)
    np.testing.assert_allclose(finest(theirs, X), finest(blend(task, "stacking", members, **given).fit(X, y), X))


@each_model
def test_a_pipeline(model):
    scaled = make_column_transformer((StandardScaler(), ["count"]), remainder="passthrough")
    pipeline, y = make_pipeline(scaled, clone(model)).set_output(transform="pandas"), target_for(model)
    pipeline.fit(X, y, **{f"{pipeline.steps[-1][0]}__sample_weight": WEIGHTS})
    table = scaled.transform(X)
    np.testing.assert_array_equal(finest(pipeline, X), finest(clone(model).fit(table, y, WEIGHTS), table))


@pytest.mark.parametrize("model", MODELS["Classifier"], ids=name_of)
def test_calibration(model):
    calibrated = CalibratedClassifierCV(model, method="isotonic", cv=FOLDS, ensemble=False).fit(X, LABELS)
    raw = clone(model).fit(X, LABELS).predict_proba(X)[:, 1]
    assert (np.diff(calibrated.predict_proba(X)[np.argsort(raw), 1]) >= 0).all()
    held_out = cross_val_predict(model, X, LABELS, cv=FOLDS, method="predict_proba")[:, 1]
    (calibrator,) = calibrated.calibrated_classifiers_[0].calibrators
    assert calibrator.predict(held_out).mean() == pytest.approx(NUMBERS.mean())


@each_model
def test_searches_and_cross_validation(model):
    y, expected, grid = target_for(model), fold_scores(model), {"n_jobs": [1]}
    assert cross_validate(model, X, y, cv=FOLDS)["test_score"].tolist() == expected
    for search in (GridSearchCV(model, grid, cv=FOLDS), RandomizedSearchCV(model, grid, n_iter=1, cv=FOLDS)):
        assert search.fit(pl.from_pandas(X), y).best_score_ == pytest.approx(np.mean(expected))
        assert search.feature_names_in_.tolist() == list(X)


@each_model
def test_weights_are_routed(model):
    with sklearn.config_context(enable_metadata_routing=True):
        asking = clone(model).set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        found = cross_validate(asking, X, target_for(model), cv=FOLDS, params={"sample_weight": WEIGHTS})
    assert found["test_score"].tolist() == fold_scores(model, WEIGHTS)
