import numpy as np
import pytest
from sklearn import tree as reference
from sklearn.base import is_classifier
from sklearn.datasets import load_diabetes

from gputrees import DecisionTreeRegressor, GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor


def test_impurity_is_scikit_learns():
    X, y = load_diabetes(return_X_y=True)
    ours, theirs = (kind(max_depth=2) for kind in (DecisionTreeRegressor, reference.DecisionTreeRegressor))
    np.testing.assert_allclose(ours.fit(X, y).feature_importances_, theirs.fit(X, y).feature_importances_, rtol=1e-6)
    forest = RandomForestRegressor(5).fit(X, y)
    each = [tree.feature_importances_ for tree in forest.estimators_]
    np.testing.assert_allclose(forest.feature_importances_, np.mean(each, axis=0))


@pytest.mark.parametrize(
    "model",
    [DecisionTreeRegressor(), GradientBoostingRegressor(n_estimators=1, min_samples_leaf=1, l2_regularization=0)],
    ids=["tree", "boosting"],
)
def test_the_kinds_on_a_tree_small_enough_to_work_out(model):
    model.fit([[0, 0, 5], [0, 1, 5], [1, 0, 5], [1, 1, 5]], [0.0, 2.0, 10.0, 12.0])
    expected = {"weight": [1, 2, 0], "gain": [100, 2, 0], "cover": [4, 2, 0], "impurity": [100 / 104, 4 / 104, 0]}
    for kind, values in expected.items():
        np.testing.assert_allclose(model.importances(kind), values, rtol=1e-5, err_msg=kind)


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
@pytest.mark.parametrize("outputs", [1, 2])
def test_oob_permutation_is_the_rise_in_each_trees_error(kind, outputs):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 3))
    y = np.column_stack([3 * X[:, 0] + X[:, 1], X[:, 0]][:outputs]).squeeze()
    y = y.round() if kind is RandomForestClassifier else y
    model = kind(30, oob_score=True, min_samples_leaf=3, random_state=0).fit(X, y)

    def error(tree, X, y):
        return np.mean(tree.predict(X) != y if is_classifier(tree) else (tree.predict(X) - y) ** 2)

    rises = np.zeros((30, 3))
    for rise, tree, drawn in zip(rises, model.estimators_, model.estimators_samples_, strict=True):
        rows = np.setdiff1d(np.arange(len(X)), drawn)
        for feature in range(3):
            permuted = X[rows]
            permuted[:, feature] = rng.permutation(permuted[:, feature])
            rise[feature] = error(tree, permuted, y[rows]) - error(tree, X[rows], y[rows])
    np.testing.assert_allclose(model.importances("oob_permutation"), rises.mean(axis=0), rtol=0.05, atol=0.003)


def test_an_unavailable_kind_is_explained():
    forest = RandomForestRegressor(2).fit(*load_diabetes(return_X_y=True))
    with pytest.raises(ValueError, match="oob_score=True"):
        forest.importances("oob_permutation")
    with pytest.raises(ValueError, match=r"kind must be one of .*'cover'"):
        forest.importances("split")
