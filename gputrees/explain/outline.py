"""One tree of a fitted model, binary or many-way, in words. Nodes are numbered level after level."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from gputrees.explain.arguments import check_counts, require_fitted
from gputrees.explain.labels import quoted, rounded, shortened, with_rest
from gputrees.explain.names import chosen_names, classes_by_output, column_names, is_detector, score_name
from gputrees.explain.thresholds import spell
from gputrees.model.trees import LEAF, starts_of
from gputrees_backends.protocol import HostArray

MOST_OUTPUTS = 6  # that a node lists
FEW_CATEGORIES = 3  # are named on both sides of a split
VALUE_DIGITS = 4  # of the differences between leaves


class Wording(NamedTuple):
    feature_names: Any
    class_names: Any
    decimals: int | None
    max_categories: int | None
    longest_label: int


def outline_of(model: Any, number: int, wording: Wording) -> "Outline":
    require_fitted(model)
    name = type(model).__name__
    if "_members_" in vars(model):
        raise ValueError(f"This {name} is made of estimators, not of trees. Pass one of its estimators_.")
    if is_detector(model):
        raise ValueError(f"The trees of a {name} compare pairs of pixels, so they have no rules in terms of columns.")
    count = len(model.trees_) if "trees_" in vars(model) else 1
    check_scalar(number, "tree", Integral, min_val=-count, max_val=count - 1)
    check_counts(0, decimals=wording.decimals)
    check_counts(1, max_categories=wording.max_categories)
    if "trees_" in vars(model):
        return BinaryOutline(model, int(number) % count, wording)
    return ManyWayOutline(model, wording)


class Outline:
    caption: str
    preference: HostArray | None = None  # the classes, in the order in which they win ties

    def __init__(
        self, model: Any, tree: Any, child_counts: HostArray, thresholds: tuple[HostArray, HostArray], wording: Wording
    ) -> None:
        """`thresholds` has the column and the value of each."""
        self.tree, self.wording, self.features = tree, wording, model.schema_.features
        self.first_child, self.names = 1 + starts_of(child_counts), column_names(model, wording.feature_names)
        self.classes = classes_by_output(model)
        if wording.class_names is not None and len(self.classes) == 1:
            self.classes = [chosen_names(self.classes[0], wording.class_names, "class_names")]
        self._all_thresholds, self._by_column = thresholds, {}  # type: ignore[var-annotated]

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node + 1])

    def leaves_below(self, node: int) -> HostArray:
        return np.concatenate(
            [start + np.flatnonzero(self.tree.feature[start:stop] == LEAF) for start, stop in self._levels(node)]
        )

    def _levels(self, node: int) -> Iterator[tuple[int, int]]:
        """In each level, a node's descendants are together."""
        start, stop = node, node + 1
        while start < stop:
            yield start, stop
            start, stop = self.first_child[start], self.first_child[stop]

    def conditions(self, node: int) -> list[str]:
        """Return what sends a row to each of a split's children."""
        raise NotImplementedError

    def values(self, node: int) -> HostArray:
        """Return a node's outputs, or its classes' shares."""
        raise NotImplementedError

    def rows(self, node: int) -> float:
        raise NotImplementedError

    def likeliest(self, shares: HostArray) -> int:
        return int(
            np.argmax(shares) if self.preference is None else self.preference[np.argmax(shares[self.preference])]
        )

    def label(self, label: Any) -> str:
        return quoted(label, self.wording.longest_label)

    def prediction(self, values: HostArray) -> str:
        if not self.classes:
            shown = [self._value(value) for value in values[:MOST_OUTPUTS].tolist()]
        else:
            ends = pairwise(starts_of(np.array(list(map(len, self.classes[:MOST_OUTPUTS])))))
            pairs = zip(self.classes, ends, strict=False)
            shown = [self.label(own[self.likeliest(values[start:stop])]) for own, (start, stop) in pairs]
        count = len(self.classes) or len(values)
        return shown[0] if count == 1 else f"[{with_rest(shown, count)}]"

    def _value(self, value: float) -> str:
        raise NotImplementedError

    def _name(self, node: int) -> str:
        return shortened(self.names[self.tree.feature[node]], self.wording.longest_label)

    def _threshold(self, node: int, threshold: float) -> str:
        column, (columns, thresholds) = int(self.tree.feature[node]), self._all_thresholds
        if column not in self._by_column:
            self._by_column[column] = np.unique(thresholds[columns == column])
        return spell(float(threshold), self.features[column], self._by_column[column], self.wording.decimals)


