"""A stand-in for another library's arrays. They offer DLPack and little else, and may claim to be on the GPU."""

from types import ModuleType

import numpy as np

HOST, CUDA, MANAGED = 1, 2, 13
NARROWED = {"float64": "float32", "int64": "int32"}


class BareTensor:
    """It belongs to no namespace."""

    def __init__(self, memory, place=CUDA, *, dtype=None, narrows=False):
        self.memory, self.place, self.narrows = memory, place, narrows
        self.dtype = dtype or memory.dtype.name

    def __array__(self, *arguments, **keywords):
        raise AssertionError("a tensor was read without DLPack")

    def __dlpack_device__(self):
        return self.place, 0

    def __dlpack__(self, **keywords):
        assert self.dtype == self.memory.dtype.name, f"{self.dtype} cannot be imported"
        return self.memory.__dlpack__(**keywords)


class Tensor(BareTensor):
    """Like JAX's, its namespace takes only compact arrays, and if it `narrows`, keeps only 32 bits."""

    def __array_namespace__(self, api_version=None):
        namespace = ModuleType("tensors")
        vars(namespace).update(from_dlpack=self._adopt, float32="float32", astype=Tensor._astype)
        return namespace

    def _astype(self, dtype):
        return Tensor(self.memory.astype(dtype), self.place, narrows=self.narrows)

    def _adopt(self, array):
        memory = np.from_dlpack(array)
        assert memory.flags.c_contiguous
        assert isinstance(array, np.ndarray) == (self.place == HOST), "the result is on another device"
        adopted = Tensor(memory, self.place, narrows=self.narrows)
        return adopted._astype(NARROWED.get(adopted.dtype, adopted.dtype)) if self.narrows else adopted
