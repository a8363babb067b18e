"""One side of a comparison: a model on a runtime, which can show each layer's output."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx

from reludiff.formats.onnx.editor import Editor, Graph, reads
from reludiff.formats.onnx.layers import outline_of, tensor_names, weighted_layers
from reludiff.formats.onnx.unfusing import spelt_out
from reludiff.network import (
    Arithmetic,
    Clip,
    LogSoftmax,
    Network,
    Relu,
    Round,
    Softmax,
    Stage,
    Stencil,
    Term,
)
from reludiff.network.counterparts import counterparts
from reludiff.network.layers import Layer
from reludiff.runtimes import Runtime, RuntimeFailure
from reludiff.runtimes.feeds import Tensors, feeds_for, flat
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import check_time
from reludiff.testing.dither import (
    QUANTISERS,
    GraphDither,
    Quantiser,
    dithered_sums,
    dithered_weights,
)
from reludiff.testing.model import Model
from reludiff.testing.weight_steps import steps_of


class Subject(ABC):
    """Layers are given by their index. The last one reaches to the model's output.

    When only some layers are chosen, each stands for all that leads to it from the other chosen
    ones: pooling, say, or a layer that the other model lacks.
    """

    ends: list[int]  # for each layer, the value that it gives
    quantises: bool  # whether it rounds activations to integers

    @abstractmethod
    def outline(self, x: Floats) -> Sequence[Layer]:
        """Describe the layers. A graph must run on some samples to show their sizes."""

    @property
    def twin(self) -> Subject:
        """The same model, in the form that is quickest to change: a network, if it is one."""
        return self

    def values_per_sample(self, x: Floats) -> int:
        """Count the values that the layers give, or 0 if a runtime will not show them."""
        try:
            return sum(layer.ends[0].size for layer in self.outline(x))
        except RuntimeFailure:
            return 0

    def shows(self, value: int) -> bool:
        """Whether a value can be seen; in a graph, no tensor may hold just that."""
        return True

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

    @property
    @abstractmethod
    def rounds(self) -> bool:
        """Whether any weights or activations have a format below float32."""

    @abstractmethod
    def dithered(self, rng: np.random.Generator) -> Subject:
        """Return a copy whose roundings fall differently."""

    @abstractmethod
    def channels(self, layer: int, size: int) -> Indices:
        """Return the kernel, or row of weights, that each of a layer's `size` values comes from."""


