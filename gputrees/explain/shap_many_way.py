"""An ID3 or C4.5 tree as a sum of trees."""

import numpy as np

from gputrees.data.codes import Reader, code_in
from gputrees.data.edges import MISSING_KEY
from gputrees.explain import shap_walk
from gputrees.explain.shap import SumOfTrees, traced
from gputrees.explain.shap_walk import EVERY_CHILD, NONE, Steps
from gputrees.model.many_way import ManyWayTree, child_for
from gputrees.model.trees import LEAF
from gputrees_backends.formulas import Ints, past
from gputrees_backends.formulas.team import LANE, LANES
from gputrees_backends.formulas.variants import variant
from gputrees_backends.protocol import HostArray

# A step.
FIRST_CHILD = 0
CHILDREN = 1
IS_CATEGORICAL = 2
IF_MISSING = 3
IF_NO_CHILD = 4
STEP_FIELDS = 5


def _child_taken(routes: Steps, node: int, key: int) -> int:
    step = past(routes.steps, STEP_FIELDS * node)
    if key == (0 if step[IS_CATEGORICAL] != 0 else MISSING_KEY):
        return step[IF_MISSING]
    child = child_for(routes.uppers, step[FIRST_CHILD], step[CHILDREN], step[IS_CATEGORICAL] != 0, key)
    return step[IF_NO_CHILD] if child == LEAF else child


def route(routes: Steps, table: Reader, node: int, feature: int, first: int, size: int, taken: Ints) -> None:
    for row in range(LANE, size, LANES):
        child = _child_taken(routes, node, code_in(table, first + row, feature))
        taken[row] = child


def sum_of_one(tree: ManyWayTree, category_counts: HostArray, class_count: int, shares_missing: bool) -> SumOfTrees:
    """Each split gets one more leaf, for the rows that stop there."""
    count, is_split = len(tree.feature), tree.feature != LEAF
    stops = np.flatnonzero(is_split)
    added, none = count + np.arange(len(stops)), np.full(len(stops), NONE)
    stop_of = count + np.cumsum(is_split) - 1
    if_missing = np.full(count, EVERY_CHILD) if shares_missing else stop_of
    next_sibling = np.where(np.diff(tree.parent, append=count) == 0, np.arange(1, count + 1), NONE)
    next_sibling[(tree.first_child + tree.n_children - 1)[stops]] = added
    stopped = tree.weight - np.bincount(tree.parent[1:], tree.weight[1:], count)
    columns = tree.feature, tree.parent, np.where(is_split, tree.first_child, NONE), next_sibling, tree.weight
    additions = none, stops, none, none, np.maximum(stopped[stops], 0.0) * (not shares_missing)
    branches = traced(*map(np.append, columns, additions))
    voters = np.repeat(np.arange(count), tree.vote_counts)
    answers_as = np.append(np.where(tree.vote_counts > 0, np.arange(count), tree.parent), stops)
    is_leaf, slots, votes = np.append(~is_split, none < 0), tree.vote_slots, tree.votes

    def trees_of(output: int) -> tuple[HostArray, HostArray]:
        shares = np.bincount(voters[slots == output], votes[slots == output], count)
        return np.zeros(1, np.int64), 1.0 * shares[answers_as] * is_leaf

    steps = np.column_stack([tree.first_child, tree.n_children, category_counts[tree.feature], if_missing, stop_of])
    walk = variant(shap_walk.explain_tile, (shap_walk.route, route))
    return SumOfTrees(
        branches, Steps(steps.ravel(), np.zeros(1, np.int64), tree.upper), walk, np.zeros(class_count), trees_of
    )
