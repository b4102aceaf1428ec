"""The 32 feature channels: 8 plain measures and 8 of oriented gradient, each as its least and greatest nearby.

Tiles are filtered as one long run of pixels. A filter reads only forwards, so a result lies at the top left of the
pixels that it comes from: that takes off the halo, and what runs over a tile's edge is never used.
"""

from typing import NamedTuple

from gputrees.hough.resampling import HALO, NEUTRAL, PLANES
from gputrees_backends.formulas import Unsigned, set_unsigned, unsigned_at
from gputrees_backends.protocol import Array, Backend

GROUP = 8  # channels that are stored together, pixel by pixel
GROUPS = 4
CHANNELS = GROUP * GROUPS
WINDOW = 5
LEAST, GREATEST, POOLED = range(3)
BLOCK_PIXELS = 1 << 20


class Channels(NamedTuple):
    values: Unsigned  # (GROUPS, pixels, GROUP)
    pixels: int
    width: int  # the pixels from one row to the next


def channel_names(in_colour: bool) -> tuple[str, ...]:
    last = ("blue", "red") if in_colour else ("dx", "dy")
    plain = "brightness", "|dx|", "|dy|", "|dxx|", "|dyy|", "gradient", *last
    oriented = tuple(f"orientation {number}" for number in range(GROUP))
    return tuple(f"{which} {name}" for group in (plain, oriented) for which in ("min", "max") for name in group)


def address_of(channels: Channels, channel: int, y: int, x: int) -> int:
    return ((channel >> 3) * channels.pixels + y * channels.width + x) * GROUP + (channel & 7)


def _slope(planes: Unsigned, at: int, along: int, across: int) -> int:
    """Sobel's first derivative."""
    ahead = _blurred(planes, at + along, across)
    return ahead - _blurred(planes, at - along, across)


def _bend(planes: Unsigned, at: int, along: int, across: int) -> int:
    sides = _blurred(planes, at - along, across) + _blurred(planes, at + along, across)
    return sides - 2 * _blurred(planes, at, across)


def _blurred(planes: Unsigned, at: int, step: int) -> int:
    return unsigned_at(planes, at - step, 1) + 2 * unsigned_at(planes, at, 1) + unsigned_at(planes, at + step, 1)


def _store(target: Unsigned, index: int, value: int) -> None:
    set_unsigned(target, index, 1, max(0, min(value, 255)))


def measure_pixel(
    index: int, planes: Unsigned, width: int, in_colour: bool, plain: Unsigned, oriented: Unsigned
) -> None:
    down = PLANES * width
    centre = PLANES * index + down + PLANES
    # Derivatives are those of the plane that changes most, so that an edge between equally bright colours counts.
    steepest = centre
    dx = 0
    dy = 0
    for at in range(centre, centre + (PLANES if in_colour else 1)):
        own_dx = _slope(planes, at, PLANES, down)
        own_dy = _slope(planes, at, down, PLANES)
        if abs(own_dx) + abs(own_dy) > abs(dx) + abs(dy):
            steepest = at
            dx = own_dx
            dy = own_dy
    length = (max(abs(dx), abs(dy)) * 8 + min(abs(dx), abs(dy)) * 3) >> 4  # half the true one, within 7%
    first = GROUP * index
    _store(plain, first, unsigned_at(planes, centre, 1))
    _store(plain, first + 1, abs(dx) >> 2)
    _store(plain, first + 2, abs(dy) >> 2)
    _store(plain, first + 3, abs(_bend(planes, steepest, PLANES, down)) >> 2)
    _store(plain, first + 4, abs(_bend(planes, steepest, down, PLANES)) >> 2)
    _store(plain, first + 5, length >> 1)
    _store(plain, first + 6, unsigned_at(planes, centre + 1, 1) if in_colour else NEUTRAL + (dx >> 3))
    _store(plain, first + 7, unsigned_at(planes, centre + 2, 1) if in_colour else NEUTRAL + (dy >> 3))
    # The way round a diamond stands in for the angle, in 256ths of a bin. The two nearest bins share the length.
    turn = (128 * GROUP * abs(dy)) // max(1, abs(dx) + abs(dy))
    turn = 256 * GROUP - turn if dx * dy < 0 else turn
    for number in range(GROUP):
        _store(oriented, first + number, 0)
    _store(oriented, first + ((turn >> 8) & 7), (length * (256 - (turn & 255))) >> 8)
    _store(oriented, first + (((turn >> 8) + 1) & 7), (length * (turn & 255)) >> 8)


def filter_byte(index: int, source: Unsigned, step: int, kind: int, target: Unsigned) -> None:
    least = 255
    greatest = 0
    total = 2
    for tap in range(WINDOW):
        value = unsigned_at(source, index + tap * step, 1)
        least = min(least, value)
        greatest = max(greatest, value)
        total += value
    _store(target, index, least if kind == LEAST else (greatest if kind == GREATEST else total >> 2))


def compute_channels(backend: Backend, planes: Array, in_colour: bool) -> Channels:
    """Pixel (y, x) of a tile, not counting its halo, gets the place that (y, x) has in `planes`."""
    xp, width, untyped = backend.xp, planes.shape[2], backend.untyped
    run, diagonal = xp.reshape(planes, (-1,)), width + 1
    pixels = run.shape[0] // PLANES - 2 * HALO * diagonal

    def empty(*shape: int) -> Array:
        return xp.empty(shape, dtype=xp.uint8, device=backend.device)

    def filter_into(target: Array, source: Array, kind: int) -> None:
        across = empty(target.shape[0] + (WINDOW - 1) * width * GROUP)
        backend.each(filter_byte, across.shape[0], untyped(source), GROUP, kind, untyped(across))
        backend.each(filter_byte, target.shape[0], untyped(across), GROUP * width, kind, untyped(target))

    values, margin = empty(GROUPS, GROUP * pixels), GROUP * (WINDOW - 1) * diagonal
    for start in range(0, pixels, BLOCK_PIXELS):
        size = GROUP * min(BLOCK_PIXELS, pixels - start)
        plain, oriented, pooled = empty(size + 2 * margin), empty(size + 2 * margin), empty(size + margin)
        arguments = untyped(run[PLANES * start :]), width, in_colour, untyped(plain), untyped(oriented)
        backend.each(measure_pixel, plain.shape[0] // GROUP, *arguments, cost=20)
        filter_into(pooled, oriented, POOLED)
        for group in range(GROUPS):
            source = plain[margin // 2 :] if group < 2 else pooled
            filter_into(values[group, GROUP * start : GROUP * start + size], source, GREATEST if group % 2 else LEAST)
    return Channels(untyped(values), pixels, width)
