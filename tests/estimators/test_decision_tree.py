import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn import tree as reference

from gputrees import DecisionTreeClassifier, DecisionTreeRegressor
from tests.support import classes_of, messy_table


def fit_both(X, y, weights=None, device="cpu", **parameters):
    name = "Classifier" if parameters.get("criterion") in ("gini", "entropy") else "Regressor"
    ours = (DecisionTreeClassifier if name == "Classifier" else DecisionTreeRegressor)(device=device, **parameters)
    theirs = getattr(reference, f"DecisionTree{name}")(random_state=0, **parameters)
    return ours.set_params(random_state=0).fit(X, y, weights), theirs.fit(X, y, weights)


def gain_at(tree, node):
    loss = tree.impurity * tree.weighted_n_node_samples
    left, right = tree.children_left[node], tree.children_right[node]
    return 0.0 if left < 0 else loss[node] - loss[left] - loss[right]


def share_that_agrees(ours, theirs, X):
    """Walk both trees together. Where they part the rows differently, the two splits must gain the same."""
    paths = [model.decision_path(X).tocsc() for model in (ours, theirs)]
    trees = ours.tree_, theirs.tree_

    def rows(which, node):
        return np.sort(paths[which].indices[paths[which].indptr[node] : paths[which].indptr[node + 1]]).tobytes()

    rounding = 1e-9 * trees[1].impurity[0] * trees[1].weighted_n_node_samples[0]
    pairs = [(0, 0)]
    for one, other in pairs:
        assert trees[0].n_node_samples[one] == trees[1].n_node_samples[other]
        np.testing.assert_allclose(trees[0].value[one], trees[1].value[other], rtol=1e-9, atol=1e-9)
        assert gain_at(trees[0], one) == pytest.approx(gain_at(trees[1], other), rel=1e-6, abs=rounding)
        if trees[0].children_left[one] >= 0 and trees[1].children_left[other] >= 0:
            twins = {rows(1, child): child for child in (trees[1].children_left[other], trees[1].children_right[other])}
            children = trees[0].children_left[one], trees[0].children_right[one]
            pairs += [(child, twins[rows(0, child)]) for child in children if rows(0, child) in twins]
    return len(pairs) / trees[1].node_count


def table_for(criterion, outputs=1, rows=500):
    X, signal = messy_table(rows)
    y = np.column_stack([signal + output * np.nan_to_num(X[:, 5]) for output in range(outputs)])
    if criterion in ("gini", "entropy"):
        y = np.column_stack([classes_of(column, 2 + 3 * (at != 1)) for at, column in enumerate(y.T)])
    return X.astype(np.float32), (np.exp(y / 2) if criterion == "poisson" else y).squeeze()


CRITERIA = ["gini", "entropy", "squared_error", "poisson"]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("weighting", ["none", "whole", "real"])
def test_it_is_scikit_learns_tree_except_at_ties(criterion, outputs, weighting):
    X, y = table_for(criterion, outputs)
    real = np.random.default_rng(1).uniform(1, 5, len(X))
    weights = {"none": None, "whole": real.round(), "real": real}[weighting]
    assert share_that_agrees(*fit_both(X, y, weights, criterion=criterion), X) > 0.5


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 4},
        {"min_samples_leaf": 7},
        {"min_samples_leaf": 0.03},
        {"min_samples_split": 25},
        {"min_weight_fraction_leaf": 0.02},
        {"min_impurity_decrease": 0.004},
        {"max_leaf_nodes": 17},
        {"ccp_alpha": 0.008},
    ],
    ids=str,
)
def test_each_limit_means_what_it_does_in_scikit_learn(device, criterion, limit):
    X, y = table_for(criterion)
    ours, theirs = fit_both(
        X, y, np.random.default_rng(2).integers(1, 40, len(X)), device, criterion=criterion, **limit
    )
    assert share_that_agrees(ours, theirs, X) > 0.95
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())


def assert_same_pruning_path(ours, theirs, X, y):
    paths = [model.cost_complexity_pruning_path(X, y) for model in (ours, theirs)]
    # Links that tie may be listed one by one or together, so the paths are compared between their steps.
    alphas = paths[1].ccp_alphas
    probes = ((alphas[1:] + alphas[:-1]) / 2)[np.diff(alphas) > 1e-6 * alphas[1:] + 1e-12 * alphas[-1]]
    found = [path.impurities[np.searchsorted(path.ccp_alphas, [*probes, np.inf]) - 1] for path in paths]
    np.testing.assert_allclose(*found, rtol=1e-7, atol=1e-12 * found[1][-1])
    np.testing.assert_allclose(paths[0].ccp_alphas[-5:], alphas[-5:], rtol=1e-7)


@pytest.mark.parametrize(
    ("load", "parameters"),
    [
        (datasets.load_diabetes, {"min_samples_leaf": 4}),
        (datasets.load_breast_cancer, {"criterion": "entropy", "min_samples_leaf": 10}),
        (datasets.load_digits, {"criterion": "gini", "max_depth": 4}),
    ],
)
def test_the_pruning_path_is_scikit_learns(load, parameters):
    X, y = load(return_X_y=True)
    ours, theirs = fit_both(X := X.astype(np.float32), y, **parameters)
    assert_same_pruning_path(ours, theirs, X, y)
    path = ours.cost_complexity_pruning_path(X, y)
    for alpha, impurity in list(zip(path.ccp_alphas, path.impurities, strict=True))[-6:]:
        tree = ours.set_params(ccp_alpha=alpha).fit(X, y).tree_
        assert (tree.impurity * tree.weighted_n_node_samples)[tree.feature < 0].sum() / len(X) == pytest.approx(
            impurity
        )


