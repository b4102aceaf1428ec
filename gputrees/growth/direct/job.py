"""What the formulas of a direct search share: the job, a team's scratch memory, and a pool for lists."""

from typing import NamedTuple

from gputrees_backends.formulas import Floats, Ints, Unsigned, fetch_add, past
from gputrees_backends.formulas.packs import BOUND_ROWS, OVERHANG
from gputrees_backends.formulas.team import LANE, LANES, last_lane, uniform

# The criteria.
GINI = 0
ENTROPY = 1
SQUARED_ERROR = 2
POISSON = 3
ABSOLUTE_ERROR = 4

MOST_DIGIT_BITS = 11  # of one pass of a sort. Dealing rows borrows its table, for marks and a set of 2**16 bits
ROW_ARRAYS = 6  # that `Work` has for a node's rows, besides `amounts`
COPIES = 4  # of a histogram that many rows fill, so that an add seldom waits for the one before
# Teams take words of the pool, and rows of the node table, a chunk at a time. The pool opens with the two cursors.
WORDS_TAKEN = 0
NODES_TAKEN = 1
CURSORS = 2
POOL_CHUNK = 256
NODE_CHUNK = 62
STOCK_WORDS = 8  # four are used; the rest align what follows
# See `screening`. A tile is at most as wide as a warp.
MOST_SCREENED = 96
MOST_SCREENED_WORDS = 3
TILE_WORDS = 32 * (MOST_SCREENED + 2 + (1 + MOST_SCREENED_WORDS) * BOUND_ROWS) + MOST_SCREENED_WORDS * MOST_SCREENED


class Job(NamedTuple):
    """What holds for a whole batch of trees. Tables are flat."""

    by_column: Unsigned
    by_row: Unsigned  # for a sparse table, the room that `sparse` works in
    sparse_columns: Ints  # see `SparseCodes`
    sparse_rows: Ints
    marks: int  # words of scratch in which to mark the features that a node's rows have entries in
    code_size: int
    scattered_rows: int  # a node with fewer reads `by_row`, where its features share cache lines
    row_count: int
    feature_count: int
    columns: Ints
    edges: Floats
    most_categories: int
    code_mask: int  # covers any code that a row is given

    criterion: int
    targets: Floats  # (rows, outputs): values, or the slots of classes
    outputs: int
    slots: int  # the outputs of a regression; the classes of all outputs together
    whole: bool  # weights are whole numbers
    packs: bool  # see `packing`

    orders: Ints  # (trees, order_count, order_length): each tree's features, shuffled a few times
    order_count: int
    order_length: int
    features_drawn: int
    at_random: bool  # each feature offers one random split
    monotonic: bool
    directions: Ints  # for each feature
    deepest: int
    least_leaf_rows: int
    least_split_rows: int
    least_leaf_share: float  # of the tree's weight
    least_decrease: float

    small_rows: int  # a node with more is large: `parts` wide teams share its features
    parts: int
    positions: int  # in the list of rows, and an overhang for each stretch of small_rows
    pool: Ints  # for lists. If it overflows, the batch is grown again
    pool_words: int
    may_be_cut: bool  # splits may be undone, so every node needs its votes
    cell_words: int  # the largest histogram
    roomy: Ints  # for each part, the row arrays of the large nodes
    found: Ints  # (stretches of small_rows positions, parts, NODE_FIELDS): each part's best split


@uniform
class Work(NamedTuple):
    """A team's arrays. Those marked *clean* are all zero between uses."""

    stock: Ints  # the start and end of what is left of its two chunks
    cells: Ints  # clean
    word_sums: Ints
    digits: Ints
    tile: Ints
    shortlist: Ints
    marks: Ints
    # For each slot.
    slot_map: Ints  # clean; COPIES of it
    slot_ids: Ints  # of the slots that the node has, ascending
    totals: Ints
    carry: Ints
    centres: Ints  # the bits of its prediction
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
    packed: Ints
    sums: Ints
    amounts: Ints  # (outputs, rows): its class's place in `slot_ids`, or its weight times its value


def scratch_words(job: Job, rows: int) -> int:
    """Return the size of the scratch that `lay_out` divides, with row arrays for `rows`."""
    tables = (4 + COPIES) * job.slots + 5 * (job.most_categories + 1)
    fixed = STOCK_WORDS + TILE_WORDS + 2 * job.cell_words + (1 << MOST_DIGIT_BITS) + job.features_drawn + 1
    return fixed + job.marks + tables + (ROW_ARRAYS + job.outputs) * rows


def digits_of(job: Job, scratch: Ints) -> Ints:
    return past(scratch, STOCK_WORDS + TILE_WORDS + 2 * job.cell_words)


def lay_out(job: Job, scratch: Ints, row_arrays: Ints, rows: int, weights: Ints) -> Work:
    size = rows + OVERHANG
    digits = digits_of(job, scratch)
    slots = job.slots
    by_slot = past(digits, 1 << MOST_DIGIT_BITS)
    categories = job.most_categories + 1
    by_category = past(by_slot, (4 + COPIES) * slots)
    return Work(
        scratch,
        past(scratch, STOCK_WORDS + TILE_WORDS),
        past(scratch, STOCK_WORDS + TILE_WORDS + job.cell_words),
        digits,
        past(scratch, STOCK_WORDS),
        past(by_category, 5 * categories),
        past(by_category, 5 * categories + job.features_drawn + 1),
        past(by_slot, 4 * slots),
        by_slot,
        past(by_slot, slots),
        past(by_slot, 2 * slots),
        past(by_slot, 3 * slots),
        by_category,
        past(by_category, 2 * categories),
        past(by_category, 3 * categories),
        past(by_category, 4 * categories),
        weights if job.whole else row_arrays,
        past(row_arrays, size),
        past(row_arrays, 2 * size),
        past(row_arrays, 3 * size),
        past(row_arrays, 4 * size),
        past(row_arrays, 5 * size),
        past(row_arrays, ROW_ARRAYS * size),
    )


def _take(pool: Ints, cursor: int, stock: Ints, amount: int, chunk: int) -> int:
    start = 0
    if LANE == LANES - 1:
        if stock[0] + amount > stock[1]:
            start = fetch_add(pool, cursor, amount + chunk)
            stock[0] = start
            stock[1] = start + amount + chunk
        start = stock[0]
        stock[0] = start + amount
    return last_lane(start)


def open_list(job: Job, work: Work, count: int, width: int) -> int:
    """Return the place of a new list: its count, then room for that many items of `width` words; 0 if there is none."""
    start = _take(job.pool, WORDS_TAKEN, work.stock, 1 + count * width, POOL_CHUNK)
    if start + 1 + count * width > job.pool_words:
        return 0
    if LANE == 0:
        job.pool[start] = count
    return start


def open_pair(job: Job, scratch: Ints) -> int:
    """Return the first of two new rows of the node table."""
    return _take(job.pool, NODES_TAKEN, past(scratch, 2), 2, NODE_CHUNK)
