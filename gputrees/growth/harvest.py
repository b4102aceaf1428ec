"""Turns a finished node table, in which the trees are interleaved, into the columns of `Trees`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from gputrees.growth.fields import DESCENDANTS, NODE_IMPURITY, NODE_ROWS, NODE_VALUE, NODE_WEIGHT, THRESHOLD
from gputrees.model.routing import by_set, child_of
from gputrees.model.trees import LEAF, Nursery, starts_of
from gputrees.numerics.elementary import NAN
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, bits_float, past, set_unsigned
from gputrees_backends.formulas.team import LANE, LANES, last_lane, meet, running_sum
from gputrees_backends.layout import FEATURE, GAIN, LINK, MISSING_LEFT, NODE_FIELDS, TREE
from gputrees_backends.protocol import Array, Backend, HostArray


class Columns(NamedTuple):
    feature: Unsigned
    threshold: Floats
    missing_go_to_left: Unsigned
    value: Floats
    weight: Floats
    count: Unsigned  # type: ignore[assignment]
    gain: Floats
    impurity: Floats


def order_tree(
    tree: int, scratch: Ints, nodes: IntTable, roots: Ints, starts: Ints, order: Ints, shapes: IntTable
) -> None:
    """List a tree's nodes level by level from starts[tree] on, and note their number and its depth."""
    queue = past(order, starts[tree])
    batch_start = roots[tree] - nodes[roots[tree], TREE]
    if LANE == 0:
        queue[0] = roots[tree]
    start = 0
    stop = 1
    depth = -1
    while start < stop:
        meet()
        count = stop
        for first in range(start, stop, LANES):
            node = nodes[queue[first + LANE if first + LANE < stop else first]]
            is_split = first + LANE < stop and node[GAIN] != 0
            count = last_lane(count) + running_sum(2 * int(is_split))
            # On a CPU, what a leaf writes is overwritten by the next split, which saves a branch.
            if is_split or LANES == 1:
                queue[count - 2 * int(is_split)] = batch_start + child_of(node[LINK])
                queue[count - 2 * int(is_split) + 1] = batch_start + child_of(node[LINK]) + 1
        start = stop
        stop = last_lane(count)
        depth += 1
    if LANE == 0:
        shapes[tree, 0] = stop
        shapes[tree, 1] = depth


def copy_tree(
    tree: int, scratch: Ints, nodes: IntTable, listed: Ints, starts: Ints, places: Ints, order: Ints, columns: Columns
) -> None:
    for place in range(places[tree] + LANE, places[tree + 1], LANES):
        order[place] = listed[starts[tree] + place - places[tree]]
        node = nodes[order[place]]
        splits = -int(node[GAIN] != 0)
        set_unsigned(columns.feature, place, 4, node[FEATURE] & splits | LEAF & -1 - splits)
        set_unsigned(columns.missing_go_to_left, place, 1, int(node[MISSING_LEFT] == 1) & splits)
        set_unsigned(columns.count, place, 4, node[NODE_ROWS])
        columns.threshold[place] = NAN if by_set(node[LINK]) else bits_float(node[THRESHOLD] & splits)
        columns.value[place] = bits_float(node[NODE_VALUE])
        columns.weight[place] = bits_float(node[NODE_WEIGHT])
        columns.gain[place] = bits_float(node[GAIN])
        columns.impurity[place] = bits_float(node[NODE_IMPURITY])


def harvest(backend: Backend, nodes: Array, host_roots: HostArray, nursery: Nursery) -> tuple[dict[str, Any], Array]:
    """Add trees, without their lists. Return their new columns; and on the device, the row that each node had.

    `nodes` may be several batches joined.
    """
    xp, tree_count, roots = backend.xp, len(host_roots), backend.receive(host_roots)

    def empty(*shape: int) -> Array:
        return xp.empty(shape, dtype=xp.int64, device=backend.device)

    # Each tree's list has room for its root and for the two words that `order_tree` may write beyond it.
    descendants = xp.take(xp.reshape(nodes, (-1,)), roots * NODE_FIELDS + DESCENDANTS)
    starts = xp.cumulative_sum(descendants + 3, include_initial=True)
    listed, shapes, scratch = empty(int(starts[-1])), empty(tree_count, 2), empty(tree_count, 1)
    work = 20 * listed.shape[0]
    backend.each_team(order_tree, tree_count, scratch, nodes, roots, starts, listed, shapes, wide=True, work=work)
    node_counts, depths = backend.download(shapes).T
    places = starts_of(node_counts)
    order = empty(int(places[-1]))
    nursery.extend("node_counts", tree_count)[:] = node_counts
    nursery.depth = max(nursery.depth, int(depths.max()))
    columns = {name: nursery.extend(name, int(places[-1])) for name in Columns._fields}
    with writing(backend, *columns.values()) as targets:
        arguments = nodes, listed, starts, backend.receive(places), order, Columns(*targets)
        backend.each_team(copy_tree, tree_count, scratch, *arguments, wide=True, work=work)
    return columns, order


@contextmanager
def writing(backend: Backend, *targets: HostArray) -> Iterator[list[Array]]:
    """Yield the `targets` as formulas take them."""
    with ExitStack() as stack:
        arrays = [stack.enter_context(backend.filling(target)) for target in targets]
        yield [
            own if target.itemsize == 8 else backend.untyped(own) for own, target in zip(arrays, targets, strict=True)
        ]
