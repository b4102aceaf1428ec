"""Parameters, refusals, devices and scikit-learn's conventions."""

import pickle

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import gputrees as gt
from gputrees_backends.arrays import is_device_array, to_host
from tests.emulator.tensors import CUDA, Tensor
from tests.estimators.blending.support import METHODS, Column, blend, each_method, finest, own_members
from tests.storage.files import Opened
from tests.support import ROOT, classes_of, messy_table, on_gpu

X, SIGNAL = messy_table(200)
Y, FILLED = classes_of(SIGNAL, 3), np.nan_to_num(X)


def trees(task):
    return [getattr(gt, f"DecisionTree{task}")(max_depth=depth) for depth in (3, 6)]


def expected_failures(model):
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    differs = model.method == "stacking" and isinstance(model, gt.BlendingClassifier)
    return dict.fromkeys(names, "The default final estimator's prior counts rows.") if differs else {}


@parametrize_with_checks(
    [blend(task, method, trees(task), cv=2) for task in ("Classifier", "Regressor") for method in METHODS],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_members_are_parameters():
    members = [Ridge(), ("tree", gt.DecisionTreeRegressor()), Ridge(2)]
    model = gt.BlendingRegressor(members, method="stacking", final_estimator=Ridge())
    assert {"ridge-1__alpha", "ridge-2", "tree__max_depth", "final_estimator__alpha"} <= model.get_params().keys()
    model.set_params(**{"ridge-1": "drop", "tree": Ridge(), "tree__alpha": 3, "final_estimator__alpha": 4}, cv=2)
    assert [own.alpha for own in (*model.fit(FILLED, Y).estimators_, model.final_estimator_)] == [3, 2, 4]
    assert isinstance(members[0], Ridge)
    assert model.set_params(estimators=[("new", Ridge())], new__alpha=5).estimators[0][1].alpha == 5


def test_a_search_reaches_the_members():
    grid = {"tree__max_depth": [1, 5], "boosting": ["drop"], "method": ["uniform", "linear"]}
    assert GridSearchCV(blend("Regressor"), grid, cv=2).fit(X, X[:, 1]).best_params_["tree__max_depth"] == 5


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"method": "vote"}, "method must be 'uniform', or 'linear', or 'stacking'"),
        ({"voting": "Hard"}, "voting must be 'soft', or 'hard'"),
        ({"cv": 1}, "cv must be an integer from 2"),
        *(({"estimators": bad}, "estimators must be a list") for bad in ([], [("a", "drop")], [Ridge], Ridge(), "ab")),
        *(({"estimators": [(name, LogisticRegression())]}, "A name in estimators") for name in ("a__b", "cv")),
        ({"estimators": [("a", LogisticRegression())] * 2}, "must be used once.*'a'"),
        ({"estimators": [Ridge()]}, "'ridge' must be a classifier"),
        ({"method": "stacking", "final_estimator": Ridge()}, "'final_estimator' must be a classifier"),
        ({"weights": [1, 2]}, r"weights=\[1, 2\] needs method='uniform'; got method='linear'"),
        ({"final_estimator": LogisticRegression()}, "final_estimator=.* needs method='stacking'"),
        ({"method": "uniform", "passthrough": True}, "passthrough=True needs method='stacking'"),
        ({"method": "uniform", "weights": [1]}, "weights has 1 entries, but estimators has 2"),
        ({"method": "uniform", "weights": [1, -1]}, "weights must be a list of finite numbers from 0"),
        ({"method": "uniform", "weights": [1, 0], "boosting": "drop"}, "weights must be above 0 for some"),
        ({"cv": []}, "cv must hold out some rows"),
        ({"cv": [([0, 1], [200])]}, "row numbers, from 0 to 199"),
        ({"cv": [([0, 1], [1, 2])]}, "holds out rows that the same fold is fitted on"),
        ({"tree__max_depth": 0}, "max_depth must be"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        blend("Classifier").set_params(**parameters).fit(X, Y)


def test_what_cannot_be_blended_is_named():
    with pytest.raises(ValueError, match=r"groups needs .* GroupKFold"):
        blend("Regressor").fit(X, Y, groups=Y)
    with pytest.raises(ValueError, match="'column-1' predicted NaN"):
        blend("Regressor", members=[Column(0), Column(1)]).fit(X, Y)
    quantiles = gt.GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9], n_estimators=1)
    with pytest.raises(ValueError, match="its GradientBoostingRegressor gives 2"):
        blend("Regressor", members=[quantiles]).fit(X, Y)


