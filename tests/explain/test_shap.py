from itertools import combinations
from math import comb

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.linear_model import Ridge

import gputrees as gt
from gputrees.data import tables
from gputrees.model.trees import starts_of
from gputrees_backends.arrays import is_device_array, to_host
from gputrees_backends.cpu.backend import CpuBackend
from tests.support import classes_of, messy_table, on_gpu

X, SIGNAL = messy_table(300, levels=6)
X = X[:, :6]
CATEGORIES = {"categorical_features": [3, 4], "random_state": 0}


def shapley(worth, count):
    """By the definition, from the worth of every set of features."""
    worths = {known: worth(set(known)) for size in range(count + 1) for known in combinations(range(count), size)}
    return [
        sum(
            (worths[tuple(sorted([*known, feature]))] - own) / count / comb(count - 1, len(known))
            for known, own in worths.items()
            if feature not in known
        )
        for feature in range(count)
    ]


def code_of(model, feature, value):
    categories = model.schema_.features[feature].categories
    return categories.index(value) + 1 if value in categories else 0


def binary_worth(model, row, covers):
    trees, left = model.trees_, model.trees_.left_child
    sets = dict(
        zip(
            np.flatnonzero(np.isnan(trees.threshold)),
            np.split(trees.set_codes, starts_of(trees.set_sizes)[1:]),
            strict=False,
        )
    )

    def mean(node, known):
        feature, child = trees.feature[node], left[node]
        if feature < 0:
            return trees.value[node]
        if feature not in known:
            return np.average([mean(child, known), mean(child + 1, known)], weights=covers[child : child + 2])
        if node in sets:
            return mean(child + (code_of(model, feature, row[feature]) not in sets[node]), known)
        goes_left = trees.missing_go_to_left[node] if np.isnan(row[feature]) else row[feature] <= trees.threshold[node]
        return mean(child + (not goes_left), known)

    return lambda known: sum(mean(root, known) for root in trees.roots)


ROWS = np.vstack([X[:3], X[np.isnan(X).sum(axis=1) > 1][:2], [[0, 1, 2, 77, 88, np.nan]]])


def test_a_trees_values_are_shapleys(device):
    model = gt.DecisionTreeRegressor(max_depth=7, device=device, **CATEGORIES).fit(X, SIGNAL, 1 + np.arange(300) % 5)
    expected = [shapley(binary_worth(model, row, model.trees_.weight), 6) for row in ROWS]
    np.testing.assert_allclose(model.shap_values(ROWS), expected, atol=1e-12)


def test_boostings_values_are_shapleys_and_its_base_is_the_training_mean(device):
    model = gt.GradientBoostingClassifier(n_estimators=3, max_depth=4, device=device, **CATEGORIES).fit(X, SIGNAL > 1)
    expected = [shapley(binary_worth(model, row, model.trees_.count), 6) for row in ROWS]
    np.testing.assert_allclose(model.shap_values(ROWS), expected, atol=1e-12)
    assert model.expected_value_ == pytest.approx(model.decision_function(X).mean(), abs=1e-12)


def many_way_worth(model, row):
    tree, starts = model.tree_, starts_of(model.tree_.vote_counts)

    def shares(node):
        node = node if tree.weight[node] else tree.parent[node]
        own = slice(starts[node], starts[node + 1])
        return np.bincount(tree.vote_slots[own], tree.votes[own], len(model.classes_))

    def mean(node, known):
        feature, children = tree.feature[node], tree.first_child[node] + np.arange(tree.n_children[node])
        if feature < 0:
            return shares(node)
        way = code_of(model, feature, row[feature]) - 1
        if not model.schema_.features[feature].categories and not np.isnan(row[feature]):
            way = np.searchsorted(tree.upper[children], row[feature])
        if feature in known and (way >= 0 or isinstance(model, gt.ID3Classifier)):
            return mean(children[way], known) if way >= 0 else shares(node)
        stopped = (tree.weight[node] - tree.weight[children].sum()) * shares(node)
        return (stopped + sum(tree.weight[child] * mean(child, known) for child in children)) / tree.weight[node]

    return lambda known: mean(0, known)


@pytest.mark.parametrize("kind", [gt.ID3Classifier, gt.C45Classifier])
def test_a_many_way_trees_values_are_shapleys(kind, device):
    model = kind(max_depth=3, **CATEGORIES).fit(X, classes_of(SIGNAL, 3)).set_params(device=device)
    expected = [shapley(many_way_worth(model, row), 6) for row in ROWS]
    np.testing.assert_allclose(model.shap_values(ROWS), expected, atol=1e-9)


