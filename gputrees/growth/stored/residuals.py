"""Formulas that list the rows' residuals, and find a quantile of their sizes, for the line search."""

from typing import NamedTuple

from gputrees.numerics.quantiles import LEAST_REACH, weighted_quantile
from gputrees_backends.formulas import (
    Floats,
    FloatTable,
    Ints,
    IntTable,
    Unsigned,
    fetch_add,
    float_bits,
    past,
    unsigned_at,
)
from gputrees_backends.formulas.team import LANE, LANES, last_lane, meet, running_sum, team_sum
from gputrees_backends.layout import END

RUN_ROWS = 8192
# A round seldom moves the quantile beyond these multiples.
NEAR_LOW = 0.8
NEAR_HIGH = 1.05
# An output's tallies.
LISTED = 0
MASS_BELOW = 1
MASS_ABOVE = 2
TALLIES = 3


class Residuals(NamedTuple):
    """Each output's, in the order of the list of rows."""

    values: Ints  # the bits of floats
    units: Ints
    row_count: int
    weighted: bool  # otherwise `units` never change


class Near(NamedTuple):
    """Each output's sizes that lie near its last quantile. They are few, so one team soon finds the next among them."""

    values: Ints
    units: Ints
    room: int  # for each output
    tallies: Ints  # all zero between rounds
    quantiles: Floats


class Run(NamedTuple):
    """Some of one output's rows, or of its positions in the list of rows."""

    output: int
    start: int
    stop: int


def _run_of(task: int, row_count: int) -> Run:
    runs = (row_count + RUN_ROWS - 1) // RUN_ROWS
    return Run(task // runs, task % runs * RUN_ROWS, min((task % runs + 1) * RUN_ROWS, row_count))


def list_residuals(
    task: int,
    scratch: Ints,
    rows: Unsigned,
    nodes: IntTable,
    scores: FloatTable,
    targets: FloatTable,
    shared: bool,
    units: Ints,
    out: Residuals,
) -> None:
    run = _run_of(task, out.row_count)
    own_scores = past(scores[run.output], 0)
    own_targets = past(targets[0 if shared else run.output], 0)
    first = run.output * out.row_count
    for position in range(first + run.start + LANE, min(first + run.stop, nodes[run.output, END]), LANES):
        row = unsigned_at(rows, position, 4)
        out.values[position] = float_bits(own_targets[row] - own_scores[row])
        if out.weighted:
            out.units[position] = units[row]


def list_distances(
    task: int,
    scratch: Ints,
    scores: FloatTable,
    targets: FloatTable,
    shared: bool,
    units: Ints,
    out: Residuals,
    near: Near,
) -> None:
    run = _run_of(task, out.row_count)
    own_scores = past(scores[run.output], 0)
    own_targets = past(targets[0 if shared else run.output], 0)
    distances = past(out.values, run.output * out.row_count)
    for row in range(run.start + LANE, run.stop, LANES):
        distances[row] = float_bits(abs(own_targets[row] - own_scores[row]))
        if out.weighted:
            out.units[run.output * out.row_count + row] = units[row]
    if near.room > 0:
        _list_near(run, distances, units, near)


def _list_near(run: Run, distances: Ints, units: Ints, near: Near) -> None:
    low = float_bits(NEAR_LOW * near.quantiles[run.output])  # sizes order as their bits do
    high = float_bits(NEAR_HIGH * near.quantiles[run.output])
    count = 0
    below = 0
    above = 0
    for row in range(run.start + LANE, run.stop, LANES):
        count += int((low <= distances[row]) & (distances[row] <= high))
        below += units[row] & -int(distances[row] < low)
        above += units[row] & -int(distances[row] > high)
    tallies = past(near.tallies, run.output * TALLIES)
    so_far = running_sum(count)
    below = team_sum(below)
    above = team_sum(above)
    first = 0
    if LANE == LANES - 1:
        first = fetch_add(tallies, LISTED, so_far)
        fetch_add(tallies, MASS_BELOW, below)
        fetch_add(tallies, MASS_ABOVE, above)
    place = last_lane(first) + so_far - count
    stop = place + count if place + count <= near.room else 0
    row = run.start + LANE
    while place < stop:  # what is not wanted is overwritten
        near.values[run.output * near.room + place] = distances[row]
        near.units[run.output * near.room + place] = units[row]
        place += int((low <= distances[row]) & (distances[row] <= high))
        row += LANES


def rescale(
    task: int,
    scratch: Ints,
    scores: FloatTable,
    targets: FloatTable,
    shared: bool,
    row_count: int,
    sizes: Floats,
    out: FloatTable,
) -> None:
    run = _run_of(task, row_count)
    own_scores = past(scores[run.output], 0)
    own_targets = past(targets[0 if shared else run.output], 0)
    own = past(out[run.output], 0)
    size = sizes[run.output]
    for row in range(run.start + LANE, run.stop, LANES):
        own[row] = (own_scores[row] - own_targets[row]) / size


def mass_of(units: Ints, size: int) -> int:
    mass = 0
    for at in range(LANE, size, LANES):
        mass += units[at]
    return team_sum(mass)


def twice_below_of(mass: int, level: float) -> int:
    return mass if level == 0.5 else max(1, min(int(2.0 * level * float(mass)), 2 * mass - 1))


def quantile_of(residuals: Residuals, start: int, size: int, level: float) -> float:
    units = past(residuals.units, start)
    return weighted_quantile(past(residuals.values, start), units, size, twice_below_of(mass_of(units, size), level))


def find_reach(output: int, scratch: Ints, residuals: Residuals, near: Near, level: float) -> None:
    tallies = past(near.tallies, output * TALLIES)
    count = tallies[LISTED] if tallies[LISTED] <= near.room else 0
    units = past(near.units, output * near.room)
    mass = mass_of(units, count)
    twice_below = twice_below_of(tallies[MASS_BELOW] + mass + tallies[MASS_ABOVE], level) - 2 * tallies[MASS_BELOW]
    reach = 0.0
    if twice_below > 0 and twice_below < 2 * mass:
        reach = weighted_quantile(past(near.values, output * near.room), units, count, twice_below)
    else:
        reach = quantile_of(residuals, output * residuals.row_count, residuals.row_count, level)
    meet()
    if LANE == 0:
        near.quantiles[output] = reach if reach > LEAST_REACH else LEAST_REACH
        for field in range(TALLIES):
            tallies[field] = 0
