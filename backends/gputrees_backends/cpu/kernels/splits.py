"""The kernel that finds each node's best split in its histogram."""

from typing import Any

import numpy as np

from gputrees_backends.cpu.intrinsics import fetch_add, float_bits, on_stack, pointer
from gputrees_backends.cpu.kernels import SLOT, Pointer
from gputrees_backends.cpu.kernels.tasks import claim, pieces
from gputrees_backends.layout import (
    BIN,
    BIN_COUNT,
    CANDIDATE_FIELDS,
    CATEGORICAL,
    DIRECTION,
    FEATURE,
    GAIN,
    LEFT_MASS,
    LEFT_VALUE,
    MISSING_LEFT,
    MOST_LISTED,
    NEXT_BIN,
    NO_MISSING,
    NODE_FIELDS,
    OFFSET,
    OPEN,
    SOURCE,
    TREE,
)
from gputrees_backends.protocol import Array

formula_considers = formula_prepare = formula_gain = formula_subset_gain = formula_rank = SLOT

FEATURES_PER_TASK = 8
# Bins are summed one by one, then scored as a vector, this many at a time.
RUN = 256


def find_splits(
    tasks: Array,
    columns: Array,
    scales: Array,
    rules: Array,
    nodes: Array,
    sets: Array,
    histograms: Array,
    parents: Array,
    candidates: Array,
    finished: Array,
) -> None:
    """A task is a few features of a pair of nodes. The thread that finishes a pair's last task picks its splits."""
    node_count, feature_count, words = nodes.shape[0], columns.shape[0], 2 * histograms.shape[1]
    groups = pieces(feature_count, FEATURES_PER_TASK)
    while True:
        task = claim(tasks)
        if task >= pieces(node_count, 2) * groups:
            return
        pair, group = divmod(task, groups)
        for index in range(2 * pair, min(2 * pair + 2, node_count)):
            node = pointer(nodes, index * NODE_FIELDS)
            if not node[OPEN]:
                continue
            own_scales = pointer(scales, node[TREE] * scales.shape[1])
            for feature in range(group * FEATURES_PER_TASK, min((group + 1) * FEATURES_PER_TASK, feature_count)):
                offset, bin_count = 2 * columns[feature, OFFSET], columns[feature, BIN_COUNT]
                cells = pointer(histograms, index * words + offset)
                if node[SOURCE] >= 0:
                    parent = pointer(parents, node[SOURCE] * words + offset)
                    sibling = pointer(histograms, (index ^ 1) * words + offset)
                    for word in range(2 * bin_count):
                        cells[word] = parent[word] - sibling[word]
                best = pointer(candidates, (index * feature_count + feature) * CANDIDATE_FIELDS)
                best[GAIN] = 0
                if not formula_considers(node, feature, pointer(rules, 0)):
                    continue
                context = formula_prepare(node, feature, own_scales, pointer(rules, 0))
                if columns[feature, CATEGORICAL]:
                    _scan_categories(context, cells, bin_count, best)
                else:
                    _scan_numbers(context, cells, bin_count, best)
        if fetch_add(finished, pair, 1) < groups - 1:
            continue
        for index in range(2 * pair, min(2 * pair + 2, node_count)):
            node = pointer(nodes, index * NODE_FIELDS)
            if node[OPEN]:
                _pick(pointer(candidates, index * feature_count * CANDIDATE_FIELDS), feature_count, node)
                feature = node[FEATURE]
                if node[GAIN] and columns[feature, CATEGORICAL]:
                    own_scales = pointer(scales, node[TREE] * scales.shape[1])
                    context = formula_prepare(node, feature, own_scales, pointer(rules, 0))
                    cells = pointer(histograms, index * words + 2 * columns[feature, OFFSET])
                    members = pointer(sets, index * sets.shape[1])
                    _write_set(context, cells, columns[feature, BIN_COUNT], node, members)


