"""Sends every patch of an image down the trees, and gathers the leaves' votes into a smoothed Hough image."""

import math
from typing import NamedTuple

import numpy as np

from gputrees.hough.channels import Channels, compute_channels
from gputrees.hough.model import SPOT_BITS, SPOT_MASK, Geometry, Parts, difference, spot_address
from gputrees.hough.resampling import cut_tiles, resized
from gputrees.model.trees import LEAF, Trees, starts_of
from gputrees.numerics.elementary import exp
from gputrees_backends.formulas import Ints, IntTable
from gputrees_backends.formulas.team import LANE, LANES, team_add
from gputrees_backends.protocol import Array, Backend, HostArray

VOTE_UNITS = 1 << 16  # in a leaf's votes together, if it has only object patches
KERNEL_BITS = 8
MOST_PIXELS = 1 << 28
BAND_ROWS = 8
# A node's row. A leaf is its own child: it compares a pixel with itself, which never exceeds its bound of zero.
CHILD, CHANNEL, FIRST, SECOND, BOUND, FIRST_OFFSET, LAST_OFFSET, WEIGHT = range(8)


class Voters(NamedTuple):
    """A forest laid out for voting."""

    nodes: HostArray
    roots: HostArray
    offsets: HostArray


class Canvas(NamedTuple):
    """Where votes fall: the resized image with a margin, so that none misses it."""

    rows: int  # of patches
    columns: int
    width: int
    origin: int  # where the top left patch votes if its spot is the frame's top left


def lay_out(trees: Trees, parts: Parts) -> Voters:
    starts, is_split = starts_of(parts.offset_counts), trees.feature != LEAF
    children = np.where(is_split, trees.left_child, np.arange(len(is_split)))
    tests = np.stack([trees.feature, parts.first_spots, parts.second_spots, np.floor(trees.threshold)]) * is_split
    weights = np.rint(trees.value * VOTE_UNITS / np.maximum(parts.offset_counts, 1))
    nodes = np.column_stack([children, *tests, starts[:-1], starts[1:], weights]).astype(np.int64)
    return Voters(nodes, trees.roots, parts.offsets.astype(np.int64))


def _child(node: Ints, channels: Channels, corner: int) -> int:
    first = spot_address(channels, node[CHANNEL], node[FIRST])
    second = spot_address(channels, node[CHANNEL], node[SECOND])
    return node[CHILD] + int(difference(channels, corner, first, second) > node[BOUND])


def _vote(leaf: Ints, offsets: Ints, canvas: Canvas, y: int, x: int, votes: Ints) -> None:
    cell = canvas.origin + y * canvas.width + x
    weight = leaf[WEIGHT]
    for number in range(leaf[FIRST_OFFSET], leaf[LAST_OFFSET] if x < canvas.columns else 0):
        spot = offsets[number]
        team_add(votes, cell - (spot >> SPOT_BITS) * canvas.width - (spot & SPOT_MASK), weight)


