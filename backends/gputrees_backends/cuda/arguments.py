"""Turns a formula's arguments into those of its kernel, whose parameters `sources` declares.

CuPy passes a number by its own type and checks nothing, so an int given for a float, or a 32-bit NumPy scalar, would
arrive as garbage. Here each takes the type that the formula declares.
"""

import operator
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from gputrees_backends.formulas.translate import translate
from gputrees_backends.formulas.types import TABLES, record_fields
from gputrees_backends.protocol import Formula

Spread = Callable[[Any], list[Any]]
CONVERSIONS: dict[Any, Callable[[Any], Any]] = {bool: bool, int: operator.index, float: float}


def _spread_all(kinds: Iterable[Any]) -> Spread:
    spreads = [_spread(kind) for kind in kinds]
    return lambda values: [part for spread, value in zip(spreads, values, strict=True) for part in spread(value)]


def _spread(kind: Any) -> Spread:
    if kind in TABLES:
        return lambda table: [table, table.shape[1]]
    if convert := CONVERSIONS.get(kind):
        return lambda number: [convert(number)]
    fields = record_fields(kind)
    return _spread_all(fields.values()) if fields else lambda vector: [vector]


@cache
def _spread_of(formula: Formula, first: int) -> Spread:
    return _spread_all(list(translate(formula).parameters.values())[first:])


def flatten(formula: Formula, first: int, arguments: tuple[Any, ...]) -> list[Any]:
    """Spread out the arguments from the `first` on: a record as its fields, and a table as its address and width."""
    return _spread_of(formula, first)(arguments)
