"""What a user decides about the shape of the trees."""

from dataclasses import dataclass

import numpy as np

from gputrees.growth import fields
from gputrees.growth.constraints import Constraints
from gputrees.numerics.hashing import UNIFORM_BITS
from gputrees_backends.protocol import HostArray


@dataclass(frozen=True)
class Settings:
    """Parameters resolved to counts. None is no limit."""

    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_split: int
    min_samples_leaf: int
    features_drawn: int
    subsample: float
    features_per_tree: int
    constraints: Constraints

    def deepest(self, row_count: int) -> int:
        """A tree of n leaves is less than n deep."""
        return min(self.max_depth or row_count, row_count, (self.max_leaf_nodes or 2**62) - 1)

    def rules(self, row_count: int, feature_count: int) -> HostArray:
        """Return the integers that formulas read."""
        rules = np.empty(fields.RULE_FIELDS, np.int64)
        least_leaf = min(self.min_samples_leaf, row_count)
        rules[fields.COUNT_BITS] = row_count.bit_length()
        rules[fields.LEAST_LEAF_ROWS] = least_leaf
        rules[fields.LEAST_SPLIT_ROWS] = max(min(self.min_samples_split, row_count + 1), 2 * least_leaf)
        rules[fields.FEATURE_COUNT] = feature_count
        rules[fields.FEATURES_DRAWN] = self.features_drawn
        rules[fields.SAMPLE_BOUND] = int(self.subsample * 2**UNIFORM_BITS)
        rules[fields.FEATURES_PER_TREE] = self.features_per_tree
        words = self.constraints.words()
        rules[fields.MOST_ON_PATH], rules[fields.GROUP_WORDS] = self.constraints.most_on_path, words.shape[1]
        return np.concatenate([rules, self.constraints.directions, words.ravel()])
