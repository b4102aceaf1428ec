"""A fitted Hough forest, and the tests at its nodes.

The forest works on images resized so that an object fills its *frame*, a box of a few thousand pixels at most.
A *spot* is a row and a column in one integer: a pixel of a patch, or where in the frame a patch's centre lay.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gputrees.hough.channels import GROUP, Channels, address_of
from gputrees.model.checks import all_within, require
from gputrees.model.trees import LEAF, Trees
from gputrees_backends.formulas import unsigned_at
from gputrees_backends.protocol import HostArray

SPOT_BITS = 10
SPOT_MASK = (1 << SPOT_BITS) - 1
LONGEST_FRAME = SPOT_MASK
LARGEST_PATCH = 64
USUAL_PATCH = 16
MOST_OFFSETS = 32  # that a leaf keeps. One that blank patches reach would have thousands, and cast them everywhere


class Geometry(NamedTuple):
    box_height: float  # the training size, in the images' pixels
    box_width: float
    step: float  # those pixels in one of the frame's
    patch: int

    @property
    def frame(self) -> tuple[int, int]:
        return max(1, round(self.box_height / self.step)), max(1, round(self.box_width / self.step))


def choose_geometry(boxes: HostArray, resolution: int, patch: int | None) -> Geometry:
    """Take the median size, and shrink it to at most `resolution` squared pixels."""
    height, width = np.median(boxes[:, 2:], axis=0).tolist()
    step = max(1.0, math.sqrt(height * width) / resolution, max(height, width) / LONGEST_FRAME)
    return Geometry(height, width, step, patch or max(4, min(USUAL_PATCH, int(0.4 * min(height, width) / step))))


@dataclass(frozen=True, eq=False)
class Parts:
    """What the nodes have besides `Trees`, in which a feature is a channel and a value the share of object patches."""

    first_spots: HostArray  # for each node: it tests the channel at this pixel of a patch,
    second_spots: HostArray  # less that at this one
    offset_counts: HostArray  # for each node; zero unless it is a leaf that object patches reached
    offsets: HostArray  # those patches' spots in the frame


def join_parts(parts: list[Parts]) -> Parts:
    return Parts(**{name: np.concatenate([vars(own)[name] for own in parts]) for name in vars(parts[0])})


def spot_at(y: int, x: int) -> int:
    return (y << SPOT_BITS) | x


def spot_address(channels: Channels, channel: int, spot: int) -> int:
    return address_of(channels, channel, spot >> SPOT_BITS, spot & SPOT_MASK)


def difference(channels: Channels, corner: int, first: int, second: int) -> int:
    """Compare two addresses of the patch whose top left is the pixel `corner`."""
    start = GROUP * corner
    return unsigned_at(channels.values, start + first, 1) - unsigned_at(channels.values, start + second, 1)


def check_parts(trees: Trees, parts: Parts, geometry: Geometry) -> None:
    """Verify what voting takes on trust, in trees that have passed `check_trees`."""

    def within(spots: HostArray, height: int, width: int) -> bool:
        return all_within(spots >> SPOT_BITS, 0, height - 1) and all_within(spots & SPOT_MASK, 0, width - 1)

    require(max(geometry.frame) <= LONGEST_FRAME, "The frame is too large.")
    for spots in (parts.first_spots, parts.second_spots):
        require(len(spots) == len(trees.feature), "Not every node has a pair of pixels.")
        require(within(spots, geometry.patch, geometry.patch), "A test reads a pixel outside its patch.")
    require(all_within(trees.threshold, -255, 255), "A threshold is not a difference of two bytes.")
    require(all_within(trees.value, 0, 1), "A node's share of object patches is not from 0 to 1.")
    counts = parts.offset_counts
    fit = len(counts) == len(trees.feature) and all_within(counts, 0, MOST_OFFSETS)
    require(fit and counts.sum() == len(parts.offsets), "The offsets are not of the numbers that are stated.")
    require(not counts[trees.feature != LEAF].any(), "A split has offsets.")
    require(within(parts.offsets, *geometry.frame), "An offset lies outside the object.")
