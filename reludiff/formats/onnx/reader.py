"""Turning an ONNX graph into stages, node by node."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import numpy as np
import onnx

from reludiff.formats.onnx import encoders, folding, operators
from reludiff.formats.onnx import graph as graphs
from reludiff.formats.onnx.affine import Affine
from reludiff.formats.onnx.builder import Builder, Signal, Tensor
from reludiff.formats.onnx.ending import choice_among, end_with
from reludiff.formats.onnx.hazards import find_hazards
from reludiff.formats.onnx.nodes import OPERATORS, Node, Operator
from reludiff.formats.onnx.spellings import Spellings, Web
from reludiff.formats.onnx.tensors import (
    MAX_NEURONS,
    MISFITS,
    Array,
    check_size,
    is_float,
    to_array,
)
from reludiff.formats.onnx.unfusing import spelt_out
from reludiff.formats.onnx.words import words_of
from reludiff.network import Network, Port
from reludiff.support.errors import InputError
from reludiff.support.text import harmless

_MOST_OPEN_TERMS = 64  # each fold copies them all
_MOST_NODES_AHEAD = 6  # in a row, that are read before their turn to give a constant
_INTEGER_OPERATORS = ("QLinear", "Integer", "DynamicQuantize", "QGemm", "QAttention", "NBits")
_EXPORT_QDQ = (
    "this form of integer arithmetic is not modelled; export the QDQ form, with "
    "onnxruntime.quantization.quantize_static(..., quant_format=QuantFormat.QDQ)"
)


def from_model(model: onnx.ModelProto, name: str = "model") -> Network:
    """Return the network that a model computes, or list every node that stands in the way.

    Several inputs, and several outputs, are flattened and joined in the graph's order.
    """
    return Translation(model, name).network


class Translation:
    """A model's network, with the tensors and the builder that it came of."""

    def __init__(self, model: onnx.ModelProto, name: str) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._coded: dict[str, encoders.Coded] = {}
        self._nodes: list[Node] = []
        self._functions = {(function.domain, function.name) for function in model.functions}
        try:
            with np.errstate(all="ignore"):
                self._graph = spelt_out(model).graph
                self._opset = graphs.opset_of(model)
                self._stored = graphs.stored_tensors(self._graph)
                chooser = graphs.final_choice(self._graph)
                self.outputs = (
                    chooser.input[:1] if chooser else graphs.compared_outputs(self._graph)
                )
                inputs = self._read_inputs()
                self._read_nodes()
                end_with(self.builder, [self._output(output) for output in self.outputs])
                scores = self.tensors[self.outputs[0]]
                choice = chooser and choice_among(self._graph, chooser, scores.shape)
                hazards = find_hazards(self._nodes, self.tensors, self.outputs)
        except MISFITS as error:
            raise InputError(f"{name}: {error}") from error
        stages = tuple(sums.stage(activation) for sums, activation in self.builder.stages)
        size = sum(math.prod(port.shape) for port in inputs)
        outputs = tuple(Port(output, self.tensors[output].shape) for output in self.outputs)
        self.network = Network(
            size,
            stages,
            name,
            model=model,
            inputs=inputs,
            outputs=outputs,
            hazards=hazards,
            choice=choice,
            features=dict(sorted(self.builder.features.items())),
        )

    def _read_inputs(self) -> tuple[Port, ...]:
        declared = graphs.real_inputs(self._graph)
        sizes = [check_size(shape, MAX_NEURONS) for shape, _ in declared.values()]
        self.builder = Builder(check_size([sum(sizes)], MAX_NEURONS))
        self._varying = set(declared)
        start, words = 0, words_of(self._graph)
        for name, (shape, dtype) in declared.items():
            self.builder.name = harmless(name)
            places = np.arange(start, start := start + math.prod(shape))
            if is_float(dtype):
                x = Signal(places, shape, dtype)
                self.tensors[name] = operators.rounding.rounded_to_type(self.builder, x)
            else:
                own = words.get(name, ())
                self._coded[name] = encoders.coded_input(self.builder, places, shape, dtype, own)
        return tuple(Port(name, shape) for name, (shape, _) in declared.items())

    def _read_nodes(self) -> None:
        nodes = [(k, self._graph.node[k]) for k in graphs.live_nodes(self._graph, self.outputs)]
        self._readers = Counter(self.outputs)
        self._readers.update(name for _, node in nodes for name in _values_read(node))
        self._unknown: set[str] = set()  # the results of refused nodes, and all that follows
        refused: dict[tuple[str, str], list[str]] = {}
        self._producers = {name: (k, node) for k, node in nodes for name in node.output}
        entry = partial(_operator, opset=self._opset, functions=self._functions, is_constant=False)
        web = Web([node for _, node in nodes], self.outputs, entry, self._constant)
        self._spellings = Spellings(web)
        for name, x in list(self.tensors.items()):
            self._spellings.follow(name, x)
        for place, (number, node) in enumerate(nodes):
            self.builder.name = harmless(node.name or next(filter(None, node.output)))
            if not self._varying.isdisjoint(_values_read(node)):
                self._varying.update(filter(None, node.output))
            try:
                is_read = any(name in self.tensors or name in self._coded for name in node.output)
                if not (is_read or self._spellings.is_skipped(place)):
                    self._read_node(number, *(self._spellings.stand_in(place) or (node, None)))
            except MISFITS as error:
                self._unknown.update(filter(None, node.output))
                key = harmless(graphs.kind_of(node)), str(error)
                refused.setdefault(key, []).append(repr(self.builder.name))
        if refused:
            lines = [f"  {kind} {', '.join(at)}: {cause}" for (kind, cause), at in refused.items()]
            raise InputError("\n".join(["these nodes are not supported:", *lines]))

    def _read_node(self, number: int, proto: onnx.NodeProto, operator: Operator | None) -> None:
        is_constant = self._varying.isdisjoint(graphs.names_read(proto))
        operator = operator or _operator(proto, self._opset, self._functions, is_constant)
        attributes = operator.settings(proto)
        is_coded = not self._coded.keys().isdisjoint(proto.input)
        operator.check_operands([name in self._varying and not is_coded for name in proto.input])
        if not self._unknown.isdisjoint(proto.input):
            self._unknown.update(filter(None, proto.output))
            return
        inputs = [self._tensor(x) if x and x not in self._coded else None for x in proto.input]
        quantised = any(isinstance(x, Signal) and not is_float(x.dtype) for x in inputs)
        if quantised and not operator.takes_integers:
            raise InputError(f"it computes on quantised integers, and {_EXPORT_QDQ}")
        node = Node(proto, number, self._opset, inputs, attributes, self.builder)
        operands = [self._coded.get(name, x) for name, x in zip(proto.input, inputs, strict=True)]
        if encoders.is_about_codes(node, operands):
            results = encoders.read_codes(node, operator, operands)
        else:
            self._nodes.append(node)
            results = folding.results_of(node, operator)
        for name, tensor in zip_longest(proto.output, results):
            if isinstance(tensor, encoders.Coded):
                self._coded[name] = tensor
            elif name and tensor is not None:
                self.tensors[name] = self._finished(name, tensor)
            elif name and self._readers[name]:
                raise InputError(f"its further output {name!r} is not supported")

    def _finished(self, name: str, x: Tensor) -> Tensor:
        """Round a result to its type, and close sums that more than one node reads."""
        self.builder.reserve(x.shape)
        if not isinstance(x, Signal):
            return x
        x = self.tensors[name] = operators.rounding.rounded_to_type(self.builder, x)
        if self._readers[name] > 1:
            self._readers[name] -= self._spellings.follow(name, x)
        crowded = isinstance(x.content, Affine) and len(x.content.terms) > _MOST_OPEN_TERMS
        return self.builder.closed(x) if crowded or self._readers[name] > 1 else x

    def _constant(self, name: str, depth: int = _MOST_NODES_AHEAD) -> Array | None:
        """Return a constant's values, computing them ahead of their turn if that takes little."""
        with contextlib.suppress(*MISFITS):  # in their turn, the nodes are refused
            if name in self._coded:
                return None
            if name not in self.tensors and name in self._producers and depth:
                number, node = self._producers[name]
                needed = filter(None, _values_read(node))
                if all(self._constant(each, depth - 1) is not None for each in needed):
                    self._read_node(number, node, None)
            x = self._tensor(name)
            return None if isinstance(x, Signal) else x
        return None

    def _tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            if name not in self._stored:
                raise InputError(f"nothing defines the tensor {name!r}")
            self.tensors[name] = to_array(self._stored[name])
            self.builder.reserve(self.tensors[name].shape)
        return self.tensors[name]

    def _output(self, name: str) -> Signal:
        if name in self._coded:
            raise InputError(f"its output {name!r} holds integers or strings: cast it to floats")
        x = self._tensor(name)
        if not isinstance(x, Signal):
            raise InputError(f"its output {name!r} does not depend on the input")
        if not is_float(x.dtype):
            raise InputError(f"its output {name!r} is {x.dtype.name}: end it in DequantizeLinear")
        return replace(x, shape=(x.size,))


