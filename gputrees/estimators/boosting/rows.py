"""What boosting knows of a set of rows besides their features."""

from typing import Any, NamedTuple

import numpy as np

from gputrees.data.outputs import read_values
from gputrees.data.shares import Share, held
from gputrees.data.targets import Weights
from gputrees.losses.base import Sample
from gputrees.losses.ranking import group
from gputrees.model.prediction import constant_scores
from gputrees.numerics.sums import stable_sum
from gputrees_backends.protocol import Array, Backend, HostArray, Scored


class Labelled(NamedTuple):
    """On the host."""

    targets: HostArray  # (outputs, rows), or (1, rows)
    weights: HostArray | None
    offsets: HostArray | None  # the same shapes
    queries: HostArray | None  # each row's number
    share: Share | None = None  # every machine has all the above, but only its own rows go to its device

    def take(self, rows: HostArray) -> "Labelled":
        parts: Any = (None if part is None else np.take(part, rows, axis=-1) for part in self[:-1])
        return Labelled(*parts)._replace(share=self.share and self.share.among(rows))

    def scores(self, backend: Backend, start: HostArray) -> Array:
        scores = constant_scores(backend, start, len(self.share.own) if self.share else self.targets.shape[1])
        if self.offsets is not None:
            scores += backend.receive(held(self.share, self.offsets))
        return scores

    def sample(self, backend: Backend, scores: Array) -> Sample:
        weights = None if self.weights is None else backend.receive(held(self.share, self.weights))
        total = float(self.targets.shape[1]) if self.weights is None else stable_sum(self.weights)
        queries = None if self.queries is None else group(backend, self.queries)
        return Sample(
            Scored(scores, backend.receive(held(self.share, self.targets)), weights), total, queries, self.share
        )


def read_offsets(offset: Any, row_count: int, kept: HostArray | None, outputs: int) -> HostArray | None:
    if offset is None:
        return None
    offsets = np.ascontiguousarray(read_values(offset, row_count, Weights(kept, None), True, "offset").targets.T)
    if len(offsets) not in (1, outputs):
        raise ValueError(
            f"offset must have one column, or one for each of the {outputs} raw scores; got {len(offsets)}."
        )
    return offsets


def places_for_holding_out(rows: Labelled, by_class: bool, seed: int) -> HostArray:
    """Give each row a number in 0..1, so that any range of them is a random share of each class, or of the queries."""
    random = np.random.RandomState(seed)  # its stream never changes
    if rows.queries is not None:
        distinct, numbers = np.unique_inverse(rows.queries)
        return np.asarray((random.permutation(len(distinct))[numbers] + 0.5) / len(distinct))
    classes = (rows.targets[0] * by_class).astype(np.intp)
    order, counts = random.permutation(len(classes)), np.bincount(classes)
    order = order[np.argsort(classes[order], kind="stable")]
    places = np.empty(len(order))
    places[order] = (np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts) + 0.5) / np.repeat(
        counts, counts
    )
    return places
