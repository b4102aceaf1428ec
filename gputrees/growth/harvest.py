"""Brings grown trees to the host, many batches at a time, so that a fit does not wait on the device for each."""

from typing import Any

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.growth import fields
from gputrees.growth.grower import Grown
from gputrees.model.routing import BY_SET, child_of
from gputrees.model.trees import LEAF, NO_SET, Trees, join
from gputrees_backends import layout
from gputrees_backends.protocol import Array, Backend, HostArray

MOST_PENDING_WORDS = 1 << 20


class Harvest:
    """Collects a fit's batches."""

    def __init__(self, backend: Backend, table: BinnedTable) -> None:
        self.backend, self.table = backend, table
        self.pending: list[Grown] = []
        self.pending_words = 0
        self.parts: list[Trees] = []

    def add(self, grown: Grown) -> None:
        if self.pending_words > MOST_PENDING_WORDS:
            self._download()
        self.pending.append(grown)
        self.pending_words += grown.nodes.size + grown.sets.size

    def trees(self) -> Trees:
        """Return every tree added, in order."""
        self._download()
        return join(self.parts)

    def _joined(self, arrays: list[Array]) -> HostArray:
        return self.backend.download(self.backend.xp.concat(arrays))

    def _download(self) -> None:
        batches, self.pending, self.pending_words = self.pending, [], 0
        nodes = self._joined([batch.nodes for batch in batches])
        sizes = np.array([batch.nodes.shape[0] for batch in batches])
        batch_start = np.repeat(np.cumsum(sizes) - sizes, sizes)

        # Within a batch the trees' nodes are interleaved. A root's row is batch_start + TREE.
        kept = np.flatnonzero(nodes[:, fields.DROPPED] == 0)
        root = batch_start + nodes[:, layout.TREE]
        order = kept[np.argsort(root[kept], kind="stable")]
        new_place = np.empty(len(nodes), np.int64)
        new_place[order] = np.arange(len(order))

        nodes, outputs = nodes[order], self._joined([batch.outputs for batch in batches])[order]
        link: Any = nodes[:, layout.LINK]
        leaf, by_set = nodes[:, layout.GAIN] == 0, link & BY_SET != 0
        set_start, sets = self._pack_sets(batches, order, by_set, nodes[by_set, layout.FEATURE])
        self.parts.append(
            Trees(
                roots=np.flatnonzero(root[order] == order),
                depth=max(batch.walk.depth for batch in batches),
                left_child=np.where(leaf, LEAF, new_place[batch_start[order] + child_of(link)]),
                feature=np.where(leaf, LEAF, nodes[:, layout.FEATURE]).astype(np.int32),
                threshold=np.where(leaf | by_set, np.nan, nodes[:, fields.THRESHOLD].view(np.float64)),
                set_start=set_start,
                missing_go_to_left=~leaf & (nodes[:, layout.MISSING_LEFT] == 1),
                value=self._joined([batch.walk.values for batch in batches])[order],
                weight=outputs[:, fields.NODE_WEIGHT].copy(),
                count=(nodes[:, layout.MASS] & ((1 << self.table.row_count.bit_length()) - 1)).astype(np.int32),
                gain=outputs[:, fields.NODE_GAIN].copy(),
                sets=sets,
            )
        )

    def _pack_sets(
        self, batches: list[Grown], order: HostArray, by_set: HostArray, features: HostArray
    ) -> tuple[HostArray, HostArray]:
        """Keep, for each categorical split, only the words that its feature's codes reach."""
        set_start = np.full(len(order), NO_SET)
        if len(features) == 0:
            return set_start, np.empty(0, np.int64)
        sets = self._joined([batch.sets for batch in batches])[order[by_set]]
        words = (self.table.bin_counts[features] + 63) // 64
        set_start[by_set] = np.cumsum(words) - words
        return set_start, sets[np.arange(sets.shape[1]) < words[:, None]]
