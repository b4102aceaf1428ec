"""Draws training patches, from tiles of objects and of background.

Only the tiles are given channels, so a fit's memory does not grow with the number or the size of the images.
A patch is one integer: the pixel of the tiles at its top left, above its spot in the frame.
"""

from typing import NamedTuple

import numpy as np

from gputrees.hough.channels import Channels, compute_channels
from gputrees.hough.model import SPOT_BITS, Geometry, spot_at
from gputrees.hough.resampling import HALO, cut_tiles, resized
from gputrees.model.trees import starts_of
from gputrees.numerics.hashing import derive, fraction, shuffled
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable, Unsigned, set_unsigned
from gputrees_backends.protocol import Array, Backend, HostArray

CORNER_SHIFT = 2 * SPOT_BITS
MOST_TILE_PIXELS = 1 << 22  # of each class
PATCHES_PER_TILE = 32
JITTER = 0.1  # an object is resized by up to this much, to meet those that fall between the scales searched
# A tile's row in the table of layouts.
TOP, LEFT, IMAGE_HEIGHT, IMAGE_WIDTH, FRAME_TOP, FRAME_LEFT, FIRST_BOX, LAST_BOX, SHOWS_OBJECT = range(9)
UNUSABLE, OBJECT, BACKGROUND = range(3)


class Examples(NamedTuple):
    images: list[Array]  # of bytes
    boxes: list[HostArray]
    in_colour: bool


class Patches(NamedTuple):
    """All those of some tiles."""

    channels: Channels
    objects: Array
    background: Array


class Grid(NamedTuple):
    """The sizes of a tile, without its halo, of the frame and of a patch."""

    height: int
    width: int
    frame_height: int
    frame_width: int
    patch: int


def _is_boxed(boxes: FloatTable, layout: Ints, y: float, x: float) -> bool:
    for box in range(layout[FIRST_BOX], layout[LAST_BOX]):
        down = y - boxes[box, 0]
        across = x - boxes[box, 1]
        if down >= 0.0 and down < boxes[box, 2] and across >= 0.0 and across < boxes[box, 3]:
            return True
    return False


def label_patch(
    corner: int, grid: Grid, layouts: IntTable, steps: Floats, boxes: FloatTable, labels: Unsigned, patches: Ints
) -> None:
    """A patch lies wholly in its image. It is of an object if its centre is in the frame, and of none if in no box."""
    row = corner // (grid.width + 2 * HALO)
    tile = row // (grid.height + 2 * HALO)
    layout = layouts[tile]
    y = layout[TOP] + row - tile * (grid.height + 2 * HALO)
    x = layout[LEFT] + corner - row * (grid.width + 2 * HALO)
    bottom = min(layout[TOP] + grid.height, layout[IMAGE_HEIGHT])
    right = min(layout[LEFT] + grid.width, layout[IMAGE_WIDTH])
    label = UNUSABLE
    spot = 0
    if y + grid.patch <= bottom and x + grid.patch <= right:
        y += grid.patch >> 1
        x += grid.patch >> 1
        if layout[SHOWS_OBJECT] != 0:
            y -= layout[FRAME_TOP]
            x -= layout[FRAME_LEFT]
            if min(y, x) >= 0 and y < grid.frame_height and x < grid.frame_width:
                label = OBJECT
                spot = spot_at(y, x)
        elif not _is_boxed(boxes, layout, (float(y) + 0.5) * steps[tile], (float(x) + 0.5) * steps[tile]):
            label = BACKGROUND
    set_unsigned(labels, corner, 1, label)
    patches[corner] = (corner << CORNER_SHIFT) | spot


def _fractions(key: int, purpose: int, count: int) -> HostArray:
    return np.array([fraction(derive(key, purpose), index) for index in range(count)])


