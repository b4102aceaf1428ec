"""Files that were changed and given a valid checksum. tests/storage has the round trips and the fuzzer."""

import numpy as np
import pytest

import gputrees as gt
from tests.storage.files import Opened
from tests.storage.models import fitted


@pytest.fixture
def opened(tmp_path):
    fitted("hough").save(tmp_path / "sound")
    return Opened(tmp_path / "sound")


@pytest.mark.parametrize(
    ("record", "name", "change", "cause"),
    [
        ("parts", "first_spots", lambda spots: spots + 4, "outside its patch"),
        ("parts", "second_spots", lambda spots: spots - 4 * 1024, "outside its patch"),
        ("parts", "second_spots", lambda spots: spots[1:], "Not every node"),
        ("parts", "offsets", lambda spots: spots + 12 * 1024, "outside the object"),
        ("parts", "offsets", lambda spots: spots[1:], "not of the numbers"),
        ("parts", "offset_counts", lambda counts: counts[::-1], "A split has offsets"),
        ("trees", "feature", lambda channels: np.where(channels < 0, -1, 32), "column that the model lacks"),
        ("trees", "threshold", lambda thresholds: thresholds + 1e30, "two bytes"),
        ("trees", "value", lambda shares: shares + 1, "from 0 to 1"),
    ],
)
def test_changed_nodes_are_refused(opened, tmp_path, record, name, change, cause):
    opened.fitted[record][name] = opened.packed(change(opened.unpacked(opened.fitted[record][name])), name)
    with pytest.raises(gt.ModelFileError, match=cause):
        gt.load(opened.write(tmp_path / "changed"))


@pytest.mark.parametrize(
    ("record", "name", "value", "cause"),
    [
        ("geometry", "patch", 2, "outside its patch"),
        ("geometry", "step", 0.0, "Expected a length"),
        ("geometry", "box_width", 3.0, "outside the object"),
        ("geometry", "box_width", 1e6, "frame is too large"),
        ("value_range", "$tuple", [2.0, 2.0], "black below white"),
        ("columns", "names", None, "not the channels"),
    ],
)
def test_changed_settings_are_refused(opened, tmp_path, record, name, value, cause):
    opened.fitted[record][name] = value
    with pytest.raises(gt.ModelFileError, match=cause):
        gt.load(opened.write(tmp_path / "changed"))
