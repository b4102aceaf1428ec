"""Shrinks an array for saving, losing no bit: half of a tree's nodes are leaves, and most counts are small."""

from typing import NamedTuple

import numpy as np

from gputrees.model.checks import require
from gputrees_backends.protocol import HostArray

NARROW_TYPES = (np.int8, np.int16, np.int32, np.float32)


class Packed(NamedTuple):
    length: int
    mask: HostArray  # a bit for each element, set unless it is zero
    values: HostArray  # those that are not, in the least type that serves


def _bits(array: HostArray) -> HostArray:
    return array.view(f"u{array.itemsize}")


def _narrowed(values: HostArray) -> HostArray:
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in NARROW_TYPES:
            tries = (values[:100], values)  # most failures show at once
            if all(np.array_equal(_bits(part.astype(dtype).astype(values.dtype)), _bits(part)) for part in tries):
                return values.astype(dtype)
    return values


def pack(array: HostArray) -> Packed:
    present = _bits(array) != 0
    return Packed(len(array), np.packbits(present), _narrowed(array.compress(present)))


def unpack(packed: Packed, dtype: str) -> HostArray:
    """It may come from outside, so nothing is set aside for a length that the mask does not bear out."""
    length, mask, values = packed
    require(
        mask.dtype == np.uint8 and mask.shape == (-(-length // 8),), "An array is not of the length that is stated."
    )
    require(values.dtype in NARROW_TYPES or values.dtype == dtype != "bool", f"An array is not of {dtype}.")
    places = np.flatnonzero(np.unpackbits(mask, count=length).view(bool))
    require(values.shape == places.shape, "An array's mask does not match its values.")
    array = np.zeros(length, dtype)
    with np.errstate(invalid="ignore"):
        array[places] = values
    return array
