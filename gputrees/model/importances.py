"""How much a model's splits rely on each feature."""

import numpy as np

from gputrees.model.trees import LEAF, LEAST_GAIN, Trees
from gputrees_backends.protocol import HostArray

KINDS = ("impurity", "weight", "gain", "cover")


def importances(trees: Trees, feature_count: int, kind: str, tree_weights: HostArray | None) -> HostArray:
    """With `tree_weights`, a tree counts by its weight towards "impurity", whatever its total gain."""
    is_split = trees.feature != LEAF
    features, gains = trees.feature[is_split], np.where(trees.gain > LEAST_GAIN, trees.gain, 0.0)
    splits = np.bincount(features, minlength=feature_count).astype(np.float64)
    if kind == "weight":
        return splits
    if kind == "impurity" and tree_weights is not None:
        totals = np.add.reduceat(gains, trees.roots)
        gains *= np.repeat(tree_weights / np.where(totals > 0, totals, 1.0), trees.node_counts)
    sums = np.bincount(features, (trees.weight if kind == "cover" else gains)[is_split], feature_count)
    result: HostArray = sums / ((sums.sum() or 1.0) if kind == "impurity" else np.maximum(splits, 1))
    return result