def _scan_numbers(context: Any, cells: Pointer, bin_count: int, best: Pointer) -> None:
    values, masses, gains = on_stack(np.int64, RUN), on_stack(np.int64, RUN), on_stack(np.int64, RUN)
    has_missing = cells[1] != 0
    for missing_left in range(1 + has_missing):
        value, mass = cells[0] * missing_left, cells[1] * missing_left
        for start in range(0, bin_count, RUN):
            run, size = pointer(cells, 2 * start), min(RUN, bin_count - start)
            if start == 0:
                value, mass = value - cells[0], mass - cells[1]
            for at in range(size):
                value += run[2 * at]
                mass += run[2 * at + 1]
                values[at], masses[at] = value, mass
            top = 0  # positive floats order as their bits do, and an integer maximum vectorises
            for at in range(size):
                occupied = (run[2 * at + 1] != 0) & (start + at > 0)
                gains[at] = float_bits(formula_gain(context, values[at], masses[at])) * occupied
                top = max(top, gains[at])
            if top > best[GAIN]:
                at = 0
                while gains[at] != top:
                    at += 1
                best[GAIN], best[LEFT_VALUE], best[LEFT_MASS], best[BIN] = (top, values[at], masses[at], start + at)
                best[MISSING_LEFT] = missing_left if has_missing else NO_MISSING
    if best[GAIN]:
        following = best[BIN] + 1
        while following < bin_count and cells[2 * following + 1] == 0:
            following += 1
        best[NEXT_BIN] = following if following < bin_count else 0


def _scan_categories(context: Any, cells: Pointer, bin_count: int, best: Pointer) -> None:
    keys, codes = on_stack(np.float64, MOST_LISTED), on_stack(np.int64, MOST_LISTED)
    for direction in range(1, -2, -2):
        listed = present = 0
        for code in range(bin_count):
            if cells[2 * code + 1] == 0:
                continue
            present += 1
            key = direction * formula_rank(context, cells[2 * code], cells[2 * code + 1])
            if key != key or (listed == MOST_LISTED and key >= keys[MOST_LISTED - 1]):
                continue
            listed = min(listed + 1, MOST_LISTED)
            at = listed - 1
            while at > 0 and key < keys[at - 1]:
                keys[at], codes[at] = keys[at - 1], codes[at - 1]
                at -= 1
            keys[at], codes[at] = key, code
        value = mass = missing_left = 0
        for at in range(listed):
            value += cells[2 * codes[at]]
            mass += cells[2 * codes[at] + 1]
            missing_left |= codes[at] == 0
            gain = float_bits(formula_subset_gain(context, value, mass, at + 1, present))
            if gain > best[GAIN]:
                best[GAIN], best[LEFT_VALUE], best[LEFT_MASS], best[BIN] = gain, value, mass, codes[at]
                best[MISSING_LEFT] = missing_left if cells[1] != 0 else NO_MISSING
                best[DIRECTION] = direction


def _pick(candidates: Pointer, feature_count: int, node: Pointer) -> None:
    winner = 0
    for feature in range(1, feature_count):
        if candidates[feature * CANDIDATE_FIELDS + GAIN] > candidates[winner * CANDIDATE_FIELDS + GAIN]:
            winner = feature
    if candidates[winner * CANDIDATE_FIELDS + GAIN]:
        node[FEATURE] = winner
        for field in range(CANDIDATE_FIELDS):
            node[field] = candidates[winner * CANDIDATE_FIELDS + field]


def _write_set(context: Any, cells: Pointer, bin_count: int, node: Pointer, members: Pointer) -> None:
    last = node[BIN]
    last_key = node[DIRECTION] * formula_rank(context, cells[2 * last], cells[2 * last + 1])
    for word in range(pieces(bin_count, 64)):
        members[word] = 0
    for code in range(bin_count):
        if cells[2 * code + 1] != 0:
            key = node[DIRECTION] * formula_rank(context, cells[2 * code], cells[2 * code + 1])
            if key < last_key or (key == last_key and code <= last):
                members[code >> 6] |= 1 << (code & 63)
