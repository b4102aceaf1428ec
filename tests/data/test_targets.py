import numpy as np
import pytest

from gputrees.data.targets import read_classes


@pytest.mark.parametrize("all_classes", [False, True])
@pytest.mark.parametrize("labels", [[1], [0, 1], [0, 1, 2], [1, 4, 100], [-1, 1]], ids=str)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64"])
def test_labels_of_any_numeric_type_are_numbered_in_order(dtype, labels, all_classes):
    y = np.random.default_rng(0).choice(labels, 70_000).astype(dtype)
    y[3] = 7
    for kept in (None, np.flatnonzero(np.arange(len(y)) != 3)):
        own = y if kept is None else y[kept]
        classes, numbers = read_classes(y, len(y), kept, all_classes)
        np.testing.assert_array_equal(classes, np.unique(y if all_classes else own), strict=True)
        np.testing.assert_array_equal(numbers, np.searchsorted(classes, own).astype(float), strict=True)


@pytest.mark.parametrize(("label", "message"), [(0.5, "continuous"), (np.nan, "row 2"), (np.inf, "row 2")])
def test_one_float_that_is_no_label_is_refused(label, message):
    with pytest.raises(ValueError, match=message):
        read_classes(np.array([0, 1, label, 1, 0]), 5, None, False)
