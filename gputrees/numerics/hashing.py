"""Formulas for random draws. A draw is a hash of what it is for, so it never depends on the order of the work."""

from gputrees_backends.formulas import wrapping_multiply

# SplitMix64's constants (Steele, Lea and Flood, 2014), as signed integers.
GOLDEN = 0x9E3779B97F4A7C15 - 2**64
FIRST_MIXER = 0xBF58476D1CE4E5B9 - 2**64
SECOND_MIXER = 0x94D049BB133111EB - 2**64
UNIFORM_BITS = 53


def _fold(bits: int, shift: int) -> int:
    return bits ^ ((bits >> shift) & ((1 << (64 - shift)) - 1))


def derive(key: int, index: int) -> int:
    """Return a new 64-bit key for the `index`-th use of `key`."""
    bits = key ^ wrapping_multiply(index + 1, GOLDEN)
    bits = wrapping_multiply(_fold(bits, 30), FIRST_MIXER)
    return _fold(wrapping_multiply(_fold(bits, 27), SECOND_MIXER), 31)


def uniform(key: int, index: int) -> int:
    """Return a uniform integer of UNIFORM_BITS bits."""
    return derive(key, index) & ((1 << UNIFORM_BITS) - 1)


def fraction(key: int, index: int) -> float:
    """Return a uniform float from 0 up to but excluding 1."""
    return float(uniform(key, index)) / float(1 << UNIFORM_BITS)


def below(key: int, index: int, count: int) -> int:
    """Return a uniform integer from 0 up to but excluding `count`."""
    return int(fraction(key, index) * float(count))


def shuffled(key: int, index: int, count: int) -> int:
    """Return the place of `index` in a random order of range(count), without listing the others."""
    half = 1
    while 1 << (2 * half) < count:
        half += 1
    mask = (1 << half) - 1
    # A Feistel network permutes a range of 4**half; repeating it until the result is in range permutes range(count).
    place = index
    while True:
        for turn in range(4):
            place = ((place & mask) << half) | ((place >> half) ^ (derive(key, 4 * (place & mask) + turn) & mask))
        if place < count:
            break
    # A random rotation makes every place exactly as likely.
    return (place + uniform(key, -2)) % count
