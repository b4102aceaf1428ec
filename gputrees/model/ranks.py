"""Ranks each feature's distinct thresholds. Trees repeat them many times, so they are first gathered in hash tables."""

from typing import NamedTuple

import numpy as np

from gputrees.model.routing import LEAF_BOUND, by_set, child_of, feature_of
from gputrees.numerics.elementary import LAST_KEY
from gputrees.numerics.hashing import GOLDEN
from gputrees_backends.formulas import Ints, IntTable, past, wrapping_multiply
from gputrees_backends.protocol import Backend, HostArray

LEAST_PART_NODES = 1 << 16
# A slot.
KEY = 0
OWNER = 1  # the feature; 0 if it is free, so one is added
SLOT_WORDS = 2


class Ranked(NamedTuple):
    """The distinct thresholds, by feature and then rising."""

    features: HostArray
    thresholds: HostArray
    ranks: HostArray  # within their features


def _is_numeric(steps: IntTable, node: int) -> bool:
    return (child_of(steps[node, 1]) != node) & (not by_set(steps[node, 1]))


def gather_thresholds(part: int, starts: Ints, steps: IntTable, bits: int, slots: Ints, spare: Ints) -> None:
    """Replace each numeric split's key with its slot in the part's table, until that has no `spare` ones."""
    free = spare[part]
    for node in range(starts[part], starts[part + 1]):
        numeric = -int(_is_numeric(steps, node))  # other nodes share one slot, which saves a guess
        key = steps[node, 0] & numeric
        owner = (feature_of(steps[node, 1]) + 1) & numeric | -1 - numeric
        place = (wrapping_multiply((key ^ (key >> 32)) ^ (owner << 12), GOLDEN) >> (64 - bits)) & ((1 << bits) - 1)
        slot = past(slots, ((part << bits) + place) * SLOT_WORDS)
        while (slot[KEY] != key) | (slot[OWNER] != owner):
            if slot[OWNER] == 0:
                slot[KEY] = key
                slot[OWNER] = owner
                free -= 1
            else:
                place = (place + 1) & ((1 << bits) - 1)
                slot = past(slots, ((part << bits) + place) * SLOT_WORDS)
        steps[node, 0] = (part << bits) + place
        if free < 0:
            break
    spare[part] = free


def write_bound(node: int, steps: IntTable, bounds: Ints) -> None:
    steps[node, 0] = bounds[steps[node, 0]]


def rank_thresholds(host: Backend, steps: HostArray, most_slots: int) -> Ranked | None:
    """Turn the steps' bounds from order keys into codes. Spoil them and return None if the slots run out."""
    parts = min(host.narrow_teams, 1 + len(steps) // LEAST_PART_NODES)
    bits = (min(len(steps) // parts, most_slots) + 2).bit_length()
    slots, spare = np.zeros((parts << bits, SLOT_WORDS), np.int64), np.full(parts, 3 << bits >> 2)
    starts = np.arange(parts + 1) * len(steps) // parts
    host.each(gather_thresholds, parts, starts, steps, bits, slots.reshape(-1), spare, cost=3 * len(steps) // parts)
    if spare.min() < 0:
        return None
    taken = np.flatnonzero(slots[:, OWNER] > 0)
    taken = taken[np.argsort(slots[taken, KEY])]
    owners = slots[taken, OWNER]
    taken = taken[np.argsort(owners.astype(np.min_scalar_type(owners.max(initial=0))), kind="stable")]
    keys, features = slots[taken, KEY], slots[taken, OWNER] - 1
    new = np.ones(len(taken), bool)
    new[1:] = (features[1:] != features[:-1]) | (keys[1:] != keys[:-1])
    ranks = np.cumsum(new) - 1
    ranks -= ranks[np.searchsorted(features, features)]
    bounds = np.full(len(slots), LEAF_BOUND)
    bounds[taken] = ranks + 1
    host.each(write_bound, len(steps), steps, bounds)
    thresholds = (keys ^ ((keys >> 63) & LAST_KEY)).view(np.float64)
    return Ranked(features[new], thresholds[new], ranks[new])
