"""How much a model's splits rely on each feature."""

import numpy as np

from gputrees.model.trees import LEAF, LEAST_GAIN, Trees
from gputrees_backends.protocol import HostArray

KINDS = ("impurity", "weight", "gain", "cover")


def importances(trees: Trees, feature_count: int, kind: str, tree_weights: HostArray | None) -> HostArray:
    """With `tree_weights`, a tree counts by its weight towards "impurity", whatever its total gain."""
    gains = trees.gain * (trees.gain > LEAST_GAIN)
    if kind == "impurity" and tree_weights is not None:
        totals = np.add.reduceat(gains, trees.roots)
        gains *= np.repeat(tree_weights / np.where(totals > 0, totals, 1.0), trees.node_counts)
    return split_importances(trees.feature, gains, trees.weight, feature_count, kind)


def split_importances(
    feature: HostArray, gain: HostArray, weight: HostArray, feature_count: int, kind: str
) -> HostArray:
    """The arrays have an element for each node."""
    places = np.subtract(feature, LEAF, dtype=np.intp)  # leaves get a place of their own, which costs less than a mask
    sums = np.bincount(places, {"weight": None, "cover": weight}.get(kind, gain), feature_count + 1)[1:]
    if kind == "weight":
        return sums.astype(np.float64)
    if kind == "impurity":
        return np.asarray(sums / (sums.sum() or 1.0))
    return np.asarray(sums / np.maximum(np.bincount(places, minlength=feature_count + 1)[1:], 1))
