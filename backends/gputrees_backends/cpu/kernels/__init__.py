"""Numba kernels, written as plain functions that `bind` compiles.

Every thread enters a kernel with the same arguments and claims tasks from `tasks` until none is left. A name that
starts with `formula_` is a slot. Hot loops index through pointers, which skips Numba's test for negative indices.
"""

from typing import Any

Pointer = Any
SLOT: Any = None
