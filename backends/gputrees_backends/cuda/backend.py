"""The protocol's operations as kernel launches. Nothing here waits for the GPU, except `download`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, cached_property
from typing import Any

from gputrees_backends import layout
from gputrees_backends.cuda import sources
from gputrees_backends.cuda.arguments import flatten
from gputrees_backends.cuda.runtime import Gpu
from gputrees_backends.cuda.sources import THREADS, WARP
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
from gputrees_backends.repeating import Repeating, Task

# To the C++ type and its size.
ELEMENTS = {
    "uint8": ("unsigned char", 1),
    "uint16": ("unsigned short", 2),
    "uint32": ("u32", 4),
    "int64": ("i64", 8),
    "float32": ("float", 4),
    "float64": ("double", 8),
}
SHARED_BYTES = 16 * sources.SHARED_CELLS
# Enough to fill every multiprocessor a few times over, also when half of the tiles find nothing to build.
HISTOGRAM_BLOCKS_PER_MULTIPROCESSOR = 12
WARPS_PER_MULTIPROCESSOR = 64
LEAST_TILE = 2048
TEAM_SHARED_BYTES = 8 * THREADS // WARP
TEAM_BLOCKS_PER_MULTIPROCESSOR = 2
WALK_BLOCKS_PER_MULTIPROCESSOR = 32  # with fewer tiles of rows, the outputs are shared out too
LEAST_STAGED_TREES = 8


def _pieces(size: int, piece: int) -> int:
    return -(-size // piece)


@cache
def _kernel(gpu: Gpu, module: str, name: str, slots: Any = None, shared_bytes: int = 0, **types: str) -> Any:
    return gpu.load(sources.module_source(module, slots._asdict() if slots else {}, types), name, shared_bytes)


@cache
def _each_kernel(gpu: Gpu, formula: Formula) -> Any:
    return gpu.load(sources.each_source(formula), "each", 0)


@cache
def _team_kernel(gpu: Gpu, formula: Formula, lanes: int) -> Any:
    return gpu.load(sources.team_source(formula, lanes), "each_team", TEAM_SHARED_BYTES)


class CudaBackend(Repeating):
    """See `protocol.Backend`. Each kernel's file says what one of its threads owns."""

    block_cells = 1 << 24
    batch_rows = 1 << 26
    narrow_team_rows = 1 << 10
    unread_nodes = 1 << 13
    cached_bytes = 1 << 62

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.xp, self.device = gpu, gpu.xp, gpu.device
        self.name = f"cuda:{gpu.index}"
        self.memory, self.histogram_bytes, self.batch_bytes = gpu.memory, gpu.memory // 8, gpu.memory // 2
        self.wide_teams = TEAM_BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors
        self.narrow_teams = self.wide_teams * THREADS // WARP
        self._elements = {getattr(gpu.xp, name): element for name, element in ELEMENTS.items()}

    @cached_property
    def _unit_weight(self) -> Array:
        return self.xp.ones(1, dtype=self.xp.float64, device=self.device)

    @cached_property
    def _tickets(self) -> Array:
        """The counter from which teams take their tasks. Every launch leaves it zero."""
        return self.xp.zeros(1, dtype=self.xp.int64, device=self.device)

    def _element(self, array: Array) -> tuple[str, int]:
        return next(element for dtype, element in self._elements.items() if array.dtype == dtype)

    def _fused(self, task: Task) -> Task:
        return self.gpu.capture(task)

    def _launch(self, kernel: Any, blocks: int, *arguments: Any) -> None:
        if blocks:
            self._call(self.gpu.launch, kernel, blocks, THREADS, 0, arguments)

    def _launch_warps(self, kernel: Any, warps: int, *arguments: Any) -> None:
        self._launch(kernel, _pieces(warps * WARP, THREADS), *arguments)

    def _span(self, positions: int) -> int:
        """Return the positions for each warp: enough warps to fill the GPU, and as few atomics as that allows."""
        return WARP * min(32, max(4, positions // (WARP * WARPS_PER_MULTIPROCESSOR * self.gpu.multiprocessors)))

    def activate(self) -> AbstractContextManager[object]:
        return self.gpu.activate()

    def receive(self, array: Array) -> Array:
        return self.gpu.receive(array)

    def download(self, array: Array) -> HostArray:
        return self.gpu.download(array)

    def each(self, formula: Formula, count: int, *arguments: Any, cost: int = 1) -> None:
        if count := int(count):
            kernel = _each_kernel(self.gpu, formula)
            self._launch(kernel, _pieces(count, THREADS), count, *flatten(formula, 1, arguments))

    def each_team(
        self, formula: Formula, count: int, scratch: Array, *arguments: Any, wide: bool, work: float = 0
    ) -> None:
        count, lanes = int(count), THREADS if wide else WARP
        teams = min(count, scratch.shape[0], self.wide_teams if wide else self.narrow_teams)
        if count:
            given = (teams, self._tickets, scratch.shape[1], count, scratch, *flatten(formula, 2, arguments))
            kernel = _team_kernel(self.gpu, formula, lanes)
            self._call(self.gpu.launch, kernel, _pieces(teams * lanes, THREADS), THREADS, TEAM_SHARED_BYTES, given)

    @contextmanager
    def filling(self, target: HostArray) -> Iterator[Array]:
        yield (array := self.xp.empty(target.shape, dtype=getattr(self.xp, target.dtype.name), device=self.device))
        target[...] = self.download(array)

    def untyped(self, array: Array) -> Array:
        return array

    def sort_rows(self, table: Array) -> Array:
        return self.xp.sort(table, axis=1)

    def encode(self, encoder: Encoder, block: Array, columns: Array, edges: Array, codes: Array) -> None:
        types = {"Value": self._element(block)[0], "Code": self._element(codes)[0]}
        row_count, feature_count = block.shape
        self._launch(
            _kernel(self.gpu, "encode", "encode", encoder, 0, **types),
            _pieces(row_count, THREADS) * _pieces(feature_count, sources.ENCODE_FEATURES),
            *(block, *self.gpu.strides(block), row_count, feature_count),
            *(columns, edges, codes, self.gpu.strides(codes)[0]),
        )

    def group_rows(self, by_column: Array) -> Array:
        feature_count, row_count = by_column.shape
        code, size = self._element(by_column)
        words = _pieces(feature_count * size, sources.WORD_BYTES)
        by_row = self.xp.empty((row_count, words, sources.WORD_BYTES // 4), dtype=self.xp.uint32, device=self.device)
        kernel = _kernel(self.gpu, "histograms", "group_rows", Code=code)
        self._launch(kernel, _pieces(row_count, THREADS) * words, by_column, row_count, feature_count, by_row)
        return by_row

    def row_width(self, feature_count: int, code_size: int) -> int:
        return _pieces(feature_count * code_size, sources.WORD_BYTES) * sources.WORD_BYTES // code_size

    def as_groups(self, padded: Array, feature_count: int) -> Array:
        per_word = sources.WORD_BYTES // self._element(padded)[1]
        return self.xp.reshape(padded, (padded.shape[0], padded.shape[1] // per_word, per_word))

    def differentiate(self, objective: Objective, rows: Scored, constants: Array, batch: Batch) -> None:
        scores, targets, weights = rows
        targeting = targets, scores.shape[1] * (targets.shape[0] > 1), constants
        weighting = (self._unit_weight, 0) if weights is None else (weights, 1)
        self._launch(
            _kernel(self.gpu, "differentiate", "differentiate", objective),
            _pieces(scores.shape[1], THREADS * sources.ROWS_PER_THREAD),
            *(scores, *scores.shape, *targeting, *weighting, batch.statistics, batch.tallies),
        )

    def _launch_on_statistics(self, name: str, quantizer: Quantizer, batch: Batch, *arguments: Any) -> None:
        trees, row_count, _ = batch.statistics.shape
        span = self._span(trees * row_count)
        kernel = _kernel(self.gpu, "quantize", name, quantizer)
        warps = trees * _pieces(row_count, span)
        self._launch_warps(kernel, warps, batch.statistics, trees, row_count, span, *arguments)

    def survey(self, quantizer: Quantizer, batch: Batch) -> None:
        self._launch_on_statistics("survey", quantizer, batch, batch.tallies)

    def plant(self, quantizer: Quantizer, batch: Batch, sample_key: int, roots: Array, rows: Array) -> None:
        scales = batch.scales, batch.scales.shape[1]
        self._launch_on_statistics("plant", quantizer, batch, *scales, batch.rules, int(sample_key), roots, rows)

    def build_histograms(self, bins: Bins, batch: Batch, rows: Array, nodes: Array, histograms: Array) -> None:
        code, node_count = self._element(bins.by_column)[0], nodes.shape[0]
        clear = _kernel(self.gpu, "histograms", "clear_histograms", Code=code)
        self._launch(clear, node_count * _pieces(bins.cell_count, THREADS), nodes, bins.cell_count, histograms)
        row_count, words, _ = bins.by_row.shape
        if not row_count:
            return
        wanted = HISTOGRAM_BLOCKS_PER_MULTIPROCESSOR * self.gpu.multiprocessors
        # With many words, tiles still stay short enough that blocks sharing a row's sectors find them in cache.
        tile = min(16 * LEAST_TILE, max(LEAST_TILE, _pieces(rows.shape[0] * words, wanted)))
        self._call(
            self.gpu.launch,
            _kernel(self.gpu, "histograms", "build_histograms", None, SHARED_BYTES, Code=code),
            _pieces(rows.shape[0], tile) * words,
            sources.HISTOGRAM_THREADS,
            SHARED_BYTES,
            (
                *(bins.by_row, row_count, bins.columns, bins.columns.shape[0], batch.statistics),
                *(rows, tile, nodes, node_count, histograms, bins.cell_count),
            ),
        )

    def most_rows_alone(self, bins: Bins) -> int:
        return 0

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
        node_count, feature_count = nodes.shape[0], bins.columns.shape[0]
        shape = node_count, feature_count, layout.CANDIDATE_FIELDS
        candidates = self.xp.empty(shape, dtype=self.xp.int64, device=self.device)
        level = (bins.columns, feature_count, batch.scales, batch.scales.shape[1], batch.rules, nodes, node_count)
        scan = _kernel(self.gpu, "splits", "scan_features", criterion)
        self._launch_warps(scan, node_count * feature_count, *level, histograms, parents, bins.cell_count, candidates)
        pick = _kernel(self.gpu, "splits", "pick_splits", criterion)
        self._launch_warps(pick, node_count, *level, histograms, bins.cell_count, candidates, sets, sets.shape[1])

    def partition(self, routing: Routing, bins: Bins, fork: Fork, sets: Array, rows: Array, target: Array) -> None:
        span = self._span(rows.shape[0])
        self._launch_warps(
            _kernel(self.gpu, "partition", "partition", routing, Code=self._element(bins.by_column)[0]),
            _pieces(rows.shape[0], span),
            *(bins.by_column, *self.gpu.strides(bins.by_column), *fork, fork.split.shape[0], sets, rows, span, target),
        )

    def add_trees(self, routing: Routing, walk: Walk, codes: Array, scores: Array) -> None:
        (outputs, row_count), (code, size), tree_count = scores.shape, self._element(codes), walk.roots.shape[0]
        if not (tiles := _pieces(row_count, THREADS)):
            return
        groups = min(outputs, _pieces(WALK_BLOCKS_PER_MULTIPROCESSOR * self.gpu.multiprocessors, tiles))
        arguments = (
            *(walk.steps, walk.values, walk.roots, tree_count, walk.sets, int(walk.depth)),
            *(codes, *self.gpu.strides(codes), row_count, scores, self.gpu.strides(scores)[0], outputs, groups),
        )
        feature_count, own_trees = codes.shape[0], tree_count // groups
        staged_bytes = THREADS * 4 * _pieces(feature_count * size, 4)
        # Copying the rows, and any steps, pays only if the walk reads them more than once.
        is_long = own_trees >= LEAST_STAGED_TREES and own_trees * walk.depth >= 2 * feature_count
        is_long &= size > 2 or row_count * tree_count >= walk.steps.shape[0]
        if is_long and staged_bytes <= SHARED_BYTES:
            kernel = _kernel(self.gpu, "walk", "add_trees_staged", routing, SHARED_BYTES, Code=code)
            short = self._shortened(routing, walk.steps, code) if size <= 2 else (walk.steps, walk.roots)  # unread
            self._call(
                self.gpu.launch, kernel, tiles * groups, THREADS, staged_bytes, (*arguments, feature_count, *short)
            )
        else:
            self._launch(_kernel(self.gpu, "walk", "add_trees", routing, Code=code), tiles * groups, *arguments)

    def _shortened(self, routing: Routing, steps: Array, code: str) -> tuple[Array, Array]:
        """Return the steps in one word each, and whether they all have such a form."""
        xp, count = self.xp, steps.shape[0]
        short, usable = (
            xp.empty(count, dtype=xp.int64, device=self.device),
            xp.ones(1, dtype=xp.int64, device=self.device),
        )
        kernel = _kernel(self.gpu, "walk", "shorten_steps", routing, Code=code)
        self._launch(kernel, _pieces(count, THREADS), steps, count, short, usable)
        return short, usable
