"""Gathers the facts that describe a fitted model, from its attributes."""

from collections import Counter, defaultdict
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from gputrees.data.columns import Kind
from gputrees.data.schema import Feature
from gputrees.explain.curves import function_name, kept_curves
from gputrees.explain.description import Description, Share
from gputrees.explain.labels import counted, listed, rounded, shortened
from gputrees.explain.names import column_names, is_detector
from gputrees.model.trees import LEAF, Trees, starts_of

MOST_ROWS = 10  # of a table
LIST_ROOM = 140
LONGEST_TITLE = 280
ONE_OF_A_KIND = {Kind.NUMBER: "number", Kind.DATE: "date", Kind.DURATION: "duration", Kind.EMPTY: "empty"}


def describe(model: Any) -> Description:
    features = _features(model)
    facts = {"Task": _task(model), **_columns(model, features), "Size": _size(model)}
    if chosen := getattr(model, "parameters_", None):
        facts["Settings"] = ", ".join(f"{name}={_number(value)}" for name, value in chosen.items())
    if (final := getattr(model, "final_estimator_", None)) is not None:
        facts["Stacked by"] = shortened(type(final).__name__)
    facts |= {"Fitted on": shortened(model.device_), **_score(model)}
    tables = {"Members": _blended(model), "Top features, by share of the gain": _top_features(model, features)}
    title = shortened(" ".join(repr(model).split()), LONGEST_TITLE)
    return Description(title, facts, {heading: rows for heading, rows in tables.items() if rows})


def _number(value: Any) -> str:
    return rounded(float(value)) if isinstance(value, Real) else shortened(value)


def _task(model: Any) -> str:
    outputs = getattr(model, "n_outputs_", 1)
    if is_classifier(model) and outputs > 1:
        return f"classification of {outputs:,} outputs, with these numbers of classes: {listed(model.n_classes_, 40)}"
    if is_classifier(model):
        return f"classification into {counted(len(model.classes_), 'class', 'classes')}: {listed(model.classes_, 100)}"
    if not is_regressor(model):
        return "ranking"
    levels = vars(model).get("_levels_")
    task = "regression" + f" of {outputs:,} outputs" * (outputs > 1)
    return f"{task}, at quantiles {listed(levels, 60)}" if levels else task


def _features(model: Any) -> tuple[Feature, ...] | None:
    """Members read the columns for themselves, so only one of ours that saw them all knows their kinds."""
    if is_detector(model):
        return None
    if "_members_" not in vars(model):
        return tuple(model.schema_.features)
    for member in () if getattr(model, "bootstrap_features", False) else model.estimators_:
        schema = getattr(member, "schema_", None)
        sees_all = schema and (schema.names, member.n_features_in_) == (model.schema_.names, model.n_features_in_)
        if sees_all and (features := _features(member)):
            return features
    return None


def _columns(model: Any, features: tuple[Feature, ...] | None) -> dict[str, str]:
    names = column_names(model)
    if features is None:
        return {"Channels" if is_detector(model) else "Columns": f"{len(names):,}: {listed(names, LIST_ROOM)}"}
    by_kind = defaultdict(list)
    for name, feature in zip(names, features, strict=True):
        by_kind[feature.kind].append(name)
    return {"Columns": f"{len(names):,}"} | {
        f"  {'empty' if kind is Kind.EMPTY else kind.value}": f"{len(own):,}: {listed(own, LIST_ROOM)}"
        for kind in Kind
        if (own := by_kind[kind])
    }


def _depth(trees: Trees) -> int:
    """`Trees.depth` is only a bound."""
    splits_before, depth = starts_of(trees.feature != LEAF), 0
    roots, counts, passed = trees.roots, trees.node_counts, np.ones(len(trees), np.int64)
    while (passed < counts).any():
        passed, depth = 1 + 2 * (splits_before[roots + passed] - splits_before[roots]), depth + 1
    return depth


def _size(model: Any) -> str:
    if "_members_" in vars(model):
        kinds = Counter(type(member).__name__ for member in model.estimators_)
        return f"{counted(kinds.total(), 'member')}: {listed(list(kinds), LIST_ROOM)}"
    if (trees := vars(model).get("trees_")) is None:
        count, leaves, depth = 1, model.get_n_leaves(), model.get_depth()
    else:
        count, leaves, depth = len(trees), int(np.count_nonzero(trees.feature == LEAF)), _depth(trees)
    rounds = f" in {counted(model.n_estimators_, 'round')}" if getattr(model, "n_trees_per_iteration_", 1) > 1 else ""
    return (
        f"{counted(count, 'tree')}{rounds}, {counted(leaves, 'leaf', 'leaves')}, depth {'up to ' * (count > 1)}{depth}"
    )


def _score(model: Any) -> dict[str, str]:
    if hasattr(model, "oob_score_"):
        usual = "accuracy" if is_classifier(model) else "R squared"
        measure = function_name(model.oob_score) if callable(model.oob_score) else usual
        return {"Score": f"{measure} {_number(model.oob_score_)} on out-of-bag rows"}
    curves = kept_curves(model)
    if curve := curves.get("validation") or curves.get("folds"):
        text = (
            f"{curve.measure} {rounded(curve.values[curve.rounds])} on {'the ' * ('folds' not in curves)}{curve.rows}"
        )
        text += " that chose the rounds" * ("folds" in curves)
        return {"Score": text + ("" if np.isnan(curve.values[0]) else f" ({rounded(curve.values[0])} with no trees)")}
    return {"Score": "not measured in the fit" + "; set oob_score=True" * hasattr(model, "oob_score")}


def _kind(feature: Feature) -> str:
    return ONE_OF_A_KIND.get(feature.kind) or counted(len(feature.categories), "category", "categories")


def _blended(model: Any) -> list[Share]:
    """Return a blend's members, the heaviest first. A stack has no weights."""
    named = [pair for pair in getattr(model, "named_estimators_", {}).items() if not isinstance(pair[1], str)]
    weights = getattr(model, "weights_", [None] * len(named))
    rows = [
        Share(shortened(name), shortened(type(own).__name__), weight)
        for (name, own), weight in zip(named, weights, strict=True)
    ]
    return sorted(rows, key=lambda row: -(row.share or 0))[:MOST_ROWS]


def _top_features(model: Any, features: tuple[Feature, ...] | None) -> list[Share]:
    shares, names = getattr(model, "feature_importances_", np.empty(0)), column_names(model)
    top = [at for at in np.argsort(-shares, kind="stable")[:MOST_ROWS] if shares[at] > 0]
    return [Share(shortened(names[at]), _kind(features[at]) if features else "", float(shares[at])) for at in top]
