"""Reads `monotonic_cst` and `interaction_cst`, which name features by name or by position."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gputrees.data.schema import Schema, positions_of
from gputrees.growth.constraints import Constraints
from gputrees_backends.protocol import HostArray

MOST_ON_PATH = {"no_interactions": 1, "pairwise": 2}


def read_constraints(monotonic: Any, interaction: Any, schema: Schema) -> Constraints:
    is_named = isinstance(interaction, str)
    groups = _groups(None if is_named else interaction, schema)
    return Constraints(_directions(monotonic, schema), groups, MOST_ON_PATH[interaction] if is_named else 0)


def _directions(given: Any, schema: Schema) -> HostArray:
    count = len(schema.features)
    directions = np.zeros(count, np.int64)
    if given is None:
        return directions
    if not isinstance(given, Mapping):
        if len(given := list(given)) != count:
            raise ValueError(f"monotonic_cst has {len(given)} entries, but X has {count} columns.")
        given = dict(enumerate(given))
    if wrong := [value for value in given.values() if value not in (-1, 0, 1)]:
        raise ValueError(f"monotonic_cst must hold -1, 0 or 1; got {wrong[0]!r}.")
    directions[positions_of(given, schema.names, count, "monotonic_cst")] = list(given.values())
    for position in np.flatnonzero(directions * schema.category_counts).tolist():
        name = position if schema.names is None else schema.names[position]
        raise ValueError(f"monotonic_cst constrains column {name!r}, but its categories have no order.")
    return directions


def _groups(given: Any, schema: Schema) -> HostArray:
    """As in scikit-learn, the features that no group lists make one more."""
    count, given = len(schema.features), [] if given is None else list(given)
    groups = np.zeros((count, len(given) + bool(given)), bool)
    for number, members in enumerate(given):
        if isinstance(members, str) or not isinstance(members, Iterable):
            raise ValueError(f"interaction_cst must hold lists of features; got {members!r}.")
        groups[positions_of(members, schema.names, count, "interaction_cst"), number] = True
    groups[~groups.any(axis=1), -1:] = True
    return groups
