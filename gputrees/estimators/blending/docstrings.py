"""What the blends' docstrings share."""

import inspect

from gputrees.estimators.docstrings import with_shared_sections

PARAMETERS = """\
estimators : list or None
    The members, as (name, estimator) pairs or bare; "drop" leaves one out. None is gradient boosting, a random forest
    and extra trees. Those of gputrees follow the blend's `device` and `n_jobs`, and all follow its `random_state`,
    unless they have their own.
method : {"uniform", "linear", "stacking"}
    A vote or a mean; a mean with the weights that do best on held-out rows; or a final estimator fitted on those.
weights : list or None
    For "uniform": a weight for each of `estimators`.
final_estimator : estimator or None
    For "stacking". None is a linear model with no negative coefficient, or with `passthrough` gradient boosting.
passthrough : bool
    For "stacking": whether the final estimator also sees X.
cv : int, splitter, list of splits, "prefit" or None
    Which rows are held out. A number, or 5 for None, gives shuffled folds, stratified by class. "prefit" takes the
    members as they are, and holds out every row.
{running parameters}"""
ATTRIBUTES = """\
estimators_ : list of estimators
    The members that are not dropped, fitted on every row.
named_estimators_ : Bunch
    The members by name.
weights_ : ndarray of shape (len(estimators_),)
    For "uniform" and "linear": the members' weights, which sum to 1.
final_estimator_ : estimator
    For "stacking": the final estimator, which takes what `transform` returns.
n_features_in_, feature_names_in_, device_
    As for any other estimator."""


def documented[Documented](blend: Documented) -> Documented:
    text = inspect.cleandoc(blend.__doc__ or "")
    blend.__doc__ = text.replace("{blending parameters}", PARAMETERS).replace("{blending attributes}", ATTRIBUTES)
    return with_shared_sections(blend)
