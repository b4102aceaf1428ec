"""Losses of the residual. The raw score is the prediction. Targets are (outputs, rows)."""

from dataclasses import replace

import numpy as np

from gputrees.losses.base import Derivatives, Loss
from gputrees.numerics.elementary import clamp
from gputrees.numerics.quantiles import LEAST_REACH
from gputrees.numerics.sums import weighted_mean
from gputrees_backends.protocol import HostArray, Objective


def derive_squared(score: float, target: float, output: int, shared: float, constant: float) -> Derivatives:
    return Derivatives(score - target, 1.0)


def measure_squared(score: float, target: float, output: int, shared: float, constant: float) -> Derivatives:
    return Derivatives((score - target) * (score - target) / 2.0, 0.0)


def derive_pinball(score: float, target: float, output: int, shared: float, level: float) -> Derivatives:
    """The pull fades near zero, or rows that are all but fitted keep drawing splits that then find no step."""
    return Derivatives(clamp(score - target, -level, 1.0 - level), 1.0)


def measure_pinball(score: float, target: float, output: int, shared: float, level: float) -> Derivatives:
    return Derivatives((score - target) * (1.0 - level if score > target else -level), 0.0)


def measure_absolute(score: float, target: float, output: int, shared: float, level: float) -> Derivatives:
    return Derivatives(abs(score - target), 0.0)


def derive_huber(score: float, target: float, output: int, shared: float, reach: float) -> Derivatives:
    return Derivatives(clamp(score - target, -reach, reach), 1.0)


def measure_huber(score: float, target: float, output: int, shared: float, reach: float) -> Derivatives:
    near = clamp(abs(score - target), 0.0, reach)
    return Derivatives(near * (abs(score - target) - near / 2.0), 0.0)


def _quantile(values: HostArray, weights: HostArray | None, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def squared_error(targets: HostArray, weights: HostArray | None) -> Loss:
    start = tuple(weighted_mean(own, weights) for own in targets)
    return Loss(Objective(derive_squared), Objective(measure_squared), start, (0.0,) * len(start))


def quantile(targets: HostArray, weights: HostArray | None, levels: tuple[float, ...]) -> Loss:
    """Either there is one level or one target."""
    soft_level = min(min(level, 1 - level) for level in levels) / 2
    pairs = [(own, level) for own in targets for level in levels]
    start, levels = tuple(_quantile(own, weights, level) for own, level in pairs), levels * len(targets)
    return Loss(
        Objective(derive_pinball),
        Objective(measure_pinball),
        start,
        levels,
        levels=levels,
        soft_level=soft_level,
    )


def absolute_error(targets: HostArray, weights: HostArray | None) -> Loss:
    return replace(quantile(targets, weights, (0.5,)), measure=Objective(measure_absolute))


def huber(targets: HostArray, weights: HostArray | None, level: float) -> Loss:
    """It is measured at the first round's reach, so that rounds can be compared."""
    median = quantile(targets, weights, (0.5,))
    distances = np.abs(targets - np.array(median.start)[:, None])
    reaches = tuple(max(_quantile(own, weights, level), LEAST_REACH) for own in distances)
    formulas = Objective(derive_huber), Objective(measure_huber)
    return Loss(*formulas, median.start, reaches, levels=median.levels, reach_level=level)
