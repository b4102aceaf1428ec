"""Newton's criterion where a leaf's step is shrunk by an L1 penalty or held within bounds, so has no simple worth."""

from typing import NamedTuple

from gputrees.growth.constraints import within_bounds
from gputrees.growth.fields import HESSIAN_SCALE, L1_PENALTY, LEAST_GAIN, LONGEST_STEP, RULE_FIELDS, VALUE_SCALE
from gputrees.growth.sampling import considers
from gputrees.growth.stored.newton import Parent, charge, is_allowed, shrunk
from gputrees.growth.stored.newton import prepare as prepare_plain
from gputrees.growth.stored.newton import rank as plain_rank
from gputrees.numerics.elementary import clamp
from gputrees_backends.formulas import Floats, Ints
from gputrees_backends.protocol import Criterion

ROUNDING = 1e-12  # of the parent's worth, which a gain must exceed


class Bounded(NamedTuple):
    plain: Parent
    l1: float
    low: float  # steps are in value units for each hessian unit
    high: float
    direction: float
    worth: float  # that the children must beat


def _step(gradient: float, hessian: float, l1: float, low: float, high: float) -> float:
    return clamp(-shrunk(gradient, l1) / hessian, low, high)


def _worth(gradient: float, hessian: float, l1: float, step: float) -> float:
    return -(2.0 * gradient + hessian * step) * step - 2.0 * l1 * abs(step)


def prepare(node: Ints, feature: int, scales: Floats, rules: Ints) -> Bounded:
    plain = prepare_plain(node, feature, scales, rules)
    low = within_bounds(node, -scales[LONGEST_STEP]) * scales[VALUE_SCALE] / scales[HESSIAN_SCALE]
    high = within_bounds(node, scales[LONGEST_STEP]) * scales[VALUE_SCALE] / scales[HESSIAN_SCALE]
    l1 = scales[L1_PENALTY]
    hessian = float(max(plain.mass >> plain.count_bits, 1)) + plain.penalty
    worth = _worth(float(plain.value), hessian, l1, _step(float(plain.value), hessian, l1, low, high))
    worth += abs(worth) * ROUNDING + scales[LEAST_GAIN]
    return Bounded(plain, l1, low, high, float(rules[RULE_FIELDS + feature]), worth)


def gain(parent: Bounded, value: int, mass: int) -> float:
    plain = parent.plain
    allowed = is_allowed(plain, mass)
    left = float(mass >> plain.count_bits) + plain.penalty if allowed else 1.0
    right = float((plain.mass - mass) >> plain.count_bits) + plain.penalty if allowed else 1.0
    left_step = _step(float(value), left, parent.l1, parent.low, parent.high)
    right_step = _step(float(plain.value - value), right, parent.l1, parent.low, parent.high)
    worth = _worth(float(value), left, parent.l1, left_step)
    worth += _worth(float(plain.value - value), right, parent.l1, right_step)
    return worth - parent.worth if allowed & (parent.direction * (right_step - left_step) >= 0.0) else 0.0


def subset_gain(parent: Bounded, value: int, mass: int, listed: int, present: int) -> float:
    return gain(parent, value, mass) - charge(parent.plain, listed, present)


def rank(parent: Bounded, value: int, mass: int) -> float:
    return plain_rank(parent.plain, value, mass)


BOUNDED = Criterion(considers, prepare, gain, subset_gain, rank)
