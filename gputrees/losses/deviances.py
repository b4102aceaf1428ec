"""Half the Tweedie deviance, of a power from 1 (Poisson) to 2 (gamma). The raw score is the prediction's logarithm."""

from gputrees.losses.base import Derivatives, Loss
from gputrees.numerics.elementary import exp, log
from gputrees.numerics.sums import weighted_mean
from gputrees_backends.formulas import FloatTable
from gputrees_backends.protocol import HostArray, Objective

LONGEST_STEP = 2.0
LEAST_TARGET = 1e-300  # that has a logarithm here


def derive(score: float, target: float, output: int, shared: float, power: float) -> Derivatives:
    expected = exp((2.0 - power) * score)
    observed = target * exp((1.0 - power) * score)
    return Derivatives(expected - observed, (2.0 - power) * expected + (power - 1.0) * observed)


def _integral(score: float, exponent: float) -> float:
    return score if exponent == 0.0 else exp(exponent * score) / exponent


def measure(score: float, target: float, output: int, shared: float, power: float) -> Derivatives:
    if target < LEAST_TARGET:
        return Derivatives(_integral(score, 2.0 - power), 0.0)
    best = log(target)
    expected = _integral(score, 2.0 - power) - _integral(best, 2.0 - power)
    return Derivatives(expected - target * (_integral(score, 1.0 - power) - _integral(best, 1.0 - power)), 0.0)


def exponentiate(row: int, scores: FloatTable, outputs: int) -> None:
    for output in range(outputs):
        scores[output, row] = exp(scores[output, row])


def check_support(targets: HostArray, power: float, name: str) -> None:
    if (least := targets.min(initial=1.0)) < (LEAST_TARGET if power == 2 else 0):
        raise ValueError(f"loss={name!r} needs a y {'above' if power == 2 else 'of at least'} 0, but it holds {least}.")


def tweedie(targets: HostArray, weights: HostArray | None, power: float) -> Loss:
    means = [weighted_mean(own, weights) for own in targets]
    if min(means) < LEAST_TARGET:
        raise ValueError("A loss with a log link needs a y with a positive sum.")
    start = tuple(map(log, means))
    formulas = Objective(derive), Objective(measure)
    return Loss(*formulas, start, (power,) * len(start), LONGEST_STEP, exp((2.0 - power) * min(start)))
