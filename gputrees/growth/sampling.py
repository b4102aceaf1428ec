"""Formulas that decide which rows a tree sees and which features a node may split on."""

from gputrees.growth.constraints import may_interact
from gputrees.growth.fields import (
    COUNT_BITS,
    FEATURE_COUNT,
    FEATURES_DRAWN,
    FEATURES_PER_TREE,
    GROUP_WORDS,
    KEY,
    LEAST_SPLIT_ROWS,
    RULE_FIELDS,
    SAMPLE_BOUND,
    UP,
)
from gputrees.numerics.hashing import UNIFORM_BITS, derive, shuffled, uniform
from gputrees_backends.formulas import Ints
from gputrees_backends.layout import MASS, NODE_FIELDS

# What a key is used for. A node's key gives its children's by their side, 0 or 1.
FOR_FEATURES = 2
FOR_THRESHOLDS = 3
FOR_ORDERS = 4
FOR_SUBSETS = 5
FOR_PERMUTATIONS = 6
FOR_ROWS = -2


def rows_in(mass: int, rules: Ints) -> int:
    return mass & ((1 << rules[COUNT_BITS]) - 1)


def may_split(mass: int, rules: Ints) -> bool:
    return rows_in(mass, rules) >= rules[LEAST_SPLIT_ROWS]


def in_sample(sample_key: int, row: int, rules: Ints) -> bool:
    return rules[SAMPLE_BOUND] == 1 << UNIFORM_BITS or uniform(sample_key, row) < rules[SAMPLE_BOUND]


def in_spread_sample(sample_key: int, row: int, rules: Ints) -> bool:
    """The rules end with the number, in the whole table, of each row that this machine holds."""
    return in_sample(sample_key, rules[RULE_FIELDS + rules[FEATURE_COUNT] * (1 + rules[GROUP_WORDS]) + row], rules)


def considers(node: Ints, feature: int, rules: Ints) -> bool:
    place = feature
    if rules[FEATURES_PER_TREE] < rules[FEATURE_COUNT]:
        root = 0
        while node[root + UP] != 0:
            root -= node[root + UP] * NODE_FIELDS
        place = shuffled(derive(node[root + KEY], FOR_SUBSETS), feature, rules[FEATURE_COUNT])
    if place < rules[FEATURES_PER_TREE] and rules[FEATURES_DRAWN] < rules[FEATURES_PER_TREE]:
        place = shuffled(derive(node[KEY], FOR_FEATURES), place, rules[FEATURES_PER_TREE])
    allowed = may_interact(node, feature, rules)
    return place < rules[FEATURES_DRAWN] and allowed and may_split(node[MASS], rules)
