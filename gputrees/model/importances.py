"""How much a model's splits rely on each feature."""

import numpy as np

from gputrees.model.trees import LEAF, LEAST_GAIN, Trees
from gputrees_backends.protocol import HostArray

KINDS = ("impurity", "weight", "gain", "cover")


def importances(trees: Trees, feature_count: int, kind: str, tree_weights: HostArray | None) -> HostArray:
    """With `tree_weights`, a tree counts by its weight towards "impurity", whatever its total gain."""
    gains = np.where(trees.gain > LEAST_GAIN, trees.gain, 0.0)
    if kind == "impurity" and tree_weights is not None:
        totals = np.add.reduceat(gains, trees.roots)
        gains *= np.repeat(tree_weights / np.where(totals > 0, totals, 1.0), trees.node_counts)
    return split_importances(trees.feature, gains, trees.weight, feature_count, kind)


def split_importances(
    feature: HostArray, gain: HostArray, weight: HostArray, feature_count: int, kind: str
) -> HostArray:
    """The arrays have an element for each node."""
    is_split = feature != LEAF
    splits = np.bincount(feature[is_split], minlength=feature_count).astype(np.float64)
    if kind == "weight":
        return splits
    sums = np.bincount(feature[is_split], (weight if kind == "cover" else gain)[is_split], feature_count)
    result: HostArray = sums / ((sums.sum() or 1.0) if kind == "impurity" else np.maximum(splits, 1))
    return result
