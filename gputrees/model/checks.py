"""Verifies all that the kernels take on trust in trees that come from outside."""

import numpy as np

from gputrees.model.trees import LEAF, NODE_ARRAYS, UNSIGNED_LEAF, Trees, starts_of
from gputrees_backends.devices import host_backend
from gputrees_backends.formulas import Ints, Unsigned, unsigned_at
from gputrees_backends.protocol import HostArray

MOST_NODES = 2**31 - 1  # a link holds a child's place in 31 bits


class ModelFileError(ValueError):
    """A saved model is damaged, too large, from a later release, or no model at all."""

    __module__ = "gputrees"


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ModelFileError(fault)


def all_within(values: HostArray, least: float, most: float) -> bool:
    """NaN is within nothing."""
    return not values.size or bool(least <= values.min() and values.max() <= most)


def measure_depth(tree: int, starts: Ints, features: Unsigned, depths: Ints) -> None:
    """Write -1 unless each node but the root is the child of an earlier one, and each child is there."""
    promised = starts[tree] + 1  # where the children of the splits so far end
    level_end = promised
    depth = 0
    node = starts[tree]
    while node < min(promised, starts[tree + 1]):
        if node == level_end:
            depth += 1
            level_end = promised
        promised += 2 * int(unsigned_at(features, node, 4) != UNSIGNED_LEAF)
        node += 1
    depths[tree] = depth if promised == starts[tree + 1] else -1


def check_trees(trees: Trees, category_counts: HostArray, slots: int, votes_for_all: bool) -> None:
    """`slots` is 0 if the leaves do not vote. Otherwise each votes for some of them, or for all."""
    _check_shapes(trees)
    require(all_within(trees.feature, LEAF, len(category_counts) - 1), "A split is on a column that the model lacks.")
    require(np.isfinite(trees.value).all() and np.isfinite(trees.votes).all(), "A node's value is not finite.")
    by_set = np.isnan(trees.threshold)
    is_categorical = np.append(category_counts > 0, False)  # the last is for LEAF
    require(np.array_equal(by_set, is_categorical[trees.feature]), "A split does not suit the kind of its column.")
    most_codes = category_counts[trees.feature[by_set]]
    last_codes = check_lists(trees.set_sizes, trees.set_codes, len(most_codes), "sets of categories")
    require((last_codes <= most_codes).all(), "A split lists a category that its column lacks.")
    leaf_count = (len(trees.feature) + len(trees)) // 2
    check_lists(trees.vote_counts, trees.vote_slots, leaf_count if slots else 0, "leaves' votes")
    require(len(trees.votes) == len(trees.vote_slots), "The votes and their slots differ in number.")
    require(all_within(trees.vote_slots, 0, slots - 1), "A leaf votes for a class or output that the model lacks.")
    require(not votes_for_all or len(trees.votes) == slots * leaf_count, "A leaf does not predict every output.")


def _check_shapes(trees: Trees) -> None:
    count = len(trees.feature)
    require(count <= MOST_NODES, f"The trees have {count} nodes, over the limit of {MOST_NODES}.")
    require(all(len(getattr(trees, name)) == count for name in NODE_ARRAYS), "The nodes' arrays differ in length.")
    require(len(trees) and _add_up_to(trees.node_counts, count), "The trees' sizes do not add up to their nodes.")
    host, depths = host_backend(1), np.empty(len(trees), np.int64)
    host.each(measure_depth, len(trees), starts_of(trees.node_counts), host.untyped(trees.feature), depths)
    require(depths.min() >= 0, "The nodes of a tree do not form a tree.")
    require(depths.max() <= trees.depth <= MOST_NODES, "A tree is not of the depth that is stated.")


def _add_up_to(sizes: HostArray, total: int) -> bool:
    # Summed as floats, which cannot wrap round.
    return all_within(sizes, 1, total) and bool(sizes.sum(dtype=np.float64) == total)


def check_lists(sizes: HostArray, items: HostArray, count: int, what: str) -> HostArray:
    """There must be `count` lists, each ascending and none empty. Return their last items."""
    require(len(sizes) == count and _add_up_to(sizes, len(items)), f"The {what} are not of the sizes that are stated.")
    lasts, rises = np.cumsum(sizes) - 1, items[1:] > items[:-1]
    rises[lasts[:-1]] = True
    require(rises.all(), f"The {what} are not in ascending order.")
    last_items: HostArray = items[lasts]
    return last_items
