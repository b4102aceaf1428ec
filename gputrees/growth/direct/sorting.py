"""Sorts a team's keys by their high 32 bits."""

from gputrees.growth.direct.job import MOST_DIGIT_BITS, Work
from gputrees.numerics.elementary import bit_length
from gputrees_backends.formulas import Ints, apart
from gputrees_backends.formulas.team import (
    FEW_KEY_BITS,
    LANE,
    LANES,
    MOST_FEW,
    add_in_turn,
    last_lane,
    meet,
    running_sum,
    sort_few,
    team_add,
)


def onward(reached: int, amount: int) -> int:
    """Return a running sum that carries on from where the lanes had `reached`."""
    return last_lane(reached) + running_sum(amount)


@apart
def _sort_by_digit(keys: Ints, count: int, shift: int, mask: int, highest: int, digits: Ints, target: Ints) -> None:
    for digit in range(LANE, highest + 1, LANES):
        digits[digit] = 0
    meet()
    for at in range(LANE, count, LANES):
        team_add(digits, (keys[at] >> shift) & mask, 1)
    meet()
    reached = 0
    for first in range(0, highest + 1, LANES):
        inside = first + LANE <= highest
        held = digits[first + LANE] if inside else 0
        reached = onward(reached, held)
        if inside:
            digits[first + LANE] = reached - held
    for first in range(0, count, LANES):
        inside = first + LANE < count
        key = keys[first + LANE] if inside else 0
        place = add_in_turn(digits, (key >> shift) & mask, int(inside))
        if inside:
            target[place] = key
    meet()


def sort_between(keys: Ints, spare: Ints, digits: Ints, count: int, highest: int) -> Ints:
    """Return `keys` or `spare`, holding the keys in order. No key's high half is above `highest`."""
    if count <= MOST_FEW and highest < 1 << FEW_KEY_BITS:
        sort_few(keys, count, spare)
        return spare
    bits = bit_length(highest)
    widest = min(bit_length(count) + 1, MOST_DIGIT_BITS)
    passes = (bits + widest - 1) // widest
    width = (bits + passes - 1) // passes
    for shift in range(0, bits, width):
        mask = (1 << width) - 1
        _sort_by_digit(keys, count, 32 + shift, mask, min(mask, highest >> shift), digits, spare)
        emptied = keys
        keys = spare
        spare = emptied
    return keys


def sort_keys(work: Work, count: int, highest: int) -> Ints:
    return sort_between(work.keys, work.spare, work.digits, count, highest)
