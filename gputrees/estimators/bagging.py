"""Bagging of any estimator. Our own single trees are grown in batches, as a forest's are."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from gputrees.data.inputs import Input, read_input
from gputrees.data.outputs import Outputs
from gputrees.data.schema import NUMBER, Schema
from gputrees.data.targets import read_weights
from gputrees.estimators.base import parameters
from gputrees.estimators.cart import CartClassifier, CartRegressor
from gputrees.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputrees.estimators.docstrings import with_shared_sections
from gputrees.estimators.ensemble import Ensemble, Stage
from gputrees.estimators.members import OnDemand, fit_member, in_fitted_order, member_prediction, select
from gputrees.estimators.outputs import attributes_of
from gputrees.estimators.parameters import SHARE, Accepts, check_parameters, count_or_share, integer_from
from gputrees.growth.direct.bags import subset_feature
from gputrees.growth.direct.plan import Sampling
from gputrees.model.checks import require
from gputrees.model.trees import LEAF
from gputrees.numerics.hashing import derive
from gputrees_backends.arrays import activate_holder, move_beside, to_host
from gputrees_backends.devices import choose_backend
from gputrees_backends.protocol import Array, HostArray


def _features_of(stage: Stage, member: int, feature_count: int) -> HostArray | None:
    """Return the columns that a member sees, or None for all."""
    count, repeats = stage.sampling.features, stage.sampling.replace_features
    if count == feature_count and not repeats:
        return None
    return np.sort([subset_feature(derive(stage.seed, member), at, feature_count, repeats) for at in range(count)])


@parameters
class Bagging(Ensemble):
    """What the regressor and the classifier share."""

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {"max_features": [integer_from(1), SHARE]}
    _tree_class: ClassVar[Any]
    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False)
    max_features: float = 1.0
    bootstrap_features: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        taken = get_tags(self._template()).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = taken.allow_nan, taken.sparse
        tags.target_tags.multi_output = self._takes_outputs()
        return tags

    def _template(self) -> Any:
        return self._tree_class() if self.estimator is None else self.estimator

    def _is_batched(self) -> bool:
        """A tree's class weights apply within its own sample, which a batch does not do."""
        return type(self._template()) is self._tree_class and getattr(self._template(), "class_weight", None) is None

    def _takes_outputs(self) -> bool:
        return self._is_batched() or (
            is_regressor(self._tree_class()) and get_tags(self._template()).target_tags.multi_output
        )

    def _new_tree(self) -> Any:
        return clone(self._template())

    def _check_fit_input(self, X: Any) -> Input:
        data, template = super()._check_fit_input(X), self._template()
        if is_classifier(template) if is_regressor(self) else is_regressor(template):
            raise ValueError(f"{type(self).__name__} cannot bag a {type(template).__name__}.")
        if self._is_batched():
            check_parameters(template.get_params(deep=False), template._own_parameters)
        if self._kept_stages() and self._is_batched() != ("trees_" in vars(self)):
            raise ValueError("With warm_start, estimator must be of the kind that it was before.")
        return data

    def _sampling(self, row_count: int, feature_count: int) -> Sampling:
        features, repeats = count_or_share(self.max_features, feature_count), bool(self.bootstrap_features)
        if features > feature_count:
            raise ValueError(f"max_features={features} is more than the {feature_count} columns of X.")
        return replace(super()._sampling(row_count, feature_count), features=features, replace_features=repeats)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members. X is whatever frame or array `estimator` takes; the rest is as for a forest."""
        return super().fit(X, y, sample_weight) if self._is_batched() else self._fit_one_by_one(X, y, sample_weight)

    def _fit_one_by_one(self, X: Any, y: Any, sample_weight: Any) -> Self:
        data = self._check_fit_input(X)
        outputs = self._read_outputs(y, data.row_count, read_weights(sample_weight, data.row_count))
        schema = Schema(data.names, (NUMBER,) * data.column_count, all_numbers=True)
        if self._kept_stages():
            schema, data = self.schema_, self._in_fitted_order(data)
        stages = self._with_stage(outputs, self._sampling(len(outputs.targets), data.column_count), self._seed())
        stage, (kept, weights) = stages[-1], outputs.weights
        # Labels, not their numbers, so that a member's class_weight means what it says.
        targets = outputs.targets if outputs.classes is None else outputs.classes[0][outputs.targets.astype(np.intp)]
        targets = targets if len(outputs.sizes) > 1 else targets[:, 0]

        def job(member: int) -> Any:
            features, rows = (
                _features_of(stage, member, data.column_count),
                (stage.counts(member), None if self.bootstrap else weights),
            )
            return delayed(fit_member)(self.estimator, derive(stage.seed, member), data, kept, features, targets, *rows)

        fits = map(job, stage.members)
        members = [*(self.estimators_ if len(stages) > 1 else ()), *Parallel(self.n_jobs)(fits)]
        learned = {"_members_": members, "_stages_": stages, "estimator_": self._new_tree()} | attributes_of(outputs)
        if self.oob_score:
            predictions = self._out_of_bag(members, stages, data, outputs)
            learned |= self._out_of_bag_attributes(predictions, outputs, data.row_count)
        self._commit(schema, choose_backend("auto", 1, X, 0), **learned)
        return self

    def _out_of_bag(self, members: list[Any], stages: list[Stage], data: Input, outputs: Outputs) -> HostArray:
        totals, counts = np.zeros((len(outputs.targets), sum(outputs.sizes))), np.zeros((len(outputs.targets), 1))
        kept, classes = outputs.weights.kept, outputs.classes[0] if outputs.classes else None
        for stage in stages:
            for member in stage.members:
                if len(rows := np.flatnonzero(stage.counts(member) == 0)):
                    part = select(
                        data, rows if kept is None else kept[rows], _features_of(stage, member, data.column_count)
                    )
                    with activate_holder(part):
                        totals[rows] += to_host(member_prediction(members[member], part, classes))
                    counts[rows] += 1
        with np.errstate(invalid="ignore"):
            return totals / counts

    def _in_fitted_order(self, data: Input) -> Input:
        return in_fitted_order(data, self.schema_, type(self).__name__)

    def _mean_prediction(self, X: Any) -> Array:
        if "_members_" not in vars(self):
            return super()._mean_prediction(X)
        data, classes = self._in_fitted_order(read_input(X)), vars(self).get("classes_")
        if data.row_count == 0:
            return move_beside(np.empty((0, sum(self._sizes()))), X)
        with activate_holder(X):
            parts = (select(data, None, self._features(member)) for member in range(len(self.estimators_)))
            pairs = zip(self.estimators_, parts, strict=True)
            return sum(member_prediction(*pair, classes) for pair in pairs) / len(self.estimators_)

    def _features(self, member: int) -> HostArray | None:
        return _features_of(self._stage_of(member), member, len(self.schema_.features))

    def _member(self, member: int) -> Any:
        """A tree takes only its own columns, as any other member does."""
        tree, features = super()._member(member), self._features(member)
        if features is not None:
            split_on = tree.trees_.feature
            # Not checked on loading, where drawing every member's columns again could take far longer than the rest.
            require(
                np.isin(split_on, [LEAF, *features]).all(), "A loaded tree splits on a column that it did not draw."
            )
            renumbered = np.where(split_on == LEAF, LEAF, np.searchsorted(features, split_on)).astype(split_on.dtype)
            tree.trees_, tree.n_features_in_ = replace(tree.trees_, feature=renumbered), len(features)
            tree.schema_ = Schema(None, tuple(self.schema_.features[at] for at in features), self.schema_.all_numbers)
            vars(tree).pop("feature_names_in_", None)
        return tree

    @property
    def estimators_(self) -> Sequence[Any]:
        return vars(self).get("_members_") or super().estimators_

    @property
    def estimators_features_(self) -> Sequence[HostArray]:
        def features(member: int) -> HostArray:
            own = self._features(member)
            return np.arange(len(self.schema_.features)) if own is None else own

        return OnDemand(len(self.estimators_), features)


@with_shared_sections
class BaggingRegressor(CartRegressor, Bagging):
    """The mean of regressors fitted on samples of the rows and columns.

    Parameters
    ----------
    {bagging parameters}

    Attributes
    ----------
    {ensemble attributes}
    {estimators_features_}
    {oob_prediction_}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from gputrees import BaggingRegressor
    >>> BaggingRegressor(Ridge(), max_features=4).fit(*load_diabetes(return_X_y=True)).estimators_[0].coef_.shape
    (4,)
    """

    _tree_class: ClassVar[Any] = DecisionTreeRegressor


@with_shared_sections
class BaggingClassifier(CartClassifier, Bagging):
    """The mean probabilities, or else the votes, of classifiers fitted on samples of the rows and columns.

    Parameters
    ----------
    {bagging parameters}

    Attributes
    ----------
    {classes_}
    {ensemble attributes}
    {estimators_features_}
    {oob_decision_function_}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from gputrees import BaggingClassifier
    >>> BaggingClassifier(KNeighborsClassifier(), oob_score=True).fit(*load_iris(return_X_y=True)).oob_score_ > 0.9
    True
    """

    _tree_class: ClassVar[Any] = DecisionTreeClassifier

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._is_batched()
        return tags

    def _class_weight(self) -> Any:
        return None
