"""Histograms, splits and partitions against naive oracles, on tables drawn at random."""

from typing import NamedTuple

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from gputrees.growth import fields
from gputrees.growth.constraints import unconstrained
from gputrees.growth.settings import Settings
from gputrees.growth.stored.newton import PLAIN
from gputrees.model.routing import BY_SET, MISSING_RIGHT, pack_link, routing_for
from gputrees_backends import layout
from gputrees_backends.protocol import Batch, Bins, Fork
from tests import oracles


class Case(NamedTuple):
    seed: int
    node_sizes: list
    columns: list  # (bins, categorical)
    value_bits: int
    least_leaf: int
    odd_masses: int | None = None  # if given, all the others are equal


cases = st.builds(
    Case,
    st.integers(0, 2**32),
    st.lists(st.sampled_from([0, 1, 2, 7, 33, 200, 700]), min_size=1, max_size=5),
    st.lists(st.tuples(st.sampled_from([2, 3, 9, 34, 70, 256, 600]), st.booleans()), min_size=1, max_size=5),
    st.sampled_from([1, 20, 45]),  # few bits make ties; many make the 32-bit atomics carry
    st.sampled_from([1, 5]),
)
LARGE = Case(0, [9000, 3, 12_000], [(256, False), (5, True), (40, False)], 31, 1)
WIDE = Case(1, [300, 500], [(7, False), (70, True)] * 19, 20, 1)
FEW_VALUED = Case(2, [9000, 3, 700], [(2, False)] * 9 + [(3, True), (9, False), (17, False), (256, False)] * 9, 20, 1)
EQUAL_MASSES = [
    Case(3, [3000, 1500], [(256, False), (4, False), (9, True)], bits, 1, odd)
    for bits, odd in ((30, 0), (45, 0), (20, 1))
]


class Level:
    """One level of two trees, with its rows in a random order."""

    def __init__(self, backend, case):
        self.backend, self.rng = backend, np.random.default_rng(case.seed)
        rng, count = self.rng, max(1, sum(case.node_sizes))
        self.bin_counts, self.categorical = (np.array(part) for part in zip(*case.columns, strict=True))
        dtype = np.min_scalar_type(self.bin_counts.max() - 1)
        self.codes = np.array([rng.integers(rng.integers(2), bins, count) for bins in self.bin_counts], dtype)
        self.rules = Settings(
            None, None, 2, case.least_leaf, len(self.codes), 1.0, len(self.codes), unconstrained(len(self.codes))
        ).rules(count, len(self.codes))
        hessians = rng.integers(0, 2 ** min(case.value_bits, 30), (2, count)) + 1
        if case.odd_masses is not None:
            hessians[:, case.odd_masses :] = 77
        values = rng.integers(-(2**case.value_bits), 2**case.value_bits, (2, count))
        self.cells = np.stack([values, (hessians << self.rules[fields.COUNT_BITS]) + 1], axis=2)
        self.rows = np.concatenate([rng.permutation(count), rng.permutation(count)]).astype(np.uint32)

        self.nodes = np.zeros((2 * len(case.node_sizes), layout.NODE_FIELDS), np.int64)
        self.nodes[:, layout.TREE] = np.repeat([0, 1], len(case.node_sizes))
        self.nodes[:, layout.END] = np.tile(np.cumsum(case.node_sizes), 2) + count * self.nodes[:, layout.TREE]
        self.nodes[:, layout.START] = self.nodes[:, layout.END] - np.tile(case.node_sizes, 2)
        self.nodes[:, [layout.OPEN, layout.SOURCE]] = 1, layout.BUILD
        for node in self.nodes:
            node[[layout.VALUE, layout.MASS]] = self.cells[node[layout.TREE], self.rows_of(node)].sum(axis=0)
        self.scales = np.zeros((2, fields.SCALE_FIELDS))
        self.scales[:, [fields.LEAST_HESSIAN, fields.PENALTY, fields.NOISE]] = (
            [1, 0, 0],
            [2, 3, 2.0**case.value_bits / 9],
        )

        columns = np.zeros((len(self.codes), layout.COLUMN_FIELDS), np.int64)
        columns[:, layout.OFFSET] = np.cumsum(self.bin_counts) - self.bin_counts
        columns[:, layout.BIN_COUNT], columns[:, layout.CATEGORICAL] = self.bin_counts, self.categorical
        by_column = backend.receive(self.codes)
        self.bins = Bins(by_column, backend.group_rows(by_column), backend.receive(columns), int(self.bin_counts.sum()))
        self.batch = Batch(backend.receive(self.cells), None, backend.receive(self.scales), backend.receive(self.rules))

    def rows_of(self, node, rows=None):
        return (self.rows if rows is None else rows)[node[layout.START] : node[layout.END]]

    def naive_sums(self, node):
        return oracles.histogram(self.codes, self.cells[node[layout.TREE]], self.rows_of(node), self.bin_counts)

    def build(self, nodes):
        sums = self.backend.receive(np.full((len(self.nodes), self.bins.cell_count, 2), 77))
        self.backend.build_histograms(self.bins, self.batch, self.backend.receive(self.rows), nodes, sums)
        return sums


