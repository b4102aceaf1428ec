"""The fitted trees of a model."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from gputrees.model.routing import BY_SET, LEAF_BOUND, MISSING_RIGHT, pack_link
from gputrees_backends.protocol import HostArray, Walk

LEAF = -1
NO_SET = -1


@dataclass(frozen=True)
class Trees:
    """Trees as flat host arrays. A tree's nodes are contiguous, level after level; siblings are adjacent."""

    roots: HostArray  # for each tree; tree t adds to output t % outputs
    depth: int  # no leaf is deeper
    left_child: HostArray  # LEAF for a leaf; the right child follows the left
    feature: HostArray
    threshold: HostArray  # values up to and including it go left
    set_start: HostArray  # where a categorical split's words start in `sets`, else NO_SET
    missing_go_to_left: HostArray
    value: HostArray  # what the node would add to the raw score as a leaf, shrinkage included
    weight: HostArray  # the sum of its training rows' weighted hessians
    count: HostArray  # the number of those rows
    gain: HostArray  # twice the fall in the loss's quadratic model that its split brings
    sets: HostArray  # int64 words; bit c of a set says that the category with code c goes left

    @property
    def has_categories(self) -> bool:
        return len(self.sets) > 0

    @cached_property
    def walk(self) -> Walk:
        """The trees as steps that route rows by value."""
        leaf, by_set = self.left_child == LEAF, self.set_start != NO_SET
        bound = np.where(by_set, self.set_start, self.threshold.view(np.int64))
        flags: Any = np.where(by_set, BY_SET, np.where(self.missing_go_to_left | leaf, 0, MISSING_RIGHT))
        child: Any = np.where(leaf, np.arange(len(leaf)), self.left_child)
        feature: Any = np.where(leaf, 0, self.feature).astype(np.int64)
        steps = np.column_stack([np.where(leaf, LEAF_BOUND, bound), pack_link(child, feature, flags)])
        return Walk(steps, self.value.copy(), self.roots.copy(), np.append(self.sets, 0), self.depth)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def join(parts: list[Trees]) -> Trees:
    """Return the trees of all the parts, in order."""
    columns = {
        field.name: np.concatenate([getattr(part, field.name) for part in parts])
        for field in fields(Trees)
        if field.name != "depth"
    }
    for name, indexed in (("roots", "value"), ("left_child", "value"), ("set_start", "sets")):
        sizes = np.array([len(getattr(part, indexed)) for part in parts])
        shifts = np.repeat(np.cumsum(sizes) - sizes, [len(getattr(part, name)) for part in parts])
        columns[name] += np.where(columns[name] >= 0, shifts, 0)
    return Trees(depth=max(part.depth for part in parts), **columns)
