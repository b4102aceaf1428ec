"""The grower: a whole level of a batch of trees at a time, with one read from the device for each level."""

from typing import NamedTuple, Protocol

from gputrees.data.binning import BinnedTable
from gputrees.growth.frontier import write_root
from gputrees.growth.leaf_budget import enforce_budget
from gputrees.growth.settings import Settings
from gputrees_backends import layout
from gputrees_backends.protocol import Array, Backend, Fork, Routing

FIRST_CAPACITY = 1 << 19  # nodes


class Search(Protocol):
    """All that the grower knows of what the trees are for. A level is nodes[start:stop]."""

    routing: Routing
    sets: Array  # what `routing` reads categories from
    visits_last_level: bool  # to describe its nodes, which the search of their parents did not

    def plant(self, roots: Array, rows: Array) -> None:
        """List each tree's rows from its empty root's START on, and move its END."""

    def find_splits(self, nodes: Array, start: int, stop: int, rows: Array, may_split: bool) -> None:
        """Write the best split of each node of a level."""

    def write_children(self, nodes: Array, start: int, stop: int, split: Array, may_deepen: bool) -> None:
        """Give the level's node split[i] its step, and two empty children at stop + 2 * i."""


class Grown(NamedTuple):
    """A batch of trees, on the device until the next is grown. Tree t's root is node t."""

    nodes: Array
    levels: list[int]  # where each starts, and the last ends

    @property
    def depth(self) -> int:
        return len(self.levels) - 2


class Grower:
    """Grows batches of up to `most_trees` trees on one table."""

    def __init__(self, backend: Backend, table: BinnedTable, settings: Settings, most_trees: int) -> None:
        xp, positions = backend.xp, most_trees * table.row_count
        self.backend, self.table, self.leaf_budget = backend, table, settings.max_leaf_nodes
        # Levels alternate between the two.
        self.rows = [xp.empty(positions, dtype=xp.uint32, device=backend.device) for _ in range(2)]
        # A tree of n leaves is less than n deep.
        self.deepest = min(settings.max_depth or table.row_count, (settings.max_leaf_nodes or 2**62) - 1)
        most_nodes = min(2 * positions, most_trees << min(self.deepest + 1, 32))
        self.nodes = self._integers(max(most_trees, min(most_nodes, FIRST_CAPACITY)), layout.NODE_FIELDS)

    def grow(self, search: Search, tree_count: int, key: int, first_tree: int = 0) -> Grown:
        """Grow the trees numbered from `first_tree`. Its number and `key` decide a tree's random draws."""
        backend = self.backend
        backend.each(write_root, tree_count, self.nodes, self.table.row_count, key, first_tree)
        search.plant(self.nodes[:tree_count, :], self.rows[0])
        levels = [0, tree_count]
        for depth in range(self.deepest + search.visits_last_level):
            (start, stop), rows, next_rows = levels[-2:], self.rows[depth % 2], self.rows[1 - depth % 2]
            search.find_splits(self.nodes, start, stop, rows, may_split=depth < self.deepest)
            self._keep_within_leaf_budget(depth, tree_count, stop)
            (split,) = backend.xp.nonzero(self.nodes[start:stop, layout.GAIN])
            if split.shape[0] == 0:
                break
            levels.append(stop + 2 * split.shape[0])
            self._make_room(stop, levels[-1])
            may_deepen = depth + 1 < self.deepest
            search.write_children(self.nodes, start, stop, split, may_deepen)
            if may_deepen or search.visits_last_level:
                fork = Fork(self.nodes[start:stop, :], split, self.nodes[stop : levels[-1], :])
                backend.partition(search.routing, self.table.bins, fork, search.sets, rows, next_rows)
        return Grown(self.nodes[: levels[-1], :], levels)

    def _integers(self, rows: int, width: int) -> Array:
        return self.backend.xp.empty((rows, width), dtype=self.backend.xp.int64, device=self.backend.device)

    def _keep_within_leaf_budget(self, depth: int, tree_count: int, node_count: int) -> None:
        budget = self.leaf_budget
        if budget is not None and min(2 ** (depth + 1), 2 * node_count) > budget:
            heaps = self._integers(tree_count, min(budget, node_count))
            self.backend.each(enforce_budget, tree_count, self.nodes, heaps, budget - 1, cost=30 * heaps.shape[1])

    def _make_room(self, used: int, needed: int) -> None:
        if needed > self.nodes.shape[0]:
            larger = self._integers(2 * needed, layout.NODE_FIELDS)
            larger[:used, :] = self.nodes[:used, :]
            self.nodes = larger
