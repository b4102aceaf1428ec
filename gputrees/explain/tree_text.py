"""A tree's rules as indented text."""

from typing import Any

import numpy as np

from gputrees.explain.arguments import check_counts
from gputrees.explain.labels import WHOLE, counted, rounded, with_rest
from gputrees.explain.outline import MOST_OUTPUTS, Outline, Wording, outline_of


def export_text(
    model: Any,
    *,
    tree: int = 0,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = None,
    show_weights: bool = False,
    max_categories: int | None = 8,
) -> str:
    """Return the rules of one of a model's trees, laid out as scikit-learn does.

    Parameters
    ----------
    model : fitted tree, or ensemble of trees
    tree : int
        Which of an ensemble's trees, from 0. In boosting, round r starts at `r * n_trees_per_iteration_`.
    feature_names, class_names : list or None
        In place of those that the model was fitted with.
    max_depth : int or None
        The depth of the deepest splits that are shown. The root's is 0.
    spacing : int
        The indent of each level.
    decimals : int or None
        Decimal places; a threshold gets more if another of its column would look the same. None suits each number.
    show_weights : bool
        Whether leaves show the training weight that they hold, by class if they have classes.
    max_categories : int or None
        The most that are named in a set.

    Examples
    --------
    >>> from gputrees import DecisionTreeClassifier, export_text
    >>> print(export_text(DecisionTreeClassifier().fit({"age": [9, 30, 40]}, ["child", "adult", "adult"])), end="")
    |--- age <= 19.5
    |   |--- class: child
    |--- age > 19.5 or missing
    |   |--- class: adult
    """
    check_counts(0, max_depth=max_depth)
    check_counts(1, spacing=spacing)
    outline = outline_of(model, tree, Wording(feature_names, class_names, decimals, max_categories, WHOLE))
    lines, waiting = [outline.caption] if outline.caption else [], [(0, 0, "")]

    def add(depth: int, text: str) -> None:
        lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}")

    while waiting:
        node, depth, condition = waiting.pop()
        if condition:
            add(depth - 1, condition)
        if (children := outline.children(node)) and (max_depth is None or depth <= max_depth):
            branches = zip(children, outline.conditions(node), strict=True)
            waiting += reversed([(child, depth + 1, own) for child, own in branches])
        else:
            add(depth, _ending(outline, node, show_weights))
    return "\n".join(lines) + "\n"


def _ending(outline: Outline, node: int, show_weights: bool) -> str:
    values, weight = outline.values(node), float(outline.tree.weight[node])
    text = f"{'class' if outline.classes else 'value'}: {outline.prediction(values)}"
    if show_weights and len(outline.classes) == 1 and weight > 0:
        present = np.flatnonzero(values)
        heaviest = present[np.argsort(-values[present], kind="stable")][:MOST_OUTPUTS]
        shown = [f"{outline.label(outline.classes[0][at])}: {rounded(weight * values[at])}" for at in heaviest]
        text += f", weights: {{{with_rest(shown, len(present))}}}"
    elif show_weights:
        text += f", weight: {rounded(weight)}"
    if outline.children(node):
        return f"truncated branch of {counted(len(outline.leaves_below(node)), 'leaf', 'leaves')}, {text}"
    return text
