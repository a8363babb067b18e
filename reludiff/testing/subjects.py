"""One side of a comparison: a model on a runtime, which can show each layer's output."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx

from reludiff.arrays import Floats
from reludiff.formats.onnx.layers import layers_of
from reludiff.graphs import Graph, Tensors, feeds_for, flat, weighted_layers
from reludiff.graphs.editor import Editor
from reludiff.graphs.graph import reads
from reludiff.network import Arithmetic, Network, Relu, Stage, Term
from reludiff.runtimes import Runtime
from reludiff.runtimes.builtin import evaluate
from reludiff.testing.models import Model


class Layer(NamedTuple):
    """A layer with weights.

    Attributes:
        weights: How many it has, which helps to recognise it in another model.
        visible: Whether its output can be seen; in a graph, no tensor may hold just that.
    """

    name: str
    weights: int
    visible: bool = True


class Subject(ABC):
    """Layers are given by their index. The last one reaches to the model's output.

    When only some layers are chosen, each stands for all that leads to it from the other chosen
    ones: pooling, say, or a layer that the other model lacks.
    """

    layers: list[Layer]

    @property
    def hidden(self) -> list[int]:
        """The layers before the last that can be chosen."""
        return [k for k, layer in enumerate(self.layers[:-1]) if layer.visible]

    @abstractmethod
    def outputs(self, x: Floats) -> Floats:
        """Return (n, outputs) of the untouched model."""

    @abstractmethod
    def values(
        self, x: Floats, chosen: Sequence[int], forced: Sequence[Floats] = ()
    ) -> list[Floats]:
        """Return each chosen layer's (n, size) output.

        With `forced`, whatever reads a chosen layer gets that array in place of its output.
        """

    @abstractmethod
    def predecessors(self, layer: int, chosen: Sequence[int]) -> list[int]:
        """Return the chosen layers that a layer reads directly."""

    @abstractmethod
    def reweighted(self, change: Callable[[Floats], Floats]) -> Subject:
        """Return a copy in which the layers' weights and biases have gone through `change`."""


class NetworkSubject(Subject):
    """A network on the built-in evaluator. `ends[k]` is the value that layer k gives."""

    def __init__(self, network: Network, arithmetic: Arithmetic = "real") -> None:
        self.network = network
        self._arithmetic: Arithmetic = arithmetic
        stages = [network.stages[k] for k in network.layers]
        self.layers = [
            Layer(stage.name, max((term.map.weights.size for term in stage.terms), default=0))
            for stage in stages
        ] or [Layer("output", 0)]
        hidden = range(len(self.layers) - 1)
        self.ends = [*map(network.layer_output, hidden), len(network.stages)]

    def outputs(self, x: Floats) -> Floats:
        return evaluate(self.network, x, self._arithmetic)

    def values(
        self, x: Floats, chosen: Sequence[int], forced: Sequence[Floats] = ()
    ) -> list[Floats]:
        given = {self.ends[k]: values for k, values in zip(chosen, forced, strict=False)}
        element = np.float32 if self._arithmetic == "float32" else np.float64
        own = [x.reshape(len(x), -1).astype(element)]
        seen = own[:1]
        with np.errstate(all="ignore"):
            for value, stage in enumerate(self.network.stages, 1):
                own.append(stage(seen))
                seen.append(np.asarray(given.get(value, own[value]), element))
        return [own[self.ends[k]].astype(np.float64) for k in chosen]

    def predecessors(self, layer: int, chosen: Sequence[int]) -> list[int]:
        stages = [self.network.stages[value - 1] for value in self.segment(layer, chosen)]
        read = {term.source for stage in stages for term in stage.terms}
        return [k for k in chosen if self.ends[k] in read]

    def reweighted(self, change: Callable[[Floats], Floats]) -> Subject:
        stages = list(self.network.stages)
        for k in self.network.layers:
            terms = (Term(s, m.with_weights(change(m.weights))) for s, m in stages[k].terms)
            stages[k] = replace(stages[k], terms=tuple(terms), bias=change(stages[k].bias))
        return self._with(stages)

    def ends_in_relu(self, layer: int) -> bool:
        return isinstance(self.network.stages[self.ends[layer] - 1].activation, Relu)

    def without_activations(self, layers: Iterable[int]) -> Subject:
        """Return a copy in which these layers give their sums."""
        stages = list(self.network.stages)
        for k in (self.ends[layer] - 1 for layer in layers):
            stages[k] = replace(stages[k], activation=None)
        return self._with(stages)

    def segment(self, layer: int, chosen: Sequence[int]) -> list[int]:
        """Return, in order, the values that a layer stands for."""
        stops = {0, *(self.ends[k] for k in chosen)}
        needed = {self.ends[layer]}
        for value in range(self.ends[layer], 0, -1):
            if value in needed:
                needed |= {term.source for term in self.network.stages[value - 1].terms} - stops
        return sorted(needed)

    def _with(self, stages: Sequence[Stage]) -> Subject:
        changed = copy.copy(self)  # the layers end where they did
        changed.network = replace(self.network, stages=tuple(stages))
        return changed


