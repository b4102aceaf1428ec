"""What single trees, forests and bagged trees share: they grow alike, and predict the mean of their trees."""

from contextlib import closing
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from gputrees.data.binning import BinnedTable, bin_table
from gputrees.data.class_limits import check_class_rows
from gputrees.data.inputs import Input, read_input
from gputrees.data.outputs import Outputs, read_labels, read_values
from gputrees.data.schema import Schema
from gputrees.data.shares import Peers, gathered
from gputrees.data.streams import learn_table
from gputrees.data.tables import Table
from gputrees.data.targets import Weights, read_weights
from gputrees.estimators.base import TreeEstimator, derived, log_shares, parameters
from gputrees.estimators.constraints import read_constraints
from gputrees.estimators.footprint import plan_trees
from gputrees.estimators.members import select
from gputrees.estimators.outputs import attributes_of, likeliest_labels, listed_if_several, split_by_output
from gputrees.estimators.parameters import resolve_settings
from gputrees.estimators.progress import rounds_with_progress
from gputrees.explain.shap import SumOfTrees, sum_of
from gputrees.growth.direct import job
from gputrees.growth.direct.plan import Plan, Sampling, Task, batch_size
from gputrees.growth.direct.search import DirectSearch
from gputrees.model.prediction import leaves_reached, raw_scores
from gputrees.model.trees import Nursery, Trees, join
from gputrees_backends.arrays import activate_holder, move_beside
from gputrees_backends.devices import choose_backend
from gputrees_backends.protocol import Array, Backend, HostArray

CLASS_CRITERIA = {"gini": job.GINI, "entropy": job.ENTROPY, "log_loss": job.ENTROPY}
VALUE_CRITERIA = {"squared_error": job.SQUARED_ERROR, "poisson": job.POISSON, "absolute_error": job.ABSOLUTE_ERROR}
TYPICAL_DEPTH = 16
MOST_SHARES = 1 << 24  # that `predict` holds at a time


@parameters
class TreeParameters:
    """Those that shape one tree."""

    criterion: str
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    max_bins: int | None = None
    categorical_features: Any = "from_dtype"


class Fit(NamedTuple):
    """A fit that is under way."""

    backend: Backend
    table: BinnedTable
    outputs: Outputs
    task: Task
    plan: Plan
    schema: Schema
    peers: Peers | None  # among whom the trees are shared out


class Cart(MultiOutputMixin, TreeEstimator):  # type: ignore[misc]
    """The hooks' defaults grow one tree on every row."""

    def _tree_weights(self) -> HostArray | None:
        return np.ones(len(self.trees_))

    def _template(self) -> Any:
        """Return what holds the `TreeParameters`, `splitter` and `class_weight`."""
        return self

    def _takes_outputs(self) -> bool:
        return True

    def _trees_wanted(self) -> range:
        return range(1)

    def _sampling(self, row_count: int, feature_count: int) -> Sampling:
        return Sampling(row_count, feature_count)

    def _read_outputs(self, y: Any, row_count: int, weights: Weights) -> Outputs:
        raise NotImplementedError

    def _read_table(self, data: Input, kept: HostArray | None) -> tuple[Schema, Table]:
        return learn_table(data, kept, self._template().categorical_features)

    def _learned(self, fit: Fit, grown: list[Trees], row_count: int) -> dict[str, Any]:
        """Return the fitted attributes that come from the trees."""
        return {"trees_": join(grown), "max_features_": fit.plan.settings.features_drawn}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)
            A pandas, Polars or Arrow frame, or a NumPy or CuPy array. Text and missing values need no preparation.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights; with a bootstrap, the rows' chances of being drawn. Rows of weight zero are dropped.

        Returns
        -------
        self
        """
        data, wanted, max_bins = self._check_fit_input(X), self._trees_wanted(), self._template().max_bins
        work = data.row_count * data.column_count * len(wanted) * TYPICAL_DEPTH
        backend = choose_backend(self.device, self.n_jobs, X, work)
        outputs = self._read_outputs(y, data.row_count, read_weights(sample_weight, data.row_count))
        schema, table = self._read_table(data, outputs.weights.kept)
        task, plan = self._task(outputs), self._plan(table.row_count, schema, outputs)
        plan_trees(backend, table, schema, max_bins)
        with backend.activate():
            binned = bin_table(backend, table, schema.category_counts, max_bins and int(max_bins))
            fit = Fit(backend, binned, outputs, task, plan, schema, table.share.peers if table.share else None)
            del table  # a frame's converted columns are no longer needed
            learned = self._learned(
                fit, gathered(fit.peers, self._grow(fit, _own_part(wanted, fit.peers))), data.row_count
            )
        self._commit(schema, backend, **learned, **attributes_of(outputs))
        return self

    def _task(self, outputs: Outputs) -> Task:
        criterion, targets = (CLASS_CRITERIA | VALUE_CRITERIA)[self._template().criterion], outputs.targets
        if criterion == job.POISSON and (targets.min() < 0 or not targets.any(axis=0).all()):
            raise ValueError('criterion="poisson" needs a y with no negative value and with a positive sum.')
        return Task(criterion, targets, sum(outputs.sizes), outputs.weights.values)

    def _plan(self, row_count: int, schema: Schema, outputs: Outputs) -> Plan:
        tree, sampling = self._template(), self._sampling(row_count, len(schema.features))
        sampling = sampling.suited_to(outputs.weights.values)
        constraints = read_constraints(tree.monotonic_cst, None, schema)
        if constraints.directions.any() and (len(outputs.sizes) > 1 or outputs.sizes[0] > 2):
            raise ValueError("monotonic_cst needs a y of one column and, for a classifier, of two classes.")
        limits = map(float, (tree.min_weight_fraction_leaf, tree.min_impurity_decrease, tree.ccp_alpha))
        settings = resolve_settings(tree, row_count, sampling.features, constraints)
        return Plan(settings, sampling, tree.splitter == "random", self._seed(), *limits)

    def _grow(self, fit: Fit, wanted: range) -> list[Trees]:
        if not wanted:
            return []
        size = batch_size(fit.backend, fit.task, len(wanted))
        search, nursery = DirectSearch(fit.backend, fit.table, fit.task, fit.plan, size), Nursery(len(wanted))
        with closing(rounds_with_progress(len(wanted), self.verbose)) as done:
            for at in done:
                if at % size == 0:
                    search.grow_into(nursery, wanted[at], min(size, len(wanted) - at))
        return [nursery.trees()]

    def _sizes(self) -> list[int]:
        raise NotImplementedError

    def _sum_of_trees(self) -> SumOfTrees:
        if "trees_" not in vars(self):
            return super()._sum_of_trees()
        trees, sizes = self.trees_, self._sizes()
        model = derived(trees, sum_of, self.schema_.category_counts, np.zeros(sum(sizes)), 1 / len(trees), False)
        return model._replace(mirrored=sizes == [2])

    def _mean_prediction(self, X: Any) -> Array:
        """Return a (rows, slots) array on X's device."""
        self._require_fitted()
        trees = self.trees_
        backend, table = self._read_for_prediction(X, len(trees) * min(trees.depth, TYPICAL_DEPTH))
        with backend.activate():
            totals = raw_scores(backend, self._predictor(), np.zeros(sum(self._sizes())), table).T
            totals /= len(trees)
        return move_beside(totals, X)

    def _leaves(self, X: Any) -> Array:
        """Return a (trees, rows) array on X's device."""
        self._require_fitted()
        backend, table = self._read_for_prediction(X, len(self.trees_) * min(self.trees_.depth, TYPICAL_DEPTH))
        with backend.activate():
            return move_beside(leaves_reached(backend, self._predictor(), table), X)


