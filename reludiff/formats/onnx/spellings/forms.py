"""Exact formulas in one tensor, which are equal however a graph orders its sums and products."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias


class UnfitError(Exception):
    """A formula is no part of any that is looked for."""


class Atom(NamedTuple):
    """A function of a form, or with no argument a tensor. `detail` is its axes or the like."""

    name: str
    argument: Form | None = None
    detail: Hashable = None

    def outline(self) -> str:
        return f"{self.name}[{self.detail}]({self.argument.outline() if self.argument else ''})"


Monomial: TypeAlias = tuple[Atom, ...]
Operand: TypeAlias = "Form | Fraction | int"


@dataclass(frozen=True)
class Form:
    """A polynomial in atoms.

    Like terms are never collected: `UnfitError` is raised instead. So nothing that a graph computes
    has cancelled out of its form, and its rounding errors are shares of the terms that are left.
    """

    terms: tuple[tuple[Monomial, Fraction], ...]

    @classmethod
    def of(cls, terms: Iterable[tuple[Iterable[Atom], Fraction]]) -> Form:
        monomials = [(tuple(sorted(atoms, key=Atom.outline)), c) for atoms, c in terms if c]
        if len({_outline(atoms) for atoms, _ in monomials}) < len(monomials):
            raise UnfitError
        return cls(tuple(sorted(monomials, key=lambda term: _outline(term[0]))))

    def __add__(self, other: Operand) -> Form:
        return Form.of(self.terms + as_form(other).terms)

    def __sub__(self, other: Operand) -> Form:
        return self + as_form(other) * -1

    def __mul__(self, other: Operand) -> Form:
        return Form.of((a + b, c * d) for a, c in self.terms for b, d in as_form(other).terms)

    def number(self) -> Fraction:
        """Return the value of a form that has no atom."""
        if any(atoms for atoms, _ in self.terms):
            raise UnfitError
        return sum((c for _, c in self.terms), Fraction())

    def atoms(self, name: str) -> set[Atom]:
        """Return the atoms of this name, at any depth."""
        own = {atom for atoms, _ in self.terms for atom in atoms}
        inner = (atom.argument.atoms(name) for atom in own if atom.argument)
        return {atom for atom in own if atom.name == name}.union(*inner)

    def outline(self) -> str:
        """Describe all of the form but its coefficients."""
        return "+".join(_outline(atoms) for atoms, _ in self.terms)

    def coefficients(self) -> list[Fraction]:
        return [c for _, c in self.terms]

    def inner_coefficients(self) -> list[Fraction]:
        """Return those of all its atoms' arguments, in the order of the outline."""
        arguments = [atom.argument for atoms, _ in self.terms for atom in atoms if atom.argument]
        return [c for each in arguments for c in each.coefficients() + each.inner_coefficients()]


def as_form(value: Operand) -> Form:
    return value if isinstance(value, Form) else Form.of([((), Fraction(value))])


def call(name: str, argument: Form | None = None, detail: Hashable = None) -> Form:
    """Return the form of one atom."""
    return Form.of([([Atom(name, argument, detail)], Fraction(1))])


def _outline(atoms: Monomial) -> str:
    return "*".join(atom.outline() for atom in atoms)


X = call("x")
