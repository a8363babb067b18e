"""The model under test: a Network where it loads as one, and else an ONNX graph on a runtime."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from reludiff.adequacy.data import OnProgress, as_rows, batches
from reludiff.arrays import Floats
from reludiff.errors import InputError, check_positive
from reludiff.files import PathLike
from reludiff.formats.networks import holds_onnx, load
from reludiff.network import Network
from reludiff.testing.layout import check_layout

if TYPE_CHECKING:
    import onnx
    from numpy.typing import ArrayLike

    from reludiff.graphs import Tensors
    from reludiff.runtimes import Runtime

Source: TypeAlias = "Network | Running | PathLike | onnx.ModelProto"


class Running:
    """An ONNX graph on a runtime.

    Attributes:
        input_shape, input_size: None where the graph leaves a dimension open beside the batch.
        refusal: Why it does not load as a Network, if that was tried.
    """

    def __init__(self, model: onnx.ModelProto, name: str, runtime: Runtime, refusal: str) -> None:
        from reludiff.graphs.graph import Graph, TensorType

        self.graph, self.name, self.runtime, self.refusal = Graph(model), name, runtime, refusal
        shapes = [TensorType.of(value).shape for value in self.graph.inputs]
        sizes = [d for shape in shapes for d in shape if isinstance(d, int)]
        is_known = len(shapes) == 1 and len(sizes) >= max(1, len(shapes[0]) - (1 not in sizes))
        self.input_shape = tuple(sizes) if is_known else None
        self.input_size = math.prod(sizes) if is_known else None

    def __call__(self, inputs: Floats) -> Floats:
        with self._failing_plainly():
            return self.runtime.outputs(self.graph.model, inputs)

    def tensors(self, model: onnx.ModelProto, inputs: Floats, names: Sequence[str]) -> Tensors:
        """Return tensors of this graph, or of an edited copy, each as (n, *shape)."""
        with self._failing_plainly():
            return self.runtime.tensors(model, inputs, names)

    def layer(self, inputs: Floats, layer: int | str) -> Floats:
        """Return a tensor by its name, or a weighted layer's output by its number."""
        from reludiff.graphs import flat, weighted_layers

        if not isinstance(layer, str):
            layers = weighted_layers(self.graph)
            if not 0 <= layer < len(layers):
                raise InputError(f"{self.name} has {len(layers)} layers, and no layer {layer}")
            layer = layers[layer].output
        return flat(self.tensors(self.graph.model, inputs, [layer]).values())

    @contextlib.contextmanager
    def _failing_plainly(self) -> Iterator[None]:
        from reludiff.runtimes import RuntimeFailure

        try:
            yield
        except (RuntimeFailure, InputError) as error:
            raise InputError(f"{self.name}: {error}") from error


Model: TypeAlias = Network | Running


@contextlib.contextmanager
def opened(source: Source, prefer_runtime: bool = False) -> Iterator[Model]:
    """Make a model callable on (n, ...) inputs, for as long as the block lasts."""
    if isinstance(source, Network | Running):
        yield source
        return
    is_onnx = (
        holds_onnx(source)
        if isinstance(source, str | os.PathLike)
        else type(source).__name__ == "ModelProto"
    )
    network, refusal = None, ""
    try:
        network = None if is_onnx and prefer_runtime else load(source)
    except InputError as error:
        if not is_onnx:
            raise
        refusal = str(error)
    if network is not None:
        yield network
        return
    from reludiff.formats.onnx import read_model
    from reludiff.runtimes import open_runtime

    with open_runtime() as runtime:
        if isinstance(source, str | os.PathLike):
            yield Running(read_model(source), os.fspath(source), runtime, refusal)
        else:
            yield Running(source, source.graph.name or "model", runtime, refusal)


def rows_for(model: Model, inputs: ArrayLike, what: str) -> Floats:
    """Return the inputs as flat rows that the model takes, or say what is wrong with `what`."""
    rows = as_rows(inputs, what, model.input_size)
    check_layout(what, np.shape(inputs)[1:], model.input_shape)
    return rows


def outputs_of(
    model: Model, inputs: Floats, task: str, progress: OnProgress, layer: int | str | None = None
) -> Floats:
    """Return the model's outputs, or a layer's, as finite rows."""

    def run(batch: Floats) -> Floats:
        if layer is None:
            return model(batch)
        if isinstance(model, Running):
            return model.layer(batch, layer)
        if isinstance(layer, str):
            raise InputError(f"{model.name} has no named tensors: give the layer's number")
        return model.up_to_layer(layer)(batch)

    rows_for(model, inputs[:1], f"the inputs of {model.name}")
    outputs = np.concatenate([run(batch) for batch in batches(inputs, task, progress)])
    return as_rows(outputs, f"the outputs of {model.name}")


def are_split(a: Floats, b: Floats, epsilon: float | None) -> Floats:
    """Return which rows of two models' outputs have different classes, or are epsilon apart."""
    if a.shape != b.shape:
        raise InputError(f"one model has {a.shape[1]} outputs and the other {b.shape[1]}")
    if epsilon is None and a.shape[1] == 1:
        raise InputError("the models have one output, and so no classes: give an epsilon")
    if epsilon is None:
        return (a.argmax(axis=1) != b.argmax(axis=1)) | np.isnan(b).any(axis=1)
    check_positive(epsilon, "epsilon")
    return ~(np.abs(a - b).max(axis=1) < epsilon)
