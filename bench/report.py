"""Times every case beside the peers in one run. Writes the figures, their table and a chart of the ratios."""

import argparse
import json
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import cases, command, contenders, large, tables
from bench.compare import versions
from bench.measure import Case, Cost, measure, measure_all
from bench.ratios import Entry, draw, tabulate

CSV_ROWS, DASK_TABLE = 1_000_000, "2000000x28"


def describe(case: Case) -> str:
    shape = case.shape
    limits = [f"depth {shape.depth}"] * bool(shape.depth) + [f"{shape.leaves} leaves"] * bool(shape.leaves)
    size = [f"{shape.rounds} {'rounds' if shape.boosts else 'trees'}"] * (shape.model != "DecisionTree")
    return ", ".join([case.table, *size, *limits, *filter(None, (shape.loss, case.container))])


def in_memory(case: Case, repeats: int, seed: int) -> Iterator[Entry]:
    names = [name for name in contenders.installed(case.shape.model) if name.endswith("cpu")]
    measured, refusals = measure_all(names, case, repeats, seed)
    results = {name.partition("-")[0]: result for name, result in measured.items()}
    for job in results["gputrees"].costs:
        costs = {library: result.costs[job] for library, result in results.items() if job in result.costs}
        errors = {library: result.error for library, result in results.items() if job == "fit"}
        refused = refusals | {name: own.refusals[job] for name, own in measured.items() if job in own.refusals}
        yield Entry(case.shape.model, describe(case), job, costs, errors, refused)
    if results["gputrees"].costs["fit"].seconds < 1:
        alone = measure("gputrees-cpu", case, 1, seed, n_jobs=1)
        assert alone.fingerprint == results["gputrees"].fingerprint, f"One thread gives another model: {case}"


def in_other_processes() -> Iterator[Entry]:
    for job, costs in command.on_csv(CSV_ROWS).items():
        yield Entry("GradientBoosting", f"the command, on a CSV of {CSV_ROWS} rows", job, costs, {}, {})
    for model in ("GradientBoosting", "RandomForest"):
        for job, costs in command.from_start(model).items():
            yield Entry(model, "1000x10", job, costs, {}, {})
    spread = large.on_dask(tables.load(DASK_TABLE), cases.BOOSTING, 2)
    costs = {library: Cost(seconds, math.nan) for library, (seconds, _) in spread.items()}
    errors = {library: error for library, (_, error) in spread.items()}
    yield Entry("GradientBoosting", f"{DASK_TABLE}, on two Dask workers", "fit", costs, errors, {})


def run(options: Any) -> Iterator[Entry]:
    for case in cases.FIXED + cases.drawn(options.drawn, options.seed):
        if tables.is_available(case.table) and options.match in f"{case.shape.model} {describe(case)}":
            yield from in_memory(case, options.repeats, options.seed)
    if options.match in "processes":
        yield from in_other_processes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--drawn", type=int, default=9, help="how many shapes to draw")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--match", default="", help="run only the cases whose model and description contain this")
    parser.add_argument("--output", type=Path, default=Path("bench/results"))
    parser.add_argument("--redraw", action="store_true", help="time nothing, and use the figures in the output folder")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    figures = options.output / "cpu.jsonl"
    if not options.redraw:
        names = [name for model in contenders.MODELS for name in contenders.installed(model)]
        setting = f"{os.cpu_count()} {platform.machine()} cores; {versions(names)}; seed {options.seed}"
        setting += f"; best of {options.repeats}"
        with figures.open("w", buffering=1) as file:
            print(json.dumps(setting), file=file)
            for entry in run(options):
                print(json.dumps(entry), file=file)
    setting, *rows = map(json.loads, figures.read_text().splitlines())
    entries = [Entry(*row[:3], {name: Cost(*cost) for name, cost in row[3].items()}, *row[4:]) for row in rows]
    print(table := f"{setting}\n\n{tabulate(entries)}")
    figures.with_suffix(".md").write_text(table + "\n")
    draw(entries, figures.with_suffix(".svg"))


if __name__ == "__main__":
    main()
