"""A fitted tree's shape, as scikit-learn presents it."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from gputrees.model.trees import LEAF, Trees, starts_of
from gputrees_backends.protocol import HostArray

UNDEFINED = -2


def level_starts(tree: Trees) -> list[int]:
    """Return where each level starts, and the last ends."""
    splits_before, starts = starts_of(tree.feature != LEAF), [0, 1]
    while starts[-1] < len(tree.feature):
        starts.append(1 + 2 * int(splits_before[starts[-1]]))
    return starts


def paths_to(trees: Trees, leaves: HostArray) -> Any:
    """Return a sparse (rows, nodes) matrix of the nodes above each of (trees, rows) leaves, and those leaves."""
    left_child = trees.left_child
    splits, parents = np.flatnonzero(left_child != LEAF), np.full(len(left_child), LEAF)
    parents[left_child[splits]] = parents[left_child[splits] + 1] = splits
    rows, nodes = [np.tile(np.arange(leaves.shape[1]), len(trees))], [(leaves + trees.roots[:, None]).ravel()]
    while len(nodes[-1]):
        above = parents[nodes[-1]]
        rows.append(rows[-1][above != LEAF])
        nodes.append(above[above != LEAF])
    places = np.concatenate(rows), np.concatenate(nodes)
    return sparse.csr_matrix((np.ones(len(places[0]), np.intp), places), shape=(leaves.shape[1], len(parents)))


class TreeView:
    """One tree under the names of scikit-learn's `tree_`, with its nodes numbered level by level.

    A split by categories has a NaN threshold, and `left_categories[node]` lists the codes that go left.
    """

    def __init__(self, tree: Trees, feature_count: int, sizes: list[int]) -> None:
        is_leaf, levels = tree.feature == LEAF, level_starts(tree)
        self.node_count, self.n_leaves, self.max_depth = len(is_leaf), int(is_leaf.sum()), len(levels) - 2
        self.n_features, self.n_outputs, self.n_classes = feature_count, len(sizes), np.array(sizes)
        self.children_left = tree.left_child
        self.children_right = np.where(is_leaf, LEAF, self.children_left + 1)
        self.feature = np.where(is_leaf, UNDEFINED, tree.feature).astype(np.intp)
        self.threshold = np.where(is_leaf, UNDEFINED, tree.threshold)
        self.missing_go_to_left, self.impurity = tree.missing_go_to_left, tree.impurity
        self.n_node_samples, self.weighted_n_node_samples = tree.count, tree.weight
        sets = np.split(tree.set_codes, np.cumsum(tree.set_sizes))
        self.left_categories = dict(zip(np.flatnonzero(np.isnan(tree.threshold)).tolist(), sets, strict=False))
        self.value = self._values_from_votes(tree, sizes, levels) if len(tree.votes) else tree.value[:, None, None]
        self.max_n_classes = max(sizes)
        for name, array in vars(self).items():
            if isinstance(array, np.ndarray):  # an edit would not reach the model, or only in part
                vars(self)[name] = array = array.view()
                array.flags.writeable = False

    def _values_from_votes(self, tree: Trees, sizes: list[int], levels: list[int]) -> HostArray:
        value = np.zeros((self.node_count, len(sizes), max(sizes)))
        leaves = np.repeat(np.flatnonzero(tree.feature == LEAF), tree.vote_counts)
        outputs = np.repeat(np.arange(len(sizes)), sizes)[tree.vote_slots]
        value[leaves, outputs, tree.vote_slots - starts_of(np.array(sizes))[outputs]] = tree.votes
        for start, stop in reversed(list(pairwise(levels))):
            splits = start + np.flatnonzero(tree.feature[start:stop] != LEAF)
            for children in (self.children_left[splits], self.children_right[splits]):
                value[splits] += value[children] * (tree.weight[children] / tree.weight[splits])[:, None, None]
        return value
