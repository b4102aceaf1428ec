"""`gputrees evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from gputrees.cli.delimited import open_source
from gputrees.cli.known import KnownColumns, as_input, feature_names, schema_of, wanted_header
from gputrees.cli.options import Hints
from gputrees.cli.predicting import check_unnamed_columns, load_fitted, with_saved_hints
from gputrees.cli.scores import Outcomes, outcomes, rows_of, score_lines
from gputrees.cli.sources import find
from gputrees.cli.terminal import counted, listed, note, say, working
from gputrees.data.columns import Kind
from gputrees.data.schema import NUMBER, Feature


def evaluate(model_path: Path, path: Path, hints: Hints, dropped: Sequence[str], target: str | None) -> None:
    model = load_fitted(model_path)
    if not (is_regressor(model) or (is_classifier(model) and isinstance(model.classes_, np.ndarray))):
        raise ValueError(f"Only a classifier or a regressor of one target can be scored, and {model_path} is neither.")
    schema, parts, done, hints = schema_of(model), [], 0, with_saved_hints(hints, model)
    with open_source(path, hints, wanted_header(schema)) as source, working("Scoring") as show:
        check_unnamed_columns(model, source, hints)
        fitted_on = vars(model).get("_file_", {}).get("target")
        target = target or (fitted_on if fitted_on in source.names and fitted_on not in dropped else None)
        dropped, named = find(dropped, source.names), find([target] if target else [], source.names)
        if not named and schema.names is None:
            raise ValueError("The model's columns have no names, so name the true values with --target.")
        names = feature_names(schema, source, [*dropped, *named], hints.header)
        spare = [name for name in named or source.names if name not in (*names, *dropped)]
        if len(spare) != 1:
            choice = (
                f"Choose among {listed(spare)} with --target." if spare else "It must be a column besides the features."
            )
            raise ValueError(f"The target is not clear. {choice}")
        (target,) = spare
        truth = Feature(Kind.CATEGORY, tuple(model.classes_.tolist())) if is_classifier(model) else NUMBER
        columns = KnownColumns(source, hints, dict(zip(names, schema.features, strict=True)) | {target: truth}, target)
        for batch in columns.batches():
            y, has_target = _targets(batch.pop(target), is_classifier(model))
            if has_target.any():
                X = as_input(schema, list(batch.values()))
                parts.append(outcomes(model, rows_of(X, has_target), y[has_target]))
            show(done := done + len(y))
    if not parts:
        raise ValueError(f"No row of {path} has a value in {target!r}.")
    seen = Outcomes(*map(np.concatenate, zip(*parts, strict=True)))
    if is_classifier(model) and (seen.true < 0).all():
        raise ValueError(f"{target!r} holds none of the model's classes, which are {listed(model.classes_.tolist())}.")
    columns.note_unseen([*names, target])
    if len(seen.true) < done:
        note(f"Left out {counted(done - len(seen.true), 'row')} with no value in {target!r}.")
    say(f"Score on {counted(len(seen.true), 'row')}, against {target!r}:", *score_lines(model, seen))


def _targets(cells: Any, are_classes: bool) -> tuple[Any, Any]:
    """Return the values, and which are present."""
    y = np.array(cells.to_pylist() if hasattr(cells, "to_pylist") else cells, object if are_classes else np.float64)
    return y, (y == y) & np.not_equal(y, np.array(None))
