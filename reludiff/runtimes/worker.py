"""The process that an external runtime runs in."""

from __future__ import annotations

import importlib
import time
from multiprocessing.connection import Connection

import numpy as np
import onnx

from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes.adapters import ADAPTERS, Adapter
from reludiff.runtimes.child import attend, described, named_function, receive, send
from reludiff.support.arrays import Floats

_SECONDS_BETWEEN_SIGNS_OF_LIFE = 0.02


def serve(channel: Connection) -> None:
    """Take the runtime's name, and then answer requests, each a model and its stacked inputs."""
    name, _ = receive(channel)
    try:
        load = _adapter(name)
    except Exception as error:
        send(channel, "error", [described(error)])
        return
    send(channel, "ready")
    while True:
        _, (content, *inputs) = receive(channel)
        try:
            model = onnx.load_model_from_string(content.tobytes())
            send(channel, "done", _run(load, model, inputs, channel))
        except Exception as error:
            send(channel, "error", [described(error)])


def _adapter(name: str) -> Adapter:
    if name in ADAPTERS:
        importlib.import_module(ADAPTERS[name].package)
        return ADAPTERS[name].load
    return named_function(name)


def _run(
    load: Adapter, model: onnx.ModelProto, inputs: list[Floats], channel: Connection
) -> list[Floats]:
    names = [value.name for value in Graph(model).inputs]
    count = len(model.graph.output)
    session = load(model)
    rows, heard = [], 0.0
    for k in range(len(inputs[0])):
        if time.monotonic() - heard > _SECONDS_BETWEEN_SIGNS_OF_LIFE:
            send(channel, "alive")
            heard = time.monotonic()
        feeds = {name: np.array(values[k]) for name, values in zip(names, inputs, strict=True)}
        rows.append([np.array(output) for output in session(feeds)])
    results = [np.stack(column) for column in zip(*rows, strict=True)]
    if len(results) != count or any(result.dtype.kind not in "fiub" for result in results):
        raise TypeError(f"it did not return one array of numbers for each of {count} outputs")
    return results


if __name__ == "__main__":
    attend(serve)
