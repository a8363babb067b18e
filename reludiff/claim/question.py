"""What can be asked about two networks on a region."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from reludiff.support.arrays import round_down
from reludiff.support.errors import InputError, check_positive

Scores = Literal["logits", "probabilities", "log-probabilities"]

_MOST_SHOWN = 12  # epsilons, in words


@dataclass(frozen=True)
class Within:
    """Is abs(B - A) < epsilon + rtol * abs(A) on every chosen output?

    Attributes:
        epsilon: One for all the chosen outputs, or one for each. With `rtol` it may be 0.
        names: The output tensors that the epsilons are for, if they came as a mapping.
    """

    epsilon: float | tuple[float, ...]
    rtol: float = 0.0
    names: tuple[str, ...] = field(default=(), init=False, repr=False)

    def __post_init__(self) -> None:
        given: Any = self.epsilon
        if hasattr(given, "keys"):
            object.__setattr__(self, "names", tuple(given.keys()))
            given = [given[name] for name in self.names]
        given = given.tolist() if hasattr(given, "tolist") else given
        is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
        each = tuple(_number(value, "epsilon") for value in (given if is_many else [given]))
        object.__setattr__(self, "epsilon", each if is_many else each[0])
        object.__setattr__(self, "rtol", _number(self.rtol, "rtol"))
        if not 0 <= self.rtol < math.inf:
            raise InputError(f"rtol must be a finite number, zero or more, not {self.rtol}")
        if not each:
            raise InputError("the list of epsilons is empty")
        for epsilon in each:
            if epsilon or not self.rtol:
                check_positive(epsilon, "epsilon")

    def epsilons(self, count: int) -> tuple[float, ...]:
        """Return the epsilon of each of so many chosen outputs."""
        return self.epsilon if isinstance(self.epsilon, tuple) else (self.epsilon,) * count

    def as_cases(self, outputs: Sequence[int]) -> Avoids:
        """Return the violations: for each output, that B is too high, and then that it is too low.

        abs(A) is the larger of A and -A, so with `rtol` the difference must reach both limits.
        """
        slopes = [Fraction(self.rtol), -Fraction(self.rtol)] if self.rtol else [Fraction(0)]
        return Avoids(
            tuple(
                Case(
                    tuple(
                        Constraint(((i, -sign - slope),), ((i, sign),), Fraction(epsilon))
                        for slope in slopes
                    )
                )
                for i, epsilon in zip(outputs, self.epsilons(len(outputs)), strict=True)
                for sign in (Fraction(1), Fraction(-1))
            )
        )

    def in_words(self) -> str:
        each = [repr(epsilon).removesuffix(".0") for epsilon in self.epsilons(1)]
        shown = ", ".join(each if len(each) <= _MOST_SHOWN else [*each[:_MOST_SHOWN], "..."])
        terms = [] if each == ["0"] else [shown if len(each) == 1 else f"({shown})"]
        terms += [f"{repr(self.rtol).removesuffix('.0')} * |A|"] if self.rtol else []
        return f"|B - A| < {' + '.join(terms)}" + ", output by output" * (len(each) > 1)


@dataclass(frozen=True)
class HowFar:
    """How large does abs(B - A) get? Answered once upper <= (1 + gap) * lower on each output."""

    gap: float = 0.05

    def __post_init__(self) -> None:
        object.__setattr__(self, "gap", _number(self.gap, "the gap"))
        if not 0 <= self.gap < math.inf:
            raise InputError(f"the gap must be zero or more, not {self.gap}")


@dataclass(frozen=True)
class SameClass:
    """Does B pick A's class?

    Ties count against the claim: wherever class i has A's best score, alone or not, B must score i
    strictly better than every other class. With `argmin` the scores are negated first.

    With a confidence, this is asked only where A gives class i at least that probability. `scores`
    says what A's outputs are, and None leaves that to be told from the model. Logits become
    probabilities by a softmax over the classes that compete.
    """

    confidence: float | None = None
    argmin: bool = False
    scores: Scores | None = field(default=None, compare=False)  # a fact about A, and no question

    def __post_init__(self) -> None:
        if self.scores not in (None, *get_args(Scores)):
            raise InputError(f"scores must be one of {get_args(Scores)}, not {self.scores!r}")
        if self.confidence is None:
            return
        object.__setattr__(self, "confidence", _number(self.confidence, "the confidence"))
        if not 0 < self.confidence < 1:
            raise InputError(f"the confidence must lie between 0 and 1, not {self.confidence}")

    def in_words(self) -> str:
        claim = f"B picks A's class (the {'lowest' if self.argmin else 'highest'} score)"
        if self.confidence is None:
            return claim
        how = {"probabilities": " (its output)", "log-probabilities": " (exp of its output)"}
        confidence = f"confidence{how.get(self.scores or '', '')}"
        return f"{claim} wherever A's {confidence} is at least {self.confidence}"


class Constraint(NamedTuple):
    """sum(c * A[i] for i, c in a) + sum(c * B[i] for i, c in b) >= threshold, or > if strict."""

    a: tuple[tuple[int, Fraction], ...]
    b: tuple[tuple[int, Fraction], ...]
    threshold: Fraction
    strict: bool = False


class Case(NamedTuple):
    """Constraints that hold together, in the given boxes of the region (None means in any)."""

    constraints: tuple[Constraint, ...]
    boxes: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Avoids:
    """Does no input meet any of these cases? A VNN-LIB spec asks this."""

    cases: tuple[Case, ...]

    def __post_init__(self) -> None:
        if not self.cases or not all(case.constraints for case in self.cases):
            raise InputError("the question puts no constraint on the outputs")


Question: TypeAlias = Within | HowFar | SameClass | Avoids


def epsilon_of(question: Question) -> float | None:
    """Return epsilon, rounded down, if the question is one limit on abs(B - A) on some outputs."""
    if isinstance(question, Within):
        return None if question.rtol or isinstance(question.epsilon, tuple) else question.epsilon
    if not isinstance(question, Avoids):
        return None
    sides, thresholds = set(), set()
    for constraints, boxes in question.cases:
        a, b, threshold, _ = constraints[0]
        if boxes is not None or len(constraints) > 1 or len(b) != 1 or not b[0][1]:
            return None
        ((output, factor),) = b
        if tuple(a) != ((output, -factor),):
            return None
        sides.add((output, factor > 0))
        thresholds.add(threshold / abs(factor))
    if len(thresholds) > 1 or any((output, not up) not in sides for output, up in sides):
        return None
    threshold = thresholds.pop()
    return round_down(threshold) if 1e-300 < threshold < 1e300 else None


def serialised(question: Question) -> tuple[str, dict[str, Any]]:
    """Return the kind and the fields as JSON. Files store these, so none may change or go."""
    match question:
        case Within(epsilon, rtol):
            return "Within", {"epsilon": epsilon} | ({"rtol": rtol} if rtol else {})
        case HowFar(gap):
            return "HowFar", {"gap": gap}
        case SameClass(confidence, argmin, scores):
            return "SameClass", {"confidence": confidence, "argmin": bool(argmin), "scores": scores}
        case Avoids(cases):
            return "Avoids", {"cases": cases}


def _number(value: float, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a number, not {value!r}") from error
