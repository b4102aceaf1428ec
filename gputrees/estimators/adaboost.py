"""AdaBoost, over our own trees on any device or over any other estimator."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import field, replace
from itertools import accumulate
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from gputrees.data.binning import bin_table
from gputrees.data.inputs import read_input
from gputrees.data.outputs import Outputs, read_labels, read_values
from gputrees.data.schema import NUMBER, Schema
from gputrees.data.streams import learn_table
from gputrees.data.targets import read_weights
from gputrees.estimators.base import TreeEstimator, derived, labels_beside, log_shares, parameters
from gputrees.estimators.boosting.adaptive import (
    SHAPES,
    AnyEstimator,
    Members,
    OwnTrees,
    Rule,
    boost_adaptively,
)
from gputrees.estimators.boundary import score_of
from gputrees.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputrees.estimators.docstrings import with_shared_sections
from gputrees.estimators.footprint import plan_trees
from gputrees.estimators.members import OnDemand, answers_of, in_fitted_order, select, takes_weights, tree_of
from gputrees.estimators.outputs import attributes_of
from gputrees.estimators.parameters import FLAG, Accepts, any_of, check_parameters, exactly
from gputrees.estimators.progress import rounds_with_progress
from gputrees.explain.shap import SumOfTrees, sum_of
from gputrees.growth.direct.plan import Sampling
from gputrees.losses.log_loss import softmax_probabilities
from gputrees.model.prediction import raw_scores, row_major, staged_scores
from gputrees.model.predictor import Predictor, prepare
from gputrees.model.trees import Trees, join
from gputrees.model.votes import likeliest_only
from gputrees.numerics.sums import whole_units
from gputrees_backends.arrays import move_beside
from gputrees_backends.devices import choose_backend, host_backend
from gputrees_backends.protocol import Array, Backend, HostArray

RESAMPLE = {"resample": [FLAG, exactly("auto")]}
MOST_EXACT_ROWS = 10_000  # of the default trees; on more, bins save sorting
MEDIAN_CELLS = 1 << 22  # that are sorted at a time


class Fitted(TreeEstimator):
    estimator_weights_: HostArray
    classes_: HostArray


@parameters
class AdaBoost(Fitted):
    """What the regressor and the classifier share."""

    _tree_class: ClassVar[Any]
    _depth: ClassVar[int]
    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = 50
    learning_rate: float = 1.0
    resample: bool | str = "auto"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        taken = get_tags(self._template()).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = taken.allow_nan, taken.sparse
        return tags

    def _template(self, row_count: int = 0) -> Any:
        max_bins = 255 if row_count > MOST_EXACT_ROWS else None
        return self._tree_class(max_depth=self._depth, max_bins=max_bins) if self.estimator is None else self.estimator

    def _read_outputs(self, y: Any, row_count: int, sample_weight: Any) -> tuple[Outputs, Rule]:
        raise NotImplementedError

    def _resamples(self, template: Any, weights: HostArray | None) -> bool:
        weighs = takes_weights(template)
        if not self.resample and not weighs:
            raise ValueError(f"{type(template).__name__} takes no sample_weight, so it needs resample=True.")
        if self.resample != "auto":
            return bool(self.resample)
        too_uneven = weights is not None and Sampling(len(weights), 1, True).suited_to(weights).evenly
        return not weighs or (is_regressor(self) and not too_uneven)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members. X is whatever frame or array `estimator` takes; y has one column."""
        data, seed = self._check_fit_input(X), self._seed()
        template = self._template(data.row_count)
        if is_classifier(template) if is_regressor(self) else is_regressor(template):
            raise ValueError(f"{type(self).__name__} cannot boost a {type(template).__name__}.")
        outputs, rule = self._read_outputs(y, data.row_count, sample_weight)
        resample = self._resamples(template, outputs.weights.values)
        own_trees = type(template) is self._tree_class and getattr(template, "class_weight", None) is None
        work = data.row_count * data.column_count * int(self.n_estimators)
        backend = choose_backend(self.device, self.n_jobs, X, work) if own_trees else host_backend(self.n_jobs)
        members: Members
        with backend.activate(), closing(rounds_with_progress(int(self.n_estimators), self.verbose)) as rounds:
            if own_trees:
                check_parameters(template.get_params(deep=False), template._own_parameters)
                schema, table = learn_table(data, outputs.weights.kept, template.categorical_features)
                plan = replace(template._plan(table.row_count, schema, outputs), seed=seed)
                plan_trees(backend, table, schema, template.max_bins)
                binned = bin_table(backend, table, schema.category_counts, template.max_bins and int(template.max_bins))
                members = OwnTrees(backend, binned, template._task(outputs), plan, resample)
            else:
                schema = Schema(data.names, (NUMBER,) * data.column_count, all_numbers=True)
                members = AnyEstimator(template, data, outputs, resample, seed)
            says, errors = boost_adaptively(backend, members, outputs, rule, rounds)
        if says == [0.0] and is_classifier(self):
            raise ValueError(
                f"The first member is no better than chance (error {errors[0]:.3g}). Use a stronger estimator."
            )
        unused = (0, self.n_estimators - len(says))
        learned: dict[str, Any] = {"trees_": join(members.fitted)} if own_trees else {"_members_": members.fitted}
        learned |= {
            "estimator_weights_": np.pad(says, unused),
            "estimator_errors_": np.pad(errors, unused, constant_values=1),
        }
        self._commit(schema, backend, estimator_=clone(template), **learned, **attributes_of(outputs))
        return self

    @property
    def estimators_(self) -> Sequence[Any]:
        self._require_fitted()
        members: list[Any] | None = vars(self).get("_members_")
        return members or OnDemand(len(self.trees_), lambda at: tree_of(self, clone(vars(self)["estimator_"]), at))

    def _says(self) -> HostArray:
        """Return the members' weights. A lone member has one, whatever its error."""
        count = len(self.estimators_)
        return self.estimator_weights_[:count] if count > 1 else np.ones(1)

    def _tree_weights(self) -> HostArray | None:
        return self._says()

    def importances(self, kind: str = "impurity") -> HostArray:
        """Return how much the model relies on each feature. In "impurity", each member counts by its weight."""
        if kind == "impurity" and "_members_" in vars(self):
            each = [member.feature_importances_ for member in self.estimators_]
            return np.asarray(np.average(each, axis=0, weights=self._says()))
        return super().importances(kind)

    def _members_answers(self, X: Any) -> Iterator[HostArray]:
        X = select(in_fitted_order(read_input(X), self.schema_, type(self).__name__), None, None)
        return (answers_of(member, X, vars(self).get("classes_")) for member in self.estimators_)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        raise NotImplementedError

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy, or R squared, after each member."""
        return (score_of(self, predicted, y, sample_weight) for predicted in self.staged_predict(X))


def _voting(trees: Trees, says: HostArray, category_counts: HostArray, n_jobs: int | None) -> Predictor:
    return prepare(likeliest_only(trees, says), category_counts, n_jobs)


def _margins_as_sum(trees: Trees, says: HostArray, category_counts: HostArray, classes: int) -> SumOfTrees:
    others = max(classes - 1, 1)
    start, factor = np.full(classes, -1 / others), classes / others / says.sum()
    if classes != 2:
        return sum_of(likeliest_only(trees, says), category_counts, start, factor, False)
    both = sum_of(likeliest_only(trees, says), category_counts, start, 2 * factor, False)
    return both._replace(start=2 * start[1:], trees_of=lambda _: both.trees_of(1))


@with_shared_sections
class AdaBoostClassifier(ClassifierMixin, AdaBoost):  # type: ignore[misc]
    """SAMME: a weighted vote of classifiers, each fitted with more weight on the rows that the last one missed.

    Parameters
    ----------
    estimator : classifier or None
        What is copied for each member. None is a stump. gputrees' trees run on `device`.
    {adaboost parameters}

    Attributes
    ----------
    {classes_}
    {adaboost attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputrees import AdaBoostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> AdaBoostClassifier().fit(X, y).predict(X[[0, 60, 120]])
    array([0, 1, 2])
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = RESAMPLE
    _tree_class: ClassVar[Any] = DecisionTreeClassifier
    _depth: ClassVar[int] = 1

    def _read_outputs(self, y: Any, row_count: int, sample_weight: Any) -> tuple[Outputs, Rule]:
        outputs = read_labels(y, row_count, read_weights(sample_weight, row_count), False, None, None)
        return outputs, Rule(outputs.sizes[0], None, float(self.learning_rate))

    def _margins(self, X: Any, staged: bool) -> Iterator[tuple[Backend, Array]]:
        """Yield (classes, rows) tables: 1 for a class that every member chose, and together summing to zero."""
        says, count = self._says(), len(self.classes_)
        stages: Any
        if "_members_" in vars(self):
            backend, classes = host_backend(self.n_jobs), np.arange(count)[:, None]
            stages = accumulate(say * (own == classes) for say, own in zip(says, self._members_answers(X), strict=True))
        else:
            backend, table = self._read_for_prediction(X, len(says) * self.trees_.depth)
            predictor = derived(self.trees_, _voting, says, self.schema_.category_counts, self.n_jobs)
            stages = staged_scores(backend, predictor, np.zeros(count), table, 1 if staged else len(says))
        totals = np.cumsum(says).tolist()
        for votes, total in zip(stages, totals if staged or "_members_" in vars(self) else totals[-1:], strict=True):
            if staged or total == totals[-1]:
                with backend.activate():
                    margins = (votes * (count / total) - 1.0) / max(count - 1, 1)
                yield backend, margins

    def _sum_of_trees(self) -> SumOfTrees:
        if "_members_" in vars(self):
            return super()._sum_of_trees()
        return derived(self.trees_, _margins_as_sum, self._says(), self.schema_.category_counts, len(self.classes_))

    def _last_margins(self, X: Any) -> tuple[Backend, Array]:
        return list(self._margins(X, staged=False))[-1]

    def _decisions(self, backend: Backend, margins: Array, X: Any) -> Array:
        with backend.activate():
            return move_beside(margins[1, :] - margins[0, :] if len(self.classes_) == 2 else margins.T, X)

    def _probabilities(self, backend: Backend, margins: Array, X: Any) -> Array:
        count, row_count = margins.shape
        with backend.activate():
            shares = backend.xp.empty((row_count, count), dtype=backend.xp.float64, device=backend.device)
            scores = row_major(backend, margins / max(count - 1, 1))
            backend.each(softmax_probabilities, row_count, scores, shares, count, cost=5 * count)
        return move_beside(shares, X)

    def _likeliest(self, backend: Backend, margins: Array, X: Any) -> Array:
        with backend.activate():
            return labels_beside(self.classes_, backend.xp.argmax(margins, axis=0), X)

    def decision_function(self, X: Any) -> Array:
        """Return the vote's margins on X's device: (n_samples,) for two classes, else (n_samples, n_classes)."""
        return self._decisions(*self._last_margins(X), X)

    def predict_proba(self, X: Any) -> Array:
        """Return the softmax of the margins, of shape (n_samples, n_classes), on X's device."""
        return self._probabilities(*self._last_margins(X), X)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of `predict_proba`."""
        return log_shares(self, X)

    def predict(self, X: Any) -> Array:
        """Return the labels that win the vote, of shape (n_samples,): on X's device if they are numbers."""
        return self._likeliest(*self._last_margins(X), X)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield the margins after each member."""
        return (self._decisions(*stage, X) for stage in self._margins(X, staged=True))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield the probabilities after each member."""
        return (self._probabilities(*stage, X) for stage in self._margins(X, staged=True))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the labels after each member."""
        return (self._likeliest(*stage, X) for stage in self._margins(X, staged=True))


@with_shared_sections
@parameters
class AdaBoostRegressor(RegressorMixin, AdaBoost):  # type: ignore[misc]
    """AdaBoost.R2: the weighted median of regressors, each drawn more from the rows that the last one missed.

    Parameters
    ----------
    estimator : regressor or None
        What is copied for each member. None is a tree of depth 3. gputrees' trees run on `device`.
    loss : {"linear", "square", "exponential"}
        How a row's error, as a share of the largest, counts.
    {adaboost parameters}

    Attributes
    ----------
    {adaboost attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputrees import AdaBoostRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> AdaBoostRegressor().fit(X, y).score(X, y) > 0.5
    True
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = RESAMPLE | {"loss": any_of(*SHAPES)}
    _tree_class: ClassVar[Any] = DecisionTreeRegressor
    _depth: ClassVar[int] = 3
    loss: str = "linear"

    def _read_outputs(self, y: Any, row_count: int, sample_weight: Any) -> tuple[Outputs, Rule]:
        outputs = read_values(y, row_count, read_weights(sample_weight, row_count), False)
        return outputs, Rule(1, SHAPES[self.loss], float(self.learning_rate))

    def _answers(self, X: Any) -> tuple[Backend, Array]:
        """Return each member's predictions, as (members, rows)."""
        count = len(self.estimators_)
        if "_members_" in vars(self):
            return host_backend(self.n_jobs), np.array(list(self._members_answers(X)))
        backend, table = self._read_for_prediction(X, count * self.trees_.depth)
        with backend.activate():
            return backend, raw_scores(backend, self._predictor(), np.zeros(count), table)

    def _median(self, backend: Backend, answers: Array, count: int, X: Any) -> Array:
        """Of the first `count` members."""
        xp, units, height = backend.xp, whole_units(self._says()[:count], 60), max(1, MEDIAN_CELLS // count)
        with backend.activate():
            medians, weights = xp.empty_like(answers[0, :]), backend.receive(units)
            for start in range(0, medians.shape[0], height):
                stop = min(start + height, medians.shape[0])
                block = row_major(backend, answers[:count, start:stop].T)
                order = xp.argsort(block, axis=1, stable=False)
                below = xp.cumulative_sum(xp.reshape(xp.take(weights, xp.reshape(order, (-1,))), order.shape), axis=1)
                middle = xp.count_nonzero(below < (int(units.sum()) + 1) // 2, axis=1, keepdims=True)
                medians[start:stop] = xp.take_along_axis(block, xp.take_along_axis(order, middle, axis=1), axis=1)[:, 0]
        return move_beside(medians, X)

    def predict(self, X: Any) -> Array:
        """Return the predictions, of shape (n_samples,), on X's device."""
        return self._median(*self._answers(X), len(self.estimators_), X)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the predictions after each member."""
        answers = self._answers(X)
        return (self._median(*answers, count + 1, X) for count in range(len(self.estimators_)))
