"""Turns Hough images into boxes: their peaks, less those that a better one overlaps."""

import numpy as np

from gputrees.hough.voting import Election
from gputrees_backends.devices import host_backend
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable
from gputrees_backends.protocol import Array, HostArray


def keep_peak(index: int, votes: IntTable, height: int, width: int, peaks: Ints) -> None:
    """Write zero unless no neighbour is higher, and no earlier one as high."""
    y = index // width
    x = index - y * width
    own = votes[y, x]
    is_peak = True
    for near_y in range(max(y - 1, 0), min(y + 2, height)):
        for near_x in range(max(x - 1, 0), min(x + 2, width)):
            is_peak &= votes[near_y, near_x] + int(near_y * width + near_x < index) <= own
    peaks[index] = own if is_peak else 0


def _shared_length(one: Floats, other: Floats, axis: int) -> float:
    start = one[axis] if one[axis] > other[axis] else other[axis]
    ends = one[axis] + one[axis + 2]
    other_ends = other[axis] + other[axis + 2]
    length = (ends if ends < other_ends else other_ends) - start
    return length if length > 0.0 else 0.0


def suppress(index: int, boxes: FloatTable, count: int, max_overlap: float, kept: Ints) -> None:
    """Take the boxes in turn. List those kept, after their number."""
    kept[0] = 0
    for box in range(count):
        is_clear = True
        for place in range(1, kept[0] + 1):
            other = kept[place]
            shared = _shared_length(boxes[box], boxes[other], 0) * _shared_length(boxes[box], boxes[other], 1)
            smaller = box if boxes[box, 2] < boxes[other, 2] else other
            if shared > max_overlap * boxes[smaller, 2] * boxes[smaller, 3]:
                is_clear = False
                break
        if is_clear:
            kept[0] += 1
            kept[kept[0]] = box


def _peaks(election: Election, image: Array, scale: float) -> HostArray:
    backend, xp, geometry = election.backend, election.backend.xp, election.geometry
    step, frame = geometry.step * scale, np.array(geometry.frame)
    votes = election.votes(image, step)
    if votes is None:
        return np.empty((0, 5))
    height, width = votes.shape
    peaks = xp.empty(height * width, dtype=xp.int64, device=backend.device)
    backend.each(keep_peak, height * width, xp.asarray(votes, copy=True), height, width, peaks, cost=10)
    (places,) = xp.nonzero(peaks)
    scores = backend.download(xp.take(peaks, places)) / election.unanimous
    centres = (np.column_stack(np.divmod(backend.download(places), width)) + frame % 2 / 2) * step
    sizes = np.broadcast_to([geometry.box_height * scale, geometry.box_width * scale], centres.shape)
    return np.column_stack([centres - sizes / 2, sizes, scores])


def find_objects(
    election: Election, image: Array, scales: list[float], min_score: float, max_overlap: float
) -> HostArray:
    """Return rows of top, left, height, width and score, best first."""
    boxes = np.concatenate([_peaks(election, image, scale) for scale in sorted(set(scales))])
    boxes = boxes[boxes[:, 4] >= min_score]
    boxes = boxes[np.argsort(-boxes[:, 4], kind="stable")]
    kept = np.empty(len(boxes) + 1, np.int64)
    host_backend(1).each(suppress, 1, boxes, len(boxes), max_overlap, kept, cost=1 + len(boxes) ** 2 // 10)
    return boxes[kept[1 : kept[0] + 1]]


def scores_by_pixel(election: Election, image: Array, scale: float) -> Array:
    """Return the Hough image, at the size of `image`."""
    backend, xp, step = election.backend, election.backend.xp, election.geometry.step * scale
    votes = election.votes(image, step)
    if votes is None:
        return xp.zeros(image.shape[:2], dtype=xp.float64, device=backend.device)
    for axis in (0, 1):
        nearest = ((np.arange(image.shape[axis]) + 0.5) / step).astype(np.int64).clip(max=votes.shape[axis] - 1)
        votes = xp.take(votes, backend.receive(nearest), axis=axis)
    return xp.astype(votes, xp.float64) / float(election.unanimous)
