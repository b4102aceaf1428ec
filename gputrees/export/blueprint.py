"""What an exporter knows of a model."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from gputrees.data.schema import Schema
from gputrees.model.trees import Trees
from gputrees_backends.protocol import HostArray


class Link(Enum):
    """What turns a row's scores into predictions or probabilities."""

    IDENTITY = auto()
    EXP = auto()
    SIGMOID = auto()  # of one score, for the second of two classes
    SOFTMAX = auto()
    SORT = auto()  # the scores are quantiles, and are put in the order of their `levels`
    MEDIAN = auto()  # each tree has a score of its own, and counts by its whole number in `weights`


class Blueprint(NamedTuple):
    """A row's scores are `start` plus the sum or the mean of its leaves. Tree t adds to score t % scores, or votes."""

    name: str  # of the estimator's class
    schema: Schema
    trees: Trees
    start: HostArray
    link: Link = Link.IDENTITY
    classes: list[HostArray] | None = None  # for each output
    averaged: bool = False
    steepness: float = 1.0  # of the sigmoid
    levels: tuple[float, ...] = ()
    weights: HostArray | None = None
    ranks: bool = False

    def require_range_of(self, floats: np.dtype[Any]) -> None:
        if floats == np.float64:
            return
        leaves = self.trees.votes if len(self.trees.votes) else self.trees.value
        largest = float(np.finfo(floats).max)
        if max(np.abs(leaves).max(), np.abs(self.start).max()) > (
            np.log(largest) if self.link is Link.EXP else largest
        ):
            raise ValueError(f"This {self.name} predicts values beyond the range of {floats}. Use dtype='float64'.")


def float_type(dtype: Any) -> np.dtype[Any]:
    for own in (np.float64, np.float32):
        if dtype in (own, own.__name__):
            return np.dtype(own)
    raise ValueError(f"dtype must be 'float64' or 'float32'; got {dtype!r}.")
