"""The few batched operations that a device supplies, and the records that they take.

Kernels hold the mechanics of a device. Every statistic comes in as a formula (see `formulas`), in a record of
named slots. Tables are int64 or float64 and C-contiguous unless said; `layout` names their fields.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy.typing as npt

from gputrees_backends.formulas import Floats, Ints

# The Array API has no static type that NumPy and CuPy both satisfy.
Array = Any
HostArray = npt.NDArray[Any]
Formula = Callable[..., Any]


class Encoder(NamedTuple):
    """Turns a number into an integer code."""

    # (value, how many of the column's first BIN_COUNT - 2 edges lie below it, the column's row, its edges)
    encode: Callable[[float, int, Ints, Floats], int]


def nothing(first: float, second: float) -> float:
    return 0.0


class Objective(NamedTuple):
    """Gives a row's two statistics for each output, before weighting."""

    # (score, target, output, a number that the row's outputs share, the output's constant) -> `value` and `mass`
    derive: Callable[[float, float, int, float, float], Any]
    term: Callable[[float, float], float] = nothing  # (score, the row's highest score)
    couple: Callable[[float, float], float] = nothing  # (that highest, its terms summed in order) -> the shared number


class Scored(NamedTuple):
    """Rows with their raw scores."""

    scores: Array  # (outputs, rows)
    targets: Array  # (outputs, rows); or (1, rows), which all outputs share
    weights: Array | None


class Quantizer(NamedTuple):
    """Turns the rows' float statistics into cells, and picks each tree's rows."""

    # (value, mass, value peak, mass peak) -> a record of five integers `first` to `fifth`, summed over rows
    tally: Callable[[float, float, float, float], Any]
    # (value, mass, the tree's scales, rules) -> a record with integer `value` and `mass`
    quantize: Callable[[float, float, Floats, Ints], Any]
    in_sample: Callable[[int, int, Ints], bool]  # (sample key, row, rules)


class Criterion(NamedTuple):
    """Scores splits. A gain of zero or less means that the split is not allowed."""

    considers: Callable[[Ints, int, Ints], bool]  # (node, feature, rules)
    prepare: Callable[[Ints, int, Floats, Ints], Any]  # (node, feature, the tree's scales, rules) -> a context
    gain: Callable[[Any, int, int], float]  # (context, left value, left mass)
    # The same for a set of categories, with their number and the number that the node's rows have.
    subset_gain: Callable[[Any, int, int, int, int], float]
    rank: Callable[[Any, int, int], float]  # orders categories; NaN for one that may not be set apart


class Routing(NamedTuple):
    """Reads a step: the two words, bound and link, that send a row on from a node.

    A leaf's step names the leaf itself as its child, and never goes right.
    """

    feature_of: Callable[[int], int]  # (link)
    child_of: Callable[[int], int]  # (link) -> the left child; the right one follows it
    goes_right: Callable[[int, int, int, Ints], bool]  # (bound, link, the row's code, sets)
    irregular: Callable[[int], bool]  # (link)
    # A step that is not irregular goes right when code - shift, wrapped to unsigned, is above bound - shift.
    # An irregular step sends an 8-bit code left when that bit is set in the words from sets[bound] on.
    shift_of: Callable[[int], int]  # (link)


class Bins(NamedTuple):
    """A binned table."""

    by_column: Array  # (features, rows) of uint8, uint16 or uint32, with any strides
    by_row: Array  # the same codes as `Backend.group_rows` lays them out; None until histograms need them
    columns: Array  # (features, COLUMN_FIELDS)
    cell_count: int  # cells in one histogram


class Batch(NamedTuple):
    """What the trees that grow together learn from."""

    statistics: Array  # (trees, rows, 2): float bits after `differentiate`, cells after `plant`
    tallies: Array  # (trees, TALLY_FIELDS)
    scales: Array  # a float row for each tree, read only by formulas
    rules: Array  # integers read only by formulas


class Fork(NamedTuple):
    """A level's splits: the children of parents[split[i]] are children[2 * i] and children[2 * i + 1]."""

    parents: Array
    split: Array  # ascending, and perhaps padded with NO_SPLIT
    children: Array


class Walk(NamedTuple):
    """Trees ready to be walked. Tree t adds to output t % outputs."""

    steps: Array  # (nodes, 2)
    values: Array  # (nodes,)
    roots: Array  # (trees,)
    sets: Array  # a table, read as one run of words
    depth: int  # of the deepest leaf


