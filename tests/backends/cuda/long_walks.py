"""Predictions from enough trees that a GPU stages the rows, with each size of code."""

import numpy as np

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestRegressor
from tests.support import classes_of, messy_table


def long_walks(device):
    """The models are fitted on the CPU."""
    X, signal = messy_table(2600)
    many_levels, _ = messy_table(2600, levels=600)
    common = {"device": "cpu", "random_state": 0}
    sets = {"categorical_features": [3, 4], "max_depth": 4} | common
    fits = [
        (GradientBoostingRegressor(n_estimators=9, max_depth=4, **common).fit(X, signal), X),
        (GradientBoostingRegressor(n_estimators=10, **sets).fit(X, signal), X),
        (
            GradientBoostingClassifier(n_estimators=9, max_bins=700, **sets).fit(many_levels, classes_of(signal, 3)),
            many_levels,
        ),
        (RandomForestRegressor(11, max_bins=None, categorical_features=[3, 4], **common).fit(X, signal), X),  # by keys
    ]
    return [
        np.asarray(getattr(model.set_params(device=device), "decision_function", model.predict)(rows))
        for model, rows in fits
    ]
