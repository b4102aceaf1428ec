"""scikit-learn's own tools, on a frame as it was read."""

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import PartialDependenceDisplay, partial_dependence, permutation_importance

import gputrees as gt
from tests.behaviour.tables import FRAME, FRAME_Y

MODELS = [
    gt.GradientBoostingClassifier(n_estimators=10, learning_rate=0.5),
    gt.RandomForestRegressor(n_estimators=5, random_state=0),
    gt.C45Classifier(),
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return request.param.fit(FRAME, FRAME_Y)


def test_partial_dependence_is_the_mean_prediction(model):
    predict = (lambda X: model.predict_proba(X)[:, 1]) if hasattr(model, "classes_") else model.predict
    grids = {"mass [kg]": [-1.0, 1.0], "city": ["Oslo", "Zürich"], "when": pd.date_range("2024-01-02", periods=3)}
    for name, grid in grids.items():
        found = partial_dependence(model, FRAME, [name], custom_values={name: grid})
        np.testing.assert_allclose(found.average[0], [predict(FRAME.assign(**{name: own})).mean() for own in grid])


def test_the_display_draws_numbers_and_categories(model):
    rows = FRAME.dropna(subset=["mass [kg]", "city"]).astype({"count": float})
    display = PartialDependenceDisplay.from_estimator(
        model, rows, ["mass [kg]", "count", "city"], categorical_features=["city"], grid_resolution=5
    )
    assert display.pd_results[0].average[0, -1] > display.pd_results[0].average[0, 0]
    assert len(display.axes_[0, 2].patches) == 4


def test_permutation_finds_the_columns_that_matter(model):
    drops = permutation_importance(model, FRAME, FRAME_Y, n_repeats=1, random_state=0).importances_mean
    assert np.array_equal(drops[:-1] > 0, model.feature_importances_[:-1] > 0)
    assert drops[-1] == 0
