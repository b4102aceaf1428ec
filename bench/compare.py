"""Times gputrees beside the peers that are installed, and its CPU beside its GPU. Prints Markdown."""

import argparse
import os
import platform
from importlib import import_module
from importlib.metadata import packages_distributions, version

from bench import contenders, tables
from bench.jobs import JOBS
from bench.measure import Case, Result, measure_all

DEFAULT_TABLES = ["1000000x28", "100000x200", "10000x28", "flights", "adult", "california_housing", "letter"]


def add_shape_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", choices=list(contenders.MODELS), default="GradientBoosting")
    parser.add_argument("--categories", action="store_true", help="give gputrees' trees categories, not their codes")
    parser.add_argument("--rounds", type=int, default=100, help="or trees")
    parser.add_argument("--depth", type=int, help="0 for no limit; by default 6 in boosting, and otherwise no limit")
    parser.add_argument("--leaves", type=int, default=0, help="0 for no limit")


def shape_of(options: argparse.Namespace) -> contenders.Shape:
    depth = 6 if options.depth is None and options.model == "GradientBoosting" else options.depth
    return contenders.Shape(options.rounds, depth or None, options.leaves or None, options.model, options.categories)


def report(table: str, results: dict[str, Result]) -> str:
    """Ratios are a contender's time over that of gputrees on the same device."""
    lines = []
    for job in dict.fromkeys(job for result in results.values() for job in result.costs):
        for name, result in results.items():
            if cost := result.costs.get(job):
                ours = results.get(f"gputrees-{name.split('-')[1]}", result).costs[job]
                model = f"{result.error:.5g} | {result.pickled_bytes / 2**20:.1f}" if job == "fit" else "|"
                figures = f"{cost.seconds:.3g} | {cost.seconds / ours.seconds:.2f} | {cost.peak_bytes / 2**20:.0f}"
                lines.append(f"| {table} | {job} | {name} | {figures} | {model} |")
        if (cpu := results.get("gputrees-cpu")) and (cuda := results.get("gputrees-cuda")):
            gain = cpu.costs[job].seconds / cuda.costs[job].seconds
            verdict = "models equal" if cpu.fingerprint == cuda.fingerprint else "MODELS DIFFER"
            lines.append(f"| {table} | {job} | speed-up of cuda over cpu | | {gain:.2f} | | {verdict} | |")
    return "\n".join(lines)


def versions(names: list[str]) -> str:
    def of(module: str) -> str:
        own = getattr(import_module(module), "__version__", None) if module != "sklearnex" else None  # a placeholder
        return own or version(packages_distributions()[module][0])

    modules = dict.fromkeys(contenders.CONTENDERS[name] for name in names)
    return ", ".join(f"{module} {of(module)}" for module in modules)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="ROWSxCOLUMNS[xCLASSES], 0 classes for regression, or a real table")
    parser.add_argument("--only", nargs="+", choices=list(contenders.CONTENDERS), default=list(contenders.CONTENDERS))
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=[], help="to time besides fit and predict")
    parser.add_argument("--container", choices=tables.CONTAINERS)
    parser.add_argument("--repeats", type=int, default=3, help="the best is reported")
    parser.add_argument("--seed", type=int, default=0)
    add_shape_options(parser)
    options = parser.parse_args()
    if absent := [table for table in options.tables if not tables.is_available(table)]:
        parser.error(f"{absent} are neither shapes nor Parquet files in GPUTREES_DATA")
    names = [name for name in contenders.installed(options.model) if name in options.only]
    print(versions(names))
    print(f"{os.cpu_count()} {platform.machine()} cores; {shape_of(options)}; best of {options.repeats}\n")
    print("| table | job | library | s | ratio | peak host MiB | held-out error | pickle MiB |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    differ = False
    for table in options.tables or filter(tables.is_available, DEFAULT_TABLES):
        case = Case(table, shape_of(options), tuple(options.jobs), options.container)
        results, refusals = measure_all(names, case, options.repeats, options.seed)
        refused = [f"| {table} | fit | {name} | refused: {why} | | | | |" for name, why in refusals.items()]
        refused += [
            f"| {table} | {job} | {name} | refused: {why} | | | | |"
            for name, result in results.items()
            for job, why in result.refusals.items()
        ]
        print(text := report(table, results), *refused, sep="\n", flush=True)
        differ |= "DIFFER" in text
    raise SystemExit(differ)


if __name__ == "__main__":
    main()
