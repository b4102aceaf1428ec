"""Naive versions of the engine, too slow to use and short enough to trust."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from gputrees_backends.layout import MOST_LISTED, NO_MISSING


def histogram(codes, cells, rows, bin_counts):
    """Sum cells[row] by codes[feature, row], in Python integers."""
    sums = [[[0, 0] for _ in range(count)] for count in bin_counts]
    for row in rows:
        for feature, bins in enumerate(sums):
            bins[codes[feature, row]][0] += int(cells[row, 0])
            bins[codes[feature, row]][1] += int(cells[row, 1])
    return sums


@dataclass
class Split:
    gain: float
    feature: int
    left_codes: list  # the occupied ones, in the order in which they were taken
    missing_left: int
    value: int
    mass: int


def best_split(criterion, context, sums, categorical, features):
    """Try every split in the order of the tie rule, and keep the first of the best."""
    best = None
    for feature in features:
        bins = sums[feature]
        occupied = [code for code, (_, mass) in enumerate(bins) if mass]
        if categorical[feature]:
            ranks = {code: criterion.rank(context, *bins[code]) for code in occupied}
            orders = [sorted(occupied, key=lambda code: sign * ranks[code])[:MOST_LISTED] for sign in (1, -1)]
            sides = [order[:count] for order in orders for count in range(1, len(order) + 1)]
        else:
            numbers = [code for code in occupied if code]
            sides = [numbers[:count] for count in range(1, len(numbers) + 1)]
            sides += [[0, *side] for side in sides if 0 in occupied]
        for side in sides:
            value, mass = (sum(bins[code][word] for code in side) for word in (0, 1))
            if categorical[feature]:
                gain = criterion.subset_gain(context, value, mass, len(side), len(occupied))
            else:
                gain = criterion.gain(context, value, mass)
            if gain > (best.gain if best else 0):
                best = Split(gain, feature, side, int(0 in side) if 0 in occupied else NO_MISSING, value, mass)
    return best


def textbook_tree(X, gradients, hessians, *, l2, max_depth, max_leaf_nodes, min_samples_leaf, min_samples_split):
    """Grow one Newton tree on raw floats, best split first. Return each row's leaf value."""

    def worth(rows):
        return gradients[rows].sum() ** 2 / (hessians[rows].sum() + l2)

    def offer(rows, depth):
        options = []
        for column in X[rows].T:
            for threshold in np.unique(column[~np.isnan(column)]):
                for left in (column <= threshold, ~(column > threshold)):
                    if min(left.sum(), (~left).sum()) >= min_samples_leaf:
                        options.append((worth(rows[left]) + worth(rows[~left]) - worth(rows), rows[left], rows[~left]))
        gain, *children = max(options, key=lambda option: option[0], default=[0])
        values[rows] = -gradients[rows].sum() / (hessians[rows].sum() + l2)
        if gain > 0 and depth < (max_depth or math.inf) and len(rows) >= min_samples_split:
            heapq.heappush(heap, (-gain, rows[0], depth, children))

    values, heap, leaves = np.zeros(len(X)), [], 1
    offer(np.arange(len(X)), 0)
    while heap and leaves < (max_leaf_nodes or math.inf):
        _, _, depth, children = heapq.heappop(heap)
        leaves += 1
        for rows in children:
            offer(rows, depth + 1)
    return values


def leaves_of(trees, X):
    """Walk each row of numbers and category codes down each tree. Return the (rows, trees) nodes."""
    sets = dict(
        zip(
            np.flatnonzero(np.isnan(trees.threshold)),
            np.split(trees.set_codes, np.cumsum(trees.set_sizes)),
            strict=False,
        )
    )
    left_child = trees.left_child

    def walk(node, row):
        while left_child[node] >= 0:
            value = row[trees.feature[node]]
            if node in sets:
                left = value in sets[node]
            else:
                left = trees.missing_go_to_left[node] if np.isnan(value) else value <= trees.threshold[node]
            node = left_child[node] + (not left)
        return node

    return np.array([[walk(root, row) for root in trees.roots] for row in X])
