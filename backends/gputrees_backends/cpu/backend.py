"""The protocol's operations on NumPy arrays. The work estimates, in nanoseconds, set threads and mark long kernels."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from gputrees_backends import layout
from gputrees_backends.arrays import to_host
from gputrees_backends.cpu import threads
from gputrees_backends.cpu.bundles import Bundled, bundle, unbundled
from gputrees_backends.cpu.kernels import binning, splits, statistics, tasks
from gputrees_backends.cpu.kernels.histograms import GROUP, STRIDE, build_histograms
from gputrees_backends.cpu.kernels.partition import partition
from gputrees_backends.cpu.kernels.walk import ROWS as WALKED_ROWS
from gputrees_backends.cpu.kernels.walk import add_trees
from gputrees_backends.memory import host_memory
from gputrees_backends.protocol import (
    Array,
    Batch,
    Bins,
    Criterion,
    Encoder,
    Fork,
    Formula,
    HostArray,
    Objective,
    Quantizer,
    Routing,
    Scored,
    Walk,
)
from gputrees_backends.repeating import Repeating

UNIT_WEIGHTS = np.ones(tasks.TILE)
TASKS_PER_THREAD = 64
LONGEST_RUN = 1 << 14
CACHED_CODES = 1 << 23
NO_CODES = np.empty((0, 0), np.uint8)


@cache
def _compiled(kernel: Formula, slots: Any = None) -> Any:
    return threads.for_team(kernel, slots._asdict() if slots else {})


@cache
def _compiled_each(kernel: Formula, formula: Formula) -> Any:
    return threads.for_team(kernel, {"body": formula})


def _strided(table: Array, *, writeable: bool = False) -> tuple[Array, int, int]:
    """Return a view of a table's first element and its two steps, so that one compilation serves every layout."""
    first = table[0, :1]
    first.flags.writeable = writeable
    return first, table.strides[0] // table.itemsize, table.strides[1] // table.itemsize


def _cached_codes(bins: Bins) -> Array:
    """A node is searched from its rows only in a table that stays in the cache, and of one type, to compile once."""
    codes = bins.by_column
    return codes if codes.itemsize == 1 and codes.size <= CACHED_CODES and codes.flags.c_contiguous else NO_CODES


