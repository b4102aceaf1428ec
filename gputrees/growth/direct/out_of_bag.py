"""Predicts each training row from the trees that did not draw it, and measures Breiman's permutation importance."""

from typing import NamedTuple

import numpy as np

from gputrees.data.binning import BinnedTable
from gputrees.data.codes import Reader, code_in
from gputrees.growth.direct.impurity import has_classes
from gputrees.growth.direct.plan import Bags, Sampling, Task, batch_size
from gputrees.growth.fields import KEY
from gputrees.growth.frontier import write_root
from gputrees.growth.sampling import FOR_PERMUTATIONS
from gputrees.growth.thresholds import last_code_within
from gputrees.model.predictor import Predictor
from gputrees.model.routing import LEAF_BOUND, above_bound_or_unlisted, by_set, child_of, feature_of
from gputrees.model.votes import cast_ballot
from gputrees.numerics.elementary import bit_length, exponent_above, from_order_key, power_of_two, safe_scale
from gputrees.numerics.hashing import below, derive, shuffled
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, Unsigned, fetch_add, past, unsigned_at
from gputrees_backends.layout import BIN_COUNT, END, FIRST_EDGE, NODE_FIELDS, START
from gputrees_backends.protocol import Backend, HostArray

MARKED = 62
COST_OF_ROW = 400


class Forest(NamedTuple):
    """Trees that route the training rows by their codes, and what those rows should get."""

    steps: Ints
    values: Floats
    roots: Ints
    sets: Ints
    votes: Floats
    has_votes: bool
    codes: Reader
    row_count: int
    feature_count: int
    targets: Floats
    outputs: int
    has_classes: bool
    output_of: Ints  # each slot
    shrink: float  # brings an error in a value below one
    unit: float  # of a summed loss: what the worst error in one output counts for


class Estimates(NamedTuple):
    predictions: HostArray  # (rows, slots); NaN for a row that every tree drew
    importances: HostArray


def recode(node: int, steps: IntTable, columns: IntTable, edges: Floats, recoded: Ints) -> None:
    """Replace a threshold's key with its code."""
    bound = steps[node, 0]
    link = steps[node, 1]
    if child_of(link) == node:
        bound = LEAF_BOUND
    elif not by_set(link):
        column = columns[feature_of(link)]
        bound = last_code_within(past(edges, column[FIRST_EDGE]), from_order_key(bound), 1, column[BIN_COUNT])
    recoded[2 * node] = bound
    recoded[2 * node + 1] = link


def _feature_at(forest: Forest, node: int) -> int:
    return feature_of(forest.steps[2 * node + 1])


def _step(forest: Forest, node: int, row: int) -> int:
    link = forest.steps[2 * node + 1]
    code = code_in(forest.codes, row, feature_of(link))
    return child_of(link) + int(above_bound_or_unlisted(forest.steps[2 * node], link, code, forest.sets))


def _descend(forest: Forest, node: int, row: int, feature: int, donor: int) -> int:
    """Return the leaf that a row reaches with one feature taken from another."""
    while child_of(forest.steps[2 * node + 1]) != node:
        node = _step(forest, node, donor if _feature_at(forest, node) == feature else row)
    return node


def _squared_error(forest: Forest, value: float, target: float) -> int:
    error = (value - target) * forest.shrink
    return int(error * error * forest.unit)


def _loss(forest: Forest, leaf: int, row: int) -> int:
    ballot = forest.values[leaf]
    first = row * forest.outputs
    if not forest.has_votes:
        return _squared_error(forest, ballot, forest.targets[first])
    if ballot < 0.0:
        return int(-1.0 - ballot != forest.targets[first])
    loss = 0
    at = 2 * int(ballot)
    for output in range(forest.outputs):
        if not forest.has_classes:
            loss += _squared_error(forest, forest.votes[at + 2 * output + 1], forest.targets[first + output])
            continue
        likeliest = -1
        share = -1.0
        while at >= 0:
            slot = max(int(forest.votes[at]), -1 - int(forest.votes[at]))
            if forest.output_of[slot] != output:
                break
            if forest.votes[at + 1] > share:
                likeliest = slot
                share = forest.votes[at + 1]
            at = at + 2 if forest.votes[at] >= 0.0 else -1
        loss += int(float(likeliest) != forest.targets[first + output])
    return loss


def _is_first_to_differ(forest: Forest, root: int, node: int, row: int, donor: int) -> bool:
    """Tell whether the row still reaches `node` with that node's feature taken from the donor."""
    feature = _feature_at(forest, node)
    while root < node:
        root = _step(forest, root, donor if _feature_at(forest, root) == feature else row)
        if child_of(forest.steps[2 * root + 1]) == root:
            break
    return root == node