class NetworkSubject(Subject):
    """A network on the built-in evaluator."""

    def __init__(self, network: Network, arithmetic: Arithmetic = "real") -> None:
        self.network = network
        self._arithmetic: Arithmetic = arithmetic
        self.ends = [*(layer.ends[0].value for layer in network.outline[:-1]), len(network.stages)]
        self.quantises = any(isinstance(stage.activation, Quantiser) for stage in network.stages)
        self._dither: np.random.Generator | None = None

    def outline(self, x: Floats) -> Sequence[Layer]:
        return self.network.outline

    def outputs(self, x: Floats) -> Floats:
        return self.network(x, self._arithmetic).astype(np.float64)

    def values(
        self, x: Floats, chosen: Sequence[int], forced: Sequence[Floats] = ()
    ) -> list[Floats]:
        given = {self.ends[k]: values for k, values in zip(chosen, forced, strict=False)}
        element = np.float32 if self._arithmetic == "float32" else np.float64
        own = [x.reshape(len(x), -1).astype(element)]
        seen = own[:1]
        with np.errstate(all="ignore"):
            for value, stage in enumerate(self.network.stages, 1):
                check_time()
                sums = stage.sums(seen)
                if self._dither:
                    sums = dithered_sums(sums, stage.activation, self._dither)
                own.append(stage.activation(sums) if stage.activation else sums)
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

    @property
    def rounds(self) -> bool:
        casts = any(isinstance(stage.activation, Round) for stage in self.network.stages)
        return self.quantises or casts or any(s is not None for row in self._steps for s in row)

    def dithered(self, rng: np.random.Generator) -> Subject:
        stages = []
        for stage, (*steps, of_bias) in zip(self.network.stages, self._steps, strict=True):
            terms = tuple(
                Term(source, linear.with_weights(dithered_weights(linear.weights, step, rng)))
                for (source, linear), step in zip(stage.terms, steps, strict=True)
            )
            bias = dithered_weights(stage.bias, of_bias, rng)
            stages.append(replace(stage, terms=terms, bias=bias))
        changed = self._with(stages)
        changed._dither = rng
        return changed

    def channels(self, layer: int, size: int) -> Indices:
        stages = (self.network.stages[k] for k in self.network.layers[layer : layer + 1])
        maps = [term.map for stage in stages for term in stage.terms]
        linear = max(maps, key=lambda linear: linear.weights.size, default=None)
        if isinstance(linear, Stencil) and linear.output_size == size:
            return linear.kernel_of
        return np.arange(size)

    def unclipped(self) -> Subject:
        """Return a copy with no quantiser, and with none of the steps that one may stand for."""
        hiding = Quantiser | Relu | Clip | Softmax | LogSoftmax
        stages = self.network.stages
        return self._with(
            [replace(s, activation=None) if isinstance(s.activation, hiding) else s for s in stages]
        )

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

    @cached_property
    def _steps(self) -> list[list[Floats | None]]:
        """For each stage, the steps of each term's weights and then of its bias."""
        return [
            [*(steps_of(term.map.weights) for term in stage.terms), steps_of(stage.bias)]
            for stage in self.network.stages
        ]

    def _with(self, stages: Sequence[Stage]) -> NetworkSubject:
        changed = copy.copy(self)  # the layers end where they did
        changed.network = replace(self.network, stages=tuple(stages))
        return changed


