"""Spells a split's threshold in its column's own terms."""

import math
from decimal import ROUND_CEILING, Context, Decimal, localcontext
from fractions import Fraction

import numpy as np

from gputrees.data.columns import Kind
from gputrees.data.schema import Feature
from gputrees_backends.protocol import HostArray

TYPED_DIGITS = 13  # a threshold with no more than these lies between numbers that somebody typed
LEAST_DIGITS, LEAST_DECIMALS = 6, 3  # of any other
EXACT = Context(prec=800)  # enough for the sum of any two floats' shortest spellings
SECOND, DAY = 10**9, 86_400  # in nanoseconds, and in seconds


def spell(threshold: float, feature: Feature, all_thresholds: HostArray, decimals: int | None) -> str:
    """`all_thresholds` are the column's in this tree, distinct and in order; no two get the same text."""
    if not math.isfinite(threshold):
        return str(threshold)
    if feature.kind is not Kind.NUMBER:
        nanoseconds = math.floor((Fraction(feature.origin) + Fraction(threshold)) * 1000)
        return _date(nanoseconds) if feature.kind is Kind.DATE else _duration(nanoseconds)
    at = int(np.searchsorted(all_thresholds, threshold))
    neighbours = all_thresholds[max(0, at - 1) : at + 2].tolist()
    gap = min((abs(other - threshold) for other in neighbours if other != threshold), default=math.inf)
    with localcontext(EXACT):
        value = _number(threshold + 0.0, feature.origin, gap, decimals).normalize()
        return format(value + 0 if value == 0 else value, "f" if -7 < value.adjusted() < 21 else "e")


def _number(threshold: float, origin: float, gap: float, decimals: int | None) -> Decimal:
    """Round up, so that a threshold that is one of the column's values still lets that value through."""
    typed = f"{threshold:.{TYPED_DIGITS}g}"
    is_typed = abs(float(typed) - threshold) <= min(2 * math.ulp(threshold), gap / 4)
    value = Decimal(origin) + Decimal(typed if is_typed else repr(threshold))
    if is_typed and decimals is None:
        return value
    places = max(LEAST_DECIMALS, LEAST_DIGITS - 1 - value.adjusted()) if decimals is None else decimals
    while (nearest := round(value, places)) != value:
        step = Decimal(1).scaleb(-places)
        # A last digit of zero would pass for a round number, and no digit at all for zero.
        if step < gap / 2 and (nearest % (10 * step) if decimals is None else nearest):
            return value.quantize(step, ROUND_CEILING)
        places += 1
    return value


def _clock(nanoseconds: int) -> str:
    """Spell the time of day."""
    seconds, fraction = divmod(nanoseconds % (DAY * SECOND), SECOND)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}" + f".{fraction:09}".rstrip(".0")


def _date(nanoseconds: int) -> str:
    days, rest = divmod(nanoseconds, DAY * SECOND)
    return f"{np.datetime64(days, 'D')}" + f" {_clock(rest)}" * (rest > 0)


def _duration(nanoseconds: int) -> str:
    days, rest = divmod(abs(nanoseconds), DAY * SECOND)
    return "-" * (nanoseconds < 0) + " ".join([f"{days}d"] * (days > 0) + [_clock(rest)] * (rest > 0 or days == 0))
