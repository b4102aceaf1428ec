"""What a blend's parameters accept, alone and together, and what its members must be."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gputrees.data.outputs import Outputs
from gputrees.estimators.blending.members import weight_keyword
from gputrees.estimators.blending.naming import Named, is_dropped, with_names
from gputrees.estimators.parameters import FLAG, NONE, NOT_NEGATIVE, Accepts, any_of, exactly, integer_from
from gputrees_backends.arrays import to_host
from gputrees_backends.protocol import HostArray

METHOD_OF = {"weights": "uniform", "final_estimator": "stacking", "passthrough": "stacking"}
PREFIT = exactly("prefit")


def _is_estimator(value: Any) -> bool:
    return not isinstance(value, type) and all(hasattr(value, name) for name in ("fit", "predict", "get_params"))


def _is_members(value: Any) -> bool:
    used = [member for _, member in with_names(value) if not is_dropped(member)]
    return bool(used) and all(map(_is_estimator, used))


def _is_weights(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or (hasattr(value, "__array__") and np.ndim(value) == 1)
    return is_list and all(map(NOT_NEGATIVE.test, value))


def _is_splits(value: Any) -> bool:
    return not isinstance(value, str | bytes) and (hasattr(value, "split") or isinstance(value, Iterable))


OWN_PARAMETERS = {
    "estimators": [Accepts("a list of estimators or (name, estimator) pairs, not all 'drop'", _is_members), NONE],
    "method": any_of("uniform", "linear", "stacking"),
    "weights": [Accepts("a list of finite numbers from 0 up", _is_weights), NONE],
    "final_estimator": [Accepts("an estimator", _is_estimator), NONE],
    "passthrough": [FLAG],
    "cv": [integer_from(2), Accepts("a splitter or a list of splits", _is_splits), PREFIT, NONE],
    "voting": any_of("soft", "hard"),
}


def check_agreement(blend: Any, groups: Any) -> None:
    for name, method in METHOD_OF.items():
        value = getattr(blend, name)
        if blend.method != method and (value if FLAG.test(value) else value is not None):
            raise ValueError(f"{name}={value!r} needs method={method!r}; got method={blend.method!r}.")
    if groups is not None and (blend.method == "uniform" or not hasattr(blend.cv, "get_n_splits")):
        raise ValueError("groups needs method='linear' or 'stacking', and a cv that uses them, such as GroupKFold.")


def check_member(name: str, member: Any, outputs: Outputs, prefit: bool) -> None:
    wanted, other = ("regressor", "classifier") if outputs.classes is None else ("classifier", "regressor")
    if hasattr(member, "__sklearn_tags__") and get_tags(member).estimator_type == other:
        raise ValueError(f"{name!r} must be a {wanted}, but is a {other}.")
    if not (prefit or isinstance(member, FrozenEstimator)):
        if (weights := outputs.weights.values) is not None and np.ptp(weights) and not weight_keyword(member):
            raise ValueError(f"{name!r} takes no sample_weight, so the weights above zero must be equal.")
        return
    check_is_fitted(member, msg="With cv='prefit', every estimator must be fitted already, and a %(name)s is not.")
    if outputs.classes and (unknown := set(to_host(member.classes_).tolist()) - set(outputs.classes[0].tolist())):
        raise ValueError(f"{name!r} was fitted on classes that y lacks: {list(unknown)[:10]}.")


def given_weights(weights: Any, named: Named) -> HostArray:
    """Return those of the members that are not dropped, scaled by a power of two, which leaves a tied vote tied."""
    given = np.ones(len(named)) if weights is None else np.array(weights, np.float64)
    if len(given) != len(named):
        raise ValueError(f"weights has {len(given)} entries, but estimators has {len(named)}.")
    given = given[[not is_dropped(member) for _, member in named]]
    if not given.any():
        raise ValueError("weights must be above 0 for some estimator that is not dropped.")
    return np.ldexp(given, -math.frexp(given.max())[1])
