"""Gathers from the pool the lists that a model keeps: its splits' sets and its leaves' votes."""

from typing import Any

import numpy as np

from gputrees.growth.direct.impurity import has_classes
from gputrees.growth.direct.job import Job
from gputrees.growth.fields import NODE_VOTES
from gputrees.growth.harvest import writing
from gputrees.model.trees import LEAF, Nursery
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, bits_float, past, set_unsigned
from gputrees_backends.layout import BOUND
from gputrees_backends.protocol import Array, Backend, Formula, HostArray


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
    backend: Backend, nodes: Array, order: Array, job: Job, columns: dict[str, Any], nursery: Nursery
) -> None:
    """Add the lists of the trees that `harvest` has just added."""

    def gather(wanted: HostArray, field: int, copy: Formula, sizes_name: str, *names: str) -> None:
        places = backend.receive(np.flatnonzero(wanted))
        count = places.shape[0]
        with writing(backend, host_sizes := nursery.extend(sizes_name, count)) as (sizes,):
            backend.each(find_list, count, nodes, order, field, job.pool, places, sizes, cost=10)
        ends, total = backend.xp.cumulative_sum(sizes), int(host_sizes.sum())
        with writing(backend, *(nursery.extend(name, total) for name in names)) as targets:
            backend.each(copy, count, job.pool, places, ends, *targets, cost=10)

    if job.most_categories and (by_set := np.isnan(columns["threshold"])).any():
        gather(by_set, BOUND, copy_set, "set_sizes", "set_codes")
    if has_votes(job):
        gather(columns["feature"] == LEAF, NODE_VOTES, copy_votes, "vote_counts", "vote_slots", "votes")


def has_votes(job: Job) -> bool:
    return has_classes(job.criterion) or job.outputs > 1
