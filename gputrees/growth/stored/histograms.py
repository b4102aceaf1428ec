"""Keeps a level's histograms, and its parents', within the backend's memory budget."""

import numpy as np

from gputrees.data.codes import RowCodes, by_feature
from gputrees.data.shares import Share
from gputrees_backends.layout import BUILD, SOURCE
from gputrees_backends.protocol import Array, Backend, Batch, Bins, Criterion, Fork, Routing


class Histograms:
    """Three pools, each at most a third of the budget: this level's first nodes, the last level's, and scratch.

    The nodes past a pool's capacity pass through scratch, and their children are then built without subtraction.
    The last level is not kept.
    """

    def __init__(self, backend: Backend, bins: Bins, criterion: Criterion, share: Share | None) -> None:
        self.backend, self.criterion, self.share, codes = backend, criterion, share, bins.by_column
        by_row = backend.as_groups(*codes) if isinstance(codes, RowCodes) else backend.group_rows(codes)
        self.bins = bins._replace(by_column=by_feature(codes), by_row=by_row)
        budget = backend.histogram_bytes if share is None else share.peers.combine(backend.histogram_bytes, min)
        self.capacity = 2 * max(1, budget // (3 * 2 * 16 * bins.cell_count))  # whole pairs
        cached = 2 * max(1, backend.cached_bytes // (2 * 16 * bins.cell_count))
        self.stride = self.capacity if share else min(self.capacity, cached)
        self.capacity -= self.capacity % self.stride
        self.most_rows_alone = 0 if share else backend.most_rows_alone(self.bins)
        self.scratch = self._allocate(0)
        self.pools = [self.scratch, self.scratch]  # for even depths, and for odd

    def _allocate(self, count: int) -> Array:
        xp = self.backend.xp
        return xp.empty((count, self.bins.cell_count, 2), dtype=xp.int64, device=self.backend.device)

    def _at_least(self, pool: Array, count: int) -> Array:
        # Rounded up, so that levels of slowly rising size do not each allocate.
        return pool if pool.shape[0] >= count else self._allocate(min(self.capacity, 1 << (count - 1).bit_length()))

    def plant(self, roots: Array, rows: Array) -> None:
        """Nothing is kept for each row."""

    def partition(
        self, routing: Routing, fork: Fork, first_child: int, sets: Array, rows: Array, target: Array
    ) -> None:
        self.backend.partition(routing, self.bins, fork, sets, rows, target)

    def _reduce(self, share: Share, nodes: Array, sums: Array) -> None:
        """Add the other machines' histograms to those that were built."""
        backend = self.backend
        built = np.flatnonzero(backend.download(nodes)[:, SOURCE] == BUILD).tolist()
        share.peers.add(totals := [backend.download(sums[node, ...]) for node in built])
        for node, total in zip(built, totals, strict=True):
            sums[node, ...] = backend.receive(total)

    def find_splits(self, batch: Batch, rows: Array, nodes: Array, sets: Array, depth: int, is_last: bool) -> None:
        """Write the best split of each node of a level. Node i's histogram stays in slot i, below `capacity`."""
        count, parents = nodes.shape[0], self.pools[~depth & 1]
        stored = 0 if is_last else min(count, self.capacity)
        level = self.pools[depth & 1] = self._at_least(self.pools[depth & 1], max(stored, min(count, self.stride)))
        if 0 < stored < count:
            self.scratch = self._at_least(self.scratch, self.stride)
        for start in range(0, count, self.stride):
            part = nodes[start : min(start + self.stride, count), :]
            pool, first = (level, start) if start < stored else (self.scratch if stored else level, 0)
            sums = pool[first : first + part.shape[0], ...]
            self.backend.build_histograms(self.bins, batch, rows, part, sums)
            if self.share is not None:
                self._reduce(self.share, part, sums)
            own_sets = sets[start : start + part.shape[0], :]
            self.backend.find_splits(self.criterion, self.bins, batch, rows, part, own_sets, sums, parents)
