"""The file that a checkpoint is kept in.

A line that names the format, a line of JSON, the arrays of a `State` one after another in
little-endian order, and the SHA-256 of all that.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
from typing import Any, NamedTuple

import numpy as np

from reludiff.claim.focus import Focus
from reludiff.claim.result import plain
from reludiff.engine.search import State
from reludiff.engine.search.states import open_part
from reludiff.lowering import Link, Matching
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, read_bytes, replacing

VERSION = 1
MAX_CHECKPOINT_BYTES = 1 << 36

_FIRST_LINE = re.compile(rb"reludiff checkpoint (\d{1,9})\n")
_CHECKSUM_BYTES = 32
_ARRAYS = {
    "proved": "<f8",
    "floor": "<f8",
    "settled": "<f8",
    "open": "<f8",
    "reached": "<f8",
    "closed_at_depth": "<i8",
    "depth_bounds": "<f8",
    "witnesses": "<f8",
    "box_bounds": "<f8",
    "witness_roots": "<i4",
    "boxes": "<u4",
    "proof": "<u4",
}


class Saved(NamedTuple):
    """A search as it stood, with its open boxes listed.

    Attributes:
        asked: What the search is about, as JSON.
        layout: What the numbers in its paths refer to, as JSON.
        has_proof: Whether `state.proof` goes back to the search's start.
        counterexample: A point of the region that has been replayed.
    """

    asked: dict[str, Any]
    layout: dict[str, Any]
    matching: Matching | None
    focus: Focus | None
    has_proof: bool
    counterexample: Floats | None
    state: State


def write_checkpoint(path: PathLike, saved: Saved) -> None:
    """Write the file atomically, straight from the arrays' own memory."""
    arrays = {name: np.asarray(getattr(saved.state, name), kind) for name, kind in _ARRAYS.items()}
    head = {
        "asked": saved.asked,
        "layout": saved.layout,
        "matching": plain(saved.matching),
        "focus": plain(saved.focus),
        "has_proof": saved.has_proof,
        "counterexample": plain(saved.counterexample),
        "nodes": saved.state.nodes,
        "shapes": {name: array.shape for name, array in arrays.items()},
    }
    lines = f"reludiff checkpoint {VERSION}\n{json.dumps(head)}\n".encode()
    checksum = hashlib.sha256()
    with replacing(path) as file:
        for part in (memoryview(lines), *(array.ravel().data for array in arrays.values())):
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


def read_checkpoint(path: PathLike) -> Saved:
    """Read a checkpoint, and refuse a file that is anything but a whole one."""
    if not os.path.isfile(path):
        raise refusal(path, "it is not a regular file")
    content = read_bytes(path, MAX_CHECKPOINT_BYTES)
    first_line = _FIRST_LINE.match(content)
    if first_line is None:
        raise refusal(path, "it is not a checkpoint" if content else "it is empty")
    if int(first_line[1]) != VERSION:
        raise refusal(path, f"its format is {int(first_line[1])}, not {VERSION}")
    body = memoryview(content)[:-_CHECKSUM_BYTES]
    if hashlib.sha256(body).digest() != content[-_CHECKSUM_BYTES:]:
        raise refusal(path, "it is damaged or cut short (its checksum is wrong)")
    try:
        end = content.index(b"\n", first_line.end())
        return _saved(json.loads(content[first_line.end() : end]), body[end + 1 :])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise refusal(path, f"it is damaged ({error})") from error


def refusal(path: PathLike, cause: str) -> InputError:
    return InputError(
        f"{path}: cannot resume from it: {cause}. To start afresh, name another file or delete it"
    )


def _saved(head: dict[str, Any], data: memoryview) -> Saved:
    fields: dict[str, Any] = {}
    for name, kind in _ARRAYS.items():
        shape = head["shapes"][name]
        array = np.frombuffer(data, kind, math.prod(shape)).reshape(shape)
        data = data[array.nbytes :]
        fields[name] = array.copy() if shape else array.item()
    state = State(nodes=int(head["nodes"]), busy_seconds=0.0, **fields)
    open_part(state)
    links, point = head["matching"], head["counterexample"]
    return Saved(
        _with_scores(dict(head["asked"])),
        dict(head["layout"]),
        links and tuple(_link(**link) for link in links),
        _focus(head),
        bool(head["has_proof"]),
        point and np.array(point, np.float64),
        state,
    )


def _with_scores(asked: dict[str, Any]) -> dict[str, Any]:
    """A file that does not say what A's scores are took them for logits."""
    kind, fields = asked["question"]
    if kind == "SameClass":
        fields.setdefault("scores", None if fields["confidence"] is None else "logits")
    return asked


def _focus(head: dict[str, Any]) -> Focus | None:
    if "focus" not in head and head["asked"]["question"][0] == "SameClass":
        return Focus.on_all(len(head["asked"]["outputs"]))
    return Focus.from_json(head.get("focus"))


def _link(a: int, b: int, neurons_a: list[int] | None, neurons_b: list[int] | None) -> Link:
    def indices(neurons: list[int] | None) -> Indices | None:
        return None if neurons is None else np.array(neurons, np.intp)

    return Link(a, b, indices(neurons_a), indices(neurons_b))
