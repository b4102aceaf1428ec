"""The line search of rows that are spread over machines. It bisects, with all nodes abreast."""

from typing import Any

import numpy as np

from gputrees.data.shares import Share
from gputrees.growth.stored.line_search import LineSearch, clipped_peak, clipped_sum
from gputrees.growth.stored.residuals import Residuals, mass_of, twice_below_of
from gputrees.numerics.elementary import INFINITY, exponent_above, order_key, safe_scale
from gputrees.numerics.quantiles import LEAST_REACH, halfway, probe, settled
from gputrees_backends.formulas import Ints, IntTable, bits_float, past
from gputrees_backends.formulas.team import LANE, team_max
from gputrees_backends.layout import END, GAIN, START, TREE
from gputrees_backends.protocol import Array, HostArray


def weigh_range(index: int, scratch: Ints, residuals: Residuals, ranges: IntTable, found: IntTable) -> None:
    mass = mass_of(past(residuals.units, ranges[index, 0]), ranges[index, 1])
    if LANE == 0:
        found[index, 0] = mass


def probe_range(index: int, scratch: Ints, residuals: Residuals, ranges: IntTable, found: IntTable) -> None:
    """A range is a start, a size, and the keys between which its quantile lies."""
    own = ranges[index]
    middle = halfway(own[2], own[3])
    seen = probe(past(residuals.values, own[0]), past(residuals.units, own[0]), own[1], own[2], middle, own[3])
    below = team_max(seen.below)
    above = team_max(-seen.above)
    if LANE == 0:
        found[index, 0] = seen.weight
        found[index, 1] = below
        found[index, 2] = above


def clip_range(index: int, scratch: Ints, residuals: Residuals, ranges: IntTable, found: IntTable) -> None:
    """A range is a start, a size, and the bits of a centre, a reach and a scale."""
    own = ranges[index]
    total = clipped_sum(residuals, own[0], own[1], bits_float(own[2]), bits_float(own[3]), bits_float(own[4]))
    peak = clipped_peak(residuals, own[0], own[1], bits_float(own[2]), bits_float(own[3]))
    if LANE == 0:
        found[index, 0] = total
        found[index, 1] = peak


def _joined(ours: HostArray, theirs: HostArray) -> HostArray:
    return np.column_stack([ours[:, 0] + theirs[:, 0], np.maximum(ours[:, 1:], theirs[:, 1:])])


class SpreadLineSearch(LineSearch):
    share: Share

    def _ask(self, formula: Any, *columns: HostArray) -> HostArray:
        """Together: return a sum and two maxima, each for every range."""
        backend, count = self.backend, len(columns[0])
        found = backend.xp.zeros((count, 3), dtype=backend.xp.int64, device=backend.device)
        ranges = backend.receive(np.column_stack([column.view(np.int64) for column in columns]))
        backend.each_team(formula, count, self.scratch, self.residuals, ranges, found, wide=True)
        return self.share.peers.combine(backend.download(found), _joined).T

    def _quantiles(self, starts: HostArray, sizes: HostArray, levels: HostArray) -> tuple[HostArray, HostArray]:
        """Return those of the ranges, and their masses. One that is empty everywhere gets zero."""
        masses = self._ask(weigh_range, starts, sizes)[0]
        wanted = np.array(list(map(twice_below_of, masses.tolist(), levels.tolist())), np.int64)
        low, high = (np.where(masses > 0, order_key(end), 0) for end in (-INFINITY, INFINITY))
        while len(due := np.flatnonzero(low < high)):
            weight, below, above = self._ask(probe_range, starts[due], sizes[due], low[due], high[due])
            high[due] = np.where(2 * weight >= wanted[due], below, high[due])
            low[due] = np.where(2 * weight <= wanted[due], -above, low[due])
        return np.array(list(map(settled, low.tolist(), high.tolist()))), masses

    def _find_reaches(self, level: float) -> None:
        count, rows = self.levels.shape[0], self.residuals.row_count
        reaches, _ = self._quantiles(np.arange(count) * rows, np.full(count, rows), np.full(count, level))
        self.near = self.near._replace(quantiles=self.backend.receive(np.maximum(reaches, LEAST_REACH)))

    def _search_nodes(self, nodes: Array, values: Array) -> None:
        backend, table = self.backend, self.backend.download(nodes)
        starts, trees = table[:, START], table[:, TREE]
        sizes = (table[:, END] - starts) * (self.is_monotonic | (table[:, GAIN] == 0))
        found, masses = self._quantiles(starts, sizes, backend.download(self.levels)[trees])
        if (reaches := backend.download(self.reaches)[trees]).any():
            peaks = self._ask(clip_range, starts, sizes, found, reaches, np.zeros(len(found)))[1]
            scales = np.array([safe_scale(-exponent_above(bits_float(peak))) for peak in peaks.tolist()])
            found += self._ask(clip_range, starts, sizes, found, reaches, scales)[0] / np.maximum(masses, 1) / scales
        values[...] = backend.receive(found)
