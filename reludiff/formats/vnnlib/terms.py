"""Linear terms with exact coefficients, and inequalities between them."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple, TypeAlias

from reludiff.formats.vnnlib.declarations import Declarations, Variable
from reludiff.formats.vnnlib.syntax import Expression, Form
from reludiff.support.arrays import exact

# Products and sums of fractions can grow without end. Any float64 needs at most 1,075 bits.
MAX_BITS = 8192

# The coefficient of each variable, with the constant under None.
Linear: TypeAlias = dict[Variable | None, Fraction]

_ZERO, _ONE = Fraction(0), Fraction(1)


class Inequality(NamedTuple):
    """sum(c * v for v, c in terms) >= threshold, or > if strict. No coefficient is zero."""

    terms: tuple[tuple[Variable, Fraction], ...]
    threshold: Fraction
    strict: bool

    @classmethod
    def between(cls, larger: Linear, smaller: Linear, strict: bool) -> Inequality:
        difference = dict(larger)
        for key, value in smaller.items():
            difference[key] = difference[key] - value if key in difference else -value
        terms = sorted((key, value) for key, value in difference.items() if key and value)
        return cls(tuple(terms), -difference.get(None, _ZERO), strict)

    @property
    def on_inputs(self) -> bool:
        return all(variable.role == "input" for variable, _ in self.terms)


Conjunction: TypeAlias = tuple[Inequality, ...]


def linear(expression: Expression, parent: Form, declarations: Declarations) -> Linear:
    """Evaluate an arithmetic expression that stands in `parent`."""
    if isinstance(expression, str):
        if expression[0] not in "0123456789+-.":
            return {declarations.variable(expression, parent): _ONE}
        try:
            return {None: exact(expression)}
        except ValueError as error:
            raise parent.error(str(error)) from error
    operator = expression.head
    if operator not in ("+", "-", "*", "/"):
        raise expression.error(f"the arithmetic operator {operator[:40]!r} is not supported")
    arguments = expression.arguments(2 if operator == "/" else 1)
    result, *others = [linear(argument, expression, declarations) for argument in arguments]
    if operator == "-" and not others:
        return _scaled(result, -_ONE, expression)
    for other in others:
        if operator in "+-":
            _add(result, other, 1 if operator == "+" else -1, expression)
        else:
            result = _product(result, other, expression)
    return result


def _add(total: Linear, other: Linear, sign: int, form: Form) -> None:
    for key, value in other.items():
        total[key] = _within_limit(total.get(key, _ZERO) + sign * value, form)


def _product(left: Linear, right: Linear, form: Form) -> Linear:
    if form.head == "*" and _is_constant(left):
        left, right = right, left
    if not _is_constant(right):
        raise form.error("nonlinear terms are not supported: one factor must be a number")
    factor = right.get(None, _ZERO)
    if form.head == "/" and not factor:
        raise form.error("this divides by zero")
    return _scaled(left, factor if form.head == "*" else 1 / factor, form)


def _is_constant(term: Linear) -> bool:
    return not any(key and value for key, value in term.items())


def _scaled(term: Linear, factor: Fraction, form: Form) -> Linear:
    return {key: _within_limit(factor * value, form) for key, value in term.items()}


def _within_limit(value: Fraction, form: Form) -> Fraction:
    if max(value.numerator.bit_length(), value.denominator.bit_length()) > MAX_BITS:
        raise form.error(f"a number here grows past the limit of {MAX_BITS} bits")
    return value
