"""The table that a blend's final estimator sees."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from array_api_compat import array_namespace
from scipy import sparse

from gputrees.data.inputs import Input
from gputrees_backends.arrays import activate_holder, is_device_array, move_beside
from gputrees_backends.protocol import Array, HostArray


def side_by_side(answers: list[Array], stacked: bool) -> Array:
    """A final estimator needs only the second of two classes."""
    first = int(stacked and answers[0].shape[1] == 2)
    return array_namespace(*answers).concat([own[:, first:] for own in answers], axis=1)


def column_names(members: list[str], classes: HostArray | None, stacked: bool) -> list[str]:
    if classes is None or (stacked and len(classes) == 2):
        return members
    return [f"{name}_{number}" for name in members for number in range(len(classes))]


def distinct_names(added: Sequence[str], own: Sequence[Hashable]) -> list[str]:
    """Return the names of the added columns and of X's, all as text, which scikit-learn needs. X's keep theirs."""
    names: dict[str, None] = {}
    for name in map(str, [*own, *added]):
        while name in names:
            name += "_"
        names[name] = None
    return [*names][len(own) :] + [*names][: len(own)]


def before_features(table: Array, added: Sequence[str], data: Input) -> Any:
    """Return the table's columns and then X's, in X's kind of container, so that text stays text."""
    source, table = data.source, move_beside(table, data.source)
    if data.names is not None:
        names = distinct_names(added, data.names)
        if isinstance(source, np.ndarray):  # of records
            fields = [*table.T, *(source[str(name)] for name in data.names)]
            return np.rec.fromarrays(fields, [(name, own.dtype) for name, own in zip(names, fields, strict=True)])
        library = source.implementation
        if library.is_pandas_like():  # its columns would be aligned by their index
            source = nw.maybe_reset_index(source)
        columns = [nw.new_series(name, table[:, at], backend=library) for at, name in enumerate(added)]
        columns += map(source.get_column, data.names)
        return nw.from_dict(dict(zip(names, columns, strict=True)), backend=library).to_native()
    if sparse.issparse(source):
        return sparse.hstack([type(source)(table), source], format="csr")
    if not is_device_array(source):
        return np.concatenate([table, source], axis=1, dtype=np.float64 if source.dtype.kind in "biuf" else object)
    with activate_holder(source):
        xp = array_namespace(source)
        return xp.concat([table, xp.astype(source, xp.float64, copy=False)], axis=1)