@pytest.mark.parametrize(
    ("name", "criterion"),
    [
        ("california_housing", "squared_error"),
        ("bike_sharing", "poisson"),
        ("letter", "gini"),
        ("spambase", "entropy"),
        ("pendigits", "gini"),
    ],
)
def test_real_tables_give_scikit_learns_tree(real_table, name, criterion):
    X, y = real_table(name)
    X = X.select_dtypes("number").to_numpy(np.float32)
    assert share_that_agrees(*fit_both(X, y, criterion=criterion), X) > 0.3
    ours, theirs = fit_both(X, y, criterion=criterion, min_samples_leaf=60)
    assert share_that_agrees(ours, theirs, X) > 0.95
    assert_same_pruning_path(ours, theirs, X, y)


def test_splits_are_exact_beyond_sixteen_bits_of_values():
    X = np.random.default_rng(0).permutation(70_000)[:, None] + 0.5
    tree = DecisionTreeClassifier().fit(X, X[:, 0] > 68_123).tree_
    assert (tree.node_count, tree.threshold[0]) == (3, 68_123)


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, DecisionTreeClassifier])
def test_one_split_takes_any_subset_of_categories(device, kind):
    levels = np.random.default_rng(0).integers(0, 300, 3000)
    frame = pd.DataFrame({"level": np.char.add("level ", levels.astype(str))})
    model = kind(device=device).fit(frame, (levels % 3 == 0) * 1)
    assert model.get_n_leaves() == 2
    assert model.score(frame, levels % 3 == 0) == 1
    assert model.predict(pd.DataFrame({"level": ["unseen", None]})).tolist() == [0, 0]


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_missing_values_are_learned_or_follow_the_heavier_side(device, splitter):
    model = DecisionTreeClassifier(splitter=splitter, device=device, random_state=0)
    assert model.fit([[1.0], [np.nan], [1.0]], [0, 1, 0]).predict([[np.nan], [1], [9]]).tolist() == [1, 0, 0]
    assert model.fit([[0], [1], [1]], [0, 1, 1]).predict([[np.nan]]) == 1
    assert model.fit([[0], [1], [1]], [0, 1, 1], [5, 1, 1]).predict([[np.nan]]) == 0


def test_absolute_error_leaves_are_weighted_medians(device):
    X, y = messy_table(400)
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=4, device=device).fit(X, y, weights)
    leaves = model.apply(X)
    for leaf in np.unique(leaves):
        repeated = np.repeat(y[leaves == leaf], weights[leaves == leaf])
        assert model.tree_.value[leaf, 0, 0] == pytest.approx(np.median(repeated), rel=1e-15)
        assert model.tree_.impurity[leaf] == pytest.approx(np.abs(repeated - np.median(repeated)).mean())
    theirs = reference.DecisionTreeRegressor(criterion="absolute_error", max_depth=4).fit(X, y, weights)
    assert np.abs(model.predict(X) - y) @ weights < 1.1 * np.abs(theirs.predict(X) - y) @ weights


@pytest.mark.parametrize("class_weight", ["balanced", {0: 7.0, 2: 0.5}])
def test_class_weights_multiply_the_rows_weights(class_weight):
    X, signal = messy_table(300)
    X, y = X.astype(np.float32), np.digitize(signal, [-1, 1])
    assert share_that_agrees(*fit_both(X, y, criterion="gini", class_weight=class_weight, max_depth=3), X) == 1


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize(
    "change",
    [
        lambda y: np.r_[1e12, y[1:]],
        lambda y: y + 1e9 * (np.arange(len(y)) % 2),
        lambda y: y * 1e-9,
        lambda y: y * 1e20,
    ],
    ids=["outlier", "clusters", "tiny", "huge"],
)
def test_a_full_tree_loses_no_target(device, criterion, change):
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 3)), change(rng.uniform(0.1, 4, 200))
    np.testing.assert_array_equal(DecisionTreeRegressor(criterion=criterion, device=device).fit(X, y).predict(X), y)


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, DecisionTreeClassifier])
@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e9])
def test_light_rows_are_learned_beside_heavy_ones(device, kind, scale):
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 600, 2))
    model = kind(device=device).fit(X, (X[:, 0] > 0.5) ^ (X[:, 1] > 0.8), scale * 10 ** rng.uniform(0, 12, 600))
    assert np.mean(model.predict(X_new) == (X_new[:, 0] > 0.5) ^ (X_new[:, 1] > 0.8)) > 0.9


def test_a_tree_may_be_thousands_of_levels_deep():
    X = np.arange(3000.0)[:, None]
    y = np.arange(3000) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert model.get_depth() == 2999
    assert model.score(X, y) == 1
    assert model.decision_path(X).sum(axis=1).max() == 3000
    assert model.cost_complexity_pruning_path(X, y).impurities[-1] == pytest.approx(0.5)
    assert DecisionTreeClassifier(ccp_alpha=1e-9).fit(X, y).get_depth() == 2999


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_thousand_classes(criterion):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(1000), 4)
    X = (rng.random((1000, 5))[y] + 1e-3 * rng.random((4000, 5))).astype(np.float32)
    ours, theirs = fit_both(X, y, criterion=criterion)
    assert share_that_agrees(ours, theirs, X) > 0
    assert ours.predict_proba(X[:5]).shape == (5, 1000)
    assert ours.score(X, y) == 1
