"""A model whose roundings fall differently, as they would have for slightly other numbers.

Each rounded number moves with the variance step**2 / 4, where its rounding erred by step**2 / 12.
So a layer's output moves with `VARIANCE` times the variance that its formats explain. Values that
round exactly, such as a ReLU's zeros, do not move, and nor do those that a quantiser clips.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from reludiff.formats.onnx.editor import Editor, Graph
from reludiff.formats.onnx.layers import weighted_layers
from reludiff.network import Activation, DynamicQuantize, Quantize, Round, ToInteger
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time
from reludiff.testing.weight_steps import FEWEST_VALUES, steps_of

VARIANCE = 3
QUANTISERS = ("QuantizeLinear", "DynamicQuantizeLinear")
Quantiser: TypeAlias = Quantize | DynamicQuantize | ToInteger

_INTEGERS = {getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (4, 8, 16)}
_READ_INTEGERS = {
    "DequantizeLinear": (0,),
    "Gather": (0,),
    "MatMulInteger": (0, 1),
    "ConvInteger": (1,),
}


def dithered_weights(values: Floats, steps: Floats | None, rng: np.random.Generator) -> Floats:
    """Move each value by half its step, up or down."""
    return values if steps is None else values + steps * (rng.integers(2, size=values.shape) - 0.5)


def dithered_sums(sums: Floats, activation: Activation | None, rng: np.random.Generator) -> Floats:
    """Move what is about to be rounded by up to half a step: one in four then rounds otherwise."""
    if isinstance(activation, Quantize):
        step = activation.scale
    elif isinstance(activation, DynamicQuantize):
        span = sums.max(axis=1, initial=0) - sums.min(axis=1, initial=0)
        step = span[:, None] / activation.STEPS
    elif isinstance(activation, ToInteger):  # rounding one way errs twice as much as to the nearest
        step = np.where(sums % 1 == 0, 0, 1 if activation.direction == "Round" else 3)
    elif isinstance(activation, Round):  # a binade's step is 1 to 2 roundoffs of its values
        step = 1.4 * activation.unit_roundoff * sums
    else:
        return sums
    return sums + step * rng.uniform(-0.5, 0.5, sums.shape)


class GraphDither:
    """The roundings of any ONNX graph. It is false if there are none."""

    def __init__(self, graph: Graph) -> None:
        self._model = graph.model
        self._quantises = any(node.op_type in QUANTISERS for node in graph.steps)
        stored = {
            name
            for node in graph.nodes
            for name in (node.input[slot] for slot in _READ_INTEGERS.get(node.op_type, ()))
            if name in graph.initializers and graph.initializers[name].data_type in _INTEGERS
        }
        self._integers = sorted(
            name for name in stored if len(np.unique(graph.constant(name))) >= FEWEST_VALUES
        )
        declared = {n.output[0] for name in stored for n in graph.consumers[name]}
        self._floats: dict[str, tuple[Floats, Floats]] = {}
        for node in (node for layer in weighted_layers(graph) for node in layer.nodes):
            check_time()
            for name in {node.input[slot] for slot in graph.constant_slots(node)} - declared:
                values = graph.constant(name)
                is_scale = node.op_type.endswith("uantizeLinear") or values.dtype.kind != "f"
                if not is_scale and (steps := steps_of(values)) is not None:
                    self._floats[name] = values, steps

    def __bool__(self) -> bool:
        return bool(self._quantises or self._integers or self._floats)

    def __call__(self, rng: np.random.Generator) -> onnx.ModelProto:
        editor = Editor(self._model)
        graph = editor.graph
        for name in self._integers:
            moved = _dithered_integers(graph.constant(name), rng)
            graph.initializers[name].CopyFrom(numpy_helper.from_array(moved, name))
        for node in graph.steps:
            if node.op_type in QUANTISERS:
                node.input[0] = _with_noise(editor, node, rng)
            for slot, name in enumerate(node.input):
                if name in self._floats:
                    values, steps = self._floats[name]
                    moved = dithered_weights(values, steps, rng).astype(values.dtype)
                    editor.set_constant(node, slot, moved)
        return editor.finished()


def _dithered_integers(values: Floats, rng: np.random.Generator) -> Floats:
    """Move a quarter of them by one."""
    wide, draws = values.astype(np.int32), rng.integers(8, size=values.shape, dtype=np.int8)
    moved = wide + (draws == 0) - (draws == 1)
    return np.asarray(np.clip(moved, wide.min(), wide.max()).astype(values.dtype))


def _with_noise(editor: Editor, quantiser: onnx.NodeProto, rng: np.random.Generator) -> str:
    """Return a quantiser's input, plus up to half of its step."""
    x = quantiser.input[0]
    if quantiser.op_type == "DynamicQuantizeLinear":
        step = editor.fresh("step")
        editor.add(quantiser.op_type, x)
        editor.graph.model.graph.node[-1].output.extend([step, editor.fresh("zero_point")])
    elif (step := quantiser.input[1]) not in editor.graph.variables:
        scales = editor.graph.constant(step)
        step = editor.constant(np.asarray(scales.mean(), scales.dtype))
    noise = editor.add(
        "RandomUniformLike", x, low=-0.5, high=0.5, seed=float(rng.integers(1 << 20))
    )
    return editor.add("Add", x, editor.add("Mul", noise, step))
