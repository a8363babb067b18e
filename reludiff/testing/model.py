"""A model under test, in both of its forms: a graph to run, and a network to verify."""

from __future__ import annotations

import contextlib
import copy
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import onnx

from reludiff.claim.region import Region
from reludiff.formats.networks import format_held, load
from reludiff.formats.onnx import read_model, to_model
from reludiff.formats.onnx.editor import Graph, TensorType
from reludiff.formats.onnx.graph import compared_outputs
from reludiff.formats.onnx.integer_ends import with_real_ends
from reludiff.formats.onnx.layers import weighted_layers
from reludiff.formats.pytorch import exported_to_fit, is_module
from reludiff.network import Network
from reludiff.network.layouts import same_layout
from reludiff.runtimes import Runtime, RuntimeFailure, open_runtime
from reludiff.runtimes.base import one_line
from reludiff.runtimes.feeds import Tensors, flat
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, is_path, keeping_pipes

if TYPE_CHECKING:
    import torch

Source: TypeAlias = "PathLike | Network | onnx.ModelProto | torch.nn.Module | Model"


class Model:
    """Any ONNX graph can be run, but only some can be read as a Network.

    Attributes:
        network: None if the graph cannot be verified; `obstacle` then says why.
        runtime: What a call runs the graph on. With None, it evaluates the network.
    """

    def __init__(
        self,
        name: str,
        graph: onnx.ModelProto | None,
        network: Network | None,
        runtime: Runtime | None = None,
    ) -> None:
        self.name, self.network, self.runtime = name, network, runtime
        self.obstacle = ""
        self._graph = graph

    @classmethod
    @keeping_pipes()
    def of(cls, source: Source, graph_only: bool = False) -> Model:
        """Read a model. `graph_only` spares an ONNX model the conversion to a Network."""
        if isinstance(source, Model):
            return source
        is_onnx = isinstance(source, onnx.ModelProto) or (
            is_path(source) and format_held(source) == ".onnx"
        )
        obstacle = ""
        try:
            if not (is_onnx and graph_only):
                network = source if isinstance(source, Network) else load(source)
                return cls(network.name, network.model, network)
        except InputError as error:
            if not is_onnx:
                raise
            obstacle = one_line(error)
        if is_path(source):
            name, graph = os.fspath(source), read_model(source)
        else:
            assert isinstance(source, onnx.ModelProto)
            name, graph = source.graph.name or "network", source
        model = cls(name, with_real_ends(graph, name)[0], None)
        model.obstacle = obstacle
        return model

    def with_graph(self, graph: onnx.ModelProto, name: str) -> Model:
        """Return an edited copy of the graph as a model on the same runtime."""
        return Model(name, graph, None, self.runtime)

    @cached_property
    def graph(self) -> onnx.ModelProto:
        """The user's own graph, if there is one: untouched, but for outputs that are no scores."""
        if self._graph is None:
            assert self.network is not None
            return to_model(replace(self.network, choice=None))
        graph = Graph(self._graph)
        if self.network and self.network.choice:
            return graph.extract([port.name for port in self.network.outputs])
        scores = [_before_zip_map(graph, name) for name in compared_outputs(self._graph.graph)]
        return self._graph if scores in ([], graph.outputs) else graph.extract(scores)

    @property
    def input_size(self) -> int | None:
        """How many values a sample has, or None if the graph leaves that open."""
        if self.network is not None and not self.is_recurrent:
            return self.network.input_size
        shapes = [TensorType.of(value).shape for value in Graph(self.graph).inputs]
        sizes = [_size(shape) for shape in shapes]
        return sum(sizes) if sizes and all(sizes) else None

    @property
    def input_shape(self) -> tuple[int, ...] | None:
        """The shape of a sample, if the model has one input and says what it is."""
        if self.network is not None and not self.is_recurrent:
            return self.network.input_shape
        inputs = Graph(self.graph).inputs
        if len(inputs) != 1 or self.input_size is None:
            return None
        return tuple(d for d in TensorType.of(inputs[0]).shape if isinstance(d, int))

    @property
    def is_recurrent(self) -> bool:
        """Whether it has LSTM or GRU nodes, whose states only a runtime shows."""
        nodes = self._graph.graph.node if self._graph else ()
        return any(node.op_type in ("LSTM", "GRU") for node in nodes)

    @property
    def layer_count(self) -> int:
        """How many layers a call can name by number."""
        if self.runtime is None and self.network is not None:
            return len(self.network.layers)
        return len(weighted_layers(Graph(self.graph)))

    def check_layout(self, what: str, shape: Sequence[int]) -> None:
        """Refuse samples of the right size that flattening would scramble, as channels last."""
        if self.input_shape and not same_layout(shape, self.input_shape):
            raise InputError(
                f"{what} each have the shape {list(shape)}, but the model takes "
                f"{list(self.input_shape)}: transpose them, or flatten them if their entries are "
                "in the model's order"
            )

    def __call__(self, x: Floats, layer: int | str | None = None) -> Floats:
        """Map (n, ...) inputs to rows: the outputs, a layer's by number, or a tensor by name."""
        if self.runtime is None:
            assert self.network is not None
            if isinstance(layer, str):
                raise InputError(f"{self.name} has no named tensors: give the layer's number")
            return (self.network if layer is None else self.network.up_to_layer(layer))(x)
        if layer is None:
            with self._failing_plainly():
                return self.runtime.outputs(self.graph, x)
        if not isinstance(layer, str):
            layers = weighted_layers(Graph(self.graph))
            if not 0 <= layer < len(layers):
                raise InputError(f"{self.name} has {len(layers)} layers, and no layer {layer}")
            layer = layers[layer].output
        return flat(self.tensors(x, [layer]).values())

    def tensors(self, x: Floats, names: Sequence[str]) -> Tensors:
        """Return tensors of the graph, each as (n, *shape)."""
        assert self.runtime is not None
        with self._failing_plainly():
            return self.runtime.tensors(self.graph, x, names)

    @contextlib.contextmanager
    def _failing_plainly(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeFailure, InputError) as error:
            raise InputError(f"{self.name}: {error}") from error


