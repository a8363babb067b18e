"""Run a VNN-COMP benchmark, such as the isomorphic ACAS Xu pairs, and replay each witness.

FOLDER holds instances.csv, with the networks and specs that it names. Each goes through
run_instance.sh, and times are of the whole process. The exit code is 1 if an instance is left
undecided or a witness does not replay.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks.command import launch
from benchmarks.vnncomp.runs import listed_in, run_rows
from reludiff.support.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--timeout", type=float, metavar="S", help="default: each instance's own")
    parser.add_argument("--only", type=int, nargs="+", metavar="I", help="instances, from 0")


def run(args: argparse.Namespace) -> int:
    rows = [row._replace(timeout=args.timeout or row.timeout) for row in listed_in(args.data)]
    if not rows or not set(args.only or ()) <= set(range(len(rows))):
        raise InputError(f"instances.csv has {len(rows)} instances, counted from 0")
    return run_rows((f"{number:3}", rows[number]) for number in args.only or range(len(rows)))


if __name__ == "__main__":
    launch("isomorphic")
