"""AdaBoost's rounds: fit a member to weighted rows, then give more weight to those that it misses."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.data.codes import Reader
from gputrees.data.inputs import Input
from gputrees.data.outputs import Outputs
from gputrees.estimators.members import answers_of, fit_member, select
from gputrees.growth.direct.plan import Plan, Sampling, Task, counts_drawn
from gputrees.growth.direct.residuals import predict_row
from gputrees.growth.direct.search import DirectSearch
from gputrees.model.trees import Trees
from gputrees.numerics.elementary import bit_length, clamp, exp, log
from gputrees.numerics.hashing import derive
from gputrees_backends.formulas import Floats, Ints
from gputrees_backends.protocol import Array, Backend

# How a regressor counts an error, as a share of the largest.
SHAPES = {"linear": 0, "square": 1, "exponential": 2}
WRONG_CLASS = -1  # how a classifier does
LIGHTEST = -200.0  # the logarithm of the least weight, beside the heaviest


class Members(Protocol):
    fitted: list[Any]

    def fit_next(self, weights: Array, units: Array) -> Array:
        """Add a member, and return its value or class for each row, in a new array. `units` are whole weights."""


class OwnTrees:
    """Grown on bins that are made once."""

    def __init__(self, backend: Backend, table: BinnedTable, task: Task, plan: Plan, resample: bool) -> None:
        self.backend, self.resample, self.codes = backend, resample, Reader.of(backend, table.bins.by_column)
        task = task._replace(weights=np.full(table.row_count, 0.5))  # a place for each round's, which are not whole
        self.search = DirectSearch(
            backend, table, task, replace(plan, sampling=replace(plan.sampling, replace=resample)), 1
        )
        self.fitted: list[Trees] = []

    def fit_next(self, weights: Array, units: Array) -> Array:
        xp, search = self.backend.xp, self.search
        chances: Array = search.bags.bag.weights
        chances[...] = xp.astype(xp.cumulative_sum(units), xp.float64) if self.resample else weights
        self.fitted.append(search.grow(len(self.fitted), 1))
        predicted = xp.empty_like(weights)
        arguments = search.grower.nodes, search.job.pool, self.codes, search.has_votes, predicted
        self.backend.each(predict_row, weights.shape[0], *arguments, cost=10)
        return predicted


class AnyEstimator:
    """Its weights stay on the host."""

    def __init__(self, template: Any, data: Input, outputs: Outputs, resample: bool, seed: int) -> None:
        self.template, self.data, self.resample, self.seed = template, data, resample, seed
        self.kept, self.classes, y = (
            outputs.weights.kept,
            outputs.classes[0] if outputs.classes else None,
            outputs.targets[:, 0],
        )
        self.y = y if outputs.classes is None else outputs.classes[0][y.astype(np.intp)]
        self.fitted: list[Any] = []

    def fit_next(self, weights: Array, units: Array) -> Array:
        number, count = len(self.fitted), len(weights)
        drawn = (np.ones(count), weights)
        if self.resample:
            drawn = (counts_drawn(Sampling(count, 1, True), self.seed, number, count, weights), None)
        self.fitted.append(
            fit_member(self.template, derive(self.seed, number), self.data, self.kept, None, self.y, *drawn)
        )
        return answers_of(self.fitted[-1], select(self.data, self.kept, None), self.classes)


def take_logarithm(row: int, values: Floats) -> None:
    values[row] = log(values[row])


def _rounded_up(value: float) -> int:
    return int(value) + int(float(int(value)) < value)


def weigh_row(row: int, logs: Floats, heaviest: float, scale: float, weights: Floats, units: Ints) -> None:
    weights[row] = exp(clamp(logs[row] - heaviest, LIGHTEST, 0.0))
    units[row] = _rounded_up(weights[row] * scale)


def judge_row(
    row: int, targets: Floats, largest: float, shape: int, weights: Floats, scale: float, misses: Floats, units: Ints
) -> None:
    """Turn a row's prediction into its miss, and give the weight that is missed in `units`."""
    miss = abs(misses[row] - targets[row]) / largest
    if shape == WRONG_CLASS:
        miss = float(int(miss != 0.0))
    elif shape > 0:
        miss = miss * miss if shape == 1 else 1.0 - exp(-miss)
    misses[row] = miss
    units[row] = _rounded_up(weights[row] * miss * scale)


class Rule(NamedTuple):
    """SAMME (Zhu et al., 2009) or, with one "class" and a shape, AdaBoost.R2 (Drucker, 1997)."""

    classes: int
    shape: int | None
    learning_rate: float

    def measure(self, xp: Any, predicted: Array, targets: Array) -> tuple[float, int]:
        """Return the error that counts as one, and its shape."""
        if self.shape is None:
            return 1.0, WRONG_CLASS
        return float(xp.max(xp.abs(predicted - targets))) or 1.0, self.shape

    def say(self, error: float) -> float:
        """Return a member's weight: zero if it is no better than chance."""
        wrong_answers = max(self.classes - 1, 1)
        if error >= 1.0 - 1.0 / (wrong_answers + 1):
            return 0.0
        return self.learning_rate * max(0.0, log((1.0 - error) / error) + log(wrong_answers)) if error > 0 else 1.0


def boost_adaptively(
    backend: Backend, members: Members, outputs: Outputs, rule: Rule, rounds: Iterable[int]
) -> tuple[list[float], list[float]]:
    """Return the members' weights and errors. A first member that is no better than chance is kept, with weight 0."""
    xp, count, given = backend.xp, len(outputs.targets), outputs.weights.values
    targets, logs = (
        backend.receive(np.array(outputs.targets[:, 0], np.float64)),
        backend.receive(np.ones(count) if given is None else given.copy()),
    )
    backend.each(take_logarithm, count, logs, cost=5)
    weights, units = xp.empty_like(logs), xp.empty(count, dtype=xp.int64, device=backend.device)
    scale = 2.0 ** (62 - bit_length(count))
    says: list[float] = []
    errors: list[float] = []
    for _ in rounds:
        backend.each(weigh_row, count, logs, float(xp.max(logs)), scale, weights, units, cost=3)
        total = int(xp.sum(units))
        misses = members.fit_next(weights * (scale / total), units)
        backend.each(
            judge_row, count, targets, *rule.measure(xp, misses, targets), weights, scale, misses, units, cost=2
        )
        error = int(xp.sum(units)) / total
        if (say := rule.say(error)) == 0 and says:
            members.fitted.pop()
            break
        says.append(say)
        errors.append(error)
        if error == 0 or say == 0:
            break
        logs += say * misses
    return says, errors
