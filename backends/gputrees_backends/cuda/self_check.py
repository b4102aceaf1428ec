"""Runs every kernel once on a small table, and compares with NumPy, before a process trusts a GPU."""

from functools import cache
from typing import Any

import numpy as np

from gputrees_backends import layout
from gputrees_backends.cuda import trial_formulas as formulas
from gputrees_backends.cuda.backend import CudaBackend
from gputrees_backends.cuda.runtime import Gpu, NoGpuError
from gputrees_backends.protocol import Array, Batch, Bins, Fork, HostArray, Scored, Walk

# Several blocks' worth of rows, two words of codes, and sums that carry out of 32 bits.
ROWS = 3000
FEATURES = 18
BINS = 200
LARGEST = 2**34
SKIPPED_ROW = 7  # each such row is left out of the sample
NEVER_RIGHT = 2**32 - 1


class FaultyGpuError(NoGpuError):
    """A GPU failed the self-check."""


class WrongResultError(Exception):
    """Names what came out wrong."""


class Trial:
    """Grows and walks one stump. Each stage takes up the last one's arrays, once those are known to be right."""

    def __init__(self, backend: CudaBackend) -> None:
        self.backend, self.random = backend, np.random.default_rng(0)

    def _zeros(self, *shape: int, dtype: Any = np.int64) -> Array:
        return self.backend.receive(np.zeros(shape, dtype))

    def _expect(self, what: str, found: Array, expected: Any) -> None:
        if not np.array_equal(found if isinstance(found, np.ndarray) else self.backend.download(found), expected):
            raise WrongResultError(what)

    def run(self) -> None:
        self.arithmetic()
        self.array_library()
        self.teams(wide=False)
        self.teams(wide=True)
        self.binning()
        self.statistics()
        self.splitting()
        self.routing()

    def arithmetic(self) -> None:
        backend, numbers, results = self.backend, self.random.random((2, 300)), self._zeros(2, 300, dtype=float)
        backend.each(formulas.calculate, 300, backend.receive(numbers), -0.25, True, results)
        self._expect("arithmetic", results, [numbers[0] * numbers[1] - 0.25, -numbers[0] / numbers[1]])

    def array_library(self) -> None:
        backend, xp, numbers = self.backend, self.backend.xp, self.random.integers(-2, 3, (2, 300)) << 40
        table = backend.receive(numbers)
        self._expect("CuPy's nonzero", xp.nonzero(table[0, :])[0], np.flatnonzero(numbers[0]))
        self._expect("CuPy's running sums", xp.cumulative_sum(table[0, :]), np.cumsum(numbers[0]))
        self._expect("CuPy's sort", backend.sort_rows(table), np.sort(numbers))

    def teams(self, wide: bool) -> None:
        backend, (tasks, size) = self.backend, (5, 512)
        digits = self.random.integers(0, 32, (tasks, size))
        order, summaries = self._zeros(tasks, size), self._zeros(tasks, 3)
        arguments = backend.receive(digits), size, order, summaries
        backend.each_team(formulas.sort_digits, tasks, self._zeros(3, 32), *arguments, wide=wide)
        self._expect("the work of teams", order, np.argsort(digits, kind="stable"))
        self._expect("the work of teams", summaries, [[own.sum(), np.bincount(own).max(), size] for own in digits])

    def binning(self) -> None:
        backend, self.codes = self.backend, self.random.integers(1, BINS, (FEATURES, ROWS))
        described = np.zeros((FEATURES, layout.COLUMN_FIELDS), np.int64)
        described[:, layout.OFFSET], described[:, layout.BIN_COUNT] = np.arange(FEATURES) * BINS, BINS
        columns, by_column = backend.receive(described), self._zeros(FEATURES, ROWS, dtype=np.uint8)
        # The values are denormal, and made from bits in case another library has set the host to flush them.
        values, edges = self.codes.T.astype(np.uint32).view(np.float32), np.arange(1, BINS) * 2.0**-149
        backend.encode(formulas.ENCODER, backend.receive(values), columns, backend.receive(edges), by_column)
        self._expect("bins", by_column, self.codes)
        self.bins = Bins(by_column, backend.group_rows(by_column), columns, FEATURES * BINS)

    def statistics(self) -> None:
        backend, self.cells = self.backend, self.random.integers([-LARGEST, 1], LARGEST, (ROWS, 2))
        scores, targets = (backend.receive(np.array([own], float)) for own in self.cells.T)
        scales, tallies = backend.receive(np.ones((1, 1))), self._zeros(1, layout.TALLY_FIELDS)
        self.batch = Batch(self._zeros(1, ROWS, 2), tallies, scales, self._zeros(1))
        backend.differentiate(
            formulas.OBJECTIVE, Scored(scores, targets, None), self._zeros(1, dtype=float), self.batch
        )
        backend.survey(formulas.QUANTIZER, self.batch)
        peaks = np.abs(self.cells).max(axis=0)
        expected = [*peaks.astype(float).view(np.int64), *self.cells.sum(axis=0), ROWS, *ROWS * peaks]
        self._expect("gradients", tallies, [expected])

        root = np.zeros((1, layout.NODE_FIELDS), np.int64)
        root[0, [layout.OPEN, layout.SOURCE]] = 1, layout.BUILD
        self.root, self.rows = backend.receive(root.copy()), self._zeros(ROWS, dtype=np.uint32)
        backend.plant(formulas.QUANTIZER, self.batch, SKIPPED_ROW, self.root, self.rows)
        self.sampled = np.flatnonzero(np.arange(ROWS) % SKIPPED_ROW)
        root[0, [layout.END, layout.VALUE, layout.MASS]] = len(self.sampled), *self.cells[self.sampled].sum(axis=0)
        self._expect("a tree's root", self.root, root)
        self._expect("a tree's rows", np.sort(backend.download(self.rows)[: len(self.sampled)]), self.sampled)

    def splitting(self) -> None:
        backend, sums = self.backend, np.zeros((FEATURES, BINS, 2), np.int64)
        np.add.at(sums, (np.arange(FEATURES)[:, None], self.codes[:, self.sampled]), self.cells[self.sampled])
        histograms = backend.receive(np.ones((1, FEATURES * BINS, 2), np.int64))
        backend.build_histograms(self.bins, self.batch, self.rows, self.root, histograms)
        self._expect("histograms", histograms, sums.reshape(1, -1, 2))

        self.sets, lefts = self._zeros(1, 1), np.cumsum(sums, axis=1)
        level = self.rows, self.root, self.sets, histograms, histograms[:0, ...]
        backend.find_splits(formulas.CRITERION, self.bins, self.batch, *level)
        self.feature, self.bound = divmod(int(np.abs(lefts[..., 0]).argmax()), BINS)
        found = backend.download(self.root)[0, [layout.FEATURE, layout.BIN, layout.LEFT_VALUE, layout.LEFT_MASS]]
        self._expect("splits", found, [self.feature, self.bound, *lefts[self.feature, self.bound]])

    def routing(self) -> None:
        backend, count, child = self.backend, len(self.sampled), formulas.CHILD_STEP
        steps = np.array([[self.bound, child + self.feature], [NEVER_RIGHT, child], [NEVER_RIGHT, 2 * child]])
        nodes: HostArray = np.zeros((3, layout.NODE_FIELDS), np.int64)
        nodes[:, [layout.BOUND, layout.LINK]], nodes[:, layout.OPEN] = steps, 1
        nodes[:, [layout.START, layout.END]] = (0, count), (0, 0), (count, count)
        fork, target = (
            Fork(backend.receive(nodes[:1]), self._zeros(1), backend.receive(nodes[1:])),
            self._zeros(ROWS, dtype=np.uint32),
        )
        backend.partition(formulas.ROUTING, self.bins, fork, self.sets, self.rows, target)
        goes_right, moved = self.codes[self.feature] > self.bound, backend.download(target)[:count]
        self._expect("a partition", np.sort(moved), self.sampled)
        self._expect("a partition", goes_right[moved], np.sort(goes_right[self.sampled]))

        for trees in (1, 2 * FEATURES + 1):  # a long walk has a kernel of its own
            scores, values = self._zeros(1, ROWS, dtype=float), backend.receive(np.array([0.0, 1.0, 2.0]))
            walk = Walk(backend.receive(steps), values, self._zeros(trees), self.sets, 1)
            backend.add_trees(formulas.ROUTING, walk, self.bins.by_column, scores)
            self._expect("predictions", scores, [trees * (1.0 + goes_right)])

        _, repeat = backend.repeatable(lambda: backend.add_trees(formulas.ROUTING, walk, self.bins.by_column, scores))
        repeat()
        self._expect("repeated kernels", scores, [3 * trees * (1.0 + goes_right)])


@cache
def fault_of(gpu: Gpu) -> str | None:
    """Return what is wrong with a GPU, if anything. A lack of memory may pass, so it is raised and not kept."""
    try:
        with gpu.activate():
            Trial(CudaBackend(gpu)).run()
    except MemoryError:
        raise
    except WrongResultError as error:
        return f"it gave wrong results in {error}"
    except Exception as error:  # CuPy's, NVRTC's and the driver's errors have no common class
        return f"{type(error).__name__}: {str(error).strip().rstrip('.')}"
    return None


def checked_backend(gpu: Gpu) -> CudaBackend:
    """Return the backend of a GPU that passes."""
    if fault := fault_of(gpu):
        raise FaultyGpuError(
            f"GPU {gpu.index} failed gputrees' self-check, so it is not used: {fault}. Check that the driver and the "
            'installed extra (cuda12 or cuda13) match, or use device="cpu".'
        )
    return CudaBackend(gpu)
