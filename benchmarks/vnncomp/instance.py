"""Decide one VNN-COMP instance, or with no results file only check that it reads."""

from __future__ import annotations

import argparse
import sys
import time

from reludiff.cli.exits import OK, guarded
from reludiff.cli.printing import warn
from reludiff.formats.vnnlib.assignments import Run, assignment_lines
from reludiff.formats.vnnlib.files import network_paths
from reludiff.support.files import write_bytes
from reludiff.workflows.solver import Instance, answer, read_instance, witness_fault

# The competition's clock also covers starting Python and writing the answer.
_SHARE_FOR_THE_SEARCH = 0.95


def results(instance: Instance, deadline: float) -> list[str]:
    """Return the lines of the results file.

    The competition replays in float32 whatever the spec declares. Where a witness holds over the
    reals only, another is sought in that arithmetic.
    """
    word, _, runs = answer(instance, deadline)
    if word != "sat":
        return ["timeout" if word == "timed-out" else word]
    fault = _fault_in_float32(instance, runs)
    if fault and instance.region.arithmetic != "float32":
        runs = answer(instance, deadline, "float32").runs
        fault = _fault_in_float32(instance, runs) if runs else fault
    if fault:
        warn(f"the spec is violated, but the witness does not replay: {fault}")
        return ["unknown"]
    return ["sat", *assignment_lines(instance.spec.networks, runs)]


def _fault_in_float32(instance: Instance, runs: tuple[Run, ...]) -> str | None:
    pairs = zip(instance.networks, runs, strict=True)
    replayed = [Run(x, network(x, "float32")) for network, (x, _) in pairs]
    return witness_fault(instance, replayed, "float32")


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
    instance = read_instance(args.vnnlib, network_paths(args.networks))
    if args.results:
        lines = results(instance, started + _SHARE_FOR_THE_SEARCH * args.timeout)
        write_bytes(args.results, "".join(f"{line}\n" for line in lines).encode())
    return OK


if __name__ == "__main__":
    sys.exit(guarded(main))
