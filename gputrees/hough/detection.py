"""Turns Hough images into boxes: their peaks, less those that a better one overlaps."""

import numpy as np

from gputrees.hough.voting import Election
from gputrees_backends.devices import host_backend
from gputrees_backends.formulas import Floats, FloatTable, Ints, IntTable
from gputrees_backends.protocol import Array, HostArray

NO_BOX = -1
LEFT_OUT = -2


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


def _overlap(one: Floats, other: Floats) -> float:
    smaller = one[2] * one[3] if one[2] < other[2] else other[2] * other[3]
    return _shared_length(one, other, 0) * _shared_length(one, other, 1) / smaller


def suppress(
    index: int, boxes: FloatTable, count: int, max_overlap: float, cells: Ints, width: int, latest: Ints, earlier: Ints
) -> None:
    """Take the boxes in turn, and chain each that is kept to the `latest` one kept in its cell of a grid."""
    for box in range(count):
        is_clear = True
        for near in range(9):
            other = latest[cells[box] + (near // 3 - 1) * width + near % 3 - 1]
            while is_clear and other != NO_BOX:
                is_clear = _overlap(boxes[box], boxes[other]) <= max_overlap
                other = earlier[other]
        earlier[box] = latest[cells[box]] if is_clear else LEFT_OUT
        if is_clear:
            latest[cells[box]] = box


def _clear_of_better(boxes: HostArray, max_overlap: float) -> HostArray:
    """A cell is as large as any box, so only boxes centred in neighbouring cells can meet."""
    rows, columns = ((boxes[:, :2] + boxes[:, 2:4] / 2) / boxes[:, 2:4].max(axis=0)).astype(np.int64).T + 1
    width = int(columns.max()) + 2
    latest, earlier = np.full((rows.max() + 2) * width, NO_BOX), np.empty(len(boxes), np.int64)
    arguments = boxes, len(boxes), max_overlap, rows * width + columns, width, latest, earlier
    host_backend(1).each(suppress, 1, *arguments, cost=100 * len(boxes))
    kept: HostArray = boxes[earlier != LEFT_OUT]
    return kept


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
    return _clear_of_better(boxes, max_overlap) if len(boxes) and max_overlap < 1 else boxes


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
