"""An estimator's expected loss as bias plus variance, over refits on bootstrap samples."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import mode
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from gputrees.data.inputs import read_input
from gputrees.data.outputs import read_labels, read_values
from gputrees.data.schema import NUMBER, Schema
from gputrees.data.targets import Weights
from gputrees.estimators.members import fit_member, in_fitted_order, select
from gputrees.estimators.parameters import NONE, Accepts, any_of, check_parameters, integer_from
from gputrees.estimators.progress import rounds_with_progress
from gputrees.numerics.hashing import derive
from gputrees.numerics.sums import weighted_mean
from gputrees_backends.arrays import to_host
from gputrees_backends.foreign import borrow
from gputrees_backends.protocol import HostArray

OWN_PARAMETERS = {
    "estimator": [Accepts("an estimator", lambda value: hasattr(value, "predict") and not isinstance(value, type))],
    "loss": [*any_of("squared_error", "zero_one"), NONE],
    "n_rounds": [integer_from(2)],
}
EVERY_ROW = Weights(None, None)


class BiasVariance(NamedTuple):
    """Means over the test rows. `expected_loss` is `bias` plus `variance`."""

    expected_loss: float
    bias: float
    variance: float


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    loss: str | None = None,
    n_rounds: int = 50,
    random_state: Any = None,
    verbose: int | None = None,
) -> BiasVariance:
    """Split an estimator's expected loss into bias and variance, by Domingos' definitions.

    Copies are fitted on bootstrap samples of X. A test row's main prediction is their mean, or their commonest label.

    Parameters
    ----------
    estimator : regressor or classifier
        Any library's. It is left as it is; the copies use its `device` and `n_jobs`.
    X, X_test : frame, array or sparse matrix
        Whatever it takes. A GPU's array stays there.
    y, y_test : array-like of one column
        The targets.
    loss : {"squared_error", "zero_one"} or None
        None is "zero_one" for a classifier, and otherwise "squared_error".
    n_rounds : int
        The number of copies.
    random_state : int, RandomState or None
        Decides the samples, and each copy's seed.
    verbose : bool or None
        Whether to show a progress bar. None shows it in a terminal or notebook after two seconds.

    Returns
    -------
    expected_loss : float
        The copies' mean loss.
    bias : float
        The main prediction's loss: for squared error, the squared bias. It includes the noise in `y_test`.
    variance : float
        The copies' mean loss against the main prediction. For "zero_one" it is the net variance, which may be
        negative: where the main prediction is wrong, a copy that strays to the right label lowers the loss.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import gputrees
    >>> X, y = load_diabetes(return_X_y=True)
    >>> tree, forest = (
    ...     gputrees.bias_variance(model, X[:300], y[:300], X[300:], y[300:], random_state=0)
    ...     for model in (gputrees.DecisionTreeRegressor(), gputrees.RandomForestRegressor())
    ... )
    >>> forest.variance < tree.variance / 5
    True
    """
    given = {"estimator": estimator, "loss": loss, "n_rounds": n_rounds}
    check_parameters(given | {"random_state": random_state, "verbose": verbose}, OWN_PARAMETERS)
    counts_errors = is_classifier(estimator) if loss is None else loss == "zero_one"
    if counts_errors and not is_classifier(estimator):
        raise ValueError(f"loss='zero_one' needs a classifier; got {type(estimator).__name__}.")
    data, test = read_input(borrow(X)), read_input(borrow(X_test))
    if not (data.row_count and test.row_count):
        raise ValueError(f"X and X_test must have rows, but have {data.row_count} and {test.row_count}.")
    targets = _targets(y, data.row_count, is_classifier(estimator))
    try:
        test = in_fitted_order(test, Schema(data.names, (NUMBER,) * data.column_count, True), type(estimator).__name__)
        truth = _targets(y_test, test.row_count, counts_errors)
        if counts_errors and set(truth.tolist()).isdisjoint(targets.tolist()):
            raise ValueError(f"y_test has labels such as {truth[0]!r}, and none of y's, such as {targets[0]!r}.")
    except ValueError as error:
        raise ValueError(f"In the test rows: {error}") from error
    random, asked = check_random_state(random_state), select(test, None, None)

    as_weights = _may_hold_out(estimator)

    def predictions(rounds: Iterator[int]) -> Iterator[HostArray]:
        seed = int(random.randint(2**32, dtype=np.int64))
        for number in rounds:
            counts = np.bincount(random.randint(len(targets), size=len(targets), dtype=np.int64))
            drawn = np.flatnonzero(counts)
            copy = fit_member(
                estimator, derive(seed, number), data, drawn, None, targets[drawn], counts[drawn], None, as_weights
            )
            predicted = to_host(borrow(copy.predict(asked)))
            if predicted.size != len(truth):
                raise ValueError(f"estimator must predict one value a row, but gave the shape {predicted.shape}.")
            yield predicted.ravel()

    with closing(rounds_with_progress(int(n_rounds), verbose)) as rounds:
        parts = (_zero_one if counts_errors else _squared_error)(predictions(rounds), truth)
    return BiasVariance(*(weighted_mean(part.astype(np.float64), None) for part in parts))


def _may_hold_out(estimator: Any) -> bool:
    """If so, a row's copies must be one weighted row, or they would fall on both sides."""
    own = [(name.rpartition("__")[2], value) for name, value in estimator.get_params().items()]
    return any(name == "cv" or (name in ("early_stopping", "n_iter_no_change") and value) for name, value in own)


def _targets(y: Any, row_count: int, are_labels: bool) -> HostArray:
    if not are_labels:
        return read_values(y, row_count, EVERY_ROW, False).targets[:, 0]
    numbers, _, classes = read_labels(y, row_count, EVERY_ROW, False, None, None, boosted=False)
    assert classes is not None
    return np.asarray(classes[0][numbers[:, 0].astype(np.intp)])


def _squared_error(predictions: Iterator[HostArray], truth: HostArray) -> tuple[HostArray, ...]:
    """Welford's running sums, which keep a small variance beside a large bias."""
    losses, mean, spread = np.zeros((3, len(truth)))
    for count, predicted in enumerate(predictions, 1):
        if not np.isfinite(errors := predicted - truth).all():
            raise ValueError("estimator predicted NaN or infinity for a test row.")
        losses += errors * errors
        mean += (step := errors - mean) / count
        spread += step * (errors - mean)
    return losses / count, mean * mean, spread / count


def _zero_one(predictions: Iterator[HostArray], truth: HostArray) -> tuple[HostArray, ...]:
    """The test rows may have classes that no copy has seen, and the reverse."""
    numbers: dict[Any, int] = {}

    def numbered(labels: HostArray) -> HostArray:
        return np.array([numbers.setdefault(label, len(numbers)) for label in labels.tolist()], np.int32)

    votes = np.array(list(map(numbered, predictions)))
    right, main = votes == (true := numbered(truth)), mode(votes, axis=0).mode
    is_biased, strays = main != true, votes != main
    return (~right).mean(axis=0), is_biased, np.where(is_biased, -(strays & right).mean(axis=0), strays.mean(axis=0))
