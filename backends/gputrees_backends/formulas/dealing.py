"""A team formula that moves rows to their sides. A CPU with AVX-512 has a faster way, with the same result."""

from typing import NamedTuple

from gputrees_backends.formulas import Ints, Unsigned, set_unsigned, unsigned_at
from gputrees_backends.formulas.team import LANE, LANES, last_lane, running_sum


class Columns(NamedTuple):
    numbers: Unsigned  # of 4 bytes
    first: Ints
    second: Ints


def deal(columns: Columns, start: int, count: int, go_left: Ints, left: int, right: int) -> int:
    """Move `count` rows from `start`: those marked 1 up from `left`, the others down from `right`. Count the former."""
    lefts = 0
    for first in range(0, count, LANES):
        at = first + LANE
        goes_left = go_left[at] if at < count else 0
        lefts = last_lane(lefts) + running_sum(goes_left)
        if at < count:
            place = left + lefts - 1 + ((right - left + 1 - at) & (goes_left - 1))
            set_unsigned(columns.numbers, place, 4, unsigned_at(columns.numbers, start + at, 4))
            columns.first[place] = columns.first[start + at]
            columns.second[place] = columns.second[start + at]
    return last_lane(lefts)
