"""Products, written with squares.

Measure each factor from a centre and in a unit of its own: p = (u - u0) / U, q = (v - v0) / V. Then

    u v = U V ((p + q)^2 - (p - q)^2) / 4 + v0 u + u0 v - u0 v0

for any such frames. They decide only how tight the bounds are, and `balance` chooses them. A unit
is a power of two and a centre a short multiple of it, so that every constant here is exact.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.lowering.builder import Builder
from reludiff.lowering.form import PlainStage
from reludiff.network import Stencil, Term
from reludiff.support.arrays import Floats, Indices

_MOST_EXPONENT = 40  # of a unit, either way
_MOST_STEPS = 2.0**22  # of a centre, in quarter units

# Where rounding steps up. Round numbers are far from it, so machines whose last bits differ agree.
_THRESHOLD = 0.5137


class Factor(NamedTuple):
    """Which neurons of which value are one side of each product."""

    value: int
    neurons: Indices


class Frames(NamedTuple):
    """Where the factors of n products lie, and how far they vary: two arrays of (2, n)."""

    centres: Floats
    spreads: Floats


def product(builder: Builder, u: Factor, v: Factor) -> int:
    """Add the squares and the products, in frames that change nothing, and return the latter."""
    count = len(u.neurons)
    sizes = builder.size(u.value), builder.size(v.value)
    frames = Frames(np.zeros((2, count)), np.ones((2, count)))
    for stage in _stages((u, v), sizes, len(builder.stages) + 1, frames):
        value = builder.add(stage)
    return value


def factors_of(squares: PlainStage) -> tuple[Factor, Factor]:
    """Return what a stage that `starts_product` multiplies."""
    u, v = (
        Factor(source, linear.taps[: linear.output_size // 2, 0])
        for source, linear in squares.terms
        if isinstance(linear, Stencil)
    )
    return u, v


def reframed(
    squares: PlainStage, products: PlainStage, frames: Frames
) -> tuple[PlainStage, PlainStage]:
    """Return the two stages in other frames. The products stay, and so does their noise."""
    first, second = (linear.input_size for _, linear in squares.terms)
    squares, new = _stages(factors_of(squares), (first, second), products.terms[0].source, frames)
    if noise := products.noise:
        assert not noise.of_terms, "the terms are about to change"
        noise = noise._replace(bias_magnitude=np.maximum(noise.bias_magnitude, np.abs(new.bias)))
    return squares, products._replace(terms=new.terms, bias=new.bias, noise=noise)


def _stages(
    factors: tuple[Factor, Factor], sizes: tuple[int, int], value_of_squares: int, frames: Frames
) -> tuple[PlainStage, PlainStage]:
    """The squares of all p + q and then of all p - q; and the products."""
    exponents = np.clip(_whole(np.log2(frames.spreads)), -_MOST_EXPONENT, _MOST_EXPONENT)
    units = np.ldexp(1.0, exponents.astype(int))
    offsets = np.clip(_whole(4 * frames.centres / units), -_MOST_STEPS, _MOST_STEPS) / 4
    centres = offsets * units

    def reading(side: int, *weights: Floats) -> Term:
        value, neurons = factors[side]
        chosen = np.tile(neurons, len(weights))
        return Term(value, Stencil.selection(chosen, sizes[side], np.concatenate(weights)))

    terms = reading(0, 1 / units[0], 1 / units[0]), reading(1, 1 / units[1], -1 / units[1])
    bias = np.concatenate([-offsets[0] - offsets[1], offsets[1] - offsets[0]])
    squares = PlainStage(terms, bias, "square", None, starts_product=True)

    rows = np.arange(units.shape[1])
    weights = np.outer(units[0] * units[1], [0.25, -0.25])
    apart = Stencil(weights, np.stack([rows, rows + len(rows)], axis=1), rows, rows, len(bias))
    parts = Term(value_of_squares, apart), reading(0, centres[1]), reading(1, centres[0])
    return squares, PlainStage(parts, -centres[0] * centres[1], "linear", None)


def _whole(values: Floats) -> Floats:
    return np.floor(np.nan_to_num(values) + (1 - _THRESHOLD))
