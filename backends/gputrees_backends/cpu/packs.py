"""The CPU's `formulas.packs`, as LLVM vectors."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from gputrees_backends.cpu.intrinsics import WORD, Definition, _intrinsic
from gputrees_backends.formulas import float_bits
from gputrees_backends.formulas.packs import BOUND_ROWS, OVERHANG

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_AVX2, HAS_AVX512 = "+avx2" in FEATURES, "+avx512vl" in FEATURES
PACK = 8 if HAS_AVX512 else 4
SCANNED = 4  # words that `filled_lanes` looks at
LONG = ir.IntType(64)
FLOATS, LONGS = ir.VectorType(ir.DoubleType(), PACK), ir.VectorType(LONG, PACK)
WHOLE = 2.0**52  # its low bits hold a whole number that is added to it


class _PackType(types.Type):  # type: ignore[misc]
    pass


pack = _PackType("pack")
register_model(_PackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def _repeat(builder: Any, value: Any, count: int = PACK) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, WORD(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(WORD, count), None))


def _define_arithmetic(function: Any, instruction: str) -> None:
    operands = [(pack, pack), (pack, types.float64), (types.float64, pack)]

    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: Any, named: Any) -> Any:
            return signature(pack, *given) if tuple(given) in operands else None

    infer_global(function)(Template)
    for pair in operands:
        lower_builtin(function, *pair)(
            lambda _, builder, __, given: getattr(builder, instruction)(*(_repeat(builder, one) for one in given))
        )


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define_arithmetic(getattr(operator, _prefix + _name), _instruction)


def _vector_at(builder: Any, base: Any, index: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(base, [index], inbounds=True), ir.VectorType(LONG, count).as_pointer())


@_intrinsic
def repeated(typing: Any, value: Any) -> Definition:
    return pack(types.float64), lambda _, builder, __, given: _repeat(builder, given[0])


@_intrinsic
def fields_at(typing: Any, words: Any, index: Any, shift: Any, mask: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        loaded = builder.load(_vector_at(builder, given[0], given[1], PACK), align=8)
        fields = builder.and_(builder.lshr(loaded, _repeat(builder, given[2])), _repeat(builder, given[3]))
        # Few processors convert 64-bit integers in vectors.
        return builder.fsub(builder.bitcast(builder.or_(fields, LONGS(float_bits(WHOLE))), FLOATS), FLOATS(WHOLE))

    return pack(words, types.int64, types.int64, types.int64), generate


@_intrinsic
def nan_unless_within(typing: Any, tested: Any, least: Any, most: Any, value: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        below = builder.fcmp_ordered("<", given[0], _repeat(builder, given[1]))
        outside = builder.or_(below, builder.fcmp_ordered(">", given[0], _repeat(builder, given[2])))
        return builder.bitcast(builder.or_(builder.bitcast(given[3], LONGS), builder.sext(outside, LONGS)), FLOATS)

    return pack(pack, types.float64, types.float64, pack), generate


def _greater(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


@_intrinsic
def keep_best(typing: Any, best: Any, score: Any, tag: Any, mask: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        mask = _repeat(builder, given[3])
        low = builder.and_(builder.bitcast(builder.fadd(given[2], FLOATS(WHOLE)), LONGS), mask)
        high = builder.and_(builder.bitcast(given[1], LONGS), builder.not_(mask))
        return _greater(builder, builder.bitcast(builder.or_(high, low), FLOATS), given[0])

    return pack(pack, pack, pack, types.int64), generate


@_intrinsic
def highest(typing: Any, values: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        top = given[0]
        for turn in range(PACK.bit_length() - 1):
            swap = ir.Constant(ir.VectorType(WORD, PACK), [lane ^ (1 << turn) for lane in range(PACK)])
            top = _greater(builder, builder.shuffle_vector(top, top, swap), top)
        return builder.extract_element(top, WORD(0))

    return types.float64(pack), generate


@_intrinsic
def first_of(typing: Any, values: Any) -> Definition:
    return types.float64(pack), lambda _, builder, __, given: builder.extract_element(given[0], WORD(0))


@_intrinsic
def sum_above(typing: Any, keys: Any, amounts: Any, count: Any, target: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        keys, amounts, count, target = given
        block = ir.VectorType(LONG, OVERHANG)
        sums = cgutils.alloca_once(builder, block)
        with cgutils.for_range_slice(builder, LONG(0), count, LONG(OVERHANG)) as (first, _):
            own = builder.load(_vector_at(builder, keys, first, OVERHANG), align=8)
            builder.store(block(0), sums)
            with cgutils.for_range(builder, count) as loop:
                key, amount = (builder.load(builder.gep(base, [loop.index])) for base in (keys, amounts))
                above = builder.sext(builder.icmp_signed(">", _repeat(builder, key, OVERHANG), own), block)
                added = builder.and_(above, _repeat(builder, amount, OVERHANG))
                builder.store(builder.add(builder.load(sums), added), sums)
            builder.store(builder.load(sums), _vector_at(builder, target, first, OVERHANG), align=8)

    return types.void(keys, amounts, types.int64, target), generate


@_intrinsic
def store_pack(typing: Any, target: Any, values: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        builder.store(builder.bitcast(given[1], LONGS), _vector_at(builder, given[0], LONG(0), PACK), align=8)

    return types.void(target, pack), generate


def _sum_above_rows(rows: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        keys, width, bounds, amounts, count, target = given

        def row_of(table: Any, row: Any) -> Any:
            return _vector_at(builder, table, builder.mul(row, width), PACK)

        own = [builder.load(row_of(bounds, LONG(row)), align=8) for row in range(rows)]
        sums = [cgutils.alloca_once_value(builder, LONGS(0)) for _ in own]
        with cgutils.for_range(builder, count) as loop:
            key = builder.load(row_of(keys, loop.index), align=8)
            amount = _repeat(builder, builder.load(builder.gep(amounts, [loop.index])))
            for bound, total in zip(own, sums, strict=True):
                added = builder.and_(builder.sext(builder.icmp_signed(">", key, bound), LONGS), amount)
                builder.store(builder.add(builder.load(total), added), total)
        for row, total in enumerate(sums):
            builder.store(builder.load(total), row_of(target, LONG(row)), align=8)

    def define(typing: Any, keys: Any, width: Any, bounds: Any, amounts: Any, count: Any, target: Any) -> Definition:
        return types.void(keys, types.int64, bounds, amounts, types.int64, target), generate

    return _intrinsic(define)


sum_above_one, sum_above_bounds = _sum_above_rows(1), _sum_above_rows(BOUND_ROWS)


SCAN = ir.VectorType(LONG, SCANNED)
# For each set of a scan's lanes, as bits: those lanes, last first.
_LANES_OF = [
    ([lane for lane in reversed(range(SCANNED)) if chosen >> lane & 1] + [0] * SCANNED)[:SCANNED]
    for chosen in range(2**SCANNED)
]


@_intrinsic
def filled_lanes(typing: Any, words: Any, index: Any) -> Definition:
    """Return a bit for each of SCANNED words that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        filled = builder.icmp_signed(
            "!=", builder.load(_vector_at(builder, given[0], given[1], SCANNED), align=8), SCAN(0)
        )
        return builder.zext(builder.bitcast(filled, ir.IntType(SCANNED)), LONG)

    return types.int64(words, types.int64), generate


@_intrinsic
def store_lanes(typing: Any, target: Any, index: Any, chosen: Any, first: Any) -> Definition:
    """Store `first` plus each chosen lane, last first, and padding up to SCANNED. Return how many were chosen."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        constant = ir.Constant.literal_array(list(map(SCAN, _LANES_OF)))
        table = context.insert_unique_const(builder.module, "lanes_of", constant)
        lanes = builder.load(builder.gep(table, [LONG(0), given[2]], inbounds=True))
        builder.store(
            builder.add(lanes, _repeat(builder, given[3], SCANNED)),
            _vector_at(builder, given[0], given[1], SCANNED),
            align=8,
        )
        return builder.ctpop(given[2])

    return types.int64(target, types.int64, types.int64, types.int64), generate
