"""The values that each parameter accepts. A name means the same in every estimator, so it is listed once."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gputrees.growth.constraints import Constraints
from gputrees.growth.settings import Settings
from gputrees_backends.devices import DEVICE_NAME


class Accepts(NamedTuple):
    wording: str
    test: Callable[[Any], bool]


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def integer_from(least: int) -> Accepts:
    return Accepts(f"an integer from {least} up", lambda value: _is_integer(value) and value >= least)


def number(wording: str, test: Callable[[Any], bool]) -> Accepts:
    return Accepts(wording, lambda value: isinstance(value, Real) and not isinstance(value, bool) and test(value))


def exactly(word: str) -> Accepts:
    return Accepts(repr(word), lambda value: isinstance(value, str) and value == word)


def any_of(*words: str) -> list[Accepts]:
    return list(map(exactly, words))


def _is_class_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(NOT_NEGATIVE.test(weight) for weight in value.values())


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


FLAG = Accepts("a boolean", lambda value: isinstance(value, bool | np.bool_))
NOT_NEGATIVE = number("a finite number from 0 up", lambda value: 0 <= value < math.inf)
POSITIVE = number("a finite number above 0", lambda value: 0 < value < math.inf)
LEVEL = number("a number between 0 and 1", lambda value: 0 < value < 1)
NONE = Accepts("None", lambda value: value is None)
SHARE = number("a float in (0, 1]", lambda value: not _is_integer(value) and 0 < value <= 1)
ACCEPTED: dict[str, list[Accepts]] = {
    "n_estimators": [integer_from(1)],
    "learning_rate": [POSITIVE],
    "max_depth": [integer_from(1), NONE],
    "max_leaf_nodes": [integer_from(2), NONE],
    "min_samples_split": [integer_from(2), SHARE],
    "min_samples_leaf": [integer_from(1), SHARE],
    "min_weight_fraction_leaf": [number("a number from 0 to 0.5", lambda value: 0 <= value <= 0.5)],
    "min_impurity_decrease": [NOT_NEGATIVE],
    "ccp_alpha": [NOT_NEGATIVE],
    "splitter": any_of("best", "random"),
    "class_weight": [
        Accepts("a dict from labels to numbers from 0 up", _is_class_weights),
        Accepts("a list of those", lambda value: isinstance(value, list) and all(map(_is_class_weights, value))),
        exactly("balanced"),
        NONE,
    ],
    "estimator": [Accepts("an estimator", lambda value: hasattr(value, "fit") and hasattr(value, "predict")), NONE],
    "bootstrap": [FLAG],
    "bootstrap_features": [FLAG],
    "max_samples": [
        integer_from(1),
        number("a finite float above 0", lambda value: not _is_integer(value) and 0 < value < math.inf),
        NONE,
    ],
    "oob_score": [FLAG, Accepts("a metric", callable)],
    "warm_start": [FLAG],
    "l1_regularization": [NOT_NEGATIVE],
    "min_child_weight": [NOT_NEGATIVE],
    "min_split_gain": [NOT_NEGATIVE],
    "max_delta_step": [POSITIVE, NONE],
    "colsample_bytree": [number("a number in (0, 1]", lambda value: 0 < value <= 1)],
    "num_parallel_tree": [integer_from(1)],
    "monotonic_cst": [Accepts("a dict or a list of -1, 0 and 1", _is_collection), NONE],
    "interaction_cst": [
        Accepts("a list of lists of features", _is_collection),
        *any_of("pairwise", "no_interactions"),
        NONE,
    ],
    "init": [exactly("zero"), NONE],
    "early_stopping": [Accepts("a boolean", lambda value: isinstance(value, bool)), exactly("auto")],
    "n_iter_no_change": [integer_from(1), NONE],
    "validation_fraction": [LEVEL],
    "scoring": [Accepts("'loss', a scorer or its name", lambda value: isinstance(value, str) or callable(value))],
    "tol": [NOT_NEGATIVE],
    "quantile": [
        LEVEL,
        Accepts(
            "a list of those", lambda value: _is_collection(value) and len(value) > 0 and all(map(LEVEL.test, value))
        ),
        NONE,
    ],
    "alpha": [LEVEL],
    "power": [number("a number from 1 to 2", lambda value: 1 <= value <= 2)],
    "vector_leaves": [FLAG, exactly("auto")],
    "ndcg_at": [integer_from(1)],
    "l2_regularization": [NOT_NEGATIVE],
    "subsample": [number("a number in (0, 1]", lambda value: 0 < value <= 1)],
    "max_features": [integer_from(1), SHARE, exactly("sqrt"), exactly("log2"), NONE],
    "max_bins": [integer_from(2), NONE],
    "categorical_features": [
        Accepts("a list of names, positions or flags", _is_collection),
        exactly("from_dtype"),
        NONE,
    ],
    "random_state": [
        Accepts("an integer in 0..2**32 - 1", lambda value: _is_integer(value) and 0 <= value < 2**32),
        Accepts("a numpy.random.RandomState", lambda value: isinstance(value, np.random.RandomState)),
        NONE,
    ],
    "device": [
        Accepts(
            "'auto', 'cpu', 'cuda' or 'cuda:N'",
            lambda value: isinstance(value, str) and bool(DEVICE_NAME.fullmatch(value)),
        )
    ],
    "n_jobs": [Accepts("an integer other than 0", lambda value: _is_integer(value) and value != 0), NONE],
    "verbose": [Accepts("a boolean or an integer", lambda value: isinstance(value, Integral | np.bool_)), NONE],
}


def check_parameters(values: Mapping[str, Any], own: Mapping[str, list[Accepts]]) -> None:
    """Refuse a bad value by name. `own` lists the parameters that are particular to the estimator."""
    for name, value in values.items():
        choices = own.get(name) or ACCEPTED[name]
        if not any(choice.test(value) for choice in choices):
            raise ValueError(f"{name} must be {', or '.join(choice.wording for choice in choices)}; got {value!r}.")


def resolve_settings(estimator: Any, row_count: int, feature_count: int, constraints: Constraints) -> Settings:
    """Turn an estimator's shares and words into counts, as scikit-learn does."""

    def rows(value: Any) -> int:
        return int(value) if _is_integer(value) else math.ceil(value * row_count)

    per_tree = count_or_share(float(getattr(estimator, "colsample_bytree", 1.0)), feature_count)
    return Settings(
        max_depth=estimator.max_depth and int(estimator.max_depth),
        max_leaf_nodes=estimator.max_leaf_nodes and int(estimator.max_leaf_nodes),
        min_samples_split=rows(estimator.min_samples_split),
        min_samples_leaf=rows(estimator.min_samples_leaf),
        features_drawn=_features_drawn(estimator.max_features, per_tree),
        features_per_tree=per_tree,
        constraints=constraints,
        subsample=float(getattr(estimator, "subsample", 1.0)),
    )


def _features_drawn(value: Any, feature_count: int) -> int:
    if isinstance(value, str):
        return max(1, math.isqrt(feature_count) if value == "sqrt" else feature_count.bit_length() - 1)
    return min(count_or_share(value, feature_count), feature_count)


def count_or_share(value: Any, total: int) -> int:
    """None is all."""
    return total if value is None else int(value) if _is_integer(value) else max(1, int(value * total))
