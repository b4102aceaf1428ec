"""Draws a tree from left to right, so that long conditions and many-way splits have room."""

import heapq
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputrees.explain.arguments import check_counts
from gputrees.explain.canvas import AS_TYPED, BLUE, GREY, MOST_INCHES, ORANGE, axes_or_new, pyplot
from gputrees.explain.labels import LONGEST_LABEL
from gputrees.explain.labels import rounded as short_number
from gputrees.explain.outline import Outline, Wording, outline_of

LINE_CHARACTERS = 36
FONT_SIZE = 9.0
PAD, MARGIN, COLUMN_GAP, ROW_GAP = 0.4, 1.0, 2.5, 0.6  # in font sizes
MOST_LEAVES = 1000
DEEPEST_TINT = 0.6  # on which black text can still be read
LABELS = ("all", "root", "none")


@dataclass
class Box:
    node: int | None  # None stands for the lightest branches of a split that has too many
    depth: int
    condition: str
    children: list["Box"] = field(default_factory=list)
    is_closed: bool = False
    text: Any = None
    width: float = 0.0  # these are in font sizes, and count the padding
    height: float = 0.0
    x: float = 0.0
    y: float = 0.0


def plot_tree(
    model: Any,
    *,
    tree: int = 0,
    max_depth: int | None = None,
    max_leaves: int = 32,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = False,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    precision: int | None = None,
    max_categories: int | None = 4,
    ax: Any = None,
    fontsize: float | None = None,
) -> Any:
    """Draw one of a model's trees. A box has the condition that leads to it, its prediction and its training rows.

    Parameters
    ----------
    model, tree, max_depth, feature_names, class_names, max_categories
        As for `export_text`, whose `decimals` is `precision` here.
    max_leaves : int
        The most boxes at the ends of branches. Nodes are opened level by level, the heaviest first.
    label : {"all", "root", "none"}
        Which boxes say what their figures are.
    filled, rounded : bool
        Whether boxes are coloured by their class or value, and have round corners.
    impurity, node_ids, proportion : bool
        Whether boxes show a CART node's impurity; its number; and a share of the rows in place of their count.
    ax : matplotlib Axes or None
        None makes a figure of the size that the tree needs.
    fontsize : float or None
        None is 9 points, or less if the tree would not fit.

    Returns
    -------
    matplotlib Axes
    """
    check_counts(0, max_depth=max_depth, precision=precision)
    check_counts(2, max_leaves=max_leaves)
    if max_leaves is None or max_leaves > MOST_LEAVES:
        raise ValueError(f"max_leaves must be at most {MOST_LEAVES}; got {max_leaves}. export_text has no limit.")
    if label not in LABELS:
        raise ValueError(f"label must be one of {list(LABELS)}; got {label!r}.")
    class_names = None if isinstance(class_names, bool) else class_names  # scikit-learn needs True to show classes
    outline = outline_of(model, tree, Wording(feature_names, class_names, precision, max_categories, LONGEST_LABEL))
    boxes = _open(outline, max_depth, max_leaves)
    values = {box.node: outline.values(box.node) for box in boxes if box.node is not None}
    colours = _colours(outline, values) if filled else {}
    is_new, ax = ax is None, axes_or_new(ax, 6, 4)
    ax.set_axis_off()
    notes = [outline.caption, "A dashed box has branches that are not shown" * any(box.is_closed for box in boxes)]
    ax.set_title("\n".join(filter(None, notes)), loc="center", fontsize=fontsize or FONT_SIZE, **AS_TYPED)
    for box in boxes:
        lines = textwrap.wrap(box.condition, LINE_CHARACTERS, break_on_hyphens=False, subsequent_indent="  ")
        if box.node is not None:
            figures = _figures(model, outline, box.node, values[box.node], impurity, node_ids, proportion)
            is_labelled = label == "all" or (label == "root" and box.node == 0)
            lines += [f"{name}: {figure}" if is_labelled else figure for name, figure in figures.items()]
        frame = {"boxstyle": f"{'round' if rounded else 'square'},pad={PAD}", "edgecolor": "#555555"}
        frame |= {"facecolor": colours.get(box.node, "white"), "linestyle": "--" if box.is_closed else "-"}
        box.text = ax.text(
            0, 0, "\n".join(lines), va="center", fontsize=FONT_SIZE, bbox=frame, in_layout=False, **AS_TYPED
        )
    _arrange(ax, boxes, is_new, fontsize)
    return ax


