"""The kinds of case. Each is a function from a NumPy Generator to a Case."""

import platform
from collections.abc import Callable
from typing import NamedTuple

from tests.campaign.families import graphs, numerics, questions, structure


class Family(NamedTuple):
    """`turns` is how many of each round of seeds it gets."""

    make: Callable
    turns: int


FAMILIES = {
    "architectures": Family(structure.architectures, 6),
    "onnx": Family(graphs.onnx_graphs, 1),
    "wide": Family(structure.wide, 1),
    "curves": Family(structure.curves, 3),
    "spikes": Family(structure.spikes, 3),
    "neuron-splits": Family(structure.neuron_splits, 2),
    "memory": Family(structure.memory, 3),
    "top-1": Family(questions.top1, 3),
    "constraints": Family(questions.constraints, 2),
    "last-bits": Family(numerics.last_bits, 6),
    "cancellation": Family(numerics.cancellation, 3),
    "subnormals": Family(numerics.subnormals, 4),
    "overflow": Family(numerics.overflow, 3),
    "caller-modes": Family(numerics.caller_modes, 3),
    "deployed": Family(numerics.deployed, 4),
}
if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
    del FAMILIES["caller-modes"]  # only there can the tests set a mode

_ROUND = [name for name, family in FAMILIES.items() for _ in range(family.turns)]


def family_of(seed):
    return _ROUND[seed % len(_ROUND)]
