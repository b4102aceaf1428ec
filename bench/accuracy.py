"""Compares held-out error with LightGBM's at equal settings, averaged over random splits. Prints Markdown."""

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
    print("| table | gputrees | LightGBM | difference | its standard error |\n|---|--:|--:|--:|--:|")
    for table in options.tables:
        errors = np.empty((options.splits, 2))
        for seed in range(options.splits):
            split = tables.load(table, seed)
            for column, name in enumerate(["gputrees-cpu", "lightgbm-cpu"]):
                model = contenders.make(name, shape_of(options), split.is_regression).fit(split.X, split.y)
                errors[seed, column] = contenders.held_out_error(contenders.predict(model, split), split)
        ours, theirs = errors.mean(axis=0)
        spread = np.diff(errors).std(ddof=1) / np.sqrt(options.splits) / theirs
        print(f"| {table} | {ours:.5g} | {theirs:.5g} | {ours / theirs - 1:+.2%} | {spread:.2%} |", flush=True)


if __name__ == "__main__":
    main()
