"""The log loss and the exponential loss. Targets are class numbers, as floats.

Two classes share one raw score, the log odds; any other number have one each, under softmax.
"""

from collections.abc import Callable

import numpy as np

from gputrees.losses.base import Derivatives, Loss
from gputrees.numerics.elementary import clamp, exp, log
from gputrees.numerics.sums import count_each, stable_sum
from gputrees_backends.formulas import FloatTable, past
from gputrees_backends.protocol import HostArray, Objective

LONGEST_STEP = 10.0
HUGE_MARGIN = 100.0


def sigmoid(score: float) -> float:
    return 1.0 / (1.0 + exp(-score))


def derive_binary(score: float, target: float, output: int, shared: float, constant: float) -> Derivatives:
    # Working from the smaller probability keeps confident rows precise, for either class.
    smaller = sigmoid(-abs(score))
    gradient = (1.0 - target) - smaller if score > 0.0 else smaller - target
    return Derivatives(gradient, smaller * (1.0 - smaller))


def measure_binary(score: float, target: float, output: int, shared: float, constant: float) -> Derivatives:
    against = score if target == 0.0 else -score
    return Derivatives((against if against > 0.0 else 0.0) + log(1.0 + exp(-abs(score))), 0.0)


def derive_exponential(score: float, target: float, output: int, shared: float, constant: float) -> Derivatives:
    against = 1.0 - 2.0 * target
    loss = exp(clamp(against * score, -HUGE_MARGIN, HUGE_MARGIN))
    return Derivatives(against * loss, loss)


def measure_exponential(score: float, target: float, output: int, shared: float, constant: float) -> Derivatives:
    return Derivatives(derive_exponential(score, target, output, shared, constant).mass, 0.0)


def softmax_term(score: float, peak: float) -> float:
    return exp(score - peak)


def log_sum_exp(peak: float, total: float) -> float:
    return peak + log(total)


def derive_softmax(score: float, target: float, output: int, shared: float, redundancy: float) -> Derivatives:
    probability = exp(score - shared)
    gradient = probability - 1.0 if target == float(output) else probability
    return Derivatives(gradient, redundancy * probability * (1.0 - probability))


def measure_softmax(score: float, target: float, output: int, shared: float, redundancy: float) -> Derivatives:
    return Derivatives(shared - score if target == float(output) else 0.0, 0.0)


def binary_probabilities(row: int, scores: FloatTable, probabilities: FloatTable, classes: int) -> None:
    probabilities[row, 0] = sigmoid(-scores[0, row])
    probabilities[row, 1] = sigmoid(scores[0, row])


def softmax_probabilities(row: int, scores: FloatTable, probabilities: FloatTable, classes: int) -> None:
    shares = past(probabilities[row], 0)
    peak = scores[0, row]
    for output in range(classes):
        shares[output] = scores[output, row]
        peak = shares[output] if shares[output] > peak else peak
    for output in range(classes):  # a loop of its own vectorises
        shares[output] = softmax_term(shares[output], peak)
    total = 0.0
    for output in range(classes):
        total += shares[output]
    for output in range(classes):
        shares[output] = scores[output, row]
    normaliser = log_sum_exp(peak, total)
    for output in range(classes):
        shares[output] = exp(shares[output] - normaliser)


def log_priors(targets: HostArray, weights: HostArray | None, class_count: int) -> list[float]:
    totals = [float(count) for count in count_each(targets, class_count)]
    if weights is not None:
        totals = [stable_sum(weights[targets == number]) for number in range(len(totals))]
    everything = stable_sum(np.array(totals))
    # A class that started less likely than one average row would have too little hessian ever to move.
    return [log(max(total, everything / len(targets))) - log(everything) for total in totals]


def log_loss(targets: HostArray, weights: HostArray | None, classes: int) -> Loss:
    shares = log_priors(targets, weights, classes)
    if classes == 2:
        formulas = Objective(derive_binary), Objective(measure_binary)
        return Loss(*formulas, (shares[1] - shares[0],), (0.0,), LONGEST_STEP)
    # Friedman's factor allows for the K scores having only K - 1 degrees of freedom.
    redundancy = classes / max(classes - 1, 1)
    formulas = (
        Objective(derive_softmax, softmax_term, log_sum_exp),
        Objective(measure_softmax, softmax_term, log_sum_exp),
    )
    return Loss(*formulas, tuple(shares), (redundancy,) * classes, LONGEST_STEP)


def exponential(targets: HostArray, weights: HostArray | None, classes: int) -> Loss:
    """Its raw score is half the log odds."""
    if classes == 1:  # there is nothing to learn
        return log_loss(targets, weights, 1)
    if classes > 2:
        raise ValueError(f"loss='exponential' needs two classes, but y has {classes}. Use 'log_loss'.")
    formulas = Objective(derive_exponential), Objective(measure_exponential)
    return Loss(*formulas, (log_loss(targets, weights, 2).start[0] / 2,), (0.0,))


def link_for(classes: int) -> Callable[[int, FloatTable, FloatTable, int], None]:
    """Return the formula that turns a row's column of raw scores into its row of probabilities."""
    return binary_probabilities if classes == 2 else softmax_probabilities
