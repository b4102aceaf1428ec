"""Formulas for path-dependent SHAP values, in one walk of each tree.

Let z be the share of the training rows that a path's splits on one feature let through, and o be 1 if they let this row
through. With f(t) = z + (o - z) t, the feature is owed the integral over 0..1 of

    the leaf's value * (the product of all the path's features' f) * (o - z) / f.

That is a polynomial, which Gauss-Legendre points integrate exactly. The product is carried down the tree and the sum
over leaves back up. A branch adds what its feature is owed below it, less what the last branch on that feature added.
"""

from typing import NamedTuple

from gputrees.data.codes import Reader, code_in
from gputrees.model.routing import above_key, above_key_or_unlisted, by_set, child_of
from gputrees_backends.formulas import Floats, Ints, apart, bits_float, float_bits, past
from gputrees_backends.formulas.team import LANE, LANES, meet

NONE = -1
EVERY_CHILD = -1  # takes its share of a row whose value is missing, so that the feature is owed nothing
# How a row stands to a branch.
LOST = 0  # an earlier branch on the feature has turned it away
TURNED_AWAY = 1
FOLLOWS = 2


class Branches(NamedTuple):
    """For each node, and the branch that leads to it. A parent comes before its children."""

    feature: Ints  # of its own split
    parent: Ints
    first_child: Ints
    next_sibling: Ints
    share: Floats  # of its parent's training rows
    # What `trace_path` finds.
    depth: Ints
    earlier: Ints  # the last branch above on the same feature
    cover: Floats  # z
    reach: Floats  # the share of the root's rows


class Steps(NamedTuple):
    """See `protocol.Walk`."""

    steps: Ints
    sets: Ints
    uppers: Floats  # of a many-way tree


class Task(NamedTuple):
    """One output's trees, and a block of rows."""

    roots: Ints
    tree_count: int
    values: Floats
    matters: Ints  # whether any leaf from the node down has a value
    points: Floats
    weights: Floats
    point_count: int
    tile: int  # rows that a team takes at once
    owed: Floats  # a run of rows for each feature, `step` apart
    step: int


class Effect(NamedTuple):
    """Of a branch at one point: on the product, and on what is owed, for each way that a row can stand."""

    lost: float
    turned_away: float
    follows: float
    owed_away: float
    owed_following: float


def trace_path(node: int, branches: Branches) -> None:
    depth = 0
    earlier = NONE
    cover = 1.0
    reach = 1.0
    above = node
    while branches.parent[above] != NONE:
        if branches.feature[branches.parent[above]] == branches.feature[branches.parent[node]]:
            earlier = above if earlier == NONE and above != node else earlier
            cover *= branches.share[above]
        reach *= branches.share[above]
        depth += 1
        above = branches.parent[above]
    branches.depth[node] = depth
    branches.earlier[node] = earlier
    branches.cover[node] = cover
    branches.reach[node] = reach


def mark_above(node: int, parent: Ints, values: Floats, matters: Ints) -> None:
    above = node if values[node] != 0.0 else NONE
    while above != NONE and matters[above] == 0:
        matters[above] = 1
        above = parent[above]


def level_words(point_count: int, tile: int) -> int:
    """A team has, for each depth and row: the child taken, how it stands, the points' products, and their sums.

    Were products and sums interleaved, a CPU's compiler could not tell them apart, and would not vectorise.
    """
    return (2 + 2 * point_count) * tile


def _effect(branches: Branches, node: int, task: Task, point: int) -> Effect:
    t = task.points[point]
    cover = branches.cover[node]
    before = branches.cover[branches.earlier[node]] if branches.earlier[node] != NONE else 1.0
    per_before = 1.0 / (before + (1.0 - before) * t)
    factor = cover + (1.0 - cover) * t
    added = (1.0 - before) * per_before
    return Effect(
        branches.share[node],
        cover * (1.0 - t) * per_before,
        factor * per_before,
        task.weights[point] * (-1.0 / (1.0 - t) - added),
        task.weights[point] * ((1.0 - cover) / factor - added),
    )


def _factor(effect: Effect, stands: int) -> float:
    return effect.follows if stands == FOLLOWS else (effect.turned_away if stands == TURNED_AWAY else effect.lost)


def _owed(effect: Effect, stands: int) -> float:
    return effect.owed_following if stands == FOLLOWS else (effect.owed_away if stands == TURNED_AWAY else 0.0)


