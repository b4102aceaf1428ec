"""Formulas that place a numeric column's bin edges, and find a value's bin.

A column with no more distinct values than bins is *exact*: its edges are its values. In any other, edges lie between
neighbouring values, and a bin holds the values above one edge up to and including the next. The last edge is the
greatest value sampled, and its bin holds all above it too.
Values are sorted as integer *keys*, which every device orders alike.
"""

from typing import NamedTuple

from gputrees.numerics.elementary import INFINITY, LAST_KEY, from_order_key, order_key
from gputrees.numerics.quantiles import count_below
from gputrees_backends.formulas import Floats, Ints, IntTable, past
from gputrees_backends.formulas.team import LANE, LANES, last_lane, meet, running_sum, team_sum
from gputrees_backends.layout import BIN_COUNT, CATEGORICAL, FIRST_EDGE
from gputrees_backends.protocol import Encoder

# The column table.
EXACT = CATEGORICAL + 1
STRAY = CATEGORICAL + 2  # an exact column met a value that its sample lacked

MISSING_KEY = LAST_KEY
# A gap is wide if it spans this many times what a bin's worth of rows spans beside it.
WIDE_GAP = 4.0


class Sorted(NamedTuple):
    """A column's keys in order. A sparse column's zeros are counted, not listed."""

    listed: Ints
    first_zero: int
    zeros: int


class Census(NamedTuple):
    distinct: int
    wide_gaps: int
    loose_rows: int  # rows whose value is too rare to fill a bin alone


def sort_key(value: float, below: int, column: Ints, edges: Floats) -> int:
    if column[CATEGORICAL] != 0:
        return int(value)
    return order_key(value) if value == value else MISSING_KEY


def _key(keys: Sorted, position: int) -> int:
    if position < keys.first_zero:
        return keys.listed[position]
    return 0 if position < keys.first_zero + keys.zeros else keys.listed[position - keys.zeros]


def _value(keys: Sorted, position: int) -> float:
    return from_order_key(_key(keys, position))


def between(low: float, high: float, share: float) -> float:
    """Return a value from `low` up to but excluding `high`: that share of the way, if floats allow."""
    middle = low * (1.0 - share) + high * share
    return middle if low <= middle and middle < high else low


def _run_end(keys: Sorted, count: int, position: int) -> int:
    """Return the first position with a greater key, or `count`."""
    key = _key(keys, position)
    span = count - position
    while span > 1:
        position += (span >> 1) * int(_key(keys, position + (span >> 1)) == key)
        span -= span >> 1
    return position + 1


def _fills_a_bin(keys: Sorted, count: int, share: int, start: int) -> bool:
    return start + share <= count and _key(keys, start + share - 1) == _key(keys, start)


def _run_at(keys: Sorted, count: int, turn: int) -> int:
    """Return the position of the listed key with this turn if it starts a run, else -1. The zeros take one turn."""
    position = turn + (keys.zeros - 1 if keys.zeros > 0 and turn > keys.first_zero else 0)
    return position if position < count and (position == 0 or _key(keys, position - 1) != _key(keys, position)) else -1


def _turns(keys: Sorted, count: int) -> int:
    return count - max(keys.zeros - 1, 0)


def _is_wide_gap(keys: Sorted, count: int, share: int, position: int) -> bool:
    """Judge the gap below `position`. Both gaps around a value that fills a bin alone are wide."""
    below = _value(keys, position - 1)
    above = _value(keys, position)
    gap = above - below
    if position >= share and gap > WIDE_GAP * (below - _value(keys, position - share)):
        return True
    return gap == INFINITY or (
        position + share <= count and gap > WIDE_GAP * (_value(keys, position + share - 1) - above)
    )


def _take_census(keys: Sorted, count: int, share: int, most_bins: int, gaps: Ints, edges: Floats) -> Census:
    """List the first `most_bins` distinct values in `edges`, and as many wide gaps."""
    distinct = 0
    wide_gaps = 0
    tied_rows = 0
    for first in range(0, _turns(keys, count), LANES):
        start = _run_at(keys, count, first + LANE)
        is_wide = start > 0 and _is_wide_gap(keys, count, share, start)
        distinct = last_lane(distinct) + running_sum(int(start >= 0))
        wide_gaps = last_lane(wide_gaps) + running_sum(int(is_wide))
        if start >= 0 and distinct <= most_bins:
            edges[distinct - 1] = _value(keys, start)
        if is_wide and wide_gaps <= most_bins and count > most_bins:
            gaps[wide_gaps - 1] = start
        if (is_wide or start == 0) and _fills_a_bin(keys, count, share, start):
            tied_rows += _run_end(keys, count, start) - start
    return Census(last_lane(distinct), last_lane(wide_gaps), count - team_sum(tied_rows))


