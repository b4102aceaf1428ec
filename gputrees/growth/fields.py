"""The fields that only the grower's formulas use. `gputrees_backends.layout` has those that kernels know."""

from gputrees_backends.layout import LINK

# The node table.
KEY = LINK + 1  # a hash of the tree's key and the path to the node
THRESHOLD = LINK + 2  # of a numeric split, as a value
DROPPED = LINK + 3  # the leaf budget has cut the node off

# The rules: integers that hold for a whole fit.
COUNT_BITS = 0  # the low bits of a mass, which count rows
LEAST_LEAF_ROWS = 1
LEAST_SPLIT_ROWS = 2
FEATURE_COUNT = 3
FEATURES_DRAWN = 4
SAMPLE_BOUND = 5  # a row is sampled if its uniform draw is below this
RULE_FIELDS = 6

# The scales: floats that hold for one tree.
VALUE_SCALE = 0  # units of a cell's value in a gradient of one
HESSIAN_SCALE = 1  # units of a cell's hessian in a hessian of one
PENALTY = 2  # l2_regularization, in hessian units
LEAST_HESSIAN = 3  # of a leaf, in hessian units
NOISE = 4  # the gain that a split of pure noise is expected to have
SCALE_FIELDS = 5

# The outputs: floats that describe a finished node, in the loss's own units.
NODE_WEIGHT = 0
NODE_GAIN = 1
OUTPUT_FIELDS = 2
