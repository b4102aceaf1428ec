"""A summary of SHAP values: a row for each feature, and in it a dot for each row of X."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import check_scalar

from gputrees.data.columns import Kind
from gputrees.data.inputs import Input, read_input
from gputrees.data.schema import Feature
from gputrees.explain.arguments import check_counts, require_fitted
from gputrees.explain.canvas import AS_TYPED, GREY, feature_axes, pyplot
from gputrees.explain.labels import listed, shortened
from gputrees.explain.names import classes_by_output, column_names, score_name
from gputrees_backends.arrays import is_device_array, to_host
from gputrees_backends.protocol import HostArray

MOST_VALUES = 2**26  # that are worked out at a time
SWARM_BINS, SWARM_HEIGHT = 150, 0.38
LOW_TO_HIGH = ["#1e88e5", "#8a3fb5", "#ff0d57"]  # with no grey, which is for values that have no order
DOTS: dict[str, Any] = {"s": 9, "linewidths": 0, "rasterized": True}


def plot_shap_summary(
    model: Any,
    X: Any,
    *,
    output: Any = None,
    max_features: int | None = 20,
    max_rows: int | None = 2000,
    feature_names: Any = None,
    ax: Any = None,
) -> Any:
    """Draw a beeswarm of SHAP values, with the features of the largest mean absolute value on top.

    A dot's colour is the rank of its feature's value. Categories and missing values are grey.

    Parameters
    ----------
    model : fitted estimator that has `shap_values`
    X : frame or array
    output : label, int, (int, label) or None
        A class; a regressor's output or quantile, by number; or an output's number and one of its classes. None is
        the second of two classes, and otherwise the first.
    max_features : int or None
        The most that are shown.
    max_rows : int or None
        If X has more, a random sample is drawn, the same each time.
    feature_names : list or None
        In place of those that the model was fitted with.
    ax : matplotlib Axes or None
        None makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    require_fitted(model)
    check_counts(1, max_rows=max_rows)
    plt, names, data = pyplot(), column_names(model, feature_names), read_input(X)
    if data.row_count == 0:
        raise ValueError("X has no rows to plot.")
    outputs = np.size(model.expected_value_)
    slot, sign, explained = _chosen_output(model, output, outputs)
    # In a random order, so that no part of a sorted table hides the rest.
    rows = np.random.default_rng(0).permutation(data.row_count)[:max_rows]
    source = to_host(data.source) if is_device_array(data.source) else data.source
    batches = np.array_split(rows, min(len(rows), -(-len(rows) * len(names) * outputs // MOST_VALUES)))
    parts = (np.atleast_3d(model.shap_values(source[own])) for own in batches)
    values = np.concatenate([sign * part[..., slot] for part in parts])
    ax, top = feature_axes(ax, np.abs(values).mean(axis=0), names, max_features)
    colours = plt.matplotlib.colors.LinearSegmentedColormap.from_list("low to high", LOW_TO_HIGH).with_extremes(
        bad=GREY
    )
    sample, span = read_input(source[rows]), np.ptp(values[:, top])
    positions = model.schema_.positions(sample, type(model).__name__)
    ranks = [_ranks(model.schema_.features[at], sample, positions[at]) for at in top]
    heights = [place + _swarm(values[:, at], span) for place, at in enumerate(top)]
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.scatter(values[:, top].T.ravel(), np.concatenate(heights), c=colours(np.concatenate(ranks)), **DOTS)
    ax.set_xlabel(f"SHAP value: effect on {explained}", **AS_TYPED)
    ax.locator_params("x", nbins=6)
    bar = ax.figure.colorbar(plt.cm.ScalarMappable(cmap=colours), ax=ax, aspect=40, pad=0.02)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("value (grey: category or missing)", labelpad=-14, fontsize="small")
    return ax


def _chosen_output(model: Any, output: Any, count: int) -> tuple[int, int, str]:
    """Return its place among the `count` that have SHAP values, their sign, and its name."""
    if not (classes := classes_by_output(model)):
        slot = 0 if output is None else check_scalar(output, "output", Integral, min_val=0, max_val=count - 1)
        return slot, 1, score_name(model, slot, ())
    number, where = 0, ""
    if len(classes) > 1:
        if not (output is None or (isinstance(output, tuple) and len(output) == 2)):
            raise ValueError(f"This model has several outputs, so output must be (number, class); got {output!r}.")
        number, output = output or (0, None)
        where = f" in output {check_scalar(number, 'output', Integral, min_val=0, max_val=len(classes) - 1)}"
    own = list(classes[number])
    if output is not None and output not in own:
        raise ValueError(f"output must be one of the classes {listed(own, 100)}; got {output!r}.")
    place = int(len(own) == 2) if output is None else own.index(output)
    is_score = hasattr(model, "start_scores_") or hasattr(model, "estimator_weights_")
    name = f"the {'score' if is_score else 'probability'} of {shortened(own[place])}{where}"
    if count == 1 < len(own):  # one score serves two classes
        return 0, 2 * place - 1, name
    return sum(map(len, classes[:number])) + place, 1, name


def _ranks(feature: Feature, data: Input, position: int) -> HostArray:
    """Return each value's place from 0 to 1, which no outlier can squeeze; NaN if it has none."""
    if feature.kind is Kind.CATEGORY:
        return np.full(data.row_count, np.nan)
    ranks = rankdata(feature.encode(data.column(position), data.describe(position)), nan_policy="omit")
    if np.isnan(ranks).all() or (low := np.nanmin(ranks)) == (high := np.nanmax(ranks)):
        return np.asarray(0 * ranks + 0.5)
    return np.asarray((ranks - low) / (high - low))


def _swarm(values: HostArray, span: float) -> HostArray:
    """Stack the dots of each short stretch above and below the line in turn."""
    bins = np.rint((values - values.min()) / (span or 1.0) * SWARM_BINS)
    layers = rankdata(bins, "ordinal") - rankdata(bins, "min")
    offsets = (layers + 1) // 2 * (-1) ** layers
    return np.asarray(offsets * SWARM_HEIGHT / max(5, np.abs(offsets).max()))
