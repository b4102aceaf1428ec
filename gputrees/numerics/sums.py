"""Sums on the host that do not depend on the order of the terms."""

import math

import numpy as np

from gputrees_backends.protocol import HostArray

# Three limbs of 32 bits hold each term to 2**-96 of the largest.
LIMBS = 3
LIMB_BITS = 32
CHUNK = 1 << 15


def stable_sum(terms: HostArray) -> float:
    """Sum finite float64 terms in fixed point."""
    _, top = math.frexp(max(float(terms.max(initial=0.0)), -float(terms.min(initial=0.0))))
    total = 0
    for start in range(0, len(terms), CHUNK):
        rest, chunk_total = np.ldexp(terms[start : start + CHUNK], -top), 0
        for _ in range(LIMBS):
            rest *= 2.0**LIMB_BITS
            limb = np.trunc(rest)
            rest -= limb
            chunk_total = (chunk_total << LIMB_BITS) + int(limb.sum())  # exact: below 2**47
        total += chunk_total
    return math.ldexp(total, top - LIMBS * LIMB_BITS)


def count_each(numbers: HostArray, size: int) -> HostArray:
    """Count whole numbers below `size`, of any type, converting only a cacheful at a time."""
    if size == 2:
        return np.array([len(numbers) - (ones := np.count_nonzero(numbers != 0)), ones])
    counts, step = np.zeros(size, np.int64), max(CHUNK, size)
    for start in range(0, len(numbers), step):
        counts += np.bincount(numbers[start : start + step].astype(np.intp), minlength=size)
    return counts


def whole_units(weights: HostArray, bits: int) -> HostArray:
    """Return positive weights as integers from 1 up, scaled by a power of two to a total of about 2**bits."""
    return np.maximum(np.ldexp(weights, bits - math.frexp(stable_sum(weights))[1]).astype(np.int64), 1)


def weighted_mean(values: HostArray, weights: HostArray | None) -> float:
    return stable_sum(values) / len(values) if weights is None else stable_sum(values * weights) / stable_sum(weights)
