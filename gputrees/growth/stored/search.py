"""Grows a round's trees from stored histograms."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from gputrees.data.binning import BinnedTable
from gputrees.data.codes import SparseCodes
from gputrees.data.shares import Share, unite
from gputrees.growth.fields import THRESHOLD
from gputrees.growth.grower import Grower, Grown
from gputrees.growth.sampling import FOR_ROWS
from gputrees.growth.settings import Settings
from gputrees.growth.stored.children import write_children
from gputrees.growth.stored.histograms import Histograms
from gputrees.growth.stored.sparse import EntryScans
from gputrees.model.routing import by_set, routing_for
from gputrees.numerics.elementary import LAST_KEY, order_key
from gputrees.numerics.hashing import derive
from gputrees_backends.formulas import IntTable, bits_float
from gputrees_backends.layout import BOUND, GAIN, LINK, MASS, VALUE
from gputrees_backends.protocol import Array, Backend, Batch, Criterion, Fork, Quantizer, Walk

BUSY_COLUMNS = 16  # with which `Backend.batch_rows` keep a team busy
MOST_PLACES_PER_LEAF = 4  # in a padded tree


class Scoring(Protocol):
    """What the rows' statistics mean."""

    criterion: Criterion
    quantizer: Quantizer

    def calibrate(self, backend: Backend, batch: Batch) -> None:
        """Set the batch's scales from its float statistics."""

    def finish(self, backend: Backend, batch: Batch, nodes: Array) -> tuple[Array, Array, Array]:
        """Return a finished copy of the nodes, their steps and their values."""


class Round(NamedTuple):
    """Finished trees, on the device."""

    nodes: Array
    walk: Walk  # routes rows by their codes; its sets have a row of bits for each node
    outputs: slice


def write_keyed_step(index: int, nodes: IntTable, steps: IntTable) -> None:
    node = nodes[index]
    key = order_key(bits_float(node[THRESHOLD])) if node[GAIN] != 0 else LAST_KEY
    steps[index, 0] = node[BOUND] if by_set(node[LINK]) else key
    steps[index, 1] = node[LINK]


def walk_by_keys(backend: Backend, grown: Round) -> Walk:
    """Return the walk for rows that were not binned."""
    steps = backend.xp.empty_like(grown.walk.steps)
    backend.each(write_keyed_step, steps.shape[0], grown.nodes, steps)
    return grown.walk._replace(steps=steps)


