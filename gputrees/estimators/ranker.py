"""Gradient-boosted trees that order the rows of each query."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from gputrees.data.inputs import Input, read_input
from gputrees.data.outputs import read_values
from gputrees.data.targets import read_groups, read_weights
from gputrees.estimators.base import parameters
from gputrees.estimators.boosting.estimator import GradientBoosting
from gputrees.estimators.boosting.fitted import Given, Read
from gputrees.estimators.boosting.history import Progress
from gputrees.estimators.docstrings import with_shared_sections
from gputrees.estimators.gradient_boosting import labelled
from gputrees.losses.base import Loss
from gputrees.losses.ranking import check_grades, lambda_rank
from gputrees.losses.totals import Meter
from gputrees_backends.arrays import move_beside
from gputrees_backends.protocol import Array


@with_shared_sections
@parameters
class GradientBoostingRanker(GradientBoosting):
    """LambdaMART: boosted trees whose scores order each query's rows for a high NDCG, on a CPU or a GPU.

    Parameters
    ----------
    ndcg_at : int
        How many of a query's first rows NDCG counts. A row of relevance r gains 2**r - 1.
    {boosting parameters}

    Attributes
    ----------
    {boosting attributes}

    Examples
    --------
    >>> from gputrees import GradientBoostingRanker
    >>> X, y, qid = [[0], [1], [2], [1], [3]], [0, 1, 2, 0, 1], ["a", "a", "a", "b", "b"]
    >>> GradientBoostingRanker().fit(X, y, qid=qid).score(X, y, qid=qid)
    1.0
    """

    ndcg_at: int = 30

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @with_shared_sections
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        qid_val: Any = None,
        callback: Callable[[Progress], object] | None = None,
    ) -> Self:
        """Fit the trees. y holds grades of relevance, from 0 to 31.

        Parameters
        ----------
        {boosting fit}
        qid, qid_val : array-like of shape (n_samples,)
            Each row's query, as a number or text. A query's rows need not be together.

        Returns
        -------
        self
        """
        return self._fit(
            Given(X, y, sample_weight, None, qid), Given(X_val, y_val, sample_weight_val, None, qid_val), callback
        )

    def _read(self, data: Input, given: Given, known: dict[str, Any] | None) -> Read:
        outputs = read_values(given.y, data.row_count, read_weights(given.sample_weight, data.row_count), False)
        check_grades(outputs.targets)
        if given.qid is None:
            raise ValueError("A ranker needs qid: the query of each row.")
        read = labelled(data, outputs, {})
        return read._replace(rows=read.rows._replace(queries=read_groups(given.qid, "qid", data.row_count, read.kept)))

    def _loss(self, read: Read) -> Loss:
        return lambda_rank(int(self.ndcg_at))

    def predict(self, X: Any) -> Array:
        """Return scores, of shape (n_samples,), on X's device. Within a query, higher ones come first."""
        return move_beside(self._raw_scores(X, None)[1][0, :], X)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the scores after each round."""
        return (move_beside(scores[0, :], X) for _, scores in self._staged_raw_scores(X, None))

    def score(self, X: Any, y: Any, *, qid: Any = None) -> float:
        """Return the queries' mean NDCG. One with no relevant row counts as 1, and ties fall the worst way."""
        backend, scores = self._raw_scores(X, None)
        read = self._read(read_input(X), Given(X, y, qid=qid), None)
        with backend.activate():
            return float(np.round(-Meter(backend, self._loss(read), read.rows.sample(backend, scores)).mean_loss(), 14))
