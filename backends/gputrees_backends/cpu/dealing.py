"""`formulas.dealing` in AVX-512."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gputrees_backends.cpu.intrinsics import WORD, Definition, _intrinsic, pointer
from gputrees_backends.cpu.packs import LONG

WIDTH = 8
MASK = ir.VectorType(ir.IntType(1), WIDTH)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _first(builder: Any, count: Any) -> Any:
    bits = builder.sub(builder.shl(LONG(1), count), LONG(1))
    return builder.bitcast(builder.trunc(bits, ir.IntType(WIDTH)), MASK)


def _count(builder: Any, mask: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), LONG))


def _reversed(builder: Any, vector: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(WORD, WIDTH)(list(reversed(range(WIDTH)))))


@_intrinsic
def _deal_vector(typing: Any, columns: Any, start: Any, count: Any, go_left: Any, left: Any, right: Any) -> Definition:
    """Deal at most WIDTH rows."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        columns, start, count, go_left, left, right = given
        inside = _first(builder, count)

        def address_of(base: Any, element: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(base, element.as_pointer()), [index])

        def load(base: Any, element: Any, index: Any) -> Any:
            kind, address = ir.VectorType(element, WIDTH), address_of(base, element, index)
            return _call(builder, f"llvm.masked.load.v{WIDTH}{element}.p0", kind, address, WORD(1), inside, kind(0))

        marks = load(go_left, LONG, LONG(0))
        lefts = builder.icmp_signed("!=", marks, marks.type(0))
        rights = builder.xor(inside, lefts)
        lowest = builder.sub(builder.add(right, LONG(1)), _count(builder, rights))
        for base, element in zip(cgutils.unpack_tuple(builder, columns), (WORD, LONG, LONG), strict=True):
            values, suffix = load(base, element, start), f"v{WIDTH}{element}"
            backwards = _reversed(builder, values), _reversed(builder, rights)
            for own, chosen, place in ((values, lefts, left), (*backwards, lowest)):
                packed = _call(builder, f"llvm.x86.avx512.mask.compress.{suffix}", own.type, own, own, chosen)
                stored = packed, address_of(base, element, place), WORD(1), _first(builder, _count(builder, chosen))
                _call(builder, f"llvm.masked.store.{suffix}.p0", ir.VoidType(), *stored)
        return _count(builder, lefts)

    return types.int64(columns, types.int64, types.int64, go_left, types.int64, types.int64), generate


def deal(columns: Any, start: int, count: int, go_left: Any, left: int, right: int) -> int:
    lefts = 0
    for first in range(0, count, WIDTH):
        size, marks = min(WIDTH, count - first), pointer(go_left, first)
        lefts += _deal_vector(columns, start + first, size, marks, left + lefts, right - first + lefts)
    return lefts
