"""LiteRT, which runs the TFLite file that a graph was translated from, and never the graph.

A whole model runs as the untouched file. For a part of it, the file is cut at the same tensors.
Quantised tensors are fed and returned in real units, as the graph has them.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from reludiff.formats.onnx.editor import COMPUTED, Graph
from reludiff.formats.onnx.origin import origin_of
from reludiff.formats.onnx.transposing import without_transposes
from reludiff.formats.tflite import translated
from reludiff.formats.tflite.flatbuffer import Tensor
from reludiff.formats.tflite.graph import QUANTISED, TO_CHANNELS_FIRST, TO_CHANNELS_LAST, grid_of
from reludiff.support.arrays import Floats
from reludiff.support.errors import require


def load_litert(
    model: onnx.ModelProto, resolver: str = "AUTO"
) -> Callable[[dict[str, Floats]], Sequence[Floats]]:
    """`resolver` picks the kernels, by LiteRT's name for them."""
    litert, content = require("ai_edge_litert.interpreter", "litert"), origin_of(model)
    assert content is not None
    program, whole, holders = translated(content, "the TFLite file")
    model, orders = without_transposes(model)
    graph, original = Graph(model), Graph(whole)
    _check_is_part(graph, original)
    given = [value.name for value in graph.inputs]
    wanted = [name.removesuffix(COMPUTED) for name in graph.outputs]
    if inner := [name for name in (*given, *wanted) if name not in holders]:
        raise ValueError(f"{inner[0]!r} lies inside one of its operators")
    ends = [value.name for value in original.inputs]
    if (given, wanted) != (ends, original.outputs):
        fed = [(holders[name].number, name not in ends) for name in given]
        content = _cut(content, fed, [holders[name].number for name in wanted])
    kernels = getattr(litert.OpResolverType, resolver)
    interpreter = litert.Interpreter(
        model_content=content, num_threads=1, experimental_op_resolver_type=kernels
    )
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def run(feeds: dict[str, Floats]) -> list[Floats]:
        for name, place in zip(given, inputs, strict=True):
            number, channels_first = holders[name]
            x = feeds[name].transpose(orders[name]) if name in orders else feeds[name]
            x = x.transpose(TO_CHANNELS_LAST) if channels_first else x
            interpreter.set_tensor(place["index"], _as_stored(program.tensors[number], x))
        interpreter.invoke()
        results = []
        for name, place in zip(wanted, outputs, strict=True):
            number, channels_first = holders[name]
            y = _as_real(program.tensors[number], interpreter.get_tensor(place["index"]))
            y = y.transpose(TO_CHANNELS_FIRST) if channels_first else y
            results.append(y.transpose(orders[name]) if name in orders else y)
        return results

    return run


def _check_is_part(graph: Graph, whole: Graph) -> None:
    """The file's results would be passed off as those of a graph that has been changed."""
    nodes = copy.deepcopy(graph.nodes)
    for node in nodes:
        node.output[:] = [name.removesuffix(COMPUTED) for name in node.output]
    same_nodes = all(node == whole.producer.get(node.output[0]) for node in nodes)
    if not same_nodes or any(x != whole.initializers.get(k) for k, x in graph.initializers.items()):
        raise ValueError("this is a changed copy of a TFLite file, and LiteRT runs only the file")


def _cut(content: bytes, fed: list[tuple[int, bool]], wanted: list[int]) -> bytes:
    """Return a file with other ends. A tensor that is replaced gets a twin for its readers."""
    schema = require("ai_edge_litert.schema_py_generated", "litert")
    model: Any = schema.ModelT.InitFromPackedBuf(content)
    for buffer in model.buffers:
        if buffer.offset > 1:  # behind the flatbuffer, which is all that gets written
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    graph, twins, inputs = model.subgraphs[0], {}, []
    for number, is_replaced in fed:
        if is_replaced:
            twins[number] = len(graph.tensors)
            graph.tensors.append(graph.tensors[number])
        inputs.append(twins[number] if is_replaced else number)
    needed, kept = set(wanted), []
    for operator in reversed(graph.operators):
        if not needed.isdisjoint(operator.outputs):
            operator.inputs = [twins.get(number, number) for number in operator.inputs]
            needed.update(operator.inputs)
            kept.append(operator)
    graph.operators, graph.inputs, graph.outputs = kept[::-1], inputs, wanted
    model.signatureDefs = None
    builder = require("flatbuffers", "litert").Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _as_stored(tensor: Tensor, x: Floats) -> Floats:
    if tensor.dtype not in QUANTISED:
        return np.ascontiguousarray(x, np.float32)
    (scale, zero), whole = grid_of(tensor), np.iinfo(tensor.dtype)
    steps = np.rint(x / scale) + zero
    return np.ascontiguousarray(np.clip(steps, whole.min, whole.max), tensor.dtype)


def _as_real(tensor: Tensor, y: Floats) -> Floats:
    if tensor.dtype not in QUANTISED:
        return y
    scale, zero = grid_of(tensor)
    return (y.astype(np.float32) - zero) * scale
