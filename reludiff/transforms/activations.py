"""Rounding a model's inputs and its layers' outputs, by nodes that the verifier reads."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnx import TensorProto, helper

from reludiff.formats.onnx import from_model, to_model
from reludiff.formats.onnx.editor import Editor, Graph, TensorType
from reludiff.formats.onnx.graph import all_nodes
from reludiff.formats.onnx.layers import tensor_names, weighted_layers
from reludiff.formats.onnx.opsets import with_opset
from reludiff.formats.onnx.parameters import Layer, layers_of
from reludiff.formats.onnx.unread import UnreadModel
from reludiff.network import Network
from reludiff.network.features import spans
from reludiff.runtimes import open_runtime
from reludiff.runtimes.base import RuntimeFailure
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.transforms.number_formats import Fixed, NumberFormat

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_HALVES = {"fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}
_OPSET = 13
_STEPS = 255
_SAMPLES_AT_ONCE = 64


def _check_format(number: NumberFormat, is_calibrated: bool) -> None:
    if not (isinstance(number, Fixed) or number.name in (*_HALVES, "int8")):
        raise InputError(
            f"activations cannot be rounded to {number.name}: choose from fp16, bf16, int8 and qI.F"
        )
    if number.name == "int8" and not is_calibrated:
        raise InputError("int8 activations need calibration samples, which give their ranges")


def with_rounded_activations(
    network: Network | UnreadModel,
    number: NumberFormat,
    layers: Collection[int],
    calibration: ArrayLike | None,
) -> onnx.ModelProto:
    """Return a model that rounds these layers' outputs, and with layer 0 the inputs too."""
    _check_format(number, calibration is not None)
    model = to_model(network) if isinstance(network, Network) else network.model
    editor = Editor(with_opset(model, _OPSET, network.name))
    graph = editor.graph
    inputs = [value.name for value in graph.inputs if _is_real(TensorType.of(value).element)]
    inputs = [name for name in inputs if name not in _categories(network)]
    names = list(dict.fromkeys([*inputs * (0 in layers), *_outputs(network, graph, layers)]))
    ranges = {} if calibration is None else _ranges(graph.model, names, calibration)
    for name in names:
        if name in graph.types and graph.types[name].element != TensorProto.FLOAT:
            raise InputError(f"{network.name}: only float32 is rounded, and {name!r} is not that")
        if name in inputs:
            editor.redirect(name, _rounded(editor, name, number, ranges.get(name)))
        else:  # the rounded tensor takes over the name, which may be an output's
            node, exact = graph.producer[name], editor.fresh(f"{name}_exact")
            node.output[list(node.output).index(name)] = exact
            _rounded(editor, exact, number, ranges.get(name))
            graph.model.graph.node[-1].output[0] = name
    return editor.finished()


def _is_real(element: int) -> bool:
    return helper.tensor_dtype_to_np_dtype(element).kind not in "iubO"


def _categories(network: Network | UnreadModel) -> set[str]:
    """Return the inputs that an encoder reads. Rounding would make other categories of them."""
    if not isinstance(network, Network):
        return set()
    whole = [index for index, feature in network.features.items() if feature.is_whole]
    return {port.name for port, span in spans(network.inputs) if any(i in span for i in whole)}


def _outputs(network: Network | UnreadModel, graph: Graph, chosen: Collection[int]) -> list[str]:
    """Return the tensor that each layer gives, after its activation."""
    model, held = graph.model, {}
    layers: list[Layer]
    if isinstance(network, Network):
        names, outline = tensor_names(model), from_model(model).outline
        held = {k: names.get(layer.ends[0].value) for k, layer in enumerate(outline)}
        layers = layers_of(model) if not all(held.values()) else []
    else:
        layers = UnreadModel.of(model, network.name).layers
    nodes, found = all_nodes(model.graph), []
    chains = {layer.nodes[0].output[0]: layer.output for layer in weighted_layers(graph)}
    for k in sorted(chosen):
        if not (name := held.get(k)):
            first = nodes[layers[k].weights[-1].node].output[0]
            name = chains.get(first, first)
        if name not in graph.producer:
            raise InputError(f"{network.name}: layer {k} is inside an If or a Loop: leave it out")
        found.append(name)
    return found


def _ranges(
    model: onnx.ModelProto, names: list[str], samples: ArrayLike
) -> dict[str, tuple[float, float]]:
    """Return the least range of each tensor that holds zero and its values on the samples."""
    x, ranges = np.asarray(samples), dict.fromkeys(names, (0.0, 0.0))
    with open_runtime() as runtime:
        for some in np.array_split(x, -(-len(x) // _SAMPLES_AT_ONCE) or 1):
            try:
                tensors = runtime.tensors(model, some, names)
            except RuntimeFailure as failure:
                raise InputError(f"the calibration failed: {failure}") from failure
            for name, values in tensors.items():
                if not np.isfinite(values).all():
                    raise InputError(f"the calibration gives NaN or infinity in {name!r}")
                ranges[name] = (
                    min(values.min(), ranges[name][0]),
                    max(values.max(), ranges[name][1]),
                )
    return ranges


def _rounded(editor: Editor, x: str, number: NumberFormat, span: tuple[float, float] | None) -> str:
    def constant(value: float, stem: str) -> str:
        values: Floats = np.array(value, np.float32)
        return editor.constant(values, stem)

    if isinstance(number, Fixed):  # the factors are powers of two, so float32 adds no rounding
        steps = editor.add("Mul", x, constant(1 / number.step, "steps_per_unit"))
        whole = editor.add("Floor" if number.floors else "Round", steps)
        ends = constant(-number.reach, "lowest"), constant(number.reach - 1, "highest")
        return editor.add("Mul", editor.add("Clip", whole, *ends), constant(number.step, "step"))
    if span is None:
        return editor.add(
            "Cast", editor.add("Cast", x, to=_HALVES[number.name]), to=TensorProto.FLOAT
        )
    step = (span[1] - span[0]) / _STEPS or 1
    zero = np.array(round(-span[0] / step) - 128, np.int8)
    grid = constant(step, "scale"), editor.constant(zero, "zero_point")
    return editor.add("DequantizeLinear", editor.add("QuantizeLinear", x, *grid), *grid)
