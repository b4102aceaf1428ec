"""Lays fitted trees out for the kernels."""

from typing import NamedTuple

import numpy as np

from gputrees.data.edges import BIN_CODES, SORT_KEYS
from gputrees.model.routing import BY_KEY, BY_SET, LEAF_BOUND, MISSING_RIGHT, pack_link, routing_for
from gputrees.model.trees import LEAF, UNSIGNED_LEAF, Trees, starts_of
from gputrees.model.votes import lay_out_votes
from gputrees.numerics.elementary import LAST_KEY, order_key
from gputrees_backends import layout
from gputrees_backends.devices import host_backend
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, unsigned_at
from gputrees_backends.protocol import Encoder, HostArray, Routing, Walk

# Beyond these, ranking the thresholds or spelling the sets out in bits costs more than it saves.
MOST_RANKED_NODES = 1024  # in an average tree
MOST_SET_WORDS = 1 << 24
NO_VOTES = np.zeros(1)


class Predictor(NamedTuple):
    """On the host."""

    encoder: Encoder
    columns: HostArray
    edges: HostArray
    code_type: str
    routing: Routing
    walk: Walk  # its values are ballots, if the leaves vote
    votes: HostArray

    @property
    def has_votes(self) -> bool:
        return len(self.votes) > 1


def prepare(trees: Trees, category_counts: HostArray, n_jobs: int | None) -> Predictor:
    if len(trees.feature) <= MOST_RANKED_NODES * len(trees):
        set_words = category_counts[trees.feature[np.isnan(trees.threshold)]] // 64 + 1
        if set_words.sum() <= MOST_SET_WORDS:
            return _prepare_ranked(trees, category_counts, set_words, n_jobs)
    return prepare_keyed(trees, category_counts, n_jobs)


def prepare_keyed(trees: Trees, category_counts: HostArray, n_jobs: int | None) -> Predictor:
    """A number's code is its order key, and a set is a list."""
    starts = starts_of(trees.set_sizes)[:-1]
    sets = np.insert(trees.set_codes.astype(np.int64), starts, trees.set_sizes)
    columns = _columns(category_counts > 0, category_counts, 0)
    walk, votes = _walk(trees, sets, n_jobs)
    if len(starts):
        walk.steps[np.isnan(trees.threshold), 0] = starts + np.arange(len(starts))
    return Predictor(SORT_KEYS, columns, np.zeros(1), "int64", BY_KEY, walk, votes)


def _prepare_ranked(trees: Trees, category_counts: HostArray, set_words: HostArray, n_jobs: int | None) -> Predictor:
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
    columns = _columns(np.isin(np.arange(len(edge_counts)), trees.feature[by_set]), category_counts, edge_counts)
    columns[:, layout.FIRST_EDGE] = starts_of(edge_counts + 1)[:-1]
    edges = np.zeros(edge_counts.sum() + len(edge_counts))
    edges[columns[features, layout.FIRST_EDGE] + ranks] = thresholds

    starts = starts_of(set_words)
    sets, codes = np.zeros(starts[-1], np.int64), trees.set_codes.astype(np.int64)
    np.bitwise_or.at(sets, np.repeat(starts[:-1], trees.set_sizes) + (codes >> 6), 1 << (codes & 63))
    walk, votes = _walk(trees, sets, n_jobs)
    bounds = walk.steps[:, 0]
    bounds[:] = LEAF_BOUND
    bounds[numeric], bounds[by_set] = ranks + 1, starts[:-1]
    code_type = np.min_scalar_type(columns[:, layout.BIN_COUNT].max() - 1).name
    return Predictor(BIN_CODES, columns, edges, code_type, routing_for(len(sets) > 0), walk, votes)


def _columns(categorical: HostArray, category_counts: HostArray, edge_counts: HostArray | int) -> HostArray:
    columns = np.zeros((len(categorical), layout.COLUMN_FIELDS), np.int64)
    columns[:, layout.CATEGORICAL] = categorical
    columns[:, layout.BIN_COUNT] = np.where(categorical, category_counts + 1, edge_counts + 2)
    return columns


def write_steps(
    tree: int, starts: Ints, features: Unsigned, thresholds: Floats, missing_left: Unsigned, steps: IntTable
) -> None:
    child = starts[tree] + 1
    for node in range(starts[tree], starts[tree + 1]):
        feature = unsigned_at(features, node, 4)
        threshold = thresholds[node]
        flags = (1 - unsigned_at(missing_left, node, 1)) * MISSING_RIGHT if threshold == threshold else BY_SET
        leaf = -int(feature == UNSIGNED_LEAF)  # a mask, since a branch here would be a guess
        steps[node, 0] = LAST_KEY & leaf | order_key(threshold) & -1 - leaf
        steps[node, 1] = pack_link(node, 0, 0) & leaf | pack_link(child, feature, flags) & -1 - leaf
        child += 2 + 2 * leaf


def _walk(trees: Trees, sets: HostArray, n_jobs: int | None) -> tuple[Walk, HostArray]:
    """Its bounds are order keys."""
    host, steps = host_backend(n_jobs), np.empty((len(trees.feature), 2), np.int64)
    columns = host.untyped(trees.feature), trees.threshold, host.untyped(trees.missing_go_to_left)
    host.each(write_steps, len(trees), starts_of(trees.node_counts), *columns, steps, cost=3 * len(steps) // len(trees))
    values, votes = lay_out_votes(host, trees) if len(trees.votes) else (trees.value, NO_VOTES)
    return Walk(steps, values, trees.roots, np.append(sets, 0)[None], trees.depth), votes