class Interrupted(Ridge):
    def fit(self, X, y):
        raise KeyboardInterrupt


def test_a_fit_lands_whole_or_not_at_all():
    model = blend("Regressor", "stacking", final_estimator=Interrupted())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, SIGNAL)
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.set_params(method="linear", final_estimator=None).fit(X, SIGNAL).predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(method="stacking", final_estimator=Interrupted(), passthrough=True).fit(X[:, :2], -SIGNAL)
    np.testing.assert_array_equal(model.predict(X), before)
    assert not hasattr(model.estimators[0][1], "trees_")


def test_one_seed_decides_the_folds_and_the_members_that_have_none():
    members = [ExtraTreeRegressor(), ExtraTreeRegressor(), ExtraTreeRegressor(random_state=7), *trees("Regressor")]
    with parallel_config("threading"):  # processes take seconds to start
        first, again, other = (
            blend("Regressor", members=members, random_state=seed, n_jobs=n_jobs).fit(FILLED, SIGNAL)
            for seed, n_jobs in ((0, None), (0, 2), (1, None))
        )
    assert first.predict(FILLED).tobytes() == again.predict(FILLED).tobytes() != other.predict(FILLED).tobytes()
    seeds = [own.random_state for own in first.estimators_]
    assert (seeds[2], len(set(seeds)), members[0].random_state) == (7, 5, None)


def test_one_bar_counts_every_members_fit(capsys):
    blend("Regressor", verbose=True).fit(X, SIGNAL)
    shown = capsys.readouterr().err
    assert ("8/8" in shown, shown.count("\n")) == (True, 1)


WAYS = [
    ("Regressor", {"method": "linear"}),
    ("Regressor", {"method": "stacking"}),
    ("Regressor", {"method": "stacking", "passthrough": True, "final_estimator": trees("Regressor")[0]}),
    ("Classifier", {"method": "uniform", "voting": "hard"}),
    ("Classifier", {"method": "linear", "cv": KFold(2)}),
    ("Classifier", {"method": "stacking"}),
    ("Classifier", {"method": "stacking", "final_estimator": LogisticRegression()}),
]


@pytest.mark.parametrize(("task", "way"), WAYS)
def test_a_gpu_gives_the_same_bits_beside_x(task, way, gpu_device):
    y, weights, model = SIGNAL if task == "Regressor" else Y, np.arange(200) % 5 / 3, blend(task, **{"cv": 2} | way)
    expected, table = clone(model).fit(X, y, weights), on_gpu(X)
    model.fit(table, on_gpu(y), on_gpu(weights))
    assert {own.device_ for own in (model, *model.estimators_)} == {"cuda:0"}
    for ask in (type(model).predict, type(model).transform, finest):
        assert is_device_array(found := ask(model, table))
        assert to_host(found).tobytes() == ask(expected, X).tobytes()
    assert finest(model, X).tobytes() == finest(expected, X).tobytes()


@pytest.mark.emulated
@pytest.mark.parametrize(("task", "way"), WAYS)
def test_x_never_goes_to_the_host(task, way, emulator, monkeypatch):
    table = on_gpu(np.random.default_rng(0).integers(0, 3, (200, 40)).astype(np.float32))
    with emulator.counting(monkeypatch):
        blend(task, members=trees(task), **{"cv": 2} | way).fit(table, Y).predict(table)
    assert max(emulator.transfers) < table.size / 4


