"""Compares each loss with XGBoost's and LightGBM's at equal settings, on a real table. Prints Markdown."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import xgboost
from sklearn import metrics
from sklearn.model_selection import GroupShuffleSplit
from sklearn.multioutput import MultiOutputRegressor

import gputrees
from bench import contenders, tables

LIBRARIES = ("gputrees", "xgboost", "lightgbm")
SHAPE = contenders.Shape(200, 4)


class Case(NamedTuple):
    table: str
    error: Callable[..., float]
    gputrees: dict[str, Any]
    xgboost: dict[str, Any]
    lightgbm: dict[str, Any]


def _deviance(table: str, name: str, power: float, xgboost_name: str) -> Case:
    theirs = {"tweedie_variance_power": power} if name == "tweedie" else {}
    error = partial(metrics.mean_tweedie_deviance, power=power)
    return Case(
        table, error, {"loss": name, "power": power}, {"objective": xgboost_name} | theirs, {"objective": name} | theirs
    )


HUBER_REACH = 50.0  # the peers take a fixed one
CASES = {
    "absolute_error": Case(
        "bike_sharing",
        metrics.mean_absolute_error,
        {"loss": "absolute_error"},
        {"objective": "reg:absoluteerror"},
        {"objective": "l1"},
    ),
    "huber": Case(
        "bike_sharing",
        metrics.mean_absolute_error,
        {"loss": "huber"},
        {"objective": "reg:pseudohubererror", "huber_slope": HUBER_REACH},
        {"objective": "huber", "alpha": HUBER_REACH},
    ),
    "quantile 0.9": Case(
        "california_housing",
        partial(metrics.mean_pinball_loss, alpha=0.9),
        {"loss": "quantile", "quantile": 0.9},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
        {"objective": "quantile", "alpha": 0.9},
    ),
    "poisson": _deviance("bike_sharing", "poisson", 1, "count:poisson"),
    "poisson, rare": _deviance("insurance_claims", "poisson", 1, "count:poisson"),
    "tweedie": _deviance("insurance_claims", "tweedie", 1.5, "reg:tweedie"),
    "gamma": _deviance("california_housing", "gamma", 2, "reg:gamma"),
    "exponential": Case("adult", metrics.log_loss, {"loss": "exponential"}, {}, {}),
    "vector leaves": Case(
        "water_quality", metrics.root_mean_squared_error, {}, {"multi_strategy": "multi_output_tree"}, {}
    ),
}


def case_error(case: Case, library: str, seed: int) -> float:
    split = tables.load(case.table, seed)
    model = contenders.make(f"{library}-cpu", SHAPE, split.is_regression).set_params(**getattr(case, library))
    if library == "xgboost" and getattr(case, library).get("objective", "").endswith(("poisson", "tweedie")):
        model.set_params(min_child_weight=contenders.LEAF_ROWS * float(split.y.mean()))  # about as many rows
    model = MultiOutputRegressor(model) if library == "lightgbm" and split.y.ndim > 1 else model
    return float(case.error(split.y_new, contenders.predict(model.fit(split.X, split.y), split)))


def ranking_error(library: str, seed: int) -> float:
    """Return one less the NDCG of the first ten rows."""
    frame = tables.read("lambdarank")
    X, y, qid = frame.drop(columns=["qid", "target"]).to_numpy(), frame["target"].to_numpy(), frame["qid"].to_numpy()
    fitted, tested = next(GroupShuffleSplit(test_size=0.2, random_state=seed).split(X, groups=qid))
    same = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": SHAPE.depth}
    if library == "lightgbm":
        model = lightgbm.LGBMRanker(verbose=-1, **same).fit(
            X[fitted], y[fitted], group=np.unique_counts(qid[fitted]).counts
        )
    else:
        kind = xgboost.XGBRanker if library == "xgboost" else gputrees.GradientBoostingRanker
        model = kind(**same).fit(X[fitted], y[fitted], qid=qid[fitted])
    queries = [rows for one in np.unique(qid[tested]) if len(rows := np.flatnonzero(qid == one)) > 1 and y[rows].any()]
    return 1 - float(
        np.mean([metrics.ndcg_score([2.0 ** y[rows] - 1], [model.predict(X[rows])], k=10) for rows in queries])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5)
    splits = range(parser.parse_args().splits)
    print("| loss | table |", " | ".join(LIBRARIES), "| over the better peer |\n|---|---|--:|--:|--:|--:|")
    jobs = {f"{name} | {case.table}": partial(case_error, case) for name, case in CASES.items()}
    for name, error in (jobs | {"ranking | lambdarank": ranking_error}).items():
        means = [np.mean([error(library, seed) for seed in splits]) for library in LIBRARIES]
        print(
            f"| {name} |", *(f"{mean:.5g} |" for mean in means), f"{means[0] / min(means[1:]) - 1:+.2%} |", flush=True
        )


if __name__ == "__main__":
    main()
