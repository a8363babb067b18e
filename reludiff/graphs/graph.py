"""An indexed view of an ONNX model, and the models that can be cut out of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import onnx
from onnx import helper, numpy_helper

from reludiff.arrays import Floats
from reludiff.errors import InputError
from reludiff.formats.onnx.graph import STANDARD_DOMAINS, live_nodes, names_read

_FIRST_IR_WITH_PLAIN_INITIALIZERS = 4
_FIRST_OPSET_THAT_THE_REFERENCE_DEQUANTISES = 19


class TensorType(NamedTuple):
    """An ONNX element type, and a shape whose open dimensions are names ("" if unnamed)."""

    element: int
    shape: tuple[int | str, ...]

    @classmethod
    def of(cls, value: onnx.ValueInfoProto) -> TensorType:
        tensor = value.type.tensor_type
        shape = tuple(d.dim_value if d.dim_value > 0 else d.dim_param for d in tensor.shape.dim)
        return cls(tensor.elem_type, shape)


class Graph:
    """A model's top-level graph, which is left as it is.

    Attributes:
        inputs: The inputs that a caller must feed, so without initializers.
        variables: The tensors that depend on an input.
        steps: The nodes that compute variables, in order.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        self.inputs = [value for value in model.graph.input if value.name not in self.initializers]
        self.outputs = [value.name for value in model.graph.output]
        computed = [name for node in model.graph.node for name in node.output]
        self.nodes = [model.graph.node[k] for k in live_nodes(model.graph, computed)]
        self.producer = {name: node for node in self.nodes for name in node.output if name}
        self.consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        self.variables = {value.name for value in self.inputs}
        self.steps: list[onnx.NodeProto] = []
        for node in self.nodes:
            for name in reads(node):
                self.consumers[name].append(node)
            if self.operands(node):
                self.variables.update(filter(None, node.output))
                self.steps.append(node)

    @property
    def opset(self) -> int:
        versions = [o.version for o in self.model.opset_import if o.domain in STANDARD_DOMAINS]
        return max(versions, default=1)

    @cached_property
    def types(self) -> dict[str, TensorType]:
        """The type of each tensor whose rank shape inference finds."""
        try:
            graph = onnx.shape_inference.infer_shapes(self.model, data_prop=True).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            graph = self.model.graph
        values = (*graph.value_info, *graph.output, *graph.input)
        return {v.name: TensorType.of(v) for v in values if v.type.tensor_type.HasField("shape")}

    @property
    def computes_in_16_bits(self) -> bool:
        halves = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
        return any(t.element in halves for name, t in self.types.items() if name in self.variables)

    def operands(self, node: onnx.NodeProto) -> list[str]:
        """Return the variables that a node reads."""
        return [name for name in reads(node) if name in self.variables]

    def constant(self, name: str) -> Floats:
        """Return the value of a tensor that depends on no input."""
        if name in self.initializers:
            return numpy_helper.to_array(self.initializers[name])
        from onnx.reference import ReferenceEvaluator

        model = self.extract([name])
        if any(node.op_type == "DequantizeLinear" for node in model.graph.node):
            for opset in (o for o in model.opset_import if o.domain in STANDARD_DOMAINS):
                opset.version = max(opset.version, _FIRST_OPSET_THAT_THE_REFERENCE_DEQUANTISES)
        try:
            evaluator: Any = ReferenceEvaluator(model)
            return evaluator.run(None, {})[0]
        except Exception as error:  # the evaluator raises errors of every type
            raise InputError(f"cannot compute the constant {name!r}: {error}") from error

    def upstream(self, names: Iterable[str], stops: Collection[str] = ()) -> list[onnx.NodeProto]:
        """Return, in order, the nodes that compute these tensors when `stops` are given."""
        needed, found = set(names), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                found.append(node)
                needed.update(name for name in reads(node) if name not in stops)
        return found[::-1]

    def extract(
        self, outputs: Sequence[str], given: Mapping[str, Floats] | None = None
    ) -> onnx.ModelProto:
        """Return the model that computes `outputs`, in that order, and nothing else.

        Each tensor of `given` that is needed becomes an input, typed like its (n, ...) array. One
        that is also in `outputs` is still computed, under another name, but its readers get the
        input. So a single run can show every layer's answer to inputs of the caller's choice.
        """
        given = given or {}
        known = self.producer.keys() | self.variables | self.initializers.keys()
        for name in outputs:
            if name not in known:
                raise InputError(f"the graph has no tensor named {name!r}")
        nodes = self.upstream(outputs, given)
        read = {name for node in nodes for name in reads(node)}
        inputs = [v for v in self.inputs if v.name not in given and v.name in {*read, *outputs}]
        inputs += [_typed_like(name, array) for name, array in given.items() if name in read]
        renamed = {name: f"{name}/computed" for name in read & given.keys() & self.producer.keys()}
        results = [
            _typed_like(renamed.get(name, name), given[name])
            if name in given
            else self._declared(name)
            for name in outputs
        ]
        model = self.rebuilt(nodes, inputs, results)
        for node in model.graph.node:
            node.output[:] = [renamed.get(name, name) for name in node.output]
        return model

    def rebuilt(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
        new_constants: Iterable[onnx.TensorProto] = (),
    ) -> onnx.ModelProto:
        """Return a model of these nodes, with this one's opsets and the constants that they use."""
        used = {name for node in nodes for name in reads(node)} | {v.name for v in outputs}
        constants = [t for t in (*self.initializers.values(), *new_constants) if t.name in used]
        name = self.model.graph.name or "graph"
        return helper.make_model(
            helper.make_graph(nodes, name, inputs, outputs, constants),
            ir_version=max(self.model.ir_version, _FIRST_IR_WITH_PLAIN_INITIALIZERS),
            opset_imports=self.model.opset_import,
            functions=self.model.functions,
            producer_name="reludiff",
        )

    def _declared(self, name: str) -> onnx.ValueInfoProto:
        declared = (v for v in (*self.model.graph.output, *self.inputs) if v.name == name)
        return next(declared, onnx.ValueInfoProto(name=name))


def reads(node: onnx.NodeProto) -> list[str]:
    """Return the tensors that a node reads, with those that the bodies of If and Loop name."""
    return [name for name in dict.fromkeys(names_read(node)) if name]


def label(node: onnx.NodeProto) -> str:
    """Return what to call a node: its name, or else its first output's."""
    return str(node.name or next(filter(None, node.output), node.op_type))


def _typed_like(name: str, stacked: Floats) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(stacked.dtype)
    return helper.make_tensor_value_info(name, element, stacked.shape[1:])
