"""What boosting needs from a loss."""

from collections.abc import Callable
from typing import NamedTuple

from gputrees_backends.formulas import Floats
from gputrees_backends.protocol import HostArray, Objective


class Derivatives(NamedTuple):
    """A loss's first and second derivative in one raw score, under the names of a cell's two sums."""

    value: float
    mass: float


class Loss(NamedTuple):
    objective: Objective
    # (targets, weights or None) -> the constant raw scores, one for each output, that minimise the loss
    start: Callable[[HostArray, HostArray | None], list[float]]
    # No leaf moves a score further than this before shrinkage. Newton steps overshoot where the hessian vanishes.
    longest_step: float


def uncoupled(scores: Floats, step: int, outputs: int) -> float:
    """The `couple` formula of a loss whose outputs share nothing."""
    return 0.0
