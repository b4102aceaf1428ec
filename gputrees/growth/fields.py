"""The fields that only the grower's formulas use. `gputrees_backends.layout` has those that kernels know."""

from gputrees_backends.layout import LEFT_MASS, LEFT_VALUE, LINK, MASS, SOURCE, VALUE

# The node table.
KEY = LINK + 1  # a hash of the tree's key and the path to the node
THRESHOLD = LINK + 2  # of a numeric split, as a value
DESCENDANTS = LINK + 3  # of a root, with any that were later cut off
LOW = LINK + 4  # the bounds on its value
HIGH = LINK + 5
UP = LINK + 6  # how many rows before it its parent is; zero for a root

# A finished node is described in the user's units, in fields that the search no longer needs.
NODE_VALUE = VALUE
NODE_ROWS = MASS
NODE_WEIGHT = LEFT_MASS
NODE_IMPURITY = LEFT_VALUE
NODE_VOTES = SOURCE  # the place of their list

# The rules: integers that hold for a whole fit.
COUNT_BITS = 0  # the low bits of a mass, which count rows
LEAST_LEAF_ROWS = 1
LEAST_SPLIT_ROWS = 2
FEATURE_COUNT = 3
FEATURES_DRAWN = 4
SAMPLE_BOUND = 5  # a row is sampled if its uniform draw is below this
FEATURES_PER_TREE = 6
MOST_ON_PATH = 7  # distinct features; zero for no limit
GROUP_WORDS = 8
# Then each feature's monotonic direction; then for each, GROUP_WORDS with a bit for each group that holds it.
RULE_FIELDS = 9

# The scales: floats that hold for one tree.
VALUE_SCALE = 0  # units of a cell's value in a gradient of one
HESSIAN_SCALE = 1  # units of a cell's hessian in a hessian of one
PENALTY = 2  # l2_regularization, in hessian units
LEAST_HESSIAN = 3  # of a leaf, in hessian units
NOISE = 4  # the gain that a split of pure noise is expected to have
L1_PENALTY = 5  # in value units
LEAST_GAIN = 6  # in the units of a gain
LONGEST_STEP = 7  # that the search allows for, in the loss's units
SCALE_FIELDS = 8
