"""Quick members, and members whose answers are known."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import gputrees as gt

METHODS = ["uniform", "linear", "stacking"]
each_method = pytest.mark.parametrize("method", METHODS)


def own_members(task, **parameters):
    boosting = getattr(gt, f"GradientBoosting{task}")(n_estimators=4, learning_rate=0.5, max_depth=2, **parameters)
    return [("boosting", boosting), ("tree", getattr(gt, f"DecisionTree{task}")(max_depth=4, **parameters))]


def blend(task, method="linear", members=None, **parameters):
    kind = getattr(gt, f"Blending{task}")
    return kind(members or own_members(task), **{"method": method, "cv": 3, "random_state": 0} | parameters)


def finest(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


class Column(RegressorMixin, BaseEstimator):
    """Predicts a column of X."""

    def __init__(self, at=0):
        self.at = at

    def fit(self, X, y, sample_weight=None):
        self.rows_ = np.asarray(X)[:, -1]
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.at]


class Columns(ClassifierMixin, BaseEstimator):
    """Its probabilities are a run of X's columns. Like XGBoost, it takes only class numbers, and all of them."""

    def __init__(self, at=0):
        self.at = at

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        if self.classes_.tolist() != list(range(len(self.classes_))):
            raise ValueError("Expected class numbers.")
        return self

    def predict_proba(self, X):
        return X[:, self.at * len(self.classes_) : (self.at + 1) * len(self.classes_)]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)
