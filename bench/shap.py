"""Times SHAP values beside XGBoost's `pred_contribs` and, for forests, the shap package. Prints Markdown."""

import argparse
import time
from collections.abc import Callable
from typing import Any

from bench import contenders, tables
from bench.compare import add_shape_options, shape_of

TABLES = ["100000x28", "20000x200", "adult", "california_housing", "letter"]


def peer_of(shape: contenders.Shape, split: tables.Split) -> Callable[[Any], Any]:
    model = contenders.make("xgboost-cpu" if shape.boosts else "sklearn-cpu", shape, split.is_regression)
    model.fit(split.X, split.y)
    if not shape.boosts:
        import shap

        return shap.TreeExplainer(model).shap_values
    import xgboost

    return lambda X: model.get_booster().predict(xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True)


def seconds_for(explain: Callable[[Any], Any], X: Any) -> float:
    explain(X[:2])
    started = time.perf_counter()
    explain(X)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--rows", type=int, default=4000, help="to explain")
    add_shape_options(parser)
    options = parser.parse_args()
    shape = shape_of(options)
    print("| table | rows, s | ratio | one row, ms | ratio |\n|---|--:|--:|--:|--:|")
    for table in options.tables or filter(tables.is_available, TABLES):
        split = contenders.as_taken("sklearn-cpu", shape, tables.load(table))
        ours = contenders.make("gputrees-cpu", shape, split.is_regression).fit(split.X, split.y).shap_values
        theirs, cells = peer_of(shape, split), []
        for rows, unit in ((options.rows, 1), (1, 1000)):
            own, other = (seconds_for(explain, split.X_new[:rows]) for explain in (ours, theirs))
            cells.append(f"{own * unit:.3g} | {other / own:.1f}")
        print(f"| {table} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
