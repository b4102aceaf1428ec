"""Formulas that prune a batch of grown trees, a level at a time."""

from itertools import pairwise

from gputrees.growth.fields import NODE_IMPURITY, NODE_WEIGHT
from gputrees.growth.frontier import make_leaf
from gputrees.growth.grower import Grown
from gputrees.model.complexity import TIE
from gputrees.model.routing import child_of
from gputrees.model.trees import LEAST_GAIN
from gputrees_backends.formulas import Ints, IntTable, bits_float, float_bits
from gputrees_backends.layout import GAIN, LINK, OPEN, TREE
from gputrees_backends.protocol import Backend

WORTH = OPEN  # once a tree is grown: what a subtree gains, less what its splits cost


def _loss(node: Ints) -> float:
    return bits_float(node[NODE_IMPURITY]) * bits_float(node[NODE_WEIGHT])


def judge(offset: int, nodes: IntTable, start: int, alpha: float, measure: bool, least_decrease: float) -> None:
    """Undo a split whose subtree is not worth its cost. If `measure`, gains so far were only estimates."""
    node = nodes[start + offset]
    node[WORTH] = 0
    if node[GAIN] == 0:
        return
    child = child_of(node[LINK])
    gain = bits_float(node[GAIN])
    if measure:
        gain = _loss(node) - _loss(nodes[child]) - _loss(nodes[child + 1])
        gain = gain if gain > LEAST_GAIN else LEAST_GAIN
        node[GAIN] = float_bits(gain)
    tree_weight = bits_float(nodes[node[TREE], NODE_WEIGHT])
    worth = gain - alpha * TIE * tree_weight + bits_float(nodes[child, WORTH]) + bits_float(nodes[child + 1, WORTH])
    if worth > 0.0 and (not measure or gain * TIE >= least_decrease * tree_weight):
        node[WORTH] = float_bits(worth)
    else:
        make_leaf(node, start + offset)


def prune(backend: Backend, grown: Grown, alpha: float, measure: bool, least_decrease: float) -> None:
    """Keep the smallest subtrees that minimise impurity plus `alpha` for each leaf."""
    for start, stop in reversed(list(pairwise(grown.levels))):
        backend.each(judge, stop - start, grown.nodes, start, alpha, measure, least_decrease, cost=10)
