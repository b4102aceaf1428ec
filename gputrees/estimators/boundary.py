"""What happens where a user's X enters an estimator, and its results leave.

Inside, an array is NumPy's or CuPy's. Another library's is borrowed, and the results go back to that library.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from inspect import isfunction, signature
from types import GeneratorType
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from gputrees.distributed.partitions import is_dask
from gputrees.estimators.in_parts import call_in_parts, is_in_parts
from gputrees_backends.arrays import is_device_array, to_host
from gputrees_backends.foreign import borrow, hand_back
from gputrees_backends.memory import releasing
from gputrees_backends.protocol import Array

GIVE_LABELS = "predict", "staged_predict"


def guard_methods(estimator: Any) -> None:
    """Guard each of a class's public methods that takes X first."""
    if getattr(estimator, "score", None) in (ClassifierMixin.score, RegressorMixin.score):
        estimator.score = score
    for name, method in list(vars(estimator).items()):
        if isfunction(method) and not name.startswith("_") and list(signature(method).parameters)[1:2] == ["X"]:
            setattr(estimator, name, _guarded(method))


def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Return a classifier's accuracy, or a regressor's R squared."""
    predicted = self.predict(X)
    return score_of(self, predicted.compute() if is_dask(predicted) else predicted, y, sample_weight)


def score_of(estimator: Any, predicted: Array, y: Any, sample_weight: Any) -> float:
    predicted, y, sample_weight = (
        to_host(part) if is_device_array(part) else part for part in map(borrow, (predicted, y, sample_weight))
    )
    return float((accuracy_score if is_classifier(estimator) else r2_score)(y, predicted, sample_weight=sample_weight))


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def guarded(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if is_in_parts(X):
            return releasing(call_in_parts, method, self, X, *arguments, **keywords)
        own = borrow(X)
        result = releasing(method, self, own, *arguments, **keywords)
        if type(result) is GeneratorType:
            result = _stages(result)
        return result if own is X else _handed_back(result, X, method.__name__ in GIVE_LABELS and is_classifier(self))

    return guarded


def _stages(stages: Iterator[Any]) -> Iterator[Any]:
    while (stage := releasing(next, stages, None)) is not None:
        yield stage


def _handed_back(result: Any, lender: Any, exact: bool) -> Any:
    if isinstance(result, Iterator | list):
        parts = (_handed_back(part, lender, exact) for part in result)
        return list(parts) if isinstance(result, list) else parts
    return hand_back(result, lender, exact=exact) if hasattr(result, "__dlpack__") else result
