import copy
import pickle

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from gputrees import HoughForest
from gputrees.estimators import hough
from gputrees_backends.arrays import is_device_array, to_host
from tests.emulator.tensors import CUDA, HOST, Tensor
from tests.hough.scenes import SMALL, examples, fitted, in_colour, scene
from tests.storage.models import spelled
from tests.support import on_gpu

WEDGE = [20, 41, 24, 30]
IMAGE = scene((64, 80), [WEDGE], [[30, 4, 24, 30]], seed=9)


def assert_found(detections, boxes, tolerance=1.5):
    """The best detections are the boxes, and the next is well behind."""
    best = detections[: len(boxes)]
    np.testing.assert_allclose(best[np.argsort(best[:, 1]), :4], sorted(boxes, key=lambda box: box[1]), atol=tolerance)
    assert detections[len(boxes) :, 4].max(initial=0) < 0.7 * best[-1, 4]


def forest_of(model):
    return spelled([model.trees_, model._parts_, model._geometry_])


def test_the_summary_names_the_task_and_the_channels():
    summary = str(fitted().describe())
    assert "detection of objects of 24 x 30 pixels" in summary
    assert fitted().feature_names_in_[fitted().feature_importances_.argmax()] in summary


def test_a_shape_is_told_from_another():
    detections, votes = fitted().detect(IMAGE), fitted().hough_image(IMAGE)
    assert_found(detections, [WEDGE])
    assert fitted().box_size_ == (24, 30)
    assert votes.shape == IMAGE.shape
    assert (np.diff(detections[:, 4]) <= 0).all()
    np.testing.assert_array_equal(votes[*(detections[:, :2] + [12, 15]).astype(int).T], detections[:, 4])
    assert detections[0, 4] == votes.max()


def test_a_scale_is_the_objects_size_over_the_training_size():
    wedges = [[70, 6, 18, 22.5], [10, 30, 24, 30], [50, 80, 48, 60]]
    image = scene((110, 150), wedges, [[55, 35, 30, 36]])
    assert_found(fitted().detect(image, scales=(0.75, 1, 1.4, 2)), wedges, tolerance=2.5)
    votes = fitted().hough_image(image, 2)
    assert votes.shape == image.shape
    np.testing.assert_allclose(np.unravel_index(votes.argmax(), votes.shape), [74, 110], atol=2.5)


def test_an_object_is_found_partly_outside_the_image():
    assert_found(fitted().detect(scene((50, 60), [[-6, 36, 24, 30]])), [[-6, 36, 24, 30]])


def test_weak_and_overlapping_boxes_are_left_out():
    def overlaps(boxes):
        starts, ends, areas = boxes[:, :2], boxes[:, :2] + boxes[:, 2:4], boxes[:, 2] * boxes[:, 3]
        shared = (np.minimum(ends, ends[:, None]) - np.maximum(starts, starts[:, None])).clip(0).prod(axis=2)
        return shared / np.minimum.outer(areas, areas)

    every, kept = fitted().detect(IMAGE, (1, 1.5), max_overlap=1), []
    for at, shares in enumerate(overlaps(every)):
        kept += [at] * bool((shares[kept] <= 0.4).all())
    assert 2 < len(kept) < len(every)
    np.testing.assert_array_equal(fitted().detect(IMAGE, (1, 1.5), max_overlap=0.4), every[kept])
    least = every[kept[1], 4]
    np.testing.assert_array_equal(fitted().detect(IMAGE, (1, 1.5), max_overlap=0.4, min_score=least), every[kept[:2]])


@pytest.mark.parametrize("has_background", [True, False])
def test_images_that_are_exactly_their_boxes(has_background):
    crops = np.stack([scene((24, 30), [[0, 0, 24, 30]], seed=seed) for seed in range(4)])
    others = [scene((40, 40), rings=[[5, 5, 24, 30]])] * has_background
    model = HoughForest(**SMALL).fit([*crops, *others], [[0, 0, 24, 30]] * 4 + [[]] * has_background)
    np.testing.assert_allclose(model.detect(IMAGE)[0, :4], WEDGE, atol=1.5)
    np.testing.assert_allclose(model.detect(crops[0])[0, :4], [0, 0, 24, 30], atol=1.5)


def test_large_objects_are_shrunk_and_reported_in_the_images_pixels():
    images, boxes = examples()
    enlarged = [np.kron(image, np.ones((9, 9), np.uint8)) for image in (*images, IMAGE)]
    model = HoughForest(**SMALL, resolution=27).fit(enlarged[:-1], [9 * np.array(own) for own in boxes])
    assert (model.box_size_, model.patch_size_) == ((216, 270), 9)
    assert_found(model.detect(enlarged[-1]), [9 * np.array(WEDGE)], tolerance=12)


