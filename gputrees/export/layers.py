"""Trees as ONNX's TreeEnsemble lists them: splits apart from leaves, and one score for each leaf.

A tree whose leaves have several votes becomes *layers*. Layer k gives each leaf's k-th vote, and keeps only the
branches that have one, so a few mixed leaves in a large tree cost little.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gputrees.model.trees import LEAF, Trees, starts_of
from gputrees_backends.protocol import HostArray

AT_MOST, MEMBER = 0, 6  # ONNX's kinds of split
MOST_BYTES = 2**31 - 1  # of any protobuf message
# onnxruntime sets a tree up by recursion, and deeper ones may overflow its stack.
MOST_DEPTH = 5_000
# Unused. With them, a root's leaf never has its sibling's number, which some onnxruntimes take for a tree of one leaf.
SPARE_LEAVES = 2


def tree_attributes(trees: Trees, score_count: int, twins: HostArray, other_bytes: int) -> dict[str, HostArray]:
    """Return the operator's arrays, by name. The rest of the graph takes `other_bytes`.

    onnxruntime merges successive splits on one column's categories if their leaves weigh the same, even for different
    scores. So on every other level, such a split reads a copy of its column, which `twins` gives.
    """
    if trees.depth > MOST_DEPTH:
        raise ValueError(f"A tree is {trees.depth} deep, over the limit of {MOST_DEPTH} for ONNX. Set max_depth.")
    require_room = partial(_require_room, other_bytes, int(twins.max()), score_count)
    require_room((len(trees.feature) - len(trees)) // 2, len(trees), len(trees.set_codes))  # before any work
    trees, left = trees if len(trees.votes) else _with_votes(trees, score_count), trees.left_child
    needs, by_set = _layers_needed(trees, left), np.isnan(trees.threshold)
    require_room(needs[left != LEAF].sum(), needs[trees.roots].sum(), needs[by_set] @ (trees.set_sizes + 1))
    features = np.maximum(trees.feature, 0)
    for splits in _levels(trees, left)[1::2] if by_set.any() else ():
        features[splits] = twins[features[splits]]
    return _listed(trees, left, needs, features)


def _with_votes(trees: Trees, score_count: int) -> Trees:
    slots = np.repeat(np.arange(len(trees)) % score_count, (trees.node_counts + 1) // 2)
    return replace(trees, vote_counts=np.ones_like(slots), vote_slots=slots, votes=trees.value[trees.feature == LEAF])


def _listed(trees: Trees, left: HostArray, needs: HostArray, features: HostArray) -> dict[str, HostArray]:
    is_leaf, by_set = left == LEAF, np.isnan(trees.threshold)
    nodes, layers, is_root = map(np.concatenate, zip(*_layers(trees, left, needs), strict=True))
    has_more = needs[nodes] > layers
    is_split = has_more & ~is_leaf[nodes]
    # A tree of one leaf is a split between it and a copy: onnxruntime 1.28 misreads one whose branches meet.
    is_listed = is_split | is_root
    numbers = np.where(is_split, starts_of(is_listed)[:-1], starts_of(~is_split)[:-1] + SPARE_LEAVES)
    places = np.flatnonzero(is_listed)
    listed, splits = nodes[places], is_split[places]
    lefts = np.where(splits, 2 * starts_of(splits)[:-1] + np.cumsum(is_root[places]), places)
    rights, roots = lefts + splits, np.flatnonzero(is_root[places])
    # A branch that has no more votes ends in a leaf of zero, which is put after the real votes.
    first_votes = starts_of(trees.vote_counts)[starts_of(is_leaf)[nodes[~is_split]]]
    votes = np.where(has_more[~is_split], first_votes + layers[~is_split], len(trees.votes))
    votes = np.append(np.full(SPARE_LEAVES, len(trees.votes)), votes)
    false_numbers, alone = numbers[rights], np.flatnonzero(~splits)
    votes, false_numbers[alone] = np.append(votes, votes[false_numbers[alone]]), len(votes) + np.arange(len(alone))
    attributes = {
        "tree_roots": roots[np.argsort(listed[roots], kind="stable")],  # so that trees add up in our order
        "nodes_featureids": features[listed],
        "nodes_modes": np.where(by_set[listed], MEMBER, AT_MOST).astype(np.uint8),
        "nodes_splits": np.where(splits & ~by_set[listed], trees.threshold[listed], 0.0),
        "nodes_missing_value_tracks_true": trees.missing_go_to_left[listed],
        "nodes_truenodeids": numbers[lefts],
        "nodes_trueleafs": ~is_split[lefts],
        "nodes_falsenodeids": false_numbers,
        "nodes_falseleafs": ~is_split[rights],
        "leaf_targetids": np.append(trees.vote_slots, 0)[votes],
        "leaf_weights": np.append(trees.votes, 0.0)[votes],
    }
    sets = starts_of(by_set)[listed[by_set[listed]]]
    return attributes | ({"membership_values": _members(trees, sets)} if len(sets) else {})


def _require_room(other_bytes: int, columns: int, scores: int, splits: int, roots: int, members: int) -> None:
    split_bytes = 15 + _integer_bytes(columns) + 2 * _integer_bytes(splits + 2 * roots)
    leaf_bytes = 8 + _integer_bytes(scores)
    size = other_bytes + splits * (split_bytes + leaf_bytes) + roots * (split_bytes + 3 * leaf_bytes) + 8 * members
    if size > MOST_BYTES:
        raise ValueError(
            f"The model would take {size / 2**30:.1f} GB or more, over ONNX's limit of 2 GB. "
            "Fit fewer or smaller trees, or use to_treelite."
        )


def _integer_bytes(most: int) -> int:
    """A tag, and seven bits to a byte."""
    return 2 + int(most).bit_length() // 7


def _levels(trees: Trees, left: HostArray) -> list[HostArray]:
    """Return the splits at each depth."""
    levels, level = [], trees.roots
    while len(splits := level[left[level] != LEAF]):
        levels.append(splits)
        level = (left[splits, None] + [0, 1]).ravel()
    return levels


def _layers_needed(trees: Trees, left: HostArray) -> HostArray:
    """Return for each node the most votes of any leaf at or below it."""
    needs = np.ones(len(left), np.int64)
    if trees.vote_counts.max() > 1:
        needs[left == LEAF] = trees.vote_counts
        for splits in reversed(_levels(trees, left)):
            needs[splits] = np.maximum(needs[left[splits]], needs[left[splits] + 1])
    return needs


def _layers(trees: Trees, left: HostArray, needs: HostArray) -> Iterator[tuple[HostArray, HostArray, HostArray]]:
    """Yield each layer's nodes, in their order in `trees`; its number for each; and whether each is a root."""
    splits = np.flatnonzero(left != LEAF)
    is_root = np.zeros(len(left), bool)
    is_root[trees.roots] = True
    # Every node but a root is one of a split's pair, in the order of the splits.
    needed_by_parent = needs.copy()
    needed_by_parent[~is_root] = np.repeat(needs[splits], 2)
    nodes = np.arange(len(left))
    for layer in range(needs.max()):
        nodes = nodes[needed_by_parent[nodes] > layer]
        yield nodes, np.full(len(nodes), layer, np.int32), is_root[nodes]


def _members(trees: Trees, sets: HostArray) -> HostArray:
    """Return the codes of the sets in turn, each with a NaN after it."""
    ended = np.insert(trees.set_codes.astype(np.float64), np.cumsum(trees.set_sizes), np.nan)
    sizes = trees.set_sizes[sets] + 1
    shifts = starts_of(trees.set_sizes + 1)[sets] - starts_of(sizes)[:-1]
    members: HostArray = ended[np.repeat(shifts, sizes) + np.arange(sizes.sum())]
    return members
