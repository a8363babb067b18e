"""Looking into, cutting up and changing any ONNX graph, whether or not it reads as a Network."""

from __future__ import annotations

import copy
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import onnx
from onnx import helper, numpy_helper

from reludiff.formats.onnx.graph import STANDARD_DOMAINS, live_nodes, names_read
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

COMPUTED = "/computed"  # ends the name of a result whose readers get an input instead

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

    def constant_slots(self, node: onnx.NodeProto) -> list[int]:
        """Return which of a node's inputs depend on no input of the graph."""
        return [k for k, name in enumerate(node.input) if name and name not in self.variables]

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
        renamed = {name: name + COMPUTED for name in read & given.keys() & self.producer.keys()}
        results = [
            _typed_like(renamed.get(name, name), given[name])
            if name in given
            else self._declared(name)
            for name in outputs
        ]
        constants = [t for name, t in self.initializers.items() if name in read or name in outputs]
        model = helper.make_model(
            helper.make_graph(nodes, self.model.graph.name or "graph", inputs, results, constants),
            ir_version=max(self.model.ir_version, _FIRST_IR_WITH_PLAIN_INITIALIZERS),
            opset_imports=self.model.opset_import,
            functions=self.model.functions,
            producer_name="reludiff",
        )
        model.metadata_props.extend(self.model.metadata_props)
        for node in model.graph.node:
            node.output[:] = [renamed.get(name, name) for name in node.output]
        return model

    def _declared(self, name: str) -> onnx.ValueInfoProto:
        declared = (v for v in (*self.model.graph.output, *self.inputs) if v.name == name)
        return next(declared, onnx.ValueInfoProto(name=name))


class Editor:
    """A copy of a model that is being changed. Its nodes may be changed in place.

    Attributes:
        graph: Indexes the copy as it was before any change.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = Graph(copy.deepcopy(model))
        self._proto = self.graph.model.graph
        self._were_read = set(self._readings())
        self._names = {*self.graph.producer, *self.graph.initializers, *self.graph.variables}
        self._names.update(self._were_read, (node.name for node in self.graph.nodes))
        self._must_sort = False

    def fresh(self, stem: str) -> str:
        """Return a name that nothing has yet."""
        names = itertools.chain([stem], (f"{stem}_{k}" for k in itertools.count(2)))
        name = next(name for name in names if name not in self._names)
        self._names.add(name)
        return name

    def constant(self, values: Floats, stem: str = "constant") -> str:
        """Add an initializer, and return its name."""
        tensor = numpy_helper.from_array(values, self.fresh(stem))
        self._proto.initializer.append(tensor)
        if self.graph.model.ir_version < _FIRST_IR_WITH_PLAIN_INITIALIZERS:
            self._proto.input.append(_typed_like(tensor.name, values[None]))
        return str(tensor.name)

    def add(self, operator: str, *inputs: str, stem: str = "", **attributes: Any) -> str:
        """Add a node, and return the name that it and its output have."""
        name = self.fresh(stem or operator)
        self._proto.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        self._must_sort = True
        return name

    def set_constant(self, node: onnx.NodeProto, slot: int, values: Floats) -> None:
        """Give one node other values for an input.

        A stored tensor that only this node reads keeps its name and place. One that is shared or
        computed is replaced, for this node alone, by a new initializer.
        """
        name = node.input[slot]
        stored, source = self.graph.initializers.get(name), self.graph.producer.get(name)
        if source is not None and source.op_type == "Constant":
            stored = next((a.t for a in source.attribute if a.name == "value"), None)
        if stored is not None and self._readings().count(name) == 1:
            stored.CopyFrom(numpy_helper.from_array(values, stored.name))
        else:
            node.input[slot] = self.constant(values, name)

    def redirect(self, tensor: str, replacement: str) -> None:
        """Make the nodes that read `tensor` before any change read `replacement`."""
        for node in self.graph.consumers[tensor]:
            node.input[:] = [replacement if name == tensor else name for name in node.input]

    def finished(self) -> onnx.ModelProto:
        """Return the model, with new nodes in their place, and without what is no longer read."""
        graph = self._proto
        while orphans := self._were_read - (read := set(self._readings())):
            self._were_read -= orphans
            for k, node in reversed(list(enumerate(graph.node))):
                if orphans.intersection(node.output) and read.isdisjoint(node.output):
                    del graph.node[k]
            for entries in (graph.initializer, graph.input, graph.value_info):
                for k in reversed([k for k, entry in enumerate(entries) if entry.name in orphans]):
                    del entries[k]
        if self._must_sort:
            computed = [name for node in graph.node for name in node.output]
            nodes = [copy.deepcopy(graph.node[k]) for k in live_nodes(graph, computed)]
            del graph.node[:]
            graph.node.extend(nodes)
        return self.graph.model

    def _readings(self) -> list[str]:
        read = [name for node in self._proto.node for name in names_read(node)]
        return [*read, *(value.name for value in self._proto.output)]


def reads(node: onnx.NodeProto) -> list[str]:
    """Return the tensors that a node reads, with those that the bodies of If and Loop name."""
    return [name for name in dict.fromkeys(names_read(node)) if name]


def label(node: onnx.NodeProto) -> str:
    """Return what to call a node: its name, or else its first output's."""
    return str(node.name or next(filter(None, node.output), node.op_type))


def _typed_like(name: str, stacked: Floats) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(stacked.dtype)
    return helper.make_tensor_value_info(name, element, stacked.shape[1:])
