"""Compares the default blends with their members on the real tables, by held-out error. Prints Markdown."""

import argparse
import sys
import time
from typing import Any

import numpy as np
from sklearn import ensemble, metrics

import gputrees
from bench import tables
from bench.defaults import TABLES

MEMBERS, METHODS = ["boosting", "forest", "extra_trees"], ["uniform", "linear", "stacking"]
SLOW = "mnist_5k"  # takes longer than all the others together
LEAST_PROBABILITY = 1e-6  # a forest may give the true class none


def sampled(name: str, seed: int, rows: int) -> tables.Split:
    """The rows come shuffled. Of several targets, the first is taken."""
    X, X_new, y, y_new, is_regression = tables.load(name, seed)
    y, y_new = (own.reshape(len(own), -1)[:, 0] for own in (y, y_new))
    return tables.Split(X[:rows], X_new, y[:rows], y_new, is_regression)


def errors(model: Any, split: tables.Split) -> tuple[float, float]:
    """Return the log loss and the error rate, or the root of the squared error and NaN."""
    if split.is_regression:
        return metrics.root_mean_squared_error(split.y_new, model.predict(split.X_new)), np.nan
    shares = model.predict_proba(split.X_new)
    true = (shares * (split.y_new[:, None] == model.classes_)).sum(axis=1)
    return -np.log(true.clip(LEAST_PROBABILITY)).mean(), np.mean(model.classes_[shares.argmax(axis=1)] != split.y_new)


def fit_all(split: tables.Split, seed: int, peer: bool) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the models, and the seconds that each blend took."""
    task = "Regressor" if split.is_regression else "Classifier"
    models, seconds = {}, {}
    for method in [*METHODS, *["scikit-learn"] * peer]:
        if method in METHODS:
            model = getattr(gputrees, f"Blending{task}")(method=method, random_state=seed, verbose=False)
        else:
            model = getattr(ensemble, f"Stacking{task}")(list(models["uniform"].named_estimators_.items()))
        start = time.perf_counter()
        models[method] = model.fit(split.X, split.y)
        seconds[method] = time.perf_counter() - start
    return dict(models["uniform"].named_estimators_) | models, seconds


def show(title: str, columns: list[str], rows: dict[str, Any], form: str) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(format(value, form) for value in values)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[name for name in TABLES if name != SLOW])
    parser.add_argument("--rows", type=int, default=2000, help="the most training rows")
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--peer", action="store_true", help="also scikit-learn's stacking of the same members")
    options = parser.parse_args()
    fit_all(sampled(options.tables[0], 0, 200), 0, peer=False)  # loads the kernels
    losses, rates, times = {}, {}, {}
    for name in options.tables:
        print(name, file=sys.stderr)
        found, spent = [], []
        for seed in range(options.splits):
            split = sampled(name, seed, options.rows)
            models, seconds = fit_all(split, seed, options.peer)
            found.append([errors(model, split) for model in models.values()])
            spent.append(list(seconds.values()))
        (losses[name], rate), times[name] = np.mean(found, axis=0).T, np.mean(spent, axis=0)
        rates |= {} if split.is_regression else {name: 100 * rate}
    print(f"At most {options.rows} training rows; a fifth of each table is held out; splits: {options.splits}.")
    for title, rows in (("log loss or RMSE", losses), ("errors, %", rates)):
        show(title, list(models), rows, ".5g")
        for column, method in enumerate(seconds, len(MEMBERS)):
            count = sum(own[column] <= own[: len(MEMBERS)].min() for own in rows.values())
            print(f"\n{method} is no worse than the best member on {count} of {len(rows)}.", end="")
        print()
    show("seconds to fit", list(seconds), times, ".2f")


if __name__ == "__main__":
    main()
