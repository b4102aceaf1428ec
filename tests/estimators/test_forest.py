import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, ensemble
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score
from sklearn.model_selection import cross_val_score

import gputrees
from gputrees import (
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gputrees_backends.cpu.backend import CpuBackend
from gputrees_backends.cuda.backend import CudaBackend
from tests.support import assert_same_model, classes_of, messy_table, on_gpu

pytestmark = pytest.mark.filterwarnings("ignore:Every member drew every row")  # of a rare class, with few trees
FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]


def table_for(model, rows=400):
    X, signal = messy_table(rows)
    return X, classes_of(signal, 3) if is_classifier(model) else signal


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def drawn_case(seed):
    """Return a forest with a random mix of parameters, and data for it."""
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    model = one_of(*FORESTS)(
        one_of(1, 3, 5),
        bootstrap=one_of(True, False),
        max_samples=one_of(None, 0.7),
        max_features=one_of(1, 3, None),
        min_samples_leaf=one_of(1, 1, 4),
        max_bins=one_of(16, 255, None),
        categorical_features=one_of(None, [3, 4]),
        random_state=seed,
        **one_of({}, {}, {"max_depth": 5}, {"max_leaf_nodes": 20}, {"ccp_alpha": 1e-3}),
    )
    X, signal = messy_table(one_of(60, 300, 900), seed, levels=one_of(5, 100))
    if is_classifier(model):
        model.set_params(criterion=one_of("gini", "gini", "entropy"))
        model.set_params(class_weight=one_of(None, None, None, "balanced_subsample"))
        y = classes_of(signal, one_of(2, 4, 20))
    else:
        model.set_params(criterion=one_of("squared_error", "squared_error", "poisson", "absolute_error"))
        y = np.exp(signal / 2)
    weights = one_of(None, None, rng.integers(0, 4, len(X)), rng.random(len(X)))
    model.set_params(oob_score=bool(model.bootstrap or model.max_samples))
    return model, (X, one_of(y, y, y, np.column_stack([y, y[::-1]])), weights)


def assert_same_forest(one, other, X):
    assert_same_model(one, other)
    assert one.predict(X).tobytes() == other.predict(X).tobytes()
    if one.oob_score:
        assert one.oob_score_ == other.oob_score_
        assert one.importances("oob_permutation").tobytes() == other.importances("oob_permutation").tobytes()


@pytest.mark.parametrize("seed", range(30))
def test_a_gpu_grows_the_cpus_forest_at_any_batch_size(gpu_device, seed, monkeypatch):
    model, data = drawn_case(seed)
    if seed % 2:
        monkeypatch.setattr("gputrees.estimators.cart.batch_size", lambda *_: 2)
    if seed % 3 == 0:
        monkeypatch.setattr(CudaBackend, "narrow_team_rows", 1)
    on_device = clone(model).set_params(device=gpu_device).fit(*data)
    monkeypatch.undo()
    assert_same_forest(on_device.set_params(device="cpu"), model.set_params(device="cpu").fit(*data), data[0])


@pytest.mark.parametrize("seed", range(30, 130))
def test_threads_and_batches_do_not_change_the_forest(seed, monkeypatch):
    model, data = drawn_case(seed)
    alone = clone(model).set_params(device="cpu", n_jobs=1).fit(*data)
    monkeypatch.setattr(CpuBackend, "batch_bytes" if seed % 2 else "batch_rows", 1)
    assert_same_forest(alone, model.set_params(device="cpu", n_jobs=3).fit(*data), data[0])


@pytest.mark.parametrize("seed", range(130, 170))
def test_each_node_counts_the_drawn_rows_that_its_thresholds_admit(seed):
    model, (X, y, weights) = drawn_case(seed)
    paths, starts = model.fit(X, y, weights).decision_path(X)
    for at, (tree, rows) in enumerate(zip(model.estimators_, model.estimators_samples_, strict=True)):
        counts = paths[np.unique(rows), starts[at] : starts[at + 1]].sum(axis=0)
        np.testing.assert_array_equal(np.ravel(counts), tree.tree_.n_node_samples)


@pytest.mark.parametrize("kind", FORESTS)
def test_it_predicts_the_mean_of_its_trees(device, kind):
    model = kind(4, categorical_features=[3, 4], min_samples_leaf=3, device=device)
    X, y = table_for(model)
    trees = model.fit(X, y).estimators_
    np.testing.assert_allclose(outputs(model, X), np.mean([outputs(tree, X) for tree in trees], axis=0), atol=1e-12)
    np.testing.assert_array_equal(model.apply(X), np.column_stack([tree.apply(X) for tree in trees]))
    np.testing.assert_array_equal(outputs(pickle.loads(pickle.dumps(trees[-1])), X), outputs(trees[3], X))


