"""The fitted trees of a model."""

from dataclasses import dataclass, field, fields
from functools import cached_property, partial

import numpy as np

from gputrees_backends.protocol import HostArray

LEAF = -1
SPARE = 1.5  # room for a forest, over what its trees so far suggest
UNSIGNED_LEAF = LEAF % 2**32
LEAST_GAIN = 1e-300  # of a classic tree's split that gains nothing: it is still made, since its children may


def starts_of(sizes: HostArray) -> HostArray:
    """Return where each of a run of lists starts, and where the last ends."""
    starts: HostArray = np.cumulative_sum(sizes, dtype=np.int64, include_initial=True)
    return starts


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees as flat host arrays. A tree's nodes are contiguous, level after level, and from left to right."""

    node_counts: HostArray  # for each tree
    depth: int  # no leaf is deeper

    # For each node.
    feature: HostArray  # LEAF for a leaf
    threshold: HostArray  # values up to and including it go left; NaN if the split is by categories
    missing_go_to_left: HostArray
    value: HostArray  # what it predicts as a leaf, unless leaves vote; in boosting, what it adds to the raw score
    weight: HostArray  # of its training rows; in boosting, of their hessians
    count: HostArray  # the number of those rows
    gain: HostArray  # the fall in weight times impurity that its split brings; in boosting, twice that in the loss
    impurity: HostArray  # zero in boosting

    # For each split by categories, the codes of those that go left, ascending. Code 0 is missing or unseen.
    set_sizes: HostArray = field(default_factory=partial(np.empty, 0, np.int64))
    set_codes: HostArray = field(default_factory=partial(np.empty, 0, np.uint16))

    # For each leaf of a classification tree or a tree of several outputs: its classes' shares, or its predictions.
    vote_counts: HostArray = field(default_factory=partial(np.empty, 0, np.int64))
    # A slot is an output; or a class, counting on through those of all the outputs.
    vote_slots: HostArray = field(default_factory=partial(np.empty, 0, np.int32))
    votes: HostArray = field(default_factory=partial(np.empty, 0, np.float64))

    def __len__(self) -> int:
        return len(self.node_counts)

    @cached_property
    def roots(self) -> HostArray:
        return starts_of(self.node_counts)[:-1]

    @property
    def left_child(self) -> HostArray:
        """LEAF for a leaf. The right child follows the left."""
        is_split = self.feature != LEAF
        # Every node but a root is one of the pair of children of an earlier split.
        roots_so_far = np.repeat(np.arange(1, len(self) + 1), self.node_counts)
        return np.where(is_split, 2 * starts_of(is_split)[:-1] + roots_so_far, LEAF)

    @cached_property
    def _list_starts(self) -> dict[str, HostArray]:
        """For each array, where each tree's part starts."""
        nodes = starts_of(self.node_counts)
        sets = np.searchsorted(np.flatnonzero(np.isnan(self.threshold)), nodes)
        leaves = starts_of((self.node_counts + 1) // 2 * bool(len(self.votes)))
        votes = starts_of(self.vote_counts)[leaves]
        starts = {"node_counts": np.arange(len(self) + 1), "set_sizes": sets, "vote_counts": leaves}
        starts |= {"set_codes": starts_of(self.set_sizes)[sets], "vote_slots": votes, "votes": votes}
        return dict.fromkeys(ARRAYS, nodes) | starts

    def part(self, first: int, stop: int) -> "Trees":
        """Return a run of the trees, as views."""
        arrays = {name: getattr(self, name)[at[first] : at[stop]] for name, at in self._list_starts.items()}
        return Trees(depth=self.depth, **arrays)


ARRAYS = [field.name for field in fields(Trees) if field.name != "depth"]
DTYPES = {
    **dict.fromkeys(ARRAYS, "float64"),
    **dict.fromkeys(("node_counts", "set_sizes", "vote_counts"), "int64"),
    **dict.fromkeys(("feature", "count", "vote_slots"), "int32"),
    "missing_go_to_left": "bool",
    "set_codes": "uint16",
}
NODE_ARRAYS = ARRAYS[ARRAYS.index("feature") : ARRAYS.index("set_sizes")]


def join(parts: list[Trees]) -> Trees:
    """Return the trees of all the parts, in order."""
    if len(parts) == 1:
        return parts[0]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAYS}
    return Trees(depth=max(part.depth for part in parts), **arrays)


class Nursery:
    """Holds up to `tree_count` trees as they are grown, so that a large forest is never held twice."""

    def __init__(self, tree_count: int) -> None:
        self.tree_count, self.depth = tree_count, 0
        self.arrays = {name: np.empty(0, dtype) for name, dtype in DTYPES.items()}
        self.used = dict.fromkeys(DTYPES, 0)

    def extend(self, name: str, count: int) -> HostArray:
        """Return room for `count` more elements of an array. New trees start with their `node_counts`."""
        start = self.used[name]
        stop = self.used[name] = start + count
        if stop > len(self.arrays[name]):
            share = self.used["node_counts"] / self.tree_count
            # What is never written costs nothing.
            larger = np.empty(int(SPARE * stop / share) if share < 1 else stop, DTYPES[name])
            larger[:start] = self.arrays[name][:start]
            self.arrays[name] = larger
        return self.arrays[name][start:stop]

    def trees(self) -> Trees:
        return Trees(depth=self.depth, **{name: array[: self.used[name]] for name, array in self.arrays.items()})
