"""The process that an external runtime runs in: `python -m ...worker NAME DESCRIPTOR`."""

from __future__ import annotations

import contextlib
import importlib
import os
import resource
import runpy
import sys
import threading
import time
from multiprocessing.connection import Connection

import numpy as np
import onnx

from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes.adapters import ADAPTERS, Adapter
from reludiff.runtimes.base import receive, send
from reludiff.support.arrays import Floats

_SECONDS_BETWEEN_SIGNS_OF_LIFE = 0.02


def serve(name: str, channel: Connection) -> None:
    """Answer requests, each a model and its stacked inputs, until the channel closes."""
    try:
        load = _adapter(name)
    except Exception as error:
        send(channel, "error", [_described(error)])
        return
    send(channel, "ready")
    while True:
        _, (content, *inputs) = receive(channel)
        try:
            model = onnx.load_model_from_string(content.tobytes())
            send(channel, "done", _run(load, model, inputs, channel))
        except Exception as error:
            send(channel, "error", [_described(error)])


def _adapter(name: str) -> Adapter:
    if name in ADAPTERS:
        importlib.import_module(ADAPTERS[name].package)
        return ADAPTERS[name].load
    place, _, function = name.rpartition(":")
    names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    if not callable(names.get(function)):
        raise LookupError(f"{place} has no function {function!r}")
    return names[function]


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


def _described(error: Exception) -> Floats:
    return np.array(f"{type(error).__name__}: {error}")


def _die_with_parent() -> None:
    """The parent holds our standard input open, so its end is the parent's, even during a hang."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError):
        serve(sys.argv[1], Connection(int(sys.argv[2])))
