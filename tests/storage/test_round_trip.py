import copy
import datetime as dt
import os
import pickle
import stat
import uuid
from dataclasses import fields
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_absolute_error

import gputrees as gt
from gputrees.data.schema import Feature, Schema
from gputrees.growth.direct.plan import Sampling
from gputrees.model.trees import Trees
from gputrees_backends.cuda import runtime
from tests.storage.files import Opened
from tests.storage.models import MATRIX, RECIPES, SIGNAL, X, answers, fitted, spelled, train_on

NUMBERS = MATRIX[:, [1, 2]]
PARIS = ZoneInfo("Europe/Paris")


def test_the_recipes_cover_every_estimator():
    public = [getattr(gt, name) for name in gt.__all__]
    estimators = {own for own in public if isinstance(own, type) and issubclass(own, BaseEstimator)}
    assert {kind for kind, *_ in RECIPES.values()} == estimators


def test_no_field_has_been_added_without_a_place_in_the_format():
    """One with a default would otherwise be lost without a word, unless some recipe happened to set it."""
    known = {Feature: 3, Schema: 3, Sampling: 6, Trees: 15}
    assert {kind: len(fields(kind)) for kind in known} == known


@pytest.mark.parametrize("name", RECIPES)
def test_a_model_comes_back_whole(name, reloaded, path, tmp_path):
    model = fitted(name)
    loaded, content = reloaded(model), path.read_bytes()
    joblib.dump(model, tmp_path / "mapped")
    twins = [loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model), joblib.load(tmp_path / "mapped", "r")]
    expected = spelled(answers(model))
    for twin in twins:
        assert spelled(twin) == spelled(model)
        assert spelled(answers(twin)) == expected
        twin.save(path)
        assert path.read_bytes() == content
    if "warm_start" in model.get_params():
        assert spelled(train_on(loaded, name)) == spelled(train_on(copy.copy(model), name))
        assert spelled(reloaded(loaded)) == spelled(loaded)


def test_an_ensembles_member_saves_alone(reloaded):
    for name in ("forest-classes", "bagged-trees", "adaboost-classes"):
        member = fitted(name).estimators_[1]
        assert spelled(reloaded(member)) == spelled(member)


def test_origins_and_even_draws_are_kept(reloaded):
    wide, weights = 2**60 + np.arange(80)[:, None], np.r_[1e9, np.ones(79)]
    model = gt.RandomForestRegressor(2).fit(wide, SIGNAL, weights)
    assert model.schema_.features[0].origin
    assert model._stages_[0].sampling.evenly
    assert spelled(reloaded(model)) == spelled(model)


def test_an_unfitted_model_keeps_its_parameters(reloaded):
    model = gt.BaggingRegressor(gt.DecisionTreeRegressor(max_depth=2), 7)
    loaded = reloaded(model)
    assert spelled(loaded) == spelled(model)
    with pytest.raises(NotFittedError):
        loaded.predict(X)


def test_a_parameter_that_the_file_lacks_takes_its_default(path):
    gt.RandomForestRegressor(7, max_bins=9).save(path)
    older = Opened(path)
    del older.state["parameters"]["max_bins"]
    assert vars(gt.load(older.write(path))) == vars(gt.RandomForestRegressor(7))


LABEL_PAIRS = {
    "text": ["", "\0\U0001f333 \u202e$"],
    "surrogates": ["\ud83c" + "\udf33", "\U0001f333"],
    "bytes": [b"\xff", b"a"],
    "bools": [False, True],
    "huge": [-(2**53) - 1, 10**40],
    "mixed": [1, "one"],
    "infinite": [-np.inf, "-inf"],
    "decimals": [Decimal("1.10"), Decimal("2E+3")],
    "fractions": [Fraction(1, 3), "a third"],
    "dates": [dt.date(1, 1, 1), "never"],
    "times": [dt.time(1, 2, 3, 4), dt.time(5, tzinfo=dt.UTC)],
    "datetimes": [dt.datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1), "never"],
    "timestamps": [pd.Timestamp("2024-10-27 01:30:00.000000001", tz="UTC").tz_convert(PARIS), "never"],
    "durations": [pd.Timedelta(1), dt.timedelta(-3, 2, 1), "for ever"],
    "periods": [pd.Period("2024Q1"), "never"],
    "tuples": [("a", (1, None)), ("b", frozenset([2.5]))],
    "intervals": list(pd.cut([0, 1], 2).categories),
    "time intervals": list(pd.interval_range(pd.Timestamp("2024", tz=PARIS), periods=2, closed="left")),
    "scalars": [np.float32(0.1), np.str_("a"), np.datetime64("2024-01"), np.uint64(2**63), np.str_("")],
    "others": [uuid.UUID(int=5), 1j],
}


