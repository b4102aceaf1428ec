"""The names of a blend's members, through which a search reaches their parameters."""

from collections import Counter
from collections.abc import Collection
from typing import Any, Self

from gputrees.estimators.base import TreeEstimator

DROP = "drop"

Named = list[tuple[str, Any]]


def is_dropped(member: Any) -> bool:
    return isinstance(member, str) and member == DROP


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[0], str)


def with_names(entries: Any) -> Named:
    """Name bare members as `make_pipeline` does. Any value passes, since parameters are checked only by a fit."""
    entries = entries if isinstance(entries, list | tuple) else []
    kinds = [None if _is_pair(entry) else type(entry).__name__.lower() for entry in entries]
    totals, seen, named = Counter(kinds), Counter[str](), []
    for kind, entry in zip(kinds, entries, strict=True):
        if kind is not None:
            seen[kind] += 1
            entry = (kind if totals[kind] == 1 else f"{kind}-{seen[kind]}", entry)
        named.append((entry[0], entry[1]))
    return named


def check_names(named: Named, parameters: Collection[str]) -> None:
    for name, count in Counter(name for name, _ in named).items():
        if count > 1 or "__" in name or name in parameters:
            raise ValueError(
                f"A name in estimators must be used once, have no '__', and not be a parameter's; got {name!r}."
            )


class NamedMembers(TreeEstimator):
    """Has the parameters `name` and `name__parameter` for each of its `estimators`."""

    estimators: Any

    def _named(self) -> Named:
        return with_names(self.estimators)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if `deep`, also each member and its parameters."""
        found: dict[str, Any] = {}
        for name, member in with_names(self.estimators) if deep else []:
            own = member.get_params() if hasattr(member, "get_params") and not isinstance(member, type) else {}
            found |= {name: member} | {f"{name}__{key}": value for key, value in own.items()}
        return found | dict(super().get_params(deep))

    def set_params(self, **given: Any) -> Self:
        """Set parameters. A member's name replaces it, or with "drop" leaves it out."""
        self.estimators = given.pop("estimators", self.estimators)
        named = self._named()
        if self.estimators is None and dict(named).keys() & {name.partition("__")[0] for name in given}:
            self.estimators = named  # the default members
        if replaced := {name for name, _ in named if name in given} - self.get_params(deep=False).keys():
            self.estimators = [(name, given[name] if name in replaced else member) for name, member in named]
        super().set_params(**{name: value for name, value in given.items() if name not in replaced})
        return self
