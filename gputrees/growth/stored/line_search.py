"""Replaces Newton's leaf values with weighted quantiles of the residuals, for losses whose hessian is no guide."""

from typing import Any

import numpy as np

from gputrees.data.shares import Share, held
from gputrees.growth.constraints import pass_bounds_down, within_bounds
from gputrees.growth.fields import FEATURE_COUNT, NODE_VALUE, RULE_FIELDS
from gputrees.growth.stored.residuals import (
    RUN_ROWS,
    TALLIES,
    Near,
    Residuals,
    find_reach,
    list_distances,
    list_residuals,
    mass_of,
    quantile_of,
    rescale,
)
from gputrees.growth.stored.search import Round
from gputrees.model.routing import child_of
from gputrees.numerics.elementary import clamp, exponent_above, safe_scale
from gputrees.numerics.sums import whole_units
from gputrees_backends.formulas import (
    Floats,
    Ints,
    IntTable,
    bits_float,
    float_bits,
    past,
)
from gputrees_backends.formulas.team import LANE, LANES, team_max, team_sum
from gputrees_backends.layout import END, FEATURE, GAIN, LINK, START, TREE
from gputrees_backends.protocol import Array, Backend, Formula, HostArray, Scored

WEIGHT_BITS = 60
NEAR_SHARE = 4


def clipped_peak(residuals: Residuals, start: int, size: int, centre: float, reach: float) -> int:
    peak = 0
    for at in range(start + LANE, start + size, LANES):
        peak = max(peak, float_bits(abs(clamp(bits_float(residuals.values[at]) - centre, -reach, reach))))
    return team_max(peak)


def clipped_sum(residuals: Residuals, start: int, size: int, centre: float, reach: float, scale: float) -> int:
    total = 0
    for at in range(start + LANE, start + size, LANES):
        clipped = clamp(bits_float(residuals.values[at]) - centre, -reach, reach)
        total += int(float(residuals.units[at]) * (clipped * scale))
    return team_sum(total)


def _clipped_mean(residuals: Residuals, start: int, size: int, centre: float, reach: float) -> float:
    scale = safe_scale(-exponent_above(bits_float(clipped_peak(residuals, start, size, centre, reach))))
    total = clipped_sum(residuals, start, size, centre, reach, scale)
    return float(total) / float(mass_of(past(residuals.units, start), size)) / scale


def search_node(
    index: int,
    scratch: Ints,
    nodes: IntTable,
    residuals: Residuals,
    levels: Floats,
    reaches: Floats,
    inner: bool,
    values: Floats,
) -> None:
    """With a reach, take one step of Huber's estimate from the median (Friedman, 2001)."""
    node = nodes[index]
    size = node[END] - node[START]
    value = 0.0
    if size > 0 and (inner or node[GAIN] == 0):
        value = quantile_of(residuals, node[START], size, levels[node[TREE]])
        if reaches[node[TREE]] > 0.0:
            step = _clipped_mean(residuals, node[START], size, value, reaches[node[TREE]])
            value += step
    if LANE == 0:
        values[index] = value


def settle_tree(
    tree: int, nodes: IntTable, count: int, rules: Ints, longest_step: float, shrinkage: float, values: Floats
) -> None:
    """Hold a tree's new values to the constraints, parents before children."""
    for index in range(tree, count):
        node = nodes[index]
        if node[TREE] != tree:
            continue
        values[index] = shrinkage * clamp(within_bounds(node, values[index]), -longest_step, longest_step)
        node[NODE_VALUE] = float_bits(values[index])
        if node[GAIN] != 0:
            left = child_of(node[LINK])
            middle = within_bounds(node, values[left]) / 2.0 + within_bounds(node, values[left + 1]) / 2.0
            pass_bounds_down(node, nodes[left], nodes[left + 1], rules[RULE_FIELDS + node[FEATURE]], middle)


def _compared(rows: Scored) -> tuple[Array, Array, bool]:
    return rows.scores, rows.targets, rows.targets.shape[0] == 1


