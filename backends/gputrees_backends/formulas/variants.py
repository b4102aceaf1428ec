"""Makes a formula that differs from another only in some of what it calls, so that neither pays for the other."""

import hashlib
from functools import cache
from types import FunctionType
from typing import Any

from gputrees_backends.formulas.translate import NATIVE_MODULES


@cache
def variant(formula: Any, *swaps: tuple[Any, Any]) -> Any:
    """Return `formula` with each pair's second formula called wherever its first is, at any depth.

    A stand-in may itself call the formula that it replaces.
    """
    stand_ins = dict(swaps)
    names = [f"{own.__module__}.{own.__qualname__}" for pair in swaps for own in pair]
    mark = hashlib.sha256(repr(names).encode()).hexdigest()[:8]

    @cache
    def rewired(function: FunctionType) -> FunctionType:
        callees = {name: function.__globals__.get(name) for name in function.__code__.co_names}
        changed = {}
        for name, callee in callees.items():
            if isinstance(callee, FunctionType) and callee.__module__ not in NATIVE_MODULES:
                wanted = stand_ins.get(callee, callee)
                if (called := rewired(callee if wanted is function else wanted)) is not callee:
                    changed[name] = called
        if not changed:
            return function
        copy = FunctionType(function.__code__, function.__globals__ | changed, function.__name__)
        copy.__qualname__, copy.__annotations__ = f"{function.__qualname__}_{mark}", function.__annotations__
        vars(copy).update(vars(function))
        return copy

    return rewired(formula)