@pytest.mark.parametrize("kind", FORESTS)
def test_device_input_gives_device_output(gpu_device, kind):
    model = kind(2, random_state=0)
    X, y = table_for(model, 100)
    predicted = model.fit(on_gpu(X), on_gpu(y)).predict(on_gpu(X))
    assert model.device_.startswith("cuda")
    assert bool(predicted.__array_namespace__().all(predicted == on_gpu(model.predict(X))))


@pytest.mark.parametrize("kind", FORESTS)
def test_it_is_as_accurate_as_scikit_learns(kind):
    X, y = (datasets.load_digits if is_classifier(kind()) else datasets.load_diabetes)(return_X_y=True)
    ours, theirs = (getattr(module, kind.__name__)(random_state=0) for module in (gputrees, ensemble))
    assert cross_val_score(ours, X, y, cv=3).mean() > cross_val_score(theirs, X, y, cv=3).mean() - 0.02


@pytest.mark.parametrize("kind", FORESTS)
def test_its_pickle_is_at_most_half_of_scikit_learns(kind):
    X, y = table_for(kind(), 2000)
    ours, theirs = (getattr(module, kind.__name__)(10).fit(X, y) for module in (gputrees, ensemble))
    assert len(pickle.dumps(ours)) <= len(pickle.dumps(theirs)) / 2
    assert_same_model(pickle.loads(pickle.dumps(ours)), ours)


@pytest.mark.parametrize(
    ("bootstrap", "max_samples", "draws", "distinct"),
    [(True, None, 1000, 632), (True, 0.5, 500, 393), (True, 2000, 2000, 865), (False, 0.3, 300, 300)],
)
def test_rows_are_drawn_as_asked(bootstrap, max_samples, draws, distinct):
    model = RandomForestRegressor(30, bootstrap=bootstrap, max_samples=max_samples, max_depth=1, random_state=0)
    samples = model.fit(*messy_table(1000)).estimators_samples_
    assert {len(rows) for rows in samples} == {tree.tree_.weighted_n_node_samples[0] for tree in model.estimators_}
    assert len(samples[0]) == draws
    assert np.mean([len(set(rows)) for rows in samples]) == pytest.approx(distinct, abs=8)
    assert len({rows.tobytes() for rows in samples}) == 30


def test_a_bootstrap_takes_weights_as_chances():
    weights = np.tile([0, 1, 3, 6], 100)
    model = RandomForestRegressor(50, max_depth=1, random_state=0).fit(*messy_table(400), weights)
    drawn = np.concatenate(list(model.estimators_samples_))
    np.testing.assert_allclose(np.bincount(drawn % 4) / len(drawn), [0, 0.1, 0.3, 0.6], rtol=0.06)


def test_balanced_subsample_evens_out_each_trees_classes():
    X, signal = messy_table(400)
    model = RandomForestClassifier(3, class_weight="balanced_subsample").fit(X, signal > 2)
    np.testing.assert_allclose([tree.tree_.value[0, 0] for tree in model.estimators_], 0.5)


def test_features_are_drawn_evenly_and_past_constant_ones():
    rng = np.random.default_rng(0)
    X, y = np.column_stack([np.ones((100, 20)), rng.random((100, 4))]), rng.integers(0, 2, 100)
    stumps = RandomForestClassifier(2000, max_features=1, max_depth=1, random_state=0).fit(X, y)
    np.testing.assert_allclose(stumps.importances("weight"), [0] * 20 + [500] * 4, rtol=0.15)
    assert DecisionTreeClassifier(max_features=1).fit(X, y).score(X, y) == 1


