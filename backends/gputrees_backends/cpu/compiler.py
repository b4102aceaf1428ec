"""Compiles a kernel with Numba, or loads it from disk, safely from Ctrl-C, forks and damaged files."""

import atexit
import gc
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

import llvmlite
import numba
from llvmlite.binding import ffi
from numba import types
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from gputrees_backends import kernel_cache
from gputrees_backends.notices import announce_compiling
from gputrees_backends.protocol import Formula
from gputrees_backends.waiting import interruptibly

OBJECTS_PER_COLLECTION = 200_000
VERSIONS = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), numba.__version__, llvmlite.__version__


def _described(kind: Any) -> Any:
    """A record's printed type leaves out its module and the names of its fields."""
    if isinstance(kind, types.BaseTuple):
        return (
            str(kind),
            getattr(kind, "instance_class", None),
            getattr(kind, "fields", None),
            list(map(_described, kind)),
        )
    return str(kind)


class _DiskCache(NullCache):  # type: ignore[misc]
    """Numba's own runs damaged code, fails on a full disk, and can mix up what two processes write at once."""

    def __init__(self, name: str, check: Callable[[], None]) -> None:
        self._name, self._check = name, check

    def _key(self, signature: Any, context: Any) -> str:
        return kernel_cache.key_of(self._name, *map(_described, signature), context.codegen().magic_tuple(), VERSIONS)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs; Numba's own cache also imports the whole compiler
        if kept := kernel_cache.find(self._key(signature, context)):
            return CompileResult._rebuild(context, *pickle.loads(kept.content))
        self._check()
        announce_compiling("CPU")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        kernel_cache.keep(self._key(signature, result.target_context), serialize.dumps(result._reduce()))


def undisturbed(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call Numba where no Ctrl-C or fork can cut in. Either would leave its tables half filled."""
    return interruptibly(global_compiler_lock(_seldom_collecting), function, *arguments)


def _seldom_collecting(function: Callable[..., Any], *arguments: Any) -> Any:
    """Numba makes millions of lasting objects, and searching them for garbage takes an eighth of a compile."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], OBJECTS_PER_COLLECTION))
    try:
        return function(*arguments)
    finally:
        gc.set_threshold(*thresholds)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    def compile(self, signature: Any) -> Any:
        return undisturbed(super().compile, signature)


def compiled(function: Formula, options: dict[str, Any], check: Callable[[], None]) -> Any:
    """Return `function`, to be checked and compiled, or loaded, at its first call.

    Its name must hash all that it reaches.
    """
    kernel = _Kernel(function, locals={}, targetoptions=options | {"nopython": True, "nogil": True})
    kernel._cache = _DiskCache(function.__qualname__, check)
    return kernel


def _hold_compiler() -> None:
    global_compiler_lock.acquire()
    ffi.lib._lock.__enter__()  # any thread takes it to free LLVM's objects


def _release_compiler() -> None:
    ffi.lib._lock.__exit__()
    global_compiler_lock.release()


@atexit.register
def _finish_compiling() -> None:
    """An ordinary exit would tear LLVM down under a compile that was left running. An exit by Ctrl-C does not."""
    if not isinstance(getattr(sys, "last_exc", None), KeyboardInterrupt):
        with global_compiler_lock:
            pass


if hasattr(os, "register_at_fork"):  # a child would wait for ever for a lock that another thread held
    os.register_at_fork(before=_hold_compiler, after_in_parent=_release_compiler, after_in_child=_release_compiler)
