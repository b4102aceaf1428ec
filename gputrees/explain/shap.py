"""SHAP values of any model that is a sum of trees."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import roots_sh_legendre

from gputrees.data.binning import keyed_blocks
from gputrees.data.codes import Reader
from gputrees.data.tables import Table
from gputrees.explain.shap_walk import NONE, Branches, Steps, Task, explain_tile, level_words, mark_above, trace_path
from gputrees.model.predictor import prepare_keyed
from gputrees.model.trees import LEAF, Trees
from gputrees_backends.devices import host_backend
from gputrees_backends.protocol import Array, Backend, HostArray

WARP = 32
MOST_TILE_ROWS = 128  # a path's products and sums then stay in a CPU's nearest cache

_quadrature = cache(roots_sh_legendre)


class SumOfTrees(NamedTuple):
    """On the host. Each output is its start plus, from each of its trees, the value of the leaf that a row reaches."""

    branches: Branches
    routes: Any  # the record that `walk` takes
    walk: Any  # `explain_tile`, or a variant
    start: HostArray
    trees_of: Callable[[int], tuple[HostArray, HostArray]]  # an output's roots, and each node's value: 0 for a split
    mirrored: bool = False  # there are two outputs, and their sum never changes


def traced(
    feature: HostArray, parent: HostArray, first_child: HostArray, next_sibling: HostArray, rows: HostArray
) -> Any:
    """Return the `Branches` of nodes that have this many training `rows`, by weight or by count."""
    count = len(parent)
    totals = np.bincount(parent + 1, rows, count + 1)[parent + 1]
    share = np.divide(rows, totals, out=np.zeros(count), where=totals > 0)
    found: Any = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count), np.empty(count)
    branches = Branches(feature.astype(np.int64), parent, first_child, next_sibling, share, *found)
    host_backend(None).each(trace_path, count, branches, cost=50)
    return branches


def sum_of(trees: Trees, category_counts: HostArray, start: HostArray, factor: float, by_count: bool) -> SumOfTrees:
    """Tree t adds `factor` times its leaf to output t % outputs, unless its leaves vote."""
    left = trees.left_child
    splits, parent, next_sibling = np.flatnonzero(left != LEAF), np.full(len(left), NONE), np.full(len(left), NONE)
    parent[left[splits]] = parent[left[splits] + 1] = splits
    next_sibling[left[splits]] = left[splits] + 1
    branches = traced(trees.feature, parent, left, next_sibling, 1.0 * (trees.count if by_count else trees.weight))
    walk, roots, slots = prepare_keyed(trees, category_counts, None).walk, trees.roots, trees.vote_slots
    voters = np.repeat(np.flatnonzero(left == LEAF), trees.vote_counts) if len(slots) else None
    values = factor * (np.where(left == LEAF, trees.value, 0.0) if voters is None else trees.votes)

    def trees_of(output: int) -> tuple[HostArray, HostArray]:
        if voters is None:
            return roots[output :: len(start)].copy(), values
        return roots, 1.0 * np.bincount(voters[slots == output], values[slots == output], len(left))

    return SumOfTrees(branches, Steps(walk.steps.reshape(-1), walk.sets[0], np.zeros(1)), explain_tile, start, trees_of)


def expected_values(model: SumOfTrees) -> HostArray:
    branches: Any = model.branches
    root_of = np.maximum.accumulate(np.arange(len(branches.parent)) * (branches.parent == NONE))
    means = []
    for roots, values in map(model.trees_of, range(len(model.start))):
        means.append(np.bincount(root_of, values * branches.reach)[roots].sum())
    expected: HostArray = model.start + means
    return expected


def shap_values(backend: Backend, model: SumOfTrees, table: Table, category_counts: HostArray) -> Array:
    """Return a (rows, features, outputs) view."""
    xp, feature_count, outputs = backend.xp, len(category_counts), len(model.start)
    depth = int(np.max(model.branches.depth))  # type: ignore[call-overload]
    points, weights = _quadrature(max(1, (min(depth, feature_count) + 1) // 2))
    tile = min(MOST_TILE_ROWS, WARP * max(1, -(-table.row_count // (WARP * backend.narrow_teams))))
    room = backend.histogram_bytes // 8
    tile = max(1, min(tile, table.row_count, room // ((depth + 1) * level_words(len(points), 1))))
    words = (depth + 1) * level_words(len(points), tile) + WARP
    teams = max(1, min(backend.narrow_teams, -(-table.row_count // tile), room // words))
    scratch = xp.zeros((teams, words), dtype=xp.int64, device=backend.device)
    owed = xp.zeros(outputs * feature_count * table.row_count, dtype=xp.float64, device=backend.device)

    branches, routes = (_on(backend, record) for record in (model.branches, model.routes))
    rule = backend.receive(points), backend.receive(weights), len(points), tile
    for output in range(model.mirrored, outputs):
        roots, values = model.trees_of(output)
        values, matters = backend.receive(values), xp.zeros_like(branches.parent)
        backend.each(mark_above, values.shape[0], branches.parent, values, matters, cost=3)
        trees = backend.receive(roots), len(roots), values, matters
        for rows, keys in keyed_blocks(backend, table, category_counts):
            task = Task(*trees, *rule, owed[output * feature_count * table.row_count + rows.start :], table.row_count)
            given, count = (branches, routes, task, Reader.of(backend, keys)), keys.shape[1]
            work = count * len(points) * values.shape[0]
            backend.each_team(model.walk, -(-count // tile), scratch, *given, wide=False, work=work)
    owed = xp.reshape(owed, (outputs, feature_count, table.row_count))
    if model.mirrored:
        owed[0, ...] = -owed[1, ...]
    return xp.permute_dims(owed, (2, 1, 0))


def _on(backend: Backend, record: Any) -> Any:
    if isinstance(record, tuple):
        return type(record)(*(_on(backend, field) for field in record))
    return backend.receive(record) if isinstance(record, np.ndarray) else record
