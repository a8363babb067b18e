"""A graph that is being written."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper

from reludiff.formats.onnx.editor import Editor
from reludiff.formats.onnx.tensors import Array
from reludiff.network import Port
from reludiff.network.stages import Choice
from reludiff.support import files
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_OPSET = 13
_IR_VERSIONS = {13: 7, 21: 10}


class Draft(Editor):
    """Nodes and initializers in one floating-point type, from one input to one output.

    Attributes:
        is_exact: Whether that type has held every constant so far.
        is_finite: Whether no constant has overflowed it.
        opset: The oldest that has all operators and types used so far.
        stage: What new nodes and constants are named after.
    """

    def __init__(self, dtype: type, given: Port, result: Port) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.type_code = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.input_size = math.prod(given.shape)
        self.is_exact = self.is_finite = True
        self.opset = _OPSET
        source, output = (
            helper.make_tensor_value_info(name, self.type_code, ["batch", *shape])
            for name, shape in (given, result)
        )
        output.name += "_2" * (output.name == source.name)
        graph = helper.make_graph([], "network", [source], [output])
        opsets = [helper.make_opsetid("", _OPSET)]
        super().__init__(helper.make_model(graph, opset_imports=opsets, producer_name="reludiff"))
        self.stage = "input"

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Add a node, and return its output's name. One with weights takes the stage's name."""
        has_weights = kind in ("Gemm", "Conv", "MatMul")
        stem = self.stage if has_weights else f"{self.stage}.{kind}"
        return self.add(kind, *inputs, stem=stem, **attributes)

    def reals(self, values: ArrayLike, role: str = "constant") -> str:
        """Add a constant in the graph's type."""
        with np.errstate(all="ignore"):
            converted = np.asarray(values).astype(self.dtype)
        self.is_exact &= np.array_equal(converted, values)
        self.is_finite &= np.array_equal(np.isfinite(converted), np.isfinite(values))
        return self.constant(converted, role)

    def integers(self, values: ArrayLike) -> str:
        """Add a shape or a table of indices."""
        return self.constant(np.asarray(values, np.int64), "indices")

    def constant(self, values: Array, stem: str = "constant") -> str:
        """Add a constant in its own type."""
        return super().constant(values, f"{self.stage}.{stem}")

    def reshaped(self, x: str, *shape: int) -> str:
        """Reshape all but the batch axis."""
        return self.node("Reshape", x, self.integers([-1, *shape]))

    def gathered(self, x: str, size: int, indices: Array) -> str:
        """Return x[:, indices] for x of (batch, size), where an index of -1 reads zero."""
        if np.array_equal(indices.ravel(), np.arange(size)):
            return x if indices.ndim == 1 else self.reshaped(x, *indices.shape)
        if indices.min() < 0:
            x = self.node("Pad", x, self.integers([0, 0, 0, 1]))
        return self.node("Gather", x, self.integers(np.where(indices < 0, size, indices)), axis=1)

    def end_with(self, x: str, choice: Choice | None = None) -> None:
        """Make a tensor the graph's output, or the class that is chosen by it."""
        if choice:
            x, declared = self.node(choice, x, axis=1), self._proto.output[0].type.tensor_type
            declared.elem_type, declared.shape.dim[1].dim_value = onnx.TensorProto.INT64, 1
        if not self._proto.node or self._proto.node[-1].output[0] != x:
            self.node("Identity", x)
        self._proto.node[-1].output[0] = self._proto.output[0].name

    def model(self) -> onnx.ModelProto:
        """Return the finished model."""
        if sum(len(tensor.raw_data) for tensor in self._proto.initializer) > files.MAX_FILE_BYTES:
            raise InputError(f"it is larger than the limit of {files.MAX_FILE_BYTES:,} bytes")
        model = self.graph.model
        model.opset_import[0].version, model.ir_version = self.opset, _IR_VERSIONS[self.opset]
        return model