def _operator(
    node: onnx.NodeProto, opset: int, functions: set[tuple[str, str]], is_constant: bool
) -> Operator:
    kind = graphs.kind_of(node)
    if (node.domain, node.op_type) in functions:
        raise InputError("it calls a function: run onnx.inliner.inline_local_functions first")
    if node.domain == "com.microsoft" and node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        kind = node.op_type  # onnxruntime's spelling for 4 and 16 bits before opset 21
    if kind in OPERATORS:
        if "." not in kind and graphs.may_have_changed(kind, opset):
            raise InputError(f"it may have changed since opset {graphs.NEWEST_OPSET}")
        return OPERATORS[kind]
    if any(part in kind for part in _INTEGER_OPERATORS):
        raise InputError(_EXPORT_QDQ)
    folding.check_is_not_random(node)
    if is_constant:
        return folding.reference_operator(node, opset)
    if kind in ("ArgMax", "ArgMin"):
        raise InputError(
            "it is supported only where it gives the model's one output: export the scores "
            "instead of the class, and compare them with --top1"
        )
    raise InputError("this operator is not supported")


def _values_read(node: onnx.NodeProto) -> list[str]:
    """Return the tensors whose values a node reads, and not just their shape or type."""
    if node.op_type in ("Shape", "Size"):
        return []
    return list(node.input[:1] if node.op_type == "CastLike" else graphs.names_read(node))
