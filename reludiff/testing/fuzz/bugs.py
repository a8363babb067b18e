"""What a fuzzing run found, and the files that reproduce it."""

from __future__ import annotations

import io
import json
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reludiff.claim.result import SCHEMA
from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes.feeds import flat
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, check_writable, write_bytes
from reludiff.testing.findings import Finding

BUG_LIST = "bugs.json"


@dataclass
class Bug:
    """Findings of one kind, in one runtime, at the same operators.

    Attributes:
        finding: The first of them, with its reproducer.
        mutant: The number of the mutant that showed it first; 0 is the original model.
        history: The mutations that led to that mutant.
        count: How many mutants showed it.
    """

    name: str
    finding: Finding
    mutant: int
    seconds: float
    history: tuple[str, ...]
    count: int = 1

    def to_json(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if key != "finding"}
        files = {"model": f"{self.name}.onnx", "input": f"{self.name}.npy"}
        return own | self.finding.to_json() | {"history": list(self.history)} | files


class OperatorRecord(NamedTuple):
    """How often an operator was drawn, and how often it raised the fitness or gave a new trait."""

    uses: int
    gains: int


@dataclass(frozen=True)
class Campaign:
    """The answer of `fuzz`. The same seed and number of `mutants` give the same bugs again.

    Attributes:
        compared: The mutants for which two runtimes or more gave numbers. The others show little.
    """

    model: str
    runtimes: tuple[str, ...]
    seed: int
    guided: bool
    mutants: int
    seconds: float
    bugs: tuple[Bug, ...]
    operators: dict[str, OperatorRecord]
    interrupted: bool = False
    notes: tuple[str, ...] = ()
    compared: int = 0

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            **vars(self),
            "runtimes": list(self.runtimes),
            "bugs": [bug.to_json() for bug in self.bugs],
            "operators": {name: record._asdict() for name, record in self.operators.items()},
            "notes": list(self.notes),
        }


def prepare(folder: PathLike) -> None:
    """Make the folder, but refuse one whose earlier findings would be overwritten."""
    try:
        os.makedirs(folder, exist_ok=True)
        earlier = [name for name in os.listdir(folder) if name.startswith("bug-")]
    except OSError as error:
        raise InputError(f"{folder}: cannot use it as a folder: {error.strerror}") from error
    if earlier:
        raise InputError(f"{folder}: it holds the bugs of an earlier run: choose another folder")
    check_writable(os.path.join(folder, BUG_LIST))


def save(campaign: Campaign, folder: PathLike) -> None:
    """Write the files of each new bug, and then the list."""
    for bug in campaign.bugs:
        stem = os.path.join(folder, bug.name)
        if bug.finding.reproducer is not None and not os.path.exists(f"{stem}.onnx"):
            model, feeds = bug.finding.reproducer
            tensors = [feeds[value.name] for value in Graph(model).inputs]
            buffer = io.BytesIO()
            np.save(buffer, tensors[0] if len(tensors) == 1 else flat(tensors), allow_pickle=False)
            write_bytes(f"{stem}.npy", buffer.getvalue())
            write_bytes(f"{stem}.onnx", model.SerializeToString())
    listing = json.dumps(campaign.to_json(), indent=2) + "\n"
    write_bytes(os.path.join(folder, BUG_LIST), listing.encode())
