"""Runs exported models, and gives their answers in the shapes of ours."""

import numpy as np
import onnx
import onnxruntime
from sklearn.base import is_classifier
from treelite import gtil


def session_of(model, dtype="float64"):
    exported = model.to_onnx(dtype)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def ours(model, X):
    """Return the predictions, or each output's probabilities side by side."""
    if not is_classifier(model):
        return model.predict(X)
    shares = model.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares


def by_onnx(model, X, dtype="float64"):
    first, *shares = session_of(model, dtype).run(None, model.onnx_inputs(X, dtype))
    if not shares:
        return first
    expected = model.predict(X)
    np.testing.assert_array_equal(
        first, expected.astype(object) if expected.dtype.kind == "U" else expected, strict=True
    )
    return np.hstack(shares)


def by_treelite(model, X, dtype="float64"):
    table = gtil.predict(model.to_treelite(dtype), model.encode(X), nthread=1)
    if not is_classifier(model):
        return table[:, 0, 0] if table.shape[1] == 1 else table[:, :, 0]
    classes = model.classes_ if isinstance(model.classes_, list) else [model.classes_]
    if table.shape[2] == 1 and len(classes[0]) == 2:
        return np.hstack([1 - table[:, 0], table[:, 0]])
    return np.hstack([table[:, output, : len(own)] for output, own in enumerate(classes)])


def header_of(model, field):
    exported = model.to_treelite()
    return exported.get_header_accessor().get_field(field)


def assert_alike(runtime, model, X, dtype="float64"):
    expected, found = ours(model, X), runtime(model, X, dtype)
    # Treelite's softmax is in single precision, whatever the model's type.
    is_softmax = runtime is by_treelite and header_of(model, "postprocessor") == "softmax"
    tolerance = 1e-5 if dtype == "float32" else 1e-6 if is_softmax else 1e-12
    assert (found.shape, found.dtype) == (expected.shape, dtype)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
