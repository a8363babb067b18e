"""Running tools on cases, with a file of results from which a later run resumes."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks.model import Case, Outcome, Outcomes
from benchmarks.tools import Limits, Own, Peer
from benchmarks.version import code_version, digest_of
from reludiff.cli.printing import ProgressBar

SCHEMA = 2


def run_all(
    cases: Sequence[Case], tools: Sequence[Own | Peer], limits: Limits, path: Path, fresh: bool
) -> Outcomes:
    """Run the tools case by case, so that a drift in the machine's speed falls on all alike.

    A stored outcome is used again if nothing that `_key` holds has changed.
    """
    stored = {} if fresh else read_results(path)
    outcomes: Outcomes = {case.title: {} for case in cases}
    with path.open("a") as file, ProgressBar(path.stem, len(cases), "case") as bar:
        if file.tell() and not path.read_bytes().endswith(b"\n"):
            print(file=file)  # so that a line which a crash cut short spoils no other
        for done, case in enumerate(cases):
            for tool in tools:
                if (command := tool.command(case, limits)) is None:
                    continue
                key = _key(tool, command, limits)
                if key not in stored or stored[key].verdict == "failed":
                    bar(done, note=f"{tool.name} on {case.title}")
                    stored[key] = tool.run(case, limits, command)
                    about = {"schema": SCHEMA, "case": case.title, "tool": tool.name, "run": key}
                    print(json.dumps(about | {"outcome": asdict(stored[key])}), file=file)
                    file.flush()
                outcomes[case.title][tool.name] = stored[key]
    return outcomes


def _key(tool: Own | Peer, command: list[str], limits: Limits) -> str:
    """A peer's version is its executable, which is among the files of its command."""
    files = [digest_of(Path(word)) for word in command if os.path.isfile(word)]
    return json.dumps([command, limits, files, code_version() if isinstance(tool, Own) else None])


def read_results(path: Path) -> dict[str, Outcome]:
    """The last line for a run counts. A line that a crash cut short is run again."""
    stored = {}
    for line in path.read_text().splitlines() if path.exists() else []:
        with contextlib.suppress(json.JSONDecodeError):
            record = json.loads(line)
            if record["schema"] == SCHEMA:
                stored[record["run"]] = Outcome(**record["outcome"])
    return stored
