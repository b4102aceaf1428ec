import numpy as np

from gputrees import DecisionTreeClassifier
from gputrees.model.trees import ARRAYS, Nursery, join
from tests.support import classes_of, messy_table


def test_a_nursery_outgrows_its_first_estimate():
    X, signal = messy_table(300)
    trees = [DecisionTreeClassifier(max_depth=depth, categorical_features=[4]) for depth in (1, 3, 9)]
    parts = [tree.fit(X, classes_of(signal, 3)).trees_ for tree in trees]
    nursery = Nursery(3)
    for part in parts:
        for name in ARRAYS:
            nursery.extend(name, len(getattr(part, name)))[:] = getattr(part, name)
    gathered, joined = nursery.trees(), join(parts)
    for name in ARRAYS:
        np.testing.assert_array_equal(getattr(gathered, name), getattr(joined, name), strict=True)