class LineSearch:
    """Output k's leaves take the levels[k] quantile."""

    def __init__(
        self,
        backend: Backend,
        weights: HostArray | None,
        row_count: int,
        levels: tuple[float, ...],
        rules: HostArray,
        share: Share | None,
    ) -> None:
        xp, device = backend.xp, backend.device
        self.backend, self.levels, self.rules = backend, backend.receive(np.array(levels)), backend.receive(rules)
        self.is_monotonic = bool(rules[RULE_FIELDS:][: rules[FEATURE_COUNT]].any())
        self.share = share
        whole = whole_units(np.ones(row_count) if weights is None else weights, WEIGHT_BITS)
        self.units = backend.receive(held(share, whole))
        row_count = self.units.shape[0]
        values, units = (xp.empty(len(levels) * row_count, dtype=xp.int64, device=device) for _ in range(2))
        units[...] = int(whole[0])
        self.residuals = Residuals(values, units, row_count, weights is not None)
        self.reaches = xp.zeros(len(levels), dtype=xp.float64, device=device)
        room = 0 if share else row_count // NEAR_SHARE
        values, units = (xp.empty(len(levels) * room + 1, dtype=xp.int64, device=device) for _ in range(2))
        tallies = xp.zeros(len(levels) * TALLIES, dtype=xp.int64, device=device)
        self.near = Near(values, units, room, tallies, xp.zeros_like(self.reaches))
        self._zeros = xp.zeros((1, row_count), dtype=xp.float64, device=device)
        self.scratch = xp.empty((backend.wide_teams, 1), dtype=xp.int64, device=device)

    def _each_run(self, formula: Formula, *arguments: Any) -> None:
        count = self.levels.shape[0] * -(-self.residuals.row_count // RUN_ROWS)
        self.backend.each_team(formula, count, self.scratch, *arguments, wide=True, work=3 * count * RUN_ROWS)

    def _find_sizes(self, rows: Scored, level: float) -> Array:
        self._each_run(list_distances, *_compared(rows), self.units, self.residuals, self.near)
        self._find_reaches(level)
        return self.near.quantiles

    def _find_reaches(self, level: float) -> None:
        arguments, count = (self.scratch, self.residuals, self.near, level), self.levels.shape[0]
        self.backend.each_team(find_reach, count, *arguments, wide=True, work=5 * count * self.units.shape[0])

    def _search_nodes(self, nodes: Array, values: Array) -> None:
        work = 20 * self.levels.shape[0] * self.units.shape[0]
        searching = nodes, self.residuals, self.levels, self.reaches, self.is_monotonic, values
        self.backend.each_team(search_node, nodes.shape[0], self.scratch, *searching, wide=True, work=work)

    def renew_reaches(self, rows: Scored, level: float) -> Array:
        """Return for each output that quantile of the residuals' sizes. Later leaves are clipped to it."""
        self.reaches = self._find_sizes(rows, level)
        return self.reaches

    def rescaled(self, rows: Scored, level: float) -> Scored:
        """Return rows whose residuals are in units of that quantile of their sizes."""
        sizes, scores = self._find_sizes(rows, level), self.backend.xp.empty_like(rows.scores)
        self._each_run(rescale, *_compared(rows), self.residuals.row_count, sizes, scores)
        return Scored(scores, self._zeros, rows.weights)

    def refit(self, grown: Round, numbers: Array, rows: Scored, longest_step: float, shrinkage: float) -> None:
        """`numbers` lists the rows of every node."""
        backend, nodes, values, count = self.backend, grown.nodes, grown.walk.values, grown.nodes.shape[0]
        self._each_run(list_residuals, backend.untyped(numbers), nodes, *_compared(rows), self.units, self.residuals)
        self._search_nodes(nodes, values)
        backend.each(
            settle_tree, rows.scores.shape[0], nodes, count, self.rules, longest_step, shrinkage, values, cost=count
        )
