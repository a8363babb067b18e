"""Storing rounded weights in few bytes, behind nodes that widen them again.

Integers go through Cast and Mul, which every runtime folds into the very weights that were proved.
A DequantizeLinear that fed a MatMul would be fused by onnxruntime, which then rounds its input too.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper

from reludiff.formats.onnx import from_model, to_model
from reludiff.formats.onnx.editor import Editor
from reludiff.formats.onnx.graph import all_nodes
from reludiff.formats.onnx.opsets import with_opset
from reludiff.formats.onnx.parameters import Parameter, as_stored, by_channel, layers_of
from reludiff.formats.onnx.unfusing import spelt_out
from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.transforms.number_formats import Fixed, Float, Integer, NumberFormat, Rounder

PACKED_FORMATS = ("fp16", *(f"int{bits}{how}" for bits in (4, 8, 16) for how in ("", "-channel")))

# For each type that weights are stored as: its bits, and the first opset that can widen it.
_STORAGE: dict[int, tuple[int, int]] = {
    TensorProto.INT4: (4, 21),
    TensorProto.INT8: (8, 7),
    TensorProto.INT16: (16, 7),
    TensorProto.FLOAT16: (16, 7),
    TensorProto.BFLOAT16: (16, 13),
}
_INTEGERS = (TensorProto.INT4, TensorProto.INT8, TensorProto.INT16)
_FLOATS = {"fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}
_BITS_OF_THE_NODES = 8 * 256  # about what their names and attributes add to the file


@dataclass(frozen=True)
class Packed:
    """A format as a file holds it. Biases stay as they are, like weights too few to gain by it."""

    number: Float | Integer | Fixed
    storage: int

    @classmethod
    def of(cls, number: NumberFormat) -> Packed:
        if isinstance(number, Float) and number.name in _FLOATS:
            return cls(number, _FLOATS[number.name])
        if isinstance(number, Integer | Fixed) and number.width <= 16:
            return cls(number, next(t for t in _INTEGERS if _STORAGE[t][0] >= number.width))
        raise InputError(
            f"{number.name} cannot be packed: choose from fp16, bf16, and integers or fixed point "
            "of up to 16 bits"
        )

    @property
    def name(self) -> str:
        return self.number.name

    def round(self, values: Floats) -> Floats:
        return self.number.round(values) if self.bits(values) < 32 * values.size else values

    def bits(self, values: Floats) -> int:
        """Count the bits that the tensor takes in the file, with its scales."""
        spare = _STORAGE[self.storage][0] - self.number.width
        packed, plain = self.number.bits(values) + spare * values.size, 32 * values.size
        return packed if values.ndim == 2 and packed + _BITS_OF_THE_NODES < plain else plain


def pack_layers(network: Network, numbers: Mapping[int, Rounder], name: str) -> Network:
    """Return the network that is read from a model whose given layers are packed.

    A layer whose format is not a `Packed` stays as it is.
    """
    formats = {layer: number for layer, number in numbers.items() if isinstance(number, Packed)}
    opset = max((_STORAGE[packed.storage][1] for packed in formats.values()), default=0)
    model = with_opset(spelt_out(to_model(network)), opset, network.name)
    layers, editor = layers_of(model, network.name), Editor(model)
    nodes = all_nodes(editor.graph.model.graph)
    widened: dict[tuple[str, int | None, Packed], str] = {}  # layers may share their weights
    for layer, packed in formats.items():
        for parameter in layers[layer].weights:
            if isinstance(parameter.slot, str):
                raise InputError(
                    f"{network.name}: layer {layer} has its weights in an attribute, which cannot "
                    "be packed"
                )
            matrix, key = by_channel(parameter), (parameter.name, parameter.axis, packed)
            if packed.bits(matrix) < 32 * matrix.size:
                widened[key] = widened.get(key) or _written(editor, parameter, packed)
                nodes[parameter.node].input[parameter.slot] = widened[key]
    return from_model(editor.finished(), name)


def _written(editor: Editor, parameter: Parameter, packed: Packed) -> str:
    """Store the weights, and return the name of the tensor that has them in their old type."""
    number, matrix = packed.number, by_channel(parameter).astype(np.float64)
    shape, stem = parameter.values.shape, parameter.name
    values, scales = (
        (number.round(matrix), None) if isinstance(number, Float) else number.split(matrix)
    )
    narrow = as_stored(parameter, values).reshape(shape)
    x = editor.constant(narrow.astype(helper.tensor_dtype_to_np_dtype(packed.storage)), f"{stem}_q")
    if packed.storage == TensorProto.INT4:  # few runtimes can cast these
        x = editor.add("DequantizeLinear", x, editor.constant(np.ones((), np.float32), "one"))
    else:
        x = editor.add("Cast", x, to=TensorProto.FLOAT)
    if scales is not None:
        along = [scales.size if axis == parameter.axis else 1 for axis in range(len(shape))]
        factors = scales.reshape(along if scales.size > 1 else ()).astype(np.float32)
        x = editor.add("Mul", x, editor.constant(factors, f"{stem}_scale"))
    element = helper.np_dtype_to_tensor_dtype(parameter.values.dtype)
    return x if element == TensorProto.FLOAT else editor.add("Cast", x, to=element)
