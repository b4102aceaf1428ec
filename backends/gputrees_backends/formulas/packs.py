"""What a team formula scores many candidates with. A *pack* is PACK floats that one lane treats as one.

On a GPU that is a single float, as in the bodies shown. On a CPU it is a vector register, on which + - * and / work
with other packs and with floats. A loop over packs is `range(LANE * PACK, count, LANES * PACK)`, and may read up to
OVERHANG elements past its end.
"""

from gputrees_backends.formulas import Ints, bits_float, float_bits, past

Pack = float
PACK = 1
OVERHANG = 8
BOUND_ROWS = 4


def repeated(value: float) -> Pack:
    return value


def fields_at(words: Ints, index: int, shift: int, mask: int) -> Pack:
    """Return a field of each word from `index` on. The mask has at most 52 bits."""
    return float((words[index] >> shift) & mask)


def nan_unless_within(tested: Pack, least: float, most: float, value: Pack) -> Pack:
    return value if least <= tested <= most else float("nan")


def keep_best(best: Pack, score: Pack, tag: Pack, mask: int) -> Pack:
    """Put a whole `tag` in the masked low bits of a positive score, and return that if it is greater. NaN never is."""
    tagged = bits_float((float_bits(score) & ~mask) | (int(tag) & mask))
    return tagged if tagged > best else best


def highest(pack: Pack) -> float:
    return pack


def first_of(pack: Pack) -> float:
    return pack


def store_pack(target: Ints, pack: Pack) -> None:
    target[0] = float_bits(pack)


def sum_above_one(keys: Ints, width: int, bounds: Ints, amounts: Ints, count: int, target: Ints) -> None:
    """For each of PACK columns of a table of keys, sum the amounts of the rows that are above its bound."""
    for column in range(PACK):
        target[column] = sum(amounts[row] for row in range(count) if keys[row * width + column] > bounds[column])


def sum_above_bounds(keys: Ints, width: int, bounds: Ints, amounts: Ints, count: int, target: Ints) -> None:
    """The same for BOUND_ROWS rows of bounds, into as many of the target."""
    for row in range(BOUND_ROWS):
        sum_above_one(keys, width, past(bounds, row * width), amounts, count, past(target, row * width))


def sum_above(keys: Ints, amounts: Ints, count: int, target: Ints) -> None:
    """Together: give each key the sum of the amounts of greater ones. OVERHANG keys follow that none is above."""
    for at in range(count + PACK - 1):
        target[at] = sum(amounts[other] for other in range(count) if keys[other] > keys[at])
