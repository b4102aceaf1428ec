"""Models that must not depend on how the rows are spread."""

from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.base import clone

import gputrees as gt
from tests.support import assert_same_model, classes_of, messy_table

MATRIX, SIGNAL = messy_table(900)
# One part has a class and a category to itself, and another is empty.
CUTS = [0, 40, 40, 41, 500, 900]
FRAME = (
    pd.DataFrame(MATRIX).add_prefix("x").assign(when=pd.Timestamp("2024") + pd.to_timedelta(np.arange(900) % 50, "ns"))
)
FRAME["x4"] = FRAME["x4"].map(lambda level: f"level {level}", na_action="ignore").where(FRAME.index >= 10, "rare")
LABELS = np.where(np.arange(900) < 12, "rare", np.array(["a", "b"])[classes_of(SIGNAL, 2)])
WEIGHTS = np.where(np.arange(900) < 41, 0, np.arange(900) % 4 / 2)
FEW = {"n_estimators": 3, "max_depth": 4, "min_samples_leaf": 3}
REGRESSOR = gt.GradientBoostingRegressor

# A model, y, and what else `fit` takes.
CASES = {
    "classes": (gt.GradientBoostingClassifier(subsample=0.7, class_weight="balanced", max_bins=20, **FEW), LABELS, {}),
    "median": (REGRESSOR(loss="absolute_error", early_stopping=True, **FEW), SIGNAL, {"sample_weight": WEIGHTS}),
    "forest": (gt.RandomForestClassifier(2, max_depth=6, oob_score=True), LABELS, {}),
    "auto": (REGRESSOR(learning_rate=0.9, max_depth=2), SIGNAL, {}),
    "huber": (REGRESSOR(loss="huber", monotonic_cst={"x0": 1}, max_leaf_nodes=6, **FEW), SIGNAL, {}),
    "quantiles": (REGRESSOR(loss="quantile", quantile=[0.1, 0.6], subsample=0.5, **FEW), SIGNAL, {}),
    "offset": (
        REGRESSOR(loss="poisson", interaction_cst=[["x0", "x1"]], subsample=0.8, **FEW),
        np.exp(SIGNAL),
        {"offset": MATRIX[:, 2]},
    ),
    "extra trees": (gt.ExtraTreesRegressor(5, categorical_features=["x3"]), SIGNAL, {"sample_weight": WEIGHTS}),
    "tree": (gt.DecisionTreeRegressor(), SIGNAL, {}),
    "adaboost": (gt.AdaBoostClassifier(n_estimators=5), LABELS, {}),
}
ON_GPUS = ["classes", "median", "forest"]


def parts_of(table):
    return [table[start:stop] for start, stop in pairwise(CUTS)]


def made(name, **parameters):
    return clone(CASES[name][0]).set_params(**{"random_state": 0, "device": "cpu"} | parameters)


def assert_as_in_memory(name, model):
    expected = made(name).fit(FRAME, CASES[name][1], **CASES[name][2])
    assert model.schema_ == expected.schema_
    assert_same_model(model, expected)
    for attribute in ("validation_score_", "train_score_", "fold_scores_", "oob_score_", "estimator_weights_"):
        np.testing.assert_array_equal(getattr(model, attribute, None), getattr(expected, attribute, None))
