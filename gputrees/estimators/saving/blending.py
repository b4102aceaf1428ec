"""The record of a blend, and what must be true of it."""

from typing import Any

import numpy as np

from gputrees.estimators.base import TreeEstimator
from gputrees.estimators.blending.members import Asking, Running
from gputrees.estimators.blending.naming import is_dropped
from gputrees.estimators.blending.pools import Pool
from gputrees.model.checks import all_within, require
from gputrees.storage.records import Field, array_of, list_of, of_type, or_none, read_record, write_record

LARGEST = 1e200
_POOL = {
    "coefficients": Field("coef_", array_of(np.float64)),
    "intercepts": Field("intercept_", array_of(np.float64)),
    "floors": Field("floors_", or_none(array_of(np.float64))),
}
BLEND = {
    "names": Field("_names_", list_of(of_type(str))),
    "members": Field("_members_", of_type(list)),
    "votes": Field("_votes_", of_type(bool)),
    "prefit": Field("_prefit_", of_type(bool)),
    "member_weights": Field("_weights_", array_of(np.float64), optional=True),
    "final": Field(
        "final_estimator_",
        lambda final: Pool(**read_record(_POOL, final)) if isinstance(final, dict) else final,
        lambda final: write_record(_POOL, vars(final)) if isinstance(final, Pool) else final,
        optional=True,
    ),
    "passthrough": Field("_passthrough_", of_type(bool), optional=True),
}


def check_blend(model: Any) -> None:
    state, used = vars(model), [member for member in model._members_ if not is_dropped(member)]
    classes, is_stack = state.get("classes_"), "final_estimator_" in state
    require(len(set(model._names_)) == len(model._names_) == len(model._members_), "Not every member has its own name.")
    require(used and model.n_outputs_ == 1, "A blend must have members, and one output.")
    require(classes is not None or not model._votes_, "Only classifiers vote.")
    require(is_stack == ("_passthrough_" in state) != ("_weights_" in state), "Expected weights or a final estimator.")
    for member in used:
        _check_member(member, Asking(classes, Running(), prefit=model._prefit_))
    if not is_stack:
        weights = model._weights_
        require(len(weights) == len(used) and all_within(weights, 0, 1) and weights.any(), "The weights are wrong.")
    elif isinstance(pool := model.final_estimator_, Pool):
        require(len(pool.coef_) == len(used) and not model._passthrough_, "The coefficients are not the members'.")
        require(len(pool.intercept_) == state.get("n_classes_", 1), "The intercepts are not those of the classes.")
        require(all_within(np.r_[pool.coef_, pool.intercept_], -LARGEST, LARGEST), "A coefficient is out of range.")
        floors = pool.floors_
        suit = floors is classes if floors is None or classes is None else len(floors) == len(classes)
        require(suit and (floors is None or all_within(floors, 1 / LARGEST, 1)), "The floors are wrong.")
    else:
        _check_member(model.final_estimator_, Asking(classes, Running()))


def _check_member(member: Any, asking: Asking) -> None:
    """Ours have had their own checks, and check their own input. Others come only from pickles."""
    require(hasattr(member, "predict"), "Expected estimators.")
    if isinstance(member, TreeEstimator):
        own, known = vars(member).get("classes_"), asking.classes_for(member)
        require("schema_" in vars(member), "A member is not fitted.")
        require(vars(member).get("n_outputs_", 1) == 1, "A member has several outputs.")
        agree = own is known if own is None or known is None else set(own.tolist()) <= set(known.tolist())
        require(agree, "A member has other classes than the blend.")
