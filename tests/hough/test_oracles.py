"""Each kernel against a naive version in NumPy and SciPy."""

import copy

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import xlogy

from gputrees.hough import channels as channels_module
from gputrees.hough.channels import GROUP, GROUPS, compute_channels
from gputrees.hough.model import MOST_OFFSETS, Geometry
from gputrees.hough.patches import CORNER_SHIFT, Examples, Tiler
from gputrees.hough.resampling import HALO, cut_tiles
from gputrees.hough.search import PatchSearch, Plan
from gputrees.model.trees import LEAF, starts_of
from gputrees_backends.devices import host_backend
from tests.hough.scenes import examples, fitted, in_colour, scene

INNER = slice(HALO, -HALO)


def planes_of(backend, image, shape, step=1.0, corner=(0, 0)):
    return cut_tiles(backend, [image], np.array([0]), np.array([step]), np.array([corner]), shape)


def tent(length, places, step):
    centres = np.clip((places + 0.5) * step - 0.5, 0, length - 1)
    weights = np.maximum(0, 1 - abs(np.arange(length) - centres[:, None]) / max(step, 1))
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("step", [0.3, 1.0, 1.7, 4.0])
def test_resizing_averages_under_a_tent(backend, step):
    image = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    rows, columns = tent(40, np.arange(-HALO, 9 + HALO) + 2, step), tent(50, np.arange(-HALO, 12 + HALO) + 3, step)
    rgb = np.einsum("ai,bj,ijc->abc", rows, columns, image)
    bright = rgb @ [0.299, 0.587, 0.114]
    expected = np.dstack([bright, 128 + (rgb[..., 2] - bright) / 2, 128 + (rgb[..., 0] - bright) / 2])
    np.testing.assert_allclose(
        backend.download(planes_of(backend, image, (9, 12), step, (2, 3)))[0], expected, atol=1.3
    )


def test_a_huge_step_still_averages():
    image = np.random.default_rng(0).integers(50, 151, (300, 7, 1), np.uint8)
    assert abs(planes_of(host_backend(1), image, (6, 1), 50.0)[..., 0] - 100.0).max() < 25


