"""Decide whether two networks certainly violate a question at one input."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reludiff.claim.question import Avoids, Constraint, Question, SameClass, Within
from reludiff.exact.compensated import enclose_closely
from reludiff.exact.enclosure import enclose
from reludiff.lowering.intervals import LIBRARY_ERROR, Enclosure
from reludiff.network import Arithmetic, Network
from reludiff.support.arrays import Floats

if TYPE_CHECKING:
    from fractions import Fraction

_VAGUE = 2.0**-12  # an enclosure wider than this share of the outputs is worth making exact
_SMALL = 1 << 26  # multiplications


class _Ends(NamedTuple):
    """An enclosure as lists. With its ends swapped, "certainly" turns into "possibly"."""

    lower: list[Any]
    upper: list[Any]

    def swapped(self) -> _Ends:
        return _Ends(self.upper, self.lower)

    def negated(self) -> _Ends:
        return _Ends([-end for end in self.upper], [-end for end in self.lower])


def violating_outputs(
    a: Network,
    b: Network,
    x: Floats,
    question: Question,
    outputs: Sequence[int],
    arithmetic: Arithmetic,
    box_index: int = 0,
    doubt: Floats | float = 0.0,
) -> tuple[Floats, Floats] | None:
    """Return both networks' outputs at x if they certainly violate the question, else None.

    `outputs` are the ones compared, or the classes that compete. `box_index` says which box of the
    region holds x. In float32 the outputs are those of one execution, and must be finite.
    Where the input that is meant is no float64, it is within `doubt` of x, and all such inputs
    must violate the question.
    """
    with np.errstate(all="ignore"):
        for pair in ever_tighter(a, b, x, doubt, arithmetic):
            ends_a, ends_b = (_Ends(lower.tolist(), upper.tolist()) for lower, upper in pair)
            if _violates(question, ends_a, ends_b, outputs, box_index):
                return _middle(pair[0]), _middle(pair[1])
            if not _violates(question, ends_a.swapped(), ends_b.swapped(), outputs, box_index):
                break
    return None


def outputs_violate(
    question: Question, of_a: Floats, of_b: Floats, outputs: Sequence[int], box_index: int
) -> bool:
    """Whether outputs that were computed elsewhere are finite, and violate the question."""
    a, b = (_Ends(y.tolist(), y.tolist()) for y in (of_a, of_b))
    return bool(np.isfinite([of_a, of_b]).all()) and _violates(question, a, b, outputs, box_index)


def may_violate(
    a: Enclosure, b: Enclosure, question: Question, outputs: Sequence[int], box_index: int
) -> bool:
    """Return False only if no outputs within these finite enclosures violate the question."""
    if (
        isinstance(question, SameClass)
        and question.confidence
        and question.scores != "probabilities"
    ):
        # `_is_confident` errs towards "no", by far less than this.
        question = replace(question, confidence=question.confidence * (1 - 2.0**-30))
    ends_a, ends_b = (_Ends(upper.tolist(), lower.tolist()) for lower, upper in (a, b))
    return _violates(question, ends_a, ends_b, outputs, box_index)


class Reached(NamedTuple):
    """abs(B - A) at one input.

    Attributes:
        gaps: For each output, a value that it certainly reaches.
        estimate: The largest difference, as far as it can be told.
        is_vague: The gaps may fall well short of the truth.
    """

    gaps: Floats
    estimate: float
    is_vague: bool


def differences_reached(
    a: Network,
    b: Network,
    x: Floats,
    outputs: Sequence[int],
    arithmetic: Arithmetic,
    doubt: Floats | float = 0.0,
) -> Iterator[Reached]:
    """Yield what floats show, and then what exact arithmetic does. Neither takes an overflow."""
    x, chosen = np.asarray(x, np.float64).ravel(), list(outputs)
    for of_a, of_b in ever_tighter(a, b, x, doubt, arithmetic):
        with np.errstate(all="ignore"):
            gaps = _floats(np.maximum(of_b.lower - of_a.upper, of_a.lower - of_b.upper)[chosen])
            gaps = np.maximum(np.nextafter(gaps, -np.inf), 0.0)
            is_vague = _is_vague(of_a) or _is_vague(of_b)
            apart = np.abs(b(x, arithmetic) - a(x, arithmetic))[chosen] if is_vague else gaps
        yield Reached(gaps, float(apart.max()), is_vague)


def ever_tighter(
    a: Network, b: Network, x: Floats, doubt: Floats | float, arithmetic: Arithmetic
) -> Iterator[tuple[Enclosure, Enclosure]]:
    """Enclose both networks' outputs in floats, and then in Fractions or else in pairs of floats.

    For a small network the pairs cost little, so they at once replace floats that are blurred.
    """
    if not np.isfinite(x).all():
        return
    is_small = arithmetic == "real" and a.multiplications + b.multiplications < _SMALL
    pair = _in_floats(a, b, x, doubt, arithmetic)
    if is_small and pair and _blurs_difference(*pair):
        pair = _closely(a, b, x, doubt) or pair
    if pair:
        yield pair
    if arithmetic == "real" and (pair := _in_fractions(a, b, x, doubt) or _closely(a, b, x, doubt)):
        yield pair


def _in_floats(
    a: Network, b: Network, x: Floats, doubt: Floats | float, arithmetic: Arithmetic
) -> tuple[Enclosure, Enclosure] | None:
    if arithmetic == "real":
        with np.errstate(all="ignore"):
            pair = enclose(a, x, doubt), enclose(b, x, doubt)
    elif not _rounds_alike(x, doubt):
        return None
    else:
        y_a, y_b = (network(x, arithmetic).astype(np.float64) for network in (a, b))
        pair = Enclosure(y_a, y_a), Enclosure(y_b, y_b)
    return pair if np.isfinite(np.concatenate([*pair[0], *pair[1]])).all() else None


def _rounds_alike(x: Floats, doubt: Floats | float) -> bool:
    """Whether all within `doubt` of x rounds to one float32."""
    with np.errstate(all="ignore"):
        ends = np.nextafter([x - doubt, x + doubt], [[-np.inf], [np.inf]]).astype(np.float32)
    return bool(((ends[0] == ends[1]) | (doubt == 0)).all())


def _in_fractions(
    a: Network, b: Network, x: Floats, doubt: Floats | float
) -> tuple[Enclosure, Enclosure] | None:
    from reludiff.exact.rational import enclose_exactly

    with np.errstate(all="ignore"):
        first = enclose_exactly(a, x, doubt)
        second = first and enclose_exactly(b, x, doubt)
    return (first, second) if first and second else None


def _closely(
    a: Network, b: Network, x: Floats, doubt: Floats | float
) -> tuple[Enclosure, Enclosure] | None:
    with np.errstate(all="ignore"):
        pair = enclose_closely(a, x, doubt), enclose_closely(b, x, doubt)
    return pair if np.isfinite(np.concatenate([*pair[0], *pair[1]])).all() else None


def _blurs_difference(a: Enclosure, b: Enclosure) -> bool:
    with np.errstate(all="ignore"):
        widths = (a.upper - a.lower) + (b.upper - b.lower)
        return bool(widths.max() > _VAGUE * np.abs(b.lower - a.lower).max() > 0)


def _is_vague(enclosure: Enclosure) -> bool:
    lower, upper = map(_floats, enclosure)
    return bool((upper - lower).max() > _VAGUE * np.abs(upper).max())


def _middle(enclosure: Enclosure) -> Floats:
    return _floats(enclosure.lower / 2 + enclosure.upper / 2)


def _floats(values: Floats) -> Floats:
    """Round to the nearest finite float64."""
    if values.dtype != object:
        return values
    largest = float(np.finfo(np.float64).max)
    return np.array([float(min(max(value, -largest), largest)) for value in values])


def _violates(question: Question, a: _Ends, b: _Ends, outputs: Sequence[int], box: int) -> bool:
    match question:
        case Within(rtol=0):
            return any(
                _exceeds(b.lower[i], a.upper[i], epsilon)
                or _exceeds(a.lower[i], b.upper[i], epsilon)
                for i, epsilon in zip(outputs, question.epsilons(len(outputs)), strict=True)
            )
        case Within():
            return _violates(question.as_cases(outputs), a, b, outputs, box)
        case SameClass():
            if question.argmin:
                a, b = a.negated(), b.negated()
            return _class_changes(a, b, outputs, question)
        case Avoids(cases):
            return any(
                all(_holds(constraint, a, b) for constraint in case.constraints)
                for case in cases
                if case.boxes is None or box in case.boxes
            )
    return False


def _exceeds(high: Any, low: Any, epsilon: float) -> bool:
    """Whether high - low >= epsilon. Rounding is monotone, so only a tie needs exact arithmetic."""
    difference = high - low
    if difference == epsilon:
        return _exact(high) - _exact(low) >= epsilon
    return bool(difference > epsilon)


def _class_changes(a: _Ends, b: _Ends, classes: Sequence[int], question: SameClass) -> bool:
    """A class's best rival is the first in a ranking or, for that one itself, the second."""
    in_a = sorted(classes, key=a.upper.__getitem__, reverse=True)
    in_b = sorted(classes, key=b.lower.__getitem__, reverse=True)
    return any(
        a.lower[i] >= a.upper[in_a[in_a[0] == i]]
        and b.lower[in_b[in_b[0] == i]] >= b.upper[i]
        and _is_confident(a, i, in_a, question)
        for i in classes
    )