def _spread_edges(
    keys: Sorted, count: int, share: int, census: Census, most_bins: int, gaps: Ints, edges: Floats
) -> int:
    """Put an edge in every wide gap, spend the other bins evenly on the loose rows, and return their number."""
    # Gaps are ignored if they would leave the loose rows less than half their due.
    by_gaps = 2 * (most_bins - census.wide_gaps - 1) * share >= census.loose_rows
    free_bins = most_bins - census.wide_gaps if by_gaps else most_bins
    loose_rows = census.loose_rows if by_gaps else count
    placed = 0
    passed = 0  # gaps
    start = 0
    while True:
        gap = gaps[passed] if by_gaps and passed < census.wide_gaps else count
        end = gap
        if not (by_gaps and _fills_a_bin(keys, count, share, start)):
            due = start + max((loose_rows + free_bins - 1) // free_bins, 1)
            end = _run_end(keys, gap, due - 1) if free_bins > 1 and due < gap else gap
            loose_rows -= end - start
        if end == count:
            break
        edges[placed] = between(_value(keys, end - 1), _value(keys, end), 0.5)
        placed += 1
        passed += int(end == gap)
        free_bins -= int(end != gap)
        start = end
    edges[placed] = _value(keys, count - 1)
    return placed + 1


def place_edges(
    feature: int, gaps: Ints, keys: Ints, starts: Ints, size: int, most_bins: int, columns: IntTable, edges: Floats
) -> None:
    """Set a numeric column's edges, BIN_COUNT and EXACT from `size` values: its sorted keys, and zeros for the rest.

    If `size` is above `most_bins`, a team's scratch has that many words.
    """
    if columns[feature, CATEGORICAL] != 0:
        return
    listed = past(keys, starts[feature])
    length = starts[feature + 1] - starts[feature]
    own_keys = Sorted(listed, count_below(listed, length, 0) if length < size else length, size - length)
    own_edges = past(edges, columns[feature, FIRST_EDGE])
    count = own_keys.zeros + count_below(listed, length, MISSING_KEY)
    share = max((count + most_bins - 1) // most_bins, 8)
    if LANE == 0:
        own_edges[0] = 0.0
    census = _take_census(own_keys, count, share, most_bins, gaps, own_edges)
    meet()
    if LANE == 0:
        bins = max(census.distinct, 1)
        if census.distinct > most_bins:
            bins = _spread_edges(own_keys, count, share, census, most_bins, gaps, own_edges)
        columns[feature, BIN_COUNT] = bins + 1
        columns[feature, EXACT] = int(census.distinct <= most_bins)
    meet()


def code_of(value: float, below: int, column: Ints, edges: Floats) -> int:
    return int(value) if column[CATEGORICAL] != 0 else (below + 1) * int(value == value)


def find_bin(value: float, below: int, column: Ints, edges: Floats) -> int:
    """The same, for a fit, which must learn of stray values."""
    if column[EXACT] != 0 and (edges[below] != value) & (value == value):
        column[STRAY] = 1
    return code_of(value, below, column, edges)


def search_bin(value: float, column: Ints, edges: Floats) -> int:
    """Bin one value by itself. `edges` are those of all the features."""
    own_edges = past(edges, column[FIRST_EDGE])
    below = 0
    span = column[BIN_COUNT] - 1
    while span > 1:
        below += (span >> 1) * int(own_edges[below + (span >> 1) - 1] < value)
        span -= span >> 1
    return find_bin(value, below, column, own_edges)


def encode_entry(
    at: int, features: Ints, values: Floats, keyed: bool, columns: IntTable, edges: Floats, codes: Ints
) -> None:
    """Give one entry of a sparse table its order key, or its bin."""
    column = columns[features[at]]
    code = sort_key(values[at], 0, column, edges)
    if not keyed:
        code = search_bin(values[at], column, edges)
    codes[at] = code


SORT_KEYS = Encoder(sort_key)
BIN_CODES = Encoder(find_bin)
MODEL_CODES = Encoder(code_of)
