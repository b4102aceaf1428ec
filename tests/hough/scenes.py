"""Drawn shapes on noise, and small forests that find them."""

from functools import cache

import numpy as np

from gputrees import HoughForest

SMALL = {"n_estimators": 3, "n_patches": 4000, "n_tests": 40, "random_state": 0}
SHAPES = {
    "wedge": lambda y, x: abs(x) <= (y + 1) / 2,
    "ring": lambda y, x: abs(np.hypot(y, x) - 0.8) <= 0.2,
}


def scene(shape, wedges=(), rings=(), seed=0):
    """Return bytes with a shape in each box, which may reach outside."""
    image = np.random.default_rng(seed).normal(60, 6, shape)
    rows, columns = np.indices(shape) + 0.5
    for name, boxes in {"wedge": wedges, "ring": rings}.items():
        for top, left, height, width in boxes:
            y, x = 2 * (rows - top) / height - 1, 2 * (columns - left) / width - 1
            image[SHAPES[name](y, x) & (np.maximum(abs(y), abs(x)) <= 1)] += 130
    return image.astype(np.uint8)


def examples():
    """Wedges of median size 24 x 30, in images of several sizes, one with only rings."""
    boxes = [[[8, 10, 24, 30], [40, 50, 24, 30]], [[-5, 40, 24, 30]], [[30, 5, 36, 45]], []]
    rings = [[[40, 8, 24, 30]], [[28, 6, 24, 30]], [[4, 52, 24, 30]], [[10, 10, 30, 30], [8, 50, 20, 25]]]
    shapes = (72, 90), (60, 80), (75, 88), (50, 84)
    return list(map(scene, shapes, boxes, rings, range(4))), boxes


def in_colour(image, colour=(1.0, 0.6, 0.2)):
    return (image[:, :, None] * np.array(colour)).astype(np.uint8)


@cache
def fitted():
    """It is shared, so copy it before changing it."""
    return HoughForest(**SMALL, device="cpu").fit(*examples())
