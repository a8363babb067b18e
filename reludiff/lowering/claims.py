"""A query in the plain form: what the search and the checker both start from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.claim.claim import Claim
from reludiff.claim.query import Query
from reludiff.claim.question import Question, SameClass
from reludiff.claim.region import Region
from reludiff.lowering.balance import balanced, measure, multiplies, run, sample_points, share
from reludiff.lowering.form import PlainNetwork, PlainStage
from reludiff.lowering.joining import Matching, alone, join, preceded, side_by_side
from reludiff.lowering.joint import Joint
from reludiff.lowering.noise import disturbed, error
from reludiff.lowering.restriction import restrict
from reludiff.lowering.rewriting import lower
from reludiff.lowering.roundings import Pin, pins_on
from reludiff.lowering.signs import takes_roots
from reludiff.lowering.ties import ranked_by_logits
from reludiff.network import Arithmetic, Network, Stage, Stencil, Term
from reludiff.support.arrays import Floats, Indices
from reludiff.support.remembering import remembered


class Lowered(NamedTuple):
    """If `question` holds of the `joint` form on the region's roots, so does the claim.

    Attributes:
        a, b: The networks on the `moving` inputs. The others are folded into them. There is no `b`
            if the claim is about A alone.
        first: The stages that make those inputs of a point, if a point is not an input.
        free: Which entries of a point the joint form takes.
    """

    a: PlainNetwork
    b: PlainNetwork | None
    moving: Indices
    first: PlainNetwork | None
    free: Indices
    question: Question
    region: Region

    def joint(self, matching: Matching | None) -> Joint:
        """Pair the networks so, or with None put them side by side."""
        a, b = self.a, self.b or self.a
        if multiplies(a) or multiplies(b):
            a, b = self._balanced(a, b, matching)
        if self.b is None:
            joint = alone(a)
        else:
            joint = side_by_side(a, b) if matching is None else join(a, b, matching)
        return preceded(joint, self.first) if self.first else joint

    def _balanced(
        self, a: PlainNetwork, b: PlainNetwork, matching: Matching | None
    ) -> tuple[PlainNetwork, PlainNetwork]:
        if matching is not None:
            join(a, b, matching)  # refuses a stored one that does not fit
        lower, upper = self.region.lower[self.moving], self.region.upper[self.moving]
        with np.errstate(all="ignore"):
            if self.first:
                root = self.region.roots[0]
                points = run(self.first, sample_points(root.lower, root.upper))[-1]
            else:
                points = sample_points(lower, upper)
            of_a, of_b = measure(a, points), measure(b, points)
            share(of_a, of_b, matching or ())
            return balanced(a, of_a, lower, upper), balanced(b, of_b, lower, upper)


def lower_query(query: Query) -> Lowered:
    claim, a, b, question = query.claim, query.a, query.b, query.claim.question
    slack_a = slack_b = 0.0
    if isinstance(question, SameClass):
        b, slack_b, _ = ranked_by_logits(b, claim, SameClass(argmin=question.argmin))
        a, slack_a, question = ranked_by_logits(a, claim, question)
    plain_a, moving = _lowered(a, claim, slack_a)
    plain_b = None if claim.alone else _lowered(b, claim, slack_b)[0]
    first = _first_stages(claim.region, moving)
    free = np.arange(first.input_size) if first else moving
    return Lowered(plain_a, plain_b, moving, first, free, question, claim.region)


def _first_stages(region: Region, moving: Indices) -> PlainNetwork | None:
    """The region is a set of reals in any arithmetic: it is the networks that round their input."""
    if (first := region.first_stage(moving)) is None:
        return None
    stage, off_by = first
    making = Network(region.roots[0].size, (*region.stages_before(), stage), "the region")
    size, stages = lower(making)
    if off_by.any():
        if stages[-1].kind != "linear":
            copy = Term(len(stages), Stencil.identity(len(moving)))
            stages = (*stages, PlainStage((copy,), np.zeros(len(moving)), "linear", None))
        stages = (*stages[:-1], disturbed(stages[-1], error(stages[-1].bias, absolute=off_by)))
    return PlainNetwork(size, stages)


def _lowered(network: Network, claim: Claim, slack: float) -> tuple[PlainNetwork, Indices]:
    least = claim.region.lower if takes_roots(network) else None
    pins = pins_on(network, claim.region, claim.arithmetic == "float32")
    plain = _plain(network, claim.arithmetic, slack, least, pins or None)
    return restrict(plain, claim.region.lower, claim.region.upper)


@remembered
def _plain(
    network: Network,
    arithmetic: Arithmetic,
    slack: float,
    least: Floats | None,
    pins: dict[Stage, Pin] | None,
) -> PlainNetwork:
    plain = lower(network, arithmetic, least, pins)
    if slack:
        *stages, logits = plain.stages
        assert logits.kind == "linear"
        logits = disturbed(logits._replace(known=None), error(logits.bias, absolute=slack))
        plain = plain._replace(stages=(*stages, logits))
    return plain
