"""Grows batches of classic trees, each node straight from its rows."""

from typing import Any, cast

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.data.codes import SparseCodes
from gputrees.growth.direct.bags import shuffle_features
from gputrees.growth.direct.candidates import RANK_LEVELS
from gputrees.growth.direct.job import (
    ABSOLUTE_ERROR,
    COPIES,
    CURSORS,
    GINI,
    NODE_CHUNK,
    NODES_TAKEN,
    POOL_CHUNK,
    ROW_ARRAYS,
    SQUARED_ERROR,
    STOCK_WORDS,
    WORDS_TAKEN,
    Job,
    scratch_words,
)
from gputrees.growth.direct.lists import gather_lists, has_votes
from gputrees.growth.direct.nodes import JOIN, LARGE, SMALL, SUBTREE, visit, write_children
from gputrees.growth.direct.plan import Bags, Plan, Task
from gputrees.growth.direct.pruning import prune
from gputrees.growth.direct.rows import Rows, load_row
from gputrees.growth.direct.sparse import SWAPS
from gputrees.growth.grower import Grower
from gputrees.growth.harvest import harvest
from gputrees.model.trees import Nursery, Trees
from gputrees_backends.formulas import Unsigned, set_unsigned, unsigned_at
from gputrees_backends.formulas.packs import OVERHANG
from gputrees_backends.formulas.variants import variant
from gputrees_backends.layout import NODE_FIELDS
from gputrees_backends.protocol import Array, Backend

MOST_CELL_WORDS = 1 << 15
LEAST_SMALL_ROWS = 256
MOST_SMALL_SPARSE_ROWS = 2048  # such trees are so deep that one team would take seconds over a larger subtree
TASKS_PER_TEAM = 8  # at least, in a level of small nodes, so that teams finish together
ORDERED_FEATURES = 512  # in all of a tree's orders; a node takes one, from any offset
LEAST_ORDERS = 4
LEAST_TEAM_ROWS = 64
TYPICAL_SET = 8  # words
CACHE_LINE = 64
CACHED_TABLE_BYTES = 1 << 20
COPIED_ROWS = 16


def copy_rows(run: int, by_column: Unsigned, row_count: int, feature_count: int, size: int, by_row: Unsigned) -> None:
    for feature in range(feature_count):
        for row in range(run * COPIED_ROWS, min((run + 1) * COPIED_ROWS, row_count)):
            code = unsigned_at(by_column, feature * row_count + row, size)
            set_unsigned(by_row, row * feature_count + feature, size, code)