THREE, PAIR = classes_of(SIGNAL, 3), np.c_[SIGNAL, X[:, 2]]
FEW = {"n_estimators": 4, "random_state": 0}
# A model, y, the raw prediction, and the shape for each row and feature.
MODELS = {
    "forest": (gt.RandomForestRegressor(4, **CATEGORIES), SIGNAL, "predict", ()),
    "two classes": (gt.RandomForestClassifier(4, **CATEGORIES), SIGNAL > 1, "predict_proba", (2,)),
    "one class": (gt.DecisionTreeClassifier(), 0 * THREE, "predict_proba", (1,)),
    "extra trees": (gt.ExtraTreesClassifier(**FEW), THREE, "predict_proba", (3,)),
    "two targets": (gt.BaggingRegressor(max_features=3, **FEW), PAIR, "predict", (2,)),
    "vector leaves": (gt.GradientBoostingRegressor(**FEW), PAIR, "predict", (2,)),
    "median": (gt.GradientBoostingRegressor(loss="absolute_error", **FEW), SIGNAL, "predict", ()),
    "softmax": (gt.GradientBoostingClassifier(num_parallel_tree=2, **FEW), THREE, "decision_function", (3,)),
    "adaboost": (gt.AdaBoostClassifier(**FEW), SIGNAL > 1, "decision_function", ()),
    "samme": (gt.AdaBoostClassifier(gt.DecisionTreeClassifier(max_depth=3), **FEW), THREE, "decision_function", (3,)),
    "c4.5": (gt.C45Classifier(**CATEGORIES), THREE, "predict_proba", (3,)),
    "id3": (gt.ID3Classifier(**CATEGORIES), THREE, "predict_proba", (3,)),
}


@pytest.mark.parametrize("name", MODELS)
def test_values_sum_to_the_raw_prediction_in_any_batches(name, monkeypatch):
    model, y, raw, outputs = MODELS[name]
    model, new = clone(model).fit(X, y), messy_table(150, seed=1, levels=8)[0][:, :6]
    values = model.shap_values(new)
    assert values.shape == (150, 6, *outputs)
    assert np.shape(model.expected_value_) == outputs
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value_, getattr(model, raw)(new), atol=1e-9)
    assert model.shap_values(new[:0]).shape == (0, 6, *outputs)
    monkeypatch.setattr(CpuBackend, "block_cells", 6 * 37)
    np.testing.assert_array_equal(model.shap_values(new), values)


def test_a_gpu_gives_the_cpus_bits_where_the_input_lives(gpu_device):
    model = clone(MODELS["two classes"][0]).set_params(max_depth=6).fit(X, SIGNAL > 1)
    values = model.shap_values(on_gpu(X[:70]))
    assert is_device_array(values)
    np.testing.assert_array_equal(to_host(values), model.shap_values(X[:70]))


@pytest.mark.parametrize("features", [3, 60])
def test_values_still_sum_right_at_depth_40_and_beyond(features):
    rows = np.random.default_rng(0).random((3000, features))
    y = np.random.default_rng(1).normal(size=3000) ** 3
    model = gt.DecisionTreeRegressor().fit(rows, y)
    assert model.get_depth() >= 40
    np.testing.assert_allclose(model.shap_values(rows[:200]).sum(axis=1) + model.expected_value_, y[:200], atol=1e-10)


def test_sparse_rows_have_the_same_values(monkeypatch):
    monkeypatch.setattr(tables, "MOST_THIN_SHARE", 1.0)
    rows = X * (np.abs(X) > 1)
    model = gt.GradientBoostingRegressor(**FEW).fit(rows, SIGNAL)
    np.testing.assert_array_equal(model.shap_values(sp.csr_array(rows)), model.shap_values(rows))


@pytest.mark.parametrize("model", [gt.AdaBoostRegressor(), gt.BaggingRegressor(Ridge())], ids=["median", "foreign"])
def test_what_is_no_sum_of_trees_is_refused(model):
    model.fit(X[:, 1:3], SIGNAL)
    assert not hasattr(model, "expected_value_")
    with pytest.raises(AttributeError, match="not a sum of gputrees' trees"):
        model.shap_values(X[:, 1:3])
