"""Lays fitted trees out for the kernels."""

from typing import Any, NamedTuple

import numpy as np

from gputrees.data.edges import BIN_CODES, SORT_KEYS
from gputrees.model.routing import BY_KEY, BY_SET, LEAF_BOUND, MISSING_RIGHT, pack_link, routing_for
from gputrees.model.trees import LEAF, Trees, starts_of
from gputrees.model.votes import lay_out_votes
from gputrees.numerics.elementary import LAST_KEY
from gputrees_backends import layout
from gputrees_backends.protocol import Encoder, HostArray, Routing, Walk

# Beyond these, ranking the thresholds or spelling the sets out in bits costs more than it saves.
MOST_RANKED_NODES = 1024  # in an average tree
MOST_SET_WORDS = 1 << 24


class Predictor(NamedTuple):
    """On the host."""

    encoder: Encoder
    columns: HostArray
    edges: HostArray
    code_type: str
    routing: Routing
    walk: Walk  # its values are ballots, if the leaves vote
    votes: HostArray


def prepare(trees: Trees, category_counts: HostArray) -> Predictor:
    set_words = category_counts[trees.feature[np.isnan(trees.threshold)]] // 64 + 1
    if len(trees.feature) > MOST_RANKED_NODES * len(trees) or set_words.sum() > MOST_SET_WORDS:
        return prepare_keyed(trees, category_counts)
    return _prepare_ranked(trees, category_counts, set_words)


def prepare_keyed(trees: Trees, category_counts: HostArray) -> Predictor:
    """A number's code is its order key, and a set is a list."""
    bits = (trees.threshold + 0.0).view(np.int64)
    bounds = np.where(trees.feature == LEAF, LAST_KEY, bits ^ ((bits >> 63) & LAST_KEY))
    starts = starts_of(trees.set_sizes)[:-1]
    bounds[np.isnan(trees.threshold)] = starts + np.arange(len(starts))
    sets = np.insert(trees.set_codes.astype(np.int64), starts, trees.set_sizes)
    columns = _columns(category_counts > 0, category_counts, 0)
    return Predictor(SORT_KEYS, columns, np.zeros((len(columns), 1)), "int64", BY_KEY, *_walk(trees, bounds, sets))


def _prepare_ranked(trees: Trees, category_counts: HostArray, set_words: HostArray) -> Predictor:
    """A feature's edges are the distinct thresholds of its splits, so codes are short. A set is a run of bits."""
    by_set = np.isnan(trees.threshold)
    numeric = np.flatnonzero((trees.feature != LEAF) & ~by_set)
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

    starts = starts_of(set_words)
    sets, codes = np.zeros(starts[-1], np.int64), trees.set_codes.astype(np.int64)
    np.bitwise_or.at(sets, np.repeat(starts[:-1], trees.set_sizes) + (codes >> 6), 1 << (codes & 63))
    bounds = np.full(len(by_set), LEAF_BOUND)
    bounds[numeric], bounds[by_set] = ranks + 1, starts[:-1]
    columns = _columns(np.isin(np.arange(len(edges)), trees.feature[by_set]), category_counts, edge_counts)
    code_type = np.min_scalar_type(columns[:, layout.BIN_COUNT].max() - 1).name
    return Predictor(BIN_CODES, columns, edges, code_type, routing_for(len(sets) > 0), *_walk(trees, bounds, sets))


def _columns(categorical: HostArray, category_counts: HostArray, edge_counts: HostArray | int) -> HostArray:
    columns = np.zeros((len(categorical), layout.COLUMN_FIELDS), np.int64)
    columns[:, layout.CATEGORICAL] = categorical
    columns[:, layout.BIN_COUNT] = np.where(categorical, category_counts + 1, edge_counts + 2)
    return columns


def _walk(trees: Trees, bounds: HostArray, sets: HostArray) -> tuple[Walk, HostArray]:
    leaf = trees.feature == LEAF
    flags: Any = np.where(np.isnan(trees.threshold), BY_SET, ~(trees.missing_go_to_left | leaf) * MISSING_RIGHT)
    child: Any = np.where(leaf, np.arange(len(leaf)), trees.left_child)
    feature: Any = np.maximum(trees.feature, 0, dtype=np.int64)
    steps = np.column_stack([bounds, pack_link(child, feature, flags)])
    values, votes = lay_out_votes(trees) if len(trees.votes) else (trees.value, np.zeros(1))
    return Walk(steps, values, trees.roots, np.append(sets, 0)[None], trees.depth), votes
