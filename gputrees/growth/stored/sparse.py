"""Finds a level's splits in a sparse table, in one pass over its entries: the same that histograms would give.

Histograms of many sparse features are mostly empty, yet cost their full size for every node.
"""

from typing import NamedTuple

from gputrees.data.codes import ROW_BITS, ROW_MASK, SparseCodes, sparse_code, zero_code
from gputrees.growth.fields import LEAST_LEAF_ROWS
from gputrees.growth.sampling import considers, rows_in
from gputrees.growth.stored import newton
from gputrees.model.routing import above_bound, child_of, feature_of, pack_link
from gputrees.numerics.quantiles import count_below
from gputrees_backends.formulas import (
    Floats,
    FloatTable,
    Ints,
    IntTable,
    Unsigned,
    apart,
    float_bits,
    past,
    set_unsigned,
    unsigned_at,
)
from gputrees_backends.formulas.variants import variant
from gputrees_backends.layout import (
    BIN,
    BOUND,
    END,
    FEATURE,
    GAIN,
    LEFT_MASS,
    LEFT_VALUE,
    LINK,
    MASS,
    MISSING_LEFT,
    NEXT_BIN,
    NO_MISSING,
    OPEN,
    TREE,
    VALUE,
)
from gputrees_backends.protocol import Array, Backend, Batch, Bins, Criterion, Fork, Routing

prepare, gain = newton.prepare, newton.gain
WORKERS_PER_TEAM = 8
# A worker's record of a node opens with its best split so far. The rest is about the feature in hand.
ENTRY_VALUE = FEATURE + 1
ENTRY_MASS = FEATURE + 2
FIRST_ENTRY = FEATURE + 3
NEXT_NODE = FEATURE + 4  # that has entries too, or -1
RECORD_FIELDS = FEATURE + 5
NOWHERE = 2**32 - 1
# Before its records, a worker has room to screen a run of entries: their running sums, and those of other nodes.
RUN = 128
VECTOR = 8
ROOM_WORDS = 3 * RUN
LARGE_SHARE = 4


class Level(NamedTuple):
    by_column: Ints
    by_row: Ints
    feature_count: int
    row_count: int
    trees: int
    statistics: Ints
    homes: Unsigned  # for each tree and row, its node's place in the level, or NOWHERE
    chains: Ints  # for each entry, the next of the same node, or 0


def settle_row(position: int, roots: IntTable, rows: Unsigned, row_count: int, homes: Unsigned) -> None:
    tree = position // row_count
    if position < roots[tree, END]:
        set_unsigned(homes, tree * row_count + unsigned_at(rows, position, 4), 4, tree)


def _scan(level: Level, node: Ints, feature: int, scales: FloatTable, rules: Ints, record: Ints) -> None:
    context = prepare(node, feature, scales[node[TREE]], rules)
    cells = past(level.statistics, 2 * node[TREE] * level.row_count)
    zero = zero_code(level.by_row, level.row_count, feature)
    missing_value = 0
    missing_mass = 0
    first = record[FIRST_ENTRY]
    while first > 0 and level.by_column[first] >> ROW_BITS == 0:
        missing_value += cells[2 * (level.by_column[first] & ROW_MASK)]
        missing_mass += cells[2 * (level.by_column[first] & ROW_MASK) + 1]
        first = level.chains[first]
    for missing_left in range(1 + int(missing_mass != 0)):
        value = missing_value * missing_left
        mass = missing_mass * missing_left
        zero_is_due = node[MASS] != record[ENTRY_MASS]
        at = first
        code = 0
        while True:
            following = level.by_column[at] >> ROW_BITS if at > 0 else 0
            takes_zeros = zero_is_due and (at == 0 or following > zero)
            following = zero if takes_zeros else following
            if code > 0 and following != code:
                bits = float_bits(gain(context, value, mass))
                if bits > record[GAIN] or (bits == record[GAIN] and bits > 0 and feature < record[FEATURE]):
                    record[GAIN] = bits
                    record[LEFT_VALUE] = value
                    record[LEFT_MASS] = mass
                    record[MISSING_LEFT] = missing_left if missing_mass != 0 else NO_MISSING
                    record[BIN] = code
                    record[NEXT_BIN] = following
                    record[FEATURE] = feature
            code = following
            if code == 0:
                break
            if takes_zeros:
                value += node[VALUE] - record[ENTRY_VALUE]
                mass += node[MASS] - record[ENTRY_MASS]
                zero_is_due = False
            else:
                value += cells[2 * (level.by_column[at] & ROW_MASK)]
                mass += cells[2 * (level.by_column[at] & ROW_MASK) + 1]
                at = level.chains[at]


