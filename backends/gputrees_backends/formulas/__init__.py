"""What formulas are written with.

A formula is a small annotated function of scalars that means the same in Python, under Numba and in CUDA C++.
Its values are `bool`, `int` (64 bits, no overflow), `float` (64 bits), the arrays below, indexed from zero, and
NamedTuples of all but tables. `translate` defines the rest of the subset and refuses anything outside it.
"""

import struct
from typing import Any, Protocol, cast, overload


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


class Unsigned(Protocol):
    """A contiguous array of unsigned integers. Their size is given at each use, so one compilation serves all."""


def apart[Formula](formula: Formula) -> Formula:
    """Mark a hot loop that a CPU should compile as a function of its own, so that it has all the registers."""
    cast(Any, formula).apart = True
    return formula


def past[Vector: (Ints, Floats)](vector: Vector, count: int) -> Vector:
    """Return a vector without its first `count` elements."""
    return cast(Vector, cast(Any, vector)[count:])


def unsigned_at(array: Unsigned, index: int, size: int) -> int:
    """Read an element of `size` bytes: 1, 2 or 4."""
    return int(cast(Any, array).view(f"u{size}").flat[index])


def set_unsigned(target: Unsigned, index: int, size: int, value: int) -> None:
    """Store the low `size` bytes of `value`."""
    cast(Any, target).view(f"u{size}").flat[index] = value % 256**size


def fetch_add(target: Ints, index: int, amount: int) -> int:
    """Add to an element that other threads share, and return what it held."""
    target[index] += amount
    return target[index] - amount


def float_bits(value: float) -> int:
    """Return the bits of a float as an integer."""
    return int(struct.unpack("q", struct.pack("d", value))[0])


def bits_float(bits: int) -> float:
    """Return the float that has these bits."""
    return float(struct.unpack("d", struct.pack("q", bits))[0])


def wrapping_multiply(a: int, b: int) -> int:
    """Multiply modulo 2**64: the only overflow that a formula may rely on."""
    return (int(a) * int(b) + 2**63) % 2**64 - 2**63
