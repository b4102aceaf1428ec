"""Cuts tiles out of resized images, as planes of brightness and colour.

A *step* is how many of an image's pixels make one pixel of the resized image, which has the same top left corner.
"""

from typing import NamedTuple

import numpy as np

from gputrees_backends.formulas import Floats, Ints, Unsigned, set_unsigned, unsigned_at
from gputrees_backends.protocol import Array, Backend, HostArray

HALO = 5  # the pixels on each side of a tile that the channels' filters read
PLANES = 3  # brightness, blue less brightness, red less brightness
NEUTRAL = 128  # the byte for a signed value of zero
WEIGHT_UNITS = 256.0
DENSEST_TAPS = 4  # when a step is twice this or more, pixels are skipped, which bounds the cost


class Source(NamedTuple):
    pixels: Unsigned
    height: int
    width: int
    depth: int


class Tiles(NamedTuple):
    """Windows of one size, with their halos, on resized copies of an image."""

    steps: Floats
    corners: Ints  # top and left of each, in its resized image
    height: int
    width: int


def resized(lengths: HostArray, steps: HostArray | float) -> HostArray:
    """Return the lengths that sides of images have at these steps."""
    return np.asarray(lengths / steps + 0.5).astype(np.int64)


def _weight(pixel: int, centre: float, slope: float) -> int:
    return max(0, int(WEIGHT_UNITS + 0.5 - abs(float(pixel) - centre) * slope))


def _centre(place: int, step: float, length: int) -> float:
    """Beyond an edge, the image goes on as it ends."""
    centre = (float(place) + 0.5) * step - 0.5
    return 0.0 if centre < 0.0 else (float(length - 1) if centre > float(length - 1) else centre)


def resample_pixel(index: int, source: Source, tiles: Tiles, first: int, planes: Unsigned) -> None:
    """Average under a tent, which is bilinear when enlarging and widens against aliasing when shrinking."""
    row = index // tiles.width
    tile = first + row // tiles.height
    step = tiles.steps[tile]
    y = _centre(tiles.corners[2 * tile] + row % tiles.height - HALO, step, source.height)
    x = _centre(tiles.corners[2 * tile + 1] + index - row * tiles.width - HALO, step, source.width)
    reach = step if step > 1.0 else 1.0
    slope = WEIGHT_UNITS / reach
    stride = max(1, int(reach) // DENSEST_TAPS)
    green_at = source.depth >> 1
    total = 0
    red = 0
    green = 0
    blue = 0
    for near_y in range(max(0, int(y - reach + 1.0)), min(source.height, int(y + reach) + 1), stride):
        row_weight = _weight(near_y, y, slope)
        for near_x in range(max(0, int(x - reach + 1.0)), min(source.width, int(x + reach) + 1), stride):
            weight = row_weight * _weight(near_x, x, slope)
            at = (near_y * source.width + near_x) * source.depth
            total += weight
            red += weight * unsigned_at(source.pixels, at, 1)
            green += weight * unsigned_at(source.pixels, at + green_at, 1)
            blue += weight * unsigned_at(source.pixels, at + 2 * green_at, 1)
    bright = float(77 * red + 150 * green + 29 * blue) / 256.0
    target = PLANES * (first * tiles.height * tiles.width + index)
    set_unsigned(planes, target, 1, int(bright / float(total) + 0.5))
    set_unsigned(planes, target + 1, 1, int((float(blue) - bright) / float(2 * total) + float(NEUTRAL) + 0.5))
    set_unsigned(planes, target + 2, 1, int((float(red) - bright) / float(2 * total) + float(NEUTRAL) + 0.5))


def cut_tiles(
    backend: Backend,
    images: list[Array],
    owners: HostArray,
    steps: HostArray,
    corners: HostArray,
    shape: tuple[int, int],
) -> Array:
    """Return (tiles, height, width, PLANES) bytes, halos included. `owners`, each tile's image, ascend."""
    xp, height, width = backend.xp, shape[0] + 2 * HALO, shape[1] + 2 * HALO
    planes = xp.empty((len(owners), height, width, PLANES), dtype=xp.uint8, device=backend.device)
    tiles = Tiles(backend.receive(steps), backend.receive(corners.ravel()), height, width)
    for owner, first, count in np.transpose(np.unique(owners, return_index=True, return_counts=True)).tolist():
        image = backend.receive(images[owner])
        pixels = xp.asarray(xp.reshape(image, (-1,)), copy=True)  # the user's may have gaps, or be read-only
        source = Source(backend.untyped(pixels), *image.shape)
        cost = int(20 * np.clip(steps[first], 1, DENSEST_TAPS) ** 2)
        backend.each(resample_pixel, count * height * width, source, tiles, first, backend.untyped(planes), cost=cost)
    return planes
