"""Grows a tree to its full size, and turns what is left after pruning into the model's."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputrees.data.edges import EXACT, between
from gputrees.growth.many_way.cases import MANY_WAYS, SLIGHT
from gputrees.growth.many_way.levels import Levels, Splits, ranges
from gputrees.growth.many_way.scoring import CHOSEN, GAIN, LAST_LEFT, THRESHOLD, Rules
from gputrees.model.many_way import ManyWayTree
from gputrees.model.trees import LEAF, starts_of
from gputrees_backends.layout import CATEGORICAL, FIRST_EDGE
from gputrees_backends.protocol import HostArray

MANY_LEVELS = 0.3  # for each case: such a feature's gain would swamp the average


class Grown(NamedTuple):
    """Its nodes are numbered level after level."""

    splits: Splits
    weight: HostArray
    errors: HostArray
    level_starts: HostArray


def grow(levels: Levels, rules: Rules, deepest: int | None) -> Grown:
    backend, ways_of, level = levels.backend, levels.table.bin_counts - 1, levels.root()
    census = levels.count(level)
    parts: list[tuple[HostArray, ...]] = []
    is_numeric = backend.download(levels.table.bins.columns)[:, CATEGORICAL] == 0
    usual = is_numeric | (ways_of < MANY_LEVELS * census.weight[0] - SLIGHT)
    averaged = backend.receive((usual | ~usual.any()).astype(np.int64))
    while True:
        count, choices = len(level.nodes), np.full((len(level.nodes), 4), float(LEAF))
        is_open = (census.errors > SLIGHT * rules.quinlan) & (census.weight >= 2 * rules.least_cases - SLIGHT)
        if is_open.any() and len(parts) != deepest:
            choices[is_open] = levels.choose(level.take(is_open), census.units[is_open], rules, averaged)
        feature, bound = choices[:, CHOSEN].astype(np.int64), choices[:, LAST_LEFT].astype(np.int64)
        ways = np.where(feature == LEAF, 0, np.where(bound == MANY_WAYS, ways_of[feature], 2))
        first = int(level.nodes[0])
        splits = Splits(
            feature, bound, ways, first + count + starts_of(ways)[:-1], choices[:, THRESHOLD], choices[:, GAIN]
        )
        parts.append((*splits, census.weight, census.errors))
        if not ways.any():
            *columns, weight, errors = map(np.concatenate, zip(*parts, strict=True))
            return Grown(Splits(*columns), weight, errors, starts_of(np.array([len(part[0]) for part in parts])))
        level = levels.deal(level._replace(nodes=np.arange(count)).take(ways > 0), splits)
        census = levels.count(level)


def range_ends(levels: Levels) -> list[HostArray]:
    """Return the highest value of each bin of each numeric feature. The last is infinite."""
    backend, table = levels.backend, levels.table
    edges, ends = backend.download(table.edges), []
    for column, bins in zip(backend.download(table.bins.columns), table.bin_counts.tolist(), strict=True):
        own = edges[column[FIRST_EDGE] :][: bins - 1].tolist()
        inner = [between(*pair, 0.5) for pair in pairwise(own)] if column[EXACT] else own[:-1]
        ends.append(np.array([] if column[CATEGORICAL] else [*inner, np.inf]))
    return ends


def finish(levels: Levels, splits: Splits, ends: list[HostArray] | None) -> ManyWayTree:
    """`ends` are `range_ends`, if numbers are split many ways."""
    level, parts = levels.root(), []
    while True:
        census = levels.count(level)
        pairs = levels.backend.download(census.pairs)[:-1].reshape(-1, 2)[ranges(census.first_pairs, census.present)]
        shares = pairs[:, 1] / np.repeat(census.units, census.present)
        parts.append((level.nodes, census.weight, census.present, pairs[:, 0].astype(np.int32), shares))
        if not splits.ways[level.nodes].any():
            break
        level = levels.deal(level.take(splits.ways[level.nodes] > 0), splits)
    nodes, weight, *votes = map(np.concatenate, zip(*parts, strict=True))
    kept = Splits(*(column[nodes] for column in splits))
    is_split, upper = kept.ways > 0, np.full(len(nodes), np.inf)
    first_child = 1 + starts_of(kept.ways)[:-1]
    by_threshold = is_split & (kept.bound != MANY_WAYS)
    upper[first_child[by_threshold]] = kept.threshold[by_threshold]
    if ends is not None:
        sizes = np.array(list(map(len, ends)))
        by_range = is_split & (sizes[kept.feature] > 0)
        places = ranges(starts_of(sizes)[kept.feature[by_range]], kept.ways[by_range])
        upper[ranges(first_child[by_range], kept.ways[by_range])] = np.concatenate(ends)[places]
    feature, gain = np.where(is_split, kept.feature, LEAF), np.where(is_split, kept.gain, 0.0)
    return ManyWayTree(feature.astype(np.int32), kept.ways, upper, weight, gain, *votes)
