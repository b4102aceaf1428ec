"""Checks a user's images and boxes, and turns pixels of any type into bytes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from gputrees.data.inputs import as_array
from gputrees_backends.arrays import activate_holder, is_device_array, to_host
from gputrees_backends.protocol import Array, HostArray

Range = tuple[float, float]
WHITES = 1.0, 255.0, 65535.0
GLARE = 4  # noise may take a pixel this many times beyond white
HOT_SHARE = 1e-3
REAL_KINDS = "bool", "integral", "real floating"
MOST_VALUE = 1e300
MOST_COORDINATE = 2.0**31


class Image(NamedTuple):
    pixels: Array  # (height, width, 1 or 3), on the host or on a GPU
    low: float  # its least and greatest values
    high: float


def read_image(given: Any, name: str) -> Image:
    if hasattr(given, "getbands") and given.mode[0] not in "1FIR" and given.mode != "L":  # such as Pillow's palettes
        given = given.convert("RGB")
    pixels = as_array(given)
    if pixels.ndim != 2 and (pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4)):
        raise ValueError(
            f"{name} must have the shape (height, width), or (height, width, 3) for colour; got {pixels.shape}."
        )
    xp = array_namespace(pixels)
    is_real = pixels.dtype.kind in "biuf" if isinstance(pixels, np.ndarray) else xp.isdtype(pixels.dtype, REAL_KINDS)
    if not is_real:
        raise ValueError(f"{name} must hold real numbers, not {pixels.dtype}.")
    with activate_holder(pixels):
        pixels = pixels[:, :, None] if pixels.ndim == 2 else pixels[:, :, : min(pixels.shape[2], 3)]
        if pixels.dtype == xp.bool or 0 in pixels.shape:
            return Image(pixels, 0.0, 1.0)
        low, high = float(xp.min(pixels)), float(xp.max(pixels))
    if not (abs(low) <= MOST_VALUE and abs(high) <= MOST_VALUE):
        raise ValueError(f"{name} has pixels that are NaN, infinite or beyond {MOST_VALUE}.")
    return Image(pixels, low, _without_hot_pixels(pixels, high))


def _without_hot_pixels(pixels: Array, high: float) -> float:
    """Return the greatest value, leaving out a very few that would change the image's unit."""
    xp = array_namespace(pixels)
    for white in WHITES[:-1] if pixels.dtype != xp.uint8 else ():
        with activate_holder(pixels):
            if high > GLARE * white:
                is_hot = (values := xp.astype(pixels, xp.float64)) > GLARE * white
                if int(xp.count_nonzero(is_hot)) < HOT_SHARE * values.size:
                    return float(xp.max(xp.where(is_hot, -xp.inf, values)))
    return high


def _read_boxes(given: Any, image: Image, name: str) -> HostArray:
    try:
        boxes = to_host(as_array(given)).astype(np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (4,)):
        raise ValueError(
            f"{name} must have a row of top, left, height, width for each object, and none for background; "
            f"got shape {boxes.shape}."
        )
    boxes = boxes.reshape(-1, 4)
    corners, sizes, shape = boxes[:, :2], boxes[:, 2:], image.pixels.shape[:2]

    def require(holds: HostArray, fault: str) -> None:
        if not holds.all():
            raise ValueError(f"{name} has the box {boxes[~holds.all(axis=1)][0].tolist()}, {fault}.")

    require(np.abs(boxes) < MOST_COORDINATE, "which is not finite, or is beyond 2**31")
    require(sizes >= 1, "but a box is top, left, height, width, and at least a pixel high and wide")
    require((corners < shape) & (corners + sizes > 0), f"which lies outside its image of shape {shape}")
    return boxes


def read_examples(images: Any, boxes: Any) -> tuple[list[Image], list[HostArray]]:
    """Return the images, and an (n, 4) array for each."""
    images, boxes = _listed(images, "images"), _listed(boxes, "boxes")
    if len(images) != len(boxes):
        raise ValueError(f"boxes must have an entry for each of the {len(images)} images, but has {len(boxes)}.")
    read = [read_image(image, f"images[{at}]") for at, image in enumerate(images)]
    for at, image in enumerate(read):
        if 0 in image.pixels.shape:
            raise ValueError(f"images[{at}] has no pixels.")
    found = [_read_boxes(own, read[at], f"boxes[{at}]") for at, own in enumerate(boxes)]
    if not any(map(len, found)):
        raise ValueError("There is no box in any image, so there is no object to learn.")
    return read, found


def _listed(items: Any, name: str) -> list[Any]:
    if is_device_array(items):
        return [items[at, ...] for at in range(items.shape[0])]
    if not isinstance(items, Iterable) or isinstance(items, str):
        raise TypeError(f"{name} must be a sequence with an entry for each image, not {type(items).__name__}.")
    return list(items)


def _is_bytes(image: Image) -> bool:
    return bool(image.pixels.dtype == array_namespace(image.pixels).uint8)


def _usual_white(image: Image) -> float:
    return 255.0 if _is_bytes(image) else next((white for white in WHITES if image.high <= GLARE * white), WHITES[-1])


def unusual_range(images: list[Image]) -> Range | None:
    """Return the range of the values if the usual black and white would clip them, or leave them few levels."""
    low = min(image.low / _usual_white(image) for image in images)
    high = max(image.high / _usual_white(image) for image in images)
    is_usual = low >= -0.5 and high <= 1.5 and min(high, 1) - max(low, 0) >= 1 / 8
    # Bytes have no other unit, and no finer levels to save, unless they are masks.
    share_units = not any(map(_is_bytes, images)) or all(_is_bytes(image) and image.high <= GLARE for image in images)
    black, white = min(image.low for image in images), max(image.high for image in images)
    return (black, white) if share_units and not is_usual and black < white else None


def as_bytes(image: Image, value_range: Range | None) -> Array:
    """Return the pixels as uint8, where they are."""
    pixels, xp = image.pixels, array_namespace(image.pixels)
    black, white = value_range or (0.0, _usual_white(image))
    if _is_bytes(image) and value_range is None:
        return pixels
    if _is_bytes(image) and white <= GLARE < image.high:  # the range is that of noisy or faint images in 0..1
        black, white = 255 * black, 255 * white
    with activate_holder(pixels):
        values = xp.astype(pixels, xp.float64)
        if value_range and 2 * int(xp.count_nonzero((values < black) | (values > white))) > values.size:
            raise ValueError(
                f"Most of the image's values lie outside {black:g}..{white:g}, the range of the training images. "
                "Give it the same units, or give all the images as uint8."
            )
        shares = (xp.minimum(xp.maximum(values, black), white) - black) / (white - black)
        return xp.astype(shares * 255.0 + 0.5, xp.uint8)
