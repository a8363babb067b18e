"""Reading linear conditions on inputs, such as `age + 2*bmi <= 120`, into exact halfspaces."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fractions import Fraction

from reludiff.claim.constraints import Halfspace
from reludiff.claim.intake import Intake
from reludiff.network.features import Feature
from reludiff.support.arrays import exact
from reludiff.support.errors import InputError

MAX_CHARACTERS, MAX_DEPTH, MAX_BITS = 1 << 16, 32, 1 << 13

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.]))
    |(?P<name>`[^`]+`(?:\[\d+])?|[^\W\d][\w.]*(?:\s*\[\s*\d+\s*])?)
    |(?P<word>'[^']*'|"[^"]*")
    |(?P<sign><=|>=|==|!=|&&|\S))""",
    re.VERBOSE,
)
_SPELLINGS = str.maketrans({"≤": "<=", "≥": ">=", "\N{MINUS SIGN}": "-"})
_COMPARISONS = ("<=", ">=", "<", ">", "==", "=")
_JOINS = ("and", ";", "&", "&&")

_Sum = dict[int | None, Fraction]  # a factor for each input, and under None the constant


def halfspaces_of(text: str, intake: Intake, size: int) -> list[Halfspace]:
    """Read comparisons of sums, which may be chained, with `and` or `;` between them."""
    try:
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
        return list(_Reader(text.translate(_SPELLINGS), intake, size).conditions())
    except (InputError, ValueError) as error:
        raise InputError(f"in the condition {text[:80]!r}: {error}") from error


class _Reader:
    def __init__(self, text: str, intake: Intake, size: int) -> None:
        found = _TOKEN.finditer(text.rstrip().removesuffix(";").rstrip())
        tokens = [(str(each.lastgroup), each[str(each.lastgroup)]) for each in found]
        self._tokens = [("end", ""), *reversed(tokens)]
        self._intake, self._size = intake, size

    def conditions(self) -> Iterator[Halfspace]:
        yield from self._condition()
        while self._take(*_JOINS):
            yield from self._condition()
        if self._tokens[-1][0] != "end":
            raise self._expected("'and' or the end")

    def _condition(self) -> Iterator[Halfspace]:
        if [kind for kind, _ in self._tokens[-3:]] == ["word", "sign", "name"]:
            yield from self._is_word()
            return
        left = self._sum(0)
        if self._tokens[-1][1] not in _COMPARISONS:
            raise self._expected("one of <=, <, >=, > and ==")
        while sign := self._take(*_COMPARISONS):
            right = self._sum(0)
            yield from _compared(_added(left, right, -1), sign)
            left = right

    def _is_word(self) -> Iterator[Halfspace]:
        index = self._input(self._tokens.pop()[1])
        sign, word = self._tokens.pop()[1], self._tokens.pop()[1][1:-1]
        words = self._intake.features.get(index, Feature()).words[:-1]
        if sign not in ("=", "==") or word not in words:
            raise InputError("a word goes only in name == 'word', with one that the model lists")
        yield from _compared({index: Fraction(1), None: Fraction(-words.index(word))}, sign)

    def _sum(self, depth: int) -> _Sum:
        total = self._product(depth)
        while sign := self._take("+", "-"):
            total = _added(total, self._product(depth), 1 if sign == "+" else -1)
        return total

    def _product(self, depth: int) -> _Sum:
        total = self._factor(depth)
        while sign := self._take("*", "/"):
            other = self._factor(depth)
            if sign == "*" and _is_constant(total):
                total, other = other, total
            if not _is_constant(other):
                raise InputError("it is not linear: an input may be scaled by numbers only")
            number = other.get(None, Fraction(0))
            if sign == "/" and not number:
                raise InputError("it divides by zero")
            total = _added({}, total, number if sign == "*" else 1 / number)
        return total

    def _factor(self, depth: int) -> _Sum:
        if depth > MAX_DEPTH:
            raise InputError(f"it is nested deeper than the limit of {MAX_DEPTH}")
        if sign := self._take("+", "-"):
            return _added({}, self._factor(depth + 1), 1 if sign == "+" else -1)
        if self._take("("):
            inner = self._sum(depth + 1)
            if not self._take(")"):
                raise self._expected("')'")
            return inner
        if self._tokens[-1][0] not in ("number", "name"):
            raise self._expected("a number or a name (between backticks, if it has blanks)")
        kind, text = self._tokens.pop()
        if kind == "number":
            return {None: exact(text)}
        if self._intake.features.get(index := self._input(text), Feature()).words:
            raise InputError(f"{text} is a string, which can only be compared as {text} == 'word'")
        return {index: Fraction(1)}

    def _input(self, name: str) -> int:
        span = self._intake.find(name.replace("`", ""), self._size)
        if len(span) > 1:
            raise InputError(f"{name} has {len(span)} entries: name one, as in {name}[0]")
        return span.start

    def _take(self, *texts: str) -> str:
        return self._tokens.pop()[1] if self._tokens[-1][1] in texts else ""

    def _expected(self, what: str) -> InputError:
        text = self._tokens[-1][1]
        return InputError(f"expected {what}, but found {repr(text[:40]) if text else 'the end'}")


def _is_constant(total: _Sum) -> bool:
    return total.keys() <= {None}


def _added(total: _Sum, other: _Sum, factor: Fraction | int) -> _Sum:
    result = dict(total)
    for key, value in other.items():
        result[key] = result.get(key, 0) + factor * value
        if max(map(int.bit_length, result[key].as_integer_ratio())) > MAX_BITS:
            raise InputError(f"a number in it is past the limit of {MAX_BITS:,} bits")
    return result


def _compared(difference: _Sum, sign: str) -> Iterator[Halfspace]:
    terms = tuple((i, c) for i, c in difference.items() if i is not None and c)
    if not terms:
        raise InputError("it does not depend on any input")
    above = Halfspace(terms, -difference.get(None, Fraction(0)), sign in ("<", ">"))
    if "<" not in sign:
        yield above
    if ">" not in sign:
        yield above.opposite()
