"""Raw scores from fitted trees, on any device. Rows are binned by the model's thresholds, then walked as in a fit."""

from typing import Any, NamedTuple

import numpy as np

from gputrees.data.edges import BIN_CODES
from gputrees.data.tables import Table
from gputrees.model.routing import BY_SET, LEAF_BOUND, MISSING_RIGHT, pack_link, routing_for
from gputrees.model.trees import LEAF, NO_SET, Trees
from gputrees_backends import layout
from gputrees_backends.protocol import Array, Backend, HostArray, Walk


class Predictor(NamedTuple):
    """Trees laid out for the kernels, on the host."""

    columns: HostArray
    edges: HostArray
    code_type: str
    walk: Walk
    has_categories: bool


def prepare(trees: Trees, category_counts: HostArray) -> Predictor:
    """Give each feature the distinct thresholds of its splits as edges, and each split its threshold's code."""
    leaf, by_set = trees.left_child == LEAF, trees.set_start != NO_SET
    numeric = np.flatnonzero(~leaf & ~by_set)
    numeric = numeric[np.lexsort((trees.threshold[numeric], trees.feature[numeric]))]
    features, thresholds = trees.feature[numeric], trees.threshold[numeric]
    new = np.ones(len(numeric), bool)
    new[1:] = (features[1:] != features[:-1]) | (thresholds[1:] != thresholds[:-1])
    ranks = np.cumsum(new) - 1
    ranks -= ranks[np.searchsorted(features, features)]
    # No value lies above an infinite threshold, so that needs no edge.
    edge_counts = np.bincount(features[new & (thresholds < np.inf)], minlength=len(category_counts))
    edges = np.zeros((len(category_counts), edge_counts.max() + 1))
    edges[features, ranks] = thresholds

    columns = np.zeros((len(category_counts), layout.COLUMN_FIELDS), np.int64)
    columns[trees.feature[by_set], layout.CATEGORICAL] = 1
    columns[:, layout.BIN_COUNT] = np.where(columns[:, layout.CATEGORICAL], category_counts + 1, edge_counts + 2)
    bounds = np.where(by_set, trees.set_start, LEAF_BOUND)
    bounds[numeric] = ranks + 1
    flags: Any = np.where(by_set, BY_SET, np.where(trees.missing_go_to_left | leaf, 0, MISSING_RIGHT))
    child: Any = np.where(leaf, np.arange(len(leaf)), trees.left_child)
    feature: Any = np.where(leaf, 0, trees.feature).astype(np.int64)
    steps = np.column_stack([bounds, pack_link(child, feature, flags)])
    # Copies, since a model mapped from a file is read-only, and kernels are compiled for writeable arrays.
    walk = Walk(steps, trees.value.copy(), trees.roots.copy(), np.append(trees.sets, 0)[None], trees.depth)
    code_type = np.min_scalar_type(columns[:, layout.BIN_COUNT].max() - 1).name
    return Predictor(columns, edges, code_type, walk, bool(by_set.any()))


def constant_scores(backend: Backend, start: HostArray, row_count: int) -> Array:
    """Return a new (outputs, rows) table of each output's start."""
    scores = backend.xp.empty((len(start), row_count), dtype=backend.xp.float64, device=backend.device)
    scores[...] = backend.receive(start[:, None])
    return scores


def raw_scores(backend: Backend, predictor: Predictor, start: HostArray, table: Table) -> Array:
    """Return (outputs, rows) scores: `start`, plus each tree's leaf in order."""
    xp, routing = backend.xp, routing_for(predictor.has_categories)
    columns, edges = backend.receive(predictor.columns), backend.receive(predictor.edges)
    steps, values, roots, sets = map(backend.receive, predictor.walk[:4])
    walk = Walk(steps, values, roots, sets, predictor.walk.depth)
    scores = constant_scores(backend, start, table.row_count)
    for rows, block in table.blocks(backend):
        codes = xp.empty(block.shape[::-1], dtype=getattr(xp, predictor.code_type), device=backend.device)
        backend.encode(BIN_CODES, block, columns, edges, codes)
        backend.add_trees(routing, walk, codes, scores[:, rows])
    return scores
