import pickle

import numpy as np
import pytest

from gputrees import ExtraTreesRegressor, GradientBoostingClassifier
from gputrees.data.inputs import read_input
from gputrees.model import predictor
from gputrees_backends.cpu.backend import CpuBackend
from tests import oracles
from tests.support import classes_of, messy_table


def test_scores_are_the_start_plus_each_trees_leaf_in_order(device):
    X, signal = messy_table(1500, levels=150)
    model = GradientBoostingClassifier(n_estimators=7, categorical_features=[3, 4], max_leaf_nodes=9, device=device)
    trees = model.fit(X, classes_of(signal, 3)).trees_
    new, _ = messy_table(301, seed=1, levels=170)
    new[::7, 0], new[1::7, 2], new[2::7, 2] = np.inf, -np.inf, np.nan
    by_set = np.isnan(trees.threshold)
    new[3::7, trees.feature[~by_set][0]] = trees.threshold[~by_set][0]
    table = model.schema_.read(read_input(new), "the test").read(CpuBackend(), slice(None), slice(None))
    expected = np.tile(model.start_scores_, (len(new), 1))
    for tree, leaves in enumerate(oracles.leaves_of(trees, table).T):
        expected[:, tree % 3] += trees.value[leaves]
    assert by_set.any()
    np.testing.assert_array_equal(model.decision_function(new), expected)


def test_an_empty_batch_gives_an_empty_result(device):
    X, signal = messy_table(100)
    model = GradientBoostingClassifier(n_estimators=1, device=device).fit(X, classes_of(signal, 3))
    assert (model.predict(X[:0]).shape, model.predict_proba(X[:0]).shape) == ((0,), (0, 3))


@pytest.mark.parametrize("columns", [7, 300])
def test_every_layout_of_a_forest_reaches_the_same_leaves(columns, monkeypatch):
    X, signal = messy_table(2500, levels=150)
    X = np.column_stack([X, np.zeros((len(X), columns - 7))])  # features that no tree uses are not read
    model = ExtraTreesRegressor(30, categorical_features=[3, 4], max_bins=64, random_state=0).fit(X, signal)
    table = model.schema_.read(read_input(X[:700]), "the test").read(CpuBackend(), slice(None), slice(None))
    expected, code_types = oracles.leaves_of(model.trees_, table) - model.trees_.roots, set()
    for slots in (1 << 18, 4):
        monkeypatch.setattr(predictor, "MOST_SLOTS", slots)
        monkeypatch.setattr(predictor, "NODES_PER_SLOT", 1)
        twin = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(twin.apply(X[:700]), expected)
        code_types.add(twin._predictor().code_type)
    assert len(code_types - {"int64"}) == 1 < len(code_types)
