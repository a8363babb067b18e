"""Checking a `sat` answer as the competition does: in onnxruntime."""

from __future__ import annotations

import math
import os
import re

import numpy as np

from reludiff.formats.vnnlib.assignments import Run
from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError, require
from reludiff.support.files import read_bytes
from reludiff.workflows.solver import Instance, witness_fault


def replay_fault(lines: list[str], instance: Instance) -> str | None:
    """Return what is wrong with the assignment that follows `sat`, or None if it is a witness."""
    runs = []
    for network, (x, stated) in zip(instance.networks, _read(lines, instance), strict=True):
        try:
            runs.append(Run(x, _run(network, x)))
        except InputError:
            raise
        except Exception as error:  # onnxruntime's own have no common base
            return f"onnxruntime cannot run it: {error}"
        if not np.allclose(runs[-1].output, stated, rtol=1e-3, atol=1e-4):
            return f"the outputs of {os.path.basename(network.name)} are not onnxruntime's"
    return witness_fault(instance, runs, "onnxruntime")


def _read(lines: list[str], instance: Instance) -> list[Run]:
    values: dict[str, list[float]] = {}
    if not instance.spec.networks:
        for side, value in re.findall(r"\(([XY])_\d+ ([^\s()]+)\)", "".join(lines)):
            values.setdefault(side, []).append(float(value))
        return [Run(np.array(values["X"]), np.array(values["Y"]))]
    current: list[float] = []
    for line in lines:
        if "[" in line:
            current = values[line.split()[0]] = []
        else:
            current.append(float(line))
    ends = [(each.in_order("input"), each.in_order("output")) for each in instance.spec.networks]
    return [Run(*(np.hstack([values[t.name] for t in end]) for end in own)) for own in ends]


def _run(network: Network, x: Floats) -> Floats:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    session = require("onnxruntime", "runtimes").InferenceSession(read_bytes(network.name))
    ends = np.cumsum([math.prod(port.shape) for port in network.inputs])
    parts = zip(network.inputs, np.split(x.astype(np.float32), ends[:-1]), strict=True)
    feeds = {port.name: part.reshape(port.shape) for port, part in parts}
    outputs = session.run([port.name for port in network.outputs], feeds)
    return np.concatenate([output.ravel() for output in outputs])
