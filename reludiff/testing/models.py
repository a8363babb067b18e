"""A model under test, in both of its forms: a graph to run, and a network to verify."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TypeAlias

import onnx

from reludiff.errors import InputError
from reludiff.files import PathLike
from reludiff.formats.networks import holds_onnx, load
from reludiff.formats.onnx import read_model, to_model
from reludiff.formats.onnx.graph import compared_outputs
from reludiff.graphs import Graph
from reludiff.graphs.graph import TensorType
from reludiff.network import Network
from reludiff.runtimes.base import one_line

Source: TypeAlias = "PathLike | Network | onnx.ModelProto | Model"


class Model:
    """Any ONNX graph can be run, but only some can be read as a Network.

    Attributes:
        network: None if the graph cannot be verified; `obstacle` then says why.
    """

    def __init__(self, name: str, graph: onnx.ModelProto | None, network: Network | None) -> None:
        self.name = name
        self.network = network
        self.obstacle = ""
        self._graph = graph

    @classmethod
    def of(cls, source: Source) -> Model:
        if isinstance(source, Model):
            return source
        try:
            network = source if isinstance(source, Network) else load(source)
        except InputError as error:
            if isinstance(source, onnx.ModelProto):
                model = cls(source.graph.name or "network", source, None)
            elif isinstance(source, str | os.PathLike) and holds_onnx(source):
                model = cls(os.fspath(source), read_model(source), None)
            else:
                raise
            model.obstacle = one_line(error)
            return model
        return cls(network.name, network.model, network)

    @cached_property
    def graph(self) -> onnx.ModelProto:
        """The user's own graph, if there is one: untouched, but for outputs that are no scores."""
        if self._graph is None:
            assert self.network is not None
            return to_model(self.network)
        graph = Graph(self._graph)
        scores = [_before_zip_map(graph, name) for name in compared_outputs(self._graph.graph)]
        return self._graph if scores in ([], graph.outputs) else graph.extract(scores)

    @property
    def input_size(self) -> int | None:
        """How many values a sample has, or None if the graph leaves that open."""
        if self.network is not None:
            return self.network.input_size
        shapes = [TensorType.of(value).shape for value in Graph(self.graph).inputs]
        sizes = [_size(shape) for shape in shapes]
        return sum(sizes) if sizes and all(sizes) else None

    @property
    def input_shape(self) -> tuple[int, ...] | None:
        """The shape of a sample, if the model has one input and says what it is."""
        if self.network is not None:
            return self.network.input_shape
        inputs = Graph(self.graph).inputs
        if len(inputs) != 1 or self.input_size is None:
            return None
        return tuple(d for d in TensorType.of(inputs[0]).shape if isinstance(d, int))


def _before_zip_map(graph: Graph, output: str) -> str:
    """scikit-learn's exporter ends by turning the scores into a list of dictionaries."""
    node = graph.producer.get(output)
    return str(node.input[0]) if node and node.op_type == "ZipMap" else output


def _size(shape: tuple[int | str, ...]) -> int:
    """Return 0 if anything but the batch dimension is open."""
    size = 1 if shape else 0
    for axis, length in enumerate(shape):
        if isinstance(length, int):
            size *= length
        elif "batch" not in length.lower() and (axis > 0 or shape[1:2] == (1,)):
            return 0
    return size
