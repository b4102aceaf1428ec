"""`gputrees fit`."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from sklearn.base import clone

import gputrees
from gputrees.cli.options import Family, Hints, Task
from gputrees.cli.output import check_destination
from gputrees.cli.scores import outcomes, score_lines
from gputrees.cli.terminal import counted, listed, note, say
from gputrees.cli.training import Roles, Training, read_training
from gputrees.data.columns import Kind

STEMS = {
    Family.BOOSTING: "GradientBoosting",
    Family.FOREST: "RandomForest",
    Family.EXTRA_TREES: "ExtraTrees",
    Family.ADABOOST: "AdaBoost",
    Family.TREE: "DecisionTree",
    Family.C45: "C45",
    Family.ID3: "ID3",
}
ONLY_CLASSIFY = Family.C45, Family.ID3
WORDS = {"true": True, "false": False, "none": None}
SEED = 0
LEAST_HELD_OUT = 2
TOP_FEATURES = 10


def fit(
    path: Path,
    hints: Hints,
    roles: Roles,
    family: Family,
    task: Task | None,
    settings: Sequence[str],
    holdout: float,
    output: Path,
) -> None:
    check_destination(output, [path])
    parameters = {"random_state": SEED} | dict(map(_setting, settings))
    if family in ONLY_CLASSIFY and task is Task.REGRESSION:
        raise ValueError(f"--model {family} only classifies. For regression, use --model tree.")
    data = read_training(
        path, hints, roles, Task.CLASSIFICATION if family in ONLY_CLASSIFY else task, family not in ONLY_CLASSIFY
    )
    model = _estimator(family, data.task, parameters)
    classes = f" into {len(pc.unique(data.y)):,} classes" if data.task is Task.CLASSIFICATION else ""
    inferred = "" if task or family in ONLY_CLASSIFY else " (inferred; --task overrides)"
    say(f"Task: {data.task} of {roles.target!r}{classes}{inferred}")
    score = _held_out_score(model, data, holdout)
    note(f"Fitting {type(model).__name__} on all {counted(len(data.y), 'row')}")
    model.fit(data.X, data.y)._file_ = data.file
    model.save(output)
    say(*_column_lines(model), *score, *_top_features(model), f"Saved {output}")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise ValueError(f"--set takes name=value, such as max_depth=6, not {text!r}.")
    with suppress(ValueError, SyntaxError):
        return name, ast.literal_eval(value)
    return name, WORDS.get(value.lower(), value)


def _estimator(family: Family, task: Task, parameters: dict[str, Any]) -> Any:
    model = getattr(gputrees, STEMS[family] + ("Regressor" if task is Task.REGRESSION else "Classifier"))()
    known = model.get_params()
    for name in parameters:
        if name not in known:
            advice = f"Did you mean {close[0]}?" if (close := get_close_matches(name, known)) else ""
            raise ValueError(
                f"{type(model).__name__} has no parameter {name!r}. {advice or 'It has ' + ', '.join(known) + '.'}"
            )
    return model.set_params(**parameters)


def _held_out_score(model: Any, data: Training, share: float) -> list[str]:
    """Fit a twin that never sees the held-out rows, not even to choose its bins or its rounds."""
    count = int(share * len(data.y))
    if count < LEAST_HELD_OUT:
        return ["Too few rows to hold any out, so there is no score."] if share else []
    is_held = np.random.RandomState(SEED).permutation(len(data.y)) < count  # this generator's stream never changes
    note(f"Fitting on {counted(len(data.y) - count, 'row')}, to score on the other {count:,}")
    twin = clone(model).fit(data.X.filter(~is_held), data.y.filter(~is_held))
    seen = outcomes(twin, data.X.filter(is_held), np.asarray(data.y.filter(is_held)))
    return [f"Held-out score, on {counted(count, 'random row')}:", *score_lines(twin, seen)]


def _column_lines(model: Any) -> list[str]:
    columns = list(zip(model.schema_.names, model.schema_.features, strict=True))
    names = {kind: [name for name, feature in columns if feature.kind is kind] for kind in Kind}
    return [f"Columns of {kind.value}: {listed(own)}" for kind, own in names.items() if own]


def _top_features(model: Any) -> list[str]:
    shares = model.feature_importances_
    top = [at for at in np.argsort(-shares, kind="stable")[:TOP_FEATURES] if shares[at] > 0]
    lines = [f"  {shares[at]:6.1%}  {model.schema_.names[at]}" for at in top]
    return ["Top features, by share of the gain:", *lines] if top else ["The model found no split."]
