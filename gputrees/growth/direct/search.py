"""Grows batches of classic trees, each node straight from its rows."""

from typing import Any

from gputrees.data.binning import BinnedTable
from gputrees.growth.direct.bags import shuffle_features
from gputrees.growth.direct.impurity import has_classes
from gputrees.growth.direct.job import (
    ABSOLUTE_ERROR,
    EXTRA_SLOTS,
    POOL_CHUNK,
    ROW_ARRAYS,
    STOCK_WORDS,
    Job,
    scratch_words,
)
from gputrees.growth.direct.lists import gather_lists
from gputrees.growth.direct.nodes import visit
from gputrees.growth.direct.plan import Bags, Plan, Task
from gputrees.growth.direct.pruning import prune
from gputrees.growth.frontier import link_children, start_children
from gputrees.growth.grower import Grower
from gputrees.growth.harvest import harvest
from gputrees.model.routing import list_routing_for
from gputrees.model.trees import Trees
from gputrees_backends.formulas import Ints, IntTable, Unsigned, set_unsigned, unsigned_at
from gputrees_backends.layout import CATEGORICAL, FEATURE, NODE_FIELDS
from gputrees_backends.protocol import Array, Backend

MOST_CELL_WORDS = 1 << 15
LEAST_SMALL_ROWS = 256
TASKS_PER_TEAM = 8  # at least, in a level of small nodes, so that teams finish together
ORDERED_FEATURES = 512  # in all of a tree's orders; a node takes one, from any offset
LEAST_ORDERS = 4
CACHE_LINE = 64
CACHED_TABLE_BYTES = 1 << 20
COPIED_ROWS = 16


def write_children(pair: int, nodes: IntTable, start: int, split: Ints, stop: int, columns: IntTable) -> None:
    index = start + split[pair]
    start_children(nodes, index, stop + 2 * pair)
    link_children(nodes[index], stop + 2 * pair, columns[nodes[index, FEATURE], CATEGORICAL] != 0)


def copy_rows(run: int, by_column: Unsigned, row_count: int, feature_count: int, size: int, by_row: Unsigned) -> None:
    for feature in range(feature_count):
        for row in range(run * COPIED_ROWS, min((run + 1) * COPIED_ROWS, row_count)):
            code = unsigned_at(by_column, feature * row_count + row, size)
            set_unsigned(by_row, row * feature_count + feature, size, code)


