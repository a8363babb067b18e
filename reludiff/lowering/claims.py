"""A query in the plain form: what the search and the checker both start from."""

from __future__ import annotations

from typing import NamedTuple

from reludiff.claim.claim import Claim
from reludiff.claim.query import Query
from reludiff.claim.question import Question, SameClass
from reludiff.lowering.form import PlainNetwork
from reludiff.lowering.noise import disturbed, error
from reludiff.lowering.restriction import restrict
from reludiff.lowering.rewriting import lower
from reludiff.lowering.ties import ranked_by_logits
from reludiff.network import Network
from reludiff.support.arrays import Indices


class Lowered(NamedTuple):
    """If `question` holds of `a` and `b`, whose inputs are the `free` ones, so does the claim."""

    a: PlainNetwork
    b: PlainNetwork
    free: Indices
    question: Question


def lower_query(query: Query) -> Lowered:
    claim, a, b, question = query.claim, query.a, query.b, query.claim.question
    slack_a = slack_b = 0.0
    if isinstance(question, SameClass):
        b, slack_b, _ = ranked_by_logits(b, claim, SameClass(argmin=question.argmin))
        a, slack_a, question = ranked_by_logits(a, claim, question)
    (plain_a, free), (plain_b, _) = _lowered(a, claim, slack_a), _lowered(b, claim, slack_b)
    return Lowered(plain_a, plain_b, free, question)


def _lowered(network: Network, claim: Claim, slack: float) -> tuple[PlainNetwork, Indices]:
    plain = lower(network, claim.arithmetic)
    if slack:
        *stages, logits = plain.stages
        assert logits.kind == "linear"
        logits = disturbed(logits, error(logits.bias, absolute=slack))
        plain = plain._replace(stages=(*stages, logits))
    return restrict(plain, claim.region.lower, claim.region.upper)
