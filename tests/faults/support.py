"""What the tests of faults share."""

from functools import partial

import pytest

import gputrees
from gputrees_backends.formulas import Floats
from tests.support import messy_table

X, SIGNAL = messy_table(300)
LABELS = (SIGNAL > 1).astype(int)
FAMILIES = {
    "tree": gputrees.DecisionTreeRegressor,
    "forest": partial(gputrees.RandomForestClassifier, 3, oob_score=True),
    "bagging": partial(gputrees.BaggingRegressor, n_estimators=3),
    "adaboost": partial(gputrees.AdaBoostClassifier, n_estimators=3),
    "boosting": partial(gputrees.GradientBoostingClassifier, n_estimators=3, max_depth=3),
}
each_family = pytest.mark.parametrize("family", FAMILIES)

DAMAGES = [
    pytest.param(lambda content: b"", id="emptied"),
    pytest.param(lambda content: content[: len(content) // 2], id="truncated"),
    pytest.param(lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:], id="one bit"),
]


def make(family, device="cpu", **parameters):
    return FAMILIES[family](random_state=0, device=device, **parameters)


def halve(index: int, values: Floats) -> None:
    values[index] = values[index] / 2.0