@pytest.mark.parametrize("labels", LABEL_PAIRS.values(), ids=LABEL_PAIRS)
def test_labels_serve_as_classes_categories_names_and_keys(labels, reloaded):
    column = pd.Series(labels * 2, dtype=object)
    frame = pd.DataFrame(dict.fromkeys(range(len(labels)), column)).set_axis(
        pd.Index(labels, dtype=object, tupleize_cols=False), axis=1
    )
    model = gt.DecisionTreeClassifier(categorical_features=range(len(labels)), class_weight=dict.fromkeys(labels, 2))
    model.fit(frame, column)
    loaded = reloaded(model)
    assert spelled(loaded) == spelled(model)
    assert spelled(loaded.predict(frame)) == spelled(model.predict(frame))


@pytest.mark.parametrize(
    "parameters",
    [
        {"random_state": np.random.RandomState(3), "max_depth": np.int8(3), "ccp_alpha": np.float32(0.1)},
        {"categorical_features": X.columns[[3, 4]], "monotonic_cst": {0: 1, "$array": -1}},
        {"categorical_features": X.dtypes == "category", "monotonic_cst": np.array([1, 0], ">i2")},
        {"categorical_features": np.array(["shop", "é"], "T")},
        {"categorical_features": {"shop", "colour", 5}, "max_leaf_nodes": 10**5000},
        {"categorical_features": np.array(["shop"]), "monotonic_cst": (float("nan"), pd.NA, pd.NaT, -0.0)},
    ],
)
def test_parameters_keep_their_types(parameters, reloaded):
    loaded = reloaded(gt.DecisionTreeRegressor(**parameters)).get_params()
    for name, value in parameters.items():
        assert type(loaded[name]) is type(value)
        assert loaded[name] == value if isinstance(value, set | int) else spelled(loaded[name]) == spelled(value)


class Decreed(dt.tzinfo):
    """A zone whose rules are not those of this machine."""

    key = "Europe/Paris"

    def utcoffset(self, time):
        return dt.timedelta(minutes=9)


def test_a_time_keeps_its_instant_whatever_the_zones_rules(reloaded):
    time = dt.datetime(2024, 1, 1, tzinfo=Decreed())
    assert reloaded(gt.DecisionTreeClassifier(class_weight={time: 2})).class_weight == {time: 2}


def squared_error(y, raw):
    return raw - y, np.ones_like(y)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (gt.GradientBoostingRegressor(loss=squared_error, n_estimators=2), "loss"),
        (gt.GradientBoostingRegressor(scoring=make_scorer(mean_absolute_error), n_estimators=2), "scoring"),
        (gt.RandomForestRegressor(2, oob_score=lambda truth, predicted: 0.5), "oob_score"),
    ],
)
def test_a_users_function_is_needed_only_to_fit_again(model, name, reloaded):
    loaded = reloaded(reloaded(model.set_params(random_state=0).fit(X, SIGNAL)))
    assert spelled(loaded.predict(X)) == spelled(model.predict(X))
    with pytest.raises(ValueError, match=rf"{name} was .* Give it again: set_params\({name}="):
        clone(loaded).fit(X, SIGNAL)
    loaded.set_params(**{name: getattr(model, name)})
    assert spelled(train_on(loaded, "bagged-trees").trees_) == spelled(train_on(model, "bagged-trees").trees_)


class Noted(gt.DecisionTreeRegressor):
    def __init__(self, note="", max_depth=2):
        super().__init__(max_depth=max_depth)
        self.note = note


class Stump(gt.DecisionTreeRegressor):
    max_depth = 1

    def __init__(self):
        pass


def test_a_pickled_subclass_keeps_its_own_defaults():
    assert pickle.loads(pickle.dumps(Stump())).fit(NUMBERS, SIGNAL).get_depth() == 1


