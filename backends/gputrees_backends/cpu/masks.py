"""Vector comparisons whose results are bits of one word, and what reads those bits."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gputrees_backends.cpu.intrinsics import WORD, Definition, _intrinsic
from gputrees_backends.cpu.packs import HAS_AVX512, LONG, _repeat

DEALT = 16 if HAS_AVX512 else 8  # rows that `deal_vector` takes
LOOKED_UP = 32  # codes that `mark_absent` takes, and bytes in its set
BYTE = ir.IntType(8)


def _load(builder: Any, base: Any, count: int, kind: Any) -> Any:
    return builder.load(builder.bitcast(base, ir.VectorType(kind, count).as_pointer()), align=1)


def _as_word(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), LONG)


def _comparison(sign: str) -> Any:
    def define(typing: Any, base: Any, count: Any, key: Any) -> Definition:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            elements = _load(builder, given[0], count.literal_value, given[2].type)
            compare = builder.fcmp_ordered if isinstance(base.dtype, types.Float) else builder.icmp_signed
            return _as_word(builder, compare(sign, elements, _repeat(builder, given[2], count.literal_value)))

        return types.int64(base, count, base.dtype), generate

    return _intrinsic(define)


# Each takes a pointer, a constant count of up to 64 and a key, and returns a bit for each element.
those_below, those_equal = _comparison("<"), _comparison("==")


@_intrinsic
def bit_count(typing: Any, bits: Any) -> Definition:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@_intrinsic
def lowest_bit(typing: Any, bits: Any) -> Definition:
    """Return its place, or 64 if there is none."""
    return types.int64(types.int64), lambda _, builder, __, given: builder.cttz(given[0], cgutils.false_bit)


def _shuffled(builder: Any, table: Any, places: Any) -> Any:
    """LLVM knows this pattern as a shuffle. Without AVX2 it is slow."""
    result = ir.Constant(places.type, None)
    for lane in map(WORD, range(places.type.count)):
        element = builder.extract_element(table, builder.extract_element(places, lane))
        result = builder.insert_element(result, element, lane)
    return result


@_intrinsic
def mark_absent(typing: Any, members: Any, codes: Any, marks: Any) -> Definition:
    """Write a byte for each of LOOKED_UP 8-bit codes: 1 if its bit among the `members` is clear, else 0."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        table, own = (_load(builder, base, LOOKED_UP, BYTE) for base in given[:2])
        lanes = own.type
        held = _shuffled(builder, table, builder.lshr(own, lanes(3)))
        bits = _shuffled(builder, lanes([1 << lane % 8 for lane in range(LOOKED_UP)]), builder.and_(own, lanes(7)))
        absent = builder.icmp_signed("==", builder.and_(held, bits), lanes(0))
        builder.store(builder.zext(absent, lanes), builder.bitcast(given[2], lanes.as_pointer()), align=1)

    return types.void(members, codes, marks), generate


def _chosen_first(context: Any, builder: Any, numbers: Any, chosen: Any) -> Any:
    """Move the chosen lanes to the front: by an instruction, or else by a table of the order for each choice."""
    if HAS_AVX512:
        kind = ir.FunctionType(numbers.type, [numbers.type, numbers.type, chosen.type])
        compress = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.mask.compress.v16i32")
        return builder.call(compress, [numbers, numbers, chosen])
    choices = np.arange(1 << DEALT)[:, None] >> np.arange(DEALT) & 1
    orders = np.argsort(-choices, kind="stable").astype(np.uint8).tobytes()
    table = context.insert_const_bytes(builder.module, orders, "lane_orders")
    order = _load(builder, builder.gep(table, [builder.mul(_as_word(builder, chosen), LONG(DEALT))]), DEALT, BYTE)
    return _shuffled(builder, numbers, builder.zext(order, numbers.type))


@_intrinsic
def deal_vector(typing: Any, rows: Any, sides: Any, lefts: Any, rights: Any) -> Definition:
    """Write each of DEALT rows to its side, with padding, and return how many went right. It needs AVX2."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        numbers, flags = _load(builder, given[0], DEALT, WORD), _load(builder, given[1], DEALT, BYTE)
        right = builder.icmp_signed("!=", flags, flags.type(0))
        for target, chosen in zip(given[2:], (builder.not_(right), right), strict=True):
            packed = _chosen_first(context, builder, numbers, chosen)
            builder.store(packed, builder.bitcast(target, numbers.type.as_pointer()), align=4)
        return builder.ctpop(_as_word(builder, right))

    return types.int64(rows, sides, lefts, rights), generate
