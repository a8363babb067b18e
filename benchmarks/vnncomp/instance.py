"""Decide one two-network VNN-COMP instance, or with no results file only check that it reads."""

from __future__ import annotations

import argparse
import csv
import sys
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

import reludiff
from reludiff.claim.result import Counterexample, Result
from reludiff.cli.exits import OK, guarded
from reludiff.formats.vnnlib import Spec, read_vnnlib
from reludiff.network import Network
from reludiff.question import Constraint
from reludiff.support.arrays import Floats
from reludiff.support.files import read_text, write_bytes
from reludiff.workflows.batch.lists import in_declared_order, network_paths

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


def answer(result: Result, instance: Instance) -> list[str]:
    """Return the lines of the results file. The spec states the violation, so `sat` falsifies.

    The competition replays in float32 whatever the spec declares, so a witness must hold there too.
    """
    spec, a, b = instance
    if result.counterexample is not None:
        x = result.counterexample.input.astype(np.float32)
        if fault := witness_fault(spec, x, [a(x, "float32"), b(x, "float32")], "float32"):
            print(
                f"the spec is violated, but the witness does not replay: {fault}", file=sys.stderr
            )
            return ["unknown"]
        return ["sat", *_assignment(result.counterexample, spec)]
    if result.verdict == "verified":
        return ["unsat"]
    return ["timeout" if result.reason == "timeout" else "unknown"]


def witness_fault(spec: Spec, x: Floats, outputs: list[Floats], source: str) -> str | None:
    """Return why an input, and both networks' outputs by `source`, do not meet the violation."""
    assert spec.question is not None
    if not all(np.isfinite(values).all() for values in outputs):
        return f"{source}'s outputs are not finite"
    holding = {
        i
        for i, box in enumerate(spec.region.boxes)
        if (box.inner[0] <= x).all() and (x <= box.inner[1]).all()
    }
    if not holding:
        return "the input, as float32, is outside the region"
    cases = [case for case in spec.question.cases if holding.intersection(case.boxes or holding)]
    if any(all(_holds(constraint, *outputs) for constraint in case.constraints) for case in cases):
        return None
    return f"{source}'s outputs do not violate the spec"


def _holds(constraint: Constraint, a: Floats, b: Floats) -> bool:
    sides = (constraint.a, a), (constraint.b, b)
    total = sum(c * Fraction(float(values[i])) for terms, values in sides for i, c in terms)
    return total > constraint.threshold if constraint.strict else total >= constraint.threshold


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
    spec, a, b = instance = read_instance(args.networks, args.vnnlib)
    if args.results:
        left = max(_SHARE_FOR_THE_SEARCH * args.timeout - (time.monotonic() - started), 0.01)
        result = reludiff.verify(a, b, spec.region, question=spec.question, timeout=left)
        write_bytes(
            args.results, "".join(f"{line}\n" for line in answer(result, instance)).encode()
        )
    return OK


if __name__ == "__main__":
    sys.exit(guarded(main))
