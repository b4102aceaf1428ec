"""Formulas that boost classic trees: they walk the trees just grown, straight from the node table."""

from typing import NamedTuple

from gputrees.growth.fields import NODE_VALUE, NODE_VOTES, NODE_WEIGHT, THRESHOLD
from gputrees.model.routing import above_bound_or_unlisted, above_key_or_unlisted, by_set, child_of, feature_of
from gputrees.numerics.elementary import order_key
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, Unsigned, bits_float, past, unsigned_at
from gputrees_backends.layout import BOUND, GAIN, LINK
from gputrees_backends.protocol import Array, Backend


class Reader(NamedTuple):
    """A (features, rows) table of codes, or if `size` is 8, of order keys."""

    codes: Unsigned
    keys: Ints
    size: int
    row_count: int

    @staticmethod
    def of(backend: Backend, table: Array) -> "Reader":
        xp = backend.xp
        size = xp.iinfo(table.dtype).bits // 8
        keys = xp.reshape(table, (-1,)) if size == 8 else xp.empty(1, dtype=xp.int64, device=backend.device)
        return Reader(backend.untyped(table), keys, size, table.shape[1])


def leaf_of(nodes: IntTable, index: int, pool: Ints, table: Reader, row: int) -> int:
    while nodes[index, GAIN] != 0:
        link = nodes[index, LINK]
        bound = nodes[index, BOUND]
        cell = feature_of(link) * table.row_count + row
        if table.size == 8:
            bound = bound if by_set(link) else order_key(bits_float(nodes[index, THRESHOLD]))
            goes_right = above_key_or_unlisted(bound, link, table.keys[cell], pool)
        else:
            goes_right = above_bound_or_unlisted(bound, link, unsigned_at(table.codes, cell, table.size), pool)
        index = child_of(link) + int(goes_right)
    return index


def write_residuals(row: int, scores: FloatTable, targets: FloatTable, outputs: int, residuals: Floats) -> None:
    for output in range(outputs):
        residuals[row * outputs + output] = targets[output, row] - scores[output, row]


def add_leaf(
    row: int,
    nodes: IntTable,
    tree_count: int,
    pool: Ints,
    table: Reader,
    rate: float,
    penalty: float,
    scores: FloatTable,
) -> None:
    for tree in range(tree_count):
        leaf = leaf_of(nodes, tree, pool, table, row)
        votes = past(pool, nodes[leaf, NODE_VOTES])
        weight = bits_float(nodes[leaf, NODE_WEIGHT])
        for output in range(votes[0]):
            scores[output, row] += bits_float(votes[2 + 2 * output]) * (rate * weight / (weight + penalty))


def predict_row(row: int, nodes: IntTable, pool: Ints, table: Reader, has_classes: bool, predicted: Floats) -> None:
    """Give the first tree's value, or the first of its likeliest classes."""
    leaf = leaf_of(nodes, 0, pool, table, row)
    predicted[row] = bits_float(nodes[leaf, NODE_VALUE])
    if has_classes:
        votes = past(pool, nodes[leaf, NODE_VOTES])
        best = 0
        for at in range(1, votes[0]):
            best = at if votes[2 + 2 * at] > votes[2 + 2 * best] else best
        predicted[row] = float(votes[1 + 2 * best])