class BinaryOutline(Outline):
    def __init__(self, model: Any, number: int, wording: Wording) -> None:
        tree = model.trees_.part(number, number + 1)
        is_leaf = tree.feature == LEAF
        super().__init__(model, tree, 2 * ~is_leaf, (tree.feature, tree.threshold), wording)
        self.caption = _caption(model, number, self.classes[0] if self.classes else ())
        self.sets = dict(
            zip(np.flatnonzero(np.isnan(tree.threshold)).tolist(), pairwise(starts_of(tree.set_sizes)), strict=False)
        )
        self.is_boosted = hasattr(model, "start_scores_")
        self.classes = [] if self.is_boosted else self.classes
        vote_counts, has_votes = is_leaf.astype(np.int64), len(tree.votes) > 0
        if has_votes:
            vote_counts[is_leaf] = tree.vote_counts
        self.votes = tree.votes if has_votes else tree.value[is_leaf]
        self.slots = tree.vote_slots if has_votes else np.zeros(len(self.votes), np.int32)
        self.first_vote, self.vote_weights = starts_of(vote_counts), np.repeat(tree.weight, vote_counts)
        self.slot_count = sum(map(len, self.classes)) or int(self.slots.max()) + 1
        # Leaves at 1e9 + 0.1 and 1e9 + 0.2 need more digits than leaves at 0.1 and 0.2.
        spread = float(self.votes.max()) - float(self.votes.min())
        shared = math.log10(max(1.0, float(np.abs(self.votes).max()) / spread)) if spread else 2
        self.digits = min(17, VALUE_DIGITS + int(shared))

    def rows(self, node: int) -> float:
        return float(self.tree.count[node])

    def values(self, node: int) -> HostArray:
        """A split has the weighted mean of its leaves."""
        votes = np.concatenate([np.arange(*self.first_vote[[start, stop]]) for start, stop in self._levels(node)])
        weights = self.tree.weight[self.leaves_below(node)].sum()
        shares = self.vote_weights[votes] / weights if weights > 0 else 1.0
        return np.bincount(self.slots[votes], shares * self.votes[votes], self.slot_count)

    def _value(self, value: float) -> str:
        decimals = self.wording.decimals
        text = rounded(value, self.digits) if decimals is None else f"{value:.{decimals}f}"
        return "+" * (self.is_boosted and value > 0) + text

    def conditions(self, node: int) -> list[str]:
        name, threshold, missing_side = (
            self._name(node),
            self.tree.threshold[node],
            int(not self.tree.missing_go_to_left[node]),
        )
        if node in self.sets:
            codes = self.tree.set_codes[slice(*self.sets[node])]
            tests = self._set_tests(self.features[self.tree.feature[node]].categories, codes[codes > 0] - 1)
            missing_side = int(0 not in codes[:1])
        elif threshold == math.inf:
            tests = ["is not missing", ""]
        else:
            tests = [f"{sign} {self._threshold(node, threshold)}" for sign in ("<=", ">")]
        tests[missing_side] = f"{tests[missing_side]} or missing" if tests[missing_side] else "is missing"
        return [f"{name} {test}" for test in tests]

    def _set_tests(self, categories: Sequence[Any], left: HostArray) -> list[str]:
        """Name the smaller side's categories. The test is empty for a side that has none."""
        goes_left = np.zeros(len(categories), bool)
        goes_left[left] = True
        sides = [np.flatnonzero(goes_left), np.flatnonzero(~goes_left)]
        fewer, more = sorted(sides, key=len)

        def test(places: HostArray, one: str, many: str) -> str:
            shown = [self.label(categories[at]) for at in places[: self.wording.max_categories]]
            return f"{one} {shown[0]}" if len(places) == 1 else f"{many} {{{with_rest(shown, len(places))}}}"

        if not len(fewer):
            tests = ["", "is not missing"]
        else:
            is_short = len(more) <= min(FEW_CATEGORIES, self.wording.max_categories or FEW_CATEGORIES)
            tests = [test(fewer, "=", "in"), test(more, "=", "in") if is_short else test(fewer, "!=", "not in")]
        return tests if fewer is sides[0] else tests[::-1]


def _caption(model: Any, number: int, classes: Sequence[Any]) -> str:
    place = f"Tree {number} of {len(model.trees_):,}"
    if hasattr(model, "start_scores_"):
        added_to = (
            "each output" if len(model.trees_.votes) else score_name(model, number % len(model.start_scores_), classes)
        )
        return f"{place}: its values add to {added_to}"
    if hasattr(model, "estimator_weights_"):
        return f"{place}: its weight is {rounded(model.estimator_weights_[number])}"
    return place * hasattr(model, "estimator_")


class ManyWayOutline(Outline):
    def __init__(self, model: Any, wording: Wording) -> None:
        tree = model.tree_
        super().__init__(model, tree, tree.n_children, (tree.feature[tree.parent[1:]], tree.upper[1:]), wording)
        self.preference, self.first_vote = model._preferred_, starts_of(tree.vote_counts)
        fate = (
            "is shared among a split's branches" if model._shares_missing else "stops at a split, and takes its class"
        )
        self.caption = f"A missing or unseen value {fate}"

    def rows(self, node: int) -> float:
        return float(self.tree.weight[node])

    def values(self, node: int) -> HostArray:
        voter = node if self.tree.vote_counts[node] else self.tree.parent[node]
        votes = slice(*self.first_vote[voter : voter + 2])
        return np.bincount(self.tree.vote_slots[votes], self.tree.votes[votes], len(self.classes[0]))

    def conditions(self, node: int) -> list[str]:
        name = self._name(node)
        if categories := self.features[self.tree.feature[node]].categories:
            return [
                f"{name} = {self.label(categories[int(self.tree.upper[child]) - 1])}" for child in self.children(node)
            ]
        ends = [self._threshold(node, self.tree.upper[child]) for child in self.children(node)[:-1]]
        return [
            f"{name} <= {ends[0]}",
            *(f"{low} < {name} <= {high}" for low, high in pairwise(ends)),
            f"{name} > {ends[-1]}",
        ]
