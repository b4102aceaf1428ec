"""Formulas that write the node table, whichever way splits are found."""

from gputrees.growth.fields import HIGH, KEY, LOW
from gputrees.model.routing import BY_SET, LEAF_BOUND, MISSING_RIGHT, pack_link
from gputrees.numerics.elementary import INFINITY
from gputrees.numerics.hashing import derive
from gputrees_backends.formulas import Ints, IntTable, float_bits
from gputrees_backends.formulas.team import LANE, LANES, last_lane, running_sum
from gputrees_backends.layout import (
    BOUND,
    BUILD,
    END,
    FEATURE,
    GAIN,
    LINK,
    MISSING_LEFT,
    NO_SPLIT,
    NODE_FIELDS,
    OPEN,
    SKIP,
    SOURCE,
    START,
    TREE,
)

PAST_ALL_ROWS = 1 << 62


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


def write_absent(nodes: IntTable, index: int) -> None:
    """Pad a level with a node that nothing leads to."""
    _start_node(nodes[index], index, 0, PAST_ALL_ROWS, 0)
    nodes[index, OPEN] = 0
    nodes[index, SOURCE] = SKIP


def list_splits(task: int, split: Ints, level: IntTable, size: int) -> None:
    count = 0
    for first in range(0, size, LANES):
        is_split = first + LANE < size and level[first + LANE, GAIN] != 0
        count = last_lane(count) + running_sum(int(is_split))
        if is_split:
            split[count - 1] = first + LANE
    for at in range(last_lane(count) + LANE, size, LANES):
        split[at] = NO_SPLIT


def flags_of(parent: Ints, by_set: bool) -> int:
    return BY_SET if by_set else (0 if parent[MISSING_LEFT] != 0 else MISSING_RIGHT)


def link_children(parent: Ints, child: int, by_set: bool) -> None:
    parent[LINK] = pack_link(child, parent[FEATURE], flags_of(parent, by_set))
