"""Small fitted models of every kind, and all that can be asked of one."""

from dataclasses import is_dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

import gputrees as gt
from tests.hough.scenes import scene
from tests.support import classes_of, messy_table

MATRIX, SIGNAL = messy_table(80, levels=9)
X = pd.DataFrame(
    {
        "size": MATRIX[:, 0],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(MATRIX[:, 1], "D"),
        "shift": MATRIX[:, 2],
        "colour": pd.Series(MATRIX[:, 3]).map(dict(enumerate(["red", "green", "bleu ciel", "ÿellow"]))),
        "shop": pd.Categorical(MATRIX[:, 4]),
        "unknown": np.nan,
    }
)
LABELS = np.array(["high", "low", "middle"], object)[classes_of(SIGNAL, 3)]
FLAGS, TWO_VALUES = classes_of(SIGNAL, 2) == 1, np.c_[SIGNAL, MATRIX[:, 2]]
WEIGHTS = {"sample_weight": np.arange(80) % 4 / 2}
BOOSTED = gt.GradientBoostingClassifier(n_estimators=2, max_depth=2)
PICTURE = scene((30, 40), [[5, 10, 12, 15]]) / 50
SMALL = {"n_estimators": 3, "max_depth": 3}
VOTERS = {"estimators": [("boosted", BOOSTED), ("gone", "drop"), gt.DecisionTreeClassifier(max_depth=2)], "cv": 2}
TREES = {"estimators": [gt.DecisionTreeRegressor(max_depth=depth) for depth in (1, 3)], "cv": 2}
FINAL = {"method": "stacking", "final_estimator": gt.DecisionTreeClassifier(max_depth=3), "passthrough": True}

# Each has a class, its parameters, y, and what else `fit` takes.
RECIPES = {
    "tree-values": (gt.DecisionTreeRegressor, {"max_depth": 4}, TWO_VALUES, {}),
    "tree-classes": (gt.DecisionTreeClassifier, {"max_depth": 4}, np.c_[FLAGS, classes_of(SIGNAL, 3)], {}),
    "c45": (gt.C45Classifier, {"prune": False}, LABELS, WEIGHTS),
    "id3": (gt.ID3Classifier, {"max_bins": 3, "max_depth": 2}, LABELS, {}),
    "forest-values": (gt.RandomForestRegressor, SMALL | {"oob_score": True}, SIGNAL, WEIGHTS),
    "forest-classes": (gt.RandomForestClassifier, SMALL | {"oob_score": True}, LABELS, {}),
    "extra-values": (gt.ExtraTreesRegressor, SMALL | {"oob_score": True, "max_samples": 50}, TWO_VALUES, {}),
    "extra-classes": (gt.ExtraTreesClassifier, SMALL | {"class_weight": {True: 2, False: 1}}, FLAGS, {}),
    "bagged-trees": (gt.BaggingRegressor, {"n_estimators": 2, "max_features": 4, "max_samples": 20}, SIGNAL, {}),
    "bagged-boosting": (gt.BaggingClassifier, {"estimator": BOOSTED, "n_estimators": 2, "max_features": 4}, LABELS, {}),
    "adaboost-values": (gt.AdaBoostRegressor, {"n_estimators": 3}, SIGNAL, {}),
    "adaboost-classes": (gt.AdaBoostClassifier, {"n_estimators": 3}, LABELS, {}),
    "adaboost-forests": (
        gt.AdaBoostClassifier,
        {"estimator": gt.ExtraTreesClassifier(**SMALL), "n_estimators": 2},
        FLAGS,
        {},
    ),
    "boosting-vectors": (gt.GradientBoostingRegressor, SMALL, TWO_VALUES, {}),
    "boosting-quantiles": (
        gt.GradientBoostingRegressor,
        SMALL | {"loss": "quantile", "quantile": [0.8, 0.2]},
        SIGNAL,
        {},
    ),
    "boosting-classes": (gt.GradientBoostingClassifier, SMALL | {"early_stopping": True}, LABELS, {}),
    "hough": (gt.HoughForest, SMALL | {"n_patches": 200, "n_tests": 8}, [[[5, 10, 12, 15]]], {}),
    "blend-values": (gt.BlendingRegressor, TREES, SIGNAL, WEIGHTS),
    "blend-votes": (gt.BlendingClassifier, VOTERS | {"method": "uniform", "voting": "hard"}, FLAGS, {}),
    "stack-values": (gt.BlendingRegressor, TREES | {"method": "stacking"}, SIGNAL, {}),
    "stack-classes": (gt.BlendingClassifier, VOTERS | {"method": "stacking"}, LABELS, {}),
    "stack-features": (gt.BlendingClassifier, VOTERS | FINAL, FLAGS, {}),
    "ranker": (gt.GradientBoostingRanker, SMALL, classes_of(SIGNAL, 3), {"qid": np.arange(80) % 8}),
}
ON_ROWS = ["predict", "predict_proba", "decision_function", "apply", "decision_path"]
STAGED = ["staged_predict", "staged_predict_proba", "staged_decision_function"]


def fit(model, name):
    *_, y, others = RECIPES[name]
    return model.fit([PICTURE] if name == "hough" else X, y, **others)


@cache
def fitted(name):
    """It is shared, so copy it before changing it."""
    kind, parameters, *_ = RECIPES[name]
    return fit(kind(**parameters, random_state=0), name)


def train_on(model, name):
    """Add two members or rounds."""
    done = getattr(model, "n_estimators_", None) or len(model.estimators_)
    return fit(model.set_params(warm_start=True, n_estimators=done + 2), name)


def answers(model, rows=X):
    found = {name: getattr(model, name)(rows) for name in ON_ROWS if hasattr(model, name)}
    found |= {name: list(getattr(model, name)(rows)) for name in STAGED if hasattr(model, name)}
    if hasattr(model, "detect"):
        found["objects"] = model.detect(PICTURE, (1, 1.3)), model.hough_image(PICTURE)
    if hasattr(model, "trees_"):
        found["importances"] = [model.importances(kind) for kind in ("impurity", "weight", "gain", "cover")]
    if hasattr(model, "tree_"):
        found["tree"] = (
            model.tree_ if is_dataclass(model.tree_) else vars(model.tree_),
            model.get_depth(),
            model.get_n_leaves(),
        )
    if hasattr(type(model), "estimators_samples_"):
        found["samples"] = list(model.estimators_samples_)
    if hasattr(type(model), "estimators_"):
        columns = getattr(model, "estimators_features_", [slice(None)] * len(model.estimators_))
        pairs = zip(model.estimators_, columns, strict=True)
        found["members"] = [member.predict(rows.iloc[:, own]) for member, own in pairs]
    return found


def spelled(value):
    """Return what compares equal only if two values have the same types and bits throughout."""
    kind = type(value).__name__
    if sparse.issparse(value):
        return spelled(value.toarray())
    if isinstance(value, np.ndarray):
        content = spelled(value.tolist()) if value.dtype.hasobject else value.tobytes()
        return kind, value.dtype.str, value.shape, content
    if isinstance(value, np.random.RandomState):
        return spelled(value.get_state())
    if isinstance(value, dict):
        return kind, {repr(key): spelled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return kind, list(map(spelled, value))
    if isinstance(value, gt.estimators.base.TreeEstimator):
        return kind, spelled(vars(value))
    if hasattr(value, "__dataclass_fields__"):
        return kind, {name: spelled(getattr(value, name)) for name in value.__dataclass_fields__}
    return kind, repr(value)
