"""Shrinks an array for saving, losing no bit: half of a tree's nodes are leaves, and most counts are small."""

import numpy as np

from gputrees_backends.protocol import HostArray


def _bits(array: HostArray) -> HostArray:
    return array.view(f"u{array.itemsize}")


def _narrowed(values: HostArray) -> HostArray:
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.int8, np.int16, np.int32, np.float32):
            tries = (values[:100], values)  # most failures show at once
            if all(np.array_equal(_bits(part.astype(dtype).astype(values.dtype)), _bits(part)) for part in tries):
                return values.astype(dtype)
    return values


def pack(array: HostArray) -> tuple[str, int, HostArray, HostArray]:
    """Return the type, the length, a bit for each element that is not zero, and those in the least type that serves."""
    present = _bits(array) != 0
    return array.dtype.name, len(array), np.packbits(present), _narrowed(array[present])


def unpack(dtype: str, length: int, present: HostArray, values: HostArray) -> HostArray:
    array = np.zeros(length, dtype)
    array[np.unpackbits(present, count=length).view(bool)] = values
    return array
