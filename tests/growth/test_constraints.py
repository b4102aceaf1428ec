import numpy as np
import pandas as pd
import pytest
from sklearn import tree as reference
from sklearn.base import clone, is_classifier

from gputrees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.support import messy_table

X, Y = messy_table(600)
FRAME = pd.DataFrame(X, columns=list("abcdefg")).astype({"d": "category", "e": "category"})[list("deabcfg")]
BOOSTING = {"n_estimators": 8, "learning_rate": 0.5}


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(**BOOSTING),
        GradientBoostingRegressor(loss="quantile", quantile=[0.3, 0.6], max_leaf_nodes=12, **BOOSTING),
        GradientBoostingRegressor(loss="huber", subsample=0.7, **BOOSTING),
        GradientBoostingClassifier(l1_regularization=0.1, **BOOSTING),
        DecisionTreeRegressor(),
        DecisionTreeRegressor(criterion="absolute_error"),
        DecisionTreeClassifier(class_weight="balanced", criterion="entropy"),
        RandomForestRegressor(3, max_features=3),
        RandomForestClassifier(3),
        ExtraTreesRegressor(3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_monotonic_constraints_hold_exactly(device, model):
    y = Y > 1 if is_classifier(model) else Y
    model = clone(model).set_params(monotonic_cst={"a": 1, "c": -1}, device=device, random_state=0).fit(FRAME, y)
    assert np.ptp(model.predict(FRAME) * 1.0) > 0
    for name, direction in model.monotonic_cst.items():
        grid = FRAME.loc[np.repeat(np.arange(100), 40)].assign(**{name: np.tile(np.linspace(-3, 3, 40), 100)})
        predicted = model.predict_proba(grid)[:, 1] if is_classifier(model) else model.predict(grid)
        rises = direction * np.diff(predicted.reshape(100, 40, -1), axis=1)
        assert rises.min() >= 0
        assert rises.max() > 0 or name == "c"


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "DecisionTreeClassifier"])
def test_a_monotonic_tree_is_scikit_learns(name):
    table, y = np.nan_to_num(X).astype(np.float32), Y > 1 if "Class" in name else Y
    same = {"monotonic_cst": [1, 1, -1, 0, 0, 0, 0], "min_samples_leaf": 25}
    ours, theirs = globals()[name](**same).fit(table, y), getattr(reference, name)(**same).fit(table, y)
    answer = "predict_proba" if "Class" in name else "predict"
    np.testing.assert_allclose(getattr(ours, answer)(table), getattr(theirs, answer)(table))


def paths(trees):
    """Return the features above each node."""
    above = [frozenset()] * len(trees.feature)
    for node, left in enumerate(trees.left_child):
        if left >= 0:
            above[left] = above[left + 1] = above[node] | {trees.feature[node]}
    return set(above)


@pytest.mark.parametrize("padding", [0, 70])
def test_only_listed_features_share_a_path(device, padding):
    groups = [[6]] * padding + [["a", "b"], ["b", 4, "d"]]
    found = paths(GradientBoostingRegressor(interaction_cst=groups, device=device, **BOOSTING).fit(FRAME, Y).trees_)
    allowed = [{2, 3}, {3, 4, 0}, {1, 5, 6}]
    assert all(any(path <= group for group in allowed) for path in found)
    assert found >= {frozenset({2, 3}), frozenset({3, 4, 0}), frozenset({1, 5})}


@pytest.mark.parametrize(("name", "most"), [("no_interactions", 1), ("pairwise", 2)])
def test_named_interaction_constraints(name, most):
    assert max(map(len, paths(GradientBoostingRegressor(interaction_cst=name, **BOOSTING).fit(X, Y).trees_))) == most


def test_each_tree_draws_its_own_columns(device):
    model = GradientBoostingRegressor(
        n_estimators=8, colsample_bytree=0.5, max_features=2, random_state=0, device=device
    )
    trees = model.fit(X, Y).trees_
    used = [frozenset(trees.part(at, at + 1).feature) - {-1} for at in range(8)]
    assert max(map(len, used)) == 3
    assert len(set(used)) > 3


def one_tree(device, **parameters):
    return GradientBoostingRegressor(n_estimators=1, learning_rate=1, device=device, **parameters).fit(X, Y)


def test_l1_shrinks_each_leafs_gradient(device):
    model = one_tree(device, l1_regularization=8, l2_regularization=2, max_depth=3)
    steps = model.predict(X) - Y.mean()
    for step in np.unique(steps):
        total = (Y - Y.mean())[steps == step].sum()
        assert step == pytest.approx(np.sign(total) * max(abs(total) - 8, 0) / ((steps == step).sum() + 2), abs=1e-5)


def test_the_limits_on_gain_hessian_and_step_are_reached_but_kept(device):
    trees = one_tree(device, min_split_gain=5).trees_
    assert 5 < trees.gain[trees.feature >= 0].min() < 8
    assert 45 <= one_tree(device, min_child_weight=45).trees_.weight.min() < 55
    for loss in ("squared_error", "absolute_error"):
        assert np.abs(one_tree(device, max_delta_step=0.3, loss=loss).trees_.value).max() == 0.3


def test_a_rounds_forest_is_averaged():
    alone, forest = one_tree("cpu"), one_tree("cpu", num_parallel_tree=4)
    assert len(forest.trees_) == 4
    np.testing.assert_allclose(forest.predict(X), alone.predict(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": [1, 0]}, "2 entries"),
        ({"monotonic_cst": {"z": 1}}, r"lists \['z'\]"),
        ({"monotonic_cst": {"a": 2}}, "-1, 0 or 1"),
        ({"monotonic_cst": {"d": 1}}, "'d', but its categories have no order"),
        ({"interaction_cst": ["a", "b"]}, "lists of features"),
    ],
)
def test_a_bad_constraint_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(**parameters).fit(FRAME, Y)
