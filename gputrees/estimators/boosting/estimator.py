"""The fit that the boosted regressor, classifier and ranker share."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import compress
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer

from gputrees.data.binning import bin_held_rows
from gputrees.data.schema import Schema
from gputrees.data.streams import learn_table, read_table
from gputrees.data.tables import Table
from gputrees.estimators.base import parameters
from gputrees.estimators.boosting import defaults
from gputrees.estimators.boosting.fitted import Given, Part, Read
from gputrees.estimators.boosting.history import History, Progress
from gputrees.estimators.boosting.learners import Recipe
from gputrees.estimators.boosting.rounds import Booster, best_start
from gputrees.estimators.boosting.rows import Labelled
from gputrees.estimators.boosting.validation import Validated
from gputrees.estimators.constraints import read_constraints
from gputrees.estimators.footprint import plan_boosting
from gputrees.estimators.parameters import ACCEPTED, Accepts, exactly, resolve_settings
from gputrees.estimators.progress import rounds_with_progress
from gputrees.growth.stored.fixed_point import Limits
from gputrees.losses.base import Loss
from gputrees.losses.custom import CustomLoss
from gputrees.losses.totals import Meter
from gputrees.model.trees import join
from gputrees_backends.devices import choose_backend
from gputrees_backends.protocol import Backend, HostArray

AUTOMATIC = (*defaults.PLAIN, "min_samples_leaf")
OR_AUTO = {name: [*ACCEPTED[name], exactly("auto")] for name in AUTOMATIC}
TYPICAL_ROUNDS = 1000


@parameters
class GradientBoosting(Validated):
    _own_parameters: ClassVar[dict[str, list[Accepts]]] = OR_AUTO
    n_estimators: int | str = "auto"
    learning_rate: float | str = "auto"
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float | str = "auto"
    min_child_weight: float = 0.0
    min_weight_fraction_leaf: float = 0.0
    min_split_gain: float = 0.0
    l1_regularization: float = 0.0
    l2_regularization: float | str = "auto"
    max_delta_step: float | None = None
    subsample: float | str = "auto"
    max_features: float | str | None = "auto"
    colsample_bytree: float = 1.0
    num_parallel_tree: int = 1
    monotonic_cst: Any = None
    interaction_cst: Any = None
    max_bins: int | None = 255
    categorical_features: Any = "from_dtype"
    init: str | None = None
    warm_start: bool = False

    def _loss(self, read: Read) -> Loss:
        raise NotImplementedError

    def _has_vector_leaves(self, loss: Loss) -> bool:
        return False

    def _fit(self, training: Given, validation: Given, callback: Callable[[Progress], object] | None) -> Self:
        data, done = self._check_fit_input(training.X), self._rounds_done()
        self._check_rounds(training, validation)
        read = self._read_all(data, training, dict(vars(self)) if done else None)
        if done:
            schema, table = self.schema_, read_table(self.schema_, data, type(self).__name__, read.kept)
        else:
            schema, table = learn_table(data, read.kept, self.categorical_features)
        read = read.shared_as(table)
        chosen = self._chosen(read, table, validation.X is not None)
        recipe = self._recipe(chosen, read, schema, table)
        work = data.row_count * data.column_count * min(chosen.n_estimators, TYPICAL_ROUNDS)
        backend = choose_backend(self.device, self.n_jobs, training.X, work)
        if table.share is not None:
            self._check_spread(read, recipe, callback)
        max_bins, holds_out = (
            self.max_bins and int(self.max_bins),
            validation.X is None and (chosen.patience or chosen.is_tuned),
        )
        lean = plan_boosting(backend, table, schema, max_bins, len(recipe.loss.start), holds_out, recipe.vector_leaves)
        with backend.activate():
            start = self._start(backend, read.rows, recipe)
            recipe = self._calibrated(backend, read.rows, start, recipe, chosen)
            scores = self._first_scores(backend, read.rows, table, start)
            binned = bin_held_rows(backend, table, schema.category_counts, max_bins, lean)
            del table  # a frame's converted columns are no longer needed
            fitted, tested = Part(read, binned.bins.by_column, scores), None
            searched: dict[str, HostArray] = {}
            if validation.X is not None:
                tested = self._validation_part(backend, validation, schema, read, start)
            elif chosen.patience:
                fitted, tested = self._hold_out(backend, binned, fitted, recipe.seed)
                binned = replace(binned, bins=binned.bins._replace(by_column=fitted.codes))
            elif chosen.is_tuned:
                with closing(rounds_with_progress(chosen.n_estimators, self.verbose, "Choosing rounds")) as rounds:
                    chosen.n_estimators, searched = defaults.choose_rounds(
                        backend, binned, read.rows, is_classifier(self), start, recipe, rounds
                    )
            booster = Booster(backend, binned, fitted.read.rows, fitted.scores, recipe)
            history = self._history(booster, fitted, tested, chosen.patience, callback) if tested or callback else None
            if history and tested and self.scoring != "loss" and not isinstance(recipe.loss, CustomLoss):
                meter = Meter(backend, recipe.loss, tested.read.rows.sample(backend, tested.scores))
                history.tie_breaker = lambda: -meter.mean_loss()
            learned = self._boost(booster, history, chosen, recipe)
        self._commit(schema, backend, start_scores_=start, **read.learned, **learned, **searched)
        return self

    def _check_rounds(self, training: Given, validation: Given) -> None:
        done = self._rounds_done()
        if done and (self.n_estimators == "auto" or int(self.n_estimators) < done):
            raise ValueError(f"With warm_start, n_estimators={self.n_estimators!r} must be at least the {done} so far.")
        if self.scoring != "loss":
            get_scorer(self.scoring)  # refuses an unknown name
        if validation.X is None and any(part is not None for part in validation):
            raise ValueError("The validation rows need their X_val.")
        for name in ("y", "offset", "qid") if validation.X is not None else ():
            if (getattr(training, name) is None) != (getattr(validation, name) is None):
                raise ValueError(f"With X_val, {name}_val must be given exactly when {name} is.")
        if (
            self.scoring != "loss"
            and self.n_estimators == self.early_stopping == "auto"
            and validation.X is None
            and self.n_iter_no_change is None
        ):
            raise ValueError("scoring needs rows to score: set early_stopping=True, or give X_val and y_val.")

    def _check_spread(self, read: Read, recipe: Recipe, callback: object) -> None:
        obstacles = {
            "Ranking": read.rows.queries is not None,
            "A scoring other than 'loss'": self.scoring != "loss",
            "A callback": callback is not None,
            "Unless vector_leaves=False, a y of several columns": recipe.vector_leaves,
        }
        for what in compress(obstacles, obstacles.values()):
            raise ValueError(f"{what} is not supported on Dask.")

    def _chosen(self, read: Read, table: Table, has_validation: bool) -> Any:
        """Return the parameters with no "auto" left, whether the rounds are still to be found, and the patience."""
        finds_rounds = self.n_estimators == "auto" and self.early_stopping is not False
        is_tuned = finds_rounds and table.row_count >= defaults.LEAST_SEARCHED_ROWS
        size = defaults.Size(table.row_count, table.column_count, self._score_count(read.learned))
        automatic = defaults.tuned(size, is_classifier(self)) if is_tuned else defaults.plain(size)
        if self.max_leaf_nodes is not None:
            automatic["max_depth"] = None
        automatic |= self.parameters_ if self._rounds_done() else {}
        given = self.get_params(deep=False)
        given |= {name: automatic[name] for name in AUTOMATIC if given[name] == "auto"}
        asked = self.n_iter_no_change is not None or (finds_rounds and has_validation)
        stops = asked if self.early_stopping == "auto" else self.early_stopping
        patience = self.n_iter_no_change or (defaults.LEAST_PATIENCE if is_tuned else 10)
        return SimpleNamespace(**given, is_tuned=is_tuned, patience=patience if stops else None)

    def _recipe(self, chosen: Any, read: Read, schema: Schema, table: Table) -> Recipe:
        loss, done = self._loss(read), self._rounds_done()
        if read.rows.offsets is not None and not loss.levels:
            loss = replace(loss, start_is_a_guess=True)
        constraints = read_constraints(self.monotonic_cst, self.interaction_cst, schema)
        if constraints.directions.any() and is_classifier(self) and len(loss.start) > 1:
            raise ValueError("monotonic_cst needs two classes: with more, no one score orders a probability.")
        penalties = self.l1_regularization, chosen.l2_regularization, self.min_split_gain, self.min_child_weight
        recipe = Recipe(
            loss,
            resolve_settings(chosen, table.row_count, table.column_count, constraints),
            Limits(*map(float, (*penalties, self.min_weight_fraction_leaf, self.max_delta_step or np.inf))),
            float(chosen.learning_rate),
            int(self.num_parallel_tree),
            self._has_vector_leaves(loss),
            self._seed_ if done else self._seed(),
        )
        shape = recipe.trees_per_round, recipe.vector_leaves, len(loss.start)
        if done and shape != (self.n_trees_per_iteration_, len(self.trees_.votes) > 0, len(self.start_scores_)):
            raise ValueError("With warm_start, the outputs and the trees in a round must be as they were before.")
        if done and any(vars(self)[name] != value for name, value in read.learned.items() if name.startswith("_")):
            raise ValueError("With warm_start, loss must predict the same kind of thing as it did before.")
        return recipe

    def _calibrated(self, backend: Backend, rows: Labelled, start: HostArray, recipe: Recipe, chosen: Any) -> Recipe:
        """Put the limits that the user left to us in the units of the loss and of the weights."""
        loss = recipe.loss
        if isinstance(loss, CustomLoss):
            meter = Meter(backend, loss, rows.sample(backend, rows.scores(backend, start)))
            loss = replace(loss, typical_hessian=meter.mean_hessian() or 1.0)
        if self.l2_regularization == "auto" and not self._rounds_done():
            chosen.l2_regularization *= loss.typical_hessian * defaults.light(rows.weights)
        return recipe._replace(loss=loss, limits=recipe.limits._replace(l2=float(chosen.l2_regularization)))

    def _start(self, backend: Backend, rows: Labelled, recipe: Recipe) -> HostArray:
        if self._rounds_done():
            return np.array(self.start_scores_)
        return np.zeros(len(recipe.loss.start)) if self.init == "zero" else best_start(backend, rows, recipe)

    def _boost(self, booster: Booster, history: History | None, chosen: Any, recipe: Recipe) -> dict[str, Any]:
        """Return the fitted attributes that come from the rounds."""
        done = self._rounds_done()
        with closing(rounds_with_progress(chosen.n_estimators - done, self.verbose)) as rounds:
            for at in rounds:
                booster.add_round(done + at)
                if history and history.stops_after_round():
                    break
        kept, per_round = history.rounds_to_keep if history else int(chosen.n_estimators), recipe.trees_per_round
        trees = join(([self.trees_] if done else []) + ([booster.learner.trees()] if kept > done else []))
        return self._history_attributes(history, done) | {
            "trees_": trees if len(trees) == kept * per_round else trees.part(0, kept * per_round),
            "n_estimators_": kept,
            "n_trees_per_iteration_": per_round,
            "parameters_": {name: getattr(chosen, name) for name in AUTOMATIC} | {"n_estimators": kept},
            "_seed_": recipe.seed,
        }
