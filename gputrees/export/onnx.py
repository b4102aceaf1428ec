"""A model as an ONNX graph: columns to codes, one TreeEnsemble, and the link. Inside, every number is a double."""

import unicodedata
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gputrees.data.columns import SPARE_BITS, Kind
from gputrees.export.blueprint import Blueprint, Link
from gputrees.export.layers import tree_attributes
from gputrees.export.ports import FLOAT64, INT64, MATRIX, MISSING_INTEGER, TEXT, Port, ports_of, takes_matrix, unused
from gputrees.model.trees import starts_of
from gputrees_backends.protocol import HostArray

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
IR_VERSION = 10
ROWS = "rows"
CLOSING_BYTES = 1 << 11  # for each score: more than the nodes after the trees take


class Graph:
    """A model under construction. Each method returns the name of the tensor that it adds."""

    def __init__(self, name: str, reserved: set[str]) -> None:
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        self.model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=opsets, producer_name="gputrees")
        self.proto, self.taken = self.model.graph, set(reserved)
        self.proto.name = name

    def _new_name(self, wanted: str) -> str:
        self.taken.add(name := unused(wanted, self.taken))
        return name

    def constant(self, values: Any) -> str:
        name = self._new_name(f"constant/{len(self.proto.initializer)}")
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add(self, operator: str, *inputs: Any, domain: str = "", results: int = 1, **attributes: Any) -> Any:
        """An input that is not a name is a constant. Several results come as a list."""
        given = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        made = [self._new_name(f"{operator}/{len(self.proto.node)}") for _ in range(results)]
        self.proto.node.append(helper.make_node(operator, given, made, domain=domain, **attributes))
        return made if results > 1 else made[0]

    def cast(self, tensor: str, dtype: np.dtype[Any]) -> str:
        return str(self.add("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(dtype)))

    def input(self, name: str, dtype: np.dtype[Any], columns: list[int], meaning: str) -> str:
        self.proto.input.append(_declared(name, dtype, columns, meaning))
        return name

    def output(self, name: str, tensor: str, dtype: np.dtype[Any], columns: list[int]) -> None:
        name = self._new_name(name)
        self.proto.node.append(helper.make_node("Identity", [tensor], [name]))
        self.proto.output.append(_declared(name, dtype, columns, ""))


def _declared(name: str, dtype: np.dtype[Any], columns: list[int], meaning: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), [ROWS, *columns], meaning)


def export(model: Blueprint, floats: np.dtype[Any]) -> onnx.ModelProto:
    ports = ports_of(model.schema, floats)
    graph = Graph(model.name, {MATRIX, *(port.name for port in ports)})
    table = (_from_matrix if takes_matrix(model.schema, ports, floats) else _from_columns)(graph, ports)
    if model.classes is None:
        values = graph.cast(_predictions(graph, model, _scores(graph, model, table)), floats)
        _output_table(graph, "prediction", values, floats, 1 if model.link is Link.MEDIAN else len(model.start))
    else:
        _classify(graph, model, model.classes, table, floats)
    return graph.model


def _labels(classes: list[HostArray]) -> HostArray:
    labels = np.concatenate(classes)
    if labels.dtype.kind in "biuf":
        return labels
    if others := [label for label in labels.tolist() if not isinstance(label, str)]:
        raise ValueError(f"ONNX labels are all text or all 64-bit numbers, but the classes include {others[0]!r}.")
    return labels.astype(TEXT)


def _from_matrix(graph: Graph, ports: list[Port]) -> str:
    given = graph.input(MATRIX, ports[0].dtype, [len(ports)], "the columns in their fitted order; NaN is missing")
    matrix = graph.cast(given, FLOAT64)
    if not any(port.feature.categories for port in ports):
        return matrix
    columns = [_encoded(graph, port, graph.add("Gather", matrix, [at], axis=1)) for at, port in enumerate(ports)]
    return str(graph.add("Concat", *columns, axis=1))


def _from_columns(graph: Graph, ports: list[Port]) -> str:
    columns = []
    for port in ports:
        column = graph.add("Unsqueeze", graph.input(port.name, port.dtype, [], port.meaning), [1])
        columns.append(_encoded(graph, port, graph.cast(column, FLOAT64) if port.dtype.kind == "f" else column))
    return str(graph.add("Concat", *columns, axis=1))


def _encoded(graph: Graph, port: Port, column: str) -> str:
    """As `Feature.encode`."""
    if port.feature.kind is Kind.CATEGORY:
        return graph.cast(graph.add("LabelEncoder", column, domain=ML, **_code_table(port)), FLOAT64)
    if not port.feature.origin:
        return column
    # As in `Numbers`, an integer is its nearest float and a rest, so that they round alike.
    step, unit = (SPARE_BITS + 1, 1) if port.feature.kind is Kind.NUMBER else (1000, 1000)
    remainder = graph.add("Mod", column, step)
    high = graph.cast(graph.add("Div", graph.add("Sub", column, remainder), unit), FLOAT64)
    low = graph.add("Div", graph.cast(remainder, FLOAT64), float(unit))
    nearest = graph.add("Add", high, low)
    rest = graph.add("Add", graph.add("Sub", high, nearest), low)
    counted = graph.add("Add", graph.add("Sub", nearest, port.feature.origin), rest)
    return str(graph.add("Where", graph.add("Equal", column, MISSING_INTEGER), np.nan, counted))


def _code_table(port: Port) -> dict[str, Any]:
    codes = {key: code for code, key in enumerate(port.keys.tolist(), 1)}
    if port.dtype == TEXT:  # an accent may be part of its letter, or follow it
        codes |= {unicodedata.normalize("NFD", key): code for key, code in codes.items()}
    keys = np.array(list(codes), FLOAT64 if port.dtype.kind == "f" else port.dtype)
    arrays = {"keys_tensor": keys, "values_tensor": np.array(list(codes.values())), "default_tensor": np.array([0])}
    return {name: numpy_helper.from_array(array) for name, array in arrays.items()}


def _scores(graph: Graph, model: Blueprint, table: str) -> str:
    twins, categorical = np.arange(len(model.schema.features)), np.flatnonzero(model.schema.category_counts)
    if len(categorical):
        twins[categorical] = len(twins) + np.arange(len(categorical))
        table = graph.add("Concat", table, graph.add("Gather", table, categorical, axis=1), axis=1)
    other_bytes = graph.model.ByteSize() + CLOSING_BYTES * len(model.start)
    arrays = tree_attributes(model.trees, len(model.start), twins, other_bytes)
    scores = graph.add("TreeEnsemble", table, domain=ML, n_targets=len(model.start))
    for name, array in arrays.items():  # in place: the helpers would check each number in Python, and copy it twice
        attribute = graph.proto.node[-1].attribute.add(name=name, type=onnx.AttributeProto.INTS)
        if array.dtype.kind == "f" or name == "nodes_modes":
            attribute.type = onnx.AttributeProto.TENSOR
            attribute.t.CopyFrom(numpy_helper.from_array(array))
        else:
            attribute.ints.extend(array.astype(INT64).tolist())
    scores = graph.add("Div", scores, float(len(model.trees))) if model.averaged else scores
    return str(graph.add("Add", scores, model.start) if model.start.any() else scores)


def _predictions(graph: Graph, model: Blueprint, scores: str) -> str:
    if model.link in (Link.IDENTITY, Link.EXP):
        return str(graph.add("Exp", scores) if model.link is Link.EXP else scores)
    padded = graph.add("Pad", scores, [0, 0, 1, 0])  # onnxruntime 1.28 crashes on sorting no rows
    both = graph.add("TopK", padded, [len(model.start)], results=2, axis=1, largest=0)
    ascending, order = (graph.add("Slice", own, [0], [-1]) for own in both)
    if model.weights is None:
        return str(graph.add("Gather", ascending, np.argsort(np.argsort(model.levels)), axis=1))
    below = graph.add("CumSum", graph.add("Gather", model.weights, order), 1)
    reached = graph.cast(graph.add("GreaterOrEqual", below, (int(model.weights.sum()) + 1) // 2), FLOAT64)
    return str(graph.add("GatherElements", ascending, graph.add("ArgMax", reached, axis=1), axis=1))


def _classify(graph: Graph, model: Blueprint, classes: list[HostArray], table: str, floats: np.dtype[Any]) -> None:
    labels, sizes = _labels(classes), list(map(len, classes))
    listed, scores = graph.constant(labels), _scores(graph, model, table)
    if model.link is Link.SIGMOID:
        scores = graph.add("Mul", scores, [-model.steepness, model.steepness])
        shares = graph.add("Reciprocal", graph.add("Add", graph.add("Exp", graph.add("Neg", scores)), 1.0))
    else:
        shares = graph.add("Softmax", scores, axis=1) if model.link is Link.SOFTMAX else scores
    spans = [([start], [start + size], [1]) for start, size in zip(starts_of(np.array(sizes)), sizes, strict=False)]
    best = [graph.add("Add", graph.add("ArgMax", graph.add("Slice", scores, *span), axis=1), span[0]) for span in spans]
    chosen = graph.add("Gather", listed, graph.add("Concat", *best, axis=1))
    _output_table(graph, "label", chosen, labels.dtype, len(sizes))
    for output, (span, size) in enumerate(zip(spans, sizes, strict=True)):
        name = "probabilities" if len(sizes) == 1 else f"probabilities_{output}"
        graph.output(name, graph.cast(graph.add("Slice", shares, *span), floats), floats, [size])


def _output_table(graph: Graph, name: str, table: str, dtype: np.dtype[Any], width: int) -> None:
    """As from `predict`, a table of one column is a vector."""
    if width == 1:
        graph.output(name, graph.add("Squeeze", table, [1]), dtype, [])
    else:
        graph.output(name, table, dtype, [width])
