"""Random forests and extremely randomised trees."""

from dataclasses import field, fields, replace
from typing import Any, ClassVar

from gputrees.estimators.base import parameters
from gputrees.estimators.cart import CartClassifier, CartRegressor, TreeParameters
from gputrees.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputrees.estimators.docstrings import with_shared_sections
from gputrees.estimators.ensemble import Ensemble
from gputrees.estimators.parameters import ACCEPTED, Accepts, exactly
from gputrees.growth.direct.plan import Sampling
from gputrees.model.structure import paths_to
from gputrees.model.trees import starts_of
from gputrees_backends.arrays import to_host
from gputrees_backends.protocol import Array, HostArray

# A threshold can only fall on an edge. With 255 bins, the error of extra trees was up to 2% above that with exact ones.
RANDOM_SPLIT_BINS = 4095


@parameters
class Forest(TreeParameters, Ensemble):
    """What all four share."""

    splitter: ClassVar[str] = "best"
    _tree_class: ClassVar[Any]
    n_estimators: int = field(default=100, kw_only=False)
    max_bins: int | None = 255

    def _new_tree(self) -> Any:
        shared = {own.name: getattr(self, own.name) for own in fields(TreeParameters)}
        return self._tree_class(splitter=self.splitter, **shared)

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf in each tree, of shape (n_samples, n_estimators), on X's device."""
        return self._leaves(X).T

    def decision_path(self, X: Any) -> tuple[Any, HostArray]:
        """Return a SciPy CSR matrix with a one for each node that a row passes, and where each tree's nodes start."""
        leaves = to_host(self._leaves(X))
        return paths_to(self.trees_, leaves), starts_of(self.trees_.node_counts)


@parameters
class ForestRegressor(CartRegressor, Forest):
    _own_parameters: ClassVar[dict[str, list[Accepts]]] = DecisionTreeRegressor._own_parameters
    _tree_class: ClassVar[Any] = DecisionTreeRegressor
    criterion: str = "squared_error"
    max_features: float | str | None = 1.0


@parameters
class ForestClassifier(CartClassifier, Forest):
    _own_parameters: ClassVar[dict[str, list[Accepts]]] = DecisionTreeClassifier._own_parameters | {
        "class_weight": [*ACCEPTED["class_weight"], exactly("balanced_subsample")]
    }
    _tree_class: ClassVar[Any] = DecisionTreeClassifier
    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None

    def _balances_each_bag(self) -> bool:
        return self.class_weight == "balanced_subsample" and bool(self.bootstrap or self.max_samples)

    def _class_weight(self) -> Any:
        return None if self._balances_each_bag() else self.class_weight

    def _sampling(self, row_count: int, feature_count: int) -> Sampling:
        return replace(super()._sampling(row_count, feature_count), balanced=self._balances_each_bag())


@with_shared_sections
class RandomForestRegressor(ForestRegressor):
    """The mean of regression trees grown on bootstrap samples, on a CPU or a GPU.

    Parameters
    ----------
    {criterion for values}
    {ensemble parameters}
    {tree parameters}

    Attributes
    ----------
    {ensemble attributes}
    {oob_prediction_}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputrees import RandomForestRegressor
    >>> RandomForestRegressor(oob_score=True).fit(*load_diabetes(return_X_y=True)).oob_score_ > 0.35
    True
    """


@with_shared_sections
class RandomForestClassifier(ForestClassifier):
    """The mean of classification trees grown on bootstrap samples and random features, on a CPU or a GPU.

    Parameters
    ----------
    {criterion for classes}
    {class_weight}
    {ensemble parameters}
    {tree parameters}

    Attributes
    ----------
    {classes_}
    {ensemble attributes}
    {oob_decision_function_}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputrees import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RandomForestClassifier().fit(X, y).predict(X[[0, 60, 120]])
    array([0, 1, 2])
    """


@with_shared_sections
@parameters
class ExtraTreesRegressor(ForestRegressor):
    """The mean of regression trees in which each feature offers one random split, on a CPU or a GPU.

    Parameters
    ----------
    {criterion for values}
    {ensemble parameters}
    {tree parameters}

    Attributes
    ----------
    {ensemble attributes}
    {oob_prediction_}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gputrees import ExtraTreesRegressor
    >>> len(ExtraTreesRegressor(20).fit(*load_diabetes(return_X_y=True)).estimators_)
    20
    """

    splitter: ClassVar[str] = "random"
    bootstrap: bool = False
    max_bins: int | None = RANDOM_SPLIT_BINS


@with_shared_sections
@parameters
class ExtraTreesClassifier(ForestClassifier):
    """The mean of classification trees in which each feature offers one random split, on a CPU or a GPU.

    Parameters
    ----------
    {criterion for classes}
    {class_weight}
    {ensemble parameters}
    {tree parameters}

    Attributes
    ----------
    {classes_}
    {ensemble attributes}
    {oob_decision_function_}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputrees import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> ExtraTreesClassifier().fit(X, y).score(X, y)
    1.0
    """

    splitter: ClassVar[str] = "random"
    bootstrap: bool = False
    max_bins: int | None = RANDOM_SPLIT_BINS
