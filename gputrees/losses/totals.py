"""Sums a loss, or its derivatives, over rows on the device, in a way that does not depend on their order."""

import numpy as np

from gputrees.data.shares import unite
from gputrees.losses.base import Loss, Sample
from gputrees.numerics.elementary import bit_length, exponent_above, safe_scale
from gputrees_backends.formulas import Ints, IntTable, bits_float, fetch_add, past
from gputrees_backends.layout import FIRST_TALLY, MASS_PEAK, TALLY_FIELDS, VALUE_PEAK
from gputrees_backends.protocol import Backend, Batch, HostArray

RUN = 256
MOST_NEWTON_STEPS = 200


def _scale(peak_bits: int, row_count: int) -> float:
    return safe_scale(62 - bit_length(row_count) - exponent_above(bits_float(peak_bits)))


def add_run(task: int, statistics: Ints, row_count: int, runs: int, all_rows: int, tallies: IntTable) -> None:
    own = tallies[task // runs]
    cells = past(statistics, 2 * (task // runs) * row_count)
    value_scale = _scale(own[VALUE_PEAK], all_rows)
    mass_scale = _scale(own[MASS_PEAK], all_rows)
    value = 0
    mass = 0
    for row in range(task % runs * RUN, min((task % runs + 1) * RUN, row_count)):
        value += int(bits_float(cells[2 * row]) * value_scale)
        mass += int(bits_float(cells[2 * row + 1]) * mass_scale)
    fetch_add(own, FIRST_TALLY, value)
    fetch_add(own, FIRST_TALLY + 1, mass)


class Meter:
    """Measures one sample, whose scores may change between calls."""

    def __init__(self, backend: Backend, loss: Loss, sample: Sample) -> None:
        xp, (outputs, row_count) = backend.xp, sample.rows.scores.shape
        self.backend, self.loss, self.sample = backend, loss, sample
        self.constants = backend.receive(np.array(loss.constants))
        statistics = xp.empty((outputs, row_count, 2), dtype=xp.int64, device=backend.device)
        self.batch = Batch(
            statistics, xp.zeros((outputs, TALLY_FIELDS), dtype=xp.int64, device=backend.device), None, None
        )

    def _sums(self) -> list[tuple[float, float]]:
        backend, (statistics, tallies, *_) = self.backend, self.batch
        outputs, row_count, _ = statistics.shape
        runs, share = -(-row_count // RUN), self.sample.share
        all_rows = share.total if share else row_count
        unite(share, backend, tallies, np.maximum)
        backend.each(
            add_run,
            outputs * runs,
            backend.xp.reshape(statistics, (-1,)),
            row_count,
            runs,
            all_rows,
            tallies,
            cost=RUN // 2,
        )
        unite(share, backend, tallies[:, FIRST_TALLY:])
        found = backend.download(tallies).tolist()
        tallies[...] = 0
        return [
            (
                own[FIRST_TALLY] / _scale(own[VALUE_PEAK], all_rows),
                own[FIRST_TALLY + 1] / _scale(own[MASS_PEAK], all_rows),
            )
            for own in found
        ]

    def mean_loss(self) -> float:
        self.loss.evaluate(self.backend, self.sample, self.constants, self.batch)
        return sum(value for value, _ in self._sums()) / self.sample.weight

    def mean_hessian(self) -> float:
        self.loss.differentiate(self.backend, self.sample, self.constants, self.batch)
        return min(hessian for _, hessian in self._sums()) / self.sample.weight

    def best_shift(self) -> HostArray:
        """Return the constants that minimise the loss if added to the scores, which are left as they were."""
        scores = self.sample.rows.scores
        base = self.backend.xp.asarray(scores, copy=True)
        shift, last, longest = np.zeros(scores.shape[0]), np.zeros(scores.shape[0]), np.ones(scores.shape[0])
        for _ in range(MOST_NEWTON_STEPS):
            self.loss.differentiate(self.backend, self.sample, self.constants, self.batch)
            gradient, hessian = np.array(self._sums()).T
            # The longest step doubles while it is too short, and halves after each overshoot.
            longest = np.where(gradient * last > 0, np.abs(last) / 2, np.where(np.abs(last) == longest, 2, 1) * longest)
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                last = np.clip(np.nan_to_num(-gradient / hessian), -longest, longest)
            shift += last
            scores[...] = base + self.backend.receive(shift[:, None].copy())
            if (np.abs(last) <= 1e-12 * np.abs(shift)).all():
                break
        scores[...] = base
        return shift
