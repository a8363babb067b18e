"""One instance of a batch, and the function that solves it.

An instance is plain, picklable data and `solve` touches nothing but the files that it names, so
instances can be solved in any order and in any process that sees those files.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import reludiff
from reludiff.claim.options import OPTIONS, Options
from reludiff.claim.query import Query
from reludiff.claim.question import HowFar, Question, Within
from reludiff.claim.region import Region
from reludiff.claim.result import SCHEMA, Progress, plain
from reludiff.engine.solve import solve as solve_query
from reludiff.support.errors import OUT_OF_MEMORY, InputError
from reludiff.support.floating import in_standard_mode
from reludiff.workflows.asking import query_of
from reludiff.workflows.regions import RegionSource
from reludiff.workflows.subjects import subjects_of

VERSION = 1

Record: TypeAlias = dict[str, Any]
"""A line of the results: the JSON object of a result, with the fields that say whose it is."""


@dataclass(frozen=True)
class Instance:
    """A row of a list. With no question, or no B, the region's file is a spec that has one."""

    line: int
    name: str
    a: str
    b: str | None
    region: RegionSource
    question: Question | None
    options: Options

    def whose(self) -> Record:
        """Return the fields of a record that tell its row. One network is both `a` and `b`."""
        return {"line": self.line, "name": self.name, "a": self.a, "b": self.b or self.a}


class BadRow(NamedTuple):
    """A row that could not be read as an instance."""

    line: int
    name: str
    error: str

    def record(self, reason: str = "input") -> Record:
        head = {"batch": VERSION, "schema": SCHEMA, "line": self.line, "name": self.name}
        return head | {"verdict": "error", "reason": reason, "error": self.error}


@in_standard_mode
def solve(
    instance: Instance,
    progress: Callable[[Progress], None] | None = None,
    driver_key: str | None = None,
) -> Record:
    """Decide an instance. Whatever goes wrong with it becomes a record of the verdict `error`.

    A worker gets `driver_key`, since the same paths may hold other files on its machine.
    """
    try:
        query = _read(instance)
        key = _key(instance, query)
        if driver_key not in (None, key):
            raise InputError("its files hold something else on the worker than on this machine")
        result = solve_query(query, instance.options | {"progress": progress}).result
        limit = instance.options.get("timeout")
        asked = {"key": key, "timeout": None if limit == np.inf else limit}
        head = {"batch": VERSION, "reludiff": reludiff.__version__}
        return head | instance.whose() | asked | result.to_json()
    except InputError as error:
        return BadRow(instance.line, instance.name, str(error)).record()
    except MemoryError:
        return BadRow(instance.line, instance.name, OUT_OF_MEMORY).record("memory")
    except Exception as error:
        cause = f"internal error: {type(error).__name__}: {error}"
        return BadRow(instance.line, instance.name, cause).record("internal")


@in_standard_mode
def keys_of(instance: Instance) -> list[str]:
    """Return the `key` that solving would record now, and any older one whose answer still holds.

    A key hashes what the files hold and not their paths, so that no answer outlives a change to
    them. Nor does one outlive the version that gave it, unless it is known not to have been mended.
    There is none if the files cannot be read.
    """
    try:
        query = _read(instance)
    except Exception:  # `solve` will meet it again, and report it
        return []
    return [_key(instance, query), *_first_release_key(instance, query)]


def _read(instance: Instance) -> Query:
    keywords = {**vars(instance.region), **instance.options}
    subjects = subjects_of(instance.a, instance.b, None, keywords, as_union=True)
    (request,) = subjects.requests
    if instance.b is not None and instance.question is None and request.question is None:
        raise InputError("it asks nothing: give it epsilon, top1, gap or a two-network spec")
    return query_of(subjects, request, instance.question, instance.options)


def _key(instance: Instance, query: Query) -> str:
    search = {name: x for name, x in instance.options.items() if OPTIONS[name].role == "search"}
    networks = [_networks(query), [network.hazards for network in query.given]]
    asked = reludiff.__version__, instance.name, networks, query.claim.terms(), search
    return _hashed(json.dumps(plain(asked), sort_keys=True, default=str), query.claim.region)


def _first_release_key(instance: Instance, query: Query) -> Iterator[str]:
    """A distance between the outputs, over the reals and in network units, is as in 0.1.0."""
    claim, region = query.claim, query.claim.region
    is_plain = (claim.layer, claim.units, claim.arithmetic) == (None, "network", "real")
    if is_plain and isinstance(claim.question, Within | HowFar) and hasattr(region, "boxes"):
        kind, fields = claim.terms()["question"]
        options = sorted(x for x in instance.options.items() if OPTIONS[x[0]].role != "effort")
        shapes = [box.shape for box in region.boxes]
        asked = instance.name, _networks(query), shapes, region.outputs, options
        question = ", ".join(f"{name}={value!r}" for name, value in fields.items())
        yield _hashed(f"('0.1.0', {kind}({question}), {plain(asked)!r})", region)


def _networks(query: Query) -> list[object]:
    return [(n.digest(), n.layers, n.inputs, n.outputs, n.header) for n in query.given]


def _hashed(asked: str, region: Region) -> str:
    digest = hashlib.sha256(asked.encode())
    for numbers in region.definition():
        digest.update(np.array(numbers, "<f8").tobytes())
    return digest.hexdigest()
