"""Formulas for exp, log and powers of two, from basic arithmetic: maths libraries differ in their last bits."""

from gputrees_backends.formulas import bits_float, float_bits

INFINITY = float("inf")
NAN = float("nan")
LN2 = 0.6931471805599453
# ln 2 in two parts; the first has enough trailing zeros that its product with an exponent is exact.
LN2_HIGH = 0.6931471803691238
LN2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
EXTREME_EXPONENT = 960
LAST_KEY = 2**63 - 1


def clamp(value: float, low: float, high: float) -> float:
    value = low if value < low else value
    return high if value > high else value


def power_of_two(exponent: int) -> float:
    """Return 2**exponent, for an exponent in -1022..1023."""
    return bits_float((exponent + 1023) << 52)


def exponent_above(value: float) -> int:
    """Return the least e, from -1022 up, with abs(value) < 2**e."""
    return (float_bits(abs(value)) >> 52) - 1022


def safe_scale(exponent: int) -> float:
    """Return 2**exponent, held to where both it and its inverse are normal floats."""
    return power_of_two(max(-EXTREME_EXPONENT, min(exponent, EXTREME_EXPONENT)))


def bit_length(count: int) -> int:
    """Return at least the bits that a positive integer takes; exactly so below 2**53."""
    return exponent_above(float(count))


def _flip(bits: int) -> int:
    return bits ^ ((bits >> 63) & LAST_KEY)


def order_key(value: float) -> int:
    """Return an integer that orders as `value` does, on every device alike."""
    return _flip(float_bits(value + 0.0))  # adding zero unsigns -0.0


def from_order_key(key: int) -> float:
    return bits_float(_flip(key))


def exp(x: float) -> float:
    """Return e**x to within two units in the last place, with x clamped to -708..708."""
    x = clamp(x, -708.0, 708.0)
    shifted = x * 1.4426950408889634 + ROUNDER
    twos = shifted - ROUNDER
    r = (x - twos * LN2_HIGH) - twos * LN2_LOW
    # The Taylor series to r**13, in pairs of terms so that the chain of dependent operations is short.
    r2 = r * r
    tail = 1.0 / 479001600.0 + r * (1.0 / 6227020800.0)
    tail = (1.0 / 3628800.0 + r * (1.0 / 39916800.0)) + r2 * tail
    tail = (1.0 / 40320.0 + r * (1.0 / 362880.0)) + r2 * tail
    tail = (1.0 / 720.0 + r * (1.0 / 5040.0)) + r2 * tail
    tail = (1.0 / 24.0 + r * (1.0 / 120.0)) + r2 * tail
    tail = (0.5 + r * (1.0 / 6.0)) + r2 * tail
    return (1.0 + (r + r2 * tail)) * power_of_two(float_bits(shifted) - float_bits(ROUNDER))


def log(x: float) -> float:
    """Return the natural logarithm of a positive, normal x to within two units in the last place."""
    # Split x into 2**twos times a number between 1/sqrt(2) and sqrt(2).
    twos = (float_bits(x) - float_bits(0.7071067811865476)) >> 52
    near_one = bits_float(float_bits(x) - (twos << 52))
    s = (near_one - 1.0) / (near_one + 1.0)
    series = 0.0
    for term in range(10):
        series = (series + 2.0 / float(21 - 2 * term)) * (s * s)
    return float(twos) * LN2_HIGH + (2.0 * s + (s * series + float(twos) * LN2_LOW))
