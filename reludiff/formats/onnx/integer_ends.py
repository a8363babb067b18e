"""Giving real units to a model that takes or gives quantised integers.

An input gets the quantiser that the model's first DequantizeLinear undoes, and an output the
DequantizeLinear of its last quantiser. Only one path to each is followed here: the reader refuses a
graph in which another has a different scale or zero point.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, helper

from reludiff.formats.onnx.editor import Editor, Graph
from reludiff.formats.onnx.tensors import MISFITS
from reludiff.formats.onnx.unfusing import spelt_out
from reludiff.support.errors import InputError

_QUANTISED = TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16
_KEEPING_A_GRID = frozenset(
    {"Identity", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze"}
    | {"Slice", "Split", "Gather", "MaxPool", "Clip"}
)
_LONGEST_PATH = 64


def with_real_ends(model: onnx.ModelProto, name: str) -> tuple[onnx.ModelProto, tuple[str, ...]]:
    """Return a model whose ends are float32 under the same names, and those that were not."""
    stored = {tensor.name for tensor in model.graph.initializer}
    ends = [value for value in (*model.graph.input, *model.graph.output) if _is_quantised(value)]
    if stored.issuperset(value.name for value in ends):
        return model, ()
    try:
        return _with_quantisers(model)
    except MISFITS as error:
        raise InputError(f"{name}: {error}") from error


def _with_quantisers(model: onnx.ModelProto) -> tuple[onnx.ModelProto, tuple[str, ...]]:
    plain, editor = Graph(spelt_out(model)), Editor(model)
    changed = [
        *(x for x in editor.graph.inputs if _is_quantised(x) and _begin(editor, plain, x)),
        *(
            y
            for y in editor.graph.model.graph.output
            if _is_quantised(y) and _end(editor, plain, y)
        ),
    ]
    names = tuple(value.name for value in changed)
    for value in (*changed, *(v for v in editor.graph.model.graph.value_info if v.name in names)):
        value.type.tensor_type.elem_type = TensorProto.FLOAT
    return (editor.finished() if names else model), names


def _is_quantised(value: onnx.ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type in _QUANTISED


def _begin(editor: Editor, plain: Graph, value: onnx.ValueInfoProto) -> bool:
    """Integers that are only cast, as an image's bytes are, count as themselves."""
    reader = next(iter(plain.consumers[value.name]), None)
    for _ in range(_LONGEST_PATH):
        if reader and reader.op_type in _KEEPING_A_GRID:
            reader = next(iter(plain.consumers[reader.output[0]]), None)
    if not reader or reader.op_type not in ("DequantizeLinear", "Cast"):
        return False
    if value.name in plain.outputs:
        return False
    dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    scale, zero = (*reader.input[1:], "", "")[:2]
    scale = scale or editor.constant(np.ones((), np.float32), f"{value.name}/scale")
    zero = zero or editor.constant(np.zeros((), dtype), f"{value.name}/zero")
    editor.redirect(
        value.name, _add_like(editor, reader, "QuantizeLinear", value.name, scale, zero)
    )
    return True


def _end(editor: Editor, plain: Graph, value: onnx.ValueInfoProto) -> bool:
    source = plain.producer.get(value.name)
    for _ in range(_LONGEST_PATH):
        if source and source.op_type in _KEEPING_A_GRID and source.input:
            source = plain.producer.get(source.input[0])
    if not source or source.op_type != "QuantizeLinear":
        return False
    integers, last = editor.fresh(f"{value.name}/integers"), editor.graph.producer[value.name]
    editor.redirect(value.name, integers)
    last.output[:] = [integers if name == value.name else name for name in last.output]
    _add_like(editor, source, "DequantizeLinear", integers, *source.input[1:])
    editor.graph.model.graph.node[-1].output[0] = value.name
    return True


def _add_like(editor: Editor, other: onnx.NodeProto, kind: str, *inputs: str) -> str:
    """Add the inverse of another node, along the same axis."""
    name = editor.add(kind, *inputs, stem=f"{inputs[0]}/{kind}", domain=other.domain)
    shared = (each for each in other.attribute if each.name in ("axis", "block_size"))
    editor.graph.model.graph.node[-1].attribute.extend(shared)
    return name
