"""What users do with a fitted model, as each library spells it. A job returns the call to time, or None."""

from collections import deque
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np

from bench import contenders
from bench.tables import Split

EXPLAINED_ROWS = {True: 2000, False: 20}  # by whether it is boosting: the peer for forests takes far longer
Call = Callable[[], Any] | None


class Fitted(NamedTuple):
    library: str
    model: Any
    shape: contenders.Shape
    split: Split
    folder: Path


def predict(fitted: Fitted, rows: int | None = None) -> Call:
    split = fitted.split if rows is None else fitted.split._replace(X_new=fitted.split.X_new[:rows])
    return lambda: contenders.predict(fitted.model, split)


def staged(fitted: Fitted) -> Call:
    method = getattr(fitted.model, "staged_predict" if fitted.split.is_regression else "staged_predict_proba", None)
    return method and (lambda: deque(method(fitted.split.X_new), 1))


def out_of_bag(fitted: Fitted) -> Call:
    """The whole fit, since no library gives the estimates apart from it."""
    model = type(fitted.model)(**fitted.model.get_params(deep=False) | {"oob_score": True, "bootstrap": True})
    return lambda: model.fit(fitted.split.X, fitted.split.y)


def importances(fitted: Fitted) -> Call:
    if fitted.library == "intelex" or (fitted.library == "sklearn" and fitted.shape.boosts):
        return None  # one works them out within its fit, and the other has none
    return lambda: fitted.model.feature_importances_


def shap_values(fitted: Fitted, rows: int | None = None) -> Call:
    model, X = fitted.model, fitted.split.X_new[: rows or EXPLAINED_ROWS[fitted.shape.boosts]]
    if fitted.library == "gputrees":
        return lambda: model.shap_values(X)
    if fitted.library == "lightgbm":
        return lambda: model.predict(X, pred_contrib=True)
    if fitted.library == "xgboost":
        import xgboost

        return lambda: model.get_booster().predict(xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True)
    if fitted.library == "intelex" or fitted.shape.boosts:
        return None
    import shap

    explainer = shap.TreeExplainer(model)
    return lambda: explainer.shap_values(X)


def save(fitted: Fitted) -> Call:
    model, path = fitted.model, fitted.folder / "model.ubj"
    return {
        "gputrees": lambda: model.save(path),
        "xgboost": lambda: model.save_model(path),
        "lightgbm": lambda: model.booster_.save_model(path),
    }.get(fitted.library, lambda: joblib.dump(model, path))


def load(fitted: Fitted) -> Call:
    save(fitted)()
    module, path = import_module(type(fitted.model).__module__.partition(".")[0]), fitted.folder / "model.ubj"
    return {
        "gputrees": lambda: module.load(path),
        "xgboost": lambda: module.Booster(model_file=path),
        "lightgbm": lambda: module.Booster(model_file=path),
    }.get(fitted.library, lambda: joblib.load(path))


def to_onnx(fitted: Fitted) -> Call:
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    model, X = fitted.model, fitted.split.X
    ports = [("X", FloatTensorType([None, X.shape[1]]))]
    return {
        "gputrees": lambda: model.to_onnx(),
        "xgboost": lambda: onnxmltools.convert_xgboost(model, initial_types=ports),
        "lightgbm": lambda: onnxmltools.convert_lightgbm(model, initial_types=ports),
        # Imported here, so that a release that does not suit scikit-learn's fails this peer alone.
        "sklearn": lambda: import_module("skl2onnx").to_onnx(model, np.asarray(X[:1], np.float32)),
    }.get(fitted.library)


def to_treelite(fitted: Fitted) -> Call:
    import treelite

    model = fitted.model
    return {
        "gputrees": lambda: model.to_treelite(),
        "xgboost": lambda: treelite.frontend.from_xgboost(model.get_booster()),
        "lightgbm": lambda: treelite.frontend.from_lightgbm(model.booster_),
        "sklearn": lambda: treelite.sklearn.import_model(model),
    }.get(fitted.library)


# A job on one row is called over and over, as a server would. Any other is one call on a new model, in turn.
ONE_ROW = {"one row": lambda fitted: predict(fitted, 1), "one-row SHAP": lambda fitted: shap_values(fitted, 1)}
JOBS: dict[str, Callable[[Fitted], Call]] = {
    "predict": predict,
    "predict again": predict,
    "staged": staged,
    "out-of-bag": out_of_bag,
    "importances": importances,
    "SHAP": shap_values,
    "save": save,
    "load": load,
    "ONNX": to_onnx,
    "Treelite": to_treelite,
    **ONE_ROW,
}
