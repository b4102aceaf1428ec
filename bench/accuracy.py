"""Compares held-out error with LightGBM's boosting or scikit-learn's forests, over random splits. Prints Markdown."""

import argparse

import numpy as np

from bench import contenders, tables
from bench.compare import add_shape_options, shape_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["flights", "adult", "california_housing", "letter"])
    parser.add_argument("--splits", type=int, default=10)
    add_shape_options(parser)
    options = parser.parse_args()
    shape = shape_of(options)
    peer = "lightgbm-cpu" if shape.boosts else "sklearn-cpu"
    print(f"| table | gputrees | {peer} | difference | its standard error |\n|---|--:|--:|--:|--:|")
    for table in options.tables:
        errors = np.empty((options.splits, 2))
        for seed in range(options.splits):
            for column, name in enumerate(["gputrees-cpu", peer]):
                split = contenders.as_taken(name, shape, tables.load(table, seed))
                model = contenders.make(name, shape, split.is_regression).set_params(random_state=seed)
                predicted = contenders.predict(model.fit(split.X, split.y), split)
                errors[seed, column] = contenders.held_out_error(predicted, split, shape)
        ours, theirs = errors.mean(axis=0)
        spread = np.diff(errors).std(ddof=1) / np.sqrt(options.splits) / theirs
        print(f"| {table} | {ours:.5g} | {theirs:.5g} | {ours / theirs - 1:+.2%} | {spread:.2%} |", flush=True)


if __name__ == "__main__":
    main()
