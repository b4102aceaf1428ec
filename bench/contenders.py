"""Each library's models at equal settings.

Boosting has 255 bins, rate 0.1, no penalty, no sampling and no early stopping. Trees and forests have their defaults.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss, mean_pinball_loss, ndcg_score, root_mean_squared_error

from bench.tables import Split, as_numbers

LEAF_ROWS = 20
# To the module that it needs. A name that ends in "cuda" also needs a GPU.
CONTENDERS = {
    "gputrees-cpu": "gputrees",
    "gputrees-cuda": "gputrees",
    "xgboost-cpu": "xgboost",
    "xgboost-cuda": "xgboost",
    "lightgbm-cpu": "lightgbm",
    "sklearn-cpu": "sklearn",
    "intelex-cpu": "sklearnex",
}
# To the libraries that have it. XGBoost's forest is there because no other runs on a GPU.
MODELS = {
    "GradientBoosting": ("gputrees", "xgboost", "lightgbm", "sklearn"),
    "RandomForest": ("gputrees", "intelex", "sklearn", "xgboost-cuda"),
    "ExtraTrees": ("gputrees", "intelex", "sklearn"),
    "DecisionTree": ("gputrees", "sklearn"),
    "AdaBoost": ("gputrees", "sklearn"),
}
QUANTILE, QUERY_ROWS, RANKED_ROWS, GRADE_EDGES = 0.9, 50, 30, (0, 2, 4)
LOSSES = {
    "quantile": {
        "gputrees": {"loss": "quantile", "quantile": QUANTILE},
        "sklearn": {"loss": "quantile", "quantile": QUANTILE},
        "lightgbm": {"objective": "quantile", "alpha": QUANTILE},
        "xgboost": {"objective": "reg:quantileerror", "quantile_alpha": QUANTILE},
    },
    "ranking": {
        "gputrees": {"ndcg_at": RANKED_ROWS},
        "lightgbm": {"lambdarank_truncation_level": RANKED_ROWS},
        "xgboost": {"lambdarank_num_pair_per_sample": RANKED_ROWS},
    },
}


class Shape(NamedTuple):
    rounds: int = 100
    depth: int | None = 6
    leaves: int | None = None
    model: str = "GradientBoosting"
    categories: bool = False  # whether gputrees' trees and forests get the frame, or the same codes as their peers
    loss: str | None = None  # of boosting: "quantile" or "ranking"; by default the log loss or the squared error

    @property
    def boosts(self) -> bool:
        return self.model == "GradientBoosting"


def installed(model: str = "GradientBoosting") -> list[str]:
    from gputrees_backends.cuda import runtime

    try:
        runtime.open_gpu(None)
        devices = ("cpu", "cuda")
    except runtime.NoGpuError:
        devices = ("cpu",)
    names = [name for name in CONTENDERS if name.startswith(MODELS[model]) and name.endswith(devices)]
    return [name for name in names if find_spec(CONTENDERS[name])]


def as_taken(name: str, shape: Shape, split: Split) -> Split:
    if shape.boosts or (shape.categories and name.startswith("gputrees")):
        return split
    # Given a missing value, intelex would hand the fit to scikit-learn, whose AdaBoost refuses one.
    return as_numbers(split, fill_missing=name.startswith("intelex") or shape.model == "AdaBoost")


def make(name: str, shape: Shape, is_regression: bool) -> Any:
    library, device = name.split("-")
    kind = "Ranker" if shape.loss == "ranking" else "Regressor" if is_regression else "Classifier"
    model = (_booster if shape.boosts else _classic)(library, device, shape, kind)
    return model.set_params(**LOSSES[shape.loss][library]) if shape.loss else model


def fit(model: Any, split: Split, shape: Shape) -> Any:
    if shape.loss != "ranking":
        return model.fit(split.X, split.y)
    queries = np.arange(len(split.y)) // QUERY_ROWS
    grouping = {"group": np.bincount(queries)} if type(model).__name__ == "LGBMRanker" else {"qid": queries}
    return model.fit(split.X, np.digitize(split.y, GRADE_EDGES), **grouping)


def _classic(library: str, device: str, shape: Shape, kind: str) -> Any:
    limits = {"max_depth": shape.depth, "max_leaf_nodes": shape.leaves}
    if shape.model != "DecisionTree":
        limits |= {"n_estimators": shape.rounds, "n_jobs": -1}
    if shape.model == "AdaBoost":
        limits = {"n_estimators": shape.rounds}
    if library == "xgboost":
        return _xgboost_forest(device, shape, kind)
    if library == "gputrees":
        return getattr(import_module(library), shape.model + kind)(device=device, verbose=0, **limits)
    module = f"{CONTENDERS[f'{library}-cpu']}.{'tree' if shape.model == 'DecisionTree' else 'ensemble'}"
    return getattr(import_module(module), shape.model + kind)(**limits)


def _xgboost_forest(device: str, shape: Shape, kind: str) -> Any:
    """Its share of features is fixed: 0.2 is about the square root of 28 columns."""
    own = {"subsample": 0.632, "colsample_bynode": 1.0 if kind == "Regressor" else 0.2, "min_child_weight": 0}
    limits = {"n_estimators": shape.rounds, "max_depth": shape.depth or 0, "max_leaves": shape.leaves or 0}
    return getattr(import_module("xgboost"), f"XGBRF{kind}")(device=device, **limits, **own)


def _booster(library: str, device: str, shape: Shape, kind: str) -> Any:
    rounds, depth, leaves = shape[:3]
    is_regression = kind == "Regressor"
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


def held_out_error(predicted: np.ndarray, split: Split, shape: Shape) -> float:
    """Return the RMSE, pinball loss or 1 - NDCG; for classes, the log loss, error rate or Brier score."""
    if shape.loss == "ranking":
        gains = 2.0 ** np.digitize(split.y_new, GRADE_EDGES) - 1
        return 1 - ndcg_score(gains.reshape(-1, QUERY_ROWS), predicted.reshape(-1, QUERY_ROWS), k=RANKED_ROWS)
    if shape.loss == "quantile":
        return float(mean_pinball_loss(split.y_new, predicted, alpha=QUANTILE))
    if split.is_regression:
        return float(root_mean_squared_error(split.y_new, predicted))
    shares = predicted.astype(np.float64)
    if shape.model == "AdaBoost":  # its shares are not probabilities
        return float(np.mean(shares.argmax(axis=1) != split.y_new))
    if not shape.boosts:  # they give probabilities of zero
        return float(((shares - np.eye(shares.shape[1])[split.y_new]) ** 2).sum(axis=1).mean())
    return float(log_loss(split.y_new, shares / shares.sum(axis=1, keepdims=True), labels=range(shares.shape[1])))