def _link(level: Level, cells: Ints, at: int, home: int, records: Ints, first_node: int) -> int:
    """Put an entry first in its node's chain, and return the first of the nodes that have any."""
    row = level.by_column[at] & ROW_MASK
    record = past(records, home * RECORD_FIELDS)
    is_new = record[FIRST_ENTRY] == 0
    record[NEXT_NODE] = first_node if is_new else record[NEXT_NODE]
    level.chains[at] = record[FIRST_ENTRY]
    record[FIRST_ENTRY] = at
    record[ENTRY_VALUE] += cells[2 * row]
    record[ENTRY_MASS] += cells[2 * row + 1]
    return home if is_new else first_node


def _chain_entries(level: Level, tree: int, feature: int, only: int, records: Ints, first_node: int) -> int:
    """Sum and link up the entries of each node, or of `only` that one."""
    cells = past(level.statistics, 2 * tree * level.row_count)
    for back in range(level.by_column[feature + 1] - level.by_column[feature]):
        at = level.by_column[feature + 1] - 1 - back
        home = unsigned_at(level.homes, tree * level.row_count + (level.by_column[at] & ROW_MASK), 4)
        if home != NOWHERE and (only == NOWHERE or home == only):
            first_node = _link(level, cells, at, home, records, first_node)
    return first_node


