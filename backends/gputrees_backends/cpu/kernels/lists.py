"""The functions of `formulas.team` for which a CPU has a faster way."""

import numpy as np

from gputrees_backends.cpu.intrinsics import on_stack
from gputrees_backends.cpu.kernels import Pointer
from gputrees_backends.cpu.masks import bit_count, those_below
from gputrees_backends.cpu.packs import SCANNED, filled_lanes, store_lanes
from gputrees_backends.formulas import apart
from gputrees_backends.formulas.team import MOST_FEW


@apart
def sort_few(keys: Pointer, count: int, target: Pointer) -> None:
    """A key's place is the number of keys below it, which takes no branch on the data."""
    tags = on_stack(np.int32, MOST_FEW)
    for at in range(MOST_FEW):
        tags[at] = 2**31 - 1
    for at in range(count):
        tags[at] = (keys[at] >> 32) * MOST_FEW + at
    if count <= 16:
        for at in range(count):
            target[bit_count(those_below(tags, 16, tags[at]))] = keys[at]
    elif count <= 32:
        for at in range(count):
            target[bit_count(those_below(tags, 32, tags[at]))] = keys[at]
    else:
        for at in range(count):
            target[bit_count(those_below(tags, MOST_FEW, tags[at]))] = keys[at]


def list_filled(table: Pointer, height: int, width: int, first: int, target: Pointer) -> int:
    count = 0
    if height == 1:
        for start in range(width - SCANNED, -1, -SCANNED):
            count += store_lanes(target, count, filled_lanes(table, start), first + start)
    for start in range(width % SCANNED - SCANNED if height == 1 else width - SCANNED, -SCANNED, -SCANNED):
        chosen = 0
        for row in range(height):
            chosen |= filled_lanes(table, row * width + start)
        count += store_lanes(target, count, chosen & (-1 << max(0, -start)), first + start)
    return count