def _is_confident(a: _Ends, best: int, ranking: Sequence[int], question: SameClass) -> bool:
    confidence = question.confidence
    if confidence is None:
        return True
    if question.scores == "probabilities":
        return bool(a.lower[best] >= confidence)
    if question.scores == "log-probabilities":
        return bool(a.lower[best] >= math.log(confidence) * (1 - LIBRARY_ERROR))
    score, most = _exact(a.lower[best]), 1 / _exact(confidence) - 1
    odds = (_exp_at_most(_exact(a.upper[j]) - score) for j in ranking if j != best)
    return all(total <= most for total in itertools.accumulate(odds))


def _exp_at_most(gap: Fraction) -> Fraction:
    """Bound exp(gap) from above, for gap <= 0. A tie gives exactly 1."""
    exponent = min(float(gap), 0.0) if gap > -700 else -700.0
    return _exact(min(1.0, math.exp(exponent) * (1 + LIBRARY_ERROR * (1 - exponent))))


def _holds(constraint: Constraint, a: _Ends, b: _Ends) -> bool:
    least = sum(
        factor * _exact(ends.lower[i] if factor > 0 else ends.upper[i])
        for ends, terms in ((a, constraint.a), (b, constraint.b))
        for i, factor in terms
    )
    return least > constraint.threshold if constraint.strict else least >= constraint.threshold


def _exact(value: Any) -> Fraction:
    from fractions import Fraction

    return Fraction(value)
