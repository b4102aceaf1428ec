"""Works on many nodes' cases at once, on the device."""

from typing import Any, NamedTuple

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.data.codes import Reader
from gputrees.growth.many_way import cases as formulas
from gputrees.growth.many_way.cases import CASES, HEAVIEST, PRESENT, ROW_BITS, SLIGHT, UNITS, WAY, WEIGHT, WHOLE, Rows
from gputrees.growth.many_way.scoring import SCORE_FIELDS, Rules, choose_test, score_feature, scratch_words
from gputrees.model.trees import starts_of
from gputrees.numerics.elementary import exponent_above, power_of_two
from gputrees_backends.protocol import Array, Backend, HostArray

WEIGHT_BITS = 61
NANOSECONDS_PER_CASE = 20


WAY_BITS = 32  # a branch is a split's number above a way


class Level(NamedTuple):
    """Some nodes, each with a range of `cases`."""

    nodes: HostArray
    starts: HostArray
    sizes: HostArray
    cases: Array

    def take(self, which: HostArray) -> "Level":
        return Level(self.nodes[which], self.starts[which], self.sizes[which], self.cases)


class Splits(NamedTuple):
    """For each node of a tree. A leaf has no ways."""

    feature: HostArray
    bound: HostArray
    ways: HostArray  # also those that no case takes
    number: HostArray  # in the branches of its children; a raised split brings its own
    threshold: HostArray
    gain: HostArray  # in bits for each case


class Dealt(NamedTuple):
    """The children that get cases, so that a feature's other levels cost nothing."""

    level: Level  # whose `nodes` are branches, ascending within each parent
    parents: HostArray  # places in the level above


class Census(NamedTuple):
    """Of each node of a level. Weights are in cases."""

    units: HostArray
    weight: HostArray
    errors: HostArray  # the weight outside its heaviest class
    present: HostArray  # classes
    first_pairs: HostArray
    pairs: Array


def ranges(starts: HostArray, sizes: HostArray) -> HostArray:
    """Return the numbers of all the ranges, in turn."""
    places = starts_of(sizes)
    numbers: HostArray = np.repeat(starts - places[:-1], sizes) + np.arange(places[-1])
    return numbers


