"""Blending: a vote or a mean of different estimators, with learned weights, or under a final estimator."""

import math
from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import field
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Bunch, get_tags

from gputrees.data.class_limits import check_class_rows
from gputrees.data.inputs import Input, read_input
from gputrees.data.outputs import Outputs, read_labels, read_values
from gputrees.data.schema import NUMBER, Schema
from gputrees.data.targets import Weights, read_weights
from gputrees.estimators import forest
from gputrees.estimators.base import TreeEstimator, parameters
from gputrees.estimators.blending import checks, members
from gputrees.estimators.blending.docstrings import documented
from gputrees.estimators.blending.features import before_features, column_names, distinct_names, side_by_side
from gputrees.estimators.blending.fitting import combined
from gputrees.estimators.blending.folds import Fold, make_folds
from gputrees.estimators.blending.members import Asking, Rows, Running
from gputrees.estimators.blending.naming import DROP, Named, NamedMembers, check_names, is_dropped, with_names
from gputrees.estimators.blending.pools import HeldOut, Pool, fit_pool, linear_weights
from gputrees.estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from gputrees.estimators.members import in_fitted_order, select
from gputrees.estimators.outputs import attributes_of, likeliest_labels
from gputrees.estimators.parameters import Accepts
from gputrees.estimators.progress import rounds_with_progress
from gputrees.numerics.hashing import derive
from gputrees_backends.arrays import activate_holder, move_beside, to_host
from gputrees_backends.devices import choose_backend
from gputrees_backends.protocol import Array, Backend, HostArray

DEFAULT_NAMES = ("boosting", "forest", "extra_trees")
DEFAULT_FOLDS = 5


