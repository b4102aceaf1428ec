"""ID3 and C4.5: single trees whose splits have a child for each category."""

from typing import Any, ClassVar, Self

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import ClassifierMixin

from gputrees.data.binning import bin_table
from gputrees.data.declared import declared_levels, with_declared_levels
from gputrees.data.outputs import read_labels
from gputrees.data.streams import learn_table
from gputrees.data.targets import read_weights
from gputrees.estimators.base import TreeEstimator, derived, labels_beside, log_shares, parameters
from gputrees.estimators.cart import TYPICAL_DEPTH
from gputrees.estimators.docstrings import with_shared_sections
from gputrees.estimators.outputs import attributes_of
from gputrees.estimators.parameters import FLAG, NOT_NEGATIVE, Accepts, integer_from, number
from gputrees.explain.shap import SumOfTrees
from gputrees.explain.shap_many_way import sum_of_one
from gputrees.growth.many_way.cases import SLIGHT
from gputrees.growth.many_way.growing import finish, grow, range_ends
from gputrees.growth.many_way.levels import Levels
from gputrees.growth.many_way.pruning import PessimisticPruner, collapse, prune_by_entropy
from gputrees.growth.many_way.scoring import Rules
from gputrees.model.importances import KINDS, split_importances
from gputrees.model.many_way import ManyWayTree, class_shares, lay_out
from gputrees.numerics.sums import stable_sum
from gputrees_backends.arrays import activate_holder, move_beside
from gputrees_backends.devices import choose_backend
from gputrees_backends.protocol import Array, HostArray

LEAST_RELATIVE_MEAN = 1000  # whole weights with a lower mean are counts of copies
MOST_SKEW = 4  # so that a few heavy rows leave the typical one a quarter of a case


def _in_cases(weights: HostArray | None, row_count: int) -> tuple[HostArray | None, float]:
    """Return the weights as numbers of cases, and their sum."""
    if weights is None:
        return None, float(row_count)
    if (weights != np.floor(weights)).any() or stable_sum(weights) >= LEAST_RELATIVE_MEAN * row_count:
        weights = weights / min(stable_sum(weights) / row_count, MOST_SKEW * np.median(weights))
    return weights, stable_sum(weights)


@parameters
class ManyWay(ClassifierMixin, TreeEstimator):  # type: ignore[misc]
    """What the two share."""

    _shares_missing: ClassVar[bool]
    max_depth: int | None = None
    categorical_features: Any = "from_dtype"

    def _grow(self, levels: Levels, class_count: int) -> dict[str, Any]:
        """Return the fitted attributes."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the tree.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)
            The levels that a pandas Categorical or a Polars Enum declares count, in their order, even with no rows.
        y : array-like of shape (n_samples,)
            The classes. Ties go to the first that y declares, or else to the first in sorted order.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers with a mean below 1000 count copies of a row. Others are scaled to a mean of about one.

        Returns
        -------
        self
        """
        data = self._check_fit_input(X)
        backend = choose_backend(self.device, self.n_jobs, X, data.row_count * data.column_count * TYPICAL_DEPTH)
        given = read_weights(sample_weight, data.row_count)
        outputs = read_labels(y, data.row_count, given, False, None, None, all_classes=True, boosted=False)
        learned, kept = attributes_of(outputs), outputs.weights.kept
        schema, table = learn_table(data, kept, self.categorical_features)
        if table.is_streamed and data.names is not None:
            raise TypeError(f"{type(self).__name__} needs a frame in memory, not in batches or on Dask.")
        if (declared := with_declared_levels(schema, data)) is not schema:
            schema, table = declared, declared.read(data, type(self).__name__, kept)
        classes = learned["classes_"].tolist()
        # A class that only rows of weight zero have must not count, unless it is declared.
        declared_classes = declared_levels(y, spelled=False)
        class_count = len(declared_classes or np.unique(outputs.targets))
        ranks = {label: rank for rank, label in enumerate(declared_classes or classes)}
        weights, total = _in_cases(outputs.weights.values, table.row_count)
        with backend.activate():
            binned = bin_table(backend, table, schema.category_counts, vars(self).get("max_bins"))
            del table  # a frame's converted columns are no longer needed
            levels = Levels(backend, binned, outputs.targets[:, 0], weights, total, self._shares_missing)
            learned |= self._grow(levels, class_count)
        self._commit(schema, backend, _preferred_=np.argsort([ranks[label] for label in classes]), **learned)
        return self

    def _tree(self) -> ManyWayTree:
        self._require_fitted()
        tree: ManyWayTree = vars(self)["tree_"]
        return tree

    def _sum_of_trees(self) -> SumOfTrees:
        return derived(self._tree(), sum_of_one, self.schema_.category_counts, len(self.classes_), self._shares_missing)

    def _has_output_axis(self, outputs: int) -> bool:
        return True

    def get_depth(self) -> int:
        """Return the most splits from the root to a leaf."""
        return self._tree().depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves, counting those that no training row reached."""
        tree = self._tree()
        ways = np.maximum(np.append(self.schema_.category_counts, 0)[tree.feature], tree.n_children)
        return int(1 + ways.sum() - np.count_nonzero(ways))

    def importances(self, kind: str = "impurity") -> HostArray:
        """Return each feature's share of the total gain, or its splits' number, mean gain or mean weight.

        `kind` is "impurity", "weight", "gain" or "cover", in that order.
        """
        tree = self._tree()
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {list(KINDS)}; got {kind!r}.")
        return split_importances(tree.feature, tree.gain * tree.weight, tree.weight, len(self.schema_.features), kind)

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities, of shape (n_samples, n_classes), on X's device."""
        fields = derived(self._tree(), lay_out, self.schema_.category_counts)
        backend, table = self._read_for_prediction(X, TYPICAL_DEPTH)
        with backend.activate():
            return move_beside(class_shares(backend, fields, table, len(self.classes_), self._shares_missing), X)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of `predict_proba`."""
        return log_shares(self, X)

    def predict(self, X: Any) -> Array:
        """Return the likeliest labels, of shape (n_samples,): on X's device if they are numbers."""
        shares, preferred = self.predict_proba(X), vars(self)["_preferred_"]
        with activate_holder(X):
            xp = array_namespace(shares)
            shares = xp.take(shares, move_beside(preferred, X), axis=1)
            best = xp.argmax(xp.astype(shares >= xp.max(shares, axis=1, keepdims=True) - SLIGHT, xp.int8), axis=1)
            return labels_beside(self.classes_[preferred], best, X)


