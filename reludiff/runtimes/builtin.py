"""The package's own evaluator as a runtime: the exact result, rounded once at the end."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from onnx import helper

from reludiff.formats.onnx import from_model
from reludiff.formats.onnx.editor import Graph
from reludiff.network import Network
from reludiff.runtimes.base import Runtime, RuntimeFailure, one_line
from reludiff.runtimes.feeds import Tensors, samples_in
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    import onnx


class Builtin(Runtime):
    """Runs, in this process and in float64, the graphs that can be read as a Network."""

    name = "builtin"

    def run(self, model: onnx.ModelProto, feeds: Tensors) -> list[Floats]:
        graph = Graph(model)
        given = {value.name: feeds[value.name] for value in graph.inputs}
        types = Graph(graph.extract(graph.outputs, given)).types
        results = []
        for name in graph.outputs:
            try:
                network, x = as_network(graph.extract([name]), feeds)
                values = network.decided(network(x))
            except InputError as error:
                raise RuntimeFailure(
                    self.name, "error", f"refused the model: {one_line(error)}"
                ) from error
            if name in types and all(isinstance(d, int) for d in types[name].shape):
                element, shape = types[name].element, list(map(int, types[name].shape))
                if np.prod(shape) == values.shape[1]:
                    values = values.reshape(len(values), *shape)
                with np.errstate(over="ignore"):
                    values = values.astype(helper.tensor_dtype_to_np_dtype(element))
            results.append(values)
        return results


def as_network(model: onnx.ModelProto, feeds: Tensors) -> tuple[Network, Floats]:
    """Return the graph, at the feeds' shapes, as a Network, and the feeds as its flat inputs."""
    graph = Graph(model)
    given = {value.name: feeds[value.name] for value in graph.inputs}
    shaped = graph.extract(graph.outputs, given)
    network = from_model(shaped, "the graph")
    return network, samples_in(shaped, feeds)
