"""The scores that a boosted fit kept, in the units in which people quote them."""

from typing import Any, NamedTuple

import numpy as np

from gputrees.explain.labels import counted, shortened
from gputrees_backends.protocol import HostArray

# For each loss: its usual name, and that measure over the loss that is minimised.
MEASURES = {
    "log_loss": ("log loss", 1),
    "exponential": ("exponential loss", 1),
    "squared_error": ("RMSE", 2),
    "absolute_error": ("mean absolute error", 1),
    "huber": ("Huber loss", 1),
    "quantile": ("pinball loss", 1),
    "poisson": ("Poisson deviance", 2),
    "gamma": ("gamma deviance", 2),
    "tweedie": ("Tweedie deviance", 2),
}


class Curve(NamedTuple):
    rows: str  # that were scored
    measure: str
    values: HostArray  # entry k is after k rounds; NaN if unknown
    rounds: int  # the entry that speaks for the fitted model


def function_name(function: Any) -> str:
    """A loaded model has only the name."""
    return shortened(getattr(function, "__name__", None) or getattr(function, "name", function), 80)


def _of_loss(model: Any, scores: HostArray) -> tuple[str, HostArray]:
    if hasattr(model, "ndcg_at"):
        return f"NDCG@{model.ndcg_at}", scores
    if callable(model.loss):
        return function_name(model.loss), -scores
    name, factor = MEASURES[model.loss]
    values = -factor * scores / (1 if hasattr(model, "classes_") else len(model.start_scores_))
    return name, np.sqrt(values) if name == "RMSE" else values


def kept_curves(model: Any) -> dict[str, Curve]:
    """Return those of "training", "validation" and "folds" that the model has."""
    curves = {}
    for key, attribute in (("training", "train_score_"), ("validation", "validation_score_")):
        if (scores := getattr(model, attribute, None)) is not None:
            name, values = (
                _of_loss(model, scores) if model.scoring == "loss" else (function_name(model.scoring), scores)
            )
            curves[key] = Curve(f"{key} rows", name, values, min(model.n_estimators_, len(scores) - 1))
    if (folds := getattr(model, "fold_scores_", None)) is not None:
        scores = folds.mean(axis=0)
        best = 1 + int(np.argmax(scores[1 : model.n_estimators_ + 1]))
        curves["folds"] = Curve(counted(len(folds), "held-out fold"), *_of_loss(model, scores), best)
    return curves
