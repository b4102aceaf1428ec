"""Each family's fitted model, as the exporters take it."""

from typing import Any

import numpy as np

from gputrees.estimators.adaboost import AdaBoost, AdaBoostClassifier
from gputrees.estimators.boosting.fitted import Boosted
from gputrees.estimators.cart import Cart, CartClassifier
from gputrees.estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from gputrees.export.blueprint import Blueprint, Link
from gputrees.model.votes import likeliest_only
from gputrees.numerics.sums import whole_units


def blueprint_of(model: Any) -> Blueprint:
    model._require_fitted()
    name = type(model).__name__
    if not isinstance(model, Cart | Boosted | AdaBoost):
        raise TypeError(f"{name} cannot be exported: only CART trees, and forests, bagging and boosting of them, can.")
    if "trees_" not in vars(model):
        raise TypeError(
            f"This {name} cannot be exported: its members are {vars(model)['estimator_']!r}, "
            "not gputrees' single trees without class_weight."
        )
    plain = Blueprint(name, model.schema_, model.trees_, np.zeros(len(model.trees_)))
    if isinstance(model, Cart):
        classes = model._classes() if isinstance(model, CartClassifier) else None
        return plain._replace(start=np.zeros(sum(model._sizes())), classes=classes, averaged=True)
    return _boosted(model, plain) if isinstance(model, Boosted) else _adaptive(model, plain)


def _boosted(model: Boosted, plain: Blueprint) -> Blueprint:
    plain, learned = plain._replace(start=model.start_scores_), vars(model)
    if isinstance(model, GradientBoostingClassifier):
        link = Link.SIGMOID if len(model.classes_) == 2 else Link.SOFTMAX
        return plain._replace(link=link, classes=[model.classes_], steepness=2.0 if learned["_halves_odds_"] else 1.0)
    if not isinstance(model, GradientBoostingRegressor):
        return plain._replace(ranks=True)
    if len(learned["_levels_"]) > 1:
        return plain._replace(link=Link.SORT, levels=learned["_levels_"])
    return plain._replace(link=Link.EXP if learned["_exponentiates_"] else Link.IDENTITY)


def _adaptive(model: AdaBoost, plain: Blueprint) -> Blueprint:
    says = model._says()
    if not isinstance(model, AdaBoostClassifier):
        return plain._replace(link=Link.MEDIAN, weights=whole_units(says, 60))
    # The margins are these scores less a constant, which the softmax ignores.
    count = len(model.classes_)
    trees = likeliest_only(model.trees_, says * (count / says.sum() / max(count - 1, 1) ** 2))
    return plain._replace(trees=trees, start=np.zeros(count), link=Link.SOFTMAX, classes=[model.classes_])
