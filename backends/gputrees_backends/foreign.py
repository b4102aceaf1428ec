"""Shares memory with other libraries' arrays, such as PyTorch's and JAX's, through DLPack."""

from contextlib import suppress
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj, is_torch_array

from gputrees_backends.arrays import activate_holder, is_device_array, to_host
from gputrees_backends.cuda import runtime
from gputrees_backends.protocol import Array

# DLPack's device types.
HOST = {1, 3}  # plain and pinned
CUDA = {2, 13}  # plain and managed
# Neither NumPy nor CuPy has these of its own. float32 holds them exactly.
SHORT_FLOATS = "bfloat16", "float8"


def _place_of(values: Any) -> tuple[int, int] | None:
    if hasattr(type(values), "__dlpack_device__") and not (isinstance(values, np.ndarray) or is_device_array(values)):
        with suppress(BufferError, TypeError, ValueError):  # Arrow's text, or an array spread over several devices
            kind, index = values.__dlpack_device__()
            return int(kind), index
    return None


def _shareable(array: Any) -> Any:
    if is_torch_array(array):
        array = array.detach().resolve_conj().resolve_neg()
    if is_array_api_obj(array) and any(name in str(array.dtype) for name in SHORT_FLOATS):
        xp = array_namespace(array)
        return xp.astype(array, xp.float32)
    return array


def borrow(values: Any) -> Any:
    """Return a NumPy or CuPy view of another library's array, and anything else as it is."""
    if type(values) is np.ndarray or (place := _place_of(values)) is None:
        return values
    if place[0] in CUDA:
        gpu = runtime.reach_gpu(place[1])
        with gpu.activate():
            return gpu.borrow(_shareable(values))
    return np.from_dlpack(_shareable(values)) if place[0] in HOST and is_array_api_obj(values) else values


def hand_back(result: Array, lender: Any, *, exact: bool) -> Any:
    """Return numbers in the library of `lender`, beside which they already lie.

    JAX narrows them to 32 bits by default. If that changes values that must be `exact`, they come back in NumPy.
    """
    if not is_array_api_obj(lender) or not (is_device_array(result) or result.dtype.kind in "biuf"):
        return result
    xp = array_namespace(result)
    with activate_holder(result):
        compact = xp.reshape(xp.asarray(xp.reshape(result, (-1,)), copy=True), result.shape)  # JAX takes no gaps
        given = array_namespace(lender).from_dlpack(compact)
        if exact and (seen := borrow(given)).dtype != compact.dtype and not xp.all(seen == compact):
            return to_host(result)
    return given
