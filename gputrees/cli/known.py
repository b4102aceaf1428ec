"""Reads a file for a fitted model, a batch at a time, by the types that the model remembers."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputrees.cli.cells import DOUBTFUL, MISSING, PADDING, Interpreter, Readings, is_text, trimmed, without_numbers
from gputrees.cli.options import Hints
from gputrees.cli.sources import Cells, Source, Wanted, find
from gputrees.cli.spellings import SPELLINGS
from gputrees.cli.terminal import counted, listed, note
from gputrees.data.columns import Kind, is_number, label_order, read_vector
from gputrees.data.schema import EMPTY, Feature, Schema


def schema_of(model: Any) -> Schema:
    """An ensemble of whole models knows only its columns' names. Its members know their kinds."""
    schema: Schema = model.schema_
    members = vars(model).get("_members_")
    if not members:
        return schema
    features, places = [EMPTY] * len(schema.features), {name: at for at, name in enumerate(schema.names or ())}
    drawn = getattr(model, "estimators_features_", [range(len(features))] * len(members))
    for member, columns in zip(members, drawn, strict=True):
        if hasattr(member, "schema_"):
            own = schema_of(member)
            by_name = own.names is not None and set(own.names) <= set(places)
            for at, feature in zip(
                [places[name] for name in own.names or ()] if by_name else columns, own.features, strict=True
            ):
                if feature.kind is not Kind.EMPTY and features[at].kind is not Kind.CATEGORY:
                    features[at] = feature
                elif feature.categories:
                    labels = sorted({*features[at].categories, *feature.categories}, key=label_order)
                    features[at] = Feature(Kind.CATEGORY, tuple(labels))
    return Schema(schema.names, tuple(features), all_numbers=False)


def wanted_header(schema: Schema) -> Wanted:
    names = [str(name) for name in schema.names or ()]
    return Wanted(names, len(schema.features))


def feature_names(schema: Schema, source: Source, others: Sequence[str], has_header: bool) -> list[str]:
    """Return the file's name for each of the model's columns. `others` are not among them."""
    if schema.names is not None:
        return find(wanted_header(schema).names, source.names)
    if source.is_text and has_header and source.names != [str(at) for at in range(len(source.names))]:
        with suppress(pa.ArrowInvalid):
            pc.replace_substring(pa.array(source.names), ",", ".").cast(pa.float64())
            raise ValueError("The file's first row holds numbers, not names. If it is data, give --no-header.")
    names = [name for name in source.names if name not in others]
    if len(names) != len(schema.features):
        raise ValueError(
            f"The model was fitted on {counted(len(schema.features), 'unnamed column')}, which it takes in order, but "
            f"the file has {len(names)}: {listed(names)}. Leave some out with --drop."
        )
    return find(names, source.names)


def as_input(schema: Schema, columns: Sequence[Cells]) -> Any:
    """Return X. Arrow holds neither mixed labels nor names that are not text, so those go by position."""
    names = [str(at) for at in range(len(columns))] if schema.names is None else schema.names
    if all(isinstance(name, str) for name in names) and not any(isinstance(own, np.ndarray) for own in columns):
        return pa.table(list(columns), names=list(names))
    return np.column_stack(
        [own if isinstance(own, np.ndarray) else np.array(own.to_pylist(), object) for own in columns]
    )


def _plainly(label: str) -> str:
    return unicodedata.normalize("NFC", label).strip(PADDING)


def _folded(label: str) -> str:
    """A spreadsheet saves true as TRUE."""
    return label.lower() if label.lower() in ("true", "false") else label


def _ahead[Item](pool: ThreadPoolExecutor, items: Iterator[Item]) -> Iterator[Item]:
    """Fetch each while the last is in use, since only one thread can split a file's lines."""

    def fetch() -> Item | None:
        return next(items, None)

    coming = pool.submit(fetch)
    while (item := coming.result()) is not None:
        coming = pool.submit(fetch)
        yield item


