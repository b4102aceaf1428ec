"""Formulas of the classic criteria. Each scores the two sides of a split by a sum of terms, one for each slot.

Gini impurity and squared error are both worth sum(S**2) / W, for slot sums S and mass W; entropy and Poisson deviance
are both worth sum(S * log(S / W)). Absolute error is the squared error of signs.
"""

from gputrees.growth.direct.job import ABSOLUTE_ERROR, ENTROPY, POISSON
from gputrees.numerics.elementary import INFINITY, log


def has_classes(criterion: int) -> bool:
    return criterion <= ENTROPY


def uses_logs(criterion: int) -> bool:
    return criterion == ENTROPY or criterion == POISSON


def log_term(criterion: int, total: int) -> float:
    if total > 0:
        return float(total) * log(float(total))
    return -INFINITY if criterion == POISSON else 0.0  # a leaf may not predict a rate of zero


def term(criterion: int, total: int) -> float:
    return log_term(criterion, total) if uses_logs(criterion) else float(total) * float(total)


def worth(criterion: int, terms: float, total: int, mass: int) -> float:
    """Score one side, from the sum of its terms, of its slots and of its mass."""
    return terms - float(total) * log(float(mass)) if uses_logs(criterion) else terms / float(mass)


def worth_by_squares(left_terms: float, left_mass: int, right_terms: float, right_mass: int) -> float:
    """Score both sides with one division."""
    return (left_terms * float(right_mass) + right_terms * float(left_mass)) / (float(left_mass) * float(right_mass))


def deviation(criterion: int, value: float, centre: float) -> float:
    """Return a row's loss, in a node that predicts `centre`."""
    if criterion == ABSOLUTE_ERROR:
        return abs(value - centre)
    if criterion == POISSON:
        return abs(centre - value + (value * log(value / centre) if value > 1e-300 else 0.0))  # rounding may flip it
    return (value - centre) * (value - centre)
