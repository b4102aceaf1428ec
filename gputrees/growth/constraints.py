"""Monotonic and interaction constraints, and the formulas that keep them."""

from typing import NamedTuple

import numpy as np

from gputrees.growth.fields import FEATURE_COUNT, GROUP_WORDS, HIGH, LOW, MOST_ON_PATH, RULE_FIELDS, UP
from gputrees.numerics.elementary import clamp
from gputrees_backends.formulas import Ints, bits_float, float_bits
from gputrees_backends.layout import FEATURE, NODE_FIELDS
from gputrees_backends.protocol import HostArray


class Constraints(NamedTuple):
    directions: HostArray  # for each feature: 1 if predictions may only rise with it, -1 if only fall, else 0
    groups: HostArray  # (features, groups) flags. If there are any groups, one must hold all the features on a path
    most_on_path: int  # 1 or 2 distinct features; 0 for no limit

    def words(self) -> HostArray:
        """Return `groups` with its flags as bits."""
        padded = np.pad(self.groups, ((0, 0), (0, -self.groups.shape[1] % 64)))
        return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.int64)


def unconstrained(feature_count: int) -> Constraints:
    return Constraints(np.zeros(feature_count, np.int64), np.zeros((feature_count, 0), bool), 0)


def within_bounds(node: Ints, value: float) -> float:
    return clamp(value, bits_float(node[LOW]), bits_float(node[HIGH]))


def pass_bounds_down(parent: Ints, left: Ints, right: Ints, direction: int, middle: float) -> None:
    """Keep everything below one child on its side of `middle`, if the split's feature has a direction."""
    divide = float_bits(within_bounds(parent, middle))
    left[LOW] = divide if direction < 0 else parent[LOW]
    left[HIGH] = divide if direction > 0 else parent[HIGH]
    right[LOW] = divide if direction > 0 else parent[LOW]
    right[HIGH] = divide if direction < 0 else parent[HIGH]


def may_interact(node: Ints, feature: int, rules: Ints) -> bool:
    """Tell whether a feature may join those that the node's ancestors split on."""
    above = 0  # where an ancestor's row starts, counting from the node's
    other = feature
    while rules[MOST_ON_PATH] > 0 and node[above + UP] != 0:
        above -= node[above + UP] * NODE_FIELDS
        if node[above + FEATURE] != feature and node[above + FEATURE] != other:
            if other != feature or rules[MOST_ON_PATH] == 1:
                return False
            other = node[above + FEATURE]
    words = rules[GROUP_WORDS]
    for word in range(words):
        first = RULE_FIELDS + rules[FEATURE_COUNT] + word
        shared = rules[first + feature * words]
        above = 0
        while shared != 0 and node[above + UP] != 0:
            above -= node[above + UP] * NODE_FIELDS
            shared &= rules[first + node[above + FEATURE] * words]
        if shared != 0:
            return True
    return words == 0
