"""The grower: a whole level of a batch of trees at a time, with one read from the device for each level."""

from typing import NamedTuple, Protocol

from gputrees.data.binning import BinnedTable
from gputrees.growth import frontier
from gputrees.growth.histograms import Histograms, Reduce, on_one_machine
from gputrees.growth.leaf_budget import enforce_budget
from gputrees.growth.sampling import FOR_ROWS
from gputrees.growth.settings import Settings
from gputrees.model.routing import routing_for
from gputrees.numerics.hashing import derive
from gputrees_backends import layout
from gputrees_backends.protocol import Array, Backend, Batch, Criterion, Fork, Quantizer, Walk


class Scoring(Protocol):
    """All that the grower knows of what the trees are for."""

    criterion: Criterion
    quantizer: Quantizer

    def calibrate(self, backend: Backend, batch: Batch) -> None:
        """Set the batch's scales from its float statistics."""

    def describe(self, backend: Backend, batch: Batch, nodes: Array) -> tuple[Array, Array]:
        """Return each node's value, and its row of OUTPUT_FIELDS."""


class Grown(NamedTuple):
    """A batch of finished trees, on the device. Tree t's root is node t."""

    nodes: Array
    sets: Array  # a row for each node
    outputs: Array
    walk: Walk  # routes rows by their codes


class Grower:
    """Grows batches of `tree_count` trees on one table."""

    def __init__(
        self,
        backend: Backend,
        table: BinnedTable,
        settings: Settings,
        scoring: Scoring,
        tree_count: int,
        reduce: Reduce = on_one_machine,
    ) -> None:
        xp, device = backend.xp, backend.device
        self.backend, self.table, self.settings, self.scoring = backend, table, settings, scoring
        self.routing = routing_for(table.most_categories > 0)
        self.histograms = Histograms(backend, table.bins, scoring.criterion, reduce)
        self.roots = xp.arange(tree_count, dtype=xp.int64, device=device)
        # Levels alternate between the two.
        self.rows = [xp.empty(tree_count * table.row_count, dtype=xp.uint32, device=device) for _ in range(2)]
        self.set_words = table.most_categories // 64 + 1
        self.node_capacity = 128 * tree_count
        # A tree of n leaves is less than n deep.
        self.deepest = min(settings.max_depth or table.row_count, (settings.max_leaf_nodes or 2**62) - 1)

    def grow(self, batch: Batch, key: int) -> Grown:
        """Grow a tree on each of the batch's sets of statistics. `key` decides every random draw."""
        backend = self.backend
        self.nodes, self.sets = self._tables(self.node_capacity)
        start, stop = 0, self._plant(batch, key)
        depth = 0
        while depth < self.deepest:
            level = self.nodes[start:stop, :]
            self.histograms.find_splits(batch, self.rows[depth % 2], level, self.sets[start:stop, :])
            self._keep_within_leaf_budget(depth, stop)
            (split,) = backend.xp.nonzero(level[:, layout.GAIN])
            if split.shape[0] == 0:
                break
            depth += 1
            fork = self._fork(batch, start, stop, split, may_deepen=depth < self.deepest)
            if depth < self.deepest:
                source, target = self.rows[1 - depth % 2], self.rows[depth % 2]
                backend.partition(self.routing, self.table.bins, fork, self.sets, source, target)
            start, stop = stop, stop + fork.children.shape[0]
        return self._finish(batch, stop, depth)

    def _integers(self, rows: int, width: int) -> Array:
        return self.backend.xp.empty((rows, width), dtype=self.backend.xp.int64, device=self.backend.device)

    def _tables(self, rows: int) -> tuple[Array, Array]:
        return self._integers(rows, layout.NODE_FIELDS), self._integers(rows, self.set_words)

    def _plant(self, batch: Batch, key: int) -> int:
        tree_count: int = self.roots.shape[0]
        self.scoring.calibrate(self.backend, batch)
        self.backend.each(frontier.write_root, tree_count, self.nodes, self.table.row_count, key)
        self.backend.plant(self.scoring.quantizer, batch, derive(key, FOR_ROWS), self.nodes, self.rows[0])
        return tree_count

    def _keep_within_leaf_budget(self, depth: int, node_count: int) -> None:
        budget = self.settings.max_leaf_nodes
        if budget is not None and min(2 ** (depth + 1), 2 * node_count) > budget:
            heaps = self._integers(self.roots.shape[0], min(budget, node_count))
            self.backend.each(enforce_budget, heaps.shape[0], self.nodes, heaps, budget - 1, cost=30 * heaps.shape[1])

    def _fork(self, batch: Batch, start: int, stop: int, split: Array, may_deepen: bool) -> Fork:
        end = stop + 2 * split.shape[0]
        if end > self.node_capacity:
            nodes, sets = self._tables(2 * end - self.node_capacity)
            self.nodes, self.sets = (
                self.backend.xp.concat([self.nodes, nodes]),
                self.backend.xp.concat([self.sets, sets]),
            )
            self.node_capacity = 2 * end
        self.backend.each(
            frontier.write_children,
            split.shape[0],
            *(self.nodes, start, split, stop, may_deepen, self.histograms.capacity),
            *(self.table.bins.columns, self.table.edges, self.sets, self.set_words, batch.rules),
            cost=60,
        )
        return Fork(self.nodes[start:stop, :], split, self.nodes[stop:end, :])

    def _finish(self, batch: Batch, node_count: int, depth: int) -> Grown:
        nodes, sets, steps = (self.nodes[:node_count, :], self.sets[:node_count, :], self._integers(node_count, 2))
        self.backend.each(frontier.copy_step, node_count, nodes, steps)
        values, outputs = self.scoring.describe(self.backend, batch, nodes)
        return Grown(nodes, sets, outputs, Walk(steps, values, self.roots, sets, depth))
