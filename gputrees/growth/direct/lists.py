"""Gathers from the pool the lists that a model keeps: its splits' sets and its leaves' votes."""

from typing import Any

import numpy as np

from gputrees.growth.fields import NODE_VOTES
from gputrees.model.trees import LEAF
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, bits_float, past, set_unsigned
from gputrees_backends.layout import BOUND
from gputrees_backends.protocol import Array, Backend, HostArray


def find_list(item: int, nodes: IntTable, order: Ints, field: int, pool: Ints, places: Ints, sizes: Ints) -> None:
    """Replace a node's place in the model with that of its list in the pool."""
    places[item] = nodes[order[places[item]], field]
    sizes[item] = pool[places[item]]


def copy_set(item: int, pool: Ints, places: Ints, ends: Ints, codes: Unsigned) -> None:
    members = past(pool, places[item])
    for at in range(members[0]):
        set_unsigned(codes, ends[item] - members[0] + at, 2, members[1 + at])


def copy_votes(item: int, pool: Ints, places: Ints, ends: Ints, slots: Unsigned, votes: Floats) -> None:
    pairs = past(pool, places[item])
    for at in range(pairs[0]):
        set_unsigned(slots, ends[item] - pairs[0] + at, 4, pairs[1 + 2 * at])
        votes[ends[item] - pairs[0] + at] = bits_float(pairs[2 + 2 * at])


def gather_lists(
    backend: Backend, nodes: Array, order: Array, pool: Array, columns: dict[str, Any], has_votes: bool
) -> dict[str, Any]:
    """Return the remaining fields of `Trees`, given what `harvest` returned."""
    xp, device = backend.xp, backend.device

    def find(wanted: HostArray, field: int) -> tuple[HostArray, Array, Array]:
        places = backend.receive(np.flatnonzero(wanted))
        sizes = xp.empty_like(places)
        backend.each(find_list, places.shape[0], nodes, order, field, pool, places, sizes, cost=10)
        return backend.download(sizes), places, xp.cumulative_sum(sizes)

    lists: dict[str, Any] = {}
    if (by_set := np.isnan(columns["threshold"])).any():
        sizes, places, ends = find(by_set, BOUND)
        codes = xp.empty(int(sizes.sum()), dtype=xp.uint16, device=device)
        backend.each(copy_set, len(sizes), pool, places, ends, backend.untyped(codes), cost=10)
        lists |= {"set_sizes": sizes, "set_codes": backend.download(codes)}
    if has_votes:
        sizes, places, ends = find(columns["feature"] == LEAF, NODE_VOTES)
        slots, votes = (xp.empty(int(sizes.sum()), dtype=dtype, device=device) for dtype in (xp.int32, xp.float64))
        backend.each(copy_votes, len(sizes), pool, places, ends, backend.untyped(slots), votes, cost=10)
        lists |= {"vote_counts": sizes, "vote_slots": backend.download(slots), "votes": backend.download(votes)}
    return lists
