"""One instance of a batch, and the function that solves it.

An instance is plain, picklable data and `solve` touches nothing but the files that it names, so
instances can be solved in any order and in any process that sees those files.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import reludiff
from reludiff.arguments.region_source import RegionSource
from reludiff.engine.api import bound, verify
from reludiff.engine.options import Options
from reludiff.errors import OUT_OF_MEMORY, InputError
from reludiff.formats.networks import load
from reludiff.network import Network
from reludiff.question import HowFar, Question
from reludiff.region import Region
from reludiff.result import SCHEMA, Progress, plain

VERSION = 1

Record: TypeAlias = dict[str, Any]
"""A line of the results: the JSON object of a result, with the fields that say whose it is."""

# These change how far a search gets, and not what is asked.
_EFFORT = ("threads", "timeout")


@dataclass(frozen=True)
class Instance:
    """A row of a list. With no question, the region's file must be a two-network spec."""

    line: int
    name: str
    a: str
    b: str
    region: RegionSource
    question: Question | None
    options: Options


class BadRow(NamedTuple):
    """A row that could not be read as an instance."""

    line: int
    name: str
    error: str

    def record(self, reason: str = "input") -> Record:
        head = {"batch": VERSION, "schema": SCHEMA, "line": self.line, "name": self.name}
        return head | {"verdict": "error", "reason": reason, "error": self.error}


class _Problem(NamedTuple):
    a: Network
    b: Network
    region: Region
    question: Question


def solve(
    instance: Instance,
    progress: Callable[[Progress], None] | None = None,
    driver_key: str | None = None,
) -> Record:
    """Decide an instance. Whatever goes wrong with it becomes a record of the verdict `error`.

    A worker gets `driver_key`, since the same paths may hold other files on its machine.
    """
    try:
        a, b, region, question = problem = _read(instance)
        key = _key(instance, problem)
        if driver_key not in (None, key):
            raise InputError("its files hold something else on the worker than on this machine")
        options = instance.options | {"progress": progress}
        if isinstance(question, HowFar):
            result = bound(a, b, region, question.gap, **options)
        else:
            result = verify(a, b, region, question=question, **options)
        whose = {"line": instance.line, "name": instance.name, "a": instance.a, "b": instance.b}
        limit = instance.options.get("timeout")
        asked = {"key": key, "timeout": None if limit == np.inf else limit}
        return (
            {"batch": VERSION, "reludiff": reludiff.__version__} | whose | asked | result.to_json()
        )
    except InputError as error:
        return BadRow(instance.line, instance.name, str(error)).record()
    except MemoryError:
        return BadRow(instance.line, instance.name, OUT_OF_MEMORY).record("memory")
    except Exception as error:
        cause = f"internal error: {type(error).__name__}: {error}"
        return BadRow(instance.line, instance.name, cause).record("internal")


def key_of(instance: Instance) -> str | None:
    """Return the `key` that solving would record now, or None if the files cannot be read.

    It hashes what the files hold and not their paths, so that no answer outlives a change to them.
    Nor does one outlive the version that gave it, which a later one may have had to mend.
    """
    try:
        return _key(instance, _read(instance))
    except Exception:  # `solve` will meet it again, and report it
        return None


def _read(instance: Instance) -> _Problem:
    a, b = load(instance.a), load(instance.b)
    request = instance.region.read_whole(a, instance.options.get("units", "network"), other=b)
    question = instance.question or request.question
    if question is None:
        raise InputError("it asks nothing: give it epsilon, top1, gap or a two-network spec")
    return _Problem(a, b, request.region, question)


def _key(instance: Instance, problem: _Problem) -> str:
    a, b, region, question = problem
    options = sorted(option for option in instance.options.items() if option[0] not in _EFFORT)
    networks = [(n.digest(), n.layers, n.inputs, n.outputs, n.header) for n in (a, b)]
    shapes = [box.shape for box in region.boxes]
    asked = (instance.name, networks, shapes, region.outputs, options)
    digest = hashlib.sha256(repr((reludiff.__version__, question, plain(asked))).encode())
    for box in region.boxes:
        digest.update(np.array([box.lower, box.upper, *box.inner], "<f8").tobytes())
    return digest.hexdigest()
