"""Plots of importances and of the learning curve."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from gputrees.explain.arguments import require_fitted
from gputrees.explain.canvas import AS_TYPED, BLUE, GREEN, GREY, ORANGE, axes_or_new, feature_axes
from gputrees.explain.curves import Curve, kept_curves
from gputrees.explain.labels import counted
from gputrees.explain.names import column_names
from gputrees_backends.arrays import is_device_array, to_host
from gputrees_backends.foreign import borrow

IMPORTANCES = {
    "impurity": "share of the gain",
    "weight": "number of splits",
    "gain": "mean gain of a split",
    "cover": "mean weight of a split",
    "oob_permutation": "rise in out-of-bag error when permuted",
}
COLOURS = {"training": BLUE, "validation": ORANGE, "folds": GREEN, "given": ORANGE}


def plot_importances(
    model: Any, kind: str = "impurity", *, max_features: int | None = 20, feature_names: Any = None, ax: Any = None
) -> Any:
    """Draw a bar for each of the features on which a model relies most.

    Parameters
    ----------
    model : fitted estimator
    kind : str
        As for `model.importances`.
    max_features : int or None
        The most that are shown.
    feature_names : list or None
        In place of those that the model was fitted with.
    ax : matplotlib Axes or None
        None makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    require_fitted(model)
    values = model.importances(kind)
    ax, top = feature_axes(ax, values, column_names(model, feature_names), max_features)
    bars = ax.barh(range(len(top)), values[top], color=BLUE)
    ax.bar_label(bars, fmt="{:.1%}" if kind == "impurity" else "{:.0f}" if kind == "weight" else "{:.3g}", padding=3)
    ax.set_xlabel(IMPORTANCES[kind])
    if kind == "impurity":
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.margins(x=0.15)
    return ax


def plot_learning_curve(model: Any, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw a boosted model's score after each round.

    Parameters
    ----------
    model : fitted gradient boosting or AdaBoost
    X, y : rows and their targets, or None
        Their accuracy or R squared is drawn. None draws what a gradient-boosted fit measured: its training and
        validation rows' scores, or those of the held-out folds that chose its rounds.
    ax : matplotlib Axes or None
        None makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    require_fitted(model)
    name = type(model).__name__
    if not hasattr(model, "staged_predict"):
        raise ValueError(f"A learning curve needs a model that is fitted in rounds, and a {name} is not.")
    curves = kept_curves(model) if X is None and y is None else {"given": _measured(model, X, y)}
    if not curves:
        raise ValueError(
            f"This {name} scored no rows in its fit. Pass X and y"
            + ", or fit with X_val" * hasattr(model, "scoring")
            + "."
        )
    ax, kept = axes_or_new(ax, 7, 4), getattr(model, "n_estimators_", 0)
    for key, curve in curves.items():
        marker = "o" if np.isfinite(curve.values).sum() < 20 else ""
        ax.plot(curve.values, color=COLOURS[key], label=curve.rows, marker=marker, markersize=3)
    if kept and "given" not in curves:
        ax.axvline(kept, color=GREY, linestyle="--", label=f"the model: {counted(kept, 'round')}")
    ax.set_xlabel("rounds")
    ax.set_ylabel(curve.measure, **AS_TYPED)
    ax.locator_params("x", integer=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="best")
    return ax


def _measured(model: Any, X: Any, y: Any) -> Curve:
    if X is None or y is None:
        raise ValueError("Give both X and y, or neither.")
    if hasattr(model, "ndcg_at") or len(vars(model).get("_levels_", ())) > 1:
        raise ValueError("A ranker, or several quantiles, can be scored only in the fit. Give it X_val, and no X here.")
    measure, metric = ("accuracy", accuracy_score) if is_classifier(model) else ("R squared", r2_score)
    scores = [np.nan, *(metric(_on_host(y), _on_host(predicted)) for predicted in model.staged_predict(X))]
    return Curve("given rows", measure, np.array(scores), len(scores) - 1)


def _on_host(values: Any) -> Any:
    return to_host(own) if is_device_array(own := borrow(values)) else values