def try_row(
    position: int, forest: Forest, bags: IntTable, first_tree: int, rows: Unsigned, ballots: Floats, rises: IntTable
) -> None:
    """Send an undrawn row down its tree. For each feature on its path, add what permuting that does to its loss."""
    tree = position // forest.row_count
    bag = bags[tree]
    if position < bag[END]:
        return
    row = unsigned_at(rows, position, 4)
    root = forest.roots[first_tree + tree]
    leaf = _descend(forest, root, row, -1, 0)
    ballots[bag[START] + row] = forest.values[leaf]
    loss = _loss(forest, leaf, row)
    # One shuffle, turned by a different amount for each feature, gives each a permutation.
    key = derive(bag[KEY], FOR_PERMUTATIONS)
    count = bag[START] + forest.row_count - bag[END]
    place = shuffled(key, position - bag[END], count)
    node = root
    strayed = 0  # a bit for each remainder of the features that have led the row astray
    while node != leaf:
        feature = _feature_at(forest, node)
        child = _step(forest, node, row)
        is_new = (strayed >> (feature % MARKED)) & 1 == 0
        if is_new or forest.feature_count > MARKED:
            turned = place + below(key, -3 - feature, count)
            donor = unsigned_at(rows, bag[END] + turned - (count if turned >= count else 0), 4)
            astray = _step(forest, node, donor)
            if astray != child and (is_new or _is_first_to_differ(forest, root, node, row, donor)):
                strayed |= 1 << (feature % MARKED)
                rise = _loss(forest, _descend(forest, astray, row, feature, donor), row) - loss
                if rise != 0:
                    fetch_add(rises[tree], feature, rise)
        node = child


def add_ballots(
    row: int, forest: Forest, tree_count: int, weights: Ints, ballots: Floats, totals: FloatTable, counts: Ints
) -> None:
    for position in range(row, tree_count * forest.row_count, forest.row_count):
        if weights[position] == 0:
            counts[row] += 1
            if forest.has_votes:
                cast_ballot(ballots[position], forest.votes, past(totals[row], 0))
            else:
                totals[row, 0] += ballots[position]


def _forest(backend: Backend, table: BinnedTable, task: Task, bags: Bags, keyed: Predictor, sizes: list[int]) -> Forest:
    xp, walk, codes = backend.xp, keyed.walk, table.bins.by_column
    steps = xp.empty(walk.steps.size, dtype=xp.int64, device=backend.device)
    backend.each(recode, len(walk.steps), backend.receive(walk.steps), table.bins.columns, table.edges, steps, cost=20)
    classes, outputs = has_classes(task.criterion), task.targets.shape[1]
    shrink = safe_scale(-exponent_above(float(np.ptp(task.targets, axis=0).max())))
    return Forest(
        steps=steps,
        values=backend.receive(walk.values),
        roots=backend.receive(walk.roots),
        sets=backend.receive(walk.sets[0]),
        votes=backend.receive(keyed.votes),
        has_votes=classes or outputs > 1,
        codes=Reader.of(backend, codes),
        row_count=table.row_count,
        feature_count=codes.shape[0],
        targets=bags.bag.targets,
        outputs=outputs,
        has_classes=classes,
        output_of=backend.receive(np.repeat(np.arange(outputs), sizes)),
        shrink=1.0 if classes else shrink,
        unit=1.0 if classes else power_of_two(61 - bit_length(task.targets.size)),
    )


def estimate(
    backend: Backend, table: BinnedTable, task: Task, sampling: Sampling, seed: int, keyed: Predictor, sizes: list[int]
) -> Estimates:
    """Draw the bags again and test each tree outside its own. Output k has sizes[k] slots."""
    xp, device, tree_count = backend.xp, backend.device, len(keyed.walk.roots)
    feature_count, row_count = table.bins.by_column.shape
    size = batch_size(backend, task, tree_count)
    bags = Bags(backend, task, sampling)
    forest = _forest(backend, table, task, bags, keyed, sizes)
    roots = xp.empty((tree_count, NODE_FIELDS), dtype=xp.int64, device=device)
    rises = xp.zeros((tree_count, feature_count), dtype=xp.int64, device=device)
    types = xp.uint32, xp.int64, xp.float64
    rows, weights, ballots = (xp.empty(size * row_count, dtype=dtype, device=device) for dtype in types)
    rows = backend.untyped(rows)
    totals = xp.zeros((row_count, task.slots), dtype=xp.float64, device=device)
    counts = xp.zeros(row_count, dtype=xp.int64, device=device)
    for first in range(0, tree_count, size):
        count = min(size, tree_count - first)
        own, own_rises = roots[first : first + count, :], rises[first : first + count, :]
        backend.each(write_root, count, own, row_count, seed, first)
        bags.draw(own, weights, rows)
        backend.each(try_row, count * row_count, forest, own, first, rows, ballots, own_rises, cost=COST_OF_ROW)
        backend.each(add_ballots, row_count, forest, count, weights, ballots, totals, counts, cost=3 * count)

    drawn = backend.download(roots)
    undrawn = row_count - (drawn[:, END] - drawn[:, START])
    per_row = backend.download(rises)[undrawn > 0] / (undrawn[undrawn > 0, None] * forest.outputs * forest.unit)
    importances = per_row.sum(axis=0) / max(1, len(per_row)) / forest.shrink / forest.shrink
    with np.errstate(invalid="ignore"):
        return Estimates(backend.download(totals) / backend.download(counts)[:, None], importances)
