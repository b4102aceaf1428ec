"""The types that a formula may use, and how C++ spells them and their constants."""

import math
from typing import Any, NamedTuple, get_type_hints

from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, Unsigned, float_bits

SCALARS: dict[Any, str] = {bool: "bool", int: "i64", float: "double"}
VECTORS: dict[Any, Any] = {Ints: int, Floats: float}  # to the element
TABLES: dict[Any, Any] = {IntTable: Ints, FloatTable: Floats}  # to the row
POINTERS: dict[Any, str] = {Ints: "i64*", Floats: "double*", Unsigned: "Unsigned*"}
NOTHING = type(None)


class FormulaError(TypeError):
    """A formula leaves the subset in which every backend agrees."""


class Typed(NamedTuple):
    """A C++ expression and its Python type."""

    code: str
    type: Any


def record_fields(kind: Any) -> dict[str, Any]:
    """Return a NamedTuple's fields and their types, or nothing for any other type."""
    is_record = isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")
    return get_type_hints(kind) if is_record else {}


def literal(value: object) -> Typed | None:
    """Spell a constant exactly, or return None if it is not one that formulas may use."""
    if type(value) is bool:
        return Typed(str(value).lower(), bool)
    if type(value) is int and -(2**63) < value < 2**63:
        return Typed(f"({value}ll)", int)
    if type(value) is float:
        return Typed(f"({value.hex()})" if math.isfinite(value) else f"bits_float({float_bits(value)}ll)", float)
    return None
