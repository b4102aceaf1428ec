"""Grows a tree to its full size, and turns what is left after pruning into the model's."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputrees.data.edges import EXACT, between
from gputrees.growth.many_way.cases import MANY_WAYS, SLIGHT
from gputrees.growth.many_way.levels import WAY_BITS, Dealt, Level, Levels, Splits, ranges
from gputrees.growth.many_way.scoring import CHOSEN, GAIN, LAST_LEFT, THRESHOLD, Rules
from gputrees.model.many_way import ManyWayTree
from gputrees.model.trees import LEAF, starts_of
from gputrees_backends.layout import CATEGORICAL, FIRST_EDGE
from gputrees_backends.protocol import HostArray

MANY_LEVELS = 0.3  # for each case: such a feature's gain would swamp the average


# A split with up to this many ways also has leaves for those that no case took. With more, they would fill the memory.
MOST_LISTED_WAYS = 64


class Grown(NamedTuple):
    """Its nodes are numbered level after level. The last is a spare leaf, for every branch that has no node."""

    splits: Splits
    weight: HostArray
    errors: HostArray
    branches: HostArray  # that lead to the nodes, ascending
    level_starts: HostArray

    def children(self, levels: Levels, level: Level) -> tuple[Dealt, HostArray]:
        """Deal a level's cases. Return its children as nodes, and their ways."""
        below, parents = levels.deal(level, self.splits)
        places = np.searchsorted(self.branches, below.nodes)
        nodes = np.where(self.branches[places] == below.nodes, places, len(self.branches) - 1)
        return Dealt(below._replace(nodes=nodes), parents), below.nodes % 2**WAY_BITS


def grow(levels: Levels, rules: Rules, deepest: int | None) -> Grown:
    backend, ways_of, level = levels.backend, levels.table.bin_counts - 1, levels.root()
    census, done = levels.count(level), 0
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
        numbers = np.arange(done, done := done + count)
        splits = Splits(feature, bound, ways, numbers, choices[:, THRESHOLD], choices[:, GAIN])
        parts.append((*splits, census.weight, census.errors, level.nodes))
        if not ways.any():
            starts = starts_of(np.array([len(part[0]) for part in parts]))
            spare = *([0] for _ in range(len(splits) + 2)), [2**63 - 1]
            *columns, weight, errors, branches = map(np.concatenate, zip(*parts, spare, strict=True))
            return Grown(Splits(*columns), weight, errors, branches, starts)
        level = levels.deal(level._replace(nodes=np.arange(count)).take(ways > 0), splits).level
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


def _with_empty_leaves(grown: Grown, dealt: Dealt, ways: HostArray, due: HostArray) -> tuple[Dealt, HostArray]:
    """Give the parent in place p all of its first due[p] ways."""
    taken = dealt.parents << WAY_BITS | ways
    listed = np.union1d(taken, ranges((np.arange(len(due)) << WAY_BITS) + 1, due))
    columns = np.full(len(listed), len(grown.branches) - 1), np.zeros_like(listed), np.zeros_like(listed)
    for column, known in zip(columns, dealt.level, strict=False):
        column[np.searchsorted(listed, taken)] = known
    return Dealt(Level(*columns, dealt.level.cases), listed >> WAY_BITS), listed % 2**WAY_BITS


def finish(levels: Levels, grown: Grown, ends: list[HostArray] | None) -> ManyWayTree:
    """`ends` are `range_ends`, if numbers are split many ways."""
    splits, level, taken, parts = grown.splits, levels.root(), np.zeros(1, np.int64), []
    is_categorical = levels.backend.download(levels.table.bins.columns)[:, CATEGORICAL] != 0
    while True:
        census, ways = levels.count(level), splits.ways[level.nodes]
        pairs = levels.backend.download(census.pairs)[:-1].reshape(-1, 2)[ranges(census.first_pairs, census.present)]
        lists = census.present, pairs[:, 0].astype(np.int32), pairs[:, 1] / np.repeat(census.units, census.present)
        parts.append((level.nodes, taken, child_counts := np.zeros_like(ways), census.weight, *lists))
        if not ways.any():
            break
        level, due = level.take(ways > 0), ways[ways > 0]
        due[is_categorical[splits.feature[level.nodes]] & (due > MOST_LISTED_WAYS)] = 0
        (level, parents), taken = _with_empty_leaves(grown, *grown.children(levels, level), due)
        child_counts[ways > 0] = np.bincount(parents)
    nodes, taken, child_counts, weight, *votes = map(np.concatenate, zip(*parts, strict=True))
    above, upper = np.repeat(nodes, child_counts), taken[1:].astype(np.float64)
    by_number = ~is_categorical[splits.feature[above]]
    if ends is None:
        upper[by_number] = np.where(upper == 1, splits.threshold[above], np.inf)[by_number]
    else:
        firsts = starts_of(np.array(list(map(len, ends))))[splits.feature[above]]
        upper[by_number] = np.concatenate(ends)[(firsts + taken[1:] - 1)[by_number]]
    feature, gain = np.where(child_counts, splits.feature[nodes], LEAF), np.where(child_counts, splits.gain[nodes], 0.0)
    return ManyWayTree(feature.astype(np.int32), child_counts, np.append(np.inf, upper), weight, gain, *votes)
