"""How a leaf that predicts several numbers is reached through the one float that a walk carries: its *ballot*.

A ballot of -1 - slot is one whole vote for that slot, as from a pure leaf. Any other is the place of the leaf's first
(slot, vote) pair in a table, and the last of its pairs has -1 - slot.
"""

from dataclasses import replace

import numpy as np

from gputrees.model.trees import UNSIGNED_LEAF, Trees, starts_of
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, Unsigned, past, unsigned_at
from gputrees_backends.protocol import Backend, HostArray


def write_ballots(
    tree: int,
    starts: IntTable,
    features: Unsigned,
    counts: Ints,
    slots: Unsigned,
    votes: Floats,
    ballots: Floats,
    pairs: Floats,
) -> None:
    """A row of `starts` has a tree's first node, leaf and vote."""
    leaf = starts[tree, 1]
    first = starts[tree, 2]
    for node in range(starts[tree, 0], starts[tree + 1, 0]):
        # A split gets the ballot of the next leaf, which nothing reads.
        is_whole = (counts[leaf] == 1) & (votes[first] == 1.0)
        ballots[node] = float(-1 - unsigned_at(slots, first, 4) if is_whole else first)
        is_leaf = int(unsigned_at(features, node, 4) == UNSIGNED_LEAF)
        if not is_whole and is_leaf == 1:
            for at in range(first, first + counts[leaf]):
                slot = unsigned_at(slots, at, 4)
                pairs[2 * at] = float(slot if at + 1 < first + counts[leaf] else -1 - slot)
                pairs[2 * at + 1] = votes[at]
        first += counts[leaf] * is_leaf
        leaf += is_leaf


def lay_out_votes(host: Backend, trees: Trees) -> tuple[HostArray, HostArray]:
    """Return each node's ballot, and the flat table of pairs."""
    leaves = starts_of((trees.node_counts + 1) // 2)
    firsts = starts_of(np.add.reduceat(trees.vote_counts, leaves[:-1]))
    starts = np.column_stack([starts_of(trees.node_counts), leaves, firsts])
    ballots, pairs = np.empty(len(trees.feature)), np.zeros(2 * len(trees.votes))
    columns = host.untyped(trees.feature), trees.vote_counts, host.untyped(trees.vote_slots), trees.votes
    host.each(write_ballots, len(trees), starts, *columns, ballots, pairs, cost=3 * len(ballots) // len(trees))
    return ballots, pairs


def likeliest_only(trees: Trees, weights: HostArray) -> Trees:
    """Return trees in which each leaf gives its tree's weight to the first of its likeliest classes."""
    leaves = np.repeat(np.arange(len(trees.vote_counts)), trees.vote_counts)
    best = np.lexsort((-trees.votes, leaves))[starts_of(trees.vote_counts)[:-1]]
    votes = np.repeat(weights, (trees.node_counts + 1) // 2)
    return replace(trees, vote_counts=np.ones_like(trees.vote_counts), vote_slots=trees.vote_slots[best], votes=votes)


def cast_ballot(ballot: float, votes: Floats, totals: Floats) -> None:
    if ballot < 0.0:
        totals[-1 - int(ballot)] += 1.0
        return
    pair = past(votes, 2 * int(ballot))
    while pair[0] >= 0.0:
        totals[int(pair[0])] += pair[1]
        pair = past(pair, 2)
    totals[-1 - int(pair[0])] += pair[1]


def add_votes(row: int, ballots: FloatTable, tree_count: int, votes: Floats, totals: FloatTable) -> None:
    for tree in range(tree_count):
        cast_ballot(ballots[tree, row], votes, past(totals[row], 0))