def exported_for(source: Source, inputs: Any) -> Source:
    """Return a PyTorch module's graph for these samples or this region, and else the source."""
    if inputs is None or not is_module(source):
        return source
    shapes = [max(inputs.shapes, key=len) if isinstance(inputs, Region) else np.shape(inputs)]
    if isinstance(inputs, Mapping):
        shapes = [(1, *np.shape(x)[1:]) for x in inputs.values()]
    return exported_to_fit(source, shapes)


@contextlib.contextmanager
def running(source: Source, prefer_runtime: bool = False) -> Iterator[Model]:
    """Make a model callable for as long as the block lasts: on a runtime, if it needs one."""
    model = Model.of(source, prefer_runtime)
    if model.runtime or (model.network and not model.is_recurrent):
        yield model
    else:
        with open_runtime() as runtime:
            model = copy.copy(model)
            model.runtime = runtime
            yield model


def _before_zip_map(graph: Graph, output: str) -> str:
    """scikit-learn's exporter ends by turning the scores into a list of dictionaries."""
    node = graph.producer.get(output)
    return str(node.input[0]) if node and node.op_type == "ZipMap" else output


def _size(shape: tuple[int | str, ...]) -> int:
    """Return 0 if anything but the batch dimension is open."""
    fixed = [length for length in shape if isinstance(length, int)]
    is_batch = (
        "batch" in length.lower() or (axis == 0 and shape[1:2] != (1,))
        for axis, length in enumerate(shape)
        if isinstance(length, str)
    )
    only_candidate = len(fixed) == len(shape) - 1 and 1 not in fixed
    return math.prod(fixed) if shape and (only_candidate or all(is_batch)) else 0
