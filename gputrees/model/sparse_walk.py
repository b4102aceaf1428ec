"""Sends the rows of a sparse table down trees.

A tree's *spine* is the path of a row of zeros. It can be thousands of nodes long, and a row leaves it only at a split
on one of its entries. So the spines' nodes are listed by feature, and a row starts where it first turns off.
"""

from typing import NamedTuple

from gputrees.data.codes import SparseCodes, by_feature, first_pair, may_have_entry, sparse_code, zero_code
from gputrees.model.routing import above_bound, child_of, feature_of
from gputrees_backends.formulas import Floats, FloatTable, Ints, fetch_add, past
from gputrees_backends.formulas.variants import variant
from gputrees_backends.protocol import Array, Backend, Routing, Walk

TREE_SHIFT = 32
NODE_MASK = 2**TREE_SHIFT - 1


class Walker(NamedTuple):
    steps: Ints
    values: Floats
    roots: Ints
    tree_count: int
    outputs: int
    by_row: Ints
    row_count: int


class Spines(NamedTuple):
    leaves: Ints  # for each tree
    ends: Ints  # of each feature's part of `splits`, after a zero
    splits: Ints  # each a tree above a node
    onward: Ints  # for every node, its feature above the child that zero takes


def _child(walker: Walker, node: int, code: int) -> int:
    link = walker.steps[2 * node + 1]
    return child_of(link) + int(above_bound(walker.steps[2 * node], link, code, walker.steps))


def _is_split(walker: Walker, node: int) -> bool:
    return child_of(walker.steps[2 * node + 1]) != node


def _leaf_below(walker: Walker, node: int, row: int) -> int:
    while _is_split(walker, node):
        feature = feature_of(walker.steps[2 * node + 1])
        node = _child(walker, node, sparse_code(walker.by_row, walker.row_count, row, feature))
    return node


def walk_from_roots(row: int, walker: Walker, scores: FloatTable) -> None:
    for tree in range(walker.tree_count):
        scores[tree % walker.outputs, row] += walker.values[_leaf_below(walker, walker.roots[tree], row)]


def follow_zero(node: int, walker: Walker, onward: Ints) -> None:
    feature = feature_of(walker.steps[2 * node + 1])
    onward[node] = feature << TREE_SHIFT | _child(walker, node, zero_code(walker.by_row, walker.row_count, feature))


def trace_spine(tree: int, walker: Walker, spines: Spines, lists: bool) -> None:
    """Count each feature's splits; or, once `ends` holds where their parts start, list them."""
    node = walker.roots[tree]
    while _is_split(walker, node):
        feature = feature_of(walker.steps[2 * node + 1])
        place = fetch_add(spines.ends, feature + 1, 1)
        if lists:
            spines.splits[place] = tree << TREE_SHIFT | node
        node = _child(walker, node, zero_code(walker.by_row, walker.row_count, feature))
    spines.leaves[tree] = node


def walk_from_turns(at: int, first_row: int, walker: Walker, spines: Spines, room: Ints, scores: FloatTable) -> None:
    row = first_row + at
    turns = past(room, at * walker.tree_count)
    for tree in range(walker.tree_count):
        turns[tree] = spines.leaves[tree]
    stop = first_pair(walker.by_row, walker.row_count, row + 1)
    for pair in range(first_pair(walker.by_row, walker.row_count, row), stop, 2):
        feature = walker.by_row[pair]
        zero = zero_code(walker.by_row, walker.row_count, feature)
        for place in range(spines.ends[feature], spines.ends[feature + 1]):
            tree = spines.splits[place] >> TREE_SHIFT
            node = spines.splits[place] & NODE_MASK
            turns_off = _child(walker, node, walker.by_row[pair + 1]) != _child(walker, node, zero)
            turns[tree] = min(turns[tree], node if turns_off else NODE_MASK)  # a deeper node has a higher number
    for tree in range(walker.tree_count):
        node = turns[tree]
        while spines.onward[node] & NODE_MASK != node:
            feature = spines.onward[node] >> TREE_SHIFT
            if may_have_entry(walker.by_row, row, feature):
                node = _child(walker, node, sparse_code(walker.by_row, walker.row_count, row, feature))
            else:
                node = spines.onward[node] & NODE_MASK
        scores[tree % walker.outputs, row] += walker.values[node]


def add_trees(backend: Backend, routing: Routing, walk: Walk, codes: Array, scores: Array) -> None:
    """As `Backend.add_trees`, but the codes may be sparse. Those have no categories, and need all of `scores`."""
    if not isinstance(codes, SparseCodes):
        backend.add_trees(routing, walk, by_feature(codes), scores)
        return
    xp, swap, trees = backend.xp, (above_bound, routing.goes_right), walk.roots.shape[0]
    (feature_count, row_count), outputs = codes.shape, scores.shape[0]
    walker = Walker(xp.reshape(walk.steps, (-1,)), walk.values, walk.roots, trees, outputs, codes.by_row, row_count)
    if trees * walk.depth * row_count <= codes.size + walk.steps.shape[0]:
        backend.each(variant(walk_from_roots, swap), row_count, walker, scores, cost=1 + 5 * trees * walk.depth)
        return

    def words(count: int) -> Array:
        return xp.empty(count, dtype=xp.int64, device=backend.device)

    counts, trace = xp.zeros(feature_count + 1, dtype=xp.int64, device=backend.device), variant(trace_spine, swap)
    nodes = walk.steps.shape[0]
    spines = Spines(words(trees), counts, words(min(trees * walk.depth, nodes)), words(nodes))
    backend.each(variant(follow_zero, swap), nodes, walker, spines.onward, cost=3)
    backend.each(trace, trees, walker, spines, False, cost=10 * walk.depth)
    spines = spines._replace(ends=xp.cumulative_sum(counts) - counts)
    backend.each(trace, trees, walker, spines, True, cost=10 * walk.depth)
    height = min(row_count, max(1, backend.block_cells // trees))
    room, cost = words(height * trees), 10 * trees + codes.size // row_count
    for first in range(0, row_count, height):
        count = min(height, row_count - first)
        backend.each(variant(walk_from_turns, swap), count, first, walker, spines, room, scores, cost=cost)
