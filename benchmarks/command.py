"""`python -m benchmarks NAME`, for a suite of cases or for an experiment.

An experiment is a module with `add_arguments` and `run`, as a command of reludiff is. Only the
chosen one is imported, since several need optional packages.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from benchmarks import suites
from reludiff.cli import Parser
from reludiff.cli.exits import guarded

EXPERIMENTS = {
    "startup": "a small verify as a whole process, and reading HAR.nnet",
    "timeouts": "how soon a run ends after --timeout, on large networks",
    "convolutions": "one pass, brightness and time limits on deployed CNNs and a ResNet-18",
    "layers": "smooth activations, norms, LSTMs and attention as the radius grows",
    "kernels": "the arithmetic rate of a pass with each kernel",
    "search": "neuron splits, an unrelated pair, a lattice and ACAS Xu, on one thread",
    "rounding": "fp16 and int8 models: finite regions, bounds, top-1, and onnxruntime's runs",
    "isomorphic": "VNN-COMP's isomorphic ACAS Xu pairs, through its scripts",
    "acas_properties": "ACAS Xu properties 1 to 4 on all 45 networks, through the same scripts",
    "certificates": "the size of certificates, and the time to check them",
    "robustness": "top-1 against proving each network robust by itself",
    "cluster": "one and two Dask workers, and a killed one",
    "resume": "a run that is killed, and resumed from its checkpoint",
    "localisation": "how often difftest blames the layer with a planted fault",
    "quantised_faults": "the same for faults in int8 copies, with its false alarms",
    "fuzzing": "guided against unguided mutation",
    "adequacy": "what diverse selection and coverage are worth on MNIST",
}

_PROGRAM = "python -m benchmarks"


def launch(*name: str) -> NoReturn:
    """Run this process's command line. `python -m benchmarks.NAME` comes here with its name."""
    sys.exit(guarded(lambda: main([*name, *sys.argv[1:]])))


def main(argv: Sequence[str]) -> int:
    if argv and argv[0] in EXPERIMENTS:
        name, *argv = argv
        module = importlib.import_module(f"benchmarks.{name}")
        parser = Parser(prog=f"{_PROGRAM} {name}", description=module.__doc__)
    else:
        module = suites
        parser = Parser(prog=_PROGRAM, description=suites.__doc__, epilog=_overview())
    module.add_arguments(parser)
    return module.run(parser.read(argv))


def _overview() -> str:
    lines = ["suites:"]
    lines += [f"  {name:<18}{suite.summary}" for name, suite in suites.SUITES.items()]
    lines += ["", "experiments, in place of SUITE, each with its own --help:"]
    lines += [f"  {name:<18}{summary}" for name, summary in EXPERIMENTS.items()]
    return "\n".join(lines)
