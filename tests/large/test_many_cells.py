"""Needs 8 GB and a few minutes, so runs only if GPUTREES_LARGE is set."""

import os

import numpy as np
import pytest

from gputrees import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier

pytestmark = pytest.mark.skipif(not os.environ.get("GPUTREES_LARGE"), reason="GPUTREES_LARGE is not set")


@pytest.fixture(scope="module")
def table():
    """Only the cells beyond the first 2**31 tell the class, whether they are counted by row or by column."""
    rows, columns = 2_200_000, 1000
    X = np.resize(np.random.default_rng(0).integers(0, 4, 9_999_991, dtype=np.uint8), (rows, columns))
    y = (np.arange(rows) * columns >= 2**31) & (X[:, -1] > 1)
    X[:, -2] = np.arange(rows) * columns >= 2**31
    return X, y


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)], indirect=True)
@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(n_estimators=3, max_depth=2, learning_rate=1.0),
        RandomForestClassifier(2, max_features=None, oob_score=True),
        AdaBoostClassifier(n_estimators=4),
    ],
    ids=lambda model: type(model).__name__,
)
def test_more_cells_than_32_bits_can_count(table, model, device):
    X, y = table
    model.set_params(device=device, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)
    assert getattr(model, "oob_score_", 1.0) == 1.0
