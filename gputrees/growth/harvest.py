"""Turns a finished node table, in which the trees are interleaved, into the columns of `Trees`."""

from typing import Any, NamedTuple

import numpy as np

from gputrees.growth.fields import DROPPED, NODE_IMPURITY, NODE_ROWS, NODE_VALUE, NODE_WEIGHT, THRESHOLD
from gputrees.model.routing import by_set
from gputrees.model.trees import LEAF
from gputrees.numerics.elementary import NAN
from gputrees_backends.formulas import Floats, Ints, IntTable, Unsigned, bits_float, set_unsigned
from gputrees_backends.layout import FEATURE, GAIN, LINK, MISSING_LEFT, TREE
from gputrees_backends.protocol import Array, Backend


class Columns(NamedTuple):
    feature: Unsigned
    threshold: Floats
    missing_go_to_left: Unsigned
    value: Floats
    weight: Floats
    count: Unsigned  # type: ignore[assignment]
    gain: Floats
    impurity: Floats


NARROW_TYPES = {"feature": "int32", "missing_go_to_left": "bool", "count": "int32"}


def write_key(index: int, nodes: IntTable, tree_count: int, keys: Unsigned, key_size: int) -> None:
    set_unsigned(keys, index, key_size, tree_count if nodes[index, DROPPED] != 0 else nodes[index, TREE])


def copy_node(place: int, nodes: IntTable, order: Ints, columns: Columns) -> None:
    node = nodes[order[place]]
    is_split = node[GAIN] != 0
    set_unsigned(columns.feature, place, 4, node[FEATURE] if is_split else LEAF)
    set_unsigned(columns.missing_go_to_left, place, 1, int(is_split & (node[MISSING_LEFT] == 1)))
    set_unsigned(columns.count, place, 4, node[NODE_ROWS])
    columns.threshold[place] = NAN if by_set(node[LINK]) else bits_float(node[THRESHOLD] if is_split else 0)
    columns.value[place] = bits_float(node[NODE_VALUE])
    columns.weight[place] = bits_float(node[NODE_WEIGHT])
    columns.gain[place] = bits_float(node[GAIN])
    columns.impurity[place] = bits_float(node[NODE_IMPURITY])


def harvest(backend: Backend, nodes: Array, tree_count: int) -> tuple[dict[str, Any], Array]:
    """Return the host columns, without any lists; and on the device, the row that each of their nodes had."""
    xp, device = backend.xp, backend.device
    key_type, key_size = (xp.uint16, 2) if tree_count < 2**16 else (xp.uint32, 4)  # short keys sort in linear time
    keys = xp.empty(nodes.shape[0], dtype=key_type, device=device)
    backend.each(write_key, nodes.shape[0], nodes, tree_count, backend.untyped(keys), key_size, cost=4)
    order = xp.argsort(keys, stable=True)
    ends = xp.searchsorted(xp.take(keys, order), xp.arange(tree_count, dtype=key_type, device=device), side="right")
    node_counts = np.diff(backend.download(ends), prepend=0)
    count = int(node_counts.sum())
    arrays = {
        name: xp.empty(count, dtype=getattr(xp, NARROW_TYPES.get(name, "float64")), device=device)
        for name in Columns._fields
    }
    targets = Columns(*(backend.untyped(array) if name in NARROW_TYPES else array for name, array in arrays.items()))
    backend.each(copy_node, count, nodes, order, targets, cost=15)
    columns = {name: backend.download(array) for name, array in arrays.items()}
    return columns | {"node_counts": node_counts}, order[:count]