class StoredSearch:
    """See `grower.Search`. It grows a tree on each of the batch's sets of statistics."""

    visits_last_level = False

    def __init__(
        self,
        backend: Backend,
        table: BinnedTable,
        settings: Settings,
        scoring: Scoring,
        batch: Batch,
        keeps_rows: bool = False,
        share: Share | None = None,
    ) -> None:
        self.backend, self.table, self.scoring, self.whole = backend, table, scoring, batch
        self.keeps_rows = keeps_rows  # so that when a tree is grown, `rows` has the rows of its every node
        self.routing = routing_for(table.most_categories > 0)
        self.finder = (
            EntryScans(backend, table.bins, scoring.criterion, batch)
            if isinstance(table.bins.by_column, SparseCodes)
            else Histograms(backend, table.bins, scoring.criterion, share)
        )
        outputs = batch.scales.shape[0]
        is_divisible = isinstance(self.finder, Histograms) and not keeps_rows and share is None
        busy = -(
            -BUSY_COLUMNS * backend.batch_rows * backend.wide_teams // (table.row_count * len(table.bin_counts) + 1)
        )
        count = -(-outputs // busy) if is_divisible else 1
        self.groups = [slice(outputs * at // count, outputs * (at + 1) // count) for at in range(count)]
        most = -(-outputs // count)
        self.roots = backend.xp.arange(most, dtype=backend.xp.int64, device=backend.device)
        places = 1 << min(settings.deepest(table.row_count), 62)  # for leaves
        leaves = min(settings.max_leaf_nodes or places, table.row_count // settings.min_samples_leaf)
        last_level = most * places // 2
        may_pad = is_divisible and places <= MOST_PLACES_PER_LEAF * leaves
        self.is_padded = may_pad and last_level <= min(backend.unread_nodes, self.finder.capacity)
        self.set_capacity = 4 * last_level + most if self.is_padded else 128 * most
        self.grower = Grower(backend, table.row_count, settings, self.set_capacity, share.total if share else 0)
        self.share = share
        xp, positions = backend.xp, most * table.row_count
        self.row_lists = [xp.empty(positions, dtype=xp.uint32, device=backend.device) for _ in range(2)]
        self.sets = self._new_sets(self.set_capacity)
        self.repeats: dict[int, tuple[Grown, Callable[[], object]]] = {}  # for each group of padded trees

    def grow(self, key: int) -> list[Round]:
        """Trees grow in groups that just keep the device busy, so that their histograms stay in its cache."""
        self.scoring.calibrate(self.backend, self.whole)
        return [self._grow_group(key, outputs) for outputs in self.groups]

    def _grow_group(self, key: int, outputs: slice) -> Round:
        statistics, tallies, scales, rules = self.whole
        self.batch = Batch(statistics[outputs, ...], tallies[outputs, :], scales[outputs, :], rules)
        self.key, (self.rows, self.next_rows), self.depth, count = key, self.row_lists, 0, outputs.stop - outputs.start
        self.grower.plant(self, count, key, outputs.start)
        grown = self._deepen_padded(outputs.start, count) if self.is_padded else self.grower.deepen(self, count)
        nodes, steps, values = self.scoring.finish(self.backend, self.batch, grown.nodes)
        sets = self.sets[: nodes.shape[0], :]
        sets = self.backend.xp.asarray(sets, copy=True) if self.table.most_categories else sets
        return Round(nodes, Walk(steps, values, self.roots[:count], sets, grown.depth), outputs)

    def _deepen_padded(self, first: int, count: int) -> Grown:
        """Such trees take the same launches in every round."""
        if first in self.repeats:
            self.repeats[first][1]()
        else:
            self.repeats[first] = self.backend.repeatable(lambda: self.grower.deepen(self, count, padded=True))
        return self.repeats[first][0]

    def _new_sets(self, count: int) -> Array:
        shape = count, self.table.most_categories // 64 + 1
        return self.backend.xp.empty(shape, dtype=self.backend.xp.int64, device=self.backend.device)

    def plant(self, roots: Array) -> None:
        self.backend.plant(self.scoring.quantizer, self.batch, derive(self.key, FOR_ROWS), roots, self.rows)
        unite(self.share, self.backend, roots[:, VALUE : MASS + 1])
        self.finder.plant(roots, self.rows)

    def find_splits(self, nodes: Array, start: int, stop: int) -> None:
        level, is_last = (nodes[start:stop, :], self.sets[start:stop, :]), self.depth + 1 == self.grower.deepest
        self.finder.find_splits(self.batch, self.rows, *level, self.depth, is_last)
        self.depth += 1

    def split_nodes(self, nodes: Array, start: int, stop: int, split: Array, may_deepen: bool) -> None:
        end = stop + 2 * split.shape[0]
        if end > self.set_capacity:
            self.sets = self.backend.xp.concat([self.sets, self._new_sets(2 * end - self.set_capacity)])
            self.set_capacity = 2 * end
        self.backend.each(
            write_children,
            split.shape[0],
            *(
                nodes,
                start,
                split,
                stop,
                may_deepen,
                self.keeps_rows,
                self.finder.capacity,
                self.finder.most_rows_alone,
            ),
            *(self.table.bins.columns, self.table.edges, self.sets, self.sets.shape[1]),
            *(self.batch.scales, self.batch.rules),
            cost=60,
        )
        if self.keeps_rows:
            self.next_rows[...] = self.rows
        if may_deepen or self.keeps_rows:
            fork = Fork(nodes[start:stop, :], split, nodes[stop:end, :])
            self.finder.partition(self.routing, fork, stop, self.sets, self.rows, self.next_rows)
            self.rows, self.next_rows = self.next_rows, self.rows