class Backend(Protocol):
    """A device. Operations write into their arguments, and give the same bits on every backend."""

    name: str
    xp: Any
    device: Any
    block_cells: int  # how much of a table to convert or move at a time
    histogram_bytes: int  # the budget for stored histograms
    cached_bytes: int  # of passing results, such as histograms, that are best used up before more are made
    batch_bytes: int  # the budget for trees that grow together
    batch_rows: int  # of all those trees: enough to keep the device busy
    # How many teams of each kind run at once, and the most rows that suit a narrow one.
    narrow_teams: int
    wide_teams: int
    narrow_team_rows: int
    unread_nodes: int  # the most in a level for which passing over absent ones is quicker than waiting for their count

    @property
    def memory(self) -> int:
        """All the bytes that this process may use on the device."""

    def activate(self) -> AbstractContextManager[object]:
        """Return the context in which all the other operations must run."""

    def receive(self, array: Array) -> Array:
        """Return `array`, from the host or from any device, on this one."""

    def download(self, array: Array) -> HostArray:
        """Return one of this device's arrays on the host."""

    def filling(self, target: HostArray) -> AbstractContextManager[Array]:
        """Give an array like `target` to write to. At the end, `target` holds what was written."""

    def each(self, formula: Formula, count: int, *arguments: Any, cost: int = 1) -> None:
        """Call `formula(index, *arguments)` for each index below `count`, in any order.

        `cost` is roughly the nanoseconds that one call takes.
        """

    def each_team(
        self, formula: Formula, count: int, scratch: Array, *arguments: Any, wide: bool, work: float = 0
    ) -> None:
        """Have a team (see `formulas.team`) call `formula(index, its row of scratch, *arguments)` for each index.

        A `wide` team suits a few large tasks, and a narrow one many small ones. `work` is roughly the most nanoseconds
        that one CPU thread would need for all of them, so that a long launch can be interrupted.
        """

    def repeatable[Result](self, work: Callable[[], Result]) -> tuple[Result, Callable[[], object]]:
        """Return the result of `work`, and a function that runs its kernels again, on the same arrays.

        So `work` may only call kernels, take views and allocate.
        """

    def untyped(self, array: Array) -> Array:
        """Return unsigned integers of any size in a form for which a formula is compiled only once."""

    def sort_rows(self, table: Array) -> Array:
        """Return the int64 `table` with each row sorted. It may be overwritten."""

    def encode(self, encoder: Encoder, block: Array, columns: Array, edges: Array, codes: Array) -> None:
        """Write the code of block[row, feature] to codes[feature, row].

        `block` is float32 or float64 with any strides; `codes` may be a slice of a longer table's rows.
        """

    def group_rows(self, by_column: Array) -> Array:
        """Return a copy of the codes in the layout from which this device builds histograms."""

    def row_width(self, feature_count: int, code_size: int) -> int:
        """Return the codes to which a row must be padded for `as_groups`."""

    def as_groups(self, padded: Array, feature_count: int) -> Array:
        """Return a view of (rows, `row_width`) codes that serves as those of `group_rows` do."""

    def differentiate(self, objective: Objective, rows: Scored, constants: Array, batch: Batch) -> None:
        """Fill the batch's weighted statistics, and raise its peaks to theirs."""

    def survey(self, quantizer: Quantizer, batch: Batch) -> None:
        """Add every row's tally to the batch's."""

    def plant(self, quantizer: Quantizer, batch: Batch, sample_key: int, roots: Array, rows: Array) -> None:
        """Quantize the statistics in place, and add the sampled rows to each tree's empty root.

        That writes their numbers to the uint32 `rows` from START on, in any order, and moves END, VALUE and MASS.
        """

    def build_histograms(self, bins: Bins, batch: Batch, rows: Array, nodes: Array, histograms: Array) -> None:
        """Set histograms[i], of shape (cells, 2), to the sums over nodes[i]'s rows, where SOURCE is BUILD."""

    def most_rows_alone(self, bins: Bins) -> int:
        """Return the size up to which a node's SOURCE should be ROWS_ALONE. It may be zero."""

    def find_splits(
        self,
        criterion: Criterion,
        bins: Bins,
        batch: Batch,
        rows: Array,
        nodes: Array,
        sets: Array,
        histograms: Array,
        parents: Array,
    ) -> None:
        """Complete the open nodes' histograms by subtraction from `parents`, and write each one's best split.

        The highest gain wins. Ties go to the lowest feature; then, for numbers, to missing rows on the right and
        the lowest bin; for categories, to the low end of the ranks and the smallest set. Equal ranks are ordered
        by code. The categories set apart go left, and are written as bits to the node's row of `sets`.
        """

    def partition(self, routing: Routing, bins: Bins, fork: Fork, sets: Array, rows: Array, target: Array) -> None:
        """Move the rows of the split nodes to their children's ranges in `target`.

        Both children start empty, at the two ends of the parent's range, and grow to meet. Rows arrive in any
        order. A pair of children of which neither is open stays empty.
        """

    def add_trees(self, routing: Routing, walk: Walk, codes: Array, scores: Array) -> None:
        """Add to scores[output, row] the leaves that codes[:, row] reaches, tree by tree.

        `codes` may have any strides, and `scores` may be a slice of a longer table's rows.
        """