class DirectSearch:
    """See `grower.Search`. Sets of categories and votes are lists in a pool."""

    visits_last_level = True

    def __init__(self, backend: Backend, table: BinnedTable, task: Task, plan: Plan, most_trees: int) -> None:
        self.backend, self.table, self.plan = backend, table, plan
        self.is_sparse = isinstance(table.bins.by_column, SparseCodes)
        self.visit = variant(visit, *SWAPS) if self.is_sparse else visit
        self.bags = Bags(backend, task, plan.sampling)
        self.job = job = self._describe_job(task, most_trees)
        self.has_votes = has_votes(job)
        drawn = min(table.row_count, plan.sampling.draws)
        # A row adds to one sum for each output. Further classes cost only where a threshold is scored.
        self.level_work = 5 * most_trees * drawn * job.features_drawn * (job.outputs + job.slots // 16)
        self.has_large_nodes = drawn > job.small_rows
        numbers = backend.xp.empty(2 * job.positions, dtype=backend.xp.uint32, device=backend.device)
        self.rows = Rows(backend.untyped(numbers), self._words(2 * job.positions), self._words(2 * job.positions))
        words = (scratch_words(job, min(job.small_rows, drawn) + OVERHANG) // CACHE_LINE + 2) * CACHE_LINE
        teams = max(1, min(backend.narrow_teams, job.positions // LEAST_TEAM_ROWS, backend.batch_bytes // (32 * words)))
        self.scratch = backend.xp.zeros((teams, words), dtype=backend.xp.int64, device=backend.device)
        # Subtrees cannot wait for the table to grow. Memory that they do not reach costs a CPU nothing.
        most_leaves = min(max(1, drawn // job.least_leaf_rows), 1 << min(job.deepest, 32))
        capacity = most_trees * (1 if job.may_be_cut else 2 * most_leaves) + teams * (NODE_CHUNK + 2)
        self.grower = Grower(backend, table.row_count, plan.settings, capacity)
        lists = (1 + 2 * job.outputs) * self.has_votes + min(job.most_categories, TYPICAL_SET)
        self._renew_pool(CURSORS + 2 * lists * most_trees * most_leaves + teams * 2 * POOL_CHUNK)

    def _renew_pool(self, words: int) -> None:
        self.job = self.job._replace(pool=self._words(words), pool_words=words)

    def _words(self, count: int) -> Array:
        return self.backend.xp.empty(count, dtype=self.backend.xp.int64, device=self.backend.device)

    def _describe_job(self, task: Task, most_trees: int) -> Job:
        backend, table, plan, settings = self.backend, self.table, self.plan, self.plan.settings
        (row_count, outputs), length = task.targets.shape, plan.sampling.features
        positions = most_trees * row_count
        small_rows = positions // (TASKS_PER_TEAM * backend.narrow_teams)
        small_rows = max(LEAST_SMALL_ROWS, min(small_rows, backend.narrow_team_rows))
        small_rows = min(small_rows, MOST_SMALL_SPARSE_ROWS) if self.is_sparse else small_rows
        positions += OVERHANG * (positions // small_rows + 1)
        part_words = positions * (ROW_ARRAYS + outputs) if row_count > small_rows else 1
        parts = min(-(-backend.wide_teams // most_trees), settings.features_drawn)
        parts = max(1, min(parts, backend.batch_bytes // (16 * part_words)))
        order_count = max(LEAST_ORDERS, ORDERED_FEATURES // length)
        monotonic = bool(settings.constraints.directions.any())
        return Job(
            **(self._describe_sparse((1 + parts) * positions) if self.is_sparse else self._describe_dense()),
            row_count=row_count,
            feature_count=len(table.bin_counts),
            columns=backend.xp.reshape(table.bins.columns, (-1,)),
            edges=table.edges,
            most_categories=table.most_categories,
            code_mask=2 ** max(int(table.bin_counts.max()), RANK_LEVELS).bit_length() - 1,
            criterion=task.criterion,
            targets=self.bags.bag.targets,
            outputs=outputs,
            slots=task.slots,
            whole=self.bags.bag.whole,
            monotonic=monotonic,
            directions=backend.receive(settings.constraints.directions),
            packs=self.bags.bag.whole and not monotonic and outputs == 1 and task.criterion in (GINI, SQUARED_ERROR),
            orders=self._words(most_trees * order_count * length),
            order_count=order_count,
            order_length=length,
            features_drawn=settings.features_drawn,
            at_random=plan.at_random,
            deepest=settings.deepest(row_count),
            least_leaf_rows=min(settings.min_samples_leaf, row_count),
            least_split_rows=min(max(settings.min_samples_split, 2 * settings.min_samples_leaf), row_count + 1),
            least_leaf_share=plan.least_leaf_share,
            least_decrease=plan.least_decrease,
            small_rows=small_rows,
            parts=parts,
            positions=positions,
            pool=self._words(1),
            pool_words=1,
            may_be_cut=plan.prunes(task.criterion) or settings.max_leaf_nodes is not None,
            cell_words=min(MOST_CELL_WORDS, COPIES * (int(table.bin_counts.max()) + 2 * OVERHANG) * (task.slots + 1)),
            roomy=self._words(parts * part_words),
            found=self._words((positions // small_rows + 1) * parts * NODE_FIELDS),
        )

    def _describe_sparse(self, room: int) -> dict[str, Any]:
        backend, xp, codes = self.backend, self.backend.xp, self.table.bins.by_column
        feature_count, row_count = codes.shape
        numbers = xp.empty(row_count + room, dtype=xp.uint32, device=backend.device)
        numbers[:row_count] = xp.arange(row_count, dtype=xp.uint32, device=backend.device)
        unused = {"by_column": backend.untyped(numbers), "code_size": 4, "scattered_rows": 0}
        entries = {"sparse_columns": codes.by_column, "sparse_rows": codes.by_row, "marks": feature_count}
        return unused | entries | {"by_row": backend.untyped(numbers)}

    def _describe_dense(self) -> dict[str, Any]:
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
            **dict.fromkeys(("sparse_columns", "sparse_rows"), self._words(1)),
            "marks": 0,
        }

    def grow(self, first_tree: int, tree_count: int) -> Trees:
        self.grow_into(nursery := Nursery(tree_count), first_tree, tree_count)
        return nursery.trees()

    def grow_into(self, nursery: Nursery, first_tree: int, tree_count: int) -> None:
        backend, plan, job = self.backend, self.plan, self.job
        pool: Array = job.pool
        self.scratch[:, :STOCK_WORDS] = 0
        pool[WORDS_TAKEN] = CURSORS
        grown = self.grower.grow(self, tree_count, plan.seed, first_tree)
        nodes = self.grower.nodes
        if not job.may_be_cut:
            pool[NODES_TAKEN] = count = grown.levels[-1]
            work = self.level_work * min(job.deepest, job.small_rows.bit_length())
            level = self.scratch, job, self.rows, nodes, 0, count
            backend.each_team(self.visit, count, *level, SUBTREE, wide=False, work=work)
        if (taken := int(pool[WORDS_TAKEN])) > job.pool_words:
            self._renew_pool(4 * taken)
            self.grow_into(nursery, first_tree, tree_count)
            return
        if plan.prunes(job.criterion):
            prune(backend, grown, plan.alpha, job.criterion == ABSOLUTE_ERROR, plan.least_decrease)
        columns, order = harvest(backend, nodes, np.arange(tree_count), nursery)
        gather_lists(backend, nodes, order, job, columns, nursery)

    def plant(self, roots: Array) -> None:
        backend, job, weights = self.backend, self.job, cast(Array, self.rows.weights)
        self.bags.draw(roots, weights[job.positions :], self.rows.numbers)
        backend.each(load_row, roots.shape[0] * job.row_count, job, roots, self.rows, cost=3)
        subset = job.order_length, job.feature_count, self.plan.sampling.replace_features
        orders = roots.shape[0] * job.order_count
        backend.each(shuffle_features, orders, roots, job.order_count, *subset, job.orders, cost=5 * subset[0])

    def find_splits(self, nodes: Array, start: int, stop: int) -> None:
        """Unless splits may be undone, small nodes are left to be grown as subtrees."""
        backend, job = self.backend, self.job
        level = self.scratch, job, self.rows, nodes, start, stop - start
        if self.has_large_nodes:
            stretches = -(-job.positions // job.small_rows)
            backend.each_team(self.visit, stretches * job.parts, *level, LARGE, wide=True, work=self.level_work)
            if job.parts > 1:
                backend.each_team(self.visit, stretches, *level, JOIN, wide=True, work=job.positions)
        if job.may_be_cut:
            backend.each_team(self.visit, stop - start, *level, SMALL, wide=False, work=self.level_work)

    def split_nodes(self, nodes: Array, start: int, stop: int, split: Array, may_deepen: bool) -> None:
        self.backend.each(write_children, split.shape[0], self.job, nodes, start, split, stop, cost=30)
