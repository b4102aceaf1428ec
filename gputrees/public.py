"""The names that `gputrees` exports."""

from gputrees.data.batches import Batches
from gputrees.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gputrees.estimators.bagging import BaggingClassifier, BaggingRegressor
from gputrees.estimators.blending.estimator import BlendingClassifier, BlendingRegressor
from gputrees.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputrees.estimators.decomposition import bias_variance
from gputrees.estimators.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gputrees.estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from gputrees.estimators.hough import HoughForest
from gputrees.estimators.many_way import C45Classifier, ID3Classifier
from gputrees.estimators.ranker import GradientBoostingRanker
from gputrees.estimators.saving.state import load
from gputrees.explain.beeswarm import plot_shap_summary
from gputrees.explain.plots import plot_importances, plot_learning_curve
from gputrees.explain.tree_plot import plot_tree
from gputrees.explain.tree_text import export_text
from gputrees.model.checks import ModelFileError
from gputrees_backends.devices import show_devices

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "Batches",
    "BlendingClassifier",
    "BlendingRegressor",
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "HoughForest",
    "ID3Classifier",
    "ModelFileError",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "bias_variance",
    "export_text",
    "load",
    "plot_importances",
    "plot_learning_curve",
    "plot_shap_summary",
    "plot_tree",
    "show_devices",
]
