"""The estimators that every test here runs on. Add a new one to FAMILIES."""

from dataclasses import dataclass, replace
from functools import partial, update_wrapper

import numpy as np
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import roc_auc_score

import gputrees

QUERY_ROWS = 20


@dataclass(frozen=True)
class Family:
    """All of them can learn a y of zeros and ones."""

    kind: type
    quick: dict  # parameters for a fit of a few trees
    traits: frozenset
    device: str = "cpu"

    def takes(self, parameter):
        return parameter in self.kind().get_params()

    def fit(self, X, y, weights=None, qid=None, **parameters):
        """With the default parameters, which only the emulator is too slow for."""
        parameters = {"random_state": 0, "device": self.device} | parameters
        model = self.kind(**(parameters if self.device == "cpu" else self.quick | parameters))
        if "ranker" not in self.traits:
            return model.fit(X, y, weights)
        return model.fit(X, y, weights, qid=np.arange(len(y)) // QUERY_ROWS if qid is None else qid)

    def quick_fit(self, *arguments, **parameters):
        return self.fit(*arguments, **self.quick | parameters)


def _families(prefix, quick, traits, tasks=("Regressor", "Classifier")):
    return [Family(getattr(gputrees, prefix + task), quick, frozenset([task.lower(), *traits])) for task in tasks]


def _blend(task, method):
    """Its default members would be too slow, and are tested in their own right."""
    kind, tree = getattr(gputrees, f"Blending{task}"), getattr(gputrees, f"DecisionTree{task}")
    members = [tree(), tree(max_features=0.5)]
    made = update_wrapper(partial(kind, estimators=members, method=method, cv=2), kind, updated=())
    return Family(made, {}, frozenset([task.lower(), "blend"]))


# "deep": grows until its leaves are pure. "weak": 50 tiny trees, which cannot follow many steps.
# "random": thresholds are drawn. "many-way": has a child for each level, and none for missing values.
# "ranges": splits numbers only into a few fixed ranges.
BOOSTING = {"n_estimators": 8, "learning_rate": 0.5, "min_samples_leaf": 2}
FAMILIES = [
    *_families("DecisionTree", {}, ["single", "deep"]),
    *_families("RandomForest", {"n_estimators": 8}, ["deep"]),
    *_families("ExtraTrees", {"n_estimators": 4}, ["deep", "random"]),
    *_families("Bagging", {"n_estimators": 8}, ["deep"]),
    *_families("AdaBoost", {"n_estimators": 8}, ["boosted", "weak"]),
    *_families("GradientBoosting", BOOSTING, ["boosted", "gradient"], ["Regressor", "Classifier", "Ranker"]),
    *_families("C45", {}, ["single", "many-way"], ["Classifier"]),
    *_families("ID3", {}, ["single", "many-way", "ranges"], ["Classifier"]),
    _blend("Regressor", "linear"),
    _blend("Classifier", "stacking"),
]
# One for each way in which a GPU grows trees.
ON_GPUS = [gputrees.RandomForestClassifier, gputrees.AdaBoostRegressor, gputrees.GradientBoostingRegressor]


def families(*traits, without=(), taking=None, gpu=False):
    """Run a test's `family` over those that have all the `traits` and take the parameter; with `gpu`, there too."""
    chosen = [own for own in FAMILIES if own.traits >= set(traits) and own.traits.isdisjoint(without)]
    chosen = [own for own in chosen if taking is None or own.takes(taking)]
    assert chosen
    cases = [
        pytest.param(
            replace(own, device="cpu" if device == "cpu" else "cuda"),
            device,
            id=f"{own.kind.__name__}-{device}",
            marks=getattr(pytest.mark, device),
        )
        for own in chosen
        for device in (["cpu", "emulated", "cuda"] if gpu and own.kind in ON_GPUS else ["cpu"])
    ]
    parametrize = pytest.mark.parametrize(("family", "device"), cases, indirect=["device"])
    return lambda test: pytest.mark.usefixtures("device")(parametrize(test))


def first_reader(model):
    """A blend leaves the columns to its members."""
    return model.estimators_[0] if hasattr(model, "named_estimators_") else model


def output(model, X):
    """Return the finest answer that a model gives."""
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def score(model, X):
    """Return a number for each row, which rises with y."""
    return output(model, X)[:, -1] if is_classifier(model) else output(model, X)


def quality(model, X, y):
    """Return R2, or its like for a y of zeros and ones: 1 if perfect, and 0 for a guess."""
    return model.score(X, y) if is_regressor(model) else 2 * roc_auc_score(y, score(model, X)) - 1


def assert_separates(model, X, y):
    scores, y = score(model, X), np.asarray(y, bool)
    assert scores[y].min() > scores[~y].max()


def assert_same_output(model, X, expected_model, expected_X):
    np.testing.assert_array_equal(output(model, X), output(expected_model, expected_X), strict=True)