class GraphSubject(Subject):
    """Any ONNX graph on any runtime."""

    def __init__(self, model: Model, runtime: Runtime) -> None:
        self._graph = Graph(model.graph)
        self._runtime = runtime
        found = weighted_layers(self._graph)
        if model.network is None:
            layers = [Layer(layer.name, self._weights(layer.nodes[0])) for layer in found]
            ends: list[str | None] = [layer.output for layer in found]
        else:  # counted as the verifier counts them
            by_name = {layer.name: layer.output for layer in found}
            read = layers_of(model.graph, model.name)
            ends = [layer.output or by_name.get(layer.name) for layer in read]
            layers = NetworkSubject(model.network).layers
            layers = [
                own._replace(visible=bool(end)) for own, end in zip(layers, ends, strict=False)
            ]
        self.layers = layers or [Layer("output", 0)]
        self._ends = [*([end or ""] for end in ends[:-1]), self._graph.outputs]

    def outputs(self, x: Floats) -> Floats:
        return self._runtime.outputs(self._graph.model, x)

    def values(
        self, x: Floats, chosen: Sequence[int], forced: Sequence[Floats] = ()
    ) -> list[Floats]:
        names = list(dict.fromkeys(name for k in chosen for name in self._ends[k]))
        own = self._runtime.tensors(self._graph.model, x[:1] if forced else x, names)
        if forced:
            given: Tensors = {}
            for k, values in zip(chosen, forced, strict=True):
                if k < len(self.layers) - 1:
                    name = self._ends[k][0]
                    with np.errstate(all="ignore"):
                        given[name] = values.reshape(-1, *own[name].shape[1:]).astype(
                            own[name].dtype
                        )
            feeds = feeds_for(self._graph.model, x) | given
            results = self._runtime.run(self._graph.extract(names, given), feeds)
            own = dict(zip(names, results, strict=True))
        return [flat(own[name] for name in self._ends[k]) for k in chosen]

    def predecessors(self, layer: int, chosen: Sequence[int]) -> list[int]:
        stops = {self._ends[k][0]: k for k in chosen if k < len(self.layers) - 1}
        read = {n for node in self._graph.upstream(self._ends[layer], stops) for n in reads(node)}
        return [k for name, k in stops.items() if name in read]

    def reweighted(self, change: Callable[[Floats], Floats]) -> Subject:
        editor = Editor(self._graph.model)
        for layer in editor.layers:
            for node in (layer.nodes[0], *(n for n in layer.nodes if n.op_type == "Add")):
                for k in editor.constant_positions(node):
                    values = editor.graph.constant(node.input[k])
                    if values.dtype.kind == "f":
                        node.input[k] = editor.constant(np.array(change(values), values.dtype))
        changed = copy.copy(self)  # the layers keep their indices, whatever the nodes' new order
        changed._graph = Graph(editor.finished())
        return changed

    def _weights(self, node: onnx.NodeProto) -> int:
        name = next(name for name in node.input[:2] if name not in self._graph.variables)
        return int(self._graph.constant(name).size)
