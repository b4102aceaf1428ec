"""Fits and asks the members of a bagging ensemble that are not grown in batches. Data stays in its own container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from array_api_compat import array_namespace
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from gputrees.data.inputs import Input
from gputrees_backends.arrays import activate_holder, move_beside, to_host
from gputrees_backends.protocol import Array, HostArray


def select(data: Input, rows: HostArray | None, features: HostArray | None) -> Any:
    """Return part of X, as the same kind of frame or array. None is all."""
    part = data.source
    if data.names is not None:
        if features is not None:
            # A frame's names must differ, also when a column is drawn twice.
            distinct = len(set(features.tolist())) == len(features)
            columns = [part.get_column(data.names[feature]) for feature in features.tolist()]
            named = {own.name if distinct else f"{own.name}_{place}": own for place, own in enumerate(columns)}
            part = nw.from_dict(named, backend=part.implementation)
        return (part if rows is None else part[rows]).to_native()
    with activate_holder(part):
        for axis, places in enumerate((rows, features)):
            if places is not None:
                part = array_namespace(part).take(part, move_beside(places, part), axis=axis)
    return part


def fit_member(
    template: Any,
    seed: int,
    data: Input,
    kept: HostArray | None,
    features: HostArray | None,
    y: HostArray,
    counts: HostArray,
    weights: HostArray | None,
) -> Any:
    """Fit a copy on the `kept` rows, each drawn `counts` times: as weights if it takes those, else as repeats."""
    member = clone(template)
    seeded = sorted(name for name in member.get_params() if name.rsplit("__")[-1] == "random_state")
    member.set_params(**{name: (seed + offset) % 2**31 for offset, name in enumerate(seeded)})
    if has_fit_parameter(member, "sample_weight"):
        given = move_beside(counts * (1.0 if weights is None else weights), data.source)
        return member.fit(select(data, kept, features), move_beside(y, data.source), sample_weight=given)
    if weights is not None:
        raise ValueError(f"{type(member).__name__} takes no sample_weight, so weights need bootstrap=True.")
    drawn = np.repeat(np.arange(len(counts)), counts)
    return member.fit(
        select(data, drawn if kept is None else kept[drawn], features), move_beside(y[drawn], data.source)
    )


def member_prediction(member: Any, X: Any, class_count: int | None) -> Array:
    """Return a float64 table on X's device: a row's values, or its share for each of the ensemble's classes."""
    has_shares = class_count is not None and hasattr(member, "predict_proba")
    answer = move_beside(member.predict_proba(X) if has_shares else member.predict(X), X)
    xp = array_namespace(answer)
    answer = xp.astype(xp.reshape(answer, (answer.shape[0], -1)), xp.float64)
    if class_count is None:
        return answer
    if not has_shares:
        return xp.astype(answer == move_beside(np.arange(float(class_count)), X), xp.float64)
    # The member may have drawn no row of some classes. Those read a last column of zeros.
    places = np.full(class_count, answer.shape[1])
    places[to_host(member.classes_).astype(np.intp)] = np.arange(answer.shape[1])
    return xp.take(xp.concat([answer, xp.zeros_like(answer[:, :1])], axis=1), move_beside(places, X), axis=1)
