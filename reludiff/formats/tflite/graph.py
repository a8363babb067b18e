"""The ONNX graph that a TFLite program is being written as.

Every tensor that depends on the input is written in real units. A quantised one is a float that
has passed QuantizeLinear and DequantizeLinear, and that includes the graph's own ends.

Images stay channels-first between convolutions, as ONNX exporters have them. So the layers of a
model and of its conversion have their neurons in the same order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reludiff.formats.onnx.tensors import Array
from reludiff.formats.tflite.flatbuffer import Program, Tensor
from reludiff.support import files
from reludiff.support.errors import InputError

QUANTISED = ("int8", "uint8")
TO_CHANNELS_FIRST, TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
UNLIMITED = -math.inf, math.inf

_OPSET, _IR_VERSION = 20, 9
_LONGEST_STEM = 100


class Written(NamedTuple):
    """The ONNX tensor that holds a TFLite one."""

    name: str
    channels_first: bool = False


class Held(NamedTuple):
    """The TFLite tensor that an ONNX one holds."""

    number: int
    channels_first: bool = False


class Graph:
    """Tensors go by their numbers in the program.

    Attributes:
        constants: The stored tensors, and those that have been worked out from them.
        written: The tensors that depend on the input.
        holders: Each ONNX tensor that is one of those, in either layout.
        stem: What new nodes are named after.
    """

    def __init__(self, program: Program) -> None:
        self.tensors = program.tensors
        self.constants = {k: x for k, x in enumerate(self.tensors) if x.values is not None}
        self.written: dict[int, Written] = {}
        self.holders: dict[str, Held] = {}
        self.stem = ""
        self._proto = onnx.GraphProto(name="tflite")
        self._taken: dict[str, int] = {}
        self._bytes = 0
        ends = dict.fromkeys((*program.inputs, *program.outputs))
        self._end_names = {k: self._fresh(self.tensors[k].name) for k in ends}

    def work_on(self, number: int) -> None:
        """Name new nodes after a tensor. The converter joins the names of all that it fuses."""
        self.stem = self.tensors[number].name.partition(";")[0][:_LONGEST_STEM]

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Add a node, and return its output. One with weights takes the plain name."""
        has_weights = kind in ("Gemm", "MatMul", "Conv", "ConvTranspose")
        name = self._fresh(self.stem if has_weights else f"{self.stem}.{kind}")
        self._proto.node.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def stored(self, values: Array | np.generic) -> str:
        """Add an initializer. Any number of tensors may share one of the file's buffers."""
        self._bytes += values.nbytes
        if self._bytes > files.MAX_FILE_BYTES:
            raise InputError(f"its constants pass the limit of {files.MAX_FILE_BYTES:,} bytes")
        name = self._fresh(f"{self.stem}.constant")
        self._proto.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def integers(self, values: Sequence[int]) -> str:
        return self.stored(np.array(values, np.int64))

    def read(self, number: int, channels_first: bool = False) -> str:
        """Return a tensor in real units, and in one of the two layouts."""
        if number in self.constants:
            return self.constant(self.constants[number], TO_CHANNELS_FIRST * channels_first)
        x = self.written[number]
        if x.channels_first == channels_first:
            return x.name
        order = TO_CHANNELS_FIRST if channels_first else TO_CHANNELS_LAST
        name = self.node("Transpose", x.name, perm=order)
        self.holders[name] = Held(number, channels_first)
        return name

    def constant(self, x: Tensor, order: Sequence[int] = ()) -> str:
        """Return a constant in real units. An `order` pads its shape and transposes it."""
        assert x.values is not None
        order = order or range(len(x.shape))
        added = len(order) - len(x.shape)
        values = x.values.reshape((1,) * added + x.shape).transpose(order)
        if values.dtype.kind == "f":
            return self.stored(values.astype(np.float32))
        scale, zero = grid_of(x, x.shape[x.axis] if 0 <= x.axis < len(x.shape) else 1)
        per_axis = {"axis": order.index(x.axis + added)} if scale.ndim else {}
        return self.node("DequantizeLinear", *map(self.stored, (values, scale, zero)), **per_axis)

    def define(
        self,
        number: int,
        x: str,
        channels_first: bool = False,
        limits: tuple[float, float] = UNLIMITED,
    ) -> None:
        """Make `x` a tensor of the program: clip it to an activation's limits, and round it."""
        tensor = self.tensors[number]
        self._check_new(number)
        if tensor.dtype in QUANTISED:
            x = self._quantised(x, tensor, limits)
        elif tensor.dtype != "float32":
            raise InputError(f"{tensor.name!r} is {tensor.dtype}, not float32, int8 or uint8")
        elif limits == (0, math.inf):
            x = self.node("Relu", x)
        elif limits != UNLIMITED:
            x = self.node("Clip", x, *(self.stored(np.float32(end)) for end in limits))
        self.written[number] = Written(x, channels_first)
        self.holders[x] = Held(number, channels_first)
        shape = [tensor.shape[k] for k in TO_CHANNELS_FIRST] if channels_first else tensor.shape
        if x not in self._end_names.values():
            self._proto.value_info.append(_declared(x, shape))

    def define_constant(self, number: int, x: Tensor) -> None:
        self._check_new(number)
        self.constants[number] = x

    def has(self, number: int) -> bool:
        return number in self.written or number in self.constants

    def begin_with(self, number: int) -> None:
        self._proto.input.append(_declared(self._end_names[number], self.tensors[number].shape))
        self.holders[self._end_names[number]] = Held(number)
        self.define(number, self._end_names[number])

    def end_with(self, number: int) -> None:
        name = self._end_names[number]
        if any(value.name == name for value in (*self._proto.input, *self._proto.output)):
            name = self._fresh(name)
        self._proto.node.append(helper.make_node("Identity", [self.read(number)], [name]))
        self.holders[name] = Held(number)
        self._proto.output.append(_declared(name, self.tensors[number].shape))

    def model(self) -> onnx.ModelProto:
        """Return the model, if each operator gives the shape that the file states."""
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(
            self._proto, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="reludiff"
        )
        try:
            onnx.shape_inference.infer_shapes(model, strict_mode=True)
        except onnx.shape_inference.InferenceError as error:
            first = str(error).splitlines()[0].rpartition("(op_type:")[2]
            raise InputError(f"its tensors' shapes do not fit its operators: ({first}") from error
        return model

    def _check_new(self, number: int) -> None:
        if self.has(number):
            raise InputError(f"the tensor {self.tensors[number].name!r} is defined twice")

    def _quantised(self, x: str, tensor: Tensor, limits: tuple[float, float]) -> str:
        """LiteRT clips the integers, at the steps nearest to the limits, with ties away from 0."""
        scale, zero = grid_of(tensor)
        grid, whole = (self.stored(scale), self.stored(zero)), np.iinfo(zero.dtype)
        x = self.node("QuantizeLinear", x, *grid)
        steps = (np.array(limits, np.float32) / scale).astype(np.float64)
        ends = np.clip(np.trunc(steps + np.copysign(0.5, steps)) + zero, whole.min, whole.max)
        if ends.tolist() != [whole.min, whole.max]:
            x = self.node("Clip", x, *map(self.stored, ends.astype(zero.dtype)))
        return self.node("DequantizeLinear", x, *grid)

    def _fresh(self, stem: str) -> str:
        for count in itertools.count(self._taken.get(stem, 0) + 1):
            name = stem if count == 1 else f"{stem}_{count}"
            if name not in self._taken:
                break
        self._taken[name], self._taken[stem] = 1, count
        return name


def grid_of(x: Tensor, channels: int = 1) -> tuple[Array, Array]:
    """Return a tensor's scale and zero point: one of each, or one for each of `channels`."""
    if not x.scale.size:
        raise InputError(f"{x.name!r} holds integers that have no scale")
    if x.scale.size not in (1, channels) or x.zero.size != x.scale.size:
        raise InputError(f"{x.name!r} has {x.scale.size} scales and {x.zero.size} zero points")
    zero = x.zero.astype(x.dtype)
    if not (np.all((x.scale > 0) & (x.scale < np.inf)) and np.array_equal(zero, x.zero)):
        raise InputError(
            f"{x.name!r} has a scale that is not positive, or a zero point out of range"
        )
    return (x.scale, zero) if x.scale.size > 1 else (x.scale.reshape(()), zero.reshape(()))


def _declared(name: str, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
