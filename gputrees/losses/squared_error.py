"""Half the squared error. The raw score is the prediction."""

from gputrees.losses.base import Derivatives, Loss, uncoupled
from gputrees.numerics.elementary import INFINITY
from gputrees.numerics.sums import stable_sum
from gputrees_backends.protocol import HostArray, Objective


def derive(score: float, target: float, output: int, outputs: int, shared: float) -> Derivatives:
    return Derivatives(score - target, 1.0)


def mean(targets: HostArray, weights: HostArray | None) -> list[float]:
    if weights is None:
        return [stable_sum(targets) / len(targets)]
    return [stable_sum(targets * weights) / stable_sum(weights)]


SQUARED_ERROR = Loss(Objective(uncoupled, derive), mean, INFINITY)
