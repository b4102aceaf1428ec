"""What the plots share. matplotlib is imported only when one is drawn."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from gputrees.explain.arguments import check_counts
from gputrees.explain.labels import shortened
from gputrees_backends.protocol import HostArray

ROW_INCHES, MOST_INCHES = 0.3, 80
BLUE, ORANGE, GREEN, GREY = "#4c78a8", "#e8801a", "#3d8f4f", "#a0a0a0"
# Otherwise two dollar signs in a user's name start mathematics.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def pyplot() -> Any:
    try:
        return import_module("matplotlib.pyplot")
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install 'gputrees[plot]'") from error


def axes_or_new(ax: Any, width: float, height: float) -> Any:
    """A new figure has that size in inches, and keeps its labels within it."""
    return pyplot().subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def feature_axes(ax: Any, sizes: HostArray, names: Sequence[Any], max_features: int | None) -> tuple[Any, HostArray]:
    """Give a row to each of the largest features, from the top down. Return the Axes, and those features."""
    check_counts(1, max_features=max_features)
    top = np.argsort(-sizes, kind="stable")[:max_features]
    ax = axes_or_new(ax, 8, min(MOST_INCHES, max(3.0, 1 + ROW_INCHES * len(top))))
    ax.set_yticks(range(len(top)), [shortened(names[at]) for at in top], **AS_TYPED)
    ax.set_ylim(len(top) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    if len(top) < len(names):
        ax.set_title(f"{len(top):,} of {len(names):,} features", loc="left", fontsize="medium")
    return ax, top
