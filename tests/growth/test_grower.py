import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from gputrees.estimators.boosting import rows
from gputrees.growth.grower import Grower
from gputrees.growth.stored import collection
from gputrees.growth.stored.histograms import Histograms
from gputrees_backends.cpu.backend import CpuBackend
from gputrees_backends.cuda.backend import CudaBackend
from tests import oracles
from tests.support import assert_same_model, classes_of, messy_table


def one_tree(device, **parameters):
    return GradientBoostingRegressor(**{"n_estimators": 1, "learning_rate": 1.0, "device": device} | parameters)


@given(
    seed=st.integers(0, 2**32),
    l2=st.sampled_from([0.0, 3.0]),
    limits=st.fixed_dictionaries(
        {
            "max_depth": st.sampled_from([1, 3, None]),
            "max_leaf_nodes": st.sampled_from([2, 5, 11, None]),
            "min_samples_leaf": st.sampled_from([1, 6]),
            "min_samples_split": st.sampled_from([2, 25]),
        }
    ),
)
def test_a_tree_equals_the_textbooks(device, seed, l2, limits):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 9, (90, 3)).astype(float)
    y, weights = (X[:, 0] > 4) ^ (X[:, 1] > 3), rng.uniform(0.5, 2, 90)
    y = y + rng.normal(size=90)
    X[rng.random(X.shape) < 0.1] = np.nan
    start = np.average(y, weights=weights)
    expected = start + oracles.textbook_tree(X, weights * (start - y), weights, l2=l2, **limits)
    found = one_tree(device, l2_regularization=l2, **limits).fit(X, y, weights).predict(X)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("leaves", [3, 17, 100])
def test_a_leaf_budget_prunes_the_unlimited_tree_best_first(device, leaves):
    X, y = messy_table(3000)
    full = one_tree(device, max_depth=None).fit(X, y).trees_
    frontier, taken = [0], []
    for _ in range(leaves - 1):
        taken.append(max(frontier, key=lambda node: full.gain[node]))
        frontier = [*(set(frontier) - {taken[-1]}), full.left_child[taken[-1]], full.left_child[taken[-1]] + 1]
    limited = one_tree(device, max_depth=None, max_leaf_nodes=leaves).fit(X, y).trees_
    assert len(limited.value) == 2 * leaves - 1
    assert sorted(limited.value[limited.left_child < 0]) == sorted(full.value[frontier])


def test_node_records_describe_the_training_rows(device):
    X, y = messy_table(800)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = one_tree(device, max_depth=4).fit(X, y, weights)
    trees = model.trees_
    leaves = oracles.leaves_of(trees, X)[:, 0]
    is_leaf, inner = trees.left_child < 0, np.flatnonzero(trees.left_child >= 0)
    np.testing.assert_array_equal(np.bincount(leaves, minlength=len(is_leaf))[is_leaf], trees.count[is_leaf])
    np.testing.assert_allclose(np.bincount(leaves, weights, len(is_leaf))[is_leaf], trees.weight[is_leaf])
    worth, left = trees.weight * trees.value**2, trees.left_child[inner]
    np.testing.assert_allclose(trees.gain[inner], worth[left] + worth[left + 1] - worth[inner])


@pytest.mark.parametrize("max_bins", [8, 255, None])
def test_codes_and_values_send_every_row_to_the_same_leaf(device, monkeypatch, max_bins):
    """Also the rows that a tree did not sample, which fall in the gaps between its nodes' values."""
    X, y = messy_table(1500)
    X[::50, 2], X[1::50, 2] = np.inf, -np.inf
    tables, make = [], rows.constant_scores
    monkeypatch.setattr(rows, "constant_scores", lambda on, *rest: tables.append((on, make(on, *rest))) or tables[0][1])
    parameters = {"subsample": 0.2, "min_samples_leaf": 1, "max_bins": max_bins, "categorical_features": [4]}
    model = GradientBoostingRegressor(n_estimators=6, device=device, random_state=0, **parameters).fit(X, y)
    ((backend, scores),) = tables
    np.testing.assert_array_equal(model.predict(X), backend.download(scores)[0])


def test_a_threshold_is_the_midpoint_of_the_nodes_own_gap(device):
    X = np.array([[0, 0], [0, 10], [1, 1], [1, 2], [1, 3]], float)
    trees = one_tree(device).fit(X, [0, 1, 50, 50, 50]).trees_
    assert trees.threshold[trees.left_child >= 0].tolist() == [0.5, 5.0]


