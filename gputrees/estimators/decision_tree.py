"""Single CART trees."""

from typing import Any, ClassVar

from sklearn.base import clone
from sklearn.utils import Bunch

from gputrees.estimators.base import derived, parameters
from gputrees.estimators.cart import CLASS_CRITERIA, VALUE_CRITERIA, Cart, CartClassifier, CartRegressor, TreeParameters
from gputrees.estimators.docstrings import with_shared_sections
from gputrees.estimators.parameters import Accepts, any_of
from gputrees.model.complexity import pruning_path
from gputrees.model.structure import TreeView, level_starts, paths_to
from gputrees_backends.arrays import to_host
from gputrees_backends.protocol import Array


@parameters
class DecisionTree(TreeParameters, Cart):
    """What the regressor and the classifier share."""

    splitter: str = "best"

    @property
    def tree_(self) -> TreeView:
        self._require_fitted()
        return derived(self.trees_, TreeView, len(self.schema_.features), self._sizes())

    def get_depth(self) -> int:
        """Return the most splits from the root to a leaf."""
        self._require_fitted()
        return len(level_starts(self.trees_)) - 2

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._require_fitted()
        return (len(self.trees_.feature) + 1) // 2

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf, of shape (n_samples,), on X's device."""
        return self._leaves(X)[0, :]

    def decision_path(self, X: Any) -> Any:
        """Return a SciPy CSR matrix, of shape (n_samples, n_nodes), with a one for each node that a row passes."""
        leaves = to_host(self._leaves(X))
        return paths_to(self.trees_, leaves)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the values of `ccp_alpha` at which the tree changes, as `ccp_alphas`, and its `impurities` there."""
        alphas, impurities = pruning_path(clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).trees_)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


@with_shared_sections
@parameters
class DecisionTreeRegressor(CartRegressor, DecisionTree):
    """A regression tree with exact splits, on a CPU or a GPU.

    Parameters
    ----------
    {criterion for values}
    {splitter}
    {tree parameters}

    Attributes
    ----------
    {tree_}
    {n_outputs_}
    {attributes}

    Examples
    --------
    >>> from gputrees import DecisionTreeRegressor
    >>> DecisionTreeRegressor().fit([[0], [1], [2]], [5.0, 5.0, 8.0]).predict([[1.4], [1.6]])
    array([5., 8.])
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {"criterion": any_of(*VALUE_CRITERIA)}
    criterion: str = "squared_error"


@with_shared_sections
@parameters
class DecisionTreeClassifier(CartClassifier, DecisionTree):
    """A classification tree with exact splits, on a CPU or a GPU.

    Parameters
    ----------
    {criterion for classes}
    {splitter}
    {class_weight}
    {tree parameters}

    Attributes
    ----------
    {tree_}
    {classes_}
    {n_outputs_}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputrees import DecisionTreeClassifier
    >>> DecisionTreeClassifier(max_depth=2).fit(*load_iris(return_X_y=True)).get_n_leaves()
    3
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {"criterion": any_of(*CLASS_CRITERIA)}
    # scikit-learn's ensembles draw a member's rows by weighting them, and expect a column for every class.
    _lists_all_classes: ClassVar[bool] = True
    criterion: str = "gini"
    class_weight: Any = None
