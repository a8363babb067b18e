"""The model that shows a runtime's values for a part of a network."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from reludiff.formats.onnx import to_model
from reludiff.formats.onnx.editor import Graph
from reludiff.formats.onnx.layers import tensor_names
from reludiff.formats.onnx.unfusing import spelt_out
from reludiff.network import Network
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    import onnx


def model_for(whole: Network, part: Network) -> onnx.ModelProto:
    """Return the user's own graph, up to the tensor where `part` ends.

    A network that has no graph is written in float32.
    """
    if whole.model is None:
        return to_model(replace(part, choice=None), round_weights=True)
    graph, end = Graph(whole.model), len(part.stages)
    keeps_activation = part.stages[-1].activation is whole.stages[end - 1].activation
    if end == len(whole.stages) and keeps_activation:
        names = [port.name for port in whole.outputs]
        return whole.model if names == graph.outputs else graph.extract(names)
    graph = Graph(spelt_out(whole.model))  # an integer operator has no float tensor to show
    name = tensor_names(whole.model, whole.name).get(end)
    if name is None:
        raise InputError(
            f"{whole.name}: no one tensor holds the values that are compared, so a runtime cannot "
            "show them"
        )
    if not keeps_activation:
        name = [node for node in graph.upstream([name]) if "Softmax" in node.op_type][-1].input[0]
    return graph.extract([name])
