"""Checking a `sat` answer as the competition does: in onnxruntime."""

from __future__ import annotations

import os

import numpy as np

from benchmarks.vnncomp.instance import witness_fault
from reludiff.formats.vnnlib import Spec
from reludiff.support.arrays import Floats
from reludiff.support.errors import require
from reludiff.support.files import read_bytes


def replay_fault(lines: list[str], spec: Spec, paths: dict[str, str]) -> str | None:
    """Return what is wrong with the assignment that follows `sat`, or None if it is a witness."""
    written = _read_assignment(lines)
    inputs, outputs = [], []
    for network in spec.networks:
        x, stated = (
            np.concatenate([written[t.name] for t in network.tensors if t.role == role])
            for role in ("input", "output")
        )
        inputs.append(x.astype(np.float32))
        outputs.append(_run(paths[network.name], inputs[-1]))
        if not np.allclose(outputs[-1], stated, rtol=1e-3, atol=1e-4):
            return f"the outputs of {network.name} are not onnxruntime's"
    if not np.array_equal(inputs[0], inputs[1]):
        return "the two inputs differ"
    return witness_fault(spec, inputs[0], outputs, "onnxruntime")


def _read_assignment(lines: list[str]) -> dict[str, list[float]]:
    values: dict[str, list[float]] = {}
    current: list[float] = []
    for line in lines:
        if "[" in line:
            current = values[line.split()[0]] = []
        else:
            current.append(float(line))
    return values


def _run(path: str, x: Floats) -> Floats:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    session = require("onnxruntime", "runtimes").InferenceSession(read_bytes(path))
    (graph_input,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in graph_input.shape]
    outputs = session.run(None, {graph_input.name: x.reshape(shape)})
    return np.concatenate([output.ravel() for output in outputs])
