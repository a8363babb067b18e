"""The difference of two ONNX models as one model that holds both graphs untouched."""

from __future__ import annotations

import onnx
from onnx import compose, helper


def difference_model(a: onnx.ModelProto, b: onnx.ModelProto) -> onnx.ModelProto | None:
    """Return B - A, or None unless both have the same operator sets and one input and output."""
    if _signature(a) is None or _signature(a) != _signature(b):
        return None
    model, other = compose.add_prefix(a, "a/"), compose.add_prefix(b, "b/")
    model.ir_version = max(a.ir_version, b.ir_version)
    graph, second = model.graph, other.graph
    (given,), (repeated,) = _inputs(graph), _inputs(second)
    graph.node.append(helper.make_node("Identity", [given.name], [repeated.name]))
    second.input.remove(repeated)
    for part in "node", "input", "initializer", "value_info":
        getattr(graph, part).extend(getattr(second, part))
    operands = [second.output[0].name, graph.output[0].name]
    graph.node.append(helper.make_node("Sub", operands, ["difference"]))
    graph.output[0].name = "difference"
    return model


def _inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    stored = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in stored]


def _signature(model: onnx.ModelProto) -> object:
    graph, inputs = model.graph, _inputs(model.graph)
    if len(inputs) != 1 or len(graph.output) != 1 or model.functions or graph.sparse_initializer:
        return None
    versions = {entry.domain: entry.version for entry in model.opset_import}
    return versions, inputs[0].type, graph.output[0].type
