"""What the checker does not cover, refused with a reason and before much memory is taken."""

from __future__ import annotations

from reludiff.claim.focus import MAX_BOUNDS
from reludiff.claim.question import Avoids, Question, SameClass
from reludiff.claim.region import Region
from reludiff.lowering import Joint, Matching, PlainNetwork
from reludiff.support.errors import InputError

MAX_NEURONS = 1 << 21  # in the pair, counting the inputs and the steps of each MaxPool
MAX_ENTRIES = 1 << 24  # in the table of a spec's cases, and in that of a region's constraints


def refuse_unsupported(joint: Joint, question: Question | None, region: Region) -> None:
    """Raise InputError for whatever is too large, and for scores that are not logits."""
    if isinstance(question, SameClass) and question.scores not in ("logits", None):
        raise InputError(f"certificates cover a confidence from logits, and not {question.scores}")
    if (neurons := sum(joint.widths)) > MAX_NEURONS:
        raise InputError(
            f"the networks are too large for a certificate: they have {neurons:,} neurons, "
            f"and the limit is {MAX_NEURONS:,}"
        )
    if isinstance(question, Avoids):
        _refuse_large_spec(question, len(region.roots))
    refuse_many_constraints(region, joint.input_size)


def refuse_many_constraints(region: Region, inputs: int) -> None:
    rows = max(map(len, region.constraints), default=0)
    if len(region.roots) * rows * inputs > MAX_ENTRIES:
        raise InputError(
            "the region has too many constraints for a certificate: its boxes times the most "
            f"inequalities of one, times the inputs that move, may come to {MAX_ENTRIES:,}"
        )


def _refuse_large_spec(question: Avoids, boxes: int) -> None:
    cases = [case.constraints for case in question.cases]
    terms = max(1, *(len(each.a) + len(each.b) for case in cases for each in case))
    if len(cases) * max(map(len, cases)) * terms > MAX_ENTRIES or len(cases) * boxes > MAX_BOUNDS:
        raise InputError(
            "the spec is too large for a certificate: its cases times the most conditions of one, "
            f"times the most terms of those, may come to {MAX_ENTRIES:,}, and its cases times its "
            f"boxes to {MAX_BOUNDS:,}"
        )


def refuse_padding(matching: Matching, a: PlainNetwork, b: PlainNetwork) -> None:
    """`join` checks a matching, but would first build matrices as large as a link asks for."""
    most = sum(max(len(stage.bias) for stage in network.stages) for network in (a, b))
    for link in matching:
        if any(each is not None and len(each) > most for each in (link.neurons_a, link.neurons_b)):
            raise InputError("its matching has more neurons than the networks do")
