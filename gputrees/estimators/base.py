"""What every estimator shares: checked input, a schema, a device, and a fit that lands whole or not at all."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from os import PathLike
from types import ModuleType
from typing import Any, ClassVar, Self, dataclass_transform
from weakref import WeakKeyDictionary

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from gputrees.data.inputs import Input, read_input
from gputrees.data.schema import Schema
from gputrees.data.tables import Table
from gputrees.estimators.boundary import guard_methods
from gputrees.estimators.exporting import Exporting
from gputrees.estimators.parameters import Accepts, check_parameters
from gputrees.explain.description import Description
from gputrees.explain.shap import SumOfTrees, expected_values, shap_values
from gputrees.explain.summary import describe
from gputrees.model.importances import KINDS, importances
from gputrees.model.predictor import Predictor, prepare
from gputrees.model.trees import Trees
from gputrees.storage.values import UnsavedFunction
from gputrees_backends.arrays import activate_holder, is_device_array, move_beside, to_host
from gputrees_backends.devices import choose_backend
from gputrees_backends.protocol import Array, Backend, HostArray

# A cell's mass holds a count of rows and a hessian in 63 bits.
MOST_ROWS = 2**30 - 1

# Kept beside the estimators, not in them, so that predicting changes neither their state nor their pickles.
_derived: WeakKeyDictionary[object, dict[Any, Any]] = WeakKeyDictionary()


def derived[Made](trees: object, make: Callable[..., Made], *arguments: Any) -> Made:
    """Return `make(trees, *arguments)`, which is worked out once for as long as the trees live."""
    known: dict[Any, Made] = _derived.setdefault(trees, {})
    if make not in known:
        known[make] = make(trees, *arguments)
    return known[make]


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def parameters[Made](estimator: type[Made]) -> type[Made]:
    """Give a class the constructor that scikit-learn expects, from its annotated attributes and those it inherits."""
    return dataclass(estimator, eq=False, repr=False, kw_only=True)


def labels_beside(classes: HostArray, places: Array, X: Any) -> Array:
    """Return classes[places]: on X's device if they are numbers."""
    if not is_device_array(X) or classes.dtype.kind not in "biuf":
        return classes[to_host(places)]
    xp = array_namespace(places)
    return move_beside(xp.reshape(xp.take(move_beside(classes, places), xp.reshape(places, (-1,))), places.shape), X)


def log_shares(classifier: Any, X: Any) -> Array:
    """Return the logarithms of `predict_proba`, which is a list where there are several outputs."""
    with activate_holder(X), np.errstate(divide="ignore"):
        shares = classifier.predict_proba(X)
        if isinstance(shares, list):
            return [array_namespace(own).log(own) for own in shares]
        return array_namespace(shares).log(shares)


def attributes_of_columns(schema: Schema) -> dict[str, Any]:
    attributes: dict[str, Any] = {"n_features_in_": len(schema.features)}
    if schema.names is not None and all(isinstance(name, str) for name in schema.names):
        attributes["feature_names_in_"] = np.array(schema.names, object)
    return attributes


def _prepare_for(trees: Trees, schema: Schema, n_jobs: int | None) -> Predictor:
    return prepare(trees, schema.category_counts, n_jobs)


def _saving() -> ModuleType:
    from gputrees.estimators.saving import state  # it lists every estimator, so it imports this module

    return state


@parameters
class RunParameters:
    """Those that every estimator takes."""

    random_state: Any = None
    device: str = "auto"
    n_jobs: int | None = None
    verbose: int | None = None


