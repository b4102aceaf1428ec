"""Machine operations that Numba has no words for, in portable LLVM IR."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = ir.IntType(32)
CELL = ir.VectorType(ir.IntType(64), 2)
Definition = tuple[Any, Callable[..., Any]]


def _intrinsic(definition: Callable[..., Definition]) -> Any:
    return intrinsic(prefer_literal=True)(definition)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return the address that the first two arguments name: an array or a pointer, and an offset."""
    base = arguments[0]
    if isinstance(signature.args[0], types.Array):
        base = context.make_array(signature.args[0])(context, builder, base).data
    return builder.gep(base, [arguments[1]], inbounds=True)


@_intrinsic
def pointer(typing: Any, base: Any, offset: Any) -> Definition:
    """Point `offset` elements past the start of an array or pointer."""
    return types.CPointer(base.dtype)(base, types.int64), _address


@_intrinsic
def as_pointers(typing: Any, value: Any) -> Definition:
    """Replace each vector, however deep in tuples, with a pointer: it is smaller, and indexed without a test."""

    def retype(kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return types.BaseTuple.from_types(list(map(retype, kind)), getattr(kind, "instance_class", None))
        return types.CPointer(kind.dtype) if isinstance(kind, types.Array) and kind.ndim == 1 else kind

    def convert(context: Any, builder: Any, kind: Any, given: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = zip(kind, cgutils.unpack_tuple(builder, given, len(kind)), strict=True)
            return context.make_tuple(builder, retype(kind), [convert(context, builder, *part) for part in parts])
        return given if retype(kind) == kind else context.make_array(kind)(context, builder, given).data

    return retype(value)(value), lambda context, builder, _, given: convert(context, builder, value, given[0])


def _for_each_size(context: Any, builder: Any, signature: Any, arguments: Any) -> Iterator[Any]:
    """Yield, within a branch for each size, the address that the arguments name: an array, an index and a size."""
    start = _address(context, builder, signature, [arguments[0], ir.IntType(64)(0)])
    for size in (1, 2, 4):
        with builder.if_then(builder.icmp_signed("==", arguments[2], arguments[2].type(size))):
            yield builder.gep(builder.bitcast(start, ir.IntType(8 * size).as_pointer()), [arguments[1]], inbounds=True)


@_intrinsic
def unsigned_at(typing: Any, base: Any, index: Any, size: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = cgutils.alloca_once(builder, ir.IntType(64))
        for address in _for_each_size(context, builder, signature, arguments):
            builder.store(builder.zext(builder.load(address), ir.IntType(64)), element)
        return builder.load(element)

    return types.int64(base, types.int64, types.int64), generate


@_intrinsic
def set_unsigned(typing: Any, base: Any, index: Any, size: Any, value: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for address in _for_each_size(context, builder, signature, arguments):
            builder.store(builder.trunc(arguments[3], address.type.pointee), address)

    return types.void(base, types.int64, types.int64, types.int64), generate


@_intrinsic
def on_stack(typing: Any, kind: Any, size: Any) -> Definition:
    """Reserve a constant number of elements for as long as the calling function runs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        space = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size=size.literal_value)
        space.align = 64
        return space

    return types.CPointer(kind.dtype)(kind, size), generate


@_intrinsic
def add_cell(typing: Any, base: Any, offset: Any, value: Any, mass: Any) -> Definition:
    """Add to two adjacent int64 in one 128-bit operation."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), CELL.as_pointer())
        cell = builder.insert_element(ir.Constant(CELL, None), arguments[2], WORD(0))
        cell = builder.insert_element(cell, arguments[3], WORD(1))
        builder.store(builder.add(builder.load(address, align=8), cell), address, align=8)

    return types.void(base, types.int64, types.int64, types.int64), generate


@_intrinsic
def prefetch(typing: Any, base: Any, offset: Any) -> Definition:
    """Start loading an element's cache line."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, WORD, WORD, WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, WORD(0), WORD(3), WORD(1)])  # to read, keep close, data

    return types.void(base, types.int64), generate


def _atomic(operation: str) -> Any:
    def define(typing: Any, base: Any, offset: Any, operand: Any) -> Definition:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments)
            return builder.atomic_rmw(operation, address, arguments[2], "acq_rel")

        return types.int64(base, types.int64, types.int64), generate

    return _intrinsic(define)


# Each takes an int64 array or pointer, an offset and an operand, and returns the old element.
fetch_add = _atomic("add")
fetch_max = _atomic("max")
exchange = _atomic("xchg")


@_intrinsic
def read_shared(typing: Any, base: Any, offset: Any) -> Definition:
    """Read an int64 that another thread may be changing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(base, types.int64), generate


@_intrinsic
def replace_if(typing: Any, base: Any, offset: Any, expected: Any, new: Any) -> Definition:
    """Atomically replace an int64 if it is as expected, and tell whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(address, *arguments[2:], "acq_rel", "acquire"), 1)

    return types.boolean(base, types.int64, types.int64, types.int64), generate


give_way: Any = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


@_intrinsic
def package_call(typing: Any, function: Any, arguments: Any) -> Definition:
    """Return two addresses from which `make_call` calls function(*arguments), while the caller is still running."""
    call = function.get_call_type(typing, tuple(arguments), {})

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        packed = cgutils.alloca_once_value(builder, given[1])
        kind = context.call_conv.get_function_type(types.none, [types.int64])
        entry = ir.Function(builder.module, kind, builder.module.get_unique_name("packaged_call"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        (address,) = context.call_conv.get_arguments(entry)
        values = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(address, packed.type)), len(arguments))
        context.get_function(function, call)(inner, values)
        context.call_conv.return_native_none(inner)
        addresses = [builder.ptrtoint(target, ir.IntType(64)) for target in (entry, packed)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.int64, 2)(function, arguments), generate


@_intrinsic
def make_call(typing: Any, entry: Any, packed: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        kind = context.call_conv.get_function_type(types.none, [types.int64])
        target = builder.inttoptr(given[0], kind.as_pointer())
        context.call_conv.call_function(builder, target, types.none, [types.int64], [given[1]])

    return types.void(types.int64, types.int64), generate


@_intrinsic
def float_bits(typing: Any, value: Any) -> Definition:
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(64))


@_intrinsic
def bits_float(typing: Any, bits: Any) -> Definition:
    return types.float64(types.int64), lambda _, builder, __, args: builder.bitcast(args[0], ir.DoubleType())


@_intrinsic
def wrapping_multiply(typing: Any, a: Any, b: Any) -> Definition:
    return types.int64(types.int64, types.int64), lambda _, builder, __, args: builder.mul(*args)
