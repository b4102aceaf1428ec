"""The parts of the estimators' docstrings that they share."""

import inspect
from typing import TypeVar

Estimator = TypeVar("Estimator", bound=type)

PARAMETERS = """\
n_estimators : int, default=100
    The number of boosting rounds.
learning_rate : float, default=0.1
    Shrinks each tree's leaves.
max_depth : int or None, default=6
    The most splits from a root to a leaf.
max_leaf_nodes : int or None, default=None
    Grow each tree best split first, up to this many leaves. `max_depth` still applies.
min_samples_split : int or float, default=2
    The fewest rows in a node that is split. A float is a share of the rows.
min_samples_leaf : int, float or "auto", default="auto"
    The fewest rows in a leaf. A float is a share of the rows; "auto" is a twentieth of them, from 1 up to 20.
l2_regularization : float, default=0.0
    Added to a leaf's sum of weighted hessians.
subsample : float, default=1.0
    The chance that a row takes part in a round.
max_features : int, float, "sqrt", "log2" or None, default=None
    How many features are drawn for each node. A float is a share of them; None is all.
max_bins : int or None, default=255
    The most bins for a numeric feature, besides the one for missing values. None gives each value its own.
categorical_features : list, "from_dtype" or None, default="from_dtype"
    Numeric columns to treat as categories, as names, positions or one flag for each column. Text and
    categorical columns always are.
random_state : int, RandomState or None, default=None
    Decides the draws of `subsample` and `max_features`. Nothing else is random.
device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    Where to fit and predict. "auto" follows input that is on a GPU, and sends large work to one if it can.
n_jobs : int or None, default=None
    CPU threads. None is all usable cores, within the limits set through joblib or threadpoolctl.
verbose : bool or None, default=None
    Whether to show a progress bar. None shows it in a terminal or notebook once a fit has run for two seconds."""

ATTRIBUTES = """\
trees_ : Trees
    The fitted trees, as flat host arrays.
start_scores_ : ndarray of shape (n_trees_per_iteration_,)
    The raw scores to which the trees add.
n_estimators_ : int
    The number of rounds fitted.
n_trees_per_iteration_ : int
    The number of trees in a round.
schema_ : Schema
    The kind of each column, and its categories.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if X was a frame whose names are all text.
device_ : str
    The device that was used: "cpu" or "cuda:N"."""


def with_shared_sections(estimator: Estimator) -> Estimator:
    """Fill in {parameters} and {attributes} in a class's docstring."""
    text = inspect.cleandoc(estimator.__doc__ or "")
    estimator.__doc__ = text.replace("{parameters}", PARAMETERS).replace("{attributes}", ATTRIBUTES)
    return estimator
