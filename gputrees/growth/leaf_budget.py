"""Formulas that keep a tree grown level by level equal to the tree grown best split first.

After each level, best-first growth is replayed over the splits known so far, and those it does not reach are undone.
Later levels only add rivals, so a split that is undone could never have come back.
"""

from gputrees.growth.frontier import make_leaf
from gputrees.model.routing import child_of
from gputrees_backends.formulas import Ints, IntTable
from gputrees_backends.layout import GAIN, LINK


def _goes_first(nodes: IntTable, one: int, other: int) -> bool:
    """Equal gains go to the shallower node, then to the one further left."""
    return nodes[one, GAIN] > nodes[other, GAIN] or (nodes[one, GAIN] == nodes[other, GAIN] and one < other)


def _push(nodes: IntTable, heap: Ints, size: int, index: int) -> None:
    while size > 0 and _goes_first(nodes, index, heap[(size - 1) >> 1]):
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = index


def _remove_first(nodes: IntTable, heap: Ints, size: int) -> None:
    last = heap[size - 1]
    hole = 0
    while 2 * hole + 1 < size - 1:
        child = 2 * hole + 1
        child += int(child + 1 < size - 1 and _goes_first(nodes, heap[child + 1], heap[child]))
        if not _goes_first(nodes, heap[child], last):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = last


def enforce_budget(tree: int, nodes: IntTable, heaps: IntTable, splits_allowed: int) -> None:
    """Undo the tree's splits beyond the first `splits_allowed`. Its row of `heaps` has room for all its leaves."""
    heap = heaps[tree]
    heap[0] = tree
    size = int(nodes[tree, GAIN] != 0)
    while size > 0:
        index = heap[0]
        _remove_first(nodes, heap, size)
        size -= 1
        left = child_of(nodes[index, LINK])
        if left != index:  # the newest level's splits have no children yet
            for child in range(left, left + 2):
                if nodes[child, GAIN] != 0:
                    _push(nodes, heap, size, child)
                    size += 1
        if splits_allowed <= 0:
            make_leaf(nodes[index], index)
        splits_allowed -= 1
