"""Gradient-boosted trees for regression and classification."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from gputrees.data.inputs import Input
from gputrees.data.outputs import Outputs, read_labels, read_values
from gputrees.data.targets import read_weights
from gputrees.estimators.base import labels_beside, parameters
from gputrees.estimators.boosting.estimator import OR_AUTO, GradientBoosting
from gputrees.estimators.boosting.fitted import Given, Read
from gputrees.estimators.boosting.history import Progress
from gputrees.estimators.boosting.rows import Labelled
from gputrees.estimators.docstrings import with_shared_sections
from gputrees.estimators.parameters import Accepts, any_of
from gputrees.losses import residuals
from gputrees.losses.base import Loss
from gputrees.losses.custom import custom
from gputrees.losses.deviances import check_support, exponentiate, tweedie
from gputrees.losses.log_loss import exponential, link_for, log_loss
from gputrees_backends.arrays import move_beside
from gputrees_backends.protocol import Array, Backend

OWN_LOSS = Accepts("a function of (y, raw scores)", callable)
REGRESSION_LOSSES = ("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie")
SCALAR_LEAF_OPTIONS = ("l1_regularization", "min_split_gain", "min_child_weight", "max_delta_step")


def labelled(data: Input, outputs: Outputs, learned: dict[str, Any]) -> Read:
    rows = Labelled(np.ascontiguousarray(outputs.targets.T), outputs.weights.values, None, None)
    return Read(data, outputs.weights.kept, rows, learned)


class Supervised(GradientBoosting):
    @with_shared_sections
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
        callback: Callable[[Progress], object] | None = None,
    ) -> Self:
        """Fit the trees.

        Parameters
        ----------
        {boosting fit}
        offset, offset_val : array-like of shape (n_samples,) or (n_samples, n_raw_scores), default=None
            Added to the raw scores, such as the logarithm of an exposure. Give it when predicting too.

        Returns
        -------
        self
        """
        return self._fit(
            Given(X, y, sample_weight, offset), Given(X_val, y_val, sample_weight_val, offset_val), callback
        )


@with_shared_sections
@parameters
class GradientBoostingRegressor(RegressorMixin, MultiOutputMixin, Supervised):  # type: ignore[misc]
    """Gradient-boosted regression trees, on a CPU or a GPU.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"} or callable
        The loss to minimise. A function takes y and the raw scores, as arrays on the fit's device, and returns
        (gradient, hessian) or (gradient, hessian, loss).
    quantile : float, list of float or None
        What "quantile" predicts; None is `alpha`. A list gives a column for each, and they never cross.
    alpha : float
        The share of the residuals that "huber" squares.
    power : float
        Of "tweedie", from 1 (Poisson) to 2 (gamma).
    vector_leaves : bool or "auto"
        Whether several targets share each tree. That needs "squared_error", with no constraint, L1 penalty, least
        gain, least hessian or cap on the step; "auto" shares whenever it can.
    {boosting parameters}

    Attributes
    ----------
    {n_outputs_}
    {boosting attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputrees import GradientBoostingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9]).fit(X, y).predict(X[:3]).shape
    (3, 2)
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = OR_AUTO | {"loss": [*any_of(*REGRESSION_LOSSES), OWN_LOSS]}
    loss: str | Callable[..., Any] = "squared_error"
    quantile: Any = None
    alpha: float = 0.9
    power: float = 1.5
    vector_leaves: bool | str = "auto"

    def _power(self) -> float | None:
        return (
            None if callable(self.loss) else {"poisson": 1.0, "gamma": 2.0, "tweedie": float(self.power)}.get(self.loss)
        )

    def _read(self, data: Input, given: Given, known: dict[str, Any] | None) -> Read:
        outputs = read_values(given.y, data.row_count, read_weights(given.sample_weight, data.row_count), True)
        count, levels = len(outputs.sizes), ()
        if known is not None and known["n_outputs_"] != count:
            raise ValueError(f"y has {count} columns, but the trees are for {known['n_outputs_']}.")
        if self.loss == "quantile":
            levels = tuple(np.ravel(self.alpha if self.quantile is None else self.quantile).tolist())
        elif self.quantile is not None:
            raise ValueError(f"quantile={self.quantile!r} needs loss='quantile'; got loss={self.loss!r}.")
        if count > 1 and len(levels) > 1:
            raise ValueError("Several quantiles need a y of one column.")
        if power := self._power():
            check_support(outputs.targets, power, str(self.loss))
        return labelled(data, outputs, {"n_outputs_": count, "_levels_": levels, "_exponentiates_": bool(power)})

    def _score_count(self, learned: dict[str, Any]) -> int:
        return int(max(learned["n_outputs_"], len(learned["_levels_"])))

    def _loss(self, read: Read) -> Loss:
        targets, weights, offsets, *_ = read.rows
        if callable(self.loss):
            return custom(self.loss, len(targets))
        if power := self._power():
            return tweedie(targets, weights, power)
        targets = targets if offsets is None else targets - offsets[: len(targets)]
        if self.loss == "quantile":
            return residuals.quantile(targets, weights, read.learned["_levels_"])
        if self.loss == "huber":
            return residuals.huber(targets, weights, float(self.alpha))
        return (residuals.squared_error if self.loss == "squared_error" else residuals.absolute_error)(targets, weights)

    def _has_vector_leaves(self, loss: Loss) -> bool:
        obstacles = [name for name in SCALAR_LEAF_OPTIONS if getattr(self, name)]
        obstacles += [name for name in ("monotonic_cst", "interaction_cst") if getattr(self, name) is not None]
        obstacles += [f"loss={self.loss!r}"] * (self.loss != "squared_error")
        if obstacles and self.vector_leaves not in ("auto", False):
            raise ValueError(f"vector_leaves=True does not work with {' or '.join(obstacles)}.")
        return bool(self.vector_leaves) and not obstacles and len(loss.start) > 1

    def _predictions(self, backend: Backend, scores: Array, X: Any) -> Array:
        xp, levels = backend.xp, vars(self)["_levels_"]
        with backend.activate():
            if vars(self)["_exponentiates_"]:
                backend.each(exponentiate, scores.shape[1], scores, scores.shape[0], cost=5)
            if len(levels) > 1:  # sorting never raises the sum of their losses
                scores = xp.take(xp.sort(scores, axis=0), backend.receive(np.argsort(np.argsort(levels))), axis=0)
        return move_beside(scores[0, :] if scores.shape[0] == 1 else scores.T, X)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return the predictions on X's device: (n_samples,), or with a column for each target or quantile."""
        return self._predictions(*self._raw_scores(X, offset), X)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the predictions after each round."""
        return (self._predictions(*stage, X) for stage in self._staged_raw_scores(X, offset))


@with_shared_sections
@parameters
class GradientBoostingClassifier(ClassifierMixin, Supervised):  # type: ignore[misc]
    """Gradient-boosted classification trees, on a CPU or a GPU.

    Parameters
    ----------
    loss : {"log_loss", "exponential"} or callable
        The loss to minimise. Two classes take one tree a round; more take one each, and cannot use "exponential". A
        function takes the class numbers and the raw scores, and returns what a regressor's does.
    class_weight : dict, "balanced" or None
        Multiplies the rows' weights. "balanced" makes the classes' totals equal.
    {boosting parameters}

    Attributes
    ----------
    {classes_}
    {boosting attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputrees import GradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> GradientBoostingClassifier().fit(X, y).predict(X[[0, 60, 120]])
    array([0, 1, 2])
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = OR_AUTO | {
        "loss": [*any_of("log_loss", "exponential"), OWN_LOSS]
    }
    loss: str | Callable[..., Any] = "log_loss"
    class_weight: Any = None

    def _read(self, data: Input, given: Given, known: dict[str, Any] | None) -> Read:
        weights = read_weights(given.sample_weight, data.row_count)
        outputs = read_labels(
            given.y, data.row_count, weights, False, self.class_weight, (known and [known["classes_"]]) or None
        )
        assert outputs.classes is not None
        classes = outputs.classes[0]
        learned = {"classes_": classes, "n_classes_": len(classes), "_halves_odds_": self.loss == "exponential"}
        return labelled(data, outputs, learned)

    def _score_count(self, learned: dict[str, Any]) -> int:
        return 1 if learned["n_classes_"] == 2 else int(learned["n_classes_"])

    def _loss(self, read: Read) -> Loss:
        if callable(self.loss):
            return custom(self.loss, self._score_count(read.learned))
        return (log_loss if self.loss == "log_loss" else exponential)(
            read.rows.targets[0], read.rows.weights, read.learned["n_classes_"]
        )

    def _labels(self, read: Read) -> Any:
        return read.learned["classes_"][read.rows.targets[0].astype(np.intp)]

    def _decisions(self, backend: Backend, scores: Array, X: Any) -> Array:
        return move_beside(scores[0, :] if len(self.classes_) == 2 else scores.T, X)

    def _probabilities(self, backend: Backend, scores: Array, X: Any) -> Array:
        row_count, classes = scores.shape[1], len(self.classes_)
        with backend.activate():
            scores = 2.0 * scores if vars(self)["_halves_odds_"] else scores
            shares = backend.xp.empty((row_count, classes), dtype=backend.xp.float64, device=backend.device)
            backend.each(link_for(classes), row_count, scores, shares, classes, cost=5 * classes)
        return move_beside(shares, X)

    def _likeliest(self, backend: Backend, scores: Array, X: Any) -> Array:
        xp = backend.xp
        with backend.activate():
            best = xp.astype(scores[0, :] > 0, xp.int64) if len(self.classes_) == 2 else xp.argmax(scores, axis=0)
            return labels_beside(self.classes_, best, X)

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Return raw scores on X's device: (n_samples,) for two classes, else (n_samples, n_classes)."""
        return self._decisions(*self._raw_scores(X, offset), X)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Return probabilities, of shape (n_samples, n_classes), on X's device."""
        return self._probabilities(*self._raw_scores(X, offset), X)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return the likeliest labels, of shape (n_samples,): on X's device if they are numbers."""
        return self._likeliest(*self._raw_scores(X, offset), X)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the raw scores after each round."""
        return (self._decisions(*stage, X) for stage in self._staged_raw_scores(X, offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the probabilities after each round."""
        return (self._probabilities(*stage, X) for stage in self._staged_raw_scores(X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the likeliest labels after each round."""
        return (self._likeliest(*stage, X) for stage in self._staged_raw_scores(X, offset))