class KnownColumns:
    def __init__(self, source: Source, hints: Hints, features: dict[str, Feature], target: str | None = None) -> None:
        self._source, self._features, self._target = source, features, target
        self._interpreter = Interpreter(hints, source.has_commas)
        self._is_surveyed = False
        self._labels = {name: _by_spelling(own.categories) for name, own in features.items()}
        self.unseen: Counter[str] = Counter()
        self.examples: dict[str, str] = {}

    def batches(self) -> Iterator[dict[str, Cells]]:
        with ThreadPoolExecutor(pa.cpu_count() + 1) as pool:
            for batch, rows in _ahead(pool, self._numbered()):
                spelled = [name for name in self._features if self._is_spelled(name, batch)]
                readings = dict(
                    zip(spelled, pool.map(self._readings, spelled, batch.select(spelled).columns), strict=True)
                )
                yield {name: self._read(name, batch[name], rows, readings.get(name)) for name in self._features}

    def _is_spelled(self, name: str, batch: pa.Table) -> bool:
        return self._features[name].kind in SPELLINGS and is_text(batch[name])

    def note_unseen(self, names: Sequence[str]) -> None:
        for name in names:
            if self.unseen[name]:
                cells = counted(self.unseen[name], "cell")
                note(f"{name!r} has labels new to the model, such as {self.examples[name]!r:.60}, in {cells}.")

    def _numbered(self) -> Iterator[tuple[pa.Table, range]]:
        done = 0
        for batch in self._source.batches(list(self._features)):
            yield batch, range(done + 1, done + 1 + len(batch))
            done += len(batch)

    def _read(self, name: str, cells: Cells, rows: range, readings: tuple[Cells, Readings] | None) -> Cells:
        feature, markers = self._features[name], self._interpreter.hints.na or ()
        if feature.kind is Kind.EMPTY:
            return pa.nulls(len(cells), pa.float64())
        cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
        if feature.kind is Kind.CATEGORY and not (_are_numbers(feature) and not is_text(cells)):
            return self._categories(name, cells.cast(pa.string()))
        if not is_text(cells):
            return without_numbers(cells, markers)
        text, read = readings or self._readings(name, cells)
        if not read:
            self._interpreter.refuse_strays(name, text, feature.kind, rows, share=-1)
        if len(read) > 1:
            self._survey()
        return without_numbers(self._interpreter.settle(name, text, read, rows), markers)

    def _readings(self, name: str, cells: Cells) -> tuple[Cells, Readings]:
        text = self._interpreter.present(trimmed(cells))
        return text, self._interpreter.readings(name, text, [self._features[name].kind])

    def _survey(self) -> None:
        """See what the whole file shows of its conventions, so that no batch is read differently from another."""
        if not self._is_surveyed:
            for batch, _ in self._numbered():
                for name in self._features:
                    if self._is_spelled(name, batch):
                        self._readings(name, batch[name])
        self._is_surveyed = True

    def _categories(self, name: str, cells: Cells) -> Cells:
        """Return the model's own label for each cell, or null."""
        known, given = self._labels[name], self._interpreter.hints.na or ()
        distinct = pc.unique(cells)
        places, spelled = np.asarray(pc.index_in(cells, distinct)), distinct.fill_null("").to_pylist()
        plain = [None if (own := _plainly(text)) in given else own for text in spelled]
        labels = [
            None if own is None else known.get(text, known.get(_folded(own)))
            for text, own in zip(spelled, plain, strict=True)
        ]
        new = [at for at, own in enumerate(plain) if labels[at] is None and own not in (None, *MISSING, *DOUBTFUL)]
        if new and any(map(is_number, self._features[name].categories[:1])):
            for at, value in zip(new, self._values([plain[at] for at in new]), strict=True):
                labels[at] = known.get(value)
            new = [at for at in new if labels[at] is None]
        if new:
            self.unseen[name] += int(np.isin(places, new).sum())
            self.examples.setdefault(name, spelled[new[0]])
        for at in new if name == self._target else ():  # a class that the model lacks is an error of the model's
            labels[at] = plain[at]
        if all(label is None or isinstance(label, str) for label in labels):
            return pa.DictionaryArray.from_arrays(places, pa.array(labels, pa.string()))
        return np.array(labels, object)[places]

    def _values(self, texts: list[Any]) -> list[Any]:
        """Return what each text spells, as the model holds a number or a time that is a category."""
        values: list[Any] = [None] * len(texts)
        for rivals in self._interpreter.rivals(SPELLINGS):
            read = [_as_categories(spelling(pa.array(texts))) for spelling in rivals.values()]
            for at, choices in enumerate(zip(*read, strict=True)):
                if values[at] is None and len(meanings := set(choices) - {None}) == 1:
                    values[at] = meanings.pop()
        return values


def _are_numbers(feature: Feature) -> bool:
    return all(map(is_number, feature.categories))


def _by_spelling(categories: Sequence[Any]) -> dict[Any, Any]:
    """An exact spelling comes before one that differs in its padding."""
    plain = {_folded(_plainly(str(label))): label for label in categories}
    return plain | {label: label for label in categories}


def _as_categories(values: Cells) -> list[Any]:
    labels = read_vector(np.asarray(values), "a column").as_labels()
    return [None if place < 0 else labels.distinct[place] for place in labels.places]
