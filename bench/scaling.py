"""Shows what ten times the rows costs each kind of model, in time and in memory. Prints Markdown."""

from bench import contenders
from bench.measure import Case, measure

SMALL, LARGE = "200000x20", "2000000x20"
SHAPES = [
    contenders.Shape(50, 6),
    *(contenders.Shape(4, None, model=model) for model in ("RandomForest", "ExtraTrees", "DecisionTree")),
    contenders.Shape(20, None, model="AdaBoost"),
]


def main() -> None:
    print("| model | time | memory |\n|---|--:|--:|")
    for shape in SHAPES:
        small, large = (measure("gputrees-cpu", Case(table, shape), 1, 0).costs["fit"] for table in (SMALL, LARGE))
        ratios = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
        print(f"| {shape.model} | {ratios[0]:.1f} | {ratios[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
