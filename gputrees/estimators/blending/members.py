"""Fits and asks a blend's members, and its final estimator. They may be any library's."""

from collections.abc import Callable, Iterator
from copy import copy
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from gputrees.data.columns import is_number
from gputrees.data.inputs import Input
from gputrees.data.outputs import Outputs
from gputrees.estimators.base import TreeEstimator
from gputrees.estimators.blending.folds import Fold
from gputrees.estimators.members import answers_of, member_prediction, select
from gputrees.numerics.hashing import derive
from gputrees_backends.arrays import activate_holder, is_device_array, move_beside
from gputrees_backends.protocol import Array, HostArray


class Running(NamedTuple):
    """The blend's settings. Our own estimators follow them, unless they have their own."""

    device: str = "auto"
    n_jobs: int | None = None
    verbose: int | None = None

    def applied_to(self, member: Any) -> Any:
        if not isinstance(member, TreeEstimator):
            return member
        unset = [name for name, default in self._field_defaults.items() if getattr(member, name) == default]
        twin = copy(member)
        twin.__dict__.update({name: getattr(self, name) for name in unset})
        return twin


class Rows(NamedTuple):
    """What a member is fitted on: those rows of `data` that have weight."""

    data: Input
    outputs: Outputs

    def take(self, places: HostArray) -> "Rows":
        targets, (kept, weights), classes = self.outputs
        own = self.outputs.weights._replace(
            kept=places if kept is None else kept[places], values=None if weights is None else weights[places]
        )
        return Rows(self.data, Outputs(targets[places], own, classes))

    def features(self) -> Any:
        return select(self.data, self.outputs.weights.kept, None)

    @property
    def classes(self) -> HostArray | None:
        return None if self.outputs.classes is None else self.outputs.classes[0]


def seeded(template: Any, seed: int) -> Any:
    """Return an unfitted copy, with a seed wherever it had none."""
    member = clone(template)
    given = member.get_params(deep=not isinstance(member, TreeEstimator))  # ours seed their own members
    unset = sorted(name for name in given if name.rsplit("__")[-1] == "random_state" and given[name] is None)
    return member.set_params(**{name: derive(seed, at) % 2**31 for at, name in enumerate(unset)}) if unset else member


def weight_keyword(member: Any) -> str | None:
    """Return the name under which a member's `fit` takes the rows' weights."""
    if isinstance(member, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, last = member.steps[-1]
        return (inner := weight_keyword(last)) and f"{name}__{inner}"
    taken = signature(member.fit).parameters
    takes_any = any(own.kind is Parameter.VAR_KEYWORD for own in taken.values())
    return "sample_weight" if takes_any or "sample_weight" in taken else None


def _takes_labels(member: Any) -> bool:
    """Otherwise it gets class numbers, as in scikit-learn's ensembles: some libraries take nothing else."""
    if isinstance(member, TreeEstimator):
        return True
    given = member.get_params()
    names_classes = any(name.endswith("class_weight") and isinstance(given[name], dict) for name in given)
    return names_classes or isinstance(member, FrozenEstimator)


def fit_copy(template: Any, rows: Rows, running: Running) -> Any:
    y, weights, classes = rows.outputs.targets[:, 0], rows.outputs.weights.values, rows.classes
    if classes is not None:
        y = classes[y.astype(np.intp)] if _takes_labels(template) else y.astype(np.intp)
    keyword = None if weights is None else weight_keyword(template)
    member = running.applied_to(clone(template))
    member.fit(rows.features(), y, **{keyword: weights} if keyword else {})
    if isinstance(member, TreeEstimator):  # so that it follows the blend's later settings too
        member.__dict__.update({name: getattr(template, name) for name in Running._fields})
    return member


class Asking(NamedTuple):
    """How members are asked."""

    classes: HostArray | None
    running: Running
    votes: bool = False  # for their labels, even if they have probabilities
    prefit: bool = False

    def classes_for(self, member: Any) -> HostArray | None:
        """Return the classes as the member knows them: labels or numbers."""
        if self.classes is None or self.prefit or _takes_labels(member):
            return self.classes
        return np.arange(len(self.classes))

    def answer(self, member: Any, X: Any) -> Array:
        """Return a table on X's device: one column of values, or one for each class."""
        member, classes = self.running.applied_to(member), self.classes_for(member)
        with activate_holder(X):
            if classes is not None and self.votes:
                chosen = move_beside(answers_of(member, X, classes)[:, None], X)
                xp = array_namespace(chosen)
                return xp.astype(chosen == move_beside(np.arange(len(classes), dtype=np.float64), X), xp.float64)
            table = member_prediction(member, X, classes)
        if classes is None and table.shape[1] != 1:
            raise ValueError(f"A blend needs one value a row, but its {type(member).__name__} gives {table.shape[1]}.")
        return table


def with_categories_of(template: Any, fitted: Any) -> Any:
    """A column of numbers with a stray word is one of categories, also in the fold that holds the word out."""
    if not (isinstance(fitted, TreeEstimator) and hasattr(fitted, "categorical_features")):
        return template
    listed = {at: own.categories for at, own in enumerate(fitted.schema_.features) if own.categories}
    is_mixed = any(is_number(own[0]) != is_number(own[-1]) for own in listed.values())
    return clone(template).set_params(categorical_features=list(listed)) if is_mixed else template


def held_out_answer(template: Any, rows: Rows, fold: Fold, asking: Asking) -> Array:
    fitted, classes = rows.take(fold.fitted), rows.classes
    if classes is not None and len(np.unique(fitted.outputs.targets)) < 2:
        # Many estimators refuse to fit one class, and that would not tell the better ones anyway.
        return np.full((len(fold.held_out), len(classes)), 1 / len(classes))
    return asking.answer(fit_copy(template, fitted, asking.running), rows.take(fold.held_out).features())


def run_all(
    task: Callable[..., Any], calls: list[tuple[Any, ...]], n_jobs: int | None, bar: Iterator[int]
) -> list[Any]:
    """Each call begins with a template and `Rows`. Our estimators take turns at all the cores; others get one each."""
    in_turn = [isinstance(member, TreeEstimator) or is_device_array(rows.data.source) for member, rows, *_ in calls]
    results: list[Any] = [None] * len(calls)
    for takes_turns, workers in ((False, n_jobs), (True, 1)):
        if places := [at for at, own in enumerate(in_turn) if own == takes_turns]:
            done = Parallel(workers, return_as="generator")(delayed(task)(*calls[at]) for at in places)
            for at, result in zip(places, done, strict=True):
                results[at] = result
                next(bar, None)
    return results
