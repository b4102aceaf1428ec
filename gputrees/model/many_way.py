"""A fitted tree whose splits may have any number of children, and its predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gputrees.data.binning import keyed_blocks
from gputrees.data.codes import Reader, code_in
from gputrees.data.edges import MISSING_KEY
from gputrees.data.tables import Table
from gputrees.model.trees import LEAF, starts_of
from gputrees.numerics.elementary import from_order_key
from gputrees_backends.formulas import Floats, FloatTable, Ints
from gputrees_backends.protocol import Array, Backend, HostArray


@dataclass(frozen=True, eq=False)
class ManyWayTree:
    """Flat host arrays. Nodes are numbered level after level, so a split's children are together."""

    feature: HostArray  # LEAF for a leaf
    n_children: HostArray  # a split among very many categories has none for those that its cases lack
    upper: HostArray  # the highest number that the node takes from its parent, or its category's code
    weight: HostArray  # of its training cases; zero for a leaf that none reached
    gain: HostArray  # of its split, in bits for each case, when that was chosen
    # For each node, the classes that its cases have, and their shares.
    vote_counts: HostArray
    vote_slots: HostArray
    votes: HostArray

    @cached_property
    def first_child(self) -> HostArray:
        return 1 + starts_of(self.n_children)[:-1]

    @cached_property
    def parent(self) -> HostArray:
        """LEAF for the root."""
        return np.repeat(np.arange(LEAF, len(self.feature)), np.append(1, self.n_children))

    @cached_property
    def depth(self) -> int:
        node, depth = len(self.feature) - 1, 0
        while node > 0:
            node, depth = int(self.parent[node]), depth + 1
        return depth


class Nodes(NamedTuple):
    """A tree as formulas take it."""

    feature: Ints
    categorical: Ints  # for each feature
    first_child: Ints  # and one more, where the last node's would end
    parent: Ints
    upper: Floats
    share: Floats  # of its parent's weight
    first_vote: Ints
    vote_slots: Ints
    votes: Floats


def lay_out(tree: ManyWayTree, category_counts: HostArray) -> tuple[HostArray, ...]:
    """Return the fields of `Nodes`."""
    share = tree.weight / np.where(tree.weight > 0, tree.weight[np.maximum(tree.parent, 0)], 1.0)
    links = tree.feature.astype(np.int64), category_counts, 1 + starts_of(tree.n_children), tree.parent
    return *links, tree.upper, share, starts_of(tree.vote_counts), tree.vote_slots.astype(np.int64), tree.votes


def _is_missing(nodes: Nodes, node: int, table: Reader, row: int) -> bool:
    feature = nodes.feature[node]
    return code_in(table, row, feature) == (MISSING_KEY if nodes.categorical[feature] == 0 else 0)


def child_for(upper: Floats, child: int, count: int, is_categorical: bool, key: int) -> int:
    """Return the one of `count` children, from `child` on, that takes a value; LEAF if there is none."""
    value = float(key) if is_categorical else from_order_key(key)
    while count > 1:
        half = count >> 1
        child += half if upper[child + half - 1] < value else 0
        count -= half
    return LEAF if is_categorical and upper[child] != value else child


def _add_votes(nodes: Nodes, node: int, fraction: float, shares: FloatTable, row: int) -> None:
    """A leaf that no case reached answers as its parent."""
    voter = node if nodes.first_vote[node] < nodes.first_vote[node + 1] else nodes.parent[node]
    for at in range(nodes.first_vote[voter], nodes.first_vote[voter + 1]):
        shares[row, nodes.vote_slots[at]] += fraction * nodes.votes[at]


def share_row(row: int, nodes: Nodes, table: Reader, shares_missing: bool, shares: FloatTable) -> None:
    """Visit, from left to right, each leaf that a part of the row reaches."""
    node = 0
    first_fork = -1
    while node >= 0:
        while nodes.feature[node] != LEAF:
            feature = nodes.feature[node]
            child = nodes.first_child[node]
            if _is_missing(nodes, node, table, row):
                child = child if shares_missing else LEAF
                first_fork = node if first_fork < 0 else first_fork
            else:
                count = nodes.first_child[node + 1] - child
                child = child_for(
                    nodes.upper, child, count, nodes.categorical[feature] != 0, code_in(table, row, feature)
                )
            if child == LEAF:
                break
            node = child
        # With no stack, the way back up gives both the leaf's fraction and the next branch to take.
        fraction = 1.0
        following = -1
        above = node
        while first_fork >= 0 and above > first_fork:
            parent = nodes.parent[above]
            if _is_missing(nodes, parent, table, row):
                fraction *= nodes.share[above]
                following = above + 1 if following < 0 and above + 1 < nodes.first_child[parent + 1] else following
            above = parent
        _add_votes(nodes, node, fraction, shares, row)
        node = following


def class_shares(
    backend: Backend, fields: tuple[HostArray, ...], table: Table, class_count: int, shares_missing: bool
) -> Array:
    """Return (rows, classes) probabilities. `fields` are from `lay_out`."""
    xp, nodes = backend.xp, Nodes(*map(backend.receive, fields))
    shares = xp.zeros((table.row_count, class_count), dtype=xp.float64, device=backend.device)
    for rows, keys in keyed_blocks(backend, table, fields[1]):
        given = nodes, Reader.of(backend, keys), shares_missing, shares[rows, :]
        backend.each(share_row, keys.shape[1], *given, cost=100)
    return shares