class Colour(Enum):
    RED = 1


def with_a_threshold():
    model = copy.copy(fitted("tree-values"))
    model.threshold_ = 0.3
    return model


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (
            lambda: gt.BaggingRegressor(Ridge(), 2).fit(NUMBERS, SIGNAL),
            "parameters/estimator has the type sklearn.*Ridge",
        ),
        (lambda: Noted("mine").fit(NUMBERS, SIGNAL), "the model has the type .*Noted"),
        (lambda: gt.DecisionTreeClassifier().fit([[0], [1]], [Colour.RED, "b"]), "classes has the type .*Colour"),
        (with_a_threshold, "threshold_"),
    ],
)
def test_what_only_pickle_can_hold_is_refused_by_name(make, cause, path):
    model = make()
    with pytest.raises(TypeError, match=f"{cause}.*pickle"):
        model.save(path)
    assert not any(path.parent.iterdir())
    twin, rows = (
        pickle.loads(pickle.dumps(model)),
        X if hasattr(model, "threshold_") else NUMBERS[:, : model.n_features_in_],
    )
    assert spelled(twin) == spelled(model)
    assert spelled(twin.predict(rows)) == spelled(model.predict(rows))


def test_what_would_not_load_is_not_saved(path):
    with pytest.raises(ValueError, match="n_jobs must be"):
        copy.copy(fitted("tree-values")).set_params(n_jobs="all").save(path)
    model = copy.copy(fitted("boosting-classes"))
    model.n_estimators_ += 1
    with pytest.raises(gt.ModelFileError, match=r"Cannot save .* rounds"):
        model.save(path)
    assert not path.exists()


def test_a_shallow_copy_shares_the_trees():
    assert copy.copy(fitted("ranker")).trees_ is fitted("ranker").trees_


def test_a_model_from_a_gpu_loads_without_one(gpu_device, path, monkeypatch):
    model = gt.GradientBoostingRegressor(n_estimators=2, device=gpu_device).fit(NUMBERS, SIGNAL)
    expected = model.predict(NUMBERS)
    model.save(path)

    def open_gpu(index):
        raise runtime.NoGpuError("No module named 'cupy'")

    monkeypatch.setattr(runtime, "open_gpu", open_gpu)
    loaded = gt.load(path)
    assert loaded.device_ == "cuda:0"
    assert spelled(loaded.predict(NUMBERS)) == spelled(expected)


@pytest.mark.parametrize("fault", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_no_other(fault, path, monkeypatch):
    def fail(descriptor):
        raise fault

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        fitted("tree-values").save(path)
    assert [own.read_bytes() for own in path.parent.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_a_save_respects_the_umask_and_what_it_replaces(path, tmp_path):
    model, before = fitted("tree-values"), os.umask(0o027)
    try:
        model.save(str(path))
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    fitted("ranker").save(link)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert type(gt.load(path)) is gt.GradientBoostingRanker
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileExistsError, match="folder or a device"):
        model.save(tmp_path / "pipe")


FORMAT_1 = Path(__file__).parent / "format1"


def scores(model, rows):
    if isinstance(model, gt.HoughForest):
        return model.hough_image(np.multiply.outer(np.arange(14), np.arange(16)) % 23 / 5)
    predicted = getattr(model, "predict_proba", model.predict)(rows)
    return np.hstack(predicted) if isinstance(predicted, list) else predicted


@pytest.mark.parametrize("saved", sorted(FORMAT_1.glob("*.gputrees")), ids=lambda saved: saved.stem)
def test_files_of_format_1_still_open(saved):
    """Never write these files again: they stand for those that users have."""
    model, rows = gt.load(saved), pd.read_parquet(FORMAT_1 / "rows.parquet")
    with np.load(FORMAT_1 / "expected.npz") as expected:
        assert spelled(scores(model, rows)) == spelled(expected[saved.stem])
    if "warm_start" in model.get_params():
        # Out-of-bag estimates need the very rows of the first fit.
        model.set_params(**{"oob_score": False} if hasattr(model, "oob_score") else {})
        assert scores(train_on(model, saved.stem), rows).shape == scores(gt.load(saved), rows).shape


def test_every_recipe_has_a_file_of_format_1():
    assert {saved.stem for saved in FORMAT_1.glob("*.gputrees")} == set(RECIPES)