@parameters
class Blending(TransformerMixin, NamedMembers):  # type: ignore[misc]
    """What the regressor and the classifier share."""

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = checks.OWN_PARAMETERS
    _default_kinds: ClassVar[tuple[Any, ...]]
    estimators: Any = field(default=None, kw_only=False)
    method: str = "linear"
    weights: Any = None
    final_estimator: Any = None
    passthrough: bool = False
    cv: Any = DEFAULT_FOLDS

    def _named(self) -> Named:
        if self.estimators is None:
            return [(name, kind()) for name, kind in zip(DEFAULT_NAMES, self._default_kinds, strict=True)]
        return with_names(self.estimators)

    def _parts(self) -> list[Any]:
        return [own for own in (*dict(self._named()).values(), self.final_estimator) if hasattr(own, "fit")]

    def __sklearn_tags__(self) -> Any:
        tags, readers = super().__sklearn_tags__(), [member for _, member in self._named()]
        readers += [self.final_estimator] if self.passthrough else []
        taken = [get_tags(own).input_tags for own in readers if hasattr(own, "__sklearn_tags__")]
        tags.input_tags.allow_nan = all(own.allow_nan for own in taken)
        tags.input_tags.sparse = all(own.sparse for own in taken)
        return tags

    def _running(self) -> Running:
        return Running(self.device, self.n_jobs, verbose=False)

    def _read_outputs(self, y: Any, row_count: int, weights: Weights) -> Outputs:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the members, and learn how to combine them.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_samples, n_features)
            Whatever the members take. They get it in the same container, on the same device.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, for the members and for their combination. Rows of weight zero are dropped.
        groups : array-like of shape (n_samples,), default=None
            For a `cv` that keeps groups of rows together.

        Returns
        -------
        self
        """
        data, named, seed = self._check_fit_input(X), self._named(), self._seed()
        check_names(named, self.get_params(deep=False))
        checks.check_agreement(self, groups)
        backend, weights = choose_backend(self.device, self.n_jobs, X, 0), checks.given_weights(self.weights, named)
        rows = Rows(data, self._read_outputs(y, data.row_count, read_weights(sample_weight, data.row_count)))
        asking = Asking(rows.classes, self._running(), vars(self).get("voting") == "hard", checks.PREFIT.test(self.cv))
        templates, final = self._templates(named, rows, asking.prefit, seed), self._final_template(rows, seed)
        cv, learns = DEFAULT_FOLDS if self.cv is None else self.cv, self.method != "uniform"
        folds = make_folds(cv, data, rows.outputs, groups, seed) if learns and not asking.prefit else []
        with closing(rounds_with_progress(len(templates) * (len(folds) + 1), self.verbose)) as bar:
            next(bar)
            fitted = self._fit_members(templates, rows, asking, bar)
            held_out = self._held_out(backend, templates, fitted, rows, folds, asking, bar) if learns else None
        learned = attributes_of(rows.outputs) | {"_votes_": asking.votes, "_prefit_": asking.prefit}
        learned |= {"_members_": [fitted.get(name, DROP) for name, _ in named], "_names_": [name for name, _ in named]}
        if held_out is None:
            learned["_weights_"] = weights
        else:
            with backend.activate():
                learned |= self._learn(*held_out, list(fitted), final)
        # "auto" may have sent the members' work to a GPU.
        used = [own.device_ for own in fitted.values() if isinstance(own, TreeEstimator) and not asking.prefit]
        backend = choose_backend(max([backend.name, *used]), self.n_jobs, X, 0)
        self._commit(Schema(data.names, (NUMBER,) * data.column_count, all_numbers=True), backend, **learned)
        return self

    def _templates(self, named: Named, rows: Rows, prefit: bool, seed: int) -> dict[str, Any]:
        """A member's seed does not depend on which others are dropped."""
        templates = {}
        for place, (name, member) in enumerate(named):
            if not is_dropped(member):
                checks.check_member(name, member, rows.outputs, prefit)
                templates[name] = member if prefit else members.seeded(member, derive(seed, place))
        return templates

    def _final_template(self, rows: Rows, seed: int) -> Any:
        """None stands for a pool, which cannot read X's columns."""
        final = self._default_kinds[0]() if self.final_estimator is None and self.passthrough else self.final_estimator
        if final is None:
            return None
        checks.check_member("final_estimator", final, rows.outputs, prefit=False)
        return members.seeded(final, derive(seed, -2))

    def _fit_members(self, templates: dict[str, Any], rows: Rows, asking: Asking, bar: Iterator[int]) -> dict[str, Any]:
        if asking.prefit:
            return deepcopy(templates)  # their owner may fit them again
        calls = [(template, rows, asking.running) for template in templates.values()]
        return dict(zip(templates, members.run_all(members.fit_copy, calls, self.n_jobs, bar), strict=True))

    def _held_out(
        self,
        backend: Backend,
        templates: dict[str, Any],
        fitted: dict[str, Any],
        rows: Rows,
        folds: list[Fold],
        asking: Asking,
        bar: Iterator[int],
    ) -> tuple[HeldOut, Rows]:
        if asking.prefit:
            parts = [[asking.answer(member, rows.features())] for member in fitted.values()]
        else:
            each = map(members.with_categories_of, templates.values(), fitted.values())
            calls = [(template, rows, fold, asking) for template in each for fold in folds]
            done = members.run_all(members.held_out_answer, calls, self.n_jobs, bar)
            parts = [done[at : at + len(folds)] for at in range(0, len(done), len(folds))]
            rows = rows.take(np.concatenate([fold.held_out for fold in folds]))
        with backend.activate():
            answers = [backend.xp.concat(list(map(backend.receive, own))) for own in parts]
            for name, own in zip(fitted, answers, strict=True):
                if not backend.xp.all(backend.xp.isfinite(own)):
                    raise ValueError(f"{name!r} predicted NaN or infinity for a held-out row.")
        return HeldOut(backend, answers, rows.outputs), rows

    def _learn(self, held: HeldOut, rows: Rows, names: list[str], final: Any) -> dict[str, Any]:
        if self.method == "linear":
            return {"_weights_": linear_weights(held)}
        if final is None:
            return {"final_estimator_": fit_pool(held), "_passthrough_": False}
        table = side_by_side(held.answers, stacked=True)
        if self.passthrough:
            table = before_features(table, column_names(names, rows.classes, stacked=True), read_input(rows.features()))
        every_row = rows.outputs._replace(weights=rows.outputs.weights._replace(kept=None))
        seen = Rows(read_input(_for_final(final, table, bool(self.passthrough))), every_row)
        return {
            "final_estimator_": members.fit_copy(final, seen, self._running()),
            "_passthrough_": bool(self.passthrough),
        }

    def _learned(self, name: str) -> Any:
        self._require_fitted()
        if name not in vars(self):
            raise AttributeError(f"A stack has a final_estimator_, and no {name.lstrip('_')}.")
        return vars(self)[name]

    @property
    def named_estimators_(self) -> Any:
        return Bunch(**dict(zip(self._learned("_names_"), self._learned("_members_"), strict=True)))

    @property
    def estimators_(self) -> list[Any]:
        return [member for member in self._learned("_members_") if not is_dropped(member)]

    @property
    def weights_(self) -> HostArray:
        return np.asarray(self._learned("_weights_") / math.fsum(self._learned("_weights_")))

    def _is_stack(self) -> bool:
        return "final_estimator_" in vars(self)

    def _read(self, X: Any) -> Input:
        self._require_fitted()
        return in_fitted_order(read_input(X), self.schema_, type(self).__name__)

    def _answers(self, asked: list[Any], data: Input) -> list[Array]:
        state, X = vars(self), select(data, None, None)
        if data.row_count == 0:  # which most libraries refuse
            return [move_beside(np.empty((0, state.get("n_classes_", 1))), X)] * len(asked)
        asking = Asking(state.get("classes_"), self._running(), state["_votes_"], state["_prefit_"])
        return [asking.answer(member, X) for member in asked]

    def _column_names(self) -> list[str]:
        names = [name for name, member in self.named_estimators_.items() if not is_dropped(member)]
        is_one_each = vars(self)["_votes_"] and not self._is_stack()
        return column_names(names, None if is_one_each else vars(self).get("classes_"), self._is_stack())

    def _transformed(self, data: Input) -> Any:
        answers = self._answers(self.estimators_, data)
        with activate_holder(data.source):
            xp = array_namespace(*answers)
            if vars(self)["_votes_"] and not self._is_stack():
                return xp.stack([xp.argmax(own, axis=1) for own in answers], axis=1)
            table = side_by_side(answers, self._is_stack())
        return before_features(table, self._column_names(), data) if vars(self).get("_passthrough_") else table

    def transform(self, X: Any) -> Any:
        """Return the members' answers side by side, on X's device, as scikit-learn's voting and stacking do.

        A stack of two classes has only the second's columns, and with `passthrough` X's own follow, in X's container.
        Hard votes, unless stacked, are a column of class numbers for each member.
        """
        return self._transformed(self._read(X))

    def get_feature_names_out(self, input_features: Any = None) -> HostArray:
        """Return the names of the columns of `transform`."""
        added, count = self._column_names(), len(self.schema_.features)
        given = self.schema_.names if input_features is None else tuple(input_features)
        if given is not None and len(given) != count:
            raise ValueError(f"input_features should have length equal to the number of features, {count}.")
        if given is not None and hasattr(self, "feature_names_in_") and given != self.schema_.names:
            raise ValueError("input_features is not equal to feature_names_in_.")
        own = (given or [f"x{at}" for at in range(count)]) if vars(self).get("_passthrough_") else []
        return np.array(distinct_names(added, own), object)

    def _blend(self, X: Any) -> Array:
        """Return a table on X's device: one column of values, or one for each class."""
        data, state = self._read(X), vars(self)
        with activate_holder(X):
            if not self._is_stack():
                weights = state["_weights_"]
                answers = self._answers(list(compress(self.estimators_, weights)), data)
                return combined(answers, weights[weights > 0]) / math.fsum(weights)
            final, classes = state["final_estimator_"], state.get("classes_")
            if data.row_count == 0:
                return self._answers([final], data)[0]
            if isinstance(final, Pool):
                return final.answer(self._transformed(data))
            table = _for_final(final, self._transformed(data), state["_passthrough_"])
            return move_beside(Asking(classes, self._running()).answer(final, table), X)


