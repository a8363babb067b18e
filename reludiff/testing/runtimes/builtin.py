"""The package's own evaluator as a runtime: the exact result, rounded once at the end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from onnx import helper, numpy_helper

from reludiff.arrays import Floats
from reludiff.errors import InputError
from reludiff.graphs import Graph, Tensors, flat
from reludiff.network import Network
from reludiff.testing.runtimes.base import Runtime, RuntimeFailure

if TYPE_CHECKING:
    import onnx

_ROWS_AT_ONCE = 1024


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
                pieces = [network(x) for network, x in as_networks(graph.extract([name]), feeds)]
            except InputError as error:
                raise RuntimeFailure(self.name, "error", f"refused the model: {error}") from error
            values = np.concatenate(pieces)
            if name in types and all(isinstance(d, int) for d in types[name].shape):
                element, shape = types[name]
                if np.prod(shape) == values.shape[1]:
                    values = values.reshape(len(values), *map(int, shape))
                with np.errstate(over="ignore"):
                    values = values.astype(helper.tensor_dtype_to_np_dtype(element))
            results.append(values)
        return results


def as_networks(model: onnx.ModelProto, feeds: Tensors) -> Iterator[tuple[Network, Floats]]:
    """Yield networks with the flat rows that each is to run on; together they cover the feeds.

    A Network has one input, so any further ones are read as constants, one sample at a time.
    """
    from reludiff.formats.onnx import from_model

    graph = Graph(model)
    if not graph.inputs:
        raise InputError("an output of the graph depends on no input")
    first, *others = (value.name for value in graph.inputs)
    shaped = Graph(graph.extract(graph.outputs, {first: feeds[first]}))
    inputs = [value for value in shaped.inputs if value.name == first]
    rows = flat([feeds[first]])
    if not others:
        network = from_model(shaped.model, "the graph")
        yield from (
            (network, rows[k : k + _ROWS_AT_ONCE]) for k in range(0, len(rows), _ROWS_AT_ONCE)
        )
        return
    for k, row in enumerate(rows):
        constants = [numpy_helper.from_array(np.array(feeds[name][k]), name) for name in others]
        bound = shaped.rebuilt(shaped.nodes, inputs, shaped.model.graph.output, constants)
        yield from_model(bound, "the graph"), row[None]