def test_colour_tells_equally_bright_objects_apart():
    def painted(red, green):
        wedges = [scene((50, 90), [box])[:, :, None] > 125 for box in (red, green)]
        return np.select(wedges, [[200, 60, 100], [20, 152, 100]], 107).astype(np.uint8)

    left, right = [5, 8, 24, 30], [20, 50, 24, 30]
    model = HoughForest(**SMALL).fit([painted(left, right), IMAGE], [[left], []])
    assert "max red" in model.feature_names_in_
    image = painted(right, left)
    assert_found(model.detect(image), [right])
    np.testing.assert_array_equal(model.detect(np.dstack([image, image[:, :, 0]])), model.detect(image))


FORMS = {
    "unit floats": lambda image: image / 255,
    "float32": lambda image: image.astype(np.float32),
    "int64": lambda image: image.astype(np.int64),
    "big-endian uint16": lambda image: (257 * image.astype(int)).astype(">u2"),
    "grey as RGB": lambda image: np.broadcast_to(image[:, :, None], (*image.shape, 3)),
    "one plane": lambda image: image[:, :, None],
    "Fortran order": np.asfortranarray,
    "gaps": lambda image: image.repeat(2, axis=1)[:, ::2],
    "lists": lambda image: image.tolist(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_an_images_form_changes_nothing(form):
    np.testing.assert_array_equal(fitted().hough_image(form(IMAGE)), fitted().hough_image(IMAGE))


def test_training_images_may_differ_in_form():
    images, boxes = examples()
    forms = [FORMS[name] for name in ("unit floats", "float32", "big-endian uint16", "gaps")]
    model = HoughForest(**SMALL).fit((form(image) for form, image in zip(forms, images, strict=True)), boxes)
    assert forest_of(model) == forest_of(fitted())


@pytest.mark.parametrize(
    "form",
    [
        lambda image: image * 1e-9,
        lambda image: image / 20 + 290,
        lambda image: image / 50 - 2.5,
        lambda image: image.astype(np.uint16) * 16,
        lambda image: (image > 125).astype(np.uint8),
        lambda image: image > 125,
    ],
    ids=["tiny", "offset", "standardised", "12 bits", "mask", "bool"],
)
def test_values_in_other_units_are_learned(form):
    images, boxes = examples()
    assert_found(HoughForest(**SMALL).fit(map(form, images), boxes).detect(form(IMAGE)), [WEDGE])


def test_a_model_of_faint_floats_reads_bytes():
    images, boxes = examples()
    model = HoughForest(**SMALL).fit([image // 8 / 255 for image in images], boxes)
    assert model._value_range_ is not None
    assert_found(model.detect(IMAGE // 8), [WEDGE])


@pytest.mark.parametrize(
    ("shape", "scale"), [((8, 50), 1), ((50, 1), 1), ((0, 7), 1), ((50, 50), 9), ((50, 50), 1e308)]
)
def test_an_image_smaller_than_a_patch_has_nothing(shape, scale):
    assert fitted().detect(np.ones(shape), scale).shape == (0, 5)
    np.testing.assert_array_equal(fitted().hough_image(np.ones(shape), scale), np.zeros(shape), strict=True)


def test_a_gpu_gives_the_same_bits(gpu_device):
    images, boxes = examples()
    images, image = [in_colour(images[0]) / 255, *images[1:]], in_colour(IMAGE)
    small = {"n_estimators": 6, "n_patches": 1100, "n_tests": 70, "max_depth": 3, "resolution": 16, "random_state": 1}
    ours = HoughForest(**small, device="cpu").fit(images, boxes)
    theirs = HoughForest(**small).fit(list(map(on_gpu, images)), [on_gpu(np.array(own, order="F")) for own in boxes])
    assert theirs.device_ == "cuda:0"
    assert forest_of(theirs) == forest_of(ours)
    for method, scale in (("detect", (0.8, 1.3)), ("hough_image", 1.3), ("hough_image", 99)):
        result = getattr(theirs, method)(on_gpu(image), scale)
        assert is_device_array(result)
        assert spelled(to_host(result)) == spelled(getattr(ours, method)(image, scale))


@pytest.mark.parametrize("place", [HOST, pytest.param(CUDA, marks=pytest.mark.emulated)])
def test_another_librarys_image_gets_its_own_kind_back(place, request):
    if place == CUDA:
        request.getfixturevalue("emulator")
    model, image = copy.copy(fitted()).set_params(device="auto"), IMAGE[15:50, 35:]
    for method in (model.detect, model.hough_image):
        result = method(Tensor(image, place))
        assert result.place == place
        np.testing.assert_array_equal(result.memory, method(image))


def test_the_seed_alone_decides_the_model():
    assert forest_of(clone(fitted()).set_params(n_jobs=1).fit(*examples())) == forest_of(fitted())
    assert forest_of(clone(fitted()).set_params(random_state=1).fit(*examples())) != forest_of(fitted())


def test_a_fit_lands_whole_or_not_at_all(monkeypatch):
    def interrupted(tiler, plan, seed, numbers, grow=hough.grow_batch):
        if numbers.start:
            raise KeyboardInterrupt
        return grow(tiler, plan, seed, numbers)

    monkeypatch.setattr(hough, "grow_batch", interrupted)
    model, fresh = copy.copy(fitted()), clone(fitted())
    for own in (model, fresh):
        with pytest.raises(KeyboardInterrupt):
            own.set_params(n_estimators=6, patch_size=5).fit(*examples())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).detect(IMAGE), fitted().detect(IMAGE))
    with pytest.raises(NotFittedError):
        fresh.detect(IMAGE)


@pytest.mark.parametrize(
    ("images", "boxes", "cause"),
    [
        ([IMAGE], [[WEDGE], []], "an entry for each of the 1 images, but has 2"),
        ([], [], "no box in any image"),
        ([IMAGE], [[]], "no box in any image"),
        (IMAGE, [[WEDGE]] * 64, r"images\[0\] must have the shape"),
        ([IMAGE, np.zeros((3, 40, 40))], [[WEDGE], []], r"images\[1\] must have the shape .* \(3, 40, 40\)"),
        ([IMAGE, np.zeros((0, 4))], [[WEDGE], []], r"images\[1\] has no pixels"),
        ([IMAGE * 1j], [[WEDGE]], "real numbers, not complex"),
        ([np.where(IMAGE > 200, np.nan, 0)], [[WEDGE]], r"images\[0\] has pixels that are NaN"),
        ([IMAGE], [[[1, 2, 3]]], r"boxes\[0\] must have a row of top, left, height, width"),
        ([IMAGE], [None], r"boxes\[0\] must have a row"),
        ([IMAGE], [[["a", 1, 2, 3]]], r"boxes\[0\] must be an array of numbers"),
        ([IMAGE], [[[1, 2, np.nan, 4]]], "not finite"),
        ([IMAGE], [[WEDGE, [1, 2, 0, 4]]], r"\[1.0, 2.0, 0.0, 4.0\].* at least a pixel"),
        ([IMAGE], [[[64, 2, 9, 9]]], "lies outside its image"),
        ([IMAGE[:3]], [[WEDGE[2:] * 2]], "lies outside its image"),
        ([IMAGE[:3]], [[[0, 0, 24, 30]]], "No patch of 9 x 9 pixels"),
    ],
)
def test_bad_examples_are_refused_by_name(images, boxes, cause):
    with pytest.raises(ValueError, match=cause):
        HoughForest(**SMALL).fit(images, boxes)


def test_boxes_are_needed():
    with pytest.raises(TypeError, match="boxes must be a sequence"):
        HoughForest().fit([IMAGE], None)


@pytest.mark.parametrize(
    "bad", [{"patch_size": 65}, {"n_patches": 1}, {"n_tests": 0.5}, {"resolution": 0}, {"smoothing": -1}], ids=str
)
def test_bad_parameters_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        HoughForest(**bad).fit(*examples())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"scales": []}, "at least one scale"),
        ({"scales": [1, 0]}, "scale must be a finite number above 0; got 0"),
        ({"scales": [np.nan]}, "scale must be"),
        ({"scales": "auto"}, "scale must be"),
        ({"scales": [1e-320]}, "over the limit"),
        ({"max_overlap": 2}, "max_overlap must be"),
        ({"min_score": None}, "min_score must be"),
        ({"image": IMAGE[0]}, "image must have the shape"),
        ({"image": np.full((30, 30), np.inf)}, "infinite"),
    ],
)
def test_a_bad_search_is_refused_by_name(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fitted().detect(**{"image": IMAGE} | arguments)


def test_lighting_hot_pixels_and_palettes_do_not_hide_an_object():
    faint = np.full((80, 120), 100, np.uint8)
    faint[20:40, 50:80] = 125
    model = HoughForest(n_estimators=3, n_patches=2000, random_state=0).fit([faint], [[[20, 50, 20, 30]]])
    hot = np.where(np.arange(faint.size).reshape(faint.shape), faint / 255, 1000)
    for image in (faint + 30, faint / 255, hot, Image.fromarray(faint).convert("RGB").quantize(4)):
        np.testing.assert_allclose(model.detect(image)[0, :2], [20, 50], atol=3)
    with pytest.raises(ValueError, match=r"outside 0\.1\.\.0\.125, the range of the training images"):
        model.fit([faint / 1000], [[[20, 50, 20, 30]]]).detect(faint / 255)
