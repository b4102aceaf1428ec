"""A boosted model: how it reads rows, and their raw scores."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gputrees.data.inputs import Input
from gputrees.data.tables import Table
from gputrees.estimators.base import TreeEstimator, derived
from gputrees.estimators.boosting.rows import Labelled, read_offsets
from gputrees.explain.shap import SumOfTrees, sum_of
from gputrees.model.prediction import add_leaves, raw_scores, row_major, staged_scores
from gputrees_backends.protocol import Array, Backend, HostArray


class Given(NamedTuple):
    """A set of rows, as the user gave it."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None


class Read(NamedTuple):
    data: Input
    kept: HostArray | None  # of its rows
    rows: Labelled  # those
    learned: dict[str, Any]  # the fitted attributes that come from y

    def shared_as(self, table: Table) -> "Read":
        return self._replace(rows=self.rows._replace(share=table.share))


class Part(NamedTuple):
    """Rows that take part in a fit."""

    read: Read
    codes: Array
    scores: Array


class Boosted(TreeEstimator):
    warm_start: bool
    start_scores_: HostArray
    n_trees_per_iteration_: int
    parameters_: dict[str, Any]
    _seed_: int

    def _read(self, data: Input, given: Given, known: dict[str, Any] | None) -> Read:
        """Read all but X and the offsets. `known` is what y must agree with."""
        raise NotImplementedError

    def _score_count(self, learned: dict[str, Any]) -> int:
        return 1

    def _labels(self, read: Read) -> Any:
        """Return y as a scorer takes it."""
        return read.rows.targets[0] if len(read.rows.targets) == 1 else read.rows.targets.T

    def _rounds_done(self) -> int:
        return int(vars(self).get("n_estimators_", 0)) if self.warm_start else 0

    def _read_all(self, data: Input, given: Given, known: dict[str, Any] | None) -> Read:
        read = self._read(data, given, known)
        offsets = read_offsets(given.offset, data.row_count, read.kept, self._score_count(read.learned))
        return read._replace(rows=read.rows._replace(offsets=offsets))

    def _first_scores(self, backend: Backend, rows: Labelled, table: Table, start: HostArray) -> Array:
        scores = rows.scores(backend, start)
        return (
            row_major(backend, add_leaves(backend, self._predictor(), table, scores)) if self._rounds_done() else scores
        )

    def _sum_of_trees(self) -> SumOfTrees:
        return derived(self.trees_, sum_of, self.schema_.category_counts, self.start_scores_, 1.0, True)

    def _scoring_input(self, X: Any, offset: Any) -> tuple[Backend, Table, HostArray, HostArray | None]:
        self._require_fitted()
        backend, table = self._read_for_prediction(X, len(self.trees_) * self.trees_.depth)
        start = self.start_scores_
        return backend, table, start, read_offsets(offset, table.row_count, None, len(start))

    def _raw_scores(self, X: Any, offset: Any) -> tuple[Backend, Array]:
        backend, table, start, offsets = self._scoring_input(X, offset)
        with backend.activate():
            scores = raw_scores(backend, self._predictor(), start, table)
            return backend, scores if offsets is None else scores + backend.receive(offsets)

    def _staged_raw_scores(self, X: Any, offset: Any) -> Iterator[tuple[Backend, Array]]:
        backend, table, start, offsets = self._scoring_input(X, offset)
        for scores in staged_scores(backend, self._predictor(), start, table, self.n_trees_per_iteration_):
            with backend.activate():
                scores = scores if offsets is None else scores + backend.receive(offsets)
            yield backend, scores
