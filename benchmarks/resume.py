"""Kill `reludiff verify --checkpoint` midway through an ACAS Xu property, and run it again.

The exit code is 1 if that changes the verdict, or if the resumed run does not go on from the file.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.command import launch
from benchmarks.networks import fp16_copy
from benchmarks.paper_suites import add_hard_property, hard_network
from benchmarks.tools import MEASURED, split_peak
from reludiff.cli.flags import at_least
from reludiff.cli.printing import print_fields, print_table, say
from reludiff.engine.search.checkpoint_file import read_checkpoint, write_checkpoint


def finished(command: list[str]) -> dict[str, Any]:
    """Return the result's JSON object, with the process's peak memory in MB where it is known."""
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    report, peak = split_peak(output)
    return json.loads(report) | {"peak": peak and peak / 1000}


def kill_after(seconds: float, command: list[str]) -> None:
    try:
        subprocess.run(command, stdout=subprocess.DEVNULL, timeout=seconds)  # sends SIGKILL
    except subprocess.TimeoutExpired:
        return
    raise RuntimeError("the search ended before it was killed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_hard_property(parser, 7)
    parser.add_argument("--threads", type=at_least(1), default=1, help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    a = hard_network(args.prop)
    query = "verify", "--prop", args.prop, a, fp16_copy(a), args.epsilon
    command = [str(word) for word in (*MEASURED, *query, "--threads", args.threads, "--json")]

    whole = finished(command)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint")
        command += ["--checkpoint", str(path)]
        kill_after(whole["seconds"] / 2, command)
        saved, started = read_checkpoint(path), time.perf_counter()
        write_checkpoint(Path(folder, "copy"), saved)
        fields = [
            ("Time to write that checkpoint", f"{1000 * (time.perf_counter() - started):.1f} ms"),
            ("Its size", f"{path.stat().st_size:,} bytes"),
            ("Its boxes", f"{saved.state.nodes:,} bounded, {len(saved.state.box_bounds):,} open"),
        ]
        resumed = finished(command)

    print_table(
        ("run", "verdict", "boxes", "seconds", "peak MB"),
        [
            (name, *(run[field] for field in ("verdict", "nodes", "seconds", "peak")))
            for name, run in (("no checkpoint", whole), ("resumed after a kill", resumed))
        ],
    )
    say()
    print_fields(fields)
    has_resumed = any(note.startswith("Resumed") for note in resumed["notes"])
    return int(whole["verdict"] != resumed["verdict"] or not has_resumed)


if __name__ == "__main__":
    launch("resume")