def test_random_thresholds_are_uniform_over_the_range():
    X = np.random.default_rng(0).exponential(size=(200, 1))
    stumps = ExtraTreesRegressor(2000, max_depth=1, random_state=0).fit(X, X[:, 0]).trees_
    shares = (stumps.threshold[stumps.roots] - X.min()) / np.ptp(X)
    np.testing.assert_allclose(np.quantile(shares, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.04)


@pytest.mark.parametrize("kind", FORESTS)
def test_a_warm_start_equals_one_longer_fit(kind):
    whole = kind(7, bootstrap=True, oob_score=True, random_state=0)
    X, y = table_for(whole)
    staged = clone(whole).set_params(n_estimators=3, warm_start=True).fit(X, y)
    assert_same_forest(staged.set_params(n_estimators=7).fit(X, y), whole.fit(X, y), X)
    with pytest.raises(ValueError, match="at least the 7"):
        staged.set_params(n_estimators=2).fit(X, y)


def test_a_warm_start_keeps_the_meaning_of_classes_and_categories():
    first = pd.DataFrame({"colour": ["red", "green", "blue"] * 20})
    model = RandomForestClassifier(2, warm_start=True).fit(first, first["colour"])
    second = first[first["colour"] != "blue"]
    shares = model.set_params(n_estimators=10).fit(second, second["colour"]).predict_proba(first[:2])
    np.testing.assert_array_equal(shares, [[0, 0, 1], [0, 1, 0]])
    with pytest.raises(ValueError, match="pink"):
        model.set_params(n_estimators=11).fit(first, ["pink"] * 60)
    assert len(model.estimators_) == 10


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("max_bins", [8, None])
def test_out_of_bag_rows_get_the_mean_of_the_trees_that_lack_them(device, kind, max_bins):
    model = kind(4, bootstrap=True, oob_score=True, max_bins=max_bins, categorical_features=[4], device=device)
    X, y = table_for(model)
    weights = np.arange(len(X)) % 10 > 0
    model.fit(X, y, weights)
    undrawn = np.array([~np.isin(np.arange(len(X)), rows) & weights for rows in model.estimators_samples_])
    each = np.array([outputs(tree, X).reshape(len(X), -1) for tree in model.estimators_])
    known = undrawn.any(axis=0)
    expected = (each * undrawn[..., None]).sum(axis=0)[known] / undrawn.sum(axis=0)[known, None]
    found = (model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_).reshape(len(X), -1)
    assert np.isnan(found[~known]).all()
    np.testing.assert_allclose(found[known], expected, atol=1e-12)
    score = accuracy_score(y[known], expected.argmax(axis=1)) if is_classifier(model) else r2_score(y[known], expected)
    assert model.oob_score_ == pytest.approx(score)


def test_the_out_of_bag_metric_may_be_the_users():
    X, y = messy_table(200)
    model = RandomForestRegressor(40, oob_score=mean_absolute_error, random_state=0).fit(X, y)
    assert model.oob_score_ == mean_absolute_error(y, model.oob_prediction_)


def test_a_thousand_classes():
    rng = np.random.default_rng(0)
    y, centres = np.repeat(np.arange(1000), 6), rng.random((1000, 6))
    model = RandomForestClassifier(10, random_state=0).fit(centres[y] + 1e-3 * rng.random((6000, 6)), y)
    assert model.score(centres + 5e-4, np.arange(1000)) > 0.99
    assert len(pickle.dumps(model)) < 2e6


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"criterion": "gini"}, "criterion must be 'squared_error'"),
        ({"criterion": "poisson"}, "no negative value"),
        ({"bootstrap": False, "oob_score": True}, "oob_score needs rows"),
        ({"bootstrap": False, "max_samples": 51}, "more than the 50 rows"),
        ({"max_features": "auto"}, "max_features must be"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(**parameters).fit(*messy_table(50))


@pytest.mark.parametrize("max_bins", [255, None])
def test_infinities_leave_random_thresholds_random(max_bins):
    X, X_new = np.random.default_rng(0).normal(size=(2, 1000, 3))
    y = X[:, 0].copy()
    X[0], X[1] = np.inf, -np.inf
    model = ExtraTreesRegressor(20, max_depth=6, max_bins=max_bins, random_state=0).fit(X, y)
    assert model.score(X_new, X_new[:, 0]) > 0.9


def test_a_class_that_is_never_out_of_bag_is_named():
    X, _ = messy_table(500)
    with pytest.warns(UserWarning, match=r"classes \[True\]"):
        RandomForestClassifier(10, class_weight="balanced", oob_score=True).fit(X, np.arange(500) < 5)


@pytest.mark.parametrize(("step", "max_bins"), [(-1, 255), (1, 4)])
def test_a_warm_start_refuses_out_of_bag_scores_on_other_rows_or_bins(step, max_bins):
    X, y = messy_table(100)
    model = RandomForestRegressor(3, oob_score=True, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="the same rows"):
        model.set_params(n_estimators=4, max_bins=max_bins).fit(X[::step], y[::step])


def test_many_rows_get_their_labels_a_run_at_a_time(monkeypatch):
    X, signal = messy_table(100)
    model = RandomForestClassifier(3).fit(pd.DataFrame(X), np.where(signal > 1, "high", "low"))
    whole = model.predict(X)
    monkeypatch.setattr("gputrees.estimators.cart.MOST_SHARES", 60)
    np.testing.assert_array_equal(model.predict(pd.DataFrame(X)), whole)
    assert [tree.max_features_ for tree in model] == [2] * len(model)
