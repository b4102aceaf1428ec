"""The fitted trees of a model."""

from dataclasses import dataclass, fields

import numpy as np

from gputrees_backends.protocol import HostArray

LEAF = -1
NO_SET = -1


@dataclass(frozen=True, eq=False)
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
