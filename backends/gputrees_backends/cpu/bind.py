"""Compiles a kernel with formulas in its slots, so that they inline and the disk cache stays right.

A kernel is copied with the formulas as its globals, under a name that hashes everything it reaches.
"""

import hashlib
import inspect
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from gputrees_backends import formulas
from gputrees_backends.cpu import dealing, inlining, intrinsics, loops, masks, packs
from gputrees_backends.cpu.compiler import compiled, undisturbed
from gputrees_backends.cpu.inlining import inlined_only
from gputrees_backends.cpu.kernels import lists
from gputrees_backends.formulas import dealing as plain_dealing
from gputrees_backends.formulas import packs as plain_packs
from gputrees_backends.formulas import team
from gputrees_backends.formulas.translate import translate
from gputrees_backends.protocol import Formula

PACK_FUNCTIONS = (
    "repeated",
    "fields_at",
    "nan_unless_within",
    "keep_best",
    "highest",
    "first_of",
    "store_pack",
    "sum_above",
    "sum_above_one",
    "sum_above_bounds",
)
PRIMITIVES: dict[Any, Any] = {
    formulas.float_bits: intrinsics.float_bits,
    formulas.bits_float: intrinsics.bits_float,
    formulas.wrapping_multiply: intrinsics.wrapping_multiply,
    formulas.past: intrinsics.pointer,
    formulas.unsigned_at: intrinsics.unsigned_at,
    formulas.set_unsigned: intrinsics.set_unsigned,
    formulas.fetch_add: intrinsics.fetch_add,
    team.sort_few: lists.sort_few,
    team.list_filled: lists.list_filled,
    **{getattr(plain_packs, name): getattr(packs, name) for name in PACK_FUNCTIONS},
    **({plain_dealing.deal: dealing.deal} if packs.HAS_AVX512 else {}),
}
# NumPy's error model lets loops with a division vectorise. Kernels allocate nothing, so need no reference counts.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
COMPILER_FILES = [*(str(module.__file__) for module in (dealing, inlining, intrinsics, loops, masks, packs)), __file__]

_inlined: dict[str, Any] = {}


def bind(entry: Formula, slots: Mapping[str, Formula], kernel: Formula | None = None) -> Any:
    """Return `entry`, to be compiled or loaded at its first call, with each `formula_<slot>` and `kernel` filled in."""
    return undisturbed(_bind, entry, slots, kernel)


def _bind(entry: Formula, slots: Mapping[str, Formula], kernel: Formula | None) -> Any:
    def check() -> None:
        for formula in slots.values():
            translate(formula)  # refuses what a GPU would compute differently

    copy, digest = _rebuild(entry, {"kernel": kernel} | {f"formula_{slot}": formula for slot, formula in slots.items()})
    copy.__qualname__ = f"{(kernel or entry).__name__}_{digest}"
    return compiled(copy, OPTIONS, check)


@cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _rebuild(function: Formula, slots: Mapping[str, Any]) -> tuple[FunctionType, str]:
    """Copy `function` with its callees compiled, and hash all that decides its machine code."""
    code, scope = function.__code__, function.__globals__ | {"PACK": packs.PACK}
    reached = [function.__module__, function.__qualname__, *map(_file_digest, (code.co_filename, *COMPILER_FILES))]
    for name in code.co_names:
        value = slots.get(name, scope.get(name))
        if isinstance(value, FunctionType) and value in PRIMITIVES:
            scope[name] = value = PRIMITIVES[value]
        if isinstance(value, FunctionType):
            callee, digest = _rebuild(value, slots)
            if digest not in _inlined:
                callee.__qualname__ = f"{value.__name__}_{digest}"
                _inlined[digest] = inlined_only(callee, OPTIONS, apart=hasattr(value, "apart"))
            scope[name] = _inlined[digest]
            reached.append(digest)
        elif isinstance(value, int | float):
            reached.append(f"{name}={value!r}")
        elif isinstance(value, type) and issubclass(value, tuple):
            reached.append(_file_digest(inspect.getfile(value)))
    return FunctionType(code, scope, function.__name__), hashlib.sha256(repr(reached).encode()).hexdigest()[:16]
