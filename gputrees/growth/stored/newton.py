"""The second-order criterion of boosting: a leaf of gradient G and hessian H is worth G**2 / (H + penalty).

Splits are scored in a tree's integer units, so the size of the targets and weights cannot overflow a gain.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gputrees.data.shares import Share, unite
from gputrees.growth.constraints import within_bounds
from gputrees.growth.fields import (
    COUNT_BITS,
    HESSIAN_SCALE,
    L1_PENALTY,
    LEAST_GAIN,
    LEAST_HESSIAN,
    LEAST_LEAF_ROWS,
    LONGEST_STEP,
    NODE_IMPURITY,
    NODE_ROWS,
    NODE_VALUE,
    NODE_WEIGHT,
    NOISE,
    PENALTY,
    SCALE_FIELDS,
    VALUE_SCALE,
)
from gputrees.growth.sampling import considers, in_spread_sample, rows_in
from gputrees.growth.stored.fixed_point import QUANTIZER, Limits, choose_scales
from gputrees.numerics.elementary import clamp, log
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, bits_float, float_bits
from gputrees_backends.layout import BOUND, FIRST_TALLY, GAIN, LINK, MASS, NODE_FIELDS, TALLY_FIELDS, TREE, VALUE
from gputrees_backends.protocol import Array, Backend, Batch, Criterion, HostArray

# A category is ranked as if it also had this many average rows of its node, so that rare ones stay off the ends.
SMOOTHING_ROWS = 500.0
# The choice of one threshold among 255 is not charged for, so neither is that much choice of a set.
FREE_NATS = 5.5


class Parent(NamedTuple):
    """What every candidate split of one node shares."""

    value: int
    mass: int
    count_bits: int
    least_rows: int
    least_hessian: float
    penalty: float
    toll: float  # what a second leaf's penalty costs, and the least gain
    mean_step: float
    smoothing: float
    noise: float


def prepare(node: Ints, feature: int, scales: Floats, rules: Ints) -> Parent:
    gradient = float(node[VALUE])
    hessian = float(max(node[MASS] >> rules[COUNT_BITS], 1))
    penalty = scales[PENALTY]
    return Parent(
        node[VALUE],
        node[MASS],
        rules[COUNT_BITS],
        rules[LEAST_LEAF_ROWS],
        scales[LEAST_HESSIAN],
        penalty,
        gradient * gradient * penalty / ((hessian + penalty) * (hessian + 2.0 * penalty)) + scales[LEAST_GAIN],
        gradient / hessian,
        SMOOTHING_ROWS * hessian / float(max(rows_in(node[MASS], rules), 1)),
        scales[NOISE],
    )


def is_allowed(parent: Parent, mass: int) -> bool:
    counts = (1 << parent.count_bits) - 1
    left = float(mass >> parent.count_bits)
    right = float((parent.mass - mass) >> parent.count_bits)
    enough_rows = min(mass & counts, (parent.mass - mass) & counts) >= parent.least_rows
    return enough_rows & (left >= parent.least_hessian) & (right >= parent.least_hessian)


def gain(parent: Parent, value: int, mass: int) -> float:
    allowed = is_allowed(parent, mass)
    left = float(mass >> parent.count_bits) + parent.penalty
    right = float((parent.mass - mass) >> parent.count_bits) + parent.penalty
    # The children's worth less the parent's, rearranged to need one division and not to cancel.
    contrast = float(value) * right - float(parent.value - value) * left
    worth = contrast * contrast / (left * right * (left + right) if allowed else 1.0) - parent.toll
    return worth if allowed else 0.0


def charge(parent: Parent, listed: int, present: int) -> float:
    """Charge a set for the choice that went into it: the best of very many sets has a large gain on noise alone."""
    share = float(listed) / float(present + int(listed == present))
    nats = -float(listed) * log(share) - float(present - listed) * log(1.0 - share)
    return parent.noise * (nats - FREE_NATS) if nats > FREE_NATS else 0.0


def subset_gain(parent: Parent, value: int, mass: int, listed: int, present: int) -> float:
    return gain(parent, value, mass) - charge(parent, listed, present)


def rank(parent: Parent, value: int, mass: int) -> float:
    hessian = float(mass >> parent.count_bits)
    return (float(value) - parent.mean_step * hessian) / (hessian + parent.smoothing)


def shrunk(gradient: float, l1: float) -> float:
    return gradient - clamp(gradient, -l1, l1)


def step_of(node: Ints, scales: Floats, rules: Ints) -> float:
    """Return what a node would add as a leaf, before the learning rate."""
    hessian = float(node[MASS] >> rules[COUNT_BITS])
    gradient = shrunk(float(node[VALUE]), scales[L1_PENALTY]) / scales[VALUE_SCALE]
    step = (
        -gradient / ((hessian + scales[PENALTY]) / scales[HESSIAN_SCALE]) if hessian >= scales[LEAST_HESSIAN] else 0.0
    )
    return within_bounds(node, clamp(step, -scales[LONGEST_STEP], scales[LONGEST_STEP]))


def finish_node(
    index: int,
    nodes: IntTable,
    scales: FloatTable,
    rules: Ints,
    shrinkage: float,
    finished: IntTable,
    steps: IntTable,
    values: Floats,
) -> None:
    """Copy a node, with its value, weight and gain in the loss's own units."""
    node = nodes[index]
    own = scales[node[TREE]]
    hessian = float(node[MASS] >> rules[COUNT_BITS])
    values[index] = shrinkage * step_of(node, own, rules)
    steps[index, 0] = node[BOUND]
    steps[index, 1] = node[LINK]
    copy = finished[index]
    for field in range(NODE_FIELDS):
        copy[field] = node[field]
    gain = bits_float(node[GAIN]) + (own[LEAST_GAIN] if node[GAIN] != 0 else 0.0)
    gain = gain / own[VALUE_SCALE] * own[HESSIAN_SCALE] / own[VALUE_SCALE]
    copy[GAIN] = max(float_bits(gain), int(node[GAIN] != 0))  # a split's may not underflow to a leaf's
    copy[NODE_VALUE] = float_bits(values[index])
    copy[NODE_ROWS] = rows_in(node[MASS], rules)
    copy[NODE_WEIGHT] = float_bits(hessian / own[HESSIAN_SCALE])
    copy[NODE_IMPURITY] = 0


