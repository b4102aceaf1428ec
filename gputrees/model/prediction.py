"""Raw scores from fitted trees, on any device."""

import numpy as np

from gputrees.data.tables import Table
from gputrees.model.routing import value_routing
from gputrees.model.trees import Trees
from gputrees_backends.protocol import Array, Backend, HostArray, Walk


def constant_scores(backend: Backend, start: HostArray, shape: tuple[int, int]) -> Array:
    """Return a new table of `start`, broadcast to `shape`."""
    scores = backend.xp.empty(shape, dtype=backend.xp.float64, device=backend.device)
    scores[...] = backend.receive(np.asarray(start))
    return scores


def raw_scores(backend: Backend, trees: Trees, start: HostArray, table: Table) -> Array:
    """Return (rows, outputs) scores: `start`, plus each tree's leaf in order."""
    *arrays, depth = trees.walk
    walk = Walk(*map(backend.receive, arrays), depth=depth)  # type: ignore[misc]
    routing = value_routing(trees.has_categories)
    scores = constant_scores(backend, start, (table.row_count, len(start)))
    for rows, block in table.blocks(backend):
        backend.add_trees(routing, walk, block, scores[rows, :])
    return scores
