"""A forest that finds objects of one kind in images."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from gputrees.data.columns import Kind
from gputrees.data.schema import Feature, Schema
from gputrees.estimators.base import TreeEstimator, derived, parameters
from gputrees.estimators.docstrings import with_shared_sections
from gputrees.estimators.parameters import (
    NOT_NEGATIVE,
    POSITIVE,
    Accepts,
    check_parameters,
    exactly,
    integer_from,
    number,
)
from gputrees.estimators.progress import rounds_with_progress
from gputrees.explain.description import Description
from gputrees.hough.channels import CHANNELS, channel_names
from gputrees.hough.detection import find_objects, scores_by_pixel
from gputrees.hough.images import Range, as_bytes, read_examples, read_image, unusual_range
from gputrees.hough.model import LARGEST_PATCH, Geometry, Parts, choose_geometry, join_parts
from gputrees.hough.patches import Examples, Tiler
from gputrees.hough.search import Plan, grow_batch
from gputrees.hough.voting import Election, lay_out
from gputrees.model.trees import join
from gputrees_backends.arrays import is_device_array, move_beside
from gputrees_backends.devices import choose_backend
from gputrees_backends.foreign import borrow, hand_back
from gputrees_backends.memory import releasing
from gputrees_backends.protocol import Array

TREES_PER_BATCH = 5  # that share their tiles
USUAL_DEPTH = 20


def _integer_within(least: int, most: int) -> Accepts:
    return Accepts(
        f"an integer from {least} to {most}", lambda value: integer_from(least).test(value) and value <= most
    )


SEARCH_ARGUMENTS = {
    "scale": [POSITIVE],
    "min_score": [NOT_NEGATIVE],
    "max_overlap": [number("a number from 0 to 1", lambda value: 0 <= value <= 1)],
}


class _Fitted(TreeEstimator):
    """Annotated here, these do not become parameters."""

    _parts_: Parts
    _geometry_: Geometry
    _value_range_: Range | None


@with_shared_sections
@parameters
class HoughForest(_Fitted):
    """Gall and Lempitsky's object detector: an image's patches vote for the centres of objects, on a CPU or a GPU.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_depth : int or None
        The most splits from a root to a leaf.
    min_samples_split : int
        The fewest patches in a node that is split.
    n_patches : int
        The patches that each tree learns from, half of objects and half of background.
    n_tests : int
        The pairs of pixels that each node tries.
    resolution : int
        Objects that cover more than this many pixels squared are shrunk to that, and images with them.
    patch_size : int or "auto"
        The side of a patch, after that shrinking. "auto" is 0.4 of the object's shorter side, from 4 to 16.
    smoothing : float
        The standard deviation of the Gaussian that smooths the votes, over the square root of the object's area.
    {running parameters}

    Attributes
    ----------
    box_size_ : tuple of float
        The training size, which is scale 1: the median height and the median width of the boxes.
    patch_size_ : int
        What `patch_size` was.
    feature_names_in_ : ndarray of str
        The channels that are computed from an image. `feature_importances_` has an entry for each.
    device_ : str
        Where it was fitted.

    Examples
    --------
    >>> import numpy as np
    >>> from gputrees import HoughForest
    >>> image = np.zeros((80, 120))
    >>> image[20:40, 50:80] = 1
    >>> forest = HoughForest(n_estimators=5, n_patches=2000, random_state=0).fit([image], [[[20, 50, 20, 30]]])
    >>> forest.detect(np.roll(image, 25, axis=0))[0, :4]
    array([45., 50., 20., 30.])
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {
        "min_samples_split": [integer_from(2)],
        "n_patches": [_integer_within(2, 10**8)],
        "n_tests": [_integer_within(1, 10**6)],
        "resolution": [_integer_within(8, 512)],
        "patch_size": [_integer_within(2, LARGEST_PATCH), exactly("auto")],
        "smoothing": [number("a number from 0 to 1", lambda value: 0 <= value <= 1)],
    }

    n_estimators: int = 15
    max_depth: int | None = USUAL_DEPTH
    min_samples_split: int = 20
    n_patches: int = 50_000
    n_tests: int = 256
    resolution: int = 64
    patch_size: int | str = "auto"
    smoothing: float = 0.04

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.target_tags.required = True
        return tags

    def fit(self, images: Any, boxes: Any) -> Self:
        """Learn the objects in the boxes, against all that is outside them.

        Parameters
        ----------
        images : sequence of arrays of shape (height, width) or (height, width, 3)
            Grey or RGB, of any sizes, on the host or on a GPU.
        boxes : sequence of arrays of shape (n, 4)
            For each image, the top, left, height and width of each object in it; empty if it is all background.
            Boxes may differ in size, and reach outside the image.
        """
        check_parameters(self.get_params(), self._own_parameters)
        releasing(self._fit, images, boxes)
        return self

    def _fit(self, given_images: Any, given_boxes: Any) -> None:
        images, boxes = read_examples(given_images, given_boxes)
        value_range, in_colour = unusual_range(images), any(image.pixels.shape[2] > 1 for image in images)
        examples = Examples([as_bytes(image, value_range) for image in images], boxes, in_colour)
        patch = None if self.patch_size == "auto" else int(self.patch_size)
        geometry = choose_geometry(np.concatenate(boxes), int(self.resolution), patch)
        depth, tree_count, seed = self.max_depth and int(self.max_depth), int(self.n_estimators), self._seed()
        plan = Plan(int(self.n_patches), int(self.n_tests), depth, min(int(self.min_samples_split), 2**31))
        on_device = next(filter(is_device_array, examples.images), None)
        backend = choose_backend(
            self.device, self.n_jobs, on_device, tree_count * plan.patches * plan.tests * USUAL_DEPTH
        )
        batches = []
        with backend.activate():
            tiler = Tiler(backend, examples, geometry, plan.patches)
            for batch in rounds_with_progress(-(-tree_count // TREES_PER_BATCH), self.verbose):
                numbers = range(tree_count)[batch * TREES_PER_BATCH :][:TREES_PER_BATCH]
                batches.append(grow_batch(tiler, plan, seed, numbers))
        self._commit(
            Schema(channel_names(in_colour), (Feature(Kind.NUMBER),) * CHANNELS, True),
            backend,
            trees_=join([trees for trees, _ in batches]),
            _parts_=join_parts([parts for _, parts in batches]),
            _geometry_=geometry,
            _value_range_=value_range,
        )

    @property
    def box_size_(self) -> tuple[float, float]:
        self._require_fitted()
        return self._geometry_.box_height, self._geometry_.box_width

    @property
    def patch_size_(self) -> int:
        self._require_fitted()
        return self._geometry_.patch

    def describe(self) -> Description:
        """Return a summary to print, or to show in a notebook: task, channels, size, device and top channels."""
        summary = super().describe()
        task = "detection of objects of {:g} x {:g} pixels at scale 1".format(*self.box_size_)
        return replace(summary, facts=summary.facts | {"Task": task})

    def detect(self, image: Any, scales: Any = (1.0,), *, min_score: float = 0.0, max_overlap: float = 0.3) -> Array:
        """Find the objects in an image.

        Parameters
        ----------
        image : array of shape (height, width) or (height, width, 3)
        scales : sequence of float
            The sizes to look for, relative to `box_size_`: 2 finds objects twice as high and wide. Each should be
            at most about 1.2 times the one before.
        min_score : float
            Leave out weaker detections. By default every peak is listed, down to the faintest.
        max_overlap : float
            A box is left out if it shares more than this with a better one, as a share of the smaller's area.

        Returns
        -------
        array of shape (n, 5)
            Top, left, height and width in the image's pixels, and the score; best first.
        """
        listed = np.ravel(np.asarray(scales, object)).tolist()
        if not listed:
            raise ValueError("scales must have at least one scale.")
        for scale in listed:
            check_parameters({"scale": scale}, SEARCH_ARGUMENTS)
        check_parameters({"min_score": min_score, "max_overlap": max_overlap}, SEARCH_ARGUMENTS)
        return releasing(self._search, image, find_objects, list(map(float, listed)), min_score, float(max_overlap))

    def hough_image(self, image: Any, scale: float = 1.0) -> Array:
        """Return the smoothed votes for an object centred on each pixel. Their peaks are the scores of `detect`.

        Parameters
        ----------
        image : array of shape (height, width) or (height, width, 3)
        scale : float
            The size to look for, relative to `box_size_`.

        Returns
        -------
        array of shape (height, width)
        """
        check_parameters({"scale": scale}, SEARCH_ARGUMENTS)
        return releasing(self._search, image, scores_by_pixel, float(scale))

    def _search(self, given: Any, task: Callable[..., Array], *arguments: Any) -> Array:
        self._require_fitted()
        check_parameters({"smoothing": self.smoothing}, self._own_parameters)
        own = borrow(given)
        image = as_bytes(read_image(own, "image"), self._value_range_)
        work = image.shape[0] * image.shape[1] * len(self.trees_) * self.trees_.depth
        backend = choose_backend(self.device, self.n_jobs, image, work, required=False)
        voters, in_colour = derived(self.trees_, lay_out, self._parts_), self.schema_.names == channel_names(True)
        with backend.activate():
            election = Election(backend, voters, self._geometry_, in_colour, float(self.smoothing))
            result = move_beside(task(election, backend.receive(image), *arguments), image)
        return result if own is given else hand_back(result, given, exact=False)
