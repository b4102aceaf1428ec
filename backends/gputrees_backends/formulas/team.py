"""What a *team formula* is written with: one that several lanes run together on one item, such as a node's rows.

On a GPU a team is a warp or a block. On a CPU it is one thread, so LANE and LANES are constants and the functions here
shrink to the bodies shown. Lanes share a loop as `range(LANE, count, LANES)`. Every lane must make each call marked
*together*; such a call also shows each lane what the others have stored.
"""

from gputrees_backends.formulas import Ints

LANE = 0
LANES = 1
MOST_FEW = 64
FEW_KEY_BITS = 25

UNIFORM_RECORDS: set[type] = set()


def uniform[Record: type](record: Record) -> Record:
    """Mark a record that is the same in every lane. They assign it together, and a GPU keeps it out of registers."""
    UNIFORM_RECORDS.add(record)
    return record


def meet() -> None:
    """Together: do nothing else."""
    return


def team_sum(amount: int) -> int:
    """Together: return the sum over all the lanes."""
    return amount


def team_max(amount: int) -> int:
    """Together: return the greatest over all the lanes."""
    return amount


def running_sum(amount: int) -> int:
    """Together: return the sum over this lane and those below it."""
    return amount


def last_lane(amount: int) -> int:
    """Together: return the last lane's amount."""
    return amount


def add_in_turn(target: Ints, index: int, amount: int) -> int:
    """Together: lane by lane, add to an element that only this team uses, and return what it held."""
    before = target[index]
    target[index] = before + amount
    return before


def accumulate(target: Ints, index: int, amount: int) -> int:
    """Together: the same where all the lanes name one element, but return what it holds after this lane's turn."""
    after = target[index] + amount
    target[index] = after
    return after


def team_add(target: Ints, index: int, amount: int) -> None:
    """Add to an element that only this team uses."""
    target[index] += amount


def sort_few(keys: Ints, count: int, target: Ints) -> None:
    """Together: sort up to MOST_FEW keys, stably, by their high 32 bits, which are below 2**FEW_KEY_BITS."""
    for place, key in enumerate(sorted((keys[at] for at in range(count)), key=lambda key: key >> 32)):
        target[place] = key


def list_filled(table: Ints, height: int, width: int, first: int, target: Ints) -> int:
    """Together: list, from the last down and numbered from `first`, the columns of a flat table that are not all zero.

    Return their count. Up to three more elements of `target` may be written, and as many read before `table`.
    """
    filled = [column for column in range(width) if any(table[row * width + column] for row in range(height))]
    for place, column in enumerate(reversed(filled)):
        target[place] = first + column
    return len(filled)
