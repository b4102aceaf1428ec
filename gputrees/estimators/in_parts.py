"""Calls an estimator's method on an X that comes in parts: `Batches`, or a Dask array or frame."""

import warnings
from collections.abc import Callable
from inspect import signature
from typing import Any

from array_api_compat import array_namespace

from gputrees.data.batches import Batches
from gputrees.data.streams import open_stream
from gputrees.distributed.partitions import is_dask

ROW_BY_ROW = "predict", "predict_proba", "predict_log_proba", "decision_function", "apply", "shap_values"
ABOUT_ROWS = "y", "sample_weight", "offset", "qid"


def is_in_parts(X: Any) -> bool:
    return isinstance(X, Batches) or is_dask(X)


def call_in_parts(method: Callable[..., Any], model: Any, X: Any, /, *arguments: Any, **keywords: Any) -> Any:
    name, where = method.__name__, "Batches" if isinstance(X, Batches) else "Dask"
    given = dict(list(signature(method).bind(model, X, *arguments, **keywords).arguments.items())[1:])
    if name not in ("fit", "score", *ROW_BY_ROW):
        raise TypeError(f"{name} is not supported on {where}. Call it on each part.")
    if name in ROW_BY_ROW and any(value is not None for value in list(given.values())[1:]):
        raise TypeError(f"{name} takes only X on {where}. Call it on each part.")
    if isinstance(X, Batches):
        if name == "fit":
            return method(model, **_opened(given))
        if name == "score":
            return method(model, **_opened(given) | {"X": X})
        if X.doubt:
            warnings.warn(X.doubt, stacklevel=2)
        return _joined([getattr(model, name)(batch) for batch in X.read()])
    from gputrees.distributed import calls

    if name == "fit":
        return calls.fit(model, given)
    return method(model, **calls.with_rows_computed(given)) if name == "score" else calls.predict(model, name, X)


def _opened(given: dict[str, Any]) -> dict[str, Any]:
    """Replace batches with streams, and the name of one of their columns with that column."""
    opened = dict(given)
    for suffix in ("", "_val"):
        if isinstance(batches := given.get(f"X{suffix}"), Batches):
            named = {role + suffix: own for role in ABOUT_ROWS if isinstance(own := given.get(role + suffix), str)}
            if batches.doubt and any(
                given.get(role + suffix) is not None and role + suffix not in named for role in ABOUT_ROWS
            ):
                raise ValueError(f"{batches.doubt} Or give y and the like as names of columns.")
            opened[f"X{suffix}"], columns = open_stream(batches, list(dict.fromkeys(named.values())))
            opened |= {role: columns[name] for role, name in named.items()}
    return opened


def _joined(parts: list[Any]) -> Any:
    if not parts:
        raise ValueError("X has no batches.")
    if isinstance(parts[0], list):
        return [_joined(list(own)) for own in zip(*parts, strict=True)]
    return array_namespace(*parts).concat(parts)