PLAIN = Criterion(considers, prepare, gain, subset_gain, rank)


@dataclass
class Newton:
    """See `search.Scoring`."""

    limits: Limits
    shrinkage: float
    criterion: Criterion = PLAIN
    share: Share | None = None

    def __post_init__(self) -> None:
        self.quantizer = QUANTIZER if self.share is None else QUANTIZER._replace(in_sample=in_spread_sample)

    def new_batch(self, backend: Backend, tree_count: int, row_count: int, rules: HostArray) -> Batch:
        xp, device = backend.xp, backend.device
        return Batch(
            statistics=xp.empty((tree_count, row_count, 2), dtype=xp.int64, device=device),
            tallies=xp.zeros((tree_count, TALLY_FIELDS), dtype=xp.int64, device=device),
            scales=xp.empty((tree_count, SCALE_FIELDS), dtype=xp.float64, device=device),
            rules=backend.receive(rules if self.share is None else np.append(rules, self.share.own)),
        )

    def calibrate(self, backend: Backend, batch: Batch) -> None:
        unite(self.share, backend, batch.tallies, np.maximum)
        backend.survey(self.quantizer, batch)
        unite(self.share, backend, batch.tallies[:, FIRST_TALLY:])
        tables = batch.tallies, batch.scales, batch.rules
        backend.each(choose_scales, batch.scales.shape[0], *tables, self.limits)

    def finish(self, backend: Backend, batch: Batch, nodes: Array) -> tuple[Array, Array, Array]:
        xp, count = backend.xp, nodes.shape[0]
        steps = xp.empty((count, 2), dtype=xp.int64, device=backend.device)
        results = xp.empty_like(nodes), steps, xp.empty(count, dtype=xp.float64, device=backend.device)
        backend.each(finish_node, count, nodes, batch.scales, batch.rules, self.shrinkage, *results, cost=20)
        return results
