"""The log loss. Two classes share one raw score, the log odds; any other number have one each, under softmax.

Targets are class numbers, as floats.
"""

from collections.abc import Callable

import numpy as np

from gputrees.losses.base import Derivatives, Loss, uncoupled
from gputrees.numerics.elementary import exp, log
from gputrees.numerics.sums import stable_sum
from gputrees_backends.formulas import Floats, FloatTable
from gputrees_backends.protocol import HostArray, Objective

LONGEST_STEP = 10.0


def sigmoid(score: float) -> float:
    return 1.0 / (1.0 + exp(-score))


def derive_binary(score: float, target: float, output: int, outputs: int, shared: float) -> Derivatives:
    # Working from the smaller probability keeps confident rows precise, for either class.
    smaller = sigmoid(-abs(score))
    gradient = (1.0 - target) - smaller if score > 0.0 else smaller - target
    return Derivatives(gradient, smaller * (1.0 - smaller))


def log_sum_exp(scores: Floats, step: int, outputs: int) -> float:
    peak = scores[0]
    for output in range(1, outputs):
        peak = scores[output * step] if scores[output * step] > peak else peak
    total = 0.0
    for output in range(outputs):
        total += exp(scores[output * step] - peak)
    return peak + log(total)


def derive_softmax(score: float, target: float, output: int, outputs: int, shared: float) -> Derivatives:
    probability = exp(score - shared)
    # Friedman's factor K / (K - 1) allows for the K scores having only K - 1 degrees of freedom.
    redundancy = float(outputs) / float(max(outputs - 1, 1))
    gradient = probability - 1.0 if target == float(output) else probability
    return Derivatives(gradient, redundancy * probability * (1.0 - probability))


def binary_probabilities(row: int, scores: FloatTable, probabilities: FloatTable, classes: int) -> None:
    probabilities[row, 0] = sigmoid(-scores[0, row])
    probabilities[row, 1] = sigmoid(scores[0, row])


def softmax_probabilities(row: int, scores: FloatTable, probabilities: FloatTable, classes: int) -> None:
    shares = probabilities[row]
    for output in range(classes):
        shares[output] = scores[output, row]
    normaliser = log_sum_exp(shares, 1, classes)
    for output in range(classes):
        shares[output] = exp(shares[output] - normaliser)


def log_shares(targets: HostArray, weights: HostArray | None) -> list[float]:
    classes = targets.astype(np.intp)
    totals = [float(count) for count in np.bincount(classes)]
    if weights is not None:
        totals = [stable_sum(weights[classes == number]) for number in range(len(totals))]
    everything = stable_sum(np.array(totals))
    # A class that started less likely than one average row would have too little hessian ever to move.
    return [log(max(total, everything / len(classes))) - log(everything) for total in totals]


def log_odds(targets: HostArray, weights: HostArray | None) -> list[float]:
    negative, positive = log_shares(targets, weights)
    return [positive - negative]


BINARY = Loss(Objective(uncoupled, derive_binary), log_odds, LONGEST_STEP)
SOFTMAX = Loss(Objective(log_sum_exp, derive_softmax), log_shares, LONGEST_STEP)


def log_loss_for(classes: int) -> Loss:
    return BINARY if classes == 2 else SOFTMAX


def link_for(classes: int) -> Callable[[int, FloatTable, FloatTable, int], None]:
    """Return the formula that turns a row's column of raw scores into its row of probabilities."""
    return binary_probabilities if classes == 2 else softmax_probabilities
