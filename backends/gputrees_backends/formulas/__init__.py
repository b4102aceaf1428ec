"""What formulas are written with.

A formula is a small annotated function of scalars that means the same in Python, under Numba and in CUDA C++.
Its values are `bool`, `int` (64 bits, no overflow), `float` (64 bits), NamedTuples of those, and the arrays below,
indexed from zero. `translate` defines the rest of the subset and refuses anything outside it.
"""

import struct
from typing import Protocol, overload


class Ints(Protocol):
    """A contiguous int64 vector."""

    def __getitem__(self, index: int, /) -> int: ...
    def __setitem__(self, index: int, value: int, /) -> None: ...


class Floats(Protocol):
    """A contiguous float64 vector."""

    def __getitem__(self, index: int, /) -> float: ...
    def __setitem__(self, index: int, value: float, /) -> None: ...


class IntTable(Protocol):
    """A C-contiguous int64 matrix. One index gives a row."""

    @overload
    def __getitem__(self, index: int, /) -> Ints: ...
    @overload
    def __getitem__(self, index: tuple[int, int], /) -> int: ...
    def __setitem__(self, index: tuple[int, int], value: int, /) -> None: ...


class FloatTable(Protocol):
    """A C-contiguous float64 matrix. One index gives a row."""

    @overload
    def __getitem__(self, index: int, /) -> Floats: ...
    @overload
    def __getitem__(self, index: tuple[int, int], /) -> float: ...
    def __setitem__(self, index: tuple[int, int], value: float, /) -> None: ...


def float_bits(value: float) -> int:
    """Return the bits of a float as an integer."""
    return int(struct.unpack("q", struct.pack("d", value))[0])


def bits_float(bits: int) -> float:
    """Return the float that has these bits."""
    return float(struct.unpack("d", struct.pack("q", bits))[0])


def wrapping_multiply(a: int, b: int) -> int:
    """Multiply modulo 2**64: the only overflow that a formula may rely on."""
    return (int(a) * int(b) + 2**63) % 2**64 - 2**63
