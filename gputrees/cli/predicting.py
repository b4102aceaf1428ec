"""`gputrees predict`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from gputrees import load
from gputrees.cli.delimited import open_source
from gputrees.cli.known import KnownColumns, as_input, feature_names, schema_of, wanted_header
from gputrees.cli.options import Hints
from gputrees.cli.output import check_destination, write_table
from gputrees.cli.scores import best_places, places_in
from gputrees.cli.sources import batch_rows, find
from gputrees.cli.terminal import counted, say, working
from gputrees_backends.protocol import HostArray


def load_fitted(path: Path) -> Any:
    model = load(path)
    if not hasattr(model, "schema_"):
        raise ValueError(f"{path} holds a {type(model).__name__} that has not been fitted on a table.")
    return model


def with_saved_markers(hints: Hints, model: Any) -> Hints:
    """Add what meant missing in the file that the model was fitted on."""
    saved = vars(model).get("_file_", {}).get("missing")
    return replace(hints, na=[*saved, *(hints.na or ())]) if saved else hints


def predict(model_path: Path, path: Path, hints: Hints, dropped: Sequence[str], proba: bool, output: Path) -> None:
    check_destination(output, [path, model_path])
    model = load_fitted(model_path)
    if proba and not (is_classifier(model) and isinstance(model.classes_, np.ndarray)):
        raise ValueError(f"--proba needs a classifier of one target, but {model_path} is not one.")
    schema, done, hints = schema_of(model), 0, with_saved_markers(hints, model)
    with open_source(path, hints, wanted_header(schema)) as source, working("Predicting") as show:
        names = feature_names(schema, source, find(dropped, source.names), hints.header)
        columns = KnownColumns(source, hints, dict(zip(names, schema.features, strict=True)))
        empty = _predictions(model, np.empty((0, len(names))), proba)
        height = batch_rows(empty.num_columns)

        def batches() -> Iterator[pa.Table]:
            nonlocal done
            for batch in columns.batches():
                X = as_input(schema, list(batch.values()))
                for start in range(0, len(X), height):  # many classes make the output wider than the input
                    yield _predictions(model, X[start : start + height], proba)
                show(done := done + len(X))

        write_table(output, empty.schema, batches(), [str(label) for label in chain(*_classes(model))])
    columns.note_unseen(names)
    say(f"Wrote {counted(done, 'prediction')} to {output}")


def _classes(model: Any) -> list[HostArray]:
    """Return those of each target."""
    classes = getattr(model, "classes_", [])
    return classes if isinstance(classes, list) else [classes]


def _predictions(model: Any, X: Any, proba: bool) -> pa.Table:
    if proba:
        chances = model.predict_proba(X)
        columns = [_arrow(model.classes_).take(best_places(model, X, chances)), *chances.T]
        return pa.table(columns, names=["prediction", *(f"probability_{label}" for label in model.classes_)])
    predicted = model.predict(X)
    columns = [predicted] if predicted.ndim == 1 else list(predicted.T)
    if is_classifier(model):
        pairs = zip(_classes(model), columns, strict=True)
        columns = [_arrow(classes).take(places_in(classes, labels)) for classes, labels in pairs]
    return pa.table(
        columns, names=["prediction"] if len(columns) == 1 else [f"prediction_{at}" for at in range(len(columns))]
    )


def _arrow(classes: HostArray) -> pa.Array:
    return pa.array(classes if classes.dtype.kind in "biuf" else list(map(str, classes)))
