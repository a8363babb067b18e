"""A query in the form that the core takes. A problem is plain data, so it can cross machines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from reludiff.claim.focus import Focus
from reludiff.claim.options import Branching, Options
from reludiff.claim.query import Query
from reludiff.claim.question import Question, SameClass
from reludiff.claim.result import Method
from reludiff.engine.cases import CaseTable, case_table
from reludiff.engine.evaluation import Evaluation
from reludiff.engine.halfspaces import Halfspaces, halfspaces_of
from reludiff.engine.leads import first_focus
from reludiff.lowering import Joint, Matching
from reludiff.lowering.claims import lower_query
from reludiff.lowering.pairing import match
from reludiff.lowering.sparsity import sparsified
from reludiff.support.arrays import Floats, Indices
from reludiff.support.machine import memory_allowance, usable_cores
from reludiff.support.remembering import once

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
        free: Which entries of the region's points the joint form takes; it has the others built in.
        lower: The root boxes' lower corners, one row each, in the free inputs. Likewise `upper`.
        question: What the table asks of the joint form, if it comes of a claim.
        focus: Which classes the cases are about, if that question is top-1.
        whole: Which free inputs take whole numbers only, if any do.
        evaluation: What settles boxes of few points, if the region is finite.
        halfspaces: The region's constraints, if it has any.
    """

    joint: Joint
    matching: Matching | None
    free: Indices
    lower: Floats
    upper: Floats
    table: CaseTable
    question: Question | None = None
    focus: Focus | None = None
    whole: Indices | None = None
    evaluation: Evaluation | None = None
    halfspaces: Halfspaces | None = None

    @property
    def is_exhaustive(self) -> bool:
        """Whether the search goes on until every point is settled."""
        return self.evaluation is not None and self.evaluation.is_exhaustive

    def asking(
        self, question: Question, outputs: Sequence[int], focus: Focus | None = None
    ) -> Problem:
        """Return the same networks and boxes, with other cases."""
        table = case_table(question, outputs, len(self.lower), focus)
        return self._replace(table=table, question=question, focus=focus)


class Settings(NamedTuple):
    """How the core works on a problem; `rd_options` in its header explains the fields.

    `kernel`, `blas` and `windows` are chosen for the processor and the layers where they are None.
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
    windows: bool | None = None
    capacity: float = 64.0
    most_nodes: int = 1 << 63
    frontier_bytes: int = 128 << 20
    memory_limit: int = memory_allowance()


def make_problem(
    query: Query, method: Method, matching: Matching | None = None, focus: Focus | None = None
) -> Problem:
    """Lower and pair the networks. A stored `matching` and `focus` give the same neurons and cases
    as in their own run."""
    lowered, region = lower_query(query), query.claim.region
    a, b, moving, _, free, question, _ = lowered
    if b is None or not _METHODS[method][1]:
        matching = None
    elif matching is None:
        # A matching affects speed alone, and fits any networks that have these stages.
        layout = [tuple((s.kind, len(s.bias)) for s in each.stages) for each in (a, b)]
        lower, upper = region.lower[moving], region.upper[moving]
        matching = once((match, *query.given, *layout), lambda: match(a, b, lower, upper))
    joint = lowered.joint(matching)
    lowers = np.array([box.lower[free] for box in region.roots])
    uppers = np.array([box.upper[free] for box in region.roots])
    evaluation = Evaluation.of(query)
    if isinstance(question, SameClass):
        may_jump = region.whole is not None and bool(evaluation and evaluation.is_exhaustive)
        focus = focus or first_focus(query, question, may_jump)
    table = case_table(question, query.claim.outputs, len(lowers), focus)
    whole = None if region.whole is None else region.whole[free]
    asked, within = (table, question, focus), (whole, evaluation, halfspaces_of(region, free))
    return Problem(sparsified(joint), matching, free, lowers, uppers, *asked, *within)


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