def cast_votes(
    index: int, votes: Ints, channels: Channels, canvas: Canvas, nodes: IntTable, roots: Ints, offsets: Ints
) -> None:
    """Vote with one tree for a band of patches. Each team has a canvas of its own.

    A step waits for two loads in turn, so a lane walks four patches side by side.
    """
    bands = (canvas.rows + BAND_ROWS - 1) // BAND_ROWS
    top = index % bands * BAND_ROWS
    fours = (canvas.columns + 3) >> 2
    for place in range(top * fours + LANE, min(top + BAND_ROWS, canvas.rows) * fours, LANES):
        y = place // fours
        x = 4 * (place - y * fours)
        corner = y * channels.width + x
        last = y * channels.width + canvas.columns - 1
        a = roots[index // bands]
        b = a
        c = a
        d = a
        before = -1
        while before != a + b + c + d:
            before = a + b + c + d
            a = _child(nodes[a], channels, corner)
            b = _child(nodes[b], channels, min(corner + 1, last))
            c = _child(nodes[c], channels, min(corner + 2, last))
            d = _child(nodes[d], channels, min(corner + 3, last))
        _vote(nodes[a], offsets, canvas, y, x, votes)
        _vote(nodes[b], offsets, canvas, y, x + 1, votes)
        _vote(nodes[c], offsets, canvas, y, x + 2, votes)
        _vote(nodes[d], offsets, canvas, y, x + 3, votes)


def smooth_cell(index: int, source: Ints, step: int, kernel: Ints, taps: int, target: Ints) -> None:
    total = 0
    for tap in range(taps):
        total += kernel[tap] * source[index + tap * step]
    target[index] = total >> KERNEL_BITS


def bell(deviation: float) -> HostArray:
    """Return a Gaussian whose peak is 2**KERNEL_BITS."""
    reach = math.ceil(3 * deviation)
    distances = [at / deviation for at in range(-reach, reach + 1)]
    return np.array([round(exp(-far * far / 2) * (1 << KERNEL_BITS)) for far in distances], np.int64)


def resized_shape(image: Array, step: float) -> tuple[int, int]:
    if max(1, image.shape[0] / step) * max(1, image.shape[1] / step) > MOST_PIXELS:
        raise ValueError(
            f"At this scale the image of shape {image.shape[:2]} would be resized to over the limit of {MOST_PIXELS} "
            "pixels. A scale is the object's size over the training size: use a larger one, or cut the image up."
        )
    height, width = resized(np.array(image.shape[:2]), step).tolist()
    return height, width


class Election:
    """A forest on a device."""

    def __init__(self, backend: Backend, voters: Voters, geometry: Geometry, in_colour: bool, smoothing: float) -> None:
        self.backend, self.geometry, self.in_colour = backend, geometry, in_colour
        self.voters = Voters(*map(backend.receive, voters))
        area = math.prod(geometry.frame)
        self.kernel = backend.receive(bell(max(0.5, smoothing * math.sqrt(area))))
        self.unanimous = VOTE_UNITS * len(voters.roots) * area  # the votes that make a score of one

    def votes(self, image: Array, step: float) -> Array | None:
        """Return the integer votes for a centre at each pixel of the resized image; None if no patch fits in it."""
        backend, xp, patch, frame = self.backend, self.backend.xp, self.geometry.patch, self.geometry.frame
        shape, taps = resized_shape(image, step), self.kernel.shape[0]
        if min(shape) < patch:
            return None
        planes = cut_tiles(backend, [image], np.zeros(1, int), np.array([step]), np.zeros((1, 2), np.int64), shape)
        channels = compute_channels(backend, planes, self.in_colour)

        top, left = (side // 2 + taps // 2 for side in frame)
        height, width = shape[0] + 2 * top + 1, shape[1] + 2 * left + 1
        origin = (top + patch // 2 + frame[0] // 2) * width + left + patch // 2 + frame[1] // 2
        canvas = Canvas(shape[0] - patch + 1, shape[1] - patch + 1, width, origin)
        tree_count = self.voters.roots.shape[0]
        tasks = tree_count * -(-canvas.rows // BAND_ROWS)
        teams = max(1, min(backend.wide_teams, tasks, backend.histogram_bytes // (8 * height * width)))
        canvases = xp.zeros((teams, height * width), dtype=xp.int64, device=backend.device)
        work = 100 * tree_count * math.prod(shape)
        backend.each_team(cast_votes, tasks, canvases, channels, canvas, *self.voters, wide=True, work=work)

        # As with the channels, the filter reads forwards along one run of cells.
        votes = xp.sum(canvases, axis=0)[frame[0] // 2 * width + frame[1] // 2 :]
        for stride, rows in ((1, shape[0] + taps - 1), (width, shape[0])):
            smoothed = xp.empty(rows * width, dtype=xp.int64, device=backend.device)
            backend.each(smooth_cell, rows * width, votes, stride, self.kernel, taps, smoothed, cost=taps)
            votes = smoothed
        return xp.reshape(votes, (shape[0], width))[:, : shape[1]]
