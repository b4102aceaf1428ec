"""The longest that Ctrl-C would wait in large CPU fits: `python -m bench.interrupts [rows] [seconds for each]`.

A timer signal arrives every 10 ms. The longest gap between its handler's runs is the longest wait for any signal.
"""

import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

import gputrees

MODELS = {
    "exact tree": gputrees.DecisionTreeRegressor,
    "absolute error": partial(gputrees.DecisionTreeRegressor, criterion="absolute_error", max_bins=255),
    "forest": partial(gputrees.RandomForestRegressor, 2, oob_score=True),
    "many draws": partial(gputrees.RandomForestRegressor, 1, max_samples=10**9),
    "AdaBoost": partial(gputrees.AdaBoostRegressor, n_estimators=3),
    "boosting": gputrees.GradientBoostingRegressor,
    "median boosting": partial(gputrees.GradientBoostingRegressor, loss="absolute_error", n_estimators=5),
}


def longest_wait(work, seconds):
    """Run `work` for at most `seconds`. Return the longest gap, and where it ended."""
    start = last = time.monotonic()
    longest = 0.0, ""

    def tick(_, frame):
        nonlocal last, longest
        now = time.monotonic()
        longest, last = max(longest, (now - last, f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}")), now
        if now > start + seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    with suppress(KeyboardInterrupt):
        work()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return longest


def main(rows=3_000_000, seconds=20):
    rng = np.random.default_rng(0)
    X = rng.random((rows, 20), np.float32)
    y = X[:, 0] + rng.random(rows)
    cases = {name: partial(model(device="cpu").fit, X, y) for name, model in MODELS.items()}
    forest = gputrees.RandomForestRegressor(300, device="cpu").fit(X[:10_000], y[:10_000])
    for name, work in (cases | {"prediction": partial(forest.predict, X)}).items():
        print("{:16} {:.2f} s, at {}".format(name, *longest_wait(work, seconds)), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
