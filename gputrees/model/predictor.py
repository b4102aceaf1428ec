"""Lays fitted trees out for the kernels."""

from typing import NamedTuple

import numpy as np

from gputrees.data.edges import MODEL_CODES, SORT_KEYS
from gputrees.model.ranks import Ranked, rank_thresholds
from gputrees.model.routing import BY_KEY, BY_SET, MISSING_RIGHT, pack_link, routing_for
from gputrees.model.trees import UNSIGNED_LEAF, Trees, starts_of
from gputrees.model.votes import lay_out_votes
from gputrees.numerics.elementary import LAST_KEY, order_key
from gputrees_backends import layout
from gputrees_backends.devices import host_backend
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, unsigned_at
from gputrees_backends.protocol import Backend, Encoder, HostArray, Routing, Walk

MOST_SET_WORDS = 1 << 24  # beyond which spelling the sets out in bits costs more than it saves
# Large trees gain less from short codes, so their thresholds are ranked only if few are distinct.
MOST_SMALL_NODES = 1024  # in an average tree
NODES_PER_SLOT = 16
MOST_SLOTS = 1 << 18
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
    """Codes are short where that is possible: a feature's edges are its splits' distinct thresholds."""
    by_set = np.flatnonzero(np.isnan(trees.threshold)) if len(trees.set_sizes) else np.empty(0, np.intp)
    set_words = category_counts[trees.feature[by_set]] // 64 + 1
    if set_words.sum() <= MOST_SET_WORDS:
        host, nodes = host_backend(n_jobs), len(trees.feature)
        slots = nodes if nodes <= MOST_SMALL_NODES * len(trees) else min(nodes // NODES_PER_SLOT, MOST_SLOTS)
        if ranked := rank_thresholds(host, steps := _steps(host, trees), slots):
            starts = starts_of(set_words)
            sets, codes = np.zeros(starts[-1], np.int64), trees.set_codes.astype(np.int64)
            np.bitwise_or.at(sets, np.repeat(starts[:-1], trees.set_sizes) + (codes >> 6), 1 << (codes & 63))
            steps[by_set, 0] = starts[:-1]
            columns, edges = _binned_columns(ranked, trees.feature[by_set], category_counts)
            code_type = np.min_scalar_type(columns[:, layout.BIN_COUNT].max() - 1).name
            walking = routing_for(len(sets) > 0), *_walk(host, trees, steps, sets)
            return Predictor(MODEL_CODES, columns, edges, code_type, *walking)
    return prepare_keyed(trees, category_counts, n_jobs)


def prepare_keyed(trees: Trees, category_counts: HostArray, n_jobs: int | None) -> Predictor:
    """A number's code is its order key, and a set is a list."""
    starts = starts_of(trees.set_sizes)[:-1]
    sets = np.insert(trees.set_codes.astype(np.int64), starts, trees.set_sizes)
    columns = _columns(category_counts > 0, category_counts, 0)
    host = host_backend(n_jobs)
    walk, votes = _walk(host, trees, _steps(host, trees), sets)
    if len(starts):
        walk.steps[np.isnan(trees.threshold), 0] = starts + np.arange(len(starts))
    return Predictor(SORT_KEYS, columns, np.zeros(1), "int64", BY_KEY, walk, votes)


def _binned_columns(ranked: Ranked, by_set: HostArray, category_counts: HostArray) -> tuple[HostArray, HostArray]:
    features, thresholds, ranks = ranked
    # No value lies above an infinite threshold, so that needs no edge.
    edge_counts = np.bincount(features[thresholds < np.inf], minlength=len(category_counts))
    is_categorical, is_used = np.zeros((2, len(category_counts)), bool)
    is_categorical[by_set] = is_used[by_set] = is_used[features] = is_used[0] = True  # a leaf reads the first
    columns = _columns(is_categorical, category_counts, edge_counts)
    columns[~is_used, layout.BIN_COUNT] = layout.UNUSED
    columns[:, layout.FIRST_EDGE] = starts_of(edge_counts + 1)[:-1]
    edges = np.zeros(edge_counts.sum() + len(edge_counts))
    edges[columns[features, layout.FIRST_EDGE] + ranks] = thresholds
    return columns, edges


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


def _steps(host: Backend, trees: Trees) -> HostArray:
    """Their bounds are order keys."""
    steps = np.empty((len(trees.feature), 2), np.int64)
    columns = host.untyped(trees.feature), trees.threshold, host.untyped(trees.missing_go_to_left)
    host.each(write_steps, len(trees), starts_of(trees.node_counts), *columns, steps, cost=3 * len(steps) // len(trees))
    return steps


def _walk(host: Backend, trees: Trees, steps: HostArray, sets: HostArray) -> tuple[Walk, HostArray]:
    values, votes = lay_out_votes(host, trees) if len(trees.votes) else (trees.value, NO_VOTES)
    return Walk(steps, values, trees.roots, np.append(sets, 0)[None], trees.depth), votes
