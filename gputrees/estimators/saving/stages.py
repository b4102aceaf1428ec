"""The record of one call of an ensemble's `fit`, from which its members' rows and columns are drawn again."""

from itertools import accumulate
from typing import Any

import numpy as np

from gputrees.data.targets import LARGEST, LEAST_WEIGHT, Weights
from gputrees.estimators.base import MOST_ROWS
from gputrees.estimators.ensemble import Stage
from gputrees.growth.direct.plan import Sampling
from gputrees.model.checks import MOST_NODES, all_within, require
from gputrees.storage.records import Field, array_of, as_it_is, integer, list_of, named, of_type, or_none, read_record

SEED = integer(0, 2**32 - 1)
STAGE = named(
    members=integer(0, MOST_NODES),
    seed=SEED,
    rows=integer(1, MOST_ROWS),
    kept_rows=or_none(array_of(np.int64)),
    row_weights=or_none(array_of(np.float64)),
    rows_drawn=integer(1, MOST_ROWS),
    columns_drawn=integer(1, MOST_NODES),
    repeats_rows=of_type(bool),
    repeats_columns=of_type(bool),
    balances_classes=of_type(bool),
    targets_checksum=integer(0, 2**32 - 1),
    max_bins=as_it_is,
) | {"draws_evenly": Field("draws_evenly", of_type(bool), optional=True)}


def write_stages(stages: list[Stage]) -> list[dict[str, Any]]:
    return [
        {
            "members": len(stage.members),
            "seed": stage.seed,
            "rows": stage.row_count,
            "kept_rows": stage.weights.kept,
            "row_weights": stage.weights.values,
            "rows_drawn": stage.sampling.draws,
            "columns_drawn": stage.sampling.features,
            "repeats_rows": stage.sampling.replace,
            "repeats_columns": stage.sampling.replace_features,
            "balances_classes": stage.sampling.balanced,
            "targets_checksum": stage.fingerprint[0],
            "max_bins": stage.fingerprint[1],
        }
        | ({"draws_evenly": True} if stage.sampling.evenly else {})
        for stage in stages
    ]


def read_stages(records: Any) -> list[Stage]:
    entries = list_of(lambda record: read_record(STAGE, record))(records)
    return list(map(_stage, entries, accumulate(own["members"] for own in entries)))


def _stage(own: dict[str, Any], stop: int) -> Stage:
    rows, kept, weights = own["rows"], own["kept_rows"], own["row_weights"]
    require(own["repeats_rows"] or own["rows_drawn"] <= rows, "More rows are drawn than there are.")
    require(all(part is None or len(part) == rows for part in (kept, weights)), "An array is not of the rows' length.")
    require(kept is None or all_within(kept, 0, MOST_ROWS), "A kept row is out of range.")
    require(weights is None or all_within(weights, LEAST_WEIGHT, LARGEST), "A weight is out of range.")
    require(weights is None or own["repeats_rows"], "Weights are kept only for a bootstrap.")
    sampling = Sampling(
        own["rows_drawn"],
        own["columns_drawn"],
        own["repeats_rows"],
        own["repeats_columns"],
        own["balances_classes"],
        own["repeats_rows"] and own.get("draws_evenly", False),
    )
    members, fingerprint = range(stop - own["members"], stop), (own["targets_checksum"], own["max_bins"])
    return Stage(members, sampling, own["seed"], rows, Weights(kept, weights), fingerprint)
