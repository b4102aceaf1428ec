"""Compares C45Classifier with Weka's J48: the tree, line by line, and the time to fit it. Prints Markdown."""

import argparse
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bench import tables
from gputrees import C45Classifier

JAR = os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar")  # Debian's
TABLES = ["flights", "adult", "letter", "spambase", "mushroom", "lending_club", "pendigits"]
MOST_LEVELS = 100
BRANCH = re.compile(r"^((?:\|   )*)(\S.*?) (<=|>|=) (.+?)(?:: .* \(([\d.]+)(?:/[\d.]+)?\))?$", re.MULTILINE)


class Branch(NamedTuple):
    depth: int
    column: str
    test: str
    value: str | float
    cases: float  # of a leaf; -1 for a split


def branches_of(model: Any) -> list[Branch]:
    """List a fitted tree as Weka prints one."""
    tree, schema, listed, due = model.tree_, model.schema_, [], [(None, 0)]
    while due:
        branch, node = due.pop()
        listed += [branch] if branch else []
        if node is None or not tree.n_children[node]:
            continue
        feature, children = (
            tree.feature[node],
            range(tree.first_child[node], tree.first_child[node] + tree.n_children[node]),
        )
        if levels := schema.features[feature].categories:
            by_code = dict(zip(tree.upper[children], children, strict=True))
            ways = [("=", str(level), by_code.get(code)) for code, level in enumerate(levels, 1)]
        else:
            ways = [
                (test, round(float(tree.upper[children[0]]), 6), child)
                for test, child in zip(("<=", ">"), children, strict=True)
            ]
        for test, value, child in reversed(ways):
            cases = 0.0 if child is None else -1 if tree.n_children[child] else tree.weight[child]
            due.append((Branch(branch.depth + 1 if branch else 0, schema.names[feature], test, value, cases), child))
    return listed


def branches_in(printed: str) -> list[Branch]:
    return [
        Branch(len(bars) // 4, column, test, value if test == "=" else float(value), float(cases or -1))
        for bars, column, test, value, cases in BRANCH.findall(printed.split("Number of Leaves")[0])
    ]


def first_difference(ours: list[Branch], theirs: list[Branch]) -> tuple[Any, Any] | None:
    for one, other in zip([*ours, None], [*theirs, None], strict=False):
        if one != other and not (one and other and one[:4] == other[:4] and abs(one.cases - other.cases) < 0.0051):
            return one, other
    return None


def training_errors_in(printed: str) -> int:
    return int(re.findall(r"Incorrectly Classified Instances +(\d+)", printed)[0])


def run_j48(frame: Any, *options: str) -> str:
    """The last column is the class. Names and levels must need no quotes."""
    kinds = [f"{{{','.join(own.categories)}}}" if own == "category" else "numeric" for own in frame.dtypes]
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in zip(frame, kinds, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.arff")
        path.write_text(f"@relation table\n{header}@data\n{frame.to_csv(header=False, index=False, na_rep='?')}")
        command = ["java", "-Xmx12g", "-cp", JAR, "weka.classifiers.trees.J48", "-t", str(path), "-no-cv", *options]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def plain_frame(name: str) -> Any:
    """Return a real table with plain names and levels, and without its text columns of many levels."""
    frame = tables.read(name).astype({"target": str})
    frame.columns = [*(f"c{at}" for at in range(frame.shape[1] - 1)), "target"]
    for column in frame.select_dtypes(exclude="number"):
        places, levels = pd.factorize(frame[column])
        frame[column] = pd.Categorical.from_codes(places, [f"v{at}" for at in range(len(levels))])
        if len(levels) > MOST_LEVELS:
            del frame[column]
    return frame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    print("| table | leaves | same tree | same training errors | fit, s | J48 |\n|---|--:|---|---|--:|--:|")
    for name in parser.parse_args().tables:
        frame = plain_frame(name)
        X, y, printed = frame.drop(columns="target"), frame["target"], run_j48(frame)
        C45Classifier().fit(X, y)  # loads the kernels
        started = time.perf_counter()
        model = C45Classifier().fit(X, y)
        seconds, theirs = time.perf_counter() - started, float(re.findall(r"build model: (\S+)", printed)[0])
        same = first_difference(branches_of(model), branches_in(printed)) or "yes"
        errors = "yes" if (model.predict(X) != y).sum() == training_errors_in(printed) else "no"
        print(
            f"| {name} | {model.get_n_leaves()} | {same} | {errors} | {seconds:.3f} | {theirs / seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
