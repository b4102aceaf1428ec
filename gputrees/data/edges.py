"""Formulas that place a numeric column's bin edges, and find a value's bin.

A column with no more distinct values than bins is *exact*: its edges are its values. In any other, edges lie between
neighbouring values, and a bin holds the values above one edge up to and including the next. The last edge is the
greatest value sampled, and its bin holds all above it too.
Values are sorted as integer *keys*, which every device orders alike.
"""

from typing import NamedTuple

from gputrees.numerics.elementary import INFINITY, LAST_KEY, from_order_key, order_key
from gputrees_backends.formulas import Floats, Ints, IntTable, past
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


def _run_end(keys: Sorted, count: int, start: int) -> int:
    end = start + (keys.zeros if start == keys.first_zero else 1)
    while end < count and _key(keys, end) == _key(keys, start):
        end += 1
    return end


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


def _take_census(keys: Sorted, count: int, share: int) -> Census:
    distinct = 0
    wide_gaps = 0
    loose_rows = 0
    start = 0
    while start < count:
        end = _run_end(keys, count, start)
        distinct += 1
        wide_gaps += int(start > 0 and _is_wide_gap(keys, count, share, start))
        loose_rows += end - start if end - start < share else 0
        start = end
    return Census(distinct, wide_gaps, loose_rows)


def _spread_edges(keys: Sorted, count: int, share: int, census: Census, most_bins: int, edges: Floats) -> int:
    """Put an edge in every wide gap, spend the other bins evenly on the loose rows, and return their number."""
    # Gaps are ignored if they would leave the loose rows less than half their due.
    by_gaps = 2 * (most_bins - census.wide_gaps - 1) * share >= census.loose_rows
    free_bins = most_bins - census.wide_gaps if by_gaps else most_bins
    loose_rows = census.loose_rows if by_gaps else count
    placed = 0
    held = 0
    start = 0
    while start < count:
        end = _run_end(keys, count, start)
        held += end - start if end - start < share or not by_gaps else 0
        if end < count:
            at_gap = by_gaps and _is_wide_gap(keys, count, share, end)
            if at_gap or (free_bins > 1 and held > 0 and held * free_bins >= loose_rows):
                edges[placed] = between(_value(keys, start), _value(keys, end), 0.5)
                placed += 1
                free_bins -= int(not at_gap)
                loose_rows -= held
                held = 0
        start = end
    edges[placed] = _value(keys, count - 1)
    return placed + 1


def place_edges(
    feature: int, keys: Ints, starts: Ints, size: int, most_bins: int, columns: IntTable, edges: Floats
) -> None:
    """Set a numeric column's edges, BIN_COUNT and EXACT from `size` values: its sorted keys, and zeros for the rest."""
    if columns[feature, CATEGORICAL] != 0:
        return
    listed = starts[feature + 1] - starts[feature]
    first_zero = listed
    while listed < size and first_zero > 0 and keys[starts[feature] + first_zero - 1] > 0:
        first_zero -= 1
    own_keys = Sorted(past(keys, starts[feature]), first_zero, size - listed)
    own_edges = past(edges, columns[feature, FIRST_EDGE])
    count = size
    while count > 0 and _key(own_keys, count - 1) == MISSING_KEY:
        count -= 1
    share = max((count + most_bins - 1) // most_bins, 8)
    census = _take_census(own_keys, count, share)
    bins = 1
    own_edges[0] = 0.0
    if census.distinct <= most_bins:
        bins = max(census.distinct, 1)
        start = 0
        for placed in range(census.distinct):
            own_edges[placed] = _value(own_keys, start)
            start = _run_end(own_keys, count, start)
    else:
        bins = _spread_edges(own_keys, count, share, census, most_bins, own_edges)
    columns[feature, BIN_COUNT] = bins + 1
    columns[feature, EXACT] = int(census.distinct <= most_bins)


def find_bin(value: float, below: int, column: Ints, edges: Floats) -> int:
    if column[CATEGORICAL] != 0:
        return int(value)
    if (column[EXACT] != 0) & (edges[below] != value) & (value == value):
        column[STRAY] = 1
    return (below + 1) * int(value == value)


def encode_entry(
    at: int, features: Ints, values: Floats, keyed: bool, columns: IntTable, edges: Floats, codes: Ints
) -> None:
    """Give one entry of a sparse table its order key, or its bin."""
    column = columns[features[at]]
    own_edges = past(edges, column[FIRST_EDGE])
    below = 0
    span = 0 if keyed else column[BIN_COUNT] - 1
    while span > 1:
        below += (span >> 1) * int(own_edges[below + (span >> 1) - 1] < values[at])
        span -= span >> 1
    code = sort_key(values[at], below, column, own_edges)
    if not keyed:
        code = find_bin(values[at], below, column, own_edges)
    codes[at] = code


SORT_KEYS = Encoder(sort_key)
BIN_CODES = Encoder(find_bin)
