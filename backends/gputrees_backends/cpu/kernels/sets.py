"""Tests many 8-bit codes against one set of categories, for the kernels that send rows on."""

import numpy as np

from gputrees_backends.cpu.intrinsics import on_stack, pointer
from gputrees_backends.cpu.kernels import Pointer
from gputrees_backends.cpu.masks import LOOKED_UP, mark_absent
from gputrees_backends.protocol import Array

SET_WORDS = 4


def mark_outsiders(sets: Array, start: int, codes: Pointer, size: int) -> None:
    """Replace each code with whether it is outside the set. `codes` is padded to a multiple of LOOKED_UP."""
    members = on_stack(np.int64, SET_WORDS)
    for word in range(SET_WORDS):  # no code reaches the words past a short set
        members[word] = pointer(sets, 0)[min(start + word, sets.size - 1)]
    for first in range(0, size, LOOKED_UP):
        mark_absent(members, pointer(codes, first), pointer(codes, first))
