"""Formulas that write the node table, whichever way splits are found."""

from gputrees.growth.fields import HIGH, KEY, LOW
from gputrees.model.routing import BY_SET, LEAF_BOUND, MISSING_RIGHT, pack_link
from gputrees.numerics.elementary import INFINITY
from gputrees.numerics.hashing import derive
from gputrees_backends.formulas import Ints, IntTable, float_bits
from gputrees_backends.layout import (
    BOUND,
    BUILD,
    END,
    FEATURE,
    GAIN,
    LINK,
    MISSING_LEFT,
    NODE_FIELDS,
    OPEN,
    SOURCE,
    START,
    TREE,
)


def make_leaf(node: Ints, index: int) -> None:
    node[GAIN] = 0
    node[BOUND] = LEAF_BOUND
    node[LINK] = pack_link(index, 0, 0)


def _start_node(node: Ints, index: int, tree: int, position: int, key: int) -> None:
    for field in range(NODE_FIELDS):
        node[field] = 0
    make_leaf(node, index)
    node[TREE] = tree
    node[START] = position
    node[END] = position
    node[KEY] = key
    node[LOW] = float_bits(-INFINITY)
    node[HIGH] = float_bits(INFINITY)
    node[OPEN] = 1
    node[SOURCE] = BUILD


def write_root(tree: int, nodes: IntTable, row_count: int, key: int, first_tree: int) -> None:
    _start_node(nodes[tree], tree, tree, tree * row_count, derive(key, first_tree + tree))


def start_children(nodes: IntTable, index: int, child: int) -> None:
    parent = nodes[index]
    _start_node(nodes[child], child, parent[TREE], parent[START], derive(parent[KEY], 0))
    _start_node(nodes[child + 1], child + 1, parent[TREE], parent[END], derive(parent[KEY], 1))


def flags_of(parent: Ints, by_set: bool) -> int:
    return BY_SET if by_set else (0 if parent[MISSING_LEFT] != 0 else MISSING_RIGHT)


def link_children(parent: Ints, child: int, by_set: bool) -> None:
    parent[LINK] = pack_link(child, parent[FEATURE], flags_of(parent, by_set))