class CpuBackend(Repeating):
    """See `protocol.Backend`."""

    name = "cpu"
    xp: Any = np  # NumPy 2 implements the standard itself, with no wrapper's cost on each call
    device: Any = "cpu"
    block_cells = 1 << 22
    histogram_bytes = 1 << 29
    batch_bytes = 1 << 31
    batch_rows = 1 << 16
    narrow_team_rows = 1 << 15
    unread_nodes = 64

    def __init__(self, n_jobs: int | None = None) -> None:
        self.threads = self.narrow_teams = self.wide_teams = threads.thread_count(n_jobs)
        self.cached_bytes = self.threads << 21
        self._buffers = np.empty((0, 0), np.int64)

    @property
    def memory(self) -> int:
        return host_memory()

    def _run(self, kernel: Any, work: float, *arguments: Any) -> None:
        self._call(threads.run, kernel, threads.threads_for(work, self.threads), arguments, work)

    def _counters(self, *shape: int) -> Array:
        counters = np.empty(shape, np.int64)
        self._call(counters.fill, 0)
        return counters

    def activate(self) -> AbstractContextManager[object]:
        return nullcontext()

    def receive(self, array: Array) -> Array:
        return to_host(array)

    def download(self, array: Array) -> HostArray:
        return np.asarray(array)

    def filling(self, target: HostArray) -> AbstractContextManager[Array]:
        return nullcontext(target)

    def each(self, formula: Formula, count: int, *arguments: Any, cost: int = 1) -> None:
        span = max(1, 10_000 // cost)
        self._run(_compiled_each(tasks.each, formula), count * cost, count, span, arguments)

    def each_team(
        self, formula: Formula, count: int, scratch: Array, *arguments: Any, wide: bool, work: float = 0
    ) -> None:
        teams = max(1, min(self.threads, len(scratch), count))
        span = 1 if wide else 1 + count // (TASKS_PER_THREAD * teams)
        self._call(
            threads.run, _compiled_each(tasks.each_team, formula), teams, (count, span, scratch, arguments), work
        )

    def untyped(self, array: Array) -> Array:
        return array.reshape(-1).view(np.uint8)

    def sort_rows(self, table: Array) -> Array:
        count = min(len(table), threads.threads_for(table.size / 10, self.threads))  # starting a thread is dear
        with ThreadPoolExecutor(count) as pool:
            list((pool.map if count > 1 else map)(np.ndarray.sort, np.array_split(table, count)))
        return table

    def encode(self, encoder: Encoder, block: Array, columns: Array, edges: Array, codes: Array) -> None:
        target, code_step, _ = _strided(codes, writeable=True)
        kernel = _compiled(binning.encode, encoder)
        self._run(kernel, 3 * block.size, *_strided(block), len(block), columns, edges, target, code_step)

    def group_rows(self, by_column: Array) -> Array:
        members, starts = bundle(by_column)
        groups = tasks.pieces(len(starts) - 1, GROUP)
        by_row = np.empty((groups, by_column.shape[1], tasks.pieces(len(starts) - 1, groups)), by_column.dtype)
        self._run(_compiled(binning.group_rows), by_column.size, by_column, by_row, members, starts)
        return Bundled(by_row, members, starts)

    def row_width(self, feature_count: int, code_size: int) -> int:
        groups = tasks.pieces(feature_count, GROUP)
        return groups * tasks.pieces(feature_count, groups)

    def as_groups(self, padded: Array, feature_count: int) -> Array:
        groups = tasks.pieces(feature_count, GROUP)
        by_row = padded.reshape(len(padded), groups, padded.shape[1] // groups).transpose(1, 0, 2)
        return Bundled(by_row, *unbundled(feature_count))

    def differentiate(self, objective: Objective, rows: Scored, constants: Array, batch: Batch) -> None:
        scores, targets, weights = rows
        targeting = targets, scores.shape[1] * (targets.shape[0] > 1), constants
        weighting = (UNIT_WEIGHTS, 0) if weights is None else (weights, 1)
        kernel = _compiled(statistics.differentiate, objective)
        self._run(kernel, 2 * scores.size, scores, *targeting, *weighting, batch.statistics, batch.tallies)

    def survey(self, quantizer: Quantizer, batch: Batch) -> None:
        kernel = _compiled(statistics.survey, quantizer)
        self._run(kernel, batch.statistics.size / 4, batch.statistics, batch.tallies)

    def plant(self, quantizer: Quantizer, batch: Batch, sample_key: int, roots: Array, rows: Array) -> None:
        kernel = _compiled(statistics.plant, quantizer)
        self._run(kernel, rows.size, batch.statistics, batch.scales, batch.rules, sample_key, roots, rows)

    def build_histograms(self, bins: Bins, batch: Batch, rows: Array, nodes: Array, histograms: Array) -> None:
        groups, _, width = bins.by_row.codes.shape
        # When this is repeated, the nodes may have any rows.
        spanned = int(nodes[-1, layout.END] - nodes[0, layout.START]) if self._recorded is None else len(rows)
        work = spanned * groups * width / 4 + len(nodes) * bins.cell_count / 4
        words = width * STRIDE + (2 * bins.cell_count if bins.by_row.codes.itemsize > 1 else 0)
        if self._buffers.shape[1] < words:
            self._buffers = np.zeros((self.threads, words + 16), np.int64)  # no two threads share a cache line
        states = self._counters(len(nodes), groups)
        arguments = (*bins.by_row, bins.columns, batch.statistics, rows, nodes, histograms, self._buffers, states)
        count = threads.threads_for(work, self.threads)
        self._call(threads.run, _compiled(build_histograms), count, (count, *arguments), work)

    def most_rows_alone(self, bins: Bins) -> int:
        """As many as a feature has bins."""
        return 0 if _cached_codes(bins) is NO_CODES else bins.cell_count // len(bins.columns)

    def find_splits(
        self,
        criterion: Criterion,
        bins: Bins,
        batch: Batch,
        rows: Array,
        nodes: Array,
        sets: Array,
        histograms: Array,
        parents: Array,
    ) -> None:
        work = len(nodes) * bins.cell_count
        wanted = tasks.pieces(splits.TASKS_PER_THREAD * threads.threads_for(work, self.threads), (len(nodes) + 1) // 2)
        candidates = np.empty((len(nodes), min(wanted, len(bins.columns)), layout.FEATURE + 1), np.int64)
        finished = self._counters(len(nodes))
        table = bins.columns, _cached_codes(bins), batch.statistics, batch.scales, batch.rules
        level = rows, nodes, sets, histograms, parents, candidates, finished
        self._run(_compiled(splits.find_splits, criterion), work, *table, *level)

    def partition(self, routing: Routing, bins: Bins, fork: Fork, sets: Array, rows: Array, target: Array) -> None:
        kernel = _compiled(partition, routing)
        self._run(kernel, rows.size, bins.by_column, *fork, sets, rows, target)

    def add_trees(self, routing: Routing, walk: Walk, codes: Array, scores: Array) -> None:
        target, score_step, _ = _strided(scores, writeable=True)
        work = codes.shape[1] * len(walk.roots) * walk.depth / 2
        # A large tree repays its place in the cache only on many rows.
        run = min(max(len(walk.steps) // len(walk.roots), WALKED_ROWS), LONGEST_RUN)
        sharers = tasks.pieces(self.threads, len(scores))  # of one output's rows
        rounds = max(1, tasks.pieces(codes.shape[1], run * sharers))
        run = max(tasks.pieces(codes.shape[1], rounds * sharers * 64) * 64, 1)
        self._run(_compiled(add_trees, routing), work, *walk[:4], codes, target, score_step, len(scores), run)
