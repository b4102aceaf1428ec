"""An ensemble's members as estimators of their own: making, fitting and asking them. Data stays in its container."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from array_api_compat import array_namespace
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from gputrees.data.batches import Stream
from gputrees.data.inputs import Input, read_input
from gputrees.data.schema import Schema
from gputrees_backends.arrays import activate_holder, move_beside, to_host
from gputrees_backends.protocol import Array, HostArray

SHARED_WITH_MEMBERS = {
    *("schema_", "device_", "n_features_in_", "feature_names_in_"),
    *("n_outputs_", "classes_", "n_classes_", "max_features_"),
}


class OnDemand(Sequence[Any]):
    """A list whose items are made when they are asked for."""

    def __init__(self, count: int, make: Callable[[int], Any]) -> None:
        self._places, self._make = range(count), make

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(map(self._make, self._places[index]))
        return self._make(self._places[index])


def tree_of(ensemble: Any, tree: Any, number: int) -> Any:
    """Make an unfitted tree into one of an ensemble's."""
    shared = {name: value for name, value in vars(ensemble).items() if name in SHARED_WITH_MEMBERS}
    vars(tree).update(shared, trees_=ensemble.trees_.part(number, number + 1))
    return tree.set_params(device=ensemble.device, n_jobs=ensemble.n_jobs)


def in_fitted_order(data: Input, schema: Schema, reader: str) -> Input:
    positions = np.array(schema.positions(data, reader))
    return data if np.array_equal(positions, range(data.column_count)) else read_input(select(data, None, positions))


def select(data: Input, rows: HostArray | None, features: HostArray | None) -> Any:
    """Return part of X, as the same kind of frame or array. None is all."""
    part = data.source
    if isinstance(part, Stream):
        raise TypeError("Members that are fitted one by one need X in memory, not in batches or on Dask.")
    if data.names is not None and isinstance(part, np.ndarray):  # a structured array
        part = part if rows is None else part[rows]
        if features is None:
            return part
        names = [str(data.names[feature]) for feature in features.tolist()]
        unique = names if len(set(names)) == len(names) else [f"{name}_{place}" for place, name in enumerate(names)]
        return np.rec.fromarrays(
            [part[name] for name in names], [(new, part.dtype[old]) for new, old in zip(unique, names, strict=True)]
        )
    if data.names is not None:
        if features is not None:
            # A frame's names must differ, also when a column is drawn twice.
            distinct = len(set(features.tolist())) == len(features)
            columns = [part.get_column(data.names[feature]) for feature in features.tolist()]
            named = {own.name if distinct else f"{own.name}_{place}": own for place, own in enumerate(columns)}
            part = nw.from_dict(named, backend=part.implementation)
        return (part if rows is None else part[rows]).to_native()
    if issparse(part):
        part = part if rows is None else part[rows]
        return part if features is None else part[:, features]
    with activate_holder(part):
        for axis, places in enumerate((rows, features)):
            if places is not None:
                part = array_namespace(part).take(part, move_beside(places, part), axis=axis)
    return part


def _beside(y: HostArray, data: Input) -> Array:
    return move_beside(y, data.source) if y.dtype.kind in "biuf" else y


def takes_weights(estimator: Any) -> bool:
    """A blend does only if all its parts do."""
    parts = estimator._parts() if hasattr(estimator, "_parts") else []
    return bool(has_fit_parameter(estimator, "sample_weight")) and all(map(takes_weights, parts))


def fit_member(
    template: Any,
    seed: int,
    data: Input,
    kept: HostArray | None,
    features: HostArray | None,
    y: HostArray,
    counts: HostArray,
    weights: HostArray | None,
    may_weigh: bool = True,
) -> Any:
    """Fit a copy on the `kept` rows, each drawn `counts` times: as weights if it takes those, else as repeats."""
    member = clone(template)
    seeded = sorted(name for name in member.get_params() if name.rsplit("__")[-1] == "random_state")
    member.set_params(**{name: (seed + offset) % 2**31 for offset, name in enumerate(seeded)})
    if may_weigh and takes_weights(member):
        given = move_beside(counts * (1.0 if weights is None else weights), data.source)
        return member.fit(select(data, kept, features), _beside(y, data), sample_weight=given)
    if weights is not None:
        raise ValueError(f"{type(member).__name__} takes no sample_weight, so weights need bootstrap=True.")
    drawn = np.repeat(np.arange(len(counts)), counts)
    return member.fit(select(data, drawn if kept is None else kept[drawn], features), _beside(y[drawn], data))


def _places(classes: HostArray, labels: HostArray) -> HostArray:
    if classes.dtype != object:
        return np.searchsorted(classes, labels)
    places = {label: at for at, label in enumerate(classes.tolist())}  # text and numbers cannot be compared
    return np.array([places[label] for label in labels.tolist()], np.intp)


def answers_of(member: Any, X: Any, classes: HostArray | None) -> HostArray:
    """Return a member's values or class numbers, on the host."""
    predicted = np.ravel(to_host(member.predict(X)))
    return (predicted if classes is None else _places(classes, predicted)).astype(np.float64)


def member_prediction(member: Any, X: Any, classes: HostArray | None) -> Array:
    """Return a float64 table on X's device: a row's values, or its share for each of the ensemble's classes."""
    if classes is not None and not hasattr(member, "predict_proba"):
        return move_beside(1.0 * (answers_of(member, X, classes)[:, None] == np.arange(len(classes))), X)
    answer = move_beside(member.predict(X) if classes is None else member.predict_proba(X), X)
    xp = array_namespace(answer)
    answer = xp.astype(xp.reshape(answer, (answer.shape[0], -1)), xp.float64)
    if classes is None:
        return answer
    # The member may have drawn no row of some classes. Those read a last column of zeros.
    places = np.full(len(classes), answer.shape[1])
    places[_places(classes, to_host(member.classes_))] = np.arange(answer.shape[1])
    return xp.take(xp.concat([answer, xp.zeros_like(answer[:, :1])], axis=1), move_beside(places, X), axis=1)
