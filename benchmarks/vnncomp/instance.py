"""Decide one two-network VNN-COMP instance, or with no results file only check that it reads."""

from __future__ import annotations

import argparse
import csv
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import reludiff
from reludiff.batches.competition import in_declared_order, network_paths
from reludiff.cli.exits import OK, guarded
from reludiff.files import read_text, write_bytes
from reludiff.formats.vnnlib import Spec, read_vnnlib
from reludiff.network import Network
from reludiff.result import Counterexample, Result

# The competition's clock also covers starting Python and writing the answer.
_SHARE_FOR_THE_SEARCH = 0.95


class Instance(NamedTuple):
    spec: Spec
    a: Network
    b: Network


def listed_in(folder: Path) -> list[list[str]]:
    """Return the networks, the spec and the time limit of each row of a folder's instances.csv."""
    return list(csv.reader(read_text(folder / "instances.csv").splitlines()))


def read_instance(networks: str, vnnlib: str, folder: Path = Path()) -> Instance:
    """Load the networks in the order in which the spec declares their names."""
    spec = read_vnnlib(folder / vnnlib)
    a, b = (reludiff.load(folder / p) for p in in_declared_order(network_paths(networks), spec))
    spec.check_fits(a, b)
    return Instance(spec, a, b)


def answer(result: Result, spec: Spec) -> list[str]:
    """Return the lines of the results file. The spec states the violation, so `sat` falsifies."""
    if result.counterexample is not None:
        return ["sat", *_assignment(result.counterexample, spec)]
    if result.verdict == "verified":
        return ["unsat"]
    return ["timeout" if result.reason == "timeout" else "unknown"]


def _assignment(witness: Counterexample, spec: Spec) -> Iterator[str]:
    for network, outputs in zip(spec.networks, (witness.output_a, witness.output_b), strict=True):
        values = {"input": iter(witness.input.tolist()), "output": iter(outputs.tolist())}
        for tensor in network.tensors:
            if tensor.role in values:
                yield f"{tensor.name} {tensor.element_type} [{','.join(map(str, tensor.shape))}]"
                yield from (repr(next(values[tensor.role])) for _ in range(tensor.size))


def main() -> int:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks")
    parser.add_argument("vnnlib")
    parser.add_argument("--results")
    parser.add_argument("--timeout", type=float, default=100.0)
    args = parser.parse_args()
    if args.results:
        write_bytes(args.results, b"unknown\n")  # stands if the instance is refused
    spec, a, b = read_instance(args.networks, args.vnnlib)
    if args.results:
        left = max(_SHARE_FOR_THE_SEARCH * args.timeout - (time.monotonic() - started), 0.01)
        result = reludiff.verify(a, b, spec.region, question=spec.question, timeout=left)
        write_bytes(args.results, "".join(f"{line}\n" for line in answer(result, spec)).encode())
    return OK


if __name__ == "__main__":
    sys.exit(guarded(main))
