"""A query in the form that the core takes. A problem is plain data, so it can cross machines."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from reludiff.arrays import Floats, Indices
from reludiff.engine.cases import CaseTable, case_table
from reludiff.engine.machine import memory_allowance, usable_cores
from reludiff.engine.options import Branching, Options
from reludiff.engine.pairing import match
from reludiff.engine.query import Query
from reludiff.lowering import Joint, Matching, join, lower, restrict, side_by_side
from reludiff.result import Method

Passes = Literal["combined", "forward", "backward"]

# Each method is a kind of pass, on paired neurons or on the two networks side by side.
_METHODS: dict[Method, tuple[Passes, bool]] = {
    "auto": ("combined", True),
    "reludiff": ("forward", True),
    "reluval": ("forward", False),
    "deeppoly": ("backward", False),
}


class Problem(NamedTuple):
    """The joint form, the root boxes and the cases.

    Attributes:
        matching: How the joint form pairs the neurons; None if it does not.
        free: Which of the query's inputs the joint form takes. The others are folded into it.
        lower: The root boxes' lower corners, one row each, in the free inputs. Likewise `upper`.
    """

    joint: Joint
    matching: Matching | None
    free: Indices
    lower: Floats
    upper: Floats
    table: CaseTable


class Settings(NamedTuple):
    """How the core works on a problem; `rd_options` in its header explains the fields.

    `kernel` and `blas` are chosen for the processor and the layers' widths where they are None.
    """

    passes: Passes = "combined"
    branching: Branching = "auto"
    threads: int = 1
    depth: int | None = None
    attack: bool = True
    record_proof: bool = False
    precise: bool = False
    kernel: str | None = None
    blas: bool | None = None
    most_nodes: int = 1 << 63
    frontier_bytes: int = 128 << 20
    memory_limit: int = memory_allowance()


def make_problem(query: Query, method: Method, matching: Matching | None = None) -> Problem:
    """Lower and pair the networks. A stored `matching` gives the same neurons as in its own run."""
    low, high = query.region.lower, query.region.upper
    a, free = restrict(lower(query.a, query.arithmetic), low, high)
    b, _ = restrict(lower(query.b, query.arithmetic), low, high)
    if _METHODS[method][1]:
        matching = matching or match(a, b, low[free], high[free])
        joint = join(a, b, matching)
    else:
        joint, matching = side_by_side(a, b), None
    lowers = np.array([box.lower[free] for box in query.region.boxes])
    uppers = np.array([box.upper[free] for box in query.region.boxes])
    return Problem(joint, matching, free, lowers, uppers, case_table(query.question, query.outputs))


def make_settings(options: Options) -> Settings:
    depth, memory = options.get("depth"), memory_allowance()
    return Settings(
        passes=_METHODS[options.get("method", "auto")][0],
        branching=options.get("branching", "auto"),
        threads=int(options.get("threads") or usable_cores()),
        depth=None if depth is None else int(depth),
        attack=options.get("attack", True),
        record_proof=options.get("certificate") is not None,
        frontier_bytes=min(Settings().frontier_bytes, memory // 4),
        memory_limit=memory,
    )
