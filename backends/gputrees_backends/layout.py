"""Fields of the int64 tables that kernels and formulas share. Floats are stored as their bits.

A *cell* is a pair of summable integers, a value and a mass. What they mean is the criterion's business; kernels
rely only on every row having a positive mass, so that a bin is empty exactly when its mass is zero.
"""

# The column table: a row for each feature. Code 0 of every feature is its missing bin.
OFFSET = 0  # the feature's first cell in a histogram
BIN_COUNT = 1  # the missing bin included
FIRST_EDGE = 2  # where its edges start, in the list of all the features'
CATEGORICAL = 3
COLUMN_FIELDS = 6  # the fields after CATEGORICAL are the algorithms' own
UNUSED = -1  # as a BIN_COUNT: nothing will read the feature's codes, so they need not be written

# The node table: a row for each node, level after level. Siblings are adjacent, left first.
# A row opens with a split. One feature's candidate for a node has the same first fields.
GAIN = 0  # zero for a leaf
LEFT_VALUE = 1
LEFT_MASS = 2
MISSING_LEFT = 3  # 1, 0 or NO_MISSING
BIN = 4  # numbers: the last occupied bin on the left; categories: the last one set apart
NEXT_BIN = 5  # numbers: the first occupied bin on the right, or 0 if only missing rows go right
DIRECTION = 5  # categories: 1 if the lowest ranks are set apart, -1 if the highest
CANDIDATE_FIELDS = 6
FEATURE = 6
TREE = 7
START = 8  # the node's rows are rows[START:END]; both never decrease along a level
END = 9
VALUE = 10
MASS = 11
OPEN = 12  # whether to look for a split
SOURCE = 13  # BUILD, SKIP, ROWS_ALONE, or the slot of the parent's histogram, from which to subtract the sibling's
BOUND = 14  # BOUND and LINK are the node's step (see protocol.Routing)
LINK = 15
NODE_FIELDS = 22  # the fields after LINK are the algorithms' own

NO_MISSING = -1
BUILD = -1
SKIP = -2
ROWS_ALONE = -3  # it has so few that it is searched without a histogram
NO_SPLIT = -1  # pads a list of splits

# The tally table: a row for each tree of a batch, describing its rows' statistics.
VALUE_PEAK = 0  # the largest magnitudes
MASS_PEAK = 1
FIRST_TALLY = 2  # the sums of `Quantizer.tally`
TALLY_COUNT = 5
TALLY_FIELDS = 7

# A categorical split sets apart at most this many categories: one for each lane of a warp.
MOST_LISTED = 32
