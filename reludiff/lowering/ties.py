"""Top-1 through a Softmax whose results are rounded, asked of its logits.

Rounding makes ties, but only between classes whose logits are close. Let p be the exact results of
a Softmax over n classes, and let each output be within r * abs(p) + e of its p. Take the class i
with the best logit, so that p[i] >= 1 / n, and any class j whose output is no lower than i's. Then

    p[j] (1 + r) + e >= p[i] (1 - r) - e,  so  exp(z[j] - z[i]) >= (1 - r - 2 e n) / (1 + r).

For a LogSoftmax, -log(n) <= p[i] <= 0, which gives z[i] - z[j] <= 2 (e + r log n) / (1 - r).

Call that limit on z[i] - z[j] the margin, and let each logit be off by up to half of it. Then any
class with A's best output can be made to have its best logit, and where B's outputs put a rival
level with a class, so can B's logits. So a proof about such logits is one about the outputs.

Among many classes e n is too large for that. But let t be the runner-up's p over p[i], so that
p[i] >= 1 / (1 + (n - 1) t). If any class is level with i, then p[i] (1 - r - t (1 + r)) <= 2 e, so

    t >= (1 - r - 2 e) / (1 + r + 2 e (n - 1)).

A lead over the runner-up by more than that margin thus leaves i alone on top, and a proof about
such logits shows that lead wherever the claim asks for it. With a confidence it asks only where
some p is at least a known value, and that takes the place of 1 / n above.

A quantiser also clips. Every p[j] but p[i] is at most 1/2, so a top end above 1/2 + 2 (r + e) makes
no tie with i, and a bottom end of at most 0 lifts no class.
"""

from __future__ import annotations

import math
from dataclasses import replace

from reludiff.claim.claim import Claim
from reludiff.claim.heads import final_softmax, has_other_classes, keeps_order
from reludiff.claim.question import SameClass
from reludiff.lowering.float32 import ALLOWANCE, UNIT
from reludiff.network import LogSoftmax, Network, Quantize, Round

_ROOM = 1 + 2.0**-20  # for the rounding of the short formulas here
_MOST_ERROR = 0.1


def ranked_by_logits(
    network: Network, claim: Claim, question: SameClass
) -> tuple[Network, float, SameClass]:
    """Return a network to bound in this one's place, and how far off each of its outputs may be.

    The third result is the question to ask of it if it is A. Where no margin is known, all three
    stay as they are, and the Softmax is bounded like any other stage.
    """
    softmax, _ = final_softmax(network)
    unchanged = network, 0.0, question
    is_exact = keeps_order(network, claim.arithmetic)
    if softmax is None or question.scores == "logits":
        return unchanged
    if has_other_classes(network, claim.outputs) and (question.confidence or not is_exact):
        return unchanged
    on_logits = replace(question, scores=question.scores and "logits")
    if is_exact:
        return network.logits(), 0.0, on_logits
    r, e = _errors(network, claim.arithmetic == "float32")
    n, confidence = len(claim.outputs), question.confidence
    if question.argmin or not r + e < _MOST_ERROR:
        return unchanged
    if isinstance(softmax, LogSoftmax):
        margin = 2 * (e + r * math.log(n)) / (1 - r)
        least = confidence and math.exp((math.log(confidence) - e) / (1 - r))
    else:
        least = confidence and (confidence - e * _ROOM) / (1 + r)
        margin = _softmax_margin(r, e, n, least)
    if margin == math.inf or (least is not None and not least > 0):
        return unchanged
    on_logits = replace(on_logits, confidence=least and least / _ROOM)
    return network.logits(), margin / 2 * _ROOM, on_logits


def _softmax_margin(r: float, e: float, n: int, least: float | None) -> float:
    def of_ties(best: float) -> float:
        """The margin where the largest p is at least `best`."""
        is_known = 2 * e < (1 - _MOST_ERROR - r) * best
        return math.log1p(r) - math.log1p(-r - 2 * e / best) if is_known else math.inf

    if of_ties(1 / n) < math.inf:
        return of_ties(1 / n)
    of_runner_up = math.log1p(r + 2 * e * (n - 1)) - math.log1p(-r - 2 * e)
    return of_runner_up if least is None else max(of_runner_up, of_ties(least))


def _errors(network: Network, in_float32: bool) -> tuple[float, float]:
    """Return r and e, or infinities. Each step gets at least what `rewriting` allows it."""
    softmax, after = final_softmax(network)
    assert softmax is not None
    r, e, top = 0.0, 0.0, math.inf
    if in_float32:
        r, e = 8 * UNIT, 2 * ALLOWANCE + 2 * softmax.groups.shape[1] * UNIT
    for stage in after:
        step, relative, absolute = stage.activation, 0.0, 0.0
        if stage.tolerance or stage.roundings:
            return math.inf, math.inf
        if isinstance(step, Round):
            relative, absolute = step.unit_roundoff, step.smallest_normal
        elif isinstance(step, Quantize):
            if isinstance(softmax, LogSoftmax) or step.lowest.max() > 0:
                return math.inf, math.inf
            scale, steps = float(step.scale.max()), float((step.highest - step.lowest).max()) + 1
            relative = 16 * UNIT + (scale if in_float32 else 0.0)
            absolute = scale * (0.5 + 64 * UNIT * steps)
            top = min(top, float((step.scale * step.highest).min()))
        r, e = (r + relative + r * relative) * _ROOM, (e + absolute + e * relative) * _ROOM
    is_small = r + e < _MOST_ERROR and top > (0.5 + 2 * (r + e)) * _ROOM
    return (r, e) if is_small else (math.inf, math.inf)
