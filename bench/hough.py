"""HoughForest on the UIUC Image Database for Car Detection (Agarwal, Awan and Roth, IEEE TPAMI 2004).

GPUTREES_DATA=folder python -m bench.hough [--seeds 3] [--device cpu] [name=value ...]
"""

import argparse
import ast
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gputrees import HoughForest

SCALES = np.geomspace(0.85, 2.2, 9)  # the multi-scale cars are 88 to 212 pixels wide, and the training ones 100
SUBSETS = {"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}


def training_set(data: Any) -> tuple[list[Any], list[Any]]:
    cars, others = list(data["train_pos"]), list(data["train_neg"])
    return cars + others, [[[0, 0, 40, 100]]] * len(cars) + [[]] * len(others)


def is_near(box: Any, car: Any) -> bool:
    """The data set's rule at a single scale."""
    return bool(((box[0] - car[0]) / 10) ** 2 + ((box[1] - car[1]) / 25) ** 2 <= 1)


def is_near_in_scale(box: Any, car: Any) -> bool:
    """Its rule over several scales."""
    top, left, width = car
    errors = box[0] + box[2] / 2 - (top + 0.2 * width), box[1] + box[3] / 2 - (left + width / 2), box[3] - width
    return bool(np.square(np.divide(errors, [0.1 * width, 0.25 * width, 0.25 * width])).sum() <= 1)


def judge(boxes: Any, cars: Any, matches: Callable[[Any, Any], bool]) -> tuple[list[tuple[float, bool]], int]:
    """Return each detection's score and whether it is the first of a car; and the number of cars."""
    left, verdicts = cars.tolist(), []
    for box in boxes:
        car = next((car for car in left if matches(box, car)), None)
        verdicts.append((box[4], car is not None))
        if car is not None:
            left.remove(car)
    return verdicts, len(cars)


def equal_error_recall(judged: list[tuple[list[tuple[float, bool]], int]]) -> float:
    """Recall equals precision where there are as many detections as cars. Among equal scores, false ones go first."""
    ranked = sorted((-score, is_right) for verdicts, _ in judged for score, is_right in verdicts)
    cars = sum(count for _, count in judged)
    return sum(is_right for _, is_right in ranked[:cars]) / cars


def evaluate(model: HoughForest, data: Any, name: str) -> str:
    prefix, cars, scales, matches = {
        "single": ("test", data["locations"], [1.0], is_near),
        "multi": ("test_scale", data["locations_scale"], SCALES, is_near_in_scale),
    }[name]
    judged, seconds = [], []
    for number in range(cars[:, 0].max() + 1):
        image = data[f"{prefix}_{number:03}"]
        start = time.perf_counter()
        boxes = model.detect(image, scales)
        seconds.append(time.perf_counter() - start)
        judged.append(judge(boxes, cars[cars[:, 0] == number, 1:], matches))
    recalls = ", ".join(f"{subset} {equal_error_recall(judged[part]):.1%}" for subset, part in SUBSETS.items())
    return f"  {name}-scale recall: {recalls}; {np.mean(seconds):.3f} s an image, at most {max(seconds):.3f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", help="parameters other than the defaults, such as n_estimators=30")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    settings = {name: ast.literal_eval(value) for name, value in (own.split("=") for own in arguments.settings)}
    data = dict(np.load(Path(os.environ["GPUTREES_DATA"]) / "uiuc_cars.npz"))
    images, boxes = training_set(data)
    HoughForest(n_estimators=1, n_patches=100, device=arguments.device).fit(images, boxes).detect(images[0])  # compiles
    for seed in range(arguments.seeds):
        start, processor = time.perf_counter(), time.process_time()
        model = HoughForest(**settings, device=arguments.device, random_state=seed).fit(images, boxes)
        print(
            f"seed {seed}: fit in {time.perf_counter() - start:.1f} s ({time.process_time() - processor:.1f} s of CPU)"
        )
        for name in ("single", "multi"):
            print(evaluate(model, data, name), flush=True)


if __name__ == "__main__":
    main()