class TreeEstimator(Exporting, RunParameters, BaseEstimator):  # type: ignore[misc]
    """The base of every estimator."""

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {}
    schema_: Schema
    trees_: Trees

    def __init_subclass__(cls, **keywords: Any) -> None:
        if cls.__module__.startswith("gputrees."):  # a user's own methods get X as it was given
            guard_methods(cls)
        super().__init_subclass__(**keywords)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_fit_input(self, X: Any) -> Input:
        given = {own.name: getattr(self, own.name) for own in fields(self)}  # a subclass's own are its business
        check_parameters(given, self._own_parameters)
        for name, value in given.items():
            if isinstance(value, UnsavedFunction):
                raise ValueError(
                    f"{name} was {value.name}, and a model file holds no code. Give it again: set_params({name}=...)."
                )
        data = read_input(X)
        shape = (data.row_count, data.column_count)
        for count, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
            if count == 0:
                raise ValueError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
        if data.row_count > MOST_ROWS:
            raise ValueError(f"X has {data.row_count} rows, over the limit of {MOST_ROWS}.")
        return data

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**32, dtype=np.int64))

    def _commit(self, schema: Schema, backend: Backend, **fitted: Any) -> None:
        """Replace all the fitted attributes in one step, so that a fit that fails leaves the last model whole."""
        fitted |= {"schema_": schema, "device_": backend.name} | attributes_of_columns(schema)
        self.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")} | fitted

    def _require_fitted(self) -> None:
        if "schema_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _predictor(self) -> Predictor:
        return derived(self.trees_, _prepare_for, self.schema_, self.n_jobs)

    def _read_for_prediction(self, X: Any, passes: int) -> tuple[Backend, Table]:
        table = self.schema_.read(read_input(X), type(self).__name__)
        # A model from a GPU predicts the same on a machine without one.
        return choose_backend(self.device, self.n_jobs, X, table.row_count * passes, required=False), table

    def _tree_weights(self) -> HostArray | None:
        """Return how much each tree counts, if each predicts the whole target."""
        return None

    def _other_importances(self) -> dict[str, HostArray | None]:
        """Return the kinds that only some estimators have; None for one that the fit did not measure."""
        return {}

    def importances(self, kind: str = "impurity") -> HostArray:
        """Return how much the model relies on each feature.

        Parameters
        ----------
        kind : {"impurity", "weight", "gain", "cover", "oob_permutation"}, default="impurity"
            The feature's share of the total gain; its number of splits; their mean gain; or their mean weight.
            "oob_permutation" is for forests and bagged trees fitted with `oob_score`: the mean rise in a tree's
            error rate or squared error when the feature is permuted among the rows that the tree did not draw.

        Returns
        -------
        ndarray of shape (n_features_in_,)
        """
        self._require_fitted()
        if "trees_" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} is not made of gputrees' trees, so has no importances.")
        if kind in KINDS:
            return importances(self.trees_, len(self.schema_.features), kind, self._tree_weights())
        others = self._other_importances()
        if kind not in others:
            raise ValueError(f"kind must be one of {[*KINDS, *others]}; got {kind!r}.")
        if (measured := others[kind]) is None:
            raise ValueError(f"{kind!r} needs the training rows, so it is measured in a fit with oob_score=True.")
        return measured.copy()

    @property
    def feature_importances_(self) -> HostArray:
        return self.importances()

    def _sum_of_trees(self) -> SumOfTrees:
        raise AttributeError(f"This {type(self).__name__} is not a sum of gputrees' trees, so has no SHAP values.")

    def _has_output_axis(self, outputs: int) -> bool:
        return outputs > 1

    def shap_values(self, X: Any) -> Array:
        """Return each feature's exact, path-dependent SHAP value for each row, on X's device.

        With `expected_value_` they sum to the raw prediction: the probabilities of trees and forests, the decision
        function of boosted classifiers, or a regressor's prediction before any link or offset.

        Returns
        -------
        array of shape (n_samples, n_features_in_) or (n_samples, n_features_in_, n_outputs)
        """
        self._require_fitted()
        model = self._sum_of_trees()
        backend, table = self._read_for_prediction(X, len(model.branches.parent))  # type: ignore[arg-type]
        with backend.activate():
            values = shap_values(backend, model, table, self.schema_.category_counts)
            return move_beside(values if self._has_output_axis(len(model.start)) else values[..., 0], X)

    @property
    def expected_value_(self) -> Any:
        """The mean raw prediction over the training rows: a float, or one for each output."""
        self._require_fitted()
        expected = expected_values(self._sum_of_trees())
        return expected if self._has_output_axis(len(expected)) else float(expected[0])

    def describe(self) -> Description:
        """Return a summary to print, or to show in a notebook: task, columns, size, device, score and top features."""
        self._require_fitted()
        return describe(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `gputrees.load` opens, in this release and in every later one.

        Parameters
        ----------
        path : str or path-like
            A file that is already there is replaced in one step, or left as it was.

        Raises
        ------
        TypeError
            If the model holds what only pickle can, such as another library's estimator.
        """
        _saving().save(self, path)

    def __getstate__(self) -> Any:
        return _saving().pickled(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_saving().unpickled(type(self), state))

    def __copy__(self) -> Self:
        """Share the trees, which going through the state would pack, unpack and check."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin


guard_methods(TreeEstimator)