@with_shared_sections
@parameters
class ID3Classifier(ManyWay):
    """Quinlan's ID3: a tree of many-way splits by information gain, on a CPU or a GPU.

    A row whose value is missing or unseen stops at the split, and gets the shares of the classes there.

    Parameters
    ----------
    min_gain : float
        The least gain of a split, in bits.
    alpha : float
        Prunes to the least sum of each leaf's entropy, in bits, times its cases, plus `alpha` for each leaf.
    max_bins : int
        The most ranges into which a numeric column is cut, each with about as many rows.
    {many-way parameters}

    Attributes
    ----------
    bin_edges_ : list of ndarray
        For each numeric column, the highest value of each of its ranges; empty for categories.
    {many-way attributes}

    Examples
    --------
    >>> from gputrees import ID3Classifier
    >>> ID3Classifier().fit([["sun"], ["rain"], ["snow"]], ["walk", "bus", "ski"]).get_n_leaves()
    3
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {
        "min_gain": [NOT_NEGATIVE],
        "alpha": [NOT_NEGATIVE],
        "max_bins": [integer_from(2)],
    }
    _shares_missing: ClassVar[bool] = False
    min_gain: float = 0.0
    alpha: float = 0.0
    max_bins: int = 8

    def _grow(self, levels: Levels, class_count: int) -> dict[str, Any]:
        rules = Rules(False, levels.case, 0.0, float(self.min_gain), float(class_count), len(levels.table.bin_counts))
        grown, ends = grow(levels, rules, self.max_depth), range_ends(levels)
        prune_by_entropy(grown, float(self.alpha))
        return {"tree_": finish(levels, grown, ends), "bin_edges_": ends}


@with_shared_sections
@parameters
class C45Classifier(ManyWay):
    """Quinlan's C4.5, release 8: a pruned tree of splits by gain ratio, on a CPU or a GPU.

    A row whose value is missing or unseen is shared among a split's children, as the training cases were.

    Parameters
    ----------
    confidence : float
        Of the upper limit on a leaf's errors, up to 0.5. A lower one prunes more.
    min_samples_leaf : int
        The cases that at least two children of a split must have.
    prune : bool
        Whether to replace subtrees with leaves, or with their heaviest branches, where that promises no more errors.
    {many-way parameters}

    Attributes
    ----------
    {many-way attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gputrees import C45Classifier
    >>> C45Classifier().fit(*load_iris(return_X_y=True)).get_n_leaves()
    5
    """

    _own_parameters: ClassVar[dict[str, list[Accepts]]] = {
        "confidence": [number("a number in (0, 0.5]", lambda value: 0 < value <= 0.5)],
        "min_samples_leaf": [integer_from(1)],
        "prune": [FLAG],
    }
    _shares_missing: ClassVar[bool] = True
    confidence: float = 0.25
    min_samples_leaf: int = 2
    prune: bool = True

    def _grow(self, levels: Levels, class_count: int) -> dict[str, Any]:
        least = float(self.min_samples_leaf)
        grown = grow(
            levels,
            Rules(True, levels.case, least, 0.0, float(class_count), len(levels.table.bin_counts)),
            self.max_depth,
        )
        collapse(grown)
        if self.prune:
            PessimisticPruner(levels, grown, float(self.confidence)).prune()
        return {"tree_": finish(levels, grown, None)}
