"""Times whole processes: the command beside a script of pandas and XGBoost, and a small fit beside scikit-learn.

python -m bench.command [rows]
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.measure import Cost

ROUNDS, DEPTH = 100, 6
COMMAND = [sys.executable, "-m", "gputrees"]
SETTINGS = [f"--set=n_estimators={ROUNDS}", f"--set=max_depth={DEPTH}", "--set=early_stopping=False", "--holdout=0"]
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
SMALL_FIT = """
import numpy
from {} import {}Classifier as Model
X = numpy.random.default_rng(0).normal(size=(1000, 10))
settings = dict(n_estimators=100) if "n_estimators" in Model().get_params() else dict()
Model(**settings).fit(X, X[:, 0] > X[:, 1]).predict(X)
"""
PEER_READ = """
import sys, pandas, xgboost
frame = pandas.read_csv(sys.argv[1], dtype={"shop": "category", "city": "category"}, parse_dates=["day"])
X = frame.drop(columns="y").assign(day=frame["day"].astype("int64"))
"""
PEER_FIT = f"""
model = xgboost.XGBClassifier(n_estimators={ROUNDS}, max_depth={DEPTH}, enable_categorical=True)
model.fit(X, frame["y"] == "yes").save_model(sys.argv[2])
"""
PEER_PREDICT = """
model = xgboost.XGBClassifier(enable_categorical=True)
model.load_model(sys.argv[2])
chances = pandas.DataFrame(model.predict_proba(X), columns=["no", "yes"])
chances.assign(prediction=(chances["yes"] > 0.5).map({False: "no", True: "yes"})).to_csv(sys.argv[3], index=False)
"""


def write_table(path: Path, rows: int) -> None:
    """20 features: 14 of decimals, 3 of integers, 2 of categories and a date."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    random = np.random.default_rng(0)
    columns = {f"x{at}": random.normal(size=rows).round(5) for at in range(14)}
    columns |= {f"n{at}": random.integers(10 ** (at + 1), size=rows) for at in range(3)}
    columns["shop"] = np.array([f"{code:03}" for code in range(200)])[random.integers(200, size=rows)]
    columns["city"] = random.choice(["Oslo", "Rome", "Lima", "Pune"], rows)
    columns["day"] = np.datetime64("2020-01-01") + random.integers(1500, size=rows)
    signal = columns["x0"] * columns["x1"] + (columns["city"] == "Oslo") + random.normal(size=rows)
    columns["y"] = np.where(signal > 0, "yes", "no")
    columns["x2"] = pa.array(columns["x2"], mask=random.random(rows) < 0.1)
    csv.write_csv(pa.table(columns), path)


def run(words: list[str | Path], **environment: str) -> Cost:
    """A child's peak starts from its parent's, so the command is run by a small process."""
    launcher = [sys.executable, "-S", "-c", LAUNCHER, *words]
    environment |= {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode, and so should a checkout
    printed = subprocess.run(launcher, env=os.environ | environment, capture_output=True, check=True).stdout
    return Cost(*map(float, printed.split()))


def best_of(count: int, words: list[str | Path]) -> Cost:
    """The first run also compiles kernels, and brings the files into memory."""
    return min(run(words) for _ in range(count))


def on_csv(rows: int) -> dict[str, dict[str, Cost]]:
    """Return each job's cost to each library."""
    with TemporaryDirectory() as name:
        data, ours, theirs, out = (Path(name) / own for own in ("data.csv", "m.gtm", "m.ubj", "out.csv"))
        write_table(data, rows)
        return {
            "fit": {
                "gputrees": best_of(2, [*COMMAND, "fit", data, "--target=y", "-o", ours, *SETTINGS]),
                "xgboost": best_of(2, [sys.executable, "-c", PEER_READ + PEER_FIT, data, theirs]),
            },
            "predict": {
                "gputrees": best_of(2, [*COMMAND, "predict", ours, data, "-o", out, "--proba"]),
                "xgboost": best_of(2, [sys.executable, "-c", PEER_READ + PEER_PREDICT, data, theirs, out]),
            },
        }


def from_start(model: str) -> dict[str, dict[str, Cost]]:
    """Time a new process that imports, fits a small table and predicts: with kernels on disk, and with none."""
    peer = "Hist" * (model == "GradientBoosting") + model
    ours = [sys.executable, "-c", SMALL_FIT.format("gputrees", model)]
    theirs = best_of(3, [sys.executable, "-c", SMALL_FIT.format("sklearn.ensemble", peer)])
    with TemporaryDirectory() as empty:
        first = run(ours, GPUTREES_CACHE_DIR=empty)
    return {
        "new process": {"gputrees": best_of(3, ours), "sklearn": theirs},
        "very first fit": {"gputrees": first, "sklearn": theirs},
    }


def main(rows: int = 1_000_000) -> None:
    print("| job | library | s | peak MiB |\n|---|---|--:|--:|")
    for job, costs in (on_csv(rows) | from_start("GradientBoosting")).items():
        for library, cost in costs.items():
            print(f"| {job} | {library} | {cost.seconds:.2f} | {cost.peak_bytes / 2**20:.0f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
