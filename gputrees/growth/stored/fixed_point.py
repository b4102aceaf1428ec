"""Formulas that turn gradients and hessians into integers, whose sums do not depend on order.

A cell's value is a gradient. Its mass holds a hessian above COUNT_BITS and a count of rows below, so that a bin takes
one 128-bit add. Each tree has its own power-of-two scales, chosen from sums that are themselves integers.
"""

from typing import NamedTuple

import numpy as np

from gputrees.growth.fields import (
    COUNT_BITS,
    HESSIAN_SCALE,
    L1_PENALTY,
    LEAST_GAIN,
    LEAST_HESSIAN,
    LONGEST_STEP,
    NOISE,
    PENALTY,
    VALUE_SCALE,
)
from gputrees.growth.sampling import in_sample
from gputrees.numerics.elementary import INFINITY, clamp, exponent_above, power_of_two, safe_scale
from gputrees.numerics.sums import stable_sum
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, bits_float
from gputrees_backends.layout import FIRST_TALLY, MASS_PEAK, TALLY_FIELDS, VALUE_PEAK
from gputrees_backends.protocol import HostArray, Quantizer

COARSE_BITS = 30  # that the largest row gets in the sums from which scales are chosen
TYPICAL_BITS = 20  # few enough to leave room for a count in the same word
TOTAL_BITS = 62
# Beyond any sum of hessian units, yet small enough that the gain's products stay finite.
HUGE_UNITS = 1e60
LEAST_WEIGHT_UNITS = 4
MOST_LIFTED = 1e-3  # of the total weight


class Limits(NamedTuple):
    """What restrains a leaf, in the loss's units."""

    l1: float
    l2: float
    least_gain: float
    least_hessian: float
    least_share: float  # of all the hessians
    longest_step: float


class Tally(NamedTuple):
    first: int  # a coarse upper bound on the gradient's magnitude
    second: int  # the same for the hessian
    third: int  # the gradient's exponent, unless it is zero
    fourth: int  # whether it is not zero
    fifth: int  # its square, coarsely


class Cell(NamedTuple):
    value: int
    mass: int


def lift_light_weights(weights: HostArray) -> HostArray:
    """Raise the weights that a hessian's units cannot hold. Rounding up their hessians alone stalls a leaf."""
    units = 2.0 ** (TOTAL_BITS - len(weights).bit_length())
    least = stable_sum(weights) * min(LEAST_WEIGHT_UNITS / units, MOST_LIFTED / len(weights))
    return weights if weights.min() >= least else np.maximum(weights, least)


def _coarse_scale(peak: float) -> float:
    return safe_scale(COARSE_BITS - exponent_above(peak))


def tally(gradient: float, hessian: float, gradient_peak: float, hessian_peak: float) -> Tally:
    nonzero = int(gradient != 0.0)
    coarse = abs(gradient) * _coarse_scale(gradient_peak)
    return Tally(
        int(coarse) + 1,
        int(hessian * _coarse_scale(hessian_peak)) + 1,
        exponent_above(gradient) * nonzero,
        nonzero,
        int(coarse * coarse * power_of_two(-COARSE_BITS)),
    )


def choose_scales(tree: int, tallies: IntTable, scales: FloatTable, rules: Ints, limits: Limits) -> None:
    """Set a tree's scales from its tallies, and clear those for the next round."""
    own = tallies[tree]
    gradient_total = float(own[FIRST_TALLY]) / _coarse_scale(bits_float(own[VALUE_PEAK]))
    hessian_total = float(own[FIRST_TALLY + 1]) / _coarse_scale(bits_float(own[MASS_PEAK]))
    nonzero = max(own[FIRST_TALLY + 3], 1)
    typical = own[FIRST_TALLY + 2] // nonzero
    # The further the mean lies above the geometric mean, the more bits it takes to keep the small rows.
    spread = max(exponent_above(gradient_total / float(nonzero)) - typical, 0)
    value_exponent = min(TYPICAL_BITS + spread - typical, TOTAL_BITS - exponent_above(gradient_total))
    hessian_scale = safe_scale(TOTAL_BITS - rules[COUNT_BITS] - exponent_above(hessian_total))
    scales[tree, VALUE_SCALE] = safe_scale(value_exponent)
    scales[tree, HESSIAN_SCALE] = hessian_scale
    scales[tree, PENALTY] = clamp(limits.l2 * hessian_scale, 0.0, HUGE_UNITS)
    least_hessian = clamp(limits.least_share * hessian_total, limits.least_hessian, INFINITY)
    scales[tree, LEAST_HESSIAN] = clamp(least_hessian * hessian_scale, 1.0, HUGE_UNITS)
    value_scale = safe_scale(value_exponent)
    scales[tree, L1_PENALTY] = clamp(limits.l1 * value_scale, 0.0, HUGE_UNITS)
    scales[tree, LEAST_GAIN] = clamp(limits.least_gain * value_scale / hessian_scale * value_scale, 0.0, HUGE_UNITS)
    scales[tree, LONGEST_STEP] = limits.longest_step
    refinement = safe_scale(value_exponent) / _coarse_scale(bits_float(own[VALUE_PEAK]))
    squares = float(own[FIRST_TALLY + 4]) * power_of_two(COARSE_BITS) * refinement * refinement
    scales[tree, NOISE] = squares / (hessian_total * hessian_scale)
    for field in range(TALLY_FIELDS):
        own[field] = 0


def quantize(gradient: float, hessian: float, scales: Floats, rules: Ints) -> Cell:
    value = gradient * scales[VALUE_SCALE]
    units = hessian * scales[HESSIAN_SCALE]
    # Hessians round up: too large a one only shortens a step.
    whole = int(units)
    whole += int(float(whole) < units)
    return Cell(int(value + (0.5 if value > 0.0 else -0.5)), (whole << rules[COUNT_BITS]) + 1)


QUANTIZER = Quantizer(tally, quantize, in_sample)
