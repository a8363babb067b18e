"""The plain form that bounds are computed on: sums, curves, and rounding as bounded noise."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from reludiff.network import Term
from reludiff.support.arrays import Floats

Kind: TypeAlias = str
"""Either "linear", or the `kind` of a curve."""


class Binades(NamedTuple):
    """Of a noise's `of_sum`, `roundings * unit` stands for so many roundings to one format.

    Each rounds a value within `shift` of s, but for the errors before it. The noise's own bound,
    less unit * abs(s), holds those, which gives a bound M on the value's size. With p the power of
    two at or below M, that rounding errs by at most unit * p / 2 below p, and from p on by at most
    unit * p and M - p. That may take the place of its unit * abs(s). Subnormals are in the noise's
    `absolute`.
    """

    unit: float = 0.0
    roundings: int = 0
    shift: float = 0.0


class Noise(NamedTuple):
    """A bound on the error e that is added to a stage's exact affine sum s.

    With m = the sum of abs(weight) * abs(input) over the stage's terms, plus `bias_magnitude`:

        abs(e) <= of_terms * m + of_sum * abs(s) + absolute

    Where m >= terms_limit or abs(s) >= sum_limit the stage may overflow, and nothing is known.
    The two arrays have one entry per neuron, and `bias_magnitude` is at least abs(bias), so that
    abs(s) <= m. A `step` is a float32 of which s + e is a whole multiple in every execution.
    """

    of_terms: float
    of_sum: float
    absolute: Floats
    bias_magnitude: Floats
    terms_limit: float = float("inf")
    sum_limit: float = float("inf")
    binades: Binades = Binades()
    step: float = 0.0


class PlainStage(NamedTuple):
    """kind(sum of the terms + bias + noise), element by element.

    Attributes:
        known: For each neuron, the least and the most that its noisy sum is in any execution of the
            original network. Other choices of the noise may leave that range.
        starts_product: This stage and the next are those of `products.product`.
    """

    terms: tuple[Term, ...]
    bias: Floats
    kind: Kind
    noise: Noise | None
    known: Floats | None = None
    starts_product: bool = False


class PlainNetwork(NamedTuple):
    """For each input, some choice of the noises gives exactly what the original network gives."""

    input_size: int
    stages: tuple[PlainStage, ...]
