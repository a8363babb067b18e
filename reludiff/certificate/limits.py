"""What the checker does not cover, refused with a reason and before much memory is taken."""

from __future__ import annotations

from reludiff.claim.question import Question, SameClass
from reludiff.lowering import Joint, Matching, PlainNetwork
from reludiff.support.errors import InputError

MAX_NEURONS = 1 << 21  # in the pair, counting the inputs and the steps of each MaxPool


def refuse_unsupported(joint: Joint, question: Question | None) -> None:
    """Raise InputError for networks that are too large, and scores that are not logits."""
    if isinstance(question, SameClass) and question.scores not in ("logits", None):
        raise InputError(f"certificates cover a confidence from logits, and not {question.scores}")
    if (neurons := sum(joint.widths)) > MAX_NEURONS:
        raise InputError(
            f"the networks are too large for a certificate: they have {neurons:,} neurons, "
            f"and the limit is {MAX_NEURONS:,}"
        )


def refuse_padding(matching: Matching, a: PlainNetwork, b: PlainNetwork) -> None:
    """`join` checks a matching, but would first build matrices as large as a link asks for."""
    most = sum(max(len(stage.bias) for stage in network.stages) for network in (a, b))
    for link in matching:
        if any(each is not None and len(each) > most for each in (link.neurons_a, link.neurons_b)):
            raise InputError("its matching has more neurons than the networks do")
