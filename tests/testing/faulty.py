"""Adapters with planted faults. They build on onnx's reference, so that they need no extra."""

import copy
import os
import time

import numpy as np

from benchmarks.planted import misread
from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes.adapters import load_reference

WRONG = f"{__name__}:wrong"
FRAGILE = f"{__name__}:fragile"


def wrong(model):
    """Misreads some nodes, and fuses a zero Pad into MaxPool unless the Pad's output is wanted."""
    graph = Graph(misread(model))
    for node in graph.steps:
        node.op_type = "Atan" if node.op_type == "Tan" else node.op_type  # it has no envelope
        before = graph.producer.get(node.input[0])
        fusable = node.op_type == "MaxPool" and before and before.op_type == "Pad"
        if fusable and before.output[0] not in graph.outputs:
            edge = copy.deepcopy(before.attribute[0])
            edge.s = b"edge"  # like padding with minus infinity, for windows that reach inside
            before.attribute[0].CopyFrom(edge)
    return load_reference(graph.model)


def fragile(model):
    """Breaks in another way for each of five operators, and prints, as libraries do."""
    operators = {node.op_type for node in model.graph.node}
    print("loading", sorted(operators), flush=True)
    if "Sin" in operators:
        raise NotImplementedError("no kernel for Sin")
    session = load_reference(model)

    def run(feeds):
        if "Tanh" in operators and max(values.max() for values in feeds.values()) > 50:
            os.abort()
        if "Cos" in operators:
            time.sleep(600)
        outputs = session(feeds)
        if "Sigmoid" in operators:
            return [np.full_like(output, np.nan) for output in outputs]
        return [output[..., 1:] for output in outputs] if "Abs" in operators else outputs

    return run
