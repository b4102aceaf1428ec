"""Small convex problems over the members' weights, solved to the same bits everywhere.

Sums over rows are taken on the device, in fixed point. The rest is on the host, without BLAS, whose order varies.
"""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from gputrees.numerics.elementary import log
from gputrees_backends.formulas import Floats
from gputrees_backends.protocol import Array, Backend, HostArray

TINY = 1e-200
RIDGE = 1e-10  # of the diagonal, so that members may be copies of each other
MOST_STEPS = 100
LEAST_FALL = 1e-12  # of a log loss
LEAST_STRIDE = 1e-6


def take_log(index: int, values: Floats) -> None:
    values[index] = log(values[index])


def logs_of(backend: Backend, values: Array) -> Array:
    flat = backend.xp.asarray(backend.xp.reshape(values, (-1,)), copy=True)
    backend.each(take_log, flat.shape[0], flat, cost=5)
    return backend.xp.reshape(flat, values.shape)


def fixed_sum(backend: Backend, terms: Array, axis: int | None = None) -> Array:
    """Sum floats as integers, so that their order does not matter. The axes are kept."""
    xp, units = backend.xp, 2.0 ** (62 - (math.prod(terms.shape) if axis is None else terms.shape[axis]).bit_length())
    peak = xp.max(xp.abs(terms), axis=axis, keepdims=True) + TINY
    total = xp.sum(xp.astype(xp.round(terms / peak * units), xp.int64), axis=axis, keepdims=True)
    return xp.astype(total, xp.float64) / units * peak


def means(backend: Backend, columns: list[Array], shares: Array) -> HostArray:
    return _downloaded(backend, [fixed_sum(backend, column * shares) for column in columns])


def mean_products(backend: Backend, columns: list[Array], shares: Array) -> HostArray:
    pairs = combinations_with_replacement(columns, 2)
    upper = _downloaded(backend, [fixed_sum(backend, one * other * shares) for one, other in pairs])
    products, (above, beside) = np.empty((len(columns), len(columns))), np.triu_indices(len(columns))
    products[above, beside] = products[beside, above] = upper
    return products


def _downloaded(backend: Backend, sums: list[Array]) -> HostArray:
    return backend.download(backend.xp.concat(sums, axis=None))


def combined(tables: list[Array], weights: HostArray) -> Array:
    return sum(weight * table for weight, table in zip(weights.tolist(), tables, strict=True))


def dot(one: HostArray, other: HostArray) -> float:
    return math.fsum(one * other)


def _solve(matrix: HostArray, right: HostArray) -> HostArray:
    """A positive definite matrix needs no pivoting."""
    table = np.column_stack([matrix, right])
    for at in range(len(table)):
        row = table[at] / table[at, at]
        table -= table[:, at, None] * row
        table[at] = row
    return table[:, -1]


def least_point(hessian: HostArray, slope: HostArray, start: HostArray, signed: int = 0) -> HostArray:
    """Minimise the quadratic with that slope at `start`, by active sets. Only the last `signed` may be negative."""
    hessian = hessian + np.diag(RIDGE * np.diag(hessian) + TINY)
    point, bounded = start.copy(), np.arange(len(start)) < len(start) - signed
    at_zero = slope - [dot(row, start) for row in hessian]
    free = (point > 0) | ~bounded
    for _ in range(10 * len(point)):
        target = np.zeros(len(point))
        target[free] = _solve(hessian[np.ix_(free, free)], -at_zero[free])
        if len(below := np.flatnonzero(bounded & (target < 0))):
            strides = point[below] / (point[below] - target[below])
            point += strides.min() * (target - point)
            free[below[strides.argmin()]] = False
            point[~free | (bounded & (point < 0))] = 0
            continue
        point, slopes = target, np.where(free, 0, at_zero + [dot(row, target) for row in hessian])
        if slopes.min() >= 0:
            break
        free[slopes.argmin()] = True
    return point


class Measured(NamedTuple):
    loss: float
    slope: HostArray
    hessian: HostArray


def minimise(measure: Callable[[HostArray], Measured], point: HostArray, signed: int = 0) -> HostArray:
    """Newton's method, within the bounds of `least_point`."""
    here = measure(point)
    for _ in range(MOST_STEPS):
        step, stride = least_point(here.hessian, here.slope, point, signed) - point, 1.0
        if (fall := -dot(here.slope, step)) < LEAST_FALL:
            break
        while not (there := measure(point + stride * step)).loss <= here.loss - 0.1 * stride * fall:
            if (stride := stride / 2) < LEAST_STRIDE:
                return point
        point, here = point + stride * step, there
    return point