def _own_part(trees: range, peers: Peers | None) -> range:
    return (
        trees
        if peers is None
        else trees[len(trees) * peers.rank // peers.count : len(trees) * (peers.rank + 1) // peers.count]
    )


class CartRegressor(RegressorMixin, Cart):  # type: ignore[misc]
    n_outputs_: int

    def _read_outputs(self, y: Any, row_count: int, weights: Weights) -> Outputs:
        return read_values(y, row_count, weights, self._takes_outputs())

    def _sizes(self) -> list[int]:
        return [1] * self.n_outputs_

    def predict(self, X: Any) -> Array:
        """Return the predictions, of shape (n_samples,) or (n_samples, n_outputs), on X's device."""
        values = self._mean_prediction(X)
        return values if self.n_outputs_ > 1 else values[:, 0]


class CartClassifier(ClassifierMixin, Cart):  # type: ignore[misc]
    _lists_all_classes: ClassVar[bool] = False
    n_outputs_: int
    classes_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _has_output_axis(self, outputs: int) -> bool:
        return True

    def _class_weight(self) -> Any:
        return self._template().class_weight

    def _read_outputs(self, y: Any, row_count: int, weights: Weights) -> Outputs:
        known = self._classes() if self._trees_wanted().start else None
        return read_labels(
            y,
            row_count,
            weights,
            self._takes_outputs(),
            self._class_weight(),
            known,
            self._lists_all_classes,
            boosted=False,
        )

    def _plan(self, row_count: int, schema: Schema, outputs: Outputs) -> Plan:
        plan, criterion = super()._plan(row_count, schema, outputs), self._template().criterion
        # Otherwise a row costs the same, however many classes there are.
        if criterion != "gini":
            check_class_rows(max(outputs.sizes), row_count, f"criterion={criterion!r}")
        if plan.sampling.balanced or (outputs.weights.values is not None and plan.sampling.weighs_draws):
            check_class_rows(max(outputs.sizes), row_count, "weighted trees")
        if getattr(self, "oob_score", False):
            check_class_rows(max(outputs.sizes), row_count, "oob_score")
        return plan

    def _classes(self) -> list[HostArray]:
        return list(self.classes_) if self.n_outputs_ > 1 else [self.classes_]

    def _sizes(self) -> list[int]:
        return list(map(len, self._classes()))

    def _shares(self, X: Any) -> list[Array]:
        return split_by_output(self._mean_prediction(X), self._sizes())

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities, of shape (n_samples, n_classes), on X's device; for several outputs, a list."""
        return listed_if_several(self._shares(X))

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of `predict_proba`."""
        return log_shares(self, X)

    def predict(self, X: Any) -> Array:
        """Return the likeliest labels, (n_samples,) or (n_samples, n_outputs): on X's device if they are numbers."""
        self._require_fitted()
        data, height = read_input(X), max(1, MOST_SHARES // sum(self._sizes()))
        with activate_holder(X):
            if data.row_count <= height:
                return likeliest_labels(self._shares(X), self._classes(), X)
            runs = np.split(np.arange(data.row_count), range(height, data.row_count, height))
            parts = [self.predict(select(data, rows, None)) for rows in runs]
            return array_namespace(*parts).concat(parts)
