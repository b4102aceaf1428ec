"""Writes a table a batch at a time. The file appears whole or not at all."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from gputrees.cli.cells import is_text, relabelled
from gputrees.storage.container import replacing

DELIMITERS = {".csv": ",", ".tsv": "\t"}
FORMULA = re.compile(r"\s*[-+=@]")
HARMLESS = re.compile(r"[-+]+|[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?%?", re.IGNORECASE)
NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^$')


def check_destination(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse before the work what would fail after it, or would destroy an input."""
    if path.exists() and any(own.exists() and path.samefile(own) for own in inputs):
        raise ValueError(f"{path} is also an input, and would be overwritten. Give -o another name.")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device. Give -o the name of a file.")
    if not (folder := path.resolve().parent).is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"{path} cannot be written: {folder} is not a folder that you can write to.")


def write_table(path: Path, schema: pa.Schema, batches: Iterable[pa.Table], labels: Sequence[str]) -> None:
    """`labels` is all the text that the cells may hold."""
    suffix = path.suffix.lower()
    if suffix not in (*DELIMITERS, ".parquet"):
        raise ValueError(f"The name {path} must end in .csv, .tsv or .parquet.")
    with replacing(path) as file:
        if suffix in DELIMITERS:
            options = csv.WriteOptions(
                delimiter=DELIMITERS[suffix], quoting_style=_quoting(labels), quoting_header=_quoting(schema.names)
            )
            writer, batches = csv.CSVWriter(file, schema, write_options=options), map(_without_formulas, batches)
        else:
            writer = parquet.ParquetWriter(file, schema)
        with writer:
            for batch in batches:
                writer.write_table(batch)


def _quoting(texts: Iterable[str]) -> str:
    """Arrow quotes all text or none."""
    return "needed" if any(map(NEEDS_QUOTES.search, texts)) else "none"


def _without_formulas(table: pa.Table) -> pa.Table:
    columns = [relabelled(cells, _as_text, cells.type) if is_text(cells) else cells for cells in table.columns]
    return pa.table(columns, schema=table.schema)


def _as_text(label: str) -> str:
    """A spreadsheet runs what starts like a formula, unless an apostrophe comes first."""
    return f"'{label}" if FORMULA.match(label) and not HARMLESS.fullmatch(label) else label