class Tiler:
    """Chooses tiles, as many of background as of objects, and lists their patches."""

    def __init__(self, backend: Backend, examples: Examples, geometry: Geometry, patch_count: int) -> None:
        self.backend, self.examples, self.geometry = backend, examples, geometry
        self.shapes = np.array([image.shape[:2] for image in examples.images])
        self.boxes, box_counts = np.concatenate(examples.boxes), np.array(list(map(len, examples.boxes)))
        self.box_starts, self.box_owners = starts_of(box_counts), np.repeat(np.arange(len(box_counts)), box_counts)
        areas = self.boxes[:, 2] * self.boxes[:, 3]
        self.box_steps = geometry.step * np.sqrt(areas / (geometry.box_height * geometry.box_width))

        ends = np.minimum(self.boxes[:, :2] + self.boxes[:, 2:], self.shapes[self.box_owners])
        covered = np.bincount(self.box_owners, (ends - self.boxes[:, :2].clip(0)).prod(axis=1), len(box_counts))
        # Boxes that overlap are counted twice, so an image that they seem to fill keeps a small chance.
        whole = self.shapes.prod(axis=1)
        self.background_ends = np.cumsum(np.maximum(whole - covered, whole / 100))

        largest = resized(self.shapes.max(axis=0), self.box_steps.min())
        self.shape = np.minimum(np.add(geometry.frame, geometry.patch - 1), largest.clip(geometry.patch))
        most = MOST_TILE_PIXELS // int((self.shape + 2 * HALO).prod())
        self.count = max(1, min(most, max(len(self.boxes), patch_count // (2 * PATCHES_PER_TILE))))

    def patches(self, key: int) -> Patches:
        backend, xp = self.backend, self.backend.xp
        owners, steps, layouts = self._choose(key)
        height, width = self.shape.tolist()
        planes = cut_tiles(backend, self.examples.images, owners, steps, layouts[:, [TOP, LEFT]], (height, width))
        channels = compute_channels(backend, planes, self.examples.in_colour)
        labels, patches = (
            xp.empty(channels.pixels, dtype=kind, device=backend.device) for kind in (xp.uint8, xp.int64)
        )
        grid = Grid(height, width, *self.geometry.frame, self.geometry.patch)
        tables = map(backend.receive, (layouts, steps, self.boxes))
        backend.each(label_patch, channels.pixels, grid, *tables, backend.untyped(labels), patches, cost=10)
        objects = patches[labels == OBJECT]
        if objects.shape[0] == 0:
            raise ValueError(
                f"No patch of {grid.patch} x {grid.patch} pixels lies in an image and is centred in a box. "
                "Use a smaller patch_size, or larger images."
            )
        return Patches(channels, objects, patches[labels == BACKGROUND])

    def _choose(self, key: int) -> tuple[HostArray, HostArray, HostArray]:
        """Return each tile's image, step and layout, in order of image."""
        count, box_count = self.count, len(self.boxes)
        chosen = [shuffled(key, tile % box_count, box_count) for tile in range(count)]
        # Background has the same steps as objects, or blur would tell them apart.
        steps = np.tile(self.box_steps[chosen] * (1 + JITTER * (2 * _fractions(key, 0, count) - 1)), 2)
        drawn = np.searchsorted(self.background_ends, _fractions(key, 1, count) * self.background_ends[-1])
        owners = np.concatenate([self.box_owners[chosen], drawn])
        shapes = resized(self.shapes[owners], steps[:, None])
        centres = (self.boxes[chosen, :2] + self.boxes[chosen, 2:] / 2) / steps[:count, None]
        frames = np.floor(centres - np.divide(self.geometry.frame, 2) + 0.5).astype(np.int64)
        anywhere = (_fractions(key, 2, 2 * count).reshape(-1, 2) * shapes[count:]).astype(np.int64) - self.shape // 2
        corners = np.minimum(np.vstack([frames - self.geometry.patch // 2, anywhere]), shapes - self.shape).clip(0)
        listed = self.box_starts[owners], self.box_starts[owners + 1]
        layouts = np.column_stack([corners, shapes, np.tile(frames, (2, 1)), *listed, np.arange(2 * count) < count])
        order = np.argsort(owners, kind="stable")
        return owners[order], steps[order], layouts[order]