@apart
def route(routes: Steps, table: Reader, node: int, feature: int, first: int, size: int, taken: Ints) -> None:
    bound = routes.steps[2 * node]
    link = routes.steps[2 * node + 1]
    if table.size != 0 and not by_set(link):  # the usual case gets a loop of its own, which vectorises
        keys = past(table.words, feature * table.row_count + first)
        for row in range(LANE, size, LANES):
            taken[row] = child_of(link) + int(above_key(bound, link, keys[row]))
        return
    for row in range(LANE, size, LANES):
        key = code_in(table, first + row, feature)
        taken[row] = child_of(link) + int(above_key_or_unlisted(bound, link, key, routes.sets))


@apart
def _enter(branches: Branches, task: Task, node: int, size: int, scratch: Ints, owed: Floats) -> None:
    """A leaf is settled at once."""
    words = level_words(task.point_count, task.tile)
    above = past(scratch, (branches.depth[node] - 1) * words)
    stands = past(above, words + task.tile)
    earlier = branches.earlier[node]
    stood = past(scratch, (branches.depth[earlier] if earlier != NONE else 0) * words + task.tile)
    for row in range(LANE, size, LANES):
        is_lost = (stood[row] != FOLLOWS) | (above[row] == EVERY_CHILD)
        stands[row] = LOST if is_lost else TURNED_AWAY + int(above[row] == node)
    value = task.values[node]
    for point in range(task.point_count):
        effect = _effect(branches, node, task, point)
        products = past(above, (2 + point) * task.tile)
        if branches.first_child[node] != NONE:
            own = past(products, words)
            for row in range(LANE, size, LANES):
                own[row] = float_bits(bits_float(products[row]) * _factor(effect, stands[row]))
        else:
            sums = past(products, task.point_count * task.tile)
            for row in range(LANE, size, LANES):
                worth = bits_float(products[row]) * _factor(effect, stands[row]) * value
                sums[row] = float_bits(bits_float(sums[row]) + worth)
                owed[row] += worth * _owed(effect, stands[row])


@apart
def _leave(branches: Branches, task: Task, node: int, size: int, scratch: Ints, owed: Floats) -> None:
    """Settle a split, and clear its sums."""
    words = level_words(task.point_count, task.tile)
    stands = past(scratch, branches.depth[node] * words + task.tile)
    for point in range(task.point_count):
        effect = _effect(branches, node, task, point)
        sums = past(scratch, (branches.depth[node] - 1) * words + (2 + task.point_count + point) * task.tile)
        own = past(sums, words)
        for row in range(LANE, size, LANES):
            worth = bits_float(own[row])
            own[row] = 0
            sums[row] = float_bits(bits_float(sums[row]) + worth)
            owed[row] += worth * _owed(effect, stands[row])


def _first_that_matters(branches: Branches, task: Task, node: int) -> int:
    while node != NONE and task.matters[node] == 0:
        node = branches.next_sibling[node]
    return node


def explain_tile(index: int, scratch: Ints, branches: Branches, routes: Steps, task: Task, table: Reader) -> None:
    """A lane keeps to its own rows. Below the roots' level, the sums are zero between tasks."""
    first = index * task.tile
    size = min(task.tile, table.row_count - first)
    words = level_words(task.point_count, task.tile)
    for row in range(LANE, size, LANES):
        scratch[task.tile + row] = FOLLOWS
        for point in range(task.point_count):
            scratch[(2 + point) * task.tile + row] = float_bits(1.0)
            scratch[(2 + task.point_count + point) * task.tile + row] = 0
    for tree in range(task.tree_count):
        split = task.roots[tree]
        node = _first_that_matters(branches, task, branches.first_child[split])
        if node != NONE:
            route(routes, table, split, branches.feature[split], first, size, scratch)
        while node != NONE or split != task.roots[tree]:
            is_done = node == NONE
            node = split if is_done else node
            split = branches.parent[node]
            owed = past(task.owed, branches.feature[split] * task.step + first)
            if is_done:
                _leave(branches, task, node, size, scratch, owed)
            else:
                _enter(branches, task, node, size, scratch, owed)
            if is_done or branches.first_child[node] == NONE:
                node = _first_that_matters(branches, task, branches.next_sibling[node])
            else:
                split = node
                node = _first_that_matters(branches, task, branches.first_child[split])
                route(
                    routes,
                    table,
                    split,
                    branches.feature[split],
                    first,
                    size,
                    past(scratch, branches.depth[split] * words),
                )
    meet()
