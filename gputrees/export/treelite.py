"""A model for Treelite, written in its documented format 4.

Treelite's builder takes several calls for each node, and its field setters never release the arrays that they get.
"""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import treelite

from gputrees.export.blueprint import Blueprint, Link
from gputrees.model.trees import LEAF, Trees, starts_of
from gputrees_backends.protocol import HostArray

VERSION = 4, 0, 0
FLOAT_TYPES = {"float32": 2, "float64": 3}
BINARY, REGRESSION, MULTICLASS, RANKING = range(4)
AT_MOST = 3
ALL = -1  # targets or classes, for a tree whose leaves are vectors
POSTPROCESSORS = {Link.IDENTITY: "identity", Link.EXP: "exponential", Link.SIGMOID: "sigmoid", Link.SOFTMAX: "softmax"}
INEXPRESSIBLE = {Link.SORT: "sort several quantiles", Link.MEDIAN: "take the weighted median of trees"}
MOST_LEAF_CELLS = 2**28


class Scores(NamedTuple):
    """Treelite's table of scores: a row for each target, padded to the most classes."""

    sizes: list[int]
    cells: HostArray  # where each of our scores is in it

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sizes), max(self.sizes)

    @property
    def cell_count(self) -> int:
        return len(self.sizes) * max(self.sizes)


def export(model: Blueprint, floats: np.dtype[Any]) -> treelite.Model:
    trees, scores = model.trees, _scores(model)
    if model.link in INEXPRESSIBLE:
        raise ValueError(f"Treelite cannot {INEXPRESSIBLE[model.link]}, as this {model.name} does. Use to_onnx.")
    if (cells := len(trees.vote_counts) * scores.cell_count) > MOST_LEAF_CELLS:
        raise ValueError(
            f"Treelite holds every class in every leaf, which makes {cells} numbers, over the limit of "
            f"{MOST_LEAF_CELLS}. Fit fewer or smaller trees, or use to_onnx."
        )
    with TemporaryDirectory() as folder:  # from bytes, Treelite would make three copies
        with (path := Path(folder, "model")).open("wb") as file:
            file.writelines(_header(model, scores, floats))
            for at in range(len(trees)):
                file.writelines(_tree(trees.part(at, at + 1), scores, floats))
        return treelite.Model.deserialize(path)


def _scores(model: Blueprint) -> Scores:
    by_class = model.classes is not None and model.link is not Link.SIGMOID
    sizes = list(map(len, model.classes or ())) if by_class else [1] * len(model.start)
    return Scores(sizes, np.flatnonzero(np.arange(max(sizes)) < np.array(sizes)[:, None]))


def _array(values: Any, dtype: Any) -> bytes:
    array = np.asarray(values, np.dtype(dtype).newbyteorder("<"))
    return struct.pack("<Q", array.size) + array.tobytes()


def _text(text: str) -> bytes:
    return _array(np.frombuffer(text.encode(), np.uint8), np.uint8)


def _header(model: Blueprint, scores: Scores, floats: np.dtype[Any]) -> Iterator[bytes]:
    count, float_type = len(model.trees), FLOAT_TYPES[floats.name]
    if model.classes is None:
        task = RANKING if model.ranks else REGRESSION
    else:
        task = MULTICLASS if scores.shape[1] > 1 else BINARY
    yield struct.pack("<3i2BQ", *VERSION, float_type, float_type, count)
    yield struct.pack("<iB?i", len(model.schema.features), task, model.averaged, len(scores.sizes))
    yield _array(scores.sizes, np.int32)
    vectors = _has_vectors(model.trees, scores)
    yield _array(scores.shape if vectors else (1, 1), np.int32)
    places = np.unravel_index(scores.cells[np.arange(count) % len(scores.cells)], scores.shape)
    for own, size in zip(places, scores.shape, strict=True):  # each tree's target, and then its class
        yield _array(np.where(vectors and size > 1, ALL, own), np.int32)
    is_shares = task == MULTICLASS and model.link is Link.IDENTITY
    yield _text("identity_multiclass" if is_shares else POSTPROCESSORS[model.link])
    yield struct.pack("<2f", model.steepness, 1.0)
    yield _array(np.bincount(scores.cells, model.start, scores.cell_count), np.float64)
    yield _text(_attributes(model))
    yield struct.pack("<i", 0)  # optional fields


def _attributes(model: Blueprint) -> str:
    """What a program without gputrees needs, to make the matrix and to name the classes."""
    features = [
        {"kind": own.kind.name.lower(), "categories": own.categories, "origin": own.origin}
        for own in model.schema.features
    ]
    classes = model.classes and [own.tolist() for own in model.classes]
    return json.dumps({"names": model.schema.names, "features": features, "classes": classes}, default=str)


def _has_vectors(trees: Trees, scores: Scores) -> bool:
    return len(trees.votes) > 0 and scores.cell_count > 1


def _rounded_down(thresholds: HostArray, floats: np.dtype[Any]) -> HostArray:
    """A value of that type is at most the result exactly when it is at most the threshold."""
    if floats == thresholds.dtype:
        return thresholds
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(floats)
        return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)


def _spans(sizes: HostArray) -> Iterator[bytes]:
    ends = np.cumsum(sizes)
    yield _array(ends - sizes, np.uint64)
    yield _array(ends, np.uint64)


def _tree(tree: Trees, scores: Scores, floats: np.dtype[Any]) -> Iterator[bytes]:
    is_split, by_set, left = tree.feature != LEAF, np.isnan(tree.threshold), tree.left_child
    by_threshold, vectors = is_split & ~by_set, _has_vectors(tree, scores)
    missing_left, set_sizes = tree.missing_go_to_left & is_split, np.zeros(len(left), np.int64)
    missing_left[by_set], set_sizes[by_set] = tree.set_codes[starts_of(tree.set_sizes)[:-1]] == 0, tree.set_sizes
    leaves = np.zeros((len(tree.vote_counts), scores.cell_count), floats)
    leaves[np.repeat(np.arange(len(leaves)), tree.vote_counts), scores.cells[tree.vote_slots]] = tree.votes
    values = np.zeros(len(left), floats)
    if not vectors:
        values[~is_split] = tree.votes if len(tree.votes) else tree.value[~is_split]

    yield struct.pack("<i?", len(left), by_set.any())
    yield _array(is_split.astype(np.int8) + by_set, np.int8)  # the kinds of node
    yield _array(left, np.int32)
    yield _array(left + is_split, np.int32)
    yield _array(tree.feature, np.int32)
    yield _array(missing_left, bool)
    yield _array(values, floats)
    yield _array(_rounded_down(np.where(by_threshold, tree.threshold, 0.0), floats), floats)
    yield _array(AT_MOST * by_threshold, np.int8)
    yield _array(np.zeros_like(by_set), bool)  # whether the listed categories go right
    yield _array(leaves if vectors else (), floats)
    yield from _spans(~is_split * (scores.cell_count if vectors else 0))
    yield _array(tree.set_codes, np.uint32)
    yield from _spans(set_sizes)
    everywhere = np.ones_like(is_split)
    for statistic, dtype, present in (
        (tree.count, np.uint64, everywhere),
        (tree.weight, np.float64, everywhere),
        (tree.gain, np.float64, is_split),
    ):
        yield _array(statistic, dtype) + _array(present, bool)
    yield struct.pack("<2i", 0, 0)  # optional fields
