"""Kill `reludiff verify --checkpoint` midway through an ACAS Xu property, and run it again.

The exit code is 1 if that changes the verdict, or if the resumed run does not go on from the file.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.cluster import HARD_PROPERTIES
from benchmarks.networks import CHECKOUT, acas_name, fp16_copy, paper_network
from reludiff.cli.exits import guarded
from reludiff.cli.flags import at_least
from reludiff.cli.parsing import Parser
from reludiff.cli.printing import print_fields, print_table, say
from reludiff.engine.checkpoint_file import read_checkpoint, write_checkpoint


def finished(command: list[str]) -> dict[str, Any]:
    """Return the result's JSON object, with the process's peak memory in MB where it is known."""
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    report, _, peak = output.partition("\n")
    return json.loads(report) | {"peak": int(peak) / 1000 if peak else None}


def kill_after(seconds: float, command: list[str]) -> None:
    try:
        subprocess.run(command, stdout=subprocess.DEVNULL, timeout=seconds)  # sends SIGKILL
    except subprocess.TimeoutExpired:
        return
    raise RuntimeError("the search ended before it was killed")


def main() -> int:
    parser = Parser(prog="python -m benchmarks.resume", description=__doc__)
    parser.add_argument("--prop", type=int, choices=HARD_PROPERTIES, default=7, help="default: 7")
    parser.add_argument("--epsilon", type=float, default=0.01, help="default: %(default)s")
    parser.add_argument("--threads", type=at_least(1), default=1, help="default: %(default)s")
    args = parser.parse_args()
    a = paper_network(acas_name(HARD_PROPERTIES[args.prop]))
    program = sys.executable, "-P", CHECKOUT / "benchmarks" / "measured.py"
    query = "verify", "--prop", args.prop, a, fp16_copy(a), args.epsilon
    command = [str(word) for word in (*program, *query, "--threads", args.threads, "--json")]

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
    sys.exit(guarded(main))
