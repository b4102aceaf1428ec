"""The parts of the estimators' docstrings that they share. Defaults are in each signature."""

import inspect
import re

SECTIONS = {
    "shape parameters": """\
max_depth : int or None
    The most splits from a root to a leaf.
max_leaf_nodes : int or None
    Grow each tree best split first, up to this many leaves. `max_depth` still applies.
min_samples_split : int or float
    The fewest rows in a node that is split. A float is a share of the rows.
max_features : int, float, "sqrt", "log2" or None
    How many features are drawn for each node. A float is a share of them; None is all.
monotonic_cst : dict, list or None
    For features by name or position, or for each in turn: 1 if the prediction may only rise with it, -1 if it may
    only fall, and 0 for neither. A classifier needs two classes, and constrains the second's probability.
max_bins : int or None
    The most bins for a numeric feature, besides the one for missing values. None gives each value its own.
{categorical_features}""",
    "categorical_features": """\
categorical_features : list, "from_dtype" or None
    Numeric columns to treat as categories, as names, positions or one flag for each column. Text and
    categorical columns always are.""",
    "many-way parameters": """\
max_depth : int or None
    The most splits from the root to a leaf.
{categorical_features}
{running parameters}""",
    "many-way attributes": """\
tree_ : ManyWayTree
    The nodes.
{classes_}
schema_ : Schema
    The columns, with each one's categories in the order of a split's children.""",
    "running parameters": """\
random_state : int, RandomState or None
    Decides every random draw.
device : {"auto", "cpu", "cuda", "cuda:N"}
    Where to fit and predict. "auto" follows input that is on a GPU, and sends large work to one if it can.
n_jobs : int or None
    CPU threads. None is all usable cores, within the limits set through joblib or threadpoolctl.
verbose : bool or None
    Whether to show a progress bar. None shows it in a terminal or notebook once a fit has run for two seconds.""",
    "boosting parameters": """\
n_estimators : int or "auto"
    The number of rounds. "auto" finds it on held-out rows, and also makes the other "auto" parameters follow the
    table's size; with a number they give textbook boosting. `parameters_` has what they became.
learning_rate : float or "auto"
    Shrinks each tree's leaves.
min_samples_leaf : int, float or "auto"
    The fewest rows in a leaf. A float is a share of the rows.
min_child_weight : float
    The least sum of weighted hessians in a leaf.
min_weight_fraction_leaf : float
    The same, as a share of that of all the rows.
min_split_gain : float
    What a split must gain: twice the fall in the summed loss, to second order.
l1_regularization : float
    Taken from the size of a leaf's sum of weighted gradients.
l2_regularization : float or "auto"
    Added to a leaf's sum of weighted hessians.
max_delta_step : float or None
    The furthest that a leaf moves a raw score, before the learning rate.
subsample : float or "auto"
    The chance that a row takes part in a tree.
colsample_bytree : float
    The share of the features that a tree may use. `max_features` draws among them.
num_parallel_tree : int
    Each round averages a forest of this many trees, which differ by their sampling.
interaction_cst : list of lists, "pairwise", "no_interactions" or None
    The features, by name or position, that may share a path. Those not listed make one more group.
init : "zero" or None
    The raw scores before the first round. None is the best constant.
early_stopping : bool or "auto"
    Whether to stop when the validation score no longer improves, and keep the best round. "auto" does if
    `n_iter_no_change` is set, or if `X_val` is given and `n_estimators` is "auto". False holds out no rows.
n_iter_no_change : int or None
    Stop after this many rounds without improvement. None is 10, or 30 if `n_estimators` is "auto".
validation_fraction : float
    The share of the rows that early stopping holds out if there is no `X_val`.
scoring : "loss", str or callable
    The score of a round: the negated loss, or a scikit-learn scorer.
tol : float
    The least rise in the score that counts as an improvement.
warm_start : bool
    Keep the rounds so far, and add to them up to `n_estimators`.
{shape parameters}
{running parameters}""",
    "boosting fit": """\
X : frame or array of shape (n_samples, n_features)
    A pandas, Polars or Arrow frame, or a NumPy or CuPy array. Text and missing values need no preparation.
y : array-like of shape (n_samples,)
    The targets. A regressor takes several columns.
sample_weight : array-like of shape (n_samples,), default=None
    Non-negative weights. Rows of weight zero are dropped.
X_val, y_val, sample_weight_val : default=None
    Rows to score after each round.
callback : callable, default=None
    Called after each round with a record of `rounds`, `train_score` and `validation_score`. True stops the fit.""",
    "tree parameters": """\
min_samples_leaf : int or float
    The fewest distinct rows in a leaf. A float is a share of the rows.
min_weight_fraction_leaf : float
    The least share of a tree's weight in a leaf.
min_impurity_decrease : float
    The least fall in impurity, times the node's share of the tree's weight, for which a node is split.
ccp_alpha : float
    Prune to the smallest subtree that minimises impurity plus this much for each leaf.
{shape parameters}
{running parameters}""",
    "criterion for values": """\
criterion : {"squared_error", "poisson", "absolute_error"}
    The impurity. With "absolute_error", leaves are exact weighted medians, and a split is chosen by how well it
    separates the rows above the node's median from those below.""",
    "criterion for classes": """\
criterion : {"gini", "entropy", "log_loss"}
    The impurity. The last two are the same.""",
    "splitter": """\
splitter : {"best", "random"}
    Whether each feature offers its best split or one at random.""",
    "class_weight": """\
class_weight : dict, list of dict, "balanced" or None
    Multiplies the rows' weights; several outputs take a dict each. "balanced" makes the classes' totals equal. A
    forest also takes "balanced_subsample", which does so within each tree's sample.""",
    "ensemble parameters": """\
n_estimators : int
    The number of members.
bootstrap : bool
    Whether rows are drawn with replacement.
max_samples : int, float or None
    How many rows each member draws. A float is a share of them; None is as many as there are.
oob_score : bool or callable
    Whether to predict each row from the members that did not draw it. A callable `metric(y_true, y_pred)` replaces
    accuracy or R squared.
warm_start : bool
    Keep the members so far, and add to them up to `n_estimators`.""",
    "bagging parameters": """\
estimator : estimator or None
    What is copied for each member. None is a gputrees decision tree.
max_features : int or float
    How many columns each member sees. A float is a share of them.
bootstrap_features : bool
    Whether those are drawn with replacement.
{ensemble parameters}
{running parameters}""",
    "adaboost parameters": """\
n_estimators : int
    The most members. The fit ends early at one that is perfect, or no better than chance.
learning_rate : float
    Multiplies each member's weight, and so the change in the rows' weights.
resample : bool or "auto"
    Whether a member gets rows drawn by their weights, and not the weights. "auto" draws for regression, and for an
    estimator that takes no `sample_weight`.
{running parameters}""",
    "adaboost attributes": """\
estimators_ : sequence of estimators
    The fitted members. Trees are made on demand.
estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
    Each member's weight and weighted error; 0 and 1 after an early end.
{attributes}""",
    "attributes": """\
trees_ : Trees
    The fitted trees, as flat host arrays.
feature_importances_ : ndarray of shape (n_features_in_,)
    The same as `importances("impurity")`.
schema_ : Schema
    The kind of each column, and its categories.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if X was a frame whose names are all text.
device_ : str
    The device that was used: "cpu" or "cuda:N".""",
    "boosting attributes": """\
start_scores_ : ndarray of shape (n_trees_per_iteration_,)
    The raw scores to which the trees add.
n_estimators_ : int
    The number of rounds fitted.
n_trees_per_iteration_ : int
    The number of trees in a round.
parameters_ : dict
    What each parameter that may be "auto" was.
train_score_, validation_score_ : ndarray
    With validation rows or a callback: the score before the first round and after each. Higher is better.
fold_scores_ : ndarray of shape (n_folds, rounds tried + 1)
    If held-out folds chose the rounds: minus each one's mean loss, before the first round and after each.
{attributes}""",
    "ensemble attributes": """\
estimators_ : sequence of estimators
    The fitted members. Trees are made on demand.
estimators_samples_ : sequence of ndarray
    The rows that each drew, with repeats.
oob_score_ : float
    With `oob_score`: the score of the rows that some member left out.
{n_outputs_}""",
    "classes_": """\
classes_ : ndarray of shape (n_classes,)
    The labels, sorted; with several outputs, a list of those.
n_classes_ : int
    Their number.""",
    "n_outputs_": "n_outputs_ : int\n    The number of columns of y.",
    "tree_": "tree_ : TreeView\n    The nodes, under scikit-learn's names.",
    "estimators_features_": "estimators_features_ : sequence of ndarray\n    The columns that each member takes.",
    "oob_prediction_": """\
oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
    With `oob_score`: the out-of-bag predictions; NaN for a row that every member drew, or of weight zero.""",
    "oob_decision_function_": """\
oob_decision_function_ : ndarray of shape (n_samples, n_classes) or (n_samples, n_classes, n_outputs)
    With `oob_score`: the out-of-bag probabilities; NaN for a row that every member drew, or of weight zero.""",
}


def _filled(text: str) -> str:
    return re.sub(r"^\{([\w ]+)\}$", lambda found: _filled(SECTIONS[found[1]]), text, flags=re.MULTILINE)


def with_shared_sections[Documented](estimator: Documented) -> Documented:
    """Fill in each line of a docstring that names a section in braces."""
    estimator.__doc__ = _filled(inspect.cleandoc(estimator.__doc__ or ""))
    return estimator
