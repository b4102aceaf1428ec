"""Each library's boosting at equal settings: 255 bins, rate 0.1, no penalty, no sampling, no early stopping."""

from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from bench.tables import Split

LEAF_ROWS = 20
# To the module that it needs. A name that ends in "cuda" also needs a GPU.
CONTENDERS = {
    "gputrees-cpu": "gputrees",
    "gputrees-cuda": "gputrees",
    "xgboost-cpu": "xgboost",
    "xgboost-cuda": "xgboost",
    "lightgbm-cpu": "lightgbm",
    "sklearn-cpu": "sklearn",
}


class Shape(NamedTuple):
    rounds: int = 100
    depth: int | None = 6
    leaves: int | None = None


def installed() -> list[str]:
    from gputrees_backends.cuda import runtime

    try:
        runtime.open_gpu(None)
        devices = ("cpu", "cuda")
    except runtime.NoGpuError:
        devices = ("cpu",)
    return [name for name, module in CONTENDERS.items() if find_spec(module) and name.endswith(devices)]


def make(name: str, shape: Shape, is_regression: bool) -> Any:
    library, device = name.split("-")
    rounds, depth, leaves = shape
    kind = "Regressor" if is_regression else "Classifier"
    limits = {"max_depth": depth, "max_leaf_nodes": leaves, "min_samples_leaf": LEAF_ROWS}
    if library == "gputrees":
        import gputrees

        return getattr(gputrees, f"GradientBoosting{kind}")(n_estimators=rounds, device=device, verbose=0, **limits)
    if library == "sklearn":
        from sklearn import ensemble

        return getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=rounds, early_stopping=False, **limits)
    common = {"n_estimators": rounds, "learning_rate": 0.1, "reg_lambda": 0, "max_bin": 255}
    if library == "lightgbm":
        import lightgbm

        own = {"max_depth": depth or -1, "num_leaves": leaves or 2 ** (depth or 17), "min_child_samples": LEAF_ROWS}
        return getattr(lightgbm, f"LGBM{kind}")(verbose=-1, **common, **own)
    import xgboost

    # XGBoost limits a leaf by its hessian, not its rows; a classifier keeps the default of 1.
    own = {"max_depth": depth or 0, "max_leaves": leaves or 0, "min_child_weight": LEAF_ROWS if is_regression else 1}
    policy = "lossguide" if leaves else "depthwise"
    return getattr(xgboost, f"XGB{kind}")(device=device, grow_policy=policy, enable_categorical=True, **common, **own)


def predict(model: Any, split: Split) -> np.ndarray:
    return np.asarray(model.predict(split.X_new) if split.is_regression else model.predict_proba(split.X_new))


def held_out_error(predicted: np.ndarray, split: Split) -> float:
    """Return the root mean squared error, or the log loss."""
    if split.is_regression:
        return float(root_mean_squared_error(split.y_new, predicted))
    shares = predicted.astype(np.float64)
    return float(log_loss(split.y_new, shares / shares.sum(axis=1, keepdims=True), labels=range(shares.shape[1])))
