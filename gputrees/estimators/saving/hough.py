"""The record of a Hough forest, and what must be true of it."""

from functools import partial
from typing import Any

from gputrees.hough.channels import channel_names
from gputrees.hough.images import MOST_COORDINATE, MOST_VALUE, Range
from gputrees.hough.model import LARGEST_PATCH, Geometry, Parts, check_parts
from gputrees.model.checks import check_trees, require
from gputrees.model.packing import pack
from gputrees.storage.records import Field, integer, named, of_type, or_none, read_packed, read_record, write_record

_PARTS = {
    name: Field(name, partial(read_packed, "int32"), pack)
    for name in ("first_spots", "second_spots", "offset_counts", "offsets")
}


def _read_length(length: Any) -> float:
    require(1 <= of_type(float)(length) <= MOST_COORDINATE, "Expected a length from 1 to 2**31.")
    return float(length)


def _read_range(ends: Any) -> Range:
    black, white = map(of_type(float), of_type(tuple)(ends))
    require(-MOST_VALUE <= black < white <= MOST_VALUE, "Expected black below white, and both finite.")
    return black, white


_GEOMETRY = named(box_height=_read_length, box_width=_read_length, step=_read_length, patch=integer(2, LARGEST_PATCH))
HOUGH = {
    "parts": Field(
        "_parts_", lambda own: Parts(**read_record(_PARTS, own)), lambda own: write_record(_PARTS, vars(own))
    ),
    "geometry": Field("_geometry_", lambda own: Geometry(**read_record(_GEOMETRY, own)), Geometry._asdict),
    "value_range": Field("_value_range_", or_none(_read_range)),
}


def check_hough(model: Any) -> None:
    require(model.schema_.names in (channel_names(False), channel_names(True)), "The columns are not the channels.")
    check_trees(model.trees_, model.schema_.category_counts, 0, votes_for_all=False)
    check_parts(model.trees_, model._parts_, model._geometry_)
