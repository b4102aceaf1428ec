"""What the formulas of a direct search share: the job, a team's scratch memory, and a pool for lists."""

from typing import NamedTuple

from gputrees_backends.formulas import Floats, Ints, Unsigned, fetch_add, past
from gputrees_backends.formulas.team import LANE, LANES, last_lane

# The criteria.
GINI = 0
ENTROPY = 1
SQUARED_ERROR = 2
POISSON = 3
ABSOLUTE_ERROR = 4

MOST_DIGIT_BITS = 11  # of one pass of a sort
ROW_ARRAYS = 4  # that `Work` has for a node's rows, besides `amounts`
EXTRA_SLOTS = 2  # a histogram's weight and count
STOCK_WORDS = 2
POOL_CHUNK = 256  # words that a team takes from the pool at once, so that teams seldom contend for its cursor


class Job(NamedTuple):
    """What holds for a whole batch of trees. Tables are flat."""

    by_column: Unsigned
    by_row: Unsigned
    code_size: int
    scattered_rows: int  # a node with fewer reads `by_row`, where its features share cache lines
    row_count: int
    feature_count: int
    columns: Ints
    edges: Floats
    edge_step: int
    most_categories: int

    criterion: int
    targets: Floats  # (rows, outputs): values, or the slots of classes
    outputs: int
    slots: int  # the outputs of a regression; the classes of all outputs together
    weights: Ints  # (trees, rows): whole numbers if `whole`, else the bits of floats
    whole: bool

    orders: Ints  # (trees, order_count, order_length): each tree's features, shuffled a few times
    order_count: int
    order_length: int
    features_drawn: int
    at_random: bool  # each feature offers one random split
    least_leaf_rows: int
    least_split_rows: int
    least_leaf_share: float  # of the tree's weight
    least_decrease: float

    small_rows: int  # a node with more is large: `parts` wide teams share its features
    parts: int
    positions: int  # in the list of rows
    cell_words: int  # the largest histogram
    roomy: Ints  # for each part, the row arrays of the large nodes
    found: Ints  # (stretches of small_rows positions, parts, NODE_FIELDS): each part's best split


class Work(NamedTuple):
    """A team's arrays. Those marked *clean* are all zero between uses."""

    pool: Ints  # shared by all teams; its first word counts the words taken
    stock: Ints  # the start and end of what is left of the team's chunk
    cells: Ints  # clean
    digits: Ints
    # For each slot.
    slot_map: Ints  # clean
    slot_ids: Ints  # of the slots that the node has, ascending
    totals: Ints
    carry: Ints
    # For each category.
    category_sums: Ints  # clean; two words each
    present: Ints
    places: Ints
    members: Ints
    # For each of the node's rows.
    units: Ints  # its weight
    codes: Ints
    keys: Ints
    spare: Ints
    amounts: Ints  # (outputs, rows): its class's place in `slot_ids`, or its weight times its value


def scratch_words(job: Job, rows: int) -> int:
    """Return the size of the scratch that `lay_out` divides, with row arrays for `rows`."""
    tables = 4 * (job.slots + EXTRA_SLOTS) + 5 * (job.most_categories + 1)
    return STOCK_WORDS + job.cell_words + (1 << MOST_DIGIT_BITS) + tables + (ROW_ARRAYS + job.outputs) * rows


def lay_out(job: Job, scratch: Ints, pool: Ints, row_arrays: Ints, size: int) -> Work:
    digits = past(scratch, STOCK_WORDS + job.cell_words)
    slots = job.slots + EXTRA_SLOTS
    by_slot = past(digits, 1 << MOST_DIGIT_BITS)
    categories = job.most_categories + 1
    by_category = past(by_slot, 4 * slots)
    return Work(
        pool,
        scratch,
        past(scratch, STOCK_WORDS),
        digits,
        by_slot,
        past(by_slot, slots),
        past(by_slot, 2 * slots),
        past(by_slot, 3 * slots),
        by_category,
        past(by_category, 2 * categories),
        past(by_category, 3 * categories),
        past(by_category, 4 * categories),
        row_arrays,
        past(row_arrays, size),
        past(row_arrays, 2 * size),
        past(row_arrays, 3 * size),
        past(row_arrays, ROW_ARRAYS * size),
    )


def open_list(pool: Ints, stock: Ints, count: int, width: int) -> int:
    """Return the place of a new list in the pool: its count, then room for that many items of `width` words."""
    start = 0
    if LANE == LANES - 1:
        words = 1 + count * width
        if stock[0] + words > stock[1]:
            start = fetch_add(pool, 0, words + POOL_CHUNK)
            stock[0] = start
            stock[1] = start + words + POOL_CHUNK
        start = stock[0]
        stock[0] = start + words
        pool[start] = count
    return last_lane(start)
