"""What each estimator keeps of a fit, and what must be true of it. The names are the format's: never change one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gputrees.estimators import adaboost, bagging, decision_tree, forest, gradient_boosting, hough, many_way, ranker
from gputrees.estimators.base import TreeEstimator
from gputrees.estimators.blending.estimator import BlendingClassifier, BlendingRegressor
from gputrees.estimators.boosting.estimator import AUTOMATIC
from gputrees.estimators.parameters import LEVEL, check_parameters
from gputrees.estimators.saving.blending import BLEND, check_blend
from gputrees.estimators.saving.hough import HOUGH, check_hough
from gputrees.estimators.saving.many_way import MANY_WAY, RANGES, check_many_way
from gputrees.estimators.saving.stages import SEED, read_stages, write_stages
from gputrees.model.checks import MOST_NODES, all_within, check_trees, require
from gputrees.storage import records
from gputrees.storage.records import Field, array_of, as_it_is, integer, list_of, of_type, read_classes

MOST_OUTPUTS = 2**24
COUNT, FLOATS = integer(1, MOST_NODES), array_of(np.float64)


class Family(NamedTuple):
    fields: dict[str, Field]
    check: Callable[[Any], None]  # that the fields agree; it gets a model with those, and no parameters


def _optional(fields: dict[str, Field]) -> dict[str, Field]:
    return {name: field._replace(optional=True) for name, field in fields.items()}


def _read_several_classes(classes: Any) -> Any:
    return list_of(read_classes)(classes) if isinstance(classes, list) and len(classes) > 1 else read_classes(classes)


# That the command fitted on.
FILE = records.named(
    target=of_type(str),
    missing=list_of(of_type(str)),
    decimal_commas=of_type(bool),
    unnamed_columns=integer(0, MOST_NODES),
)
COMMON = {
    "columns": Field("schema_", records.read_schema, records.write_schema),
    "device": Field("device_", of_type(str)),
    "file": Field("_file_", lambda record: records.read_record(FILE, record), optional=True),
}
TREES = {"trees": Field("trees_", records.read_trees, records.write_trees)}
OUTPUTS = {"outputs": Field("n_outputs_", integer(1, MOST_OUTPUTS))}
CLASSES = {"classes": Field("classes_", read_classes)}
SEVERAL_CLASSES = {"classes": Field("classes_", _read_several_classes)}
TEMPLATE = {"template": Field("estimator_", as_it_is)}
TREES_OR_MEMBERS = _optional(TREES | {"members": Field("_members_", of_type(list))})

TREE = COMMON | OUTPUTS | TREES | {"max_features": Field("max_features_", COUNT, optional=True)}
OUT_OF_BAG = {
    "oob_score": Field("oob_score_", as_it_is),
    "oob_predictions": Field("oob_prediction_", array_of(np.float64, 2)),
    "oob_probabilities": Field("oob_decision_function_", array_of(np.float64, 3)),
    "oob_importances": Field("_permutation_importances_", FLOATS),
}
FOREST = TREE | TEMPLATE | {"stages": Field("_stages_", read_stages, write_stages)} | _optional(OUT_OF_BAG)
BAGGING = FOREST | TREES_OR_MEMBERS
ADABOOST = {
    **(COMMON | OUTPUTS | TEMPLATE | TREES_OR_MEMBERS),
    "member_weights": Field("estimator_weights_", FLOATS),
    "member_errors": Field("estimator_errors_", FLOATS),
}
BOOSTING = {
    **(COMMON | TREES),
    "start_scores": Field("start_scores_", FLOATS),
    "rounds": Field("n_estimators_", COUNT),
    "trees_per_round": Field("n_trees_per_iteration_", COUNT),
    "chosen_parameters": Field("parameters_", of_type(dict)),
    "seed": Field("_seed_", SEED),
    "training_scores": Field("train_score_", FLOATS, optional=True),
    "validation_scores": Field("validation_score_", FLOATS, optional=True),
    "fold_scores": Field("fold_scores_", array_of(np.float64, 2), optional=True),
}
BOOSTED_VALUES = {
    **(BOOSTING | OUTPUTS),
    "quantiles": Field("_levels_", lambda levels: tuple(of_type(list)(levels)), list),
    "exponentiates": Field("_exponentiates_", of_type(bool)),
}
BOOSTED_CLASSES = BOOSTING | CLASSES | {"halves_odds": Field("_halves_odds_", of_type(bool))}


def _check_whole_trees(model: Any) -> None:
    """Trees of which each predicts the whole target."""
    outputs, has_classes = model.n_outputs_, hasattr(model, "classes_")
    sizes = np.ravel(model.n_classes_) if has_classes else np.ones(outputs, np.int8)
    require(len(sizes) == outputs, "The classes are not those of the outputs.")
    slots = int(sizes.sum()) if has_classes or outputs > 1 else 0
    check_trees(model.trees_, model.schema_.category_counts, slots, votes_for_all=not has_classes)


def _check_tree(model: Any) -> None:
    _check_whole_trees(model)
    require(len(model.trees_) == 1, "A decision tree must have one tree.")


def _check_members(model: Any) -> int:
    """Return how many there are. Estimators among them have had their own checks, and check their own input."""
    members = vars(model).get("_members_")
    require((members is None) == ("trees_" in vars(model)), "An ensemble must have either trees or members.")
    if members is None:
        _check_whole_trees(model)
        template = model.estimator_  # it is handed those trees
        require(type(template) is model._tree_class, "The template is not a tree of the ensemble's kind.")
        require("schema_" not in vars(template), "The template is fitted.")
        return len(model.trees_)
    require(members and all(hasattr(own, "predict") for own in (*members, model.estimator_)), "Expected estimators.")
    classes = vars(model).get("classes_")
    require(classes is None or (isinstance(classes, np.ndarray) and model.n_outputs_ == 1), "Expected one output.")
    for member in (own for own in members if type(own) in FAMILIES):
        require("schema_" in vars(member), "A member is not fitted.")
        require(vars(member).get("n_outputs_", 1) == model.n_outputs_, "A member has other outputs than the ensemble.")
        own = vars(member).get("classes_")
        agree = own is classes if own is None or classes is None else set(own.tolist()) <= set(classes.tolist())
        require(agree, "A member has other classes than the ensemble.")
    return len(members)


def _check_ensemble(model: Any) -> None:
    count, stages, columns = _check_members(model), model._stages_, model.n_features_in_
    require(stages and stages[-1].members.stop == count, "The stages do not add up to the members.")
    require(all(stage.sampling.features <= columns for stage in stages), "More columns are drawn than there are.")
    importances = vars(model).get("_permutation_importances_")
    require(importances is None or len(importances) == columns, "The importances are not those of the columns.")


def _check_adaboost(model: Any) -> None:
    count, weights = _check_members(model), model.estimator_weights_
    require(model.n_outputs_ == 1, "AdaBoost must have one output.")
    require(count <= len(weights) == len(model.estimator_errors_), "Not every member has a weight and an error.")
    usable = all_within(weights[:count], np.finfo(float).tiny, np.finfo(float).max / (2 * count))
    require(usable or count == 1, "A member's weight is out of range.")


def _check_boosting(model: Any) -> None:
    trees, start, levels = model.trees_, model.start_scores_, vars(model).get("_levels_", ())
    require(all(map(LEVEL.test, levels)) and (len(levels) < 2 or model.n_outputs_ == 1), "The quantiles are wrong.")
    require(len(start) == model._score_count(vars(model)), "The start scores are not those of the outputs.")
    require(np.isfinite(start).all(), "A start score is not finite.")
    has_vectors = len(trees.votes) > 0 and vars(model).get("n_outputs_", 1) > 1
    require(not (has_vectors and (levels or model._exponentiates_)), "Only squared error has leaves that are vectors.")
    check_trees(trees, model.schema_.category_counts, len(start) if has_vectors else 0, votes_for_all=True)
    require(has_vectors or model.n_trees_per_iteration_ % len(start) == 0, "A round has no tree for some output.")
    require(len(trees) == model.n_estimators_ * model.n_trees_per_iteration_, "The trees do not make up the rounds.")
    folds = vars(model).get("fold_scores_")
    require(folds is None or (folds.ndim == 2 and folds[:, 1:].size), "The folds' scores are not those of any round.")
    curves = [vars(model).get(name, start) for name in ("train_score_", "validation_score_")]
    require(all(map(len, curves)), "A list of scores is empty.")
    # A warm start uses these in place of "auto".
    require(model.parameters_.keys() <= set(AUTOMATIC), "A chosen parameter is not one that a fit chooses.")
    check_parameters(model.parameters_, {})


# All that a file can name.
FAMILIES: dict[type[TreeEstimator], Family] = {
    decision_tree.DecisionTreeRegressor: Family(TREE, _check_tree),
    decision_tree.DecisionTreeClassifier: Family(TREE | SEVERAL_CLASSES, _check_tree),
    many_way.C45Classifier: Family(COMMON | OUTPUTS | CLASSES | MANY_WAY, check_many_way),
    many_way.ID3Classifier: Family(COMMON | OUTPUTS | CLASSES | MANY_WAY | RANGES, check_many_way),
    forest.RandomForestRegressor: Family(FOREST, _check_ensemble),
    forest.RandomForestClassifier: Family(FOREST | SEVERAL_CLASSES, _check_ensemble),
    forest.ExtraTreesRegressor: Family(FOREST, _check_ensemble),
    forest.ExtraTreesClassifier: Family(FOREST | SEVERAL_CLASSES, _check_ensemble),
    bagging.BaggingRegressor: Family(BAGGING, _check_ensemble),
    bagging.BaggingClassifier: Family(BAGGING | SEVERAL_CLASSES, _check_ensemble),
    adaboost.AdaBoostRegressor: Family(ADABOOST, _check_adaboost),
    adaboost.AdaBoostClassifier: Family(ADABOOST | CLASSES, _check_adaboost),
    gradient_boosting.GradientBoostingRegressor: Family(BOOSTED_VALUES, _check_boosting),
    gradient_boosting.GradientBoostingClassifier: Family(BOOSTED_CLASSES, _check_boosting),
    BlendingRegressor: Family(COMMON | OUTPUTS | BLEND, check_blend),
    BlendingClassifier: Family(COMMON | OUTPUTS | CLASSES | BLEND, check_blend),
    ranker.GradientBoostingRanker: Family(BOOSTING, _check_boosting),
    hough.HoughForest: Family(COMMON | TREES | HOUGH, check_hough),
}