@given(case=cases)
@example(case=LARGE)
@example(case=FEW_VALUED)
@example(case=FEW_VALUED._replace(columns=[*FEW_VALUED.columns, (600, True)]))
@example(case=EQUAL_MASSES[0])
@example(case=EQUAL_MASSES[1])
@example(case=EQUAL_MASSES[2])
@example(case=WIDE)
def test_histograms_equal_the_oracles_and_skipped_nodes_are_untouched(backend, case):
    level = Level(backend, case)
    level.nodes[1, layout.SOURCE] = layout.SKIP
    sums = backend.download(level.build(backend.receive(level.nodes)))
    for index, node in enumerate(level.nodes):
        np.testing.assert_array_equal(sums[index], 77 if index == 1 else np.concatenate(level.naive_sums(node)))


@given(case=cases, subtract=st.booleans(), from_rows=st.booleans())
@example(case=LARGE, subtract=True, from_rows=False)
@example(case=LARGE, subtract=True, from_rows=True)
@example(case=WIDE, subtract=False, from_rows=True)
def test_splits_equal_the_oracles(backend, case, subtract, from_rows):
    level = Level(backend, case)
    naive = [level.naive_sums(node) for node in level.nodes]
    flat = np.array([np.concatenate(sums) for sums in naive])
    if subtract:
        for pair in range(len(naive) // 2):
            level.nodes[2 * pair + pair % 2, layout.SOURCE] = pair
    alone = level.nodes[:, layout.END] - level.nodes[:, layout.START] <= 500
    alone &= from_rows and backend.most_rows_alone(level.bins) > 0
    level.nodes[alone, layout.SOURCE] = layout.ROWS_ALONE
    nodes, sets = backend.receive(level.nodes.copy()), backend.receive(np.full((len(naive), 10), -1))
    sums, parents = level.build(nodes), backend.receive(flat[::2] + flat[1::2])
    backend.find_splits(PLAIN, level.bins, level.batch, backend.receive(level.rows), nodes, sets, sums, parents)

    np.testing.assert_array_equal(backend.download(sums)[~alone], flat[~alone])
    for node, members, bins in zip(backend.download(nodes), backend.download(sets), naive, strict=True):
        context = PLAIN.prepare(node.tolist(), 0, level.scales[node[layout.TREE]].tolist(), level.rules.tolist())
        split = oracles.best_split(PLAIN, context, bins, level.categorical, range(len(bins)))
        assert node[layout.GAIN].view(np.float64) == (split.gain if split else 0)
        if split is None:
            continue
        found = node[[layout.FEATURE, layout.BIN, layout.MISSING_LEFT, layout.LEFT_VALUE, layout.LEFT_MASS]].tolist()
        assert found == [split.feature, split.left_codes[-1], split.missing_left, split.value, split.mass]
        occupied = [code for code, (_, mass) in enumerate(bins[split.feature]) if mass]
        if level.categorical[split.feature]:
            bits = np.unpackbits(members.view(np.uint8), bitorder="little")[: len(bins[split.feature])]
            assert np.flatnonzero(bits).tolist() == sorted(split.left_codes)
        else:
            assert node[layout.NEXT_BIN] == next((code for code in occupied if code > node[layout.BIN]), 0)


@given(case=cases)
@example(case=LARGE)
def test_partition_sends_each_row_to_its_side(backend, case):
    level = Level(backend, case)
    rng, parents = level.rng, level.nodes
    split = np.flatnonzero(rng.random(len(parents)) < 0.8)
    if len(split) == 0:
        split = np.array([0])
    sets = rng.integers(-(2**63), 2**63, (len(parents), 10))
    children, goes_left = np.zeros((2 * len(split), layout.NODE_FIELDS), np.int64), []
    for pair, index in enumerate(split):
        node, feature, missing_right = parents[index], rng.integers(len(level.codes)), rng.integers(2)
        codes = level.codes[feature].astype(int)
        if level.categorical[feature]:
            node[[layout.BOUND, layout.LINK]] = 10 * index, pack_link(0, feature, BY_SET)
            goes_left.append(np.unpackbits(sets[index].view(np.uint8), bitorder="little")[codes] == 1)
        else:
            node[layout.BOUND] = rng.integers(1, level.bin_counts[feature])
            node[layout.LINK] = pack_link(0, feature, MISSING_RIGHT * missing_right)
            goes_left.append(np.where(codes == 0, not missing_right, codes <= node[layout.BOUND]))
        children[2 * pair, [layout.START, layout.END, layout.OPEN]] = (node[layout.START], node[layout.START], 1)
        children[2 * pair + 1, [layout.START, layout.END]] = node[layout.END]
    fork, target = (Fork(*map(backend.receive, (parents, split, children))), backend.receive(np.zeros_like(level.rows)))
    backend.partition(routing_for(True), level.bins, fork, backend.receive(sets), backend.receive(level.rows), target)

    children, target = backend.download(fork.children), backend.download(target)
    for pair, index in enumerate(split):
        rows = np.sort(level.rows_of(parents[index]))
        assert sorted(level.rows_of(children[2 * pair], target)) == rows[goes_left[pair][rows]].tolist()
        assert sorted(level.rows_of(children[2 * pair + 1], target)) == rows[~goes_left[pair][rows]].tolist()
