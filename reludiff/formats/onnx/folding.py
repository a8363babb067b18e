"""Computing a node whose inputs are all constants, whatever its operator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reludiff.formats.onnx.builder import Builder, Signal, Tensor
from reludiff.formats.onnx.graph import STANDARD_DOMAINS, bodies, may_have_changed
from reludiff.formats.onnx.nodes import ANY_NUMBER, Node, NotASignal, Operator
from reludiff.formats.onnx.tensors import Array, is_float, numpy_type
from reludiff.support.errors import InputError
from reludiff.support.text import harmless

MAX_REFERENCE_ENTRIES = 1 << 22  # in one node's inputs, and in its outputs

_RANDOM = ("Bernoulli", "Multinomial")  # and all that is called Random...
_SHAPED_BY_VALUES = ("NonZero", "Unique", "Compress")  # no larger than the input times its rank
# The reference evaluator gives these the meaning that they have from this opset on.
_REFERENCE_IS_RIGHT_FROM = {"Hardmax": 13}
# And these it computes in loops whose length the tensors' sizes do not bound.
_UNBOUNDED = ("LpPool", "LRN", "RoiAlign", "DeformConv", "DFT", "STFT")


def check_is_not_random(node: onnx.NodeProto) -> None:
    if node.op_type.startswith("Random") or node.op_type in _RANDOM:
        raise InputError("it is random, so the model is no function of its input")


def reference_operator(node: onnx.NodeProto, opset: int) -> Operator:
    """Return an entry for an operator that the table lacks, for use on constants."""
    kind = node.op_type
    is_known = node.domain in STANDARD_DOMAINS and onnx.defs.has(kind, opset)
    if not is_known or kind in _UNBOUNDED or bodies(node):
        raise InputError("this operator is not supported, even on constants")
    if may_have_changed(kind, opset) or opset < _REFERENCE_IS_RIGHT_FROM.get(kind, 0):
        raise InputError(f"it is not supported in opset {opset}, even on constants")
    attributes = dict.fromkeys(onnx.defs.get_schema(kind, opset).attributes, object)
    return Operator(_by_reference, ANY_NUMBER, "none", False, attributes)


def results_of(node: Node, operator: Operator) -> list[Tensor | None]:
    """Read a node, on constants too."""
    try:
        return _listed(operator.read(node))
    except NotASignal:
        if any(isinstance(x, Signal) for x in node.inputs):
            raise
        return _listed(_computed(node, operator))


def _listed(result: Tensor | Sequence[Tensor | None]) -> list[Tensor | None]:
    return [*result] if isinstance(result, Sequence) else [result]


def _computed(node: Node, operator: Operator) -> Sequence[Tensor | None]:
    """Return the results of an operator whose function takes only what depends on the input.

    Floating-point numbers are run through the stages that it makes, so that the operator has one
    meaning, and the same limits, wherever it stands.
    """
    x = node.constant(0)
    if not is_float(x.dtype):
        if any(attribute.name == "kernel_shape" for attribute in node.proto.attribute):
            raise InputError("it is not supported on constant integers")
        return _by_reference(node)
    builder = Builder(x.size)
    inputs = [Signal(np.arange(x.size), x.shape, x.dtype), *node.inputs[1:]]
    results = _listed(operator.read(replace(node, inputs=inputs, builder=builder)))
    places = [builder.places(y) if isinstance(y, Signal) else None for y in results]
    values = [x.reshape(1, -1).astype(np.float64)]
    for sums, activation in builder.stages:
        stage = sums.stage(activation)
        node.builder.reserve((stage.width, 1 + sum(term.map.fan_in for term in stage.terms) // 64))
        values.append(stage(values))
    entries = np.append(np.concatenate(values, axis=1), 0.0)
    return [None if at is None else np.asarray(entries[at]).astype(x.dtype) for at in places]


def _by_reference(node: Node) -> list[Tensor]:
    from onnx.reference import ReferenceEvaluator

    names = (f"x{k}" if node.has(k) else "" for k in range(len(node.inputs)))
    outputs = [f"y{k}" for k in range(len(node.proto.output))]
    proto = helper.make_node(node.proto.op_type, list(names), outputs)
    proto.attribute.extend(node.proto.attribute)
    given = {name: node.constant(k) for k, name in enumerate(proto.input) if name}
    _reserve(node, sum(x.size for x in given.values()))
    graph = helper.make_graph(
        [proto],
        "constant",
        [],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(x, name) for name, x in given.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", node.opset)])
    try:
        inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        types = [value.type.tensor_type for value in inferred.graph.output]
        if node.proto.op_type not in _SHAPED_BY_VALUES:
            _reserve(node, sum(map(_size, types)))
        evaluator: Any = ReferenceEvaluator(model)
        results: list[Array] = evaluator.run(None, {})
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the evaluator raises errors of every type
        cause = harmless(str(error).strip().partition("\n")[0])
        raise InputError(f"it cannot be computed on its constants: {cause}") from error
    dtypes = (numpy_type(each.elem_type) for each in types)
    return [np.asarray(y).astype(dtype) for y, dtype in zip(results, dtypes, strict=True)]


def _size(tensor: onnx.TypeProto.Tensor) -> int:
    if not tensor.HasField("shape") or not all(d.HasField("dim_value") for d in tensor.shape.dim):
        raise InputError("its result is not a tensor whose size can be told beforehand")
    return math.prod(max(dim.dim_value, 1) for dim in tensor.shape.dim)


def _reserve(node: Node, entries: int) -> None:
    """The evaluator is slow, so that a call and each of its entries count for more."""
    if entries > MAX_REFERENCE_ENTRIES:
        raise InputError(f"on constants it is limited to {MAX_REFERENCE_ENTRIES:,} entries")
    node.builder.reserve((8, entries + 2048))
