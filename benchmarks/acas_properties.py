"""Decide ACAS Xu properties 1 to 4 on all 45 networks, and replay each witness in onnxruntime.

Each instance goes through VNN-COMP's run_instance.sh, and times are of the whole process. The exit
code is 1 if an answer is late, missing or not that of VNN-COMP 2025, or a witness does not replay.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks.command import launch
from benchmarks.networks import acas_name, reference_file
from benchmarks.vnncomp.runs import Row, run_rows
from reludiff.cli.flags import seconds

NETWORKS = [f"{previous}_{tau}" for previous in range(1, 6) for tau in range(1, 10)]

# The networks on which each property holds.
HOLDS = {
    1: set(NETWORKS),
    2: {"1_1", "1_7", "1_8", "1_9", "3_3", "4_2"},
    3: set(NETWORKS) - {"1_7", "1_8", "1_9"},
    4: set(NETWORKS) - {"1_7", "1_8", "1_9"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--properties", type=int, nargs="+", choices=HOLDS, default=HOLDS, metavar="P")
    add("--networks", nargs="+", choices=NETWORKS, default=NETWORKS, metavar="I_J")
    add("--timeout", type=seconds, default=30.0, metavar="S", help="default: 30")


def run(args: argparse.Namespace) -> int:
    return run_rows(
        (f"{number} on {name}", _row(number, name, args.timeout))
        for number in args.properties
        for name in args.networks
    )


def _row(number: int, name: str, timeout: float) -> Row:
    network = reference_file(f"pairs/isomorphic/onnx/original/{acas_name(name)}.onnx")
    spec = reference_file(f"deployed/public/acasxu/prop_{number}.vnnlib")
    expected = "unsat" if name in HOLDS[number] else "sat"
    return Row(Path(), str(network), str(spec), timeout, expected)


if __name__ == "__main__":
    launch("acas_properties")
