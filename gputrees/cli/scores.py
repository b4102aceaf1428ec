"""How good predictions are."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier

from gputrees_backends.protocol import HostArray

LEAST_PROBABILITY = 1e-15
TIE = 1e-6


class Outcomes(NamedTuple):
    """A few numbers for each row. For a classifier, `true` and `predicted` are places in its classes; -1 is none."""

    true: HostArray
    predicted: HostArray
    chance: HostArray  # that a classifier gave the true class


def outcomes(model: Any, X: Any, y: HostArray) -> Outcomes:
    if not is_classifier(model):
        return Outcomes(y, model.predict(X), np.empty(0))
    chances = model.predict_proba(X)
    true = places_in(model.classes_, y)
    return Outcomes(true, best_places(model, X, chances), np.where(true < 0, 0.0, chances[np.arange(len(y)), true]))


def best_places(model: Any, X: Any, chances: HostArray) -> HostArray:
    """Return the places of `model.predict(X)` in the classes. Only ties, which each model breaks its way, need it."""
    best: HostArray = chances.argmax(axis=1)
    is_tied = np.count_nonzero(chances >= chances.max(axis=1, keepdims=True) - TIE, axis=1) > 1
    if is_tied.any():
        best[is_tied] = places_in(model.classes_, model.predict(rows_of(X, is_tied)))
    return best


def rows_of(X: Any, wanted: HostArray) -> Any:
    return X[wanted] if isinstance(X, np.ndarray) else X.filter(wanted)


def places_in(classes: HostArray, labels: HostArray) -> HostArray:
    places = {label: at for at, label in enumerate(classes.tolist())}
    return np.array([places.get(label, -1) for label in labels.tolist()], np.intp)


def score_lines(model: Any, seen: Outcomes) -> list[str]:
    scores = _of_classes(seen, len(model.classes_)) if is_classifier(model) else _of_quantities(seen)
    return [f"  {name:<9} {value}" for name, value in scores.items()]


def _of_classes(seen: Outcomes, class_count: int) -> dict[str, str]:
    counts = np.bincount(seen.true + 1, minlength=class_count + 1)
    scores = {
        "accuracy": f"{np.mean(seen.true == seen.predicted):.4f}  "
        f"(the commonest class has {counts[1:].max() / counts.sum():.4f})",
        "log loss": f"{0 - np.log(np.maximum(seen.chance, LEAST_PROBABILITY)).mean():.4f}",
    }
    if class_count == 2 and counts[1:].all() and not counts[0]:
        scores["ROC AUC"] = f"{metrics.roc_auc_score(seen.true, np.where(seen.true, seen.chance, 1 - seen.chance)):.4f}"
    return scores


def _of_quantities(seen: Outcomes) -> dict[str, str]:
    if seen.predicted.ndim > 1:
        raise ValueError(f"The model predicts {seen.predicted.shape[1]} values a row, and only one can be scored.")
    scores = {"R2": f"{metrics.r2_score(seen.true, seen.predicted):.4f}"} if np.ptp(seen.true) else {}
    scores["RMSE"] = f"{metrics.root_mean_squared_error(seen.true, seen.predicted):.6g}"
    return scores | {"MAE": f"{metrics.mean_absolute_error(seen.true, seen.predicted):.6g}"}