@apart
def _top_gain(node: Ints, feature: int, scales: Floats, rules: Ints, rights: Ints, count: int) -> int:
    context = prepare(node, feature, scales, rules)
    value = node[VALUE]
    mass = node[MASS]
    top = 0
    for at in range((count + VECTOR - 1) // VECTOR * VECTOR):
        bits = float_bits(gain(context, value - rights[at], mass - rights[RUN + at]))
        top = max(top, bits if at < count else 0)
    return top


def _screen(
    level: Level, node: Ints, largest: int, feature: int, scales: Floats, rules: Ints, room: Ints, records: Ints
) -> int:
    """Do as `_chain_entries`, but leave out the `largest` node if no cut of its entries can be its best.

    That takes no guess and no chain. The feature's entries are all above zero.
    """
    first_home = node[TREE] * level.row_count
    cells = past(level.statistics, 2 * first_home)
    others = past(room, 2 * RUN)
    first_node = -1
    value = 0
    mass = 0
    top = 0
    stop = level.by_column[feature + 1]
    while stop > level.by_column[feature]:
        size = min(RUN, stop - level.by_column[feature])
        other_count = 0
        for back in range(size):
            row = level.by_column[stop - 1 - back] & ROW_MASK
            home = unsigned_at(level.homes, first_home + row, 4)
            inside = ((home ^ largest) - 1) >> 63  # a comparison would be compiled to a branch
            value += cells[2 * row] & inside
            mass += cells[2 * row + 1] & inside
            room[back] = value
            room[RUN + back] = mass
            others[other_count] = stop - 1 - back
            other_count += int((home != largest) & (home != NOWHERE))
        for other in range(other_count):
            home = unsigned_at(level.homes, first_home + (level.by_column[others[other]] & ROW_MASK), 4)
            first_node = _link(level, cells, others[other], home, records, first_node)
        top = max(top, _top_gain(node, feature, scales, rules, room, size))
        stop -= size
    if top >= records[largest * RECORD_FIELDS + GAIN]:
        return _chain_entries(level, node[TREE], feature, largest, records, first_node)
    return first_node


def _first_feature(starts: Ints, feature_count: int, worker: int, workers: int) -> int:
    """Share the features out so that each worker has about as many entries."""
    wanted = starts[0] + (starts[feature_count] - starts[0]) * worker // workers
    return count_below(starts, feature_count, wanted)


def _search_feature(
    level: Level, nodes: IntTable, largest: int, feature: int, scales: FloatTable, rules: Ints, room: Ints
) -> None:
    records = past(room, ROOM_WORDS)
    tree = nodes[largest, TREE]
    lowest = level.by_column[level.by_column[feature]] >> ROW_BITS
    # Sparse trees mostly peel a few rows off one large node.
    is_typical = LARGE_SHARE * rows_in(nodes[largest, MASS], rules) > level.row_count
    is_typical &= lowest > zero_code(level.by_row, level.row_count, feature)
    index = -1
    if is_typical and records[largest * RECORD_FIELDS + GAIN] > 0:
        index = _screen(level, past(nodes[largest], 0), largest, feature, past(scales[tree], 0), rules, room, records)
    else:
        index = _chain_entries(level, tree, feature, NOWHERE, records, -1)
    while index >= 0:
        record = past(records, index * RECORD_FIELDS)
        # One side of any split has only entries.
        is_enough = rows_in(record[ENTRY_MASS], rules) >= rules[LEAST_LEAF_ROWS]
        node = past(nodes[index], 0)  # as a bare address, from which its ancestors can be reached
        if is_enough and node[OPEN] != 0 and considers(node, feature, rules):
            _scan(level, node, feature, scales, rules, record)
        record[ENTRY_VALUE] = 0
        record[ENTRY_MASS] = 0
        record[FIRST_ENTRY] = 0
        index = record[NEXT_NODE]


def search_features(
    worker: int,
    workers: int,
    level: Level,
    nodes: IntTable,
    node_count: int,
    scales: FloatTable,
    rules: Ints,
    rooms: IntTable,
) -> None:
    start = _first_feature(level.by_column, level.feature_count, worker, workers)
    stop = _first_feature(level.by_column, level.feature_count, worker + 1, workers)
    largest = 0
    for index in range(node_count):
        largest = index if nodes[index, MASS] > nodes[largest, MASS] else largest
        if index + 1 == node_count or nodes[index + 1, TREE] != nodes[index, TREE]:
            for back in range(stop - start):  # as each one's entries are read, so that they are fetched ahead
                feature = stop - 1 - back
                if level.by_column[feature] < level.by_column[feature + 1]:
                    _search_feature(level, nodes, largest, feature, scales, rules, past(rooms[worker], 0))
            largest = index + 1


def take_best(index: int, workers: int, rooms: IntTable, nodes: IntTable) -> None:
    for worker in range(workers):
        record = past(rooms[worker], ROOM_WORDS + index * RECORD_FIELDS)
        if record[GAIN] > nodes[index, GAIN]:
            for field in range(FEATURE + 1):
                nodes[index, field] = record[field]


def move_row(cell: int, level: Level, parents: IntTable, first_child: int, sides: Unsigned) -> None:
    home = unsigned_at(level.homes, cell, 4)
    if home != NOWHERE and parents[home, GAIN] != 0:
        link = parents[home, LINK]
        code = sparse_code(level.by_row, level.row_count, cell % level.row_count, feature_of(link))
        side = int(above_bound(parents[home, BOUND], link, code, level.by_row))
        set_unsigned(sides, cell, 1, side)
        set_unsigned(level.homes, cell, 4, child_of(link) + side - first_child)
    else:
        set_unsigned(level.homes, cell, 4, NOWHERE)


def split_on_side(index: int, parents: IntTable) -> None:
    """Make a node split on its tree's row of sides, as if that were a feature."""
    parents[index, BOUND] = 0
    parents[index, LINK] = pack_link(0, parents[index, TREE], 0)


class EntryScans:
    """Stands in for `Histograms`."""

    capacity = most_rows_alone = 0

    def __init__(self, backend: Backend, bins: Bins, criterion: Criterion, batch: Batch) -> None:
        codes: SparseCodes = bins.by_column
        xp, (trees, row_count, _) = backend.xp, batch.statistics.shape
        self.backend, self.homes = backend, xp.empty((trees, row_count), dtype=xp.uint32, device=backend.device)
        self.sides = bins._replace(by_column=xp.empty((trees, row_count), dtype=xp.uint8, device=backend.device))
        self.search = variant(search_features, (prepare, criterion.prepare), (gain, criterion.gain))
        rows = trees, xp.reshape(batch.statistics, (-1,)), backend.untyped(self.homes)
        self.level = Level(codes.by_column, codes.by_row, *codes.shape, *rows, xp.empty_like(codes.by_column))
        self.work = 3 * codes.size * trees

    def plant(self, roots: Array, rows: Array) -> None:
        backend, level = self.backend, self.level
        self.homes[...] = NOWHERE
        backend.each(settle_row, rows.shape[0], roots, backend.untyped(rows), level.row_count, level.homes, cost=3)

    def find_splits(self, batch: Batch, rows: Array, nodes: Array, sets: Array, depth: int, is_last: bool) -> None:
        backend, count = self.backend, nodes.shape[0]
        affordable = backend.histogram_bytes // (8 * (ROOM_WORDS + RECORD_FIELDS * count))
        workers = max(1, min(self.level.feature_count, WORKERS_PER_TEAM * backend.narrow_teams, affordable))
        shape = workers, ROOM_WORDS + (count + 1) * RECORD_FIELDS
        rooms = backend.xp.zeros(shape, dtype=backend.xp.int64, device=backend.device)
        given = self.level, nodes, count, batch.scales, batch.rules, rooms
        backend.each(self.search, workers, workers, *given, cost=1 + self.work // workers)
        backend.each(take_best, count, workers, rooms, nodes, cost=workers)

    def partition(
        self, routing: Routing, fork: Fork, first_child: int, sets: Array, rows: Array, target: Array
    ) -> None:
        backend, parents = self.backend, self.backend.xp.asarray(fork.parents, copy=True)
        sides = backend.untyped(self.sides.by_column)
        backend.each(move_row, rows.shape[0], self.level, parents, first_child, sides, cost=8)
        backend.each(split_on_side, parents.shape[0], parents)
        backend.partition(routing, self.sides, fork._replace(parents=parents), sets, rows, target)
