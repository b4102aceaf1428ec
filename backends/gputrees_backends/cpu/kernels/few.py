"""The CPU's `team.sort_few`."""

import numpy as np

from gputrees_backends.cpu.intrinsics import count_below, on_stack
from gputrees_backends.cpu.kernels import Pointer
from gputrees_backends.formulas.team import MOST_FEW


def sort_few(keys: Pointer, count: int, target: Pointer) -> None:
    """A key's place is the number of keys below it, which takes no branch on the data."""
    tags = on_stack(np.int32, MOST_FEW)
    for at in range(MOST_FEW):
        tags[at] = 2**31 - 1
    for at in range(count):
        tags[at] = (keys[at] >> 32) * MOST_FEW + at
    if count <= 16:
        for at in range(count):
            target[count_below(tags, 16, tags[at])] = keys[at]
    elif count <= 32:
        for at in range(count):
            target[count_below(tags, 32, tags[at])] = keys[at]
    else:
        for at in range(count):
            target[count_below(tags, MOST_FEW, tags[at])] = keys[at]
