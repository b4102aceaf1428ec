"""An ID3 or C4.5 tree as a sum of trees."""

import numpy as np

from gputrees.data.codes import Reader, code_in
from gputrees.data.edges import MISSING_KEY
from gputrees.explain import shap_walk
from gputrees.explain.shap import SumOfTrees, traced
from gputrees.explain.shap_walk import EVERY_CHILD, NONE, Steps
from gputrees.model.many_way import ManyWayTree
from gputrees.model.trees import LEAF
from gputrees.numerics.elementary import from_order_key
from gputrees_backends.formulas import Ints, bits_float
from gputrees_backends.formulas.team import LANE, LANES
from gputrees_backends.formulas.variants import variant
from gputrees_backends.protocol import HostArray


def _child_taken(routes: Steps, node: int, key: int) -> int:
    """A step is the first child, the number of ranges or 0, and what a missing value takes. `sets` has `upper`."""
    child = routes.steps[3 * node]
    count = routes.steps[3 * node + 1]
    if key == (MISSING_KEY if count > 0 else 0):
        return routes.steps[3 * node + 2]
    child += key - 1 if count == 0 else 0
    while count > 1:
        child += (count >> 1) * int(bits_float(routes.sets[child + (count >> 1) - 1]) < from_order_key(key))
        count -= count >> 1
    return child


def route(routes: Steps, table: Reader, node: int, feature: int, first: int, size: int, taken: Ints) -> None:
    for row in range(LANE, size, LANES):
        taken[row] = _child_taken(routes, node, code_in(table, first + row, feature))


def sum_of_one(tree: ManyWayTree, category_counts: HostArray, class_count: int, shares_missing: bool) -> SumOfTrees:
    """Where a missing value stops at a split, that gets one more leaf."""
    count, is_split = len(tree.feature), tree.feature != LEAF
    stops = np.flatnonzero(is_split & (not shares_missing))
    added, none = count + np.arange(len(stops)), np.full(len(stops), NONE)
    missing_takes = np.full(count, EVERY_CHILD)
    missing_takes[stops] = added
    next_sibling = np.where(np.diff(tree.parent, append=count) == 0, np.arange(1, count + 1), NONE)
    next_sibling[(tree.first_child + tree.n_children - 1)[stops]] = added
    stopped = tree.weight - np.bincount(tree.parent[1:], tree.weight[1:], count)
    columns = tree.feature, tree.parent, np.where(is_split, tree.first_child, NONE), next_sibling, tree.weight
    additions = none, stops, none, none, np.maximum(stopped[stops], 0.0)
    branches = traced(*map(np.append, columns, additions))
    voters = np.repeat(np.arange(count), tree.vote_counts)
    answers_as = np.append(np.where(tree.vote_counts > 0, np.arange(count), tree.parent), stops)
    is_leaf, slots, votes = np.append(~is_split, none < 0), tree.vote_slots, tree.votes

    def trees_of(output: int) -> tuple[HostArray, HostArray]:
        shares = np.bincount(voters[slots == output], votes[slots == output], count)
        return np.zeros(1, np.int64), 1.0 * shares[answers_as] * is_leaf

    steps = np.column_stack([tree.first_child, tree.n_children * (category_counts[tree.feature] == 0), missing_takes])
    walk = variant(shap_walk.explain_tile, (shap_walk.route, route))
    return SumOfTrees(branches, Steps(steps.ravel(), tree.upper.view(np.int64)), walk, np.zeros(class_count), trees_of)
