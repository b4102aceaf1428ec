"""Prunes a grown tree in place. A split becomes a leaf by losing its ways."""

from collections.abc import Generator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import ndtri

from gputrees.growth.many_way.cases import SLIGHT
from gputrees.growth.many_way.growing import Grown
from gputrees.growth.many_way.levels import WAY_BITS, Level, Levels
from gputrees.model.trees import starts_of
from gputrees_backends.protocol import HostArray

# Quinlan's margins, in cases: by which a split must lower the training errors, and the estimated ones.
LEAST_CORRECTION = 1e-3
LEAST_ADVANTAGE = 0.1 + SLIGHT


def _summed_upward(grown: Grown, own: HostArray, floor: float) -> HostArray:
    """Return each node's own amount plus its children's results, each taken as at least `floor`."""
    totals = own.copy()
    for (start, stop), (_, end) in reversed(list(pairwise(pairwise(grown.level_starts.tolist())))):
        parents = (grown.branches[stop:end] >> WAY_BITS) - start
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
    count, seen, z = np.maximum(weight, SLIGHT), np.maximum(errors, 1.0), -float(ndtri(confidence))
    rate = np.minimum((seen + 0.5) / count, 1.0)
    spread = z * np.sqrt(rate * (1 - rate) / count + (z / count / 2) ** 2)
    limit = (rate + z * z / count / 2 + spread) / (1 + z * z / count) * count
    added = np.where(seen + 0.5 >= count, np.maximum(count - seen, 0.0), limit - seen)
    spotless = -count * np.expm1(np.log(confidence) / count)
    return np.where(weight < SLIGHT, 0.0, errors + np.where(errors < 1, spotless + errors * (added - spotless), added))


class PessimisticPruner:
    """From the bottom up, replaces a subtree with a leaf or its heaviest branch, if that promises no more errors."""

    def __init__(self, levels: Levels, grown: Grown, confidence: float) -> None:
        self.levels, self.grown, self.confidence = levels, grown, confidence

    def prune(self) -> None:
        # Calls are stacked by hand, since a tree may be deeper than Python lets them nest.
        calls, answer = [self._prune(self.levels.root())], None
        while calls:
            try:
                calls.append(self._prune(calls[-1].send(answer)))
                answer = None
            except StopIteration as finished:
                calls.pop()
                answer = finished.value

    def _as_leaves(self, level: Level) -> tuple[HostArray, HostArray]:
        census = self.levels.count(level)
        return census.weight, pessimistic_errors(census.weight, census.errors, self.confidence)

    def _prune(self, level: Level) -> Generator[Level, Any, tuple[HostArray, HostArray]]:
        """Return the nodes' weights and estimated errors. Yield a level to get that level's."""
        splits, (weight, estimate) = self.grown.splits, self._as_leaves(level)
        due = np.flatnonzero(splits.ways[level.nodes])
        while len(due):
            own, nodes = level.take(due), level.nodes[due]
            (children, parents), _ = self.grown.children(self.levels, own)
            weights, estimates = yield children
            firsts = starts_of(np.bincount(parents))[:-1]
            as_leaf, as_tree = estimate[due], np.add.reduceat(estimates, firsts)
            is_heaviest = weights >= np.maximum.reduceat(weights, firsts)[parents] - SLIGHT
            heaviest = children.nodes[np.maximum.reduceat(np.arange(len(parents)) * is_heaviest, firsts)]
            del children
            as_branch = self._estimate_below(own._replace(nodes=heaviest))
            is_cut = as_leaf <= np.minimum(as_tree, as_branch) + LEAST_ADVANTAGE
            is_raised = ~is_cut & (as_branch <= as_tree + LEAST_ADVANTAGE)
            estimate[due] = np.where(is_cut | is_raised, as_leaf, as_tree)
            splits.ways[nodes[is_cut]] = 0
            for column in splits:
                column[nodes[is_raised]] = column[heaviest[is_raised]]
            due = due[is_raised]  # a raised branch has more cases than before, so it is pruned again
        return weight, estimate

    def _estimate_below(self, level: Level) -> HostArray:
        """Return the errors that each node's subtree promises for the cases that the level gives it."""
        totals, owners = np.zeros(len(level.nodes)), np.arange(len(level.nodes))
        while True:
            if (is_leaf := self.grown.splits.ways[level.nodes] == 0).any():
                totals += np.bincount(owners[is_leaf], self._as_leaves(level.take(is_leaf))[1], len(totals))
            if is_leaf.all():
                return totals
            (level, parents), _ = self.grown.children(self.levels, level.take(~is_leaf))
            owners = owners[~is_leaf][parents]
