"""Boolean formulas, in disjunctive normal form."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, pairwise, product
from typing import TypeAlias

from reludiff.formats.vnnlib.declarations import Declarations
from reludiff.formats.vnnlib.syntax import Expression, Form, SpecError
from reludiff.formats.vnnlib.terms import Conjunction, Inequality, Linear, linear

MAX_CASES = 50_000
MAX_INEQUALITIES = 1_000_000
MAX_BOX_ENTRIES = 1 << 24  # boxes times inputs

# A formula holds where all the inequalities of any one of its cases do.
Cases: TypeAlias = list[Conjunction]

_OPPOSITES = {">=": "<", ">": "<=", "<=": ">", "<": ">=", "==": "!=", "!=": "=="}
_SPELLINGS = {"=": "==", "distinct": "!="}
_TOO_LARGE = (
    "multiplied out, its and/or combinations pass the limit of "
    f"{MAX_CASES:,} cases or {MAX_INEQUALITIES:,} inequalities"
)


class Formula:
    """The conjunction of a spec's assertions.

    What holds in every case is kept apart in `common`, so that an image's bounds are not repeated
    for each alternative. At first only the inputs of a one-network spec count: whatever it says of
    outputs is taken as true, which projects each case onto its inputs. `whole` has the rest.
    """

    def __init__(self, declarations: Declarations, projects: bool = True) -> None:
        self.common: list[Inequality] = []
        self._unions: list[Cases] = []
        self._count, self._size = 1, 0
        self._declarations, self._projects = declarations, projects
        self._left_aside = 0  # how many comparisons have been taken as true
        self._complete: list[Cases] = []  # the parts of the conjunction that had none of them
        self._projected: list[tuple[Expression, Form]] = []  # and the others, as they were written

    def add(self, assertion: Form) -> None:
        self._require(assertion.arguments(1, 1)[0], assertion)

    def whole(self) -> Formula:
        """Return the formula with all that it says of outputs."""
        whole = Formula(self._declarations, projects=False)
        for cases in self._complete:
            whole._include(cases, None)
        for formula, parent in self._projected:
            whole._require(formula, parent)
        return whole

    def cases(self) -> Cases:
        """Multiply the unions out, unless their sizes show that the result would be too large."""
        entries = self._declarations.input_size()
        for union in self._unions:
            entries *= len({tuple(each for each in case if each.on_inputs) for case in union})
        if entries > MAX_BOX_ENTRIES:
            raise SpecError(
                f"its boxes have more than the limit of {MAX_BOX_ENTRIES:,} inputs in all"
            )
        on_outputs = sum(not each.on_inputs for each in self.common)  # every case repeats these
        if self._count > 1 and self._size + self._count * on_outputs > MAX_INEQUALITIES:
            raise SpecError(_TOO_LARGE)
        return _multiplied(self._unions)

    def _require(self, formula: Expression, parent: Form) -> None:
        if isinstance(formula, Form) and formula[:1] == ["and"]:
            for part in formula.arguments(1):
                self._require(part, formula)
            return
        before = self._left_aside
        cases = self._normal_form(formula, parent, negated=False)
        if self._left_aside == before:
            self._complete.append(cases)
        else:
            self._projected.append((formula, parent))
        self._include(cases, parent.line)

    def _include(self, cases: Cases, line: int | None) -> None:
        if len(cases) == 1:
            self.common += cases[0]
        else:
            self._count, self._size = _grown(self._count, self._size, cases, line)
            self._unions.append(cases)

    def _normal_form(self, formula: Expression, parent: Form, negated: bool) -> Cases:
        if isinstance(formula, str):
            if formula not in ("true", "false"):
                raise parent.error(f"expected a condition, but found {formula[:40]!r}")
            return _constant((formula == "true") != negated)
        formula = _prefixed(formula)
        operator = _SPELLINGS.get(formula.head, formula.head)
        if operator in _OPPOSITES:
            return self._comparison(formula, operator, negated)
        if operator == "not":
            return self._normal_form(formula.arguments(1, 1)[0], formula, not negated)
        if operator == "=>":
            flips = zip(formula.arguments(2, 2), (not negated, negated), strict=True)
        elif operator in ("and", "or"):
            flips = zip(formula.arguments(1), [negated] * (len(formula) - 1), strict=True)
        else:
            raise formula.error(f"the operator {operator[:40]!r} is not supported in a condition")
        combine = _all_of if (operator == "and") != negated else _any_of
        return combine((self._normal_form(part, formula, flip) for part, flip in flips), formula)

    def _comparison(self, form: Form, operator: str, negated: bool) -> Cases:
        """Compare each side with the next, as in `(<= 0 X_0 1)`."""
        arguments = form.arguments(2, 2 if operator == "!=" else None)
        sides = [linear(argument, form, self._declarations) for argument in arguments]
        operator = _OPPOSITES[operator] if negated else operator
        links = [self._link(left, operator, right, form) for left, right in pairwise(sides)]
        return links[0] if len(links) == 1 else (_any_of if negated else _all_of)(links, form)

    def _link(self, left: Linear, operator: str, right: Linear, form: Form) -> Cases:
        if operator == "==":
            return _all_of((self._link(left, half, right, form) for half in (">=", "<=")), form)
        if operator == "!=":
            return _any_of((self._link(left, half, right, form) for half in (">", "<")), form)
        larger, smaller = (left, right) if operator[0] == ">" else (right, left)
        inequality = Inequality.between(larger, smaller, strict="=" not in operator)
        if not inequality.terms:
            threshold = inequality.threshold
            return _constant(threshold < 0 if inequality.strict else threshold <= 0)
        if self._projects and len(self._declarations.networks) < 2 and not inequality.on_inputs:
            self._left_aside += 1
            return _constant(True)
        return [(inequality,)]


def _prefixed(form: Form) -> Form:
    """Published specs also write `(Y[0] < V[0])`, which can mean only one thing."""
    if len(form) != 3 or not isinstance(form[1], str) or form[1] not in (*_OPPOSITES, "="):
        return form
    turned = Form(form.line)
    turned += form[1], form[0], form[2]
    return turned


def _constant(truth: bool) -> Cases:
    return [()] if truth else []


def _any_of(parts: Iterable[Cases], form: Form) -> Cases:
    cases: Cases = []
    size = 0
    for part in parts:
        cases += part
        size += _size(part)
        _check_size(len(cases), size, form.line)
    return _constant(True) if () in cases else cases


def _all_of(parts: Iterable[Cases], form: Form) -> Cases:
    """Multiply out. The size is checked first, from each part's number and length of cases."""
    factors: list[Cases] = []
    count, size = 1, 0
    for part in parts:
        factors.append(part)
        count, size = _grown(count, size, part, form.line)
    return _multiplied(factors)


def _grown(count: int, size: int, factor: Cases, line: int | None) -> tuple[int, int]:
    """Return a product's numbers of cases and of inequalities with one more factor."""
    count, size = count * len(factor), size * len(factor) + count * _size(factor)
    _check_size(count, size, line)
    return count, size


def _multiplied(factors: list[Cases]) -> Cases:
    return [tuple(chain.from_iterable(choice)) for choice in product(*factors)]


def _size(cases: Cases) -> int:
    return sum(map(len, cases))


def _check_size(cases: int, inequalities: int, line: int | None) -> None:
    if cases > MAX_CASES or inequalities > MAX_INEQUALITIES:
        raise SpecError(_TOO_LARGE, line)