class GraphSubject(Subject):
    """Any ONNX graph on any runtime."""

    def __init__(self, model: Model, runtime: Runtime) -> None:
        self._whole = model.graph
        # An integer operator has no float tensor to show, so its layers are run spelt out.
        self._graph = Graph(spelt_out(model.graph) if model.network else model.graph)
        self._runtime = runtime
        self._network = model.network
        self._examples: Tensors = {}  # for the shapes and types of the tensors that have been seen
        self._outline: Sequence[Layer] = model.network.outline if model.network else ()
        self.quantises = any(node.op_type in QUANTISERS for node in self._graph.steps)
        self._tensors: dict[int | None, str]
        if model.network is None:
            self._layers = weighted_layers(self._graph)
            self._tensors = {k: layer.output for k, layer in enumerate(self._layers, 1)}
            self.ends = list(range(1, len(self._layers) + 1)) or [0]
        else:
            self._tensors = tensor_names(model.graph, model.name)
            self.ends = NetworkSubject(model.network).ends

    def outline(self, x: Floats) -> Sequence[Layer]:
        if self._network is None and self._layers and not self._outline:
            names = [layer.output for layer in self._layers]
            seen = self._runtime.tensors(self._graph.model, x[:1], names)
            sizes = [seen[name].size for name in names]
            self._outline = outline_of(self._graph, self._layers, sizes)
        return self._outline

    @cached_property
    def twin(self) -> Subject:
        if self._network is None:
            return self
        twin = NetworkSubject(self._network)
        twin.ends = self.ends
        return twin

    def shows(self, value: int) -> bool:
        return value in self._tensors

    def outputs(self, x: Floats) -> Floats:
        return self._runtime.outputs(self._whole, x)

    def values(
        self, x: Floats, chosen: Sequence[int], forced: Sequence[Floats] = ()
    ) -> list[Floats]:
        names = list(dict.fromkeys(name for k in chosen for name in self._names(k)))
        own = self._examples
        if not forced or not own.keys() >= set(names):
            own = self._runtime.tensors(self._graph.model, x[:1] if forced else x, names)
            self._examples.update((name, values[:1].copy()) for name, values in own.items())
        if forced:
            given: Tensors = {}
            for k, values in zip(chosen, forced, strict=True):
                if k < len(self.ends) - 1:
                    name = self._names(k)[0]
                    with np.errstate(all="ignore"):
                        given[name] = values.reshape(-1, *own[name].shape[1:]).astype(
                            own[name].dtype
                        )
            feeds = feeds_for(self._graph.model, x) | given
            results = self._runtime.run(self._graph.extract(names, given), feeds)
            own = dict(zip(names, results, strict=True))
        return [flat(own[name] for name in self._names(k)) for k in chosen]

    def predecessors(self, layer: int, chosen: Sequence[int]) -> list[int]:
        read = {name for node in self.segment(layer, chosen) for name in reads(node)}
        return [k for k in chosen if k < len(self.ends) - 1 and self._names(k)[0] in read]

    def segment(self, layer: int, chosen: Sequence[int]) -> list[onnx.NodeProto]:
        """Return, in order, the nodes that a layer stands for."""
        stops = {self._names(k)[0] for k in chosen if k < len(self.ends) - 1}
        return self._graph.upstream(self._names(layer), stops)

    def reweighted(self, change: Callable[[Floats], Floats]) -> Subject:
        editor = Editor(self._graph.model)
        graph = editor.graph
        for layer in weighted_layers(graph):
            for node in (layer.nodes[0], *(n for n in layer.nodes if n.op_type == "Add")):
                for k in graph.constant_slots(node):
                    values = graph.constant(node.input[k])
                    if values.dtype.kind == "f":
                        editor.set_constant(node, k, np.array(change(values), values.dtype))
        return self._with(editor.finished())

    @property
    def rounds(self) -> bool:
        return bool(self._dither)

    def dithered(self, rng: np.random.Generator) -> Subject:
        return self._with(self._dither(rng))

    def channels(self, layer: int, size: int) -> Indices:
        """The layer must have been run. Images have their channels first, and sequences last."""
        shape = self._examples[self._names(layer)[0]].shape[1:]
        if not shape or math.prod(shape) != size:
            return np.arange(size)
        convolves = any("Conv" in node.op_type for node in self._graph.steps)
        return np.indices(shape)[1 if convolves and len(shape) > 2 else -1].ravel()

    @cached_property
    def _dither(self) -> GraphDither:
        return GraphDither(self._graph)

    def _with(self, model: onnx.ModelProto) -> Subject:
        changed = copy.copy(self)
        changed._whole, changed._graph = model, Graph(model)
        return changed

    def _names(self, layer: int) -> list[str]:
        is_last = layer == len(self.ends) - 1
        return self._graph.outputs if is_last else [self._tensors[self.ends[layer]]]


class Match(NamedTuple):
    """A layer of A, its counterpart in B, and what a table calls the two."""

    a: int
    b: int
    name: str


def match_layers(a: Subject, b: Subject, x: Floats) -> list[Match]:
    """Pair the layers, and make B's end where A's do. There are none if only the outputs match."""
    mine, theirs = a.outline(x), b.outline(x)
    last = len(a.ends) - 1, len(b.ends) - 1
    pairs = []
    for i, (j, value) in counterparts(mine, theirs).items():
        if i < last[0] and j < last[1] and a.shows(a.ends[i]) and b.shows(value):
            b.ends[j] = value
            pairs.append((i, j))
    if not pairs and last != (0, 0):
        return []
    matches = []
    for i, j in (*pairs, last):
        names = [one.name for one in (*mine[i : i + 1], *theirs[j : j + 1])]
        if names and names[0] and names[-1].startswith(names[0]):  # a converter adds a suffix
            names = names[:1]
        matches.append(Match(i, j, " / ".join(filter(None, names)) or f"layer {i}"))
    return matches
