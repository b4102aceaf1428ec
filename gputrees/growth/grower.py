"""The grower: a whole level of a batch of trees at a time, with at most one read from the device for each level."""

from typing import NamedTuple, Protocol

from gputrees.growth.frontier import list_splits, write_root
from gputrees.growth.leaf_budget import enforce_budget
from gputrees.growth.settings import Settings
from gputrees_backends import layout
from gputrees_backends.protocol import Array, Backend

NARROW_LEVEL = 64  # nodes


class Search(Protocol):
    """All that the grower knows of what the trees are for. It keeps the rows. A level is nodes[start:stop]."""

    visits_last_level: bool  # to describe its nodes, which the search of their parents did not

    def plant(self, roots: Array) -> None:
        """Give each empty root its rows, and move its END."""

    def find_splits(self, nodes: Array, start: int, stop: int) -> None:
        """Write the best split of each node of a level."""

    def split_nodes(self, nodes: Array, start: int, stop: int, split: Array, may_deepen: bool) -> None:
        """Give the level's node split[i] its step, and two children at stop + 2 * i."""


class Grown(NamedTuple):
    """A batch of trees, on the device until the next is grown. Tree t's root is node t."""

    nodes: Array
    levels: list[int]  # where each starts, and the last ends

    @property
    def depth(self) -> int:
        return len(self.levels) - 2


class Grower:
    """Grows batches of trees, in a table that starts with room for `capacity` nodes.

    `all_rows` counts those of other machines too.
    """

    def __init__(self, backend: Backend, row_count: int, settings: Settings, capacity: int, all_rows: int = 0) -> None:
        self.backend, self.row_count, self.leaf_budget = backend, row_count, settings.max_leaf_nodes
        self.deepest = settings.deepest(all_rows or row_count)
        self.nodes = self._integers(capacity, layout.NODE_FIELDS)

    def grow(self, search: Search, tree_count: int, key: int, first_tree: int = 0) -> Grown:
        """Grow the trees numbered from `first_tree`. Its number and `key` decide a tree's random draws."""
        self.plant(search, tree_count, key, first_tree)
        return self.deepen(search, tree_count)

    def plant(self, search: Search, tree_count: int, key: int, first_tree: int) -> None:
        self.backend.each(write_root, tree_count, self.nodes, self.row_count, key, first_tree)
        search.plant(self.nodes[:tree_count, :])

    def deepen(self, search: Search, tree_count: int, padded: bool = False) -> Grown:
        """Grow from the roots. If `padded`, absent nodes fill each level to twice the last, and nothing is read."""
        levels = [0, tree_count]
        for depth in range(self.deepest + search.visits_last_level):
            start, stop = levels[-2:]
            search.find_splits(self.nodes, start, stop)
            self._keep_within_leaf_budget(depth, tree_count, stop)
            split = self._splits_of(self.nodes[start:stop, :], padded)
            if split.shape[0] == 0:
                break
            levels.append(stop + 2 * split.shape[0])
            self._make_room(stop, levels[-1])
            search.split_nodes(self.nodes, start, stop, split, may_deepen=depth + 1 < self.deepest)
        return Grown(self.nodes[: levels[-1], :], levels)

    def _splits_of(self, level: Array, padded: bool) -> Array:
        if not padded:
            return self.backend.xp.nonzero(level[:, layout.GAIN])[0]
        split = self._integers(1, size := level.shape[0])
        self.backend.each_team(list_splits, 1, split, level, size, wide=size > NARROW_LEVEL)
        return split[0, :]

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
