"""The kinds of case. Each is a function from a NumPy Generator to a case.

They are listed by name and imported when used, so that those which need only the public interface
also run against another version of reludiff.
"""

import platform
from typing import NamedTuple


class Family(NamedTuple):
    """`maker` names its function, and `turns` is how many of each round of seeds it gets."""

    maker: str
    turns: int


IN_MEMORY = {
    "architectures": Family("structure:architectures", 6),
    "onnx": Family("graphs:onnx_graphs", 1),
    "wide": Family("structure:wide", 1),
    "convolutions": Family("structure:convolutions", 2),
    "curves": Family("structure:curves", 3),
    "lines": Family("functions:lines", 3),
    "planes": Family("functions:planes", 2),
    "domains": Family("functions:domains", 2),
    "smooth-layers": Family("blocks:smooth_layers", 1),
    "products": Family("blocks:products", 1),
    "norms": Family("blocks:norms", 1),
    "attention": Family("blocks:attention", 1),
    "recurrent": Family("blocks:recurrent", 1),
    "smooth-cnns": Family("blocks:smooth_convolutions", 1),
    "spikes": Family("structure:spikes", 3),
    "neuron-splits": Family("structure:neuron_splits", 2),
    "memory": Family("structure:memory", 3),
    "top-1": Family("questions:top1", 3),
    "constraints": Family("questions:constraints", 2),
    "last-bits": Family("numerics:last_bits", 6),
    "cancellation": Family("numerics:cancellation", 3),
    "subnormals": Family("numerics:subnormals", 4),
    "overflow": Family("numerics:overflow", 3),
    "caller-modes": Family("numerics:caller_modes", 3),
    "deployed": Family("numerics:deployed", 4),
    "steps": Family("roundings:steps", 3),
}
if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
    del IN_MEMORY["caller-modes"]  # only there can the tests set a mode

AT_OPTIMA = {
    "constrained": Family("optima:constrained", 1),
    "untied": Family("optima:untied", 1),
    "discrete": Family("optima:discrete", 1),
    "relative": Family("optima:relative", 1),
    "alone": Family("optima:alone", 1),
}

FROM_FILES = {
    "hidden-layers": Family("converted:hidden_layers", 2),
    "quantiser": Family("converted:quantiser", 2),
    "fp16": Family("converted:fp16", 1),
    "operators": Family("operators:smooth_operators", 2),
    "blocks": Family("operators:blocks", 1),
    "tflite": Family("formats:tflite", 1),
    "integer-forms": Family("formats:integer_forms", 1),
    "fixed-point": Family("formats:fixed_point", 1),
    "heads": Family("classifiers:heads", 2),
    "confidence": Family("classifiers:confidence", 2),
    "raw-units": Family("usage:raw_units", 1),
    "samples": Family("usage:samples", 1),
    "sweeps": Family("sweeps:sweeps", 1),
    "grids": Family("grids:grids", 1),
    "specs": Family("usage:specs", 1),
    "resumed": Family("usage:resumed", 1),
}
FAMILIES = IN_MEMORY | AT_OPTIMA | FROM_FILES

_ROUND = [name for name, family in FAMILIES.items() for _ in range(family.turns)]


def family_of(seed):
    return _ROUND[seed % len(_ROUND)]


def seeds_of(family, count):
    return [seed for seed in range(len(_ROUND) * count) if family_of(seed) == family][:count]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]
