"""The record of an ID3 or C4.5 tree, and what must be true of it."""

from functools import partial
from typing import Any

import numpy as np

from gputrees.model.checks import MOST_NODES, all_within, check_lists, require
from gputrees.model.many_way import ManyWayTree
from gputrees.model.packing import pack
from gputrees.model.trees import LEAF
from gputrees.storage.records import Field, array_of, named, read_packed, read_record, write_record
from gputrees_backends.protocol import HostArray

_NODE_ARRAYS = {
    "feature": "int32",
    "n_children": "int64",
    "upper": "float64",
    "weight": "float64",
    "gain": "float64",
    "vote_counts": "int64",
}
_TREE = {
    name: Field(name, partial(read_packed, dtype), pack)
    for name, dtype in (_NODE_ARRAYS | {"vote_slots": "int32", "votes": "float64"}).items()
}
_RANGES = named(counts=array_of(np.int64), ends=array_of(np.float64))


def _read_ranges(record: Any) -> list[HostArray]:
    counts, ends = read_record(_RANGES, record).values()
    require(all_within(counts, 0, len(ends)) and counts.sum() == len(ends), "The ranges are not as many as stated.")
    return np.split(ends, np.cumsum(counts)[:-1])


def _write_ranges(ends: list[HostArray]) -> dict[str, HostArray]:
    return {"counts": np.array(list(map(len, ends)), np.int64), "ends": np.concatenate(ends)}


MANY_WAY = {
    "tree": Field(
        "tree_", lambda own: ManyWayTree(**read_record(_TREE, own)), lambda own: write_record(_TREE, vars(own))
    ),
    "tie_order": Field("_preferred_", array_of(np.int64)),
}
RANGES = {"ranges": Field("bin_edges_", _read_ranges, _write_ranges)}


def check_many_way(model: Any) -> None:
    tree, levels, classes = model.tree_, model.schema_.category_counts, len(model.classes_)
    count, ways = len(tree.feature), tree.n_children
    require(model.n_outputs_ == 1, "A many-way tree must have one output.")
    require(np.array_equal(np.sort(model._preferred_), range(classes)), "The order of ties is not one of the classes.")
    require(len(vars(model).get("bin_edges_", levels)) == len(levels), "The ranges are not those of the columns.")
    require(all(len(getattr(tree, name)) == count for name in _NODE_ARRAYS), "The nodes' arrays differ in length.")
    require(count <= MOST_NODES and all_within(ways, 0, count) and ways.sum() == count - 1, "The nodes are not a tree.")
    require((tree.parent < np.arange(count)).all(), "A node comes before its parent.")
    require(all_within(tree.feature, LEAF, len(levels) - 1), "A split is on a column that the model lacks.")
    due = np.append(levels, 0)[tree.feature]
    suits = np.where(tree.feature == LEAF, ways == 0, ways > 1)
    require(suits.all(), "A split does not suit the kind of its column.")
    codes, most = tree.upper[1:], due[tree.parent[1:]]
    rises = (np.diff(codes, prepend=0) > 0) | (np.diff(tree.parent) > 0)
    require(
        (rises & (codes >= 1) & (codes <= most))[most > 0].all(), "A branch is for a category that its column lacks."
    )
    has_cases = tree.vote_counts != 0
    require(has_cases[0] and has_cases[ways > 0].all(), "A split has no cases.")
    require(all_within(tree.weight, 0, 1e300) and np.array_equal(tree.weight > 0, has_cases), "A weight is wrong.")
    require((tree.weight[1:] <= 2 * tree.weight[tree.parent[1:]]).all(), "A node outweighs its parent.")
    check_lists(tree.vote_counts[has_cases], tree.vote_slots, int(has_cases.sum()), "nodes' votes")
    require(len(tree.votes) == len(tree.vote_slots) and all_within(tree.votes, 0, 1), "A class's share is wrong.")
    require(all_within(tree.vote_slots, 0, classes - 1), "A node votes for a class that the model lacks.")
