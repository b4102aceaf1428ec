"""The rows on which a fit is scored round by round, and how they are scored."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer

from gputrees.data.batches import Stream
from gputrees.data.binning import BinnedTable, order_keys
from gputrees.data.inputs import read_input
from gputrees.data.schema import Schema
from gputrees.data.shares import places_held
from gputrees.data.streams import read_table
from gputrees.estimators.base import parameters
from gputrees.estimators.boosting.fitted import Boosted, Given, Part, Read
from gputrees.estimators.boosting.history import History
from gputrees.estimators.boosting.rounds import Booster, part_of
from gputrees.estimators.boosting.rows import places_for_holding_out
from gputrees.estimators.members import select
from gputrees.losses.totals import Meter
from gputrees.model.prediction import row_major
from gputrees_backends.protocol import Array, Backend, HostArray


@parameters
class Validated(Boosted):
    early_stopping: bool | str = "auto"
    n_iter_no_change: int | None = None
    validation_fraction: float = 0.1
    scoring: Any = "loss"
    tol: float = 0.0

    def _validation_part(
        self, backend: Backend, given: Given, schema: Schema, training: Read, start: HostArray
    ) -> Part:
        try:
            read = self._read_all(read_input(given.X), given, training.learned)
            table = read_table(schema, read.data, type(self).__name__, read.kept)
            read = read.shared_as(table)
            if table.row_count == 0:
                raise ValueError("There are none.")
        except ValueError as error:
            raise ValueError(f"In the validation rows: {error}") from error
        return Part(
            read,
            order_keys(backend, table, schema.category_counts),
            self._first_scores(backend, read.rows, table, start),
        )

    def _hold_out(self, backend: Backend, table: BinnedTable, whole: Part, seed: int) -> tuple[Part, Part]:
        read = whole.read
        held_out = places_for_holding_out(read.rows, is_classifier(self), seed) < self.validation_fraction
        if held_out.all() or not held_out.any():
            raise ValueError(
                f"There are too few rows to hold out validation_fraction={self.validation_fraction} of them."
            )

        def part(rows: HostArray) -> Part:
            own = read._replace(kept=rows if read.kept is None else read.kept[rows], rows=read.rows.take(rows))
            scores = backend.xp.take(whole.scores, backend.receive(places_held(read.rows.share, rows)), axis=1)
            return Part(own, part_of(backend, table, rows, read.rows.share).bins.by_column, scores)

        return part(np.flatnonzero(~held_out)), part(np.flatnonzero(held_out))

    def _history(
        self, booster: Booster, fitted: Part, tested: Part | None, patience: int | None, callback: Any
    ) -> History:
        def scorer(part: Part, meter: Meter) -> Callable[[], float]:
            return (lambda: -meter.mean_loss()) if self.scoring == "loss" else self._scorer(booster.backend, part)

        on_training = scorer(fitted, Meter(booster.backend, booster.loss, booster.sample))
        on_validation = tested and scorer(tested, booster.follow(tested.codes, tested.read.rows, tested.scores))
        return History(on_training, on_validation or None, patience, float(self.tol), callback, self._rounds_done())

    def _scorer(self, backend: Backend, part: Part) -> Callable[[], float]:
        """A scorer gets a stand-in that knows these rows' scores, so that no round walks the earlier trees again."""
        scorer, read, stand_in = get_scorer(self.scoring), part.read, copy(self)
        y = self._labels(read)
        X = np.empty((len(y), 0)) if isinstance(read.data.source, Stream) else select(read.data, read.kept, None)

        def known_scores(asked: Any, offset: Any) -> tuple[Backend, Array]:
            if asked is not X:
                raise ValueError("During a fit, scoring can predict only the X that it is given.")
            return backend, row_major(backend, part.scores)

        stand_in.__dict__.update(read.learned, _raw_scores=known_scores)
        weighting = {} if read.rows.weights is None else {"sample_weight": read.rows.weights}
        return lambda: float(scorer(stand_in, X, y, **weighting))

    def _history_attributes(self, history: History | None, done: int) -> dict[str, HostArray]:
        found = {"train_score_": history.training, "validation_score_": history.validation} if history else {}
        unknown = np.full(done, np.nan)
        return {name: np.r_[np.r_[vars(self).get(name, []), unknown][:done], new] for name, new in found.items() if new}
