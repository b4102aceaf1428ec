"""Prunes a grown tree in place. A split becomes a leaf by losing its ways."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import ndtri

from gputrees.growth.many_way.cases import SLIGHT
from gputrees.growth.many_way.growing import Grown
from gputrees.growth.many_way.levels import Level, Levels, Splits
from gputrees.model.trees import starts_of
from gputrees_backends.protocol import HostArray

# Quinlan's margins, in cases: by which a split must lower the training errors, and the estimated ones.
LEAST_CORRECTION = 1e-3
LEAST_ADVANTAGE = 0.1 + SLIGHT


def _summed_upward(grown: Grown, own: HostArray, floor: float) -> HostArray:
    """Return each node's own amount plus its children's results, each taken as at least `floor`."""
    totals, ways = own.copy(), grown.splits.ways
    for (start, stop), (_, end) in reversed(list(pairwise(pairwise(grown.level_starts.tolist())))):
        parents = np.repeat(np.arange(stop - start), ways[start:stop])
        totals[start:stop] += np.bincount(parents, np.maximum(totals[stop:end], floor), stop - start)
    return totals


def prune_by_entropy(grown: Grown, alpha: float) -> None:
    """Keep the subtree with the least sum of its leaves' entropies, in bits times cases, and alpha for each leaf."""
    ways = grown.splits.ways
    worth = np.where(ways > 0, grown.splits.gain * grown.weight - alpha * (ways - 1), 0.0)
    ways[_summed_upward(grown, worth, 0.0) <= 0] = 0


def collapse(grown: Grown) -> None:
    """Undo each subtree that gets no more training cases right than a leaf would."""
    ways = grown.splits.ways
    ways[_summed_upward(grown, np.where(ways > 0, 0.0, grown.errors), 0.0) >= grown.errors - LEAST_CORRECTION] = 0


def pessimistic_errors(weight: HostArray, errors: HostArray, confidence: float) -> HostArray:
    """Return the upper confidence limit of leaves' errors.

    It is exact for none, by the normal approximation from one up, and on a straight line between.
    """
    count, seen, z = np.maximum(weight, SLIGHT), np.maximum(errors, 1.0), float(ndtri(1 - confidence))
    rate = np.minimum((seen + 0.5) / count, 1.0)
    spread = z * np.sqrt(rate * (1 - rate) / count + (z / count / 2) ** 2)
    limit = (rate + z * z / count / 2 + spread) / (1 + z * z / count) * count
    added = np.where(seen + 0.5 >= count, np.maximum(count - seen, 0.0), limit - seen)
    spotless = -count * np.expm1(np.log(confidence) / count)
    return np.where(weight < SLIGHT, 0.0, errors + np.where(errors < 1, spotless + errors * (added - spotless), added))


class PessimisticPruner:
    """From the bottom up, replaces a subtree with a leaf or its heaviest branch, if that promises no more errors."""

    def __init__(self, levels: Levels, splits: Splits, confidence: float) -> None:
        self.levels, self.splits, self.confidence = levels, splits, confidence
        self.weight, self.estimate = np.zeros(len(splits.ways)), np.zeros(len(splits.ways))

    def prune(self) -> None:
        # Calls are stacked by hand, since a tree may be deeper than Python lets them nest.
        calls = [self._prune(self.levels.root())]
        while calls:
            if (below := next(calls[-1], None)) is None:
                calls.pop()
            else:
                calls.append(self._prune(below))

    def _as_leaves(self, level: Level) -> tuple[HostArray, HostArray]:
        census = self.levels.count(level)
        return census.weight, pessimistic_errors(census.weight, census.errors, self.confidence)

    def _prune(self, level: Level) -> Iterator[Any]:
        """Yield each level that must be pruned first."""
        splits = self.splits
        self.weight[level.nodes], self.estimate[level.nodes] = self._as_leaves(level)
        while len((level := level.take(splits.ways[level.nodes] > 0)).nodes):
            nodes, children = level.nodes, self.levels.deal(level, splits)
            yield children
            firsts, weights = starts_of(splits.ways[nodes])[:-1], self.weight[children.nodes]
            as_leaf, as_tree = self.estimate[nodes], np.add.reduceat(self.estimate[children.nodes], firsts)
            is_heaviest = weights >= np.repeat(np.maximum.reduceat(weights, firsts), splits.ways[nodes]) - SLIGHT
            heaviest = np.maximum.reduceat(children.nodes * is_heaviest, firsts)
            del children
            as_branch = self._estimate_below(level._replace(nodes=heaviest))
            is_cut = as_leaf <= np.minimum(as_tree, as_branch) + LEAST_ADVANTAGE
            is_raised = ~is_cut & (as_branch <= as_tree + LEAST_ADVANTAGE)
            self.estimate[nodes] = np.where(is_cut | is_raised, as_leaf, as_tree)
            splits.ways[nodes[is_cut]] = 0
            for column in splits:
                column[nodes[is_raised]] = column[heaviest[is_raised]]
            level = level.take(is_raised)  # a raised branch has more cases than before, so it is pruned again

    def _estimate_below(self, level: Level) -> HostArray:
        """Return the errors that each node's subtree promises for the cases that the level gives it."""
        totals, owners = np.zeros(len(level.nodes)), np.arange(len(level.nodes))
        while True:
            ways = self.splits.ways[level.nodes]
            if (is_leaf := (ways == 0) & (level.sizes > 0)).any():
                totals += np.bincount(owners[is_leaf], self._as_leaves(level.take(is_leaf))[1], len(totals))
            if not ways.any():
                return totals
            level, owners = self.levels.deal(level.take(ways > 0), self.splits), np.repeat(owners, ways)
