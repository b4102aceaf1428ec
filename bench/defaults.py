"""Compares each library's boosting at its default settings: held-out error and fit time. Prints Markdown."""

import argparse
import time
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.multioutput import MultiOutputRegressor

from bench import contenders, tables

TABLES = [
    *("energy_efficiency", "water_quality", "ames", "spambase", "mnist_5k", "mushroom", "lending_club", "pendigits"),
    *("bike_sharing", "letter", "california_housing", "amazon_access", "adult", "insurance_claims", "flights"),
]
LIBRARIES = {"gputrees": "GradientBoosting", "xgboost": "XGB", "lightgbm": "LGBM", "catboost": "CatBoost"}
LEAST_LOG_LOSS = 1e-3  # on a table that all get right, a ratio of losses means nothing


def default_model(library: str, split: tables.Split, seed: int) -> Any:
    """Only what is needed to take the table is set."""
    kind = getattr(import_module(library), LIBRARIES[library] + ("Regressor" if split.is_regression else "Classifier"))
    if library == "catboost":
        loss = {"loss_function": "MultiRMSE"} if split.y.ndim > 1 else {}
        categories = list(split.X.select_dtypes("category"))
        return kind(random_state=seed, cat_features=categories, verbose=0, allow_writing_files=False, **loss)
    own = {"gputrees": {"verbose": 0}, "xgboost": {"enable_categorical": True}, "lightgbm": {"verbose": -1}}
    model = kind(random_state=seed, **own[library])
    return MultiOutputRegressor(model) if library == "lightgbm" and split.y.ndim > 1 else model


def _with_missing_named(X: Any) -> Any:
    """CatBoost refuses a missing category."""
    named = {name: X[name].cat.add_categories("(none)").fillna("(none)") for name in X.select_dtypes("category")}
    return X.assign(**named)


def trial(library: str, table: str, seed: int, **parameters: Any) -> tuple[float, float]:
    """Return the held-out error, and the seconds that the fit took."""
    split = tables.load(table, seed)
    if library == "catboost":
        split = split._replace(X=_with_missing_named(split.X), X_new=_with_missing_named(split.X_new))
    model, started = default_model(library, split, seed).set_params(**parameters), time.perf_counter()
    model.fit(split.X, split.y)
    seconds = time.perf_counter() - started
    error = contenders.held_out_error(contenders.predict(model, split), split, contenders.Shape())
    return error if split.is_regression else max(error, LEAST_LOG_LOSS), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="one 80/20 split for each")
    options = parser.parse_args()
    libraries = list(filter(find_spec, LIBRARIES))
    print("| table |", " | ".join(f"{library} | s" for library in libraries), "|")
    print("|---|" + "--:|--:|" * len(libraries))
    results = np.empty((len(options.tables), len(libraries), 2))
    for row, table in zip(results, options.tables, strict=True):
        trial("gputrees", table, 0, n_estimators=2)  # compiling is not what is compared
        row[:] = [np.mean([trial(library, table, seed) for seed in options.seeds], axis=0) for library in libraries]
        print(f"| {table} |", " | ".join(f"{error:.5g} | {seconds:.1f}" for error, seconds in row), "|", flush=True)
    errors, totals = results[..., 0], results[..., 1].sum(axis=0)
    means = np.exp(np.log(errors / errors[:, :1]).mean(axis=0))
    summary = " | ".join(f"{mean:.3f} | {total:.0f}" for mean, total in zip(means, totals, strict=True))
    print(f"| geometric mean over ours; total time | {summary} |")
    rivals = [at for at, library in enumerate(libraries) if library in ("xgboost", "lightgbm")]
    wins = (errors[:, :1] < errors[:, rivals]).all(axis=1).sum()
    print(f"\nBelow {' and '.join(libraries[at] for at in rivals)} on {wins} of {len(errors)} tables.")


if __name__ == "__main__":
    main()