class DirectSearch:
    """See `grower.Search`. Its sets are lists, in a pool that also holds the nodes' votes."""

    visits_last_level = True

    def __init__(self, backend: Backend, table: BinnedTable, task: Task, plan: Plan, most_trees: int) -> None:
        self.backend, self.table, self.plan = backend, table, plan
        self.routing = list_routing_for(table.most_categories > 0)
        self.grower = Grower(backend, table, plan.settings, most_trees)
        self.bags = Bags(backend, task, plan.sampling, most_trees)
        self.job = job = self._describe_job(task, most_trees)
        self.has_votes = has_classes(job.criterion) or job.outputs > 1
        self.has_large_nodes = min(table.row_count, plan.sampling.draws) > job.small_rows
        words = scratch_words(job, min(job.small_rows, table.row_count) + 1) + CACHE_LINE
        teams = max(1, min(backend.narrow_teams, job.positions // 2, backend.batch_bytes // (32 * words)))
        self.scratch = backend.xp.zeros((teams, words), dtype=backend.xp.int64, device=backend.device)
        self.sets = self._words(1)

    def _words(self, count: int) -> Array:
        return self.backend.xp.empty(count, dtype=self.backend.xp.int64, device=self.backend.device)

    def _describe_job(self, task: Task, most_trees: int) -> Job:
        backend, table, plan, settings = self.backend, self.table, self.plan, self.plan.settings
        (row_count, outputs), length = task.targets.shape, plan.sampling.features
        positions = most_trees * row_count
        small_rows = positions // (TASKS_PER_TEAM * backend.narrow_teams)
        small_rows = max(LEAST_SMALL_ROWS, min(small_rows, backend.narrow_team_rows))
        part_words = positions * (ROW_ARRAYS + outputs) if row_count > small_rows else 1
        parts = min(-(-backend.wide_teams // most_trees), settings.features_drawn)
        parts = max(1, min(parts, backend.batch_bytes // (16 * part_words)))
        order_count = max(LEAST_ORDERS, ORDERED_FEATURES // length)
        return Job(
            **self._describe_table(),
            criterion=task.criterion,
            targets=self.bags.bag.targets,
            outputs=outputs,
            slots=task.slots,
            weights=self.bags.weights,
            whole=self.bags.bag.whole,
            orders=self._words(most_trees * order_count * length),
            order_count=order_count,
            order_length=length,
            features_drawn=settings.features_drawn,
            at_random=plan.at_random,
            least_leaf_rows=min(settings.min_samples_leaf, row_count),
            least_split_rows=min(max(settings.min_samples_split, 2 * settings.min_samples_leaf), row_count + 1),
            least_leaf_share=plan.least_leaf_share,
            least_decrease=plan.least_decrease,
            small_rows=small_rows,
            parts=parts,
            positions=positions,
            cell_words=min(MOST_CELL_WORDS, (int(table.bin_counts.max()) + 2) * (task.slots + EXTRA_SLOTS)),
            roomy=self._words(parts * part_words),
            found=self._words((positions // small_rows + 1) * parts * NODE_FIELDS),
        )

    def _describe_table(self) -> dict[str, Any]:
        backend, xp, table = self.backend, self.backend.xp, self.table
        by_column = by_row = table.bins.by_column
        (feature_count, row_count), size = by_column.shape, xp.iinfo(by_column.dtype).bits // 8
        # A node reads a cache line for each row and feature from the columns, until it is large enough to share them.
        drawn, lines_per_row = self.plan.settings.features_drawn, 1 + feature_count * size / CACHE_LINE
        scattered_rows = 0
        if lines_per_row < drawn and by_column.size * size > CACHED_TABLE_BYTES:
            scattered_rows = int(drawn * row_count * size / CACHE_LINE / lines_per_row) // 2
            by_row = xp.empty_like(by_column)
            arguments = backend.untyped(by_column), row_count, feature_count, size, backend.untyped(by_row)
            backend.each(copy_rows, -(-row_count // COPIED_ROWS), *arguments, cost=COPIED_ROWS * feature_count)
        return {
            "by_column": backend.untyped(by_column),
            "by_row": backend.untyped(by_row),
            "code_size": size,
            "scattered_rows": scattered_rows,
            "row_count": row_count,
            "feature_count": feature_count,
            "columns": xp.reshape(table.bins.columns, (-1,)),
            "edges": xp.reshape(table.edges, (-1,)),
            "edge_step": table.edges.shape[1],
            "most_categories": table.most_categories,
        }

    def grow(self, first_tree: int, tree_count: int) -> Trees:
        backend, plan = self.backend, self.plan
        grown = self.grower.grow(self, tree_count, plan.seed, first_tree)
        by_signs = self.job.criterion == ABSOLUTE_ERROR
        if plan.alpha > 0 or by_signs:
            prune(backend, grown, plan.alpha, by_signs, plan.least_decrease)
        columns, order = harvest(backend, grown.nodes, tree_count)
        lists = gather_lists(backend, grown.nodes, order, self.sets, columns, self.has_votes)
        return Trees(depth=grown.depth, **columns, **lists)

    def plant(self, roots: Array, rows: Array) -> None:
        job = self.job
        self.bags.draw(roots, rows)
        subset = job.order_length, job.feature_count, self.plan.sampling.replace_features
        orders = roots.shape[0] * job.order_count
        self.backend.each(shuffle_features, orders, roots, job.order_count, *subset, job.orders, cost=5 * subset[0])
        self.scratch[:, :STOCK_WORDS] = 0
        self.sets[:1] = self.most_taken = 1

    def _make_room_for_lists(self, node_count: int) -> None:
        job = self.job
        words = node_count + 2 * min(node_count * job.slots, job.positions * job.outputs) if self.has_votes else 0
        if job.most_categories:
            words += job.parts * min(node_count * (job.most_categories + 1), job.positions)
        # What a team leaves of a chunk is less than the list that did not fit.
        needed = 2 * words + POOL_CHUNK * self.scratch.shape[0] if words else 0
        if self.most_taken + needed > self.sets.shape[0]:
            self.most_taken = taken = int(self.sets[0])
            if 2 * (taken + needed) > self.sets.shape[0]:
                larger = self._words(4 * (taken + needed))
                larger[:taken] = self.sets[:taken]
                self.sets = larger
        self.most_taken += needed

    def find_splits(self, nodes: Array, start: int, stop: int, rows: Array, may_split: bool) -> None:
        backend, job = self.backend, self.job
        self._make_room_for_lists(stop - start)
        level = job, self.sets, backend.untyped(rows), nodes, start, stop - start, may_split
        if self.has_large_nodes:
            tasks = -(-job.positions // job.small_rows) * job.parts
            backend.each_team(visit, tasks, self.scratch, *level, True, wide=True)
        backend.each_team(visit, stop - start, self.scratch, *level, False, wide=False)

    def write_children(self, nodes: Array, start: int, stop: int, split: Array, may_deepen: bool) -> None:
        self.backend.each(write_children, split.shape[0], nodes, start, split, stop, self.table.bins.columns, cost=20)
