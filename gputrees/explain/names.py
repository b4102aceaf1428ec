"""What a fitted model's columns and outputs are called."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import is_classifier

from gputrees.explain.labels import shortened


def is_detector(model: Any) -> bool:
    """Its columns are an image's channels."""
    return hasattr(model, "detect")


def chosen_names(own: Sequence[Any], given: Any, parameter: str) -> Sequence[Any]:
    if given is None:
        return own
    if isinstance(given, str) or len(given := list(given)) != len(own):
        raise ValueError(f"{parameter} must be a list of {len(own)} names; got {shortened(repr(given), 80)}.")
    return list(given)


def column_names(model: Any, given: Any = None) -> Sequence[Any]:
    """An array's columns are x0, x1 and so on, as in scikit-learn."""
    own = model.schema_.names or [f"x{at}" for at in range(len(model.schema_.features))]
    return chosen_names(own, given, "feature_names")


def classes_by_output(model: Any) -> list[Sequence[Any]]:
    """Empty unless it is a classifier."""
    if not is_classifier(model):
        return []
    return list(model.classes_) if isinstance(model.classes_, list) else [model.classes_]


def score_name(model: Any, score: int, classes: Sequence[Any]) -> str:
    """Say what one of a boosted model's raw scores stands for, or one of a regressor's outputs."""
    levels = vars(model).get("_levels_", ())
    if len(classes):
        return f"the score of {shortened(classes[-1 if len(classes) == 2 else score])}"
    name = f"output {score}" if getattr(model, "n_outputs_", 1) > 1 else "the prediction"
    name = f"quantile {levels[score]}" if len(levels) > 1 else name
    return f"the logarithm of {name}" if vars(model).get("_exponentiates_") else name
