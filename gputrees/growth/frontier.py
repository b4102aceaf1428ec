"""Formulas that write the node table: roots, and the children of a level's splits."""

from gputrees.data.edges import EXACT, midpoint
from gputrees.growth.fields import KEY, THRESHOLD
from gputrees.growth.sampling import may_split, rows_in
from gputrees.model.routing import BY_SET, LEAF_BOUND, MISSING_RIGHT, pack_link
from gputrees.numerics.elementary import INFINITY
from gputrees.numerics.hashing import derive
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, float_bits
from gputrees_backends.layout import (
    BIN,
    BIN_COUNT,
    BOUND,
    BUILD,
    CATEGORICAL,
    END,
    FEATURE,
    GAIN,
    LEFT_MASS,
    LEFT_VALUE,
    LINK,
    MASS,
    MISSING_LEFT,
    NEXT_BIN,
    NO_MISSING,
    NODE_FIELDS,
    OPEN,
    SKIP,
    SOURCE,
    START,
    TREE,
    VALUE,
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


def write_root(tree: int, nodes: IntTable, row_count: int, batch_key: int) -> None:
    root = nodes[tree]
    _start_node(root, tree, tree, tree * row_count, derive(batch_key, tree))
    root[OPEN] = 1
    root[SOURCE] = BUILD


def _place_threshold(node: Ints, column: Ints, edges: Floats) -> None:
    """Put the threshold in the middle of the gap between the node's two sides, with the code that agrees with it.

    edges[code - 1] is the highest value of a bin, which in an exact column is its only value.
    """
    low = node[BIN]
    high = node[NEXT_BIN]
    code = low
    if high == 0:
        code = column[BIN_COUNT] - 1
        threshold = INFINITY
    elif column[EXACT] != 0:
        threshold = midpoint(edges[low - 1], edges[high - 1])
        while edges[code] <= threshold:
            code += 1
    else:
        middle = midpoint(edges[low - 1], edges[high - 2])
        while code + 1 < high and edges[code] - middle < middle - edges[code - 1]:
            code += 1
        threshold = edges[code - 1]
    node[BOUND] = code
    node[THRESHOLD] = float_bits(threshold)


def _plan_histograms(smaller: Ints, larger: Ints, parent_slot: int) -> None:
    """Build the smaller child's histogram and subtract for the larger's, if the parent's is stored."""
    subtract = larger[OPEN] != 0 and parent_slot >= 0
    smaller[SOURCE] = BUILD if subtract or smaller[OPEN] != 0 else SKIP
    larger[SOURCE] = parent_slot if subtract else (BUILD if larger[OPEN] != 0 else SKIP)


def write_children(
    pair: int,
    nodes: IntTable,
    first_parent: int,
    split: Ints,
    first_child: int,
    may_deepen: bool,
    stored_parents: int,
    columns: IntTable,
    edges: FloatTable,
    sets: IntTable,
    set_words: int,
    rules: Ints,
) -> None:
    """Turn the split found for the level's node split[pair] into a step and two children."""
    index = first_parent + split[pair]
    child = first_child + 2 * pair
    parent = nodes[index]
    left = nodes[child]
    right = nodes[child + 1]
    _start_node(left, child, parent[TREE], parent[START], derive(parent[KEY], 0))
    _start_node(right, child + 1, parent[TREE], parent[END], derive(parent[KEY], 1))
    left[VALUE] = parent[LEFT_VALUE]
    left[MASS] = parent[LEFT_MASS]
    right[VALUE] = parent[VALUE] - left[VALUE]
    right[MASS] = parent[MASS] - left[MASS]
    left[OPEN] = int(may_deepen and may_split(left[MASS], rules))
    right[OPEN] = int(may_deepen and may_split(right[MASS], rules))

    left_is_larger = int(rows_in(left[MASS], rules) > rows_in(right[MASS], rules))
    slot = split[pair] if split[pair] < stored_parents else -1
    _plan_histograms(nodes[child + left_is_larger], nodes[child + 1 - left_is_larger], slot)

    if parent[MISSING_LEFT] == NO_MISSING:
        parent[MISSING_LEFT] = left_is_larger
    feature = parent[FEATURE]
    if columns[feature, CATEGORICAL] != 0:
        sets[index, 0] |= parent[MISSING_LEFT]
        parent[BOUND] = index * set_words
        parent[LINK] = pack_link(child, feature, BY_SET)
    else:
        _place_threshold(parent, columns[feature], edges[feature])
        parent[LINK] = pack_link(child, feature, 0 if parent[MISSING_LEFT] != 0 else MISSING_RIGHT)


def copy_step(index: int, nodes: IntTable, steps: IntTable) -> None:
    steps[index, 0] = nodes[index, BOUND]
    steps[index, 1] = nodes[index, LINK]
