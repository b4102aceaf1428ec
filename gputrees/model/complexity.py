"""The sequence of subtrees that cost-complexity pruning passes through."""

import heapq

import numpy as np

from gputrees.model.trees import LEAF, Trees
from gputrees_backends.protocol import HostArray

# Costs within this factor are equal, so that an alpha read from the path prunes its link in spite of rounding.
TIE = 1.0 + 1e-9


def pruning_path(tree: Trees) -> tuple[HostArray, HostArray]:
    """Return the alpha at which each weakest link goes, after a zero, and the leaves' total impurity from then on."""
    gains, left_child = (tree.gain / tree.weight[0]).tolist(), tree.left_child.tolist()
    # For each subtree, a heap of the links that would go, last first: (-alpha, gain, splits).
    links: dict[int, list[tuple[float, float, int]]] = {}
    for node in np.flatnonzero(tree.feature != LEAF)[::-1].tolist():
        fewer, heap = sorted((links.pop(left_child[node] + side, []) for side in range(2)), key=len)
        for link in fewer:
            heapq.heappush(heap, link)
        gain, splits = gains[node], 1
        # A link that would outlast this node goes with it.
        while heap and -heap[0][0] * TIE >= gain / splits:
            _, more_gain, more_splits = heapq.heappop(heap)
            gain, splits = gain + more_gain, splits + more_splits
        heapq.heappush(heap, (-gain / splits, gain, splits))
        links[node] = heap
    path = np.array([(0.0, 0.0, 0), *sorted(links.get(0, []), reverse=True)])
    unpruned = (tree.impurity * tree.weight)[tree.feature == LEAF].sum() / tree.weight[0]
    return np.abs(path[:, 0]), unpruned + np.cumsum(path[:, 1])
