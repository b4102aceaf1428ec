"""Brings rounds to the host many at a time, so that a fit does not wait on the device for each."""

import numpy as np

from gputrees.growth.harvest import harvest
from gputrees.growth.stored.search import Round
from gputrees.model.trees import Nursery, Trees, join
from gputrees_backends.protocol import Backend, HostArray

PENDING_SHARE = 16  # of a block


class Collection:
    """The trees of a fit."""

    def __init__(self, backend: Backend, bin_counts: HostArray) -> None:
        self.backend, self.bin_counts = backend, bin_counts
        self.pending: list[Round] = []
        self.pending_words = 0
        self.parts: list[Trees] = []

    def add(self, grown: Round) -> None:
        self.pending.append(grown)
        self.pending_words += grown.nodes.size + grown.walk.sets.size
        if self.pending_words > self.backend.block_cells // PENDING_SHARE:
            self._download()

    def trees(self) -> Trees:
        """Return every tree added, in order."""
        if self.pending:
            self._download()
        return join(self.parts)

    def _download(self) -> None:
        backend, rounds = self.backend, self.pending
        nodes = backend.xp.concat([grown.nodes for grown in rounds])
        starts = np.cumsum([0, *(grown.nodes.shape[0] for grown in rounds[:-1])])
        roots = [start + np.arange(grown.walk.roots.size) for start, grown in zip(starts, rounds, strict=True)]
        nursery = Nursery(sum(map(len, roots)))
        columns, order = harvest(backend, nodes, np.concatenate(roots), nursery)
        by_set = np.flatnonzero(np.isnan(columns["threshold"]))
        if len(by_set):
            sets = backend.download(backend.xp.concat([grown.walk.sets for grown in rounds]))
            bits = np.unpackbits(sets[backend.download(order)[by_set]].view(np.uint8), axis=1, bitorder="little")
            members = bits.view(bool) & (np.arange(bits.shape[1]) < self.bin_counts[columns["feature"][by_set], None])
            splits, codes = np.divmod(np.flatnonzero(members), members.shape[1])
            nursery.extend("set_sizes", len(by_set))[:] = np.bincount(splits, minlength=len(by_set))
            nursery.extend("set_codes", len(codes))[:] = codes
        self.parts.append(nursery.trees())
        self.pending, self.pending_words = [], 0
