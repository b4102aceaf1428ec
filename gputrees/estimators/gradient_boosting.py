"""Gradient-boosted trees for regression and classification."""

from contextlib import closing
from typing import Any, ClassVar, Self

from sklearn.base import ClassifierMixin, RegressorMixin

from gputrees.data.binning import bin_table
from gputrees.data.inputs import Input
from gputrees.data.schema import learn_schema
from gputrees.data.targets import Weights, read_classes, read_numbers, read_weights
from gputrees.estimators.base import TreeEstimator, labels_beside, parameters
from gputrees.estimators.boosting_rounds import Recipe, boost
from gputrees.estimators.docstrings import with_shared_sections
from gputrees.estimators.parameters import ACCEPTED, Accepts, any_of, resolve_settings
from gputrees.estimators.progress import rounds_with_progress
from gputrees.losses.base import Loss
from gputrees.losses.log_loss import link_for, log_loss_for
from gputrees.losses.squared_error import SQUARED_ERROR
from gputrees.model.prediction import raw_scores
from gputrees_backends.arrays import move_beside
from gputrees_backends.devices import choose_backend
from gputrees_backends.protocol import Array, Backend, HostArray

LEAF_ROWS = [*ACCEPTED["min_samples_leaf"], *any_of("auto")]


@parameters
class GradientBoosting(TreeEstimator):
    """What the regressor and the classifier share."""

    loss: str
    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int | None = 6
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float | str = "auto"
    l2_regularization: float = 0.0
    subsample: float = 1.0
    max_features: float | str | None = None
    max_bins: int | None = 255
    categorical_features: Any = "from_dtype"

    def _read_targets(self, y: Any, data: Input, weights: Weights) -> tuple[HostArray, Loss, dict[str, Any]]:
        """Return the targets as floats, their loss, and any attributes learned from them."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the trees.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)
            A pandas, Polars or Arrow frame, or a NumPy or CuPy array. Text and missing values need no preparation.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Rows of weight zero are dropped.

        Returns
        -------
        self
        """
        data = self._check_fit_input(X)
        round_count = int(self.n_estimators)
        backend = choose_backend(self.device, self.n_jobs, X, data.row_count * data.column_count * round_count)
        weights = read_weights(sample_weight, data.row_count)
        targets, loss, learned = self._read_targets(y, data, weights)
        schema, table = learn_schema(data, weights.kept, self.categorical_features)
        settings = resolve_settings(self, table.row_count, table.column_count)
        recipe = Recipe(loss, settings, float(self.learning_rate), float(self.l2_regularization), self._seed())
        with backend.activate(), closing(rounds_with_progress(round_count, self.verbose)) as rounds:
            binned = bin_table(backend, table, schema.category_counts, self.max_bins and int(self.max_bins))
            del table  # a frame's converted columns are no longer needed
            start, trees = boost(backend, binned, targets, weights.values, recipe, rounds)
        learned |= {"n_estimators_": round_count, "n_trees_per_iteration_": len(start)}
        self._commit(schema, backend, trees_=trees, start_scores_=start, **learned)
        return self

    def _raw_scores(self, X: Any) -> tuple[Backend, Array]:
        self._require_fitted()
        backend, table = self._read_for_prediction(X, len(self.trees_) * self.trees_.depth)
        with backend.activate():
            return backend, raw_scores(backend, self._predictor(), self.start_scores_, table)


@with_shared_sections
@parameters
class GradientBoostingRegressor(RegressorMixin, GradientBoosting):  # type: ignore[misc]
    """Gradient-boosted regression trees, on a CPU or a GPU.

    Parameters
    ----------
    loss : {"squared_error"}
        The loss to minimise.
    {boosting parameters}

    Attributes
    ----------
    {boosting attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputrees import GradientBoostingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> GradientBoostingRegressor().fit(X, y).predict(X[:3]).shape
    (3,)
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {
        "loss": any_of("squared_error"),
        "min_samples_leaf": LEAF_ROWS,
    }
    loss: str = "squared_error"

    def _read_targets(self, y: Any, data: Input, weights: Weights) -> tuple[HostArray, Loss, dict[str, Any]]:
        return read_numbers(y, data.row_count, weights.kept), SQUARED_ERROR, {}

    def predict(self, X: Any) -> Array:
        """Return the predictions, of shape (n_samples,), on X's device."""
        return move_beside(self._raw_scores(X)[1][0, :], X)


@with_shared_sections
@parameters
class GradientBoostingClassifier(ClassifierMixin, GradientBoosting):  # type: ignore[misc]
    """Gradient-boosted classification trees, on a CPU or a GPU.

    Parameters
    ----------
    loss : {"log_loss"}
        The loss to minimise. Two classes take one tree a round; more take one each.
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

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {"loss": any_of("log_loss"), "min_samples_leaf": LEAF_ROWS}
    loss: str = "log_loss"

    def _read_targets(self, y: Any, data: Input, weights: Weights) -> tuple[HostArray, Loss, dict[str, Any]]:
        classes, numbers = read_classes(y, data.row_count, weights.kept)
        return numbers, log_loss_for(len(classes)), {"classes_": classes, "n_classes_": len(classes)}

    def decision_function(self, X: Any) -> Array:
        """Return raw scores on X's device: (n_samples,) log odds for two classes, else (n_samples, n_classes)."""
        _, scores = self._raw_scores(X)
        return move_beside(scores[0, :] if len(self.classes_) == 2 else scores.T, X)

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities, of shape (n_samples, n_classes), on X's device."""
        backend, scores = self._raw_scores(X)
        row_count, classes = scores.shape[1], len(self.classes_)
        with backend.activate():
            shares = backend.xp.empty((row_count, classes), dtype=backend.xp.float64, device=backend.device)
            backend.each(link_for(classes), row_count, scores, shares, classes, cost=5 * classes)
        return move_beside(shares, X)

    def predict(self, X: Any) -> Array:
        """Return the likeliest labels, of shape (n_samples,): on X's device if they are numbers."""
        backend, scores = self._raw_scores(X)
        xp = backend.xp
        with backend.activate():
            best = xp.astype(scores[0, :] > 0, xp.int64) if len(self.classes_) == 2 else xp.argmax(scores, axis=0)
            return labels_beside(self.classes_, best, X)
