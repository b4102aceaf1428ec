"""What boosting needs from a loss."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from gputrees.data.shares import Share
from gputrees.numerics.elementary import INFINITY
from gputrees_backends.protocol import Array, Backend, Batch, Objective, Scored


class Derivatives(NamedTuple):
    """A loss's first and second derivative in one raw score, under the names of a cell's two sums.

    A formula that measures the loss returns it as `value`.
    """

    value: float
    mass: float


class Sample(NamedTuple):
    """Rows on the device: with a `share`, this machine's."""

    rows: Scored
    weight: float  # of them all
    queries: Any = None  # in ranking
    share: Share | None = None


def as_given(score: float, target: float, output: int, shared: float, constant: float) -> Derivatives:
    return Derivatives(score, target)


# For derivatives that were worked out beforehand, and come in as the scores and the targets.
GIVEN = Objective(as_given)


@dataclass(frozen=True)
class Loss:
    """A loss, made for one set of targets."""

    derivatives: Objective
    measure: Objective  # a row's loss is the sum over its outputs
    start: tuple[float, ...]  # the best constant raw scores, one for each output
    constants: tuple[float, ...]  # for the formulas, one for each output
    # No leaf moves a score further than this before shrinkage. Newton steps overshoot where the hessian vanishes.
    longest_step: float = INFINITY
    typical_hessian: float = 1.0  # where that depends on the targets' units
    start_is_a_guess: bool = False  # to be refined by Newton's method
    levels: tuple[float, ...] | None = None  # of the quantiles that a line search gives each output's leaves
    reach_level: float | None = None  # each round's constants are this quantile of the residuals' sizes
    soft_level: float | None = None  # `derivatives` takes residuals in units of this quantile of their sizes

    def differentiate(self, backend: Backend, sample: Sample, constants: Array, batch: Batch) -> None:
        backend.differentiate(self.derivatives, sample.rows, constants, batch)

    def evaluate(self, backend: Backend, sample: Sample, constants: Array, batch: Batch) -> None:
        backend.differentiate(self.measure, sample.rows, constants, batch)