def test_a_binned_threshold_is_the_edge_nearest_the_middle(device):
    inner = np.linspace(1, 9, 800)
    X = np.column_stack(
        [np.r_[np.zeros(200), np.ones(800)], np.r_[np.linspace(0, 1, 100), np.linspace(9, 10, 100), inner]]
    )
    trees = one_tree(device, max_bins=50).fit(X, np.r_[np.zeros(100), np.ones(100), np.full(800, 50)]).trees_
    assert trees.threshold[1] == pytest.approx(5, abs=0.2)


def test_a_tight_histogram_budget_changes_nothing(device, monkeypatch):
    X, signal = messy_table(2000)
    model = GradientBoostingClassifier(n_estimators=2, min_samples_leaf=2, categorical_features=[4], device=device)
    roomy = GradientBoostingClassifier(**model.get_params()).fit(X, classes_of(signal, 5))
    stores, start = [], Histograms.__init__

    def start_small(self, backend, *rest):
        backend.histogram_bytes = 1
        start(self, backend, *rest)
        stores.append(self)

    monkeypatch.setattr(Histograms, "__init__", start_small)
    monkeypatch.setattr(collection, "PENDING_SHARE", 2**62)
    assert_same_model(model.fit(X, classes_of(signal, 5)), roomy)
    assert [pool.shape[0] for pool in (*stores[0].pools, stores[0].scratch)] == [2, 2, 2]


@pytest.mark.parametrize("shape", [{"max_depth": 5, "max_features": 3}, {"max_leaf_nodes": 12}], ids=str)
def test_small_groups_of_trees_and_of_nodes_change_nothing(device, shape, monkeypatch):
    X, signal = messy_table(600)
    model = GradientBoostingClassifier(n_estimators=2, categorical_features=[4], device=device, random_state=0, **shape)
    together = GradientBoostingClassifier(**model.get_params()).fit(X, y := classes_of(signal, 5), X_val=X, y_val=y)
    start = Histograms.__init__

    def start_small(self, backend, *rest):
        backend.cached_bytes, backend.batch_rows, backend.wide_teams = 1, X.size // 10, 1
        start(self, backend, *rest)

    monkeypatch.setattr(Histograms, "__init__", start_small)
    assert_same_model(model.fit(X, y, X_val=X, y_val=y), together)
    np.testing.assert_array_equal(model.validation_score_, together.validation_score_)


@pytest.mark.parametrize(
    "shape",
    [
        {"max_depth": 4, "subsample": 0.7, "max_features": 3},
        {"max_depth": 5, "min_samples_leaf": 70, "colsample_bytree": 0.6},
        {"max_leaf_nodes": 5, "num_parallel_tree": 2, "subsample": 0.7},
        {"max_depth": 3, "min_split_gain": 1e9},
    ],
    ids=str,
)
def test_padded_levels_are_planned_once_and_change_nothing(device, shape, monkeypatch):
    X, signal = messy_table(600)
    model = GradientBoostingClassifier(n_estimators=4, categorical_features=[3, 4], random_state=0, **shape)
    planned, deepen = [], Grower.deepen
    monkeypatch.setattr(Grower, "deepen", lambda *given, **named: planned.append(named) or deepen(*given, **named))
    padded = clone(model.set_params(device=device)).fit(X, y := classes_of(signal, 3), X_val=X, y_val=y)
    assert planned == [{"padded": True}]
    for backend in (CpuBackend, CudaBackend):
        monkeypatch.setattr(backend, "unread_nodes", 0)
    assert_same_model(model.fit(X, y, X_val=X, y_val=y), padded)
    np.testing.assert_array_equal(model.validation_score_, padded.validation_score_)
    assert planned[1:] == [{}] * 4 * model.num_parallel_tree


def test_subsample_is_each_rows_chance_and_changes_each_round(device):
    X, y = messy_table(10_000)
    trees = one_tree(device, n_estimators=8, max_depth=1, subsample=0.3, random_state=0).fit(X, y).trees_
    counts = trees.count[trees.roots]
    assert np.abs(counts - 3000).max() < 200
    assert len(set(counts)) > 5


def test_max_features_is_drawn_for_each_node(device):
    X = np.random.default_rng(0).normal(size=(400, 5))
    model = one_tree(device, n_estimators=150, max_depth=2, max_features=2, learning_rate=1e-6, random_state=0)
    trees = model.fit(X, X[:, 3]).trees_
    at_root, below = trees.feature[trees.roots] == 3, trees.feature[trees.left_child[trees.roots]] == 3
    assert at_root.mean() == pytest.approx(0.4, abs=0.12)
    assert (at_root == below).mean() == pytest.approx(0.52, abs=0.15)


def test_a_very_deep_tree(device):
    X = np.arange(150.0)[:, None]
    y = np.arange(150) % 2
    model = one_tree(device, max_depth=None, min_samples_leaf=1).fit(X, y)
    assert model.trees_.depth > 100
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)
