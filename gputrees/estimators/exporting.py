"""The methods that hand a model to ONNX and to Treelite, and its rows after it."""

from importlib import import_module
from typing import Any

import numpy as np

from gputrees.data.inputs import read_input
from gputrees.export.blueprint import Blueprint, float_type
from gputrees.export.ports import feeds
from gputrees_backends.devices import host_backend
from gputrees_backends.protocol import HostArray


def _blueprint(model: Any) -> Blueprint:
    from gputrees.estimators.blueprints import blueprint_of  # it lists the estimators, which import this module

    return blueprint_of(model)


def _export(model: Any, library: str, dtype: Any) -> Any:
    blueprint, floats = _blueprint(model), float_type(dtype)
    blueprint.require_range_of(floats)
    try:
        exporter = import_module(f"gputrees.export.{library}")
    except ModuleNotFoundError as error:
        advice = f'from the {library} extra: pip install "path/to/gputrees[{library}]"'
        raise ModuleNotFoundError(f"to_{library} needs {error.name}, {advice}.") from error
    return exporter.export(blueprint, floats)


class Exporting:
    def to_onnx(self, dtype: Any = "float64") -> Any:
        """Return the model as an ONNX graph that takes X's columns by name, or one matrix if X was an array.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default="float64"
            Of the numbers that go in and come out. Thresholds and sums are float64 with either.

        Returns
        -------
        onnx.ModelProto
            Its outputs are "prediction", or "label" and "probabilities". `onnx_inputs` fills its inputs.

        Examples
        --------
        >>> from onnxruntime import InferenceSession
        >>> from gputrees import DecisionTreeRegressor
        >>> model = DecisionTreeRegressor().fit({"town": ["Ayr", "Rye"]}, [5.0, 8.0])
        >>> InferenceSession(model.to_onnx().SerializeToString()).run(None, {"town": ["Rye"]})
        [array([8.])]
        """
        return _export(self, "onnx", dtype)

    def onnx_inputs(self, X: Any, dtype: Any = "float64") -> dict[str, HostArray]:
        """Return X as the inputs of `to_onnx(dtype)`: a dict of NumPy arrays, for `InferenceSession.run`."""
        blueprint = _blueprint(self)
        return feeds(blueprint.schema, read_input(X), blueprint.name, float_type(dtype))

    def to_treelite(self, dtype: Any = "float64") -> Any:
        """Return the model for Treelite, which predicts from `encode(X)`.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default="float64"
            Of its input, thresholds and leaves. Thresholds round so that any float32 value stays on its side.

        Returns
        -------
        treelite.Model

        Examples
        --------
        >>> from treelite import gtil
        >>> from gputrees import DecisionTreeRegressor
        >>> model = DecisionTreeRegressor().fit({"town": ["Ayr", "Rye"]}, [5.0, 8.0])
        >>> gtil.predict(model.to_treelite(), model.encode({"town": ["Rye"]}))
        array([[[8.]]])
        """
        return _export(self, "treelite", dtype)

    def encode(self, X: Any) -> HostArray:
        """Return X as the trees see it: a dense float64 matrix on the host, of shape (n_samples, n_features_in_).

        A missing number is NaN. A category is its place in `schema_.features[i].categories`, from 1, or 0 if it is
        missing or unseen. Times are in microseconds, and a column is counted from its `origin`.
        """
        blueprint = _blueprint(self)
        table = blueprint.schema.read(read_input(X), blueprint.name)
        block = table.read(host_backend(1), slice(0, table.row_count), slice(0, table.column_count))
        return np.array(block, np.float64, order="C")
