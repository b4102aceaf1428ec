"""Small fits that between them launch every kernel in every variant. The compile and sanitizer checks run them."""

import numpy as np
from scipy.sparse import random_array

from gputrees import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BlendingClassifier,
    C45Classifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    HoughForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.support import classes_of, messy_table


def exercise(device):
    """Return all the predictions."""
    return _boosting(device) + _forests(device) + _losses(device) + _sparse(device) + _images(device)


def _forests(device):
    X, signal = messy_table(500, levels=100)
    weights = np.random.default_rng(0).random(len(X))
    common = {"categorical_features": [3, 4], "device": device, "random_state": 0}
    voting = RandomForestClassifier(2, oob_score=True, **common)
    several = ExtraTreesRegressor(2, criterion="poisson", max_leaf_nodes=20, **common)
    pruned = DecisionTreeRegressor(criterion="absolute_error", ccp_alpha=0.002, **common)
    return [
        voting.fit(X, classes_of(signal, 12)).predict_proba(X),
        voting.importances("oob_permutation"),
        pruned.fit(X, signal).shap_values(X[:40]),
        RandomForestRegressor(2, min_samples_leaf=2, **common).fit(X, signal).predict(X),
        several.fit(X, np.exp(np.column_stack([signal, -signal])), weights).predict(X),
        pruned.predict(X),
        C45Classifier(max_depth=2, **common)
        .fit(np.tile(X, (3, 1)), np.tile(classes_of(signal, 3), 3))
        .predict_proba(X),
    ]


def _images(device):
    image = np.random.default_rng(0).random((21, 26, 3))
    forest = HoughForest(n_estimators=2, max_depth=2, n_patches=300, n_tests=5, device=device, random_state=0)
    forest.fit([image, image[:7, :, 0]], [[[-2, 3, 11, 14], [12, 18, 16, 20]], []])
    return [forest.detect(image, (0.7, 2)), forest.hough_image(image)]


def _sparse(device):
    X = random_array((300, 40), density=0.04, random_state=0)
    y, common = X @ np.linspace(-1, 1, 40), {"n_estimators": 2, "device": device, "random_state": 0}
    fits = [
        RandomForestRegressor(max_depth=8, max_features=0.3, **common),
        GradientBoostingRegressor(min_samples_leaf=2, max_depth=3, **common),
        GradientBoostingRegressor(min_samples_leaf=2, max_depth=3, l1_regularization=0.1, **common),
    ]
    return [model.fit(X, y).predict(X) for model in fits]


def _losses(device):
    X, signal = messy_table(300)
    common = {"n_estimators": 2, "device": device, "random_state": 0}
    shape = {"max_depth": 3, "categorical_features": [3, 4], "subsample": 0.8} | common
    constrained = {"monotonic_cst": {0: 1}, "interaction_cst": [[0, 1], [0, 3]], "colsample_bytree": 0.8}
    counts, pair = np.exp(signal / 2), np.column_stack([signal, -signal])
    fits = [
        GradientBoostingRegressor(loss="huber", **constrained, **shape).fit(X, signal, X_val=X, y_val=signal),
        GradientBoostingRegressor(loss="quantile", quantile=[0.2, 0.7], max_leaf_nodes=5, **shape).fit(X, signal),
        GradientBoostingRegressor(loss="tweedie", early_stopping=True, **shape).fit(X, counts, offset=X[:, 2]),
        GradientBoostingRegressor(**shape).fit(X, pair, X_val=X, y_val=pair),
        GradientBoostingClassifier(loss="exponential", early_stopping=True, **shape).fit(X, signal > 1),
        GradientBoostingRanker(early_stopping=True, **shape).fit(X, classes_of(signal, 3), qid=np.arange(300) % 8),
        AdaBoostClassifier(**common).fit(X, classes_of(signal, 3)),
        AdaBoostRegressor(**common).fit(X, signal),
        BlendingClassifier([AdaBoostClassifier(**common)], cv=2, device=device, random_state=0).fit(X, signal > 1),
    ]
    histories = [model.validation_score_ for model in fits if hasattr(model, "validation_score_")]
    return [model.predict(X) for model in fits] + histories


def _boosting(device):
    X, signal = messy_table(700)
    many_levels, _ = messy_table(700, levels=600)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    common = {"n_estimators": 2, "device": device, "random_state": 0}
    plain = GradientBoostingRegressor(max_depth=4, **common)
    binary = GradientBoostingClassifier(categorical_features=[3, 4], max_leaf_nodes=5, subsample=0.8, **common)
    wide = GradientBoostingClassifier(categorical_features=[3, 4], max_depth=3, max_features=4, max_bins=700, **common)
    fine = GradientBoostingRegressor(max_bins=None, max_depth=2, **common)
    single = X.astype(np.float32)
    long_column = np.random.default_rng(0).normal(size=(66_000, 1))  # more values than 16 bits can code
    return [
        plain.fit(single, signal).predict(single),
        plain.fit(X, signal).predict(X),
        binary.fit(X, signal > 1, weights).predict_proba(X),
        wide.fit(many_levels, classes_of(signal, 3)).predict_proba(many_levels),
        fine.fit(X, signal).predict(X),
        fine.fit(long_column, np.sin(long_column[:, 0])).predict(long_column[:100]),
    ]
