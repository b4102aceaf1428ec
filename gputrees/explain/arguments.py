"""Checks of what the functions here are given."""

from numbers import Integral
from typing import Any

from sklearn.utils import check_scalar


def require_fitted(model: Any) -> None:
    if not hasattr(model, "_require_fitted"):
        raise TypeError(
            f"Expected one of gputrees' estimators, such as a pipeline's last step; got a {type(model).__name__}."
        )
    model._require_fitted()


def check_counts(least: int, **given: Any) -> None:
    """None is no limit."""
    for name, value in given.items():
        if value is not None:
            check_scalar(value, name, Integral, min_val=least)
