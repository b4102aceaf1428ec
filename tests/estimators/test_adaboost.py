import numpy as np
import pytest
from sklearn import datasets, ensemble, tree
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from gputrees import AdaBoostClassifier, AdaBoostRegressor, DecisionTreeClassifier, DecisionTreeRegressor
from tests.support import assert_same_model, classes_of, messy_table


def test_li_hangs_example(device):
    x, y = np.arange(10.0)[:, None], [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
    model = AdaBoostClassifier(n_estimators=3, device=device).fit(x, y)
    assert [stump.tree_.threshold[0] for stump in model.estimators_] == [2.5, 8.5, 5.5]
    np.testing.assert_allclose(model.estimator_errors_, [3 / 10, 3 / 14, 2 / 11])
    np.testing.assert_allclose(model.estimator_weights_ / 2, [0.423649, 0.649641, 0.752039], atol=1e-6)
    assert list(model.staged_score(x, y)) == [0.7, 0.7, 1]


def test_scikit_learns_documented_example():
    assert (
        cross_val_score(AdaBoostClassifier(n_estimators=100), *datasets.load_iris(return_X_y=True), cv=5).mean() >= 0.93
    )


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, tree.DecisionTreeClassifier])
@pytest.mark.parametrize("classes", [2, 4])
def test_samme_is_scikit_learns(kind, classes):
    X, signal = datasets.make_friedman1(600, random_state=0)
    X, y, weights = X.astype(np.float32), np.array(list("wxyz"))[classes_of(signal, classes)], 1 + X[:, 9]
    same = {"n_estimators": 12, "learning_rate": 0.7}
    ours = AdaBoostClassifier(kind(max_depth=2, min_samples_leaf=30), **same).fit(X, y, weights)
    theirs = ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2, min_samples_leaf=30), **same).fit(
        X, y, weights
    )
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), err_msg=name)
    for name in ("decision_function", "predict_proba"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-12)
        np.testing.assert_allclose(*(list(getattr(model, f"staged_{name}")(X)) for model in (ours, theirs)), atol=1e-12)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_weighs_its_members_by_druckers_rule_and_takes_their_median(device, loss):
    X, y = messy_table(300)
    model = AdaBoostRegressor(n_estimators=5, loss=loss, learning_rate=0.8, random_state=0, device=device).fit(X, y)
    answers, weights = np.array([member.predict(X) for member in model.estimators_]), np.ones(len(y))
    for answer, say, error in zip(answers, model.estimator_weights_, model.estimator_errors_, strict=True):
        share = np.abs(answer - y) / np.abs(answer - y).max()
        misses = {"linear": share, "square": share**2, "exponential": 1 - np.exp(-share)}[loss]
        assert error == pytest.approx(np.average(misses, weights=weights))
        assert say == pytest.approx(0.8 * np.log((1 - error) / error))
        weights = weights * (error / (1 - error)) ** (0.8 * (1 - misses))
    for count, stage in enumerate(model.staged_predict(X), 1):
        says = model.estimator_weights_[:count]
        np.testing.assert_array_equal(
            stage, np.quantile(answers[:count], 0.5, axis=0, weights=says, method="inverted_cdf")
        )
    np.testing.assert_array_equal(stage, model.predict(X))


@pytest.mark.parametrize("estimator", [None, tree.DecisionTreeRegressor(max_depth=3)], ids=["ours", "theirs"])
def test_r2_is_as_accurate_as_scikit_learns(estimator):
    X, y = datasets.make_friedman1(2000, noise=1, random_state=0)
    models = AdaBoostRegressor(estimator, random_state=0), ensemble.AdaBoostRegressor(random_state=0)
    ours, theirs = (cross_val_score(model, X, y, cv=2).mean() for model in models)
    assert ours > theirs - 0.015


@pytest.mark.parametrize("resample", [False, True])
def test_a_gpu_gives_the_cpus_model(gpu_device, resample):
    X, signal = messy_table(400)
    pruned = {"ccp_alpha": 0.01, "categorical_features": [3, 4]}
    for model, y in [
        (AdaBoostClassifier(DecisionTreeClassifier(**pruned)), classes_of(signal, 3)),
        (AdaBoostRegressor(DecisionTreeRegressor(**pruned)), signal),
    ]:
        model.set_params(n_estimators=3, resample=resample, random_state=0)
        on_gpu, on_cpu = (clone(model).set_params(device=name).fit(X, y) for name in (gpu_device, "cpu"))
        assert_same_model(on_gpu, on_cpu)
        assert on_gpu.estimator_weights_.tobytes() == on_cpu.estimator_weights_.tobytes()
        assert on_gpu.predict(X).tobytes() == on_cpu.predict(X).tobytes()


def test_an_estimator_without_weights_gets_resampled_rows():
    X, y = datasets.load_iris(return_X_y=True)
    model = AdaBoostClassifier(KNeighborsClassifier(), n_estimators=5, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95
    with pytest.raises(ValueError, match="needs resample=True"):
        model.set_params(resample=False).fit(X, y)


def test_a_perfect_first_tree_ends_the_fit():
    model = AdaBoostClassifier(n_estimators=3).fit([[0], [np.nan], [1]], ["a", "b", "a"])
    assert (model.estimator_weights_.tolist(), model.estimator_errors_.tolist()) == ([1, 0, 0], [0, 1, 1])
    assert model.predict([[np.nan], [5]]).tolist() == ["b", "a"]
    assert AdaBoostRegressor().fit([[0], [1]], [2.0, 2.0]).predict([[3]]) == 2


def test_a_huge_learning_rate_stays_finite():
    X, signal = messy_table(300)
    classifier = AdaBoostClassifier(n_estimators=300, learning_rate=5).fit(X, signal > 1)
    assert np.isfinite([*classifier.estimator_weights_, *classifier.predict_proba(X).ravel()]).all()
    assert np.isfinite(AdaBoostRegressor(n_estimators=300, learning_rate=5).fit(X, signal).predict(X)).all()


def test_a_first_member_no_better_than_chance_is_an_error():
    with pytest.raises(ValueError, match="no better than chance"):
        AdaBoostClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