def _for_final(final: Any, table: Any, has_features: bool) -> Any:
    """Every library takes a host array, and few take a GPU's. X itself stays where it is."""
    return table if has_features or isinstance(final, TreeEstimator) else to_host(table)


@documented
class BlendingRegressor(RegressorMixin, Blending):  # type: ignore[misc]
    """A mean of different regressors, with equal or learned weights, or a final regressor over their predictions.

    Parameters
    ----------
    {blending parameters}

    Attributes
    ----------
    {blending attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from gputrees import BlendingRegressor, DecisionTreeRegressor
    >>> blend = BlendingRegressor([LinearRegression(), DecisionTreeRegressor()], random_state=0)
    >>> blend.fit(*load_diabetes(return_X_y=True)).weights_.round(1)
    array([1., 0.])
    """

    _default_kinds: ClassVar[tuple[Any, ...]] = (
        GradientBoostingRegressor,
        forest.RandomForestRegressor,
        forest.ExtraTreesRegressor,
    )

    def _read_outputs(self, y: Any, row_count: int, weights: Weights) -> Outputs:
        return read_values(y, row_count, weights, False)

    def predict(self, X: Any) -> Array:
        """Return the predictions, of shape (n_samples,), on X's device."""
        return self._blend(X)[:, 0]


@documented
@parameters
class BlendingClassifier(ClassifierMixin, Blending):  # type: ignore[misc]
    """A vote of different classifiers, with equal or learned weights, or a final classifier over their predictions.

    Parameters
    ----------
    voting : {"soft", "hard"}
        Whether a member gives its probabilities, or all to the class that it predicts. One that has no
        `predict_proba` always votes.
    {blending parameters}

    Attributes
    ----------
    {classes_}
    {blending attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from gputrees import BlendingClassifier, RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> members = [("bayes", GaussianNB()), ("forest", RandomForestClassifier())]
    >>> BlendingClassifier(members, method="stacking").fit(X, y).predict(X[[0, 60, 120]])
    array([0, 1, 2])
    """

    _default_kinds: ClassVar[tuple[Any, ...]] = (
        GradientBoostingClassifier,
        forest.RandomForestClassifier,
        forest.ExtraTreesClassifier,
    )
    voting: str = "soft"

    def _read_outputs(self, y: Any, row_count: int, weights: Weights) -> Outputs:
        outputs = read_labels(y, row_count, weights, False, None, None, boosted=False)
        check_class_rows(outputs.sizes[0], len(outputs.targets), "blending")
        return outputs

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities, or shares of the vote, of shape (n_samples, n_classes), on X's device."""
        return self._blend(X)

    def predict(self, X: Any) -> Array:
        """Return the likeliest labels, of shape (n_samples,): on X's device if they are numbers."""
        with activate_holder(X):
            return likeliest_labels([self._blend(X)], [vars(self)["classes_"]], X)
