"""Formulas that boost classic trees: they walk the trees just grown, straight from the node table."""

from gputrees.data.codes import Reader, code_in
from gputrees.growth.fields import NODE_VALUE, NODE_VOTES, NODE_WEIGHT, THRESHOLD
from gputrees.model.routing import above_bound_or_unlisted, above_key_or_unlisted, by_set, child_of, feature_of
from gputrees.numerics.elementary import order_key
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, bits_float, past
from gputrees_backends.layout import BOUND, GAIN, LINK


def leaf_of(nodes: IntTable, index: int, pool: Ints, table: Reader, row: int) -> int:
    while nodes[index, GAIN] != 0:
        link = nodes[index, LINK]
        bound = nodes[index, BOUND]
        code = code_in(table, row, feature_of(link))
        if table.keyed:
            bound = bound if by_set(link) else order_key(bits_float(nodes[index, THRESHOLD]))
            goes_right = above_key_or_unlisted(bound, link, code, pool)
        else:
            goes_right = above_bound_or_unlisted(bound, link, code, pool)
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
