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
from gputrees.cli.sources import Source, batch_rows, find
from gputrees.cli.terminal import counted, say, working
from gputrees_backends.protocol import HostArray


def load_fitted(path: Path) -> Any:
    model = load(path)
    if not hasattr(model, "schema_"):
        raise ValueError(f"{path} holds a {type(model).__name__} that has not been fitted on a table.")
    return model


def with_saved_hints(hints: Hints, model: Any) -> Hints:
    """Add what is known of the file that the model was fitted on."""
    if not (file := vars(model).get("_file_")):
        return hints
    return replace(hints, na=[*file["missing"], *(hints.na or ())], fitted_on_commas=file["decimal_commas"])


def check_unnamed_columns(model: Any, source: Source, hints: Hints) -> None:
    """Columns that are known only by their places must be in the same places."""
    file = vars(model).get("_file_")
    if not (file and source.is_text and (width := file["unnamed_columns"])):
        return
    if hints.header:
        raise ValueError("The model was fitted with --no-header, so give that here too.")
    if len(source.names) != width and (len(source.names), file["target"]) != (width - 1, str(width)):
        raise ValueError(
            f"The model takes columns by their places in a file of {width}, but this one has {len(source.names)}. "
            "Keep the others' places, with empty cells if need be."
        )


def predict(model_path: Path, path: Path, hints: Hints, dropped: Sequence[str], proba: bool, output: Path) -> None:
    check_destination(output, [path, model_path])
    model = load_fitted(model_path)
    if proba and not (is_classifier(model) and isinstance(model.classes_, np.ndarray)):
        raise ValueError(f"--proba needs a classifier of one target, but {model_path} is not one.")
    schema, done, hints = schema_of(model), 0, with_saved_hints(hints, model)
    with open_source(path, hints, wanted_header(schema)) as source, working("Predicting") as show:
        check_unnamed_columns(model, source, hints)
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
