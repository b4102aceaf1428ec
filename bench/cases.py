"""What the report times: fixed cases for each feature and interface, and shapes drawn afresh from a seed."""

import numpy as np

from bench.contenders import Shape
from bench.measure import Case
from bench.tables import KINDS

BOOSTING, LEAFWISE = Shape(), Shape(100, None, 31)
FOREST, EXTRA, TREE, ADABOOST = (
    Shape(rounds, None, model=model)
    for rounds, model in ((100, "RandomForest"), (100, "ExtraTrees"), (1, "DecisionTree"), (50, "AdaBoost"))
)
AFTER_FIT = "one row", "importances", "SHAP", "one-row SHAP", "save", "load", "ONNX", "Treelite"
# Cells times classes, so that no drawn case takes a peer much over a minute.
MOST_DRAWN_WORK = {"GradientBoosting": 6e7, "RandomForest": 5e6}

FIXED = [
    Case("10000000x10", BOOSTING._replace(rounds=20)),
    Case("9200000x6x0:categorical", Shape(30, None, 64)),
    Case("1000000x28", BOOSTING, ("staged", *AFTER_FIT)),
    Case("1000000x28", LEAFWISE, ("one row",), "pandas"),
    Case("300000x28x0", BOOSTING, ("one row",), "polars"),
    *(Case("200000x28x0", BOOSTING._replace(rounds=50, loss=loss)) for loss in ("quantile", "ranking")),
    Case("300000x54:few", BOOSTING._replace(rounds=50)),
    Case("100000x200", BOOSTING),
    Case("10000x2000", BOOSTING._replace(rounds=20)),
    Case("20000x20x100", BOOSTING._replace(rounds=10)),
    Case("10000x28", BOOSTING),
    Case("1000x10", BOOSTING),
    Case("50000x10000@0.002", BOOSTING),
    Case("flights", BOOSTING, ("one row",)),
    Case("insurance_claims", BOOSTING),
    Case("adult", BOOSTING, ("one row", "SHAP")),
    Case("california_housing", BOOSTING),
    Case("letter", BOOSTING),
    Case("200000x28", FOREST._replace(rounds=20)),
    Case("50000x10000@0.002", FOREST._replace(rounds=10)),
    Case("flights", FOREST._replace(rounds=30)),
    Case("california_housing", FOREST, ("out-of-bag", *AFTER_FIT)),
    Case("letter", FOREST, ("out-of-bag", "one row")),
    Case("mnist_5k", FOREST),
    Case("1100x49x69:mixed", FOREST._replace(rounds=20)),
    Case("200000x28", EXTRA._replace(rounds=20)),
    Case("letter", EXTRA),
    Case("200000x28", TREE),
    Case("letter", TREE),
    Case("100000x28", ADABOOST, ("staged",)),
]


def drawn(count: int, seed: int) -> list[Case]:
    """Two in three are boosting. Sizes are even in their logarithms."""
    rng, cases = np.random.default_rng(seed), []
    while len(cases) < count:
        shape = FOREST._replace(rounds=20) if len(cases) % 3 == 2 else BOOSTING._replace(rounds=50)
        rows, columns, many = (int(np.exp(rng.uniform(*np.log(ends)))) for ends in ((1e3, 1e7), (5, 2000), (3, 100)))
        classes = rng.choice([0, 2, many])
        if rows * columns * (classes if classes > 2 and shape.boosts else 1) > MOST_DRAWN_WORK[shape.model]:
            continue
        if shape.boosts:
            limit = {"depth": int(rng.integers(4, 11))}
            shape = shape._replace(
                **limit if rng.random() < 0.5 else {"depth": None, "leaves": 2 ** limit["depth"] // 4}
            )
        kind = KINDS[(len(cases) + seed) % len(KINDS)]
        cases.append(Case(f"{float(f'{rows:.1e}'):.0f}x{columns}x{classes}:{kind}", shape))
    return cases
