"""The commands and their options. Each imports what it needs when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from gputrees.cli.options import DateOrder, Decimal, Family, Hints, Task
from gputrees.cli.terminal import say

app = Typer(help="Fit tree models on CSV, TSV and Parquet files, and predict with them.", add_completion=False)

READING = "Reading the file"
Data = Annotated[Path, Argument(help="A CSV, TSV or Parquet file.")]
Model = Annotated[Path, Argument(help="A model file, from fit or from Python's model.save.")]
Drop = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Can be repeated.")]
Delimiter = Annotated[str | None, Option(help=r"What separates cells, such as ';' or '\t'.", rich_help_panel=READING)]
Encoding = Annotated[str | None, Option(help="If not UTF-8: cp1252, utf-16 and so on.", rich_help_panel=READING)]
Skip = Annotated[int, Option(min=0, help="Lines to skip at the top.", rich_help_panel=READING)]
Header = Annotated[bool, Option(help="Without one, columns are called 1, 2 and so on.", rich_help_panel=READING)]
Pad = Annotated[bool, Option("--pad", help="A short row's last cells are missing.", rich_help_panel=READING)]
Mark = Annotated[Decimal | None, Option(help="The decimal mark.", rich_help_panel=READING)]
Dates = Annotated[DateOrder | None, Option(help="The order in dates such as 01/02/2024.", rich_help_panel=READING)]
Missing = Annotated[
    list[str] | None, Option(metavar="TEXT", help="Text that means missing. Can be repeated.", rich_help_panel=READING)
]


@app.command()
def fit(
    data: Data,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    model: Annotated[Family, Option(metavar="NAME", help=f"One of {', '.join(Family)}.")] = Family.BOOSTING,
    task: Annotated[Task | None, Option(metavar="NAME", help="classification or regression; else inferred.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter of the model. Can be repeated.")
    ] = None,
    drop: Drop = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Take a column's cells as categories. Can be repeated.")
    ] = None,
    holdout: Annotated[float, Option(min=0, max=0.9, help="The share of rows to score on; 0 for no score.")] = 0.2,
    delimiter: Delimiter = None,
    encoding: Encoding = None,
    skip: Skip = 0,
    header: Header = True,
    pad: Pad = False,
    decimal: Mark = None,
    dates: Dates = None,
    na: Missing = None,
) -> None:
    """Score a model on held-out rows, then fit it on all rows and save it."""
    from gputrees.cli import fitting, training

    hints = Hints(delimiter, encoding, skip, header, pad, decimal, dates, na)
    roles = training.Roles(target, drop or [], categorical or [])
    fitting.fit(data, hints, roles, model, task, settings or [], holdout, output)


@app.command()
def predict(
    model: Model,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The .csv, .tsv or .parquet file to write.")],
    proba: Annotated[bool, Option("--proba", help="Add a column with each class's probability.")] = False,
    drop: Drop = None,
    delimiter: Delimiter = None,
    encoding: Encoding = None,
    skip: Skip = 0,
    header: Header = True,
    pad: Pad = False,
    decimal: Mark = None,
    dates: Dates = None,
    na: Missing = None,
) -> None:
    """Write a prediction for each row, in order."""
    from gputrees.cli import predicting

    hints = Hints(delimiter, encoding, skip, header, pad, decimal, dates, na)
    predicting.predict(model, data, hints, drop or [], proba, output)


@app.command()
def evaluate(
    model: Model,
    data: Data,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The true values; else the fit's, or the one spare column.")
    ] = None,
    drop: Drop = None,
    delimiter: Delimiter = None,
    encoding: Encoding = None,
    skip: Skip = 0,
    header: Header = True,
    pad: Pad = False,
    decimal: Mark = None,
    dates: Dates = None,
    na: Missing = None,
) -> None:
    """Score a model on rows whose target is known."""
    from gputrees.cli import evaluating

    hints = Hints(delimiter, encoding, skip, header, pad, decimal, dates, na)
    evaluating.evaluate(model, data, hints, drop or [], target)


@app.command()
def describe(model: Model) -> None:
    """Say what a model is and what it learned."""
    from gputrees import load

    say(*str(load(model).describe()).split("\n"))


@app.command()
def devices() -> None:
    """List the CPU and the GPUs, or say why no GPU is usable."""
    from gputrees_backends.devices import show_devices

    show_devices()