class Levels:
    """`weights` are in cases, and add up to `total`."""

    def __init__(
        self,
        backend: Backend,
        table: BinnedTable,
        classes: HostArray,
        weights: HostArray | None,
        total: float,
        shares: bool,
    ) -> None:
        self.backend, self.table, self.class_count = backend, table, int(classes.max()) + 1
        self.case = power_of_two(WEIGHT_BITS - exponent_above(total))
        units = (np.ones(1) if weights is None else weights) * (self.case / WHOLE)
        labels = backend.untyped(backend.receive(classes.astype(np.uint16)))
        codes = Reader.of(backend, table.bins.by_column)
        self.rows = Rows(codes, labels, self.class_count, weights is not None, backend.receive(units))
        self.shares_missing = shares  # otherwise such a case stops at the split
        most_ways = max(table.most_categories, 2 if shares else int(table.bin_counts.max()))
        words = max(self.class_count, 2 * most_ways + 2) + 16  # no two teams share a cache line
        self.totals = self._zeros(max(1, min(backend.narrow_teams, backend.histogram_bytes // (8 * words))), words)

    def _zeros(self, *shape: int, dtype: str = "int64") -> Array:
        return self.backend.xp.zeros(shape, dtype=getattr(self.backend.xp, dtype), device=self.backend.device)

    def _each(self, formula: Any, level: Level, tasks: int, scratch: Array, *arguments: Any) -> None:
        wide = bool(level.sizes.sum() > self.backend.narrow_team_rows * len(level.sizes))
        count, work = tasks * len(level.sizes), NANOSECONDS_PER_CASE * tasks * int(level.sizes.sum())
        self.backend.each_team(formula, count, scratch, self.rows, *arguments, wide=wide, work=work)

    def _table(self, level: Level, *fields: HostArray) -> Array:
        return self.backend.receive(np.column_stack([level.starts, level.sizes, *fields]))

    def root(self) -> Level:
        xp, count = self.backend.xp, self.table.row_count
        cases = xp.arange(count, dtype=xp.int64, device=self.backend.device) + (WHOLE << ROW_BITS)
        return Level(np.zeros(1, np.int64), np.zeros(1, np.int64), np.full(1, count, np.int64), cases)

    def count(self, level: Level) -> Census:
        firsts = starts_of(np.minimum(level.sizes, self.class_count))
        found, pairs = self._zeros(len(level.nodes), 3), self._zeros(2 * int(firsts[-1]) + 1)
        self._each(
            formulas.count_classes, level, 1, self.totals, level.cases, self._table(level, firsts[:-1]), found, pairs
        )
        found = self.backend.download(found)
        units, errors = found[:, WEIGHT], found[:, WEIGHT] - found[:, HEAVIEST]
        return Census(units, units / self.case, errors / self.case, found[:, PRESENT], firsts[:-1], pairs)

    def deal(self, level: Level, splits: Splits) -> Dealt:
        backend, tests = self.backend, (splits.feature[level.nodes], splits.bound[level.nodes])
        room = np.minimum(level.sizes, splits.ways[level.nodes] + 1)
        found = self._zeros(int(room.sum()), 3)
        self._each(
            formulas.find_ways,
            level,
            1,
            self.totals,
            level.cases,
            self._table(level, *tests, starts_of(room)[:-1]),
            found,
        )
        found, parents = backend.download(found), np.repeat(np.arange(len(room)), room)
        used = np.flatnonzero(found[:, CASES])
        used = used[np.argsort(parents[used] << WAY_BITS | found[used, WAY])]
        ways, sizes, units, parents = found[used, WAY], found[used, CASES], found[used, UNITS], parents[used]

        counts, is_child = np.bincount(parents), ways > 0
        firsts = starts_of(counts)[:-1]
        shares = units * is_child / np.maximum(np.add.reduceat(units * is_child, firsts), 1)[parents]
        shares *= (shares > SLIGHT) & self.shares_missing
        sizes += (sizes * ~is_child)[firsts][parents] * (shares > 0)
        starts = starts_of(sizes)
        dealt = backend.xp.empty(int(starts[-1]), dtype=backend.xp.int64, device=backend.device)
        slots = map(backend.receive, (ways, starts, shares))
        self._each(
            formulas.deal_cases,
            level,
            1,
            self.totals,
            level.cases,
            self._table(level, *tests, firsts, counts),
            *slots,
            dealt,
        )
        branches = splits.number[level.nodes][parents] << WAY_BITS | ways
        return Dealt(Level(branches, starts[:-1], sizes, dealt).take(is_child), parents[is_child])

    def choose(self, level: Level, units: HostArray, rules: Rules, averaged: Array) -> HostArray:
        """Return a row of SCORE_FIELDS for each node. Only the `averaged` features count towards the average gain."""
        backend, table, width = self.backend, self.table, rules.feature_count
        words = scratch_words(self.class_count, int(level.sizes.max()))
        teams = max(1, min(backend.narrow_teams, len(units) * width, backend.batch_bytes // (16 * words)))
        scratch, choices = self._zeros(teams, words), self._zeros(len(units), SCORE_FIELDS, dtype="float64")
        height = max(1, backend.block_cells // (SCORE_FIELDS * width))
        for first in range(0, len(units), height):
            run = np.arange(first, min(first + height, len(units)))
            part, scores = level.take(run), self._zeros(len(run) * width, SCORE_FIELDS, dtype="float64")
            nodes, columns = self._table(part, units[run]), table.bins.columns
            self._each(score_feature, part, width, scratch, rules, columns, level.cases, nodes, scores)
            own = choices[first : first + len(run), :]
            backend.each(choose_test, len(run), rules, averaged, columns, table.edges, scores, own, cost=5 * width)
        return backend.download(choices)
