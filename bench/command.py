"""Times `gputrees fit` and `predict` on a CSV file beside a short pandas and XGBoost script.

python -m bench.command [rows]
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

ROUNDS, DEPTH = 100, 6
COMMAND = [sys.executable, "-m", "gputrees"]
SETTINGS = [f"--set=n_estimators={ROUNDS}", f"--set=max_depth={DEPTH}", "--set=early_stopping=False", "--holdout=0"]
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


def measure(words: list[str | Path]) -> str:
    started = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{words} failed.")
    seconds = time.perf_counter() - started
    return f"{seconds:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1024:.0f}"


def main(rows: int = 1_000_000) -> None:
    with TemporaryDirectory() as name:
        data, ours, theirs, out = (Path(name) / own for own in ("data.csv", "m.gtm", "m.ubj", "out.csv"))
        with ProcessPoolExecutor(1) as process:  # a child's peak memory starts from its parent's
            process.submit(write_table, data, rows).result()
        runs = {
            "gputrees fit": [*COMMAND, "fit", data, "--target=y", "-o", ours, *SETTINGS],
            "pandas and XGBoost, fit": [sys.executable, "-c", PEER_READ + PEER_FIT, data, theirs],
            "gputrees predict": [*COMMAND, "predict", ours, data, "-o", out, "--proba"],
            "pandas and XGBoost, predict": [sys.executable, "-c", PEER_READ + PEER_PREDICT, data, theirs, out],
        }
        print(f"{rows:,} rows, {data.stat().st_size / 1e6:.0f} MB\n")
        print("| run | seconds | CPU seconds | peak MiB |\n|---|---|---|---|")
        for title, words in runs.items():
            measure(words)  # compiles kernels, and brings the file into memory
            print(f"| {title} | {measure(words)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
