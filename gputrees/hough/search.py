"""The grower's search for a Hough forest: each node tries random pairs of pixels on a sample of its patches.

A node's patches stay in the order in which they were drawn, those of objects first. So any evenly spaced ones are a
random sample, and the same on every device.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gputrees.growth.constraints import unconstrained
from gputrees.growth.fields import (
    DESCENDANTS,
    KEY,
    NODE_IMPURITY,
    NODE_ROWS,
    NODE_VALUE,
    NODE_WEIGHT,
    THRESHOLD,
)
from gputrees.growth.frontier import link_children, start_children
from gputrees.growth.grower import Grower
from gputrees.growth.harvest import harvest
from gputrees.growth.sampling import FOR_FEATURES, FOR_ROWS, FOR_SUBSETS, FOR_THRESHOLDS
from gputrees.growth.settings import Settings
from gputrees.hough.channels import CHANNELS, Channels
from gputrees.hough.model import MOST_OFFSETS, SPOT_BITS, SPOT_MASK, Geometry, Parts, difference, spot_address, spot_at
from gputrees.hough.patches import CORNER_SHIFT, Patches, Tiler
from gputrees.model.trees import LEAF, Nursery, Trees, starts_of
from gputrees.numerics.elementary import log
from gputrees.numerics.hashing import below, derive
from gputrees_backends.formulas import Floats, Ints, IntTable, apart, bits_float, fetch_add, float_bits, past
from gputrees_backends.formulas.team import LANE, LANES, last_lane, meet, running_sum, team_max, team_sum
from gputrees_backends.layout import BIN, END, FEATURE, GAIN, NEXT_BIN, SOURCE, START, TREE
from gputrees_backends.protocol import Array, Backend, HostArray

# Fields of the node table that this search has no other use for.
FIRST_SPOT = BIN
SECOND_SPOT = NEXT_BIN
OBJECTS = SOURCE  # how many of its patches are of objects

THRESHOLDS = 4  # that each pair of pixels is tried with
# A *tally* packs four sums over the sample: its patches, those of objects, and their rows and columns in the frame.
COUNT_BITS = 10
MOST_SAMPLED = (1 << COUNT_BITS) - 1
SUM_BITS = COUNT_BITS + SPOT_BITS
ROWS_SHIFT = 2 * COUNT_BITS
COLUMNS_SHIFT = ROWS_SHIFT + SUM_BITS
NEARLY_PURE = 20  # a node with under one background patch in this many looks only at offsets
NO_GAIN = 1e-9  # rounding gives as much


class Plan(NamedTuple):
    patches: int  # for each tree
    tests: int
    max_depth: int | None
    least_split: int


class Job(NamedTuple):
    channels: Channels
    patches: Ints  # each tree's, node by node
    spare: Ints
    entropies: Floats  # n log n
    patch: int
    tests: int
    least_split: int
    spread: float  # the variance of offsets over a whole frame, which makes their gains comparable with entropy's


def _describe(node: Ints, start: int, stop: int, objects: int) -> None:
    share = float(objects) / float(stop - start)
    node[START] = start
    node[END] = stop
    node[OBJECTS] = objects
    node[NODE_ROWS] = stop - start
    node[NODE_WEIGHT] = float_bits(float(stop - start))
    node[NODE_VALUE] = float_bits(share)
    if objects > 0 and objects < stop - start:
        node[NODE_IMPURITY] = float_bits(-share * log(share) - (1.0 - share) * log(1.0 - share))


def draw_patch(
    index: int,
    roots: IntTable,
    count: int,
    objects: Ints,
    object_count: int,
    others: Ints,
    other_count: int,
    target: Ints,
) -> None:
    """Half of a tree's patches are of objects; all, if there is no background."""
    root = roots[index // count]
    place = index % count
    wanted = (count + 1) >> 1 if other_count > 0 else count
    key = derive(root[KEY], FOR_ROWS)
    target[index] = (
        objects[below(key, place, object_count)] if place < wanted else others[below(key, place, other_count)]
    )
    if place == 0:
        _describe(root, index, index + count, wanted)


def _drawn_channel(key: int, test: int) -> int:
    return below(key, 3 * test, CHANNELS)


def _drawn_spot(key: int, test: int, which: int, patch: int) -> int:
    pixel = below(key, 3 * test + 1 + which, patch * patch)
    return spot_at(pixel // patch, pixel % patch)


def _tally(patch: int, is_object: bool) -> int:
    spot = (((patch >> SPOT_BITS) & SPOT_MASK) << ROWS_SHIFT) + ((patch & SPOT_MASK) << COLUMNS_SHIFT)
    return 1 + (int(is_object) << COUNT_BITS) + spot


def _worth(tally: int, by_offsets: bool, job: Job) -> float:
    """Return minus a side's summed uncertainty, but for terms that no split changes."""
    count = tally & MOST_SAMPLED
    objects = (tally >> COUNT_BITS) & MOST_SAMPLED
    if by_offsets:
        rows = (tally >> ROWS_SHIFT) & ((1 << SUM_BITS) - 1)
        columns = tally >> COLUMNS_SHIFT
        return float(rows * rows + columns * columns) / (float(count) * job.spread)
    return job.entropies[objects] + job.entropies[count - objects] - job.entropies[count]


@apart
def _try_patch(channels: Channels, corner: int, tally: int, tests: int, scratch: Ints) -> None:
    """Add a patch to the right side of the splits that send it there. Each lane keeps to its own tests."""
    differences = past(scratch, 2 * tests)
    for test in range(LANE, tests, LANES):
        differences[test] = difference(channels, corner, scratch[test], scratch[tests + test])
    for number in range(THRESHOLDS):
        thresholds = past(scratch, (3 + number) * tests)
        tallies = past(thresholds, THRESHOLDS * tests)
        for test in range(LANE, tests, LANES):
            tallies[test] += tally & -int(differences[test] > thresholds[test])


def search_node(index: int, scratch: Ints, job: Job, level: IntTable) -> None:
    """The highest gain wins, and among equals the first threshold and then the first pair."""
    node = level[index]
    count = node[END] - node[START]
    objects = node[OBJECTS]
    if objects == 0 or count < job.least_split:
        return
    tossed = derive(node[KEY], FOR_SUBSETS) & 1 == 0
    by_offsets = (count - objects) * NEARLY_PURE < count or (tossed and 2 * objects >= job.least_split)
    count = objects if by_offsets else count
    sampled = min(count, MOST_SAMPLED)
    patches = past(job.patches, node[START])
    tests = job.tests
    thresholds = past(scratch, 3 * tests)
    tallies = past(thresholds, THRESHOLDS * tests)

    key = derive(node[KEY], FOR_FEATURES)
    threshold_key = derive(node[KEY], FOR_THRESHOLDS)
    for test in range(LANE, tests, LANES):
        channel = _drawn_channel(key, test)
        scratch[test] = spot_address(job.channels, channel, _drawn_spot(key, test, 0, job.patch))
        scratch[tests + test] = spot_address(job.channels, channel, _drawn_spot(key, test, 1, job.patch))
        for split in range(test, THRESHOLDS * tests, tests):
            corner = patches[below(threshold_key, split, sampled) * count // sampled] >> CORNER_SHIFT
            thresholds[split] = difference(job.channels, corner, scratch[test], scratch[tests + test])
            tallies[split] = 0

    total = 0
    for draw in range(sampled):
        place = draw * count // sampled
        tally = _tally(patches[place], place < objects)
        total += tally
        _try_patch(job.channels, patches[place] >> CORNER_SHIFT, tally, tests, scratch)

    meet()
    unsplit = _worth(total, by_offsets, job)
    best_gain = NO_GAIN
    best = THRESHOLDS * tests
    for split in range(LANE, THRESHOLDS * tests, LANES):
        if tallies[split] != 0:  # the left side has at least the patch that gave the threshold
            gain = _worth(tallies[split], by_offsets, job) + _worth(total - tallies[split], by_offsets, job) - unsplit
            if gain > best_gain:
                best_gain = gain
                best = split
    highest = team_max(float_bits(best_gain))
    best = -team_max(-best if float_bits(best_gain) == highest else -THRESHOLDS * tests)
    if LANE == 0 and best < THRESHOLDS * tests:
        node[GAIN] = float_bits(bits_float(highest) * float(count) / float(sampled))
        node[FEATURE] = _drawn_channel(key, best % tests)
        node[FIRST_SPOT] = _drawn_spot(key, best % tests, 0, job.patch)
        node[SECOND_SPOT] = _drawn_spot(key, best % tests, 1, job.patch)
        node[THRESHOLD] = float_bits(float(thresholds[best]))
    meet()


def split_node(index: int, scratch: Ints, job: Job, nodes: IntTable, start: int, stop: int, split: Ints) -> None:
    """Part the node's patches, keeping their order, and write its children."""
    node = nodes[start + split[index]]
    first = spot_address(job.channels, node[FEATURE], node[FIRST_SPOT])
    second = spot_address(job.channels, node[FEATURE], node[SECOND_SPOT])
    threshold = int(bits_float(node[THRESHOLD]))
    lefts = 0
    left_objects = 0
    for place in range(node[START] + LANE, node[END], LANES):
        goes_left = int(difference(job.channels, job.patches[place] >> CORNER_SHIFT, first, second) <= threshold)
        job.spare[place] = 2 * job.patches[place] + goes_left
        lefts += goes_left
        left_objects += goes_left & int(place < node[START] + node[OBJECTS])
    middle = node[START] + team_sum(lefts)
    left_objects = team_sum(left_objects)
    lefts = 0
    for run in range(node[START], node[END], LANES):
        place = run + LANE
        goes_left = job.spare[place] & 1 if place < node[END] else 0
        lefts += running_sum(goes_left)
        if place < node[END]:
            target = node[START] + lefts - 1 if goes_left != 0 else middle + place - node[START] - lefts
            job.patches[target] = job.spare[place] >> 1
        lefts = last_lane(lefts)
    if LANE == 0:
        child = stop + 2 * index
        start_children(nodes, start + split[index], child)
        link_children(node, child, False)
        _describe(nodes[child], node[START], middle, left_objects)
        _describe(nodes[child + 1], middle, node[END], node[OBJECTS] - left_objects)
        fetch_add(nodes[node[TREE]], DESCENDANTS, 2)


@cache
def _entropies() -> HostArray:
    return np.array([count * log(float(max(count, 1))) for count in range(MOST_SAMPLED + 1)])


class PatchSearch:
    """See `grower.Search`."""

    visits_last_level = False

    def __init__(self, backend: Backend, patches: Patches, geometry: Geometry, plan: Plan, tree_count: int) -> None:
        self.backend, self.patches, self.plan, self.tree_count = backend, patches, plan, tree_count
        lists = self._words(tree_count * plan.patches), self._words(tree_count * plan.patches)
        spread = sum(side * side for side in geometry.frame) / 12
        entropies = backend.receive(_entropies())
        self.job = Job(patches.channels, *lists, entropies, geometry.patch, plan.tests, plan.least_split, spread)
        self.scratch = self._words(backend.wide_teams, (3 + 2 * THRESHOLDS) * plan.tests)

    def _words(self, *shape: int) -> Array:
        return self.backend.xp.empty(shape, dtype=self.backend.xp.int64, device=self.backend.device)

    def grow(self, key: int, first_tree: int) -> tuple[Trees, Parts]:
        backend, xp, plan = self.backend, self.backend.xp, self.plan
        settings = Settings(plan.max_depth, None, plan.least_split, 1, CHANNELS, 1.0, CHANNELS, unconstrained(CHANNELS))
        grower = Grower(backend, plan.patches, settings, capacity=self.tree_count)
        nodes = grower.grow(self, self.tree_count, key, first_tree).nodes
        _, order = harvest(backend, nodes, np.arange(self.tree_count), nursery := Nursery(self.tree_count))
        trees, rows = nursery.trees(), backend.download(xp.take(nodes, order, axis=0))
        counts = np.where(trees.feature == LEAF, np.minimum(rows[:, OBJECTS], MOST_OFFSETS), 0)
        places = np.repeat(rows[:, START] - starts_of(counts)[:-1], counts) + np.arange(counts.sum())
        offsets = backend.download(xp.take(self.job.patches, backend.receive(places))) % (1 << CORNER_SHIFT)
        arrays = rows[:, FIRST_SPOT], rows[:, SECOND_SPOT], counts, offsets
        return trees, Parts(*(array.astype(np.int32) for array in arrays))

    def plant(self, roots: Array) -> None:
        _, objects, others = self.patches
        lists = objects, objects.shape[0], others, others.shape[0]
        count = self.plan.patches
        self.backend.each(draw_patch, self.tree_count * count, roots, count, *lists, self.job.patches, cost=30)

    def find_splits(self, nodes: Array, start: int, stop: int) -> None:
        work = 2 * self.plan.tests * min(self.tree_count * self.plan.patches, (stop - start) * MOST_SAMPLED)
        level = nodes[start:stop, :]
        self.backend.each_team(search_node, stop - start, self.scratch, self.job, level, wide=True, work=work)

    def split_nodes(self, nodes: Array, start: int, stop: int, split: Array, may_deepen: bool) -> None:
        self.backend.each_team(split_node, split.shape[0], self.scratch, self.job, nodes, start, stop, split, wide=True)


def grow_batch(tiler: Tiler, plan: Plan, seed: int, numbers: range) -> tuple[Trees, Parts]:
    """Grow the trees with these numbers, from tiles of their own."""
    patches = tiler.patches(derive(derive(seed, FOR_ROWS), numbers.start))
    return PatchSearch(tiler.backend, patches, tiler.geometry, plan, len(numbers)).grow(seed, numbers.start)
