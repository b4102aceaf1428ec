"""What every estimator shares: checked input, a schema, a device, and a fit that lands whole or not at all."""

from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from gputrees.data.inputs import Input, read_input
from gputrees.data.schema import Schema
from gputrees.data.tables import Table
from gputrees.estimators.parameters import Accepts, check_parameters
from gputrees.model.prediction import Predictor, prepare
from gputrees.model.trees import Trees
from gputrees_backends.devices import choose_backend
from gputrees_backends.protocol import Backend

# A cell's mass holds a count of rows and a hessian in 63 bits.
MOST_ROWS = 2**30 - 1

# Kept beside the estimators, not in them, so that predicting changes neither their state nor their pickles.
_predictors: WeakKeyDictionary[Trees, Predictor] = WeakKeyDictionary()


class TreeEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of every estimator."""

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {}
    device: str
    n_jobs: int | None
    random_state: Any
    schema_: Schema
    trees_: Trees

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_fit_input(self, X: Any) -> Input:
        check_parameters(self.get_params(deep=False), self._own_parameters)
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
        fitted |= {"schema_": schema, "device_": backend.name, "n_features_in_": len(schema.features)}
        if schema.names is not None and all(isinstance(name, str) for name in schema.names):
            fitted["feature_names_in_"] = np.array(schema.names, object)
        self.__dict__ = {name: value for name, value in vars(self).items() if name != "feature_names_in_"} | fitted

    def _require_fitted(self) -> None:
        if "schema_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _predictor(self) -> Predictor:
        if self.trees_ not in _predictors:
            _predictors[self.trees_] = prepare(self.trees_, self.schema_.category_counts)
        return _predictors[self.trees_]

    def _read_for_prediction(self, X: Any, passes: int) -> tuple[Backend, Table]:
        table = self.schema_.read(read_input(X), type(self).__name__)
        # A model from a GPU predicts the same on a machine without one.
        return choose_backend(self.device, self.n_jobs, X, table.row_count * passes, required=False), table