def _open(outline: Outline, max_depth: int | None, max_leaves: int) -> list[Box]:
    """Return the boxes, each after its parent."""
    boxes, waiting, room = [Box(0, 0, "")], [(0, 0.0, 0, 0)], max_leaves - 1
    while waiting and room:
        *_, place, node = heapq.heappop(waiting)
        box, children = boxes[place], outline.children(node)
        # A split with too many branches shows its heaviest, and leaves room for the rest of its level.
        rivals = sum(depth == box.depth for depth, *_ in waiting)
        most = len(children) if len(children) <= room + 1 else room // (rivals + 1)
        if not most or (max_depth is not None and box.depth > max_depth):
            continue
        shown = sorted(sorted(children, key=outline.rows, reverse=True)[:most])
        conditions = outline.conditions(node)
        box.children = [Box(child, box.depth + 1, conditions[child - children.start]) for child in shown]
        for at, child in enumerate(shown):
            heapq.heappush(waiting, (box.depth + 1, -outline.rows(child), len(boxes) + at, child))
        if len(shown) < len(children):
            box.children.append(Box(None, box.depth + 1, f"{len(children) - len(shown):,} more branches"))
        boxes += box.children
        room -= len(box.children) - 1
    for box in boxes:
        box.is_closed = box.node is None or bool(outline.children(box.node) and not box.children)
    return boxes


def _figures(
    model: Any, outline: Outline, node: int, values: Any, impurity: bool, node_ids: bool, proportion: bool
) -> dict[str, str]:
    figures, rows = {"node": f"#{node}"} if node_ids else {}, outline.rows(node)
    share = f" ({values.max():.0%})" * (len(outline.classes) == 1 and rows > 0)
    figures["class" if outline.classes else "value"] = outline.prediction(values) + share
    figures["samples"] = f"{rows / outline.rows(0):.1%}" if proportion else f"{rows:,.2f}".rstrip("0").rstrip(".")
    if impurity and hasattr(outline.tree, "impurity") and not hasattr(model, "start_scores_"):
        figures[getattr(model, "estimator_", model).criterion] = short_number(outline.tree.impurity[node])
    return figures


def _colours(outline: Outline, values: dict[int, Any]) -> dict[int | None, Any]:
    """The surer a class, or the further a value from the root's, the deeper the colour."""
    colours = pyplot().matplotlib.colors
    if len(outline.classes) == 1:
        winners = {node: outline.likeliest(own) for node, own in values.items()}
        palette = dict(
            zip(sorted(set(winners.values())), np.resize(list(colours.TABLEAU_COLORS), len(values)), strict=False)
        )
        margins = {node: np.ptp(np.sort(np.append(own, 0))[-2:]) for node, own in values.items()}
        tints = {node: (palette[winners[node]], margins[node]) for node in values}
    elif len(values[0]) == 1:
        steps = {node: own[0] - values[0][0] for node, own in values.items()}
        longest = max(map(abs, steps.values())) or 1.0
        tints = {node: (ORANGE if step > 0 else BLUE, abs(step) / longest) for node, step in steps.items()}
    else:
        return {}
    return {node: 1 - DEEPEST_TINT * tint * (1 - np.array(colours.to_rgb(hue))) for node, (hue, tint) in tints.items()}


def _place(boxes: list[Box]) -> tuple[float, float]:
    """Give each depth a column and each branch a band of its own. Return the width and the height of it all."""
    widths = np.zeros(max(box.depth for box in boxes) + 1)
    np.maximum.at(widths, [box.depth for box in boxes], [box.width + COLUMN_GAP for box in boxes])
    lefts, bands, tops = np.cumsum(widths) - widths, {}, {id(boxes[0]): 0.0}  # type: ignore[var-annotated]
    for box in reversed(boxes):
        bands[id(box)] = max(box.height + ROW_GAP, sum(bands[id(child)] for child in box.children))
    for box in boxes:
        top, band = tops[id(box)], bands[id(box)]
        box.x, box.y = lefts[box.depth] + MARGIN, top + band / 2
        top += (band - sum(bands[id(child)] for child in box.children)) / 2
        for child in box.children:
            tops[id(child)], top = top, top + bands[id(child)]
    return float(widths.sum()) - COLUMN_GAP + 2 * MARGIN, bands[id(boxes[0])]


def _arrange(ax: Any, boxes: list[Box], resizes: bool, fontsize: float | None) -> None:
    figure = ax.get_figure(root=True)
    pixels = figure.dpi / 72  # in a point
    for box in boxes:
        box.width, box.height = box.text.get_window_extent().size / (FONT_SIZE * pixels) + 2 * PAD
    width, height = _place(boxes)
    if resizes:
        inches = np.array([width, height]) * (fontsize or FONT_SIZE) / 72 + (0.2, 0.5)
        least = ax.title.get_window_extent().width / figure.dpi + 0.5, 1
        figure.set_size_inches(np.maximum(inches * min(1.0, MOST_INCHES / inches.max()), least))
    if figure.get_layout_engine():
        figure.get_layout_engine().execute(figure)
    room = ax.get_window_extent().size / pixels
    size = fontsize or min(FONT_SIZE, *(room / (width, height)))
    left, top = np.maximum(room / size - (width, height), 0) / 2
    ax.set(xlim=(-left, width + left), ylim=(height + top, -top))
    for box in boxes:
        box.text.set(position=(box.x + PAD, box.y), fontsize=size)
        for child in box.children:  # from under the parent, which hides the start
            fork = child.x - COLUMN_GAP / 2
            ax.plot([box.x + PAD, fork, fork, child.x + PAD], [box.y, box.y, child.y, child.y], color=GREY, linewidth=1)
