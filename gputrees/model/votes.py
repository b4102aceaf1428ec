"""How a leaf that predicts several numbers is reached through the one float that a walk carries: its *ballot*.

A ballot of -1 - slot is one whole vote for that slot, as from a pure leaf. Any other is the place of the leaf's first
(slot, vote) pair in a table, and the last of its pairs has -1 - slot.
"""

import numpy as np

from gputrees.model.trees import LEAF, Trees, starts_of
from gputrees_backends.formulas import Floats, FloatTable, past
from gputrees_backends.protocol import HostArray


def lay_out_votes(trees: Trees) -> tuple[HostArray, HostArray]:
    """Return each node's ballot, and the flat table of pairs."""
    starts = starts_of(trees.vote_counts)
    pairs = np.column_stack([trees.vote_slots, trees.votes])
    pairs[starts[1:] - 1, 0] = -1 - pairs[starts[1:] - 1, 0]
    ballots = np.zeros(len(trees.feature))
    is_whole = (trees.vote_counts == 1) & (trees.votes[starts[:-1]] == 1.0)
    ballots[trees.feature == LEAF] = np.where(is_whole, pairs[starts[:-1], 0], starts[:-1])
    return ballots, pairs.ravel()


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
