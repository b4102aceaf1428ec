"""An attribute that is worked out when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """As `functools.cached_property`, whose lock, in Python 3.11, a forked child may inherit held."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self.make, self.__doc__ = make, make.__doc__

    def __get__(self, owner: Any, kind: type | None = None) -> Value:
        value: Value = self if owner is None else vars(owner).setdefault(self.make.__name__, self.make(owner))  # type: ignore[assignment]
        return value
