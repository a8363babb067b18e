"""Affine sums that are still open, and the folding of constants into them.

Folding must not change what is proved. Three arguments cover it.

Real arithmetic. `inexact` counts the float64 roundings on the way to any one weight, or to any one
summand of the bias. After k of them the relative error is below k * 2**-52, which becomes the
stage's tolerance; `magnitude` adds up the summands' absolute values. A fold is declined unless the
weights stay in float32's normal range, so they neither underflow nor overflow in float64. A bias
that underflows loses under 2**-1000, far less than tolerance * _MAGNITUDE_FLOOR.

Rounding in float32. However a runtime orders or fuses the folded nodes, it computes each product
and each constant times one factor (1 + e) per operation on its way to the result. A dot product
with one bias accounts for the products and their additions. `roundings` counts every other one.

Range in float32. `span` bounds how far any run of the folded factors is from 1, and so how far an
intermediate result can be from the stage's own scale. It stays within MAX_SPAN. Wherever
`roundings` is not zero, lowering allows for underflow and overflow over a range wider than that.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from reludiff.network import Activation, Dense, LinearMap, Stage, Stencil, Term
from reludiff.support.arrays import Floats, Indices

MAX_SPAN = 2.0**32
_MAGNITUDE_FLOOR = 2.0**-900
_SMALLEST_WEIGHT = 2.0**-126
_LARGEST = 2.0**127


class Use(NamedTuple):
    """Input `slot` of the graph's node number `node`, or its attribute, as weights or a bias."""

    role: Literal["weights", "bias"]
    node: int
    slot: int | str
    axis: int | None = None  # of the output channels
    shape: tuple[int, ...] = ()  # of an attribute, which is stored flat


class Factors(NamedTuple):
    """One factor per sum, and how many roundings it took to compute them."""

    values: Floats
    inexact: int = 0  # here, in float64
    roundings: int = 0  # in a float32 runtime


@dataclass(frozen=True, eq=False)
class Affine:
    """A stage that has no activation yet. The module's docstring explains the counts."""

    terms: tuple[Term, ...]
    bias: Floats
    name: str
    uses: tuple[Use, ...] = ()
    magnitude: Floats | None = None  # None stands for abs(bias)
    inexact: int = 0
    roundings: int = 0
    span: float = 1.0
    harmless: int = 0  # of the `inexact` roundings, those that are known to have lost nothing

    @property
    def is_layer(self) -> bool:
        return any(use.role == "weights" for use in self.uses)

    @property
    def folds_exactly(self) -> bool:
        return self.harmless == self.inexact

    def plus(self, other: Affine) -> Affine:
        """Return the sum of both. A second bias is the one addition that a dot product lacks."""
        mine, theirs = self._magnitude(), other._magnitude()
        both = bool(mine.any() and theirs.any())
        biased = self if mine.any() else other
        is_exact = self.folds_exactly and other.folds_exactly
        is_exact = is_exact and (not both or _adds_exactly(self.bias, other.bias))
        inexact = max(self.inexact, other.inexact) + both
        return Affine(
            self.terms + other.terms,
            self.bias + other.bias if both else biased.bias,
            other.name if other.is_layer and not self.is_layer else self.name,
            self.uses + other.uses,
            mine + theirs if both else biased.magnitude,
            inexact,
            self.roundings + other.roundings + both,
            max(self.span, other.span),
            inexact if is_exact else 0,
        )

    def negated(self) -> Affine:
        """Return minus the sums, which is exact in every arithmetic."""
        terms = tuple(Term(k, linear.with_weights(-linear.weights)) for k, linear in self.terms)
        return replace(self, terms=terms, bias=-self.bias)

    def scaled(self, factors: Factors) -> Affine | None:
        """Return the sums times the factors, or None if they have to be a stage of their own."""
        sizes = np.abs(factors.values)
        span = self.span * max(sizes.max(), 1.0) / min(sizes.min(), 1.0)
        if not span <= MAX_SPAN or not self._magnitude().max() * span < _LARGEST:
            return None
        terms = []
        for source, linear in self.terms:
            scaled = _scaled_rows(linear, factors.values)
            if scaled is None or not (_is_ordinary(linear) and _is_ordinary(scaled)):
                return None
            terms.append(Term(source, scaled))
        is_exact = not factors.inexact and (np.frexp(sizes)[0] == 0.5).all()
        return replace(
            self,
            harmless=self.harmless + int(is_exact and not self.bias.any()),
            terms=tuple(terms),
            bias=self.bias * factors.values,
            magnitude=self._magnitude() * sizes,
            inexact=self.inexact + factors.inexact + 1,
            roundings=self.roundings + factors.roundings + 1,
            span=float(span),
        )

    def reordered(self, order: Indices) -> Affine:
        """Return the sums `order[0]`, `order[1]`, and so on."""
        terms = tuple(Term(source, _rows(linear, order)) for source, linear in self.terms)
        magnitude = None if self.magnitude is None else self.magnitude[order]
        return replace(self, terms=terms, bias=self.bias[order], magnitude=magnitude)

    def stage(self, activation: Activation | None) -> Stage:
        """Close the sums with an activation."""
        tolerance = self.inexact * 2.0**-52
        magnitude = None
        if self.inexact:  # the magnitude was rounded as often as the bias, and twice more here
            magnitude = (self._magnitude() + _MAGNITUDE_FLOOR) * (1 + 4 * tolerance)
        return Stage(
            self.terms,
            self.bias,
            activation,
            self.name,
            self.is_layer,
            tolerance,
            magnitude,
            self.roundings + (self.span > 1),  # a folded weight of 1 still stands for a product
            self.inexact > 0 and self.folds_exactly,
        )

    def _magnitude(self) -> Floats:
        return np.abs(self.bias) if self.magnitude is None else self.magnitude


def _adds_exactly(a: Floats, b: Floats) -> bool:
    """A rounded sum less its larger operand is exact, and so shows whatever was lost."""
    total = a + b
    return bool(((total - a == b) & (total - b == a)).all())


def _is_ordinary(linear: LinearMap) -> bool:
    sizes = np.abs(linear.weights[linear.weights != 0])
    return bool(np.all((sizes >= _SMALLEST_WEIGHT) & (sizes < _LARGEST)))


def _scaled_rows(linear: LinearMap, factors: Floats) -> LinearMap | None:
    """Scale each output, unless outputs that share a kernel would stop sharing it."""
    if isinstance(linear, Dense):
        return Dense(linear.weights * factors[:, None])
    of_kernel = np.ones(len(linear.weights))
    of_kernel[linear.kernel_of] = factors
    if np.array_equal(of_kernel[linear.kernel_of], factors):
        return linear.with_weights(linear.weights * of_kernel[:, None])
    if linear.fan_in > 1:
        return None
    weights = linear.weights[linear.kernel_of] * factors[:, None]
    return Stencil(weights, linear.taps, np.arange(len(weights)), linear.taps_of, linear.input_size)


def _rows(linear: LinearMap, order: Indices) -> LinearMap:
    if isinstance(linear, Dense):
        return Dense(linear.weights[order])
    kernel_of, taps_of = linear.kernel_of[order], linear.taps_of[order]
    return Stencil(linear.weights, linear.taps, kernel_of, taps_of, linear.input_size)