@pytest.mark.emulated
def test_members_follow_the_blends_device_unless_they_have_one(emulator):
    members = [*own_members("Regressor")[:1], gt.DecisionTreeRegressor(device="cpu")]
    model = blend("Regressor", "uniform", members, device="cuda").fit(X, SIGNAL)
    assert [own.device_ for own in model.estimators_] == ["cuda:0", "cpu"]
    for device in ("cuda", "cpu"):
        emulator.calls.clear()
        assert isinstance(model.set_params(device=device).predict(X), np.ndarray)
        assert bool(emulator.calls) == (device == "cuda")


@each_method
def test_default_settings_save_and_load(method, tmp_path):
    for model, y in ((gt.BlendingRegressor(), SIGNAL), (gt.BlendingClassifier(), np.array(["a", "b"])[Y // 2])):
        model.set_params(method=method, cv=2).fit(X[:30], y[:30]).save(tmp_path / "blend")
        assert "3 members: GradientBoosting" in str(model.describe())
        assert list(model.named_estimators_) == ["boosting", "forest", "extra_trees"]
        assert finest(gt.load(tmp_path / "blend"), X).tobytes() == finest(model, X).tobytes()


def test_a_foreign_member_needs_pickle(tmp_path):
    model = blend("Regressor", "stacking", [Ridge(), *trees("Regressor")]).fit(FILLED, SIGNAL)
    with pytest.raises(TypeError, match=r"Ridge\. Use pickle"):
        model.save(tmp_path / "blend")
    assert pickle.loads(pickle.dumps(model)).predict(FILLED).tobytes() == model.predict(FILLED).tobytes()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("blend-values", lambda fit, array: fit["names"].pop(), "Not every member has its own name"),
        ("blend-values", lambda fit, array: fit.update(members=["drop"] * 2), "must have members"),
        ("blend-values", lambda fit, array: fit.update(member_weights=array([0.0, 0.0])), "The weights are wrong"),
        ("blend-values", lambda fit, array: fit.update(votes=True), "Only classifiers vote"),
        ("blend-votes", lambda fit, array: fit.update(classes=array([5, 6])), "other classes than the blend"),
        ("stack-values", lambda fit, array: fit.pop("final"), "Expected weights or a final estimator"),
        ("stack-values", lambda fit, array: fit["final"].update(intercepts=array([np.nan])), "out of range"),
        ("stack-classes", lambda fit, array: fit["final"].update(coefficients=array([1.0])), "not the members'"),
        ("stack-classes", lambda fit, array: fit["final"].update(intercepts=array([1.0])), "not those of the classes"),
        ("stack-classes", lambda fit, array: fit["final"].update(floors=array([0.0] * 3)), "The floors are wrong"),
        ("stack-features", lambda fit, array: fit["final"]["$estimator"][0].update(fitted=None), "is not fitted"),
    ],
)
def test_a_file_whose_parts_disagree_is_refused(name, change, message, tmp_path):
    opened = Opened(ROOT / "tests" / "storage" / "format1" / f"{name}.gputrees")
    change(opened.fitted, lambda values: opened.entry_for(np.array(values)))
    with pytest.raises(gt.ModelFileError, match=message):
        gt.load(opened.write(tmp_path / "changed"))


@pytest.mark.emulated
def test_results_come_back_in_another_librarys_arrays(emulator):
    model, table = blend("Classifier", "stacking", trees("Classifier"), cv=2), Tensor(X, CUDA)
    expected, found = clone(model).fit(X, Y), model.fit(table, Tensor(Y, CUDA))
    for name in ("predict", "predict_proba", "transform"):
        np.testing.assert_array_equal(getattr(found, name)(table).memory, getattr(expected, name)(X), strict=True)
