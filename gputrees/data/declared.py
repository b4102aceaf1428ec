"""The levels that a column's type declares, which count in ID3 and C4.5 whether or not any row has them."""

from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
from narwhals.dependencies import get_pandas

from gputrees.data.columns import Kind, read_series
from gputrees.data.inputs import Input
from gputrees.data.schema import MOST_CATEGORIES, Schema


def declared_levels(values: Any, spelled: bool = True) -> list[Any] | None:
    """Return those of a pandas Categorical or a Polars Enum, in order; None for anything else.

    If `spelled`, they are as a schema has them.
    """
    pandas, dtype = get_pandas(), getattr(values, "dtype", None)
    if pandas is not None and isinstance(dtype, pandas.CategoricalDtype):
        levels = pandas.Series(dtype.categories, dtype=dtype)
    elif (
        series := nw.from_native(values, pass_through=True, series_only=True)
    ) is not values and series.dtype == nw.Enum:
        levels = series.to_native().dtype.categories
    else:
        return None
    labels = read_series(nw.from_native(levels, series_only=True), "a column's declared levels").as_labels()
    labels = labels.as_categories() if spelled else labels
    return [labels.distinct[place] for place in dict.fromkeys(labels.places.tolist()) if place >= 0]


def with_declared_levels(schema: Schema, data: Input) -> Schema:
    """Return the same schema if X declares none."""
    features = list(schema.features)
    for at, name in enumerate((isinstance(data.source, nw.DataFrame) and data.names) or ()):
        levels = (
            declared_levels(data.source.get_column(name).to_native()) if features[at].kind is Kind.CATEGORY else None
        )
        if levels and len(levels) <= MOST_CATEGORIES:
            features[at] = replace(features[at], categories=tuple(levels))
    return schema if tuple(features) == schema.features else replace(schema, features=tuple(features))
