"""What a blend learns from held-out answers: linear blending's weights, and stacking's default final estimators."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace
from sklearn.utils.metaestimators import available_if

from gputrees.data.outputs import Outputs
from gputrees.estimators.blending.fitting import (
    TINY,
    Measured,
    combined,
    dot,
    fixed_sum,
    least_point,
    logs_of,
    mean_products,
    means,
    minimise,
)
from gputrees.losses.log_loss import log_priors, softmax_probabilities
from gputrees.model.prediction import row_major
from gputrees.numerics.elementary import exp
from gputrees.numerics.sums import stable_sum, weighted_mean
from gputrees_backends.arrays import activate_holder, move_beside
from gputrees_backends.devices import choose_backend
from gputrees_backends.protocol import Array, Backend, HostArray

LEAST_CHANCE = 1e-9  # so that a row that every member rules out has a finite loss
SMOOTHING = 0.01  # of a class's share, added before the logarithm: a forest's zero means only "under 1 in 100"


class HeldOut(NamedTuple):
    """The members' answers for rows that they were not fitted on."""

    backend: Backend
    answers: list[Array]  # (rows, classes) or (rows, 1)
    outputs: Outputs

    def shares(self) -> Array:
        """Return the rows' shares of the weight, as a column."""
        given = self.outputs.weights.values
        weights = np.ones(len(self.outputs.targets)) if given is None else given
        return self.backend.receive(weights[:, None] / stable_sum(weights))

    def true_classes(self) -> Array:
        return self.backend.receive(self.outputs.targets.astype(np.int64))

    def even_weights(self) -> HostArray:
        return np.full(len(self.answers), 1 / len(self.answers))


def _in_common_unit(backend: Backend, columns: list[Array]) -> list[Array]:
    """Their squares then neither overflow nor vanish."""
    peak = max(float(backend.xp.max(backend.xp.abs(column))) for column in columns)
    return [column / (peak or 1.0) for column in columns]


def linear_weights(held: HeldOut) -> HostArray:
    """Return the weighted mean with the least log loss or squared error."""
    weights = _least_squares_weights(held) if held.outputs.classes is None else _likeliest_weights(held)
    return weights / math.fsum(weights)


def _least_squares_weights(held: HeldOut) -> HostArray:
    """For the residuals' products G, the best weights that sum to 1 are a multiple of those least in wGw/2 - sum(w)."""
    backend, count = held.backend, len(held.answers)
    targets = backend.receive(held.outputs.targets)
    residuals = _in_common_unit(backend, [own - targets for own in held.answers])
    return least_point(mean_products(backend, residuals, held.shares()), -np.ones(count), np.zeros(count))


def _likeliest_weights(held: HeldOut) -> HostArray:
    """With their sum added to the loss, the best weights sum to 1."""
    backend, shares, truth = held.backend, held.shares(), held.true_classes()
    chances = [backend.xp.take_along_axis(own, truth, axis=1) + LEAST_CHANCE for own in held.answers]

    def measure(weights: HostArray) -> Measured:
        mixed = combined(chances, weights) + LEAST_CHANCE * LEAST_CHANCE  # a step may try all zeros
        ratios = [own / mixed for own in chances]
        found = means(backend, [logs_of(backend, mixed), *ratios], shares)
        return Measured(math.fsum(weights) - found[0], 1 - found[1:], mean_products(backend, ratios, shares))

    return minimise(measure, held.even_weights())