def naive_channels(planes, colour):
    """Return (height, width, 32) for one tile, without its halo."""
    planes = planes.astype(int)[:, :, : 3 if colour else 1]

    def derivative(down, across):
        return ndimage.correlate(planes, np.outer(down, across)[:, :, None])

    blur, slope, bend = [1, 2, 1], [-1, 0, 1], [1, -2, 1]
    found = [derivative(*pair) for pair in [(blur, slope), (slope, blur), (blur, bend), (bend, blur)]]
    steepest = (abs(found[0]) + abs(found[1])).argmax(axis=2, keepdims=True)
    dx, dy, dxx, dyy = (np.take_along_axis(own, steepest, 2)[:, :, 0] for own in found)
    length = (8 * np.maximum(abs(dx), abs(dy)) + 3 * np.minimum(abs(dx), abs(dy))) // 16
    last = [planes[:, :, 1], planes[:, :, 2]] if colour else [128 + dx // 8, 128 + dy // 8]
    plain = np.dstack([planes[:, :, 0], *(abs(own) // 4 for own in (dx, dy, dxx, dyy)), length // 2, *last])
    turn = 1024 * abs(dy) // np.maximum(1, abs(dx) + abs(dy)) * np.where(dx * dy < 0, -1, 1)
    apart = abs((turn[:, :, None] - 256 * np.arange(8) + 1024) % 2048 - 1024)
    oriented = np.minimum(length[:, :, None] * np.maximum(0, 256 - apart) // 256, 255)
    for axis in (1, 0):
        oriented = np.minimum((ndimage.correlate1d(oriented, np.ones(5), axis) + 2) // 4, 255)
    filters = ndimage.minimum_filter, ndimage.maximum_filter
    return np.dstack([own(group, (5, 5, 1)) for group in (plain.clip(0, 255), oriented) for own in filters])[
        INNER, INNER
    ]


def by_pixel(backend, channels):
    """Return (pixels, 32)."""
    return np.hstack(list(backend.download(channels.values).reshape(GROUPS, -1, GROUP))).astype(int)


@pytest.mark.parametrize("colour", [False, True])
def test_channels(backend, colour, monkeypatch):
    monkeypatch.setattr(channels_module, "BLOCK_PIXELS", 700)
    rng = np.random.default_rng(0)
    planes = np.stack([rng.integers(0, 256, (27, 33, 3), np.uint8), rng.integers(90, 130, (27, 33, 3), np.uint8)])
    found = by_pixel(backend, compute_channels(backend, backend.receive(planes), colour))
    for tile in range(2):
        places = np.arange(2 * 27 * 33).reshape(2, 27, 33)[tile, : -2 * HALO, : -2 * HALO]
        np.testing.assert_array_equal(found[places], naive_channels(planes[tile], colour))


def leaf_of(trees, parts, root, patch, left_child):
    """Return the path of a (size, size, 32) patch."""
    path = [root]
    while trees.feature[node := path[-1]] != LEAF:
        first, second = (patch[divmod(spots[node], 1024)] for spots in (parts.first_spots, parts.second_spots))
        path.append(left_child[node] + ((first - second)[trees.feature[node]] > trees.threshold[node]))
    return path


def test_votes(device):
    model, image = copy.copy(fitted()).set_params(device=device), scene((31, 38), [[6, 12, 24, 30]])
    trees, parts, size, margin = model.trees_, model._parts_, model.patch_size_, 40
    planes = np.pad(image, HALO, "edge")[:, :, None]
    channels, starts, left_child = naive_channels(planes, False), starts_of(parts.offset_counts), trees.left_child
    votes = np.zeros(np.add(image.shape, 2 * margin))
    for y, x in np.ndindex(*np.subtract(image.shape, size - 1)):
        for root in trees.roots:
            leaf = leaf_of(trees, parts, root, channels[y : y + size, x : x + size], left_child)[-1]
            for row, column in (divmod(spot, 1024) for spot in parts.offsets[starts[leaf] : starts[leaf + 1]]):
                centre = margin + y + size // 2 - row + 12, margin + x + size // 2 - column + 15
                votes[centre] += trees.value[leaf] / parts.offset_counts[leaf]
    deviation = model.smoothing * (24 * 30) ** 0.5
    smoothed = ndimage.gaussian_filter(votes, deviation) * 2 * np.pi * deviation**2 / (len(trees) * 24 * 30)
    expected = smoothed[margin:-margin, margin:-margin]
    assert expected.max() > 0.05
    np.testing.assert_allclose(model.hough_image(image), expected, atol=expected.max() / 300)


def test_nodes_describe_the_patches_that_reach_them():
    """Small nodes are searched in full, so a gain is the fall in one of the two uncertainties."""
    backend, (images, boxes), count = host_backend(None), examples(), 600
    given = Examples(list(map(in_colour, images)), [np.reshape(own, (-1, 4)).astype(float) for own in boxes], True)
    geometry = Geometry(24.0, 30.0, 1.0, 8)
    patches = Tiler(backend, given, geometry, count).patches(0)
    search = PatchSearch(backend, patches, geometry, Plan(count, 20, 6, 10), 1)
    trees, parts = search.grow(0, 0)

    drawn, values, left_child = search.job.patches, by_pixel(backend, patches.channels), trees.left_child
    window = np.add.outer(np.arange(8) * patches.channels.width, np.arange(8))
    paths = [leaf_of(trees, parts, 0, values[(own >> CORNER_SHIFT) + window], left_child) for own in drawn]
    reaches = np.array([[node in path for path in paths] for node in range(len(trees.value))])
    is_object, spots = np.isin(drawn, patches.objects), drawn % 2**CORNER_SHIFT
    counts, objects = reaches.sum(axis=1), (reaches & is_object).sum(axis=1)
    assert (objects[0], trees.depth) == (count / 2, 6)
    np.testing.assert_array_equal(trees.count, counts)
    np.testing.assert_array_equal(trees.value, objects / counts)
    leaves, splits = np.flatnonzero(trees.feature == LEAF), np.flatnonzero(trees.feature != LEAF)
    kept = [spots[reaches[leaf] & is_object][:MOST_OFFSETS] for leaf in leaves]
    np.testing.assert_array_equal(parts.offsets, np.concatenate(kept))
    assert counts[splits].min() >= 10

    entropy = -xlogy(objects, objects / counts) - xlogy(counts - objects, 1 - objects / counts)
    offsets = [np.divmod(spots[own & is_object], 1024) for own in reaches]
    scatter = np.array([len(own[0]) and np.var(own, axis=1).sum() * len(own[0]) for own in offsets]) / 123
    falls = [own[splits] - own[left_child[splits]] - own[left_child[splits] + 1] for own in (entropy, scatter)]
    explained = np.isclose(trees.gain[splits], falls)
    assert explained.any(axis=0).all()
    assert explained.mean(axis=1).min() > 0.2


def test_background_patches_are_centred_outside_the_boxes():
    image, boxes = np.zeros((60, 90, 1), np.uint8), np.array([[-4.0, 10, 30, 30], [30, 70, 30, 30]])
    image[:26, 10:40] = image[30:, 70:] = 200
    backend = host_backend(None)
    patches = Tiler(backend, Examples([image], [boxes], False), Geometry(30.0, 30.0, 1.0, 8), 3000).patches(0)
    values, centre = by_pixel(backend, patches.channels), 4 * patches.channels.width + 4
    darkest, brightest = values[:, 0], values[:, GROUP]
    assert len(patches.background) > 1000
    assert darkest[(patches.background >> CORNER_SHIFT) + centre].max() == 0
    assert brightest[(patches.objects >> CORNER_SHIFT) + centre].min() > 0