@dataclass(frozen=True, eq=False)
class Pool:
    """Stacking's default final estimator, for the blend's `transform`.

    A value is `intercept_` plus the members' values times `coef_`. For classes that sum is over the logarithms of the
    members' probabilities, each raised by the class's entry in `floors_`, and goes through the softmax.
    """

    coef_: HostArray
    intercept_: HostArray
    floors_: HostArray | None = None

    def answer(self, X: Any) -> Array:
        """Return a table on X's device: one column of values, or one for each class."""
        backend, count = choose_backend("auto", 1, X, 0), len(self.coef_)
        width = 1 if len(self.intercept_) == 2 else len(self.intercept_)
        with backend.activate():
            table = backend.xp.astype(backend.receive(X), backend.xp.float64, copy=False)
            if table.shape[1:] != (count * width,):
                raise ValueError(f"X must be the blend's transform, of {count * width} columns; got {table.shape}.")
            tables = [table[:, at * width : (at + 1) * width] for at in range(count)]
            tables = tables if self.floors_ is None else _smoothed_logs(backend, tables, self.floors_)
            scores = combined(tables, self.coef_) + backend.receive(self.intercept_)
            return move_beside(scores if self.floors_ is None else _softmax(backend, scores), X)

    def predict(self, X: Any) -> Array:
        """Return values, or class numbers."""
        table = self.answer(X)
        with activate_holder(X):
            return table[:, 0] if self.floors_ is None else array_namespace(table).argmax(table, axis=1)

    @available_if(lambda pool: pool.floors_ is not None)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Return probabilities."""
        return self.answer(X)


def _smoothed_logs(backend: Backend, tables: list[Array], floors: HostArray) -> list[Array]:
    xp, added = backend.xp, backend.receive(floors)
    whole = (xp.concat([1.0 - own[:, -1:], own[:, -1:]], axis=1) if len(floors) == 2 else own for own in tables)
    # On a GPU, `clip` would wait for the device twice.
    return [logs_of(backend, xp.minimum(xp.maximum(own, 0.0), 1.0) + added) for own in whole]


def _softmax(backend: Backend, scores: Array) -> Array:
    row_count, classes = scores.shape
    shares = backend.xp.empty(scores.shape, dtype=backend.xp.float64, device=backend.device)
    backend.each(softmax_probabilities, row_count, row_major(backend, scores.T), shares, classes, cost=5 * classes)
    return shares


def fit_pool(held: HeldOut) -> Pool:
    """Each coefficient is at least 0, and has a normal prior of variance 1 about an even share."""
    return _fit_linear_pool(held) if held.outputs.classes is None else _fit_logistic_pool(held)


def _fit_linear_pool(held: HeldOut) -> Pool:
    backend, shares, (targets, weights, _), even = held.backend, held.shares(), held.outputs, held.even_weights()
    origin = weighted_mean(targets[:, 0], weights.values)  # a large one would cost the sums their precision
    columns = [own - origin for own in (*held.answers, backend.receive(targets))]
    centres = means(backend, columns, shares)
    *members, truth = _in_common_unit(backend, [own - at for own, at in zip(columns, centres.tolist(), strict=True)])
    products = mean_products(backend, [*members, truth], shares)
    noise = means(backend, [(own - truth) * (own - truth) for own in members], shares).min()
    strength = noise / len(targets) + TINY
    hessian = products[:-1, :-1] + strength * np.eye(len(even))
    slopes = least_point(hessian, -products[-1, :-1] - strength * even, np.zeros(len(even)))
    return Pool(slopes, np.array([origin * (1 - math.fsum(slopes)) + centres[-1] - dot(slopes, centres[:-1])]))


def _fit_logistic_pool(held: HeldOut) -> Pool:
    """The intercepts are a multiple of the classes' log shares, which undoes a member's balancing of them."""
    backend, shares, truth, (targets, weights, _) = held.backend, held.shares(), held.true_classes(), held.outputs
    xp, priors = backend.xp, np.array(log_priors(targets[:, 0], weights.values, held.outputs.sizes[0]))
    floors, start = SMOOTHING * np.array(list(map(exp, priors.tolist()))), np.append(held.even_weights(), 0.0)
    tables = [*_smoothed_logs(backend, held.answers, floors), backend.receive(priors[None, :])]

    def measure(point: HostArray) -> Measured:
        chances, strength, away = _softmax(backend, combined(tables, point)), 1 / len(targets), point - start
        centred = [own - fixed_sum(backend, own * chances, axis=1) for own in tables]
        at_truth = [xp.take_along_axis(own, truth, axis=1) for own in (chances, *centred)]
        found = means(backend, [logs_of(backend, at_truth[0]), *at_truth[1:]], shares)
        hessian = mean_products(backend, centred, chances * shares) + strength * np.eye(len(point))
        return Measured(strength * dot(away, away) / 2 - found[0], strength * away - found[1:], hessian)

    point = minimise(measure, start, signed=1)
    return Pool(point[:-1], point[-1] * priors, floors)
