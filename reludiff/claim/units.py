"""Raw units and network units: applying the normalisation that a `.nnet` header states."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from reludiff.network import Clip, Header, Network, Stage, Stencil, Term
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from reludiff.claim.region import Region

# A float64 quotient q that does not underflow is within 2^-53 * abs(q) of the true one.
_QUOTIENT_TOLERANCE = 2.0**-52


def in_raw_units(network: Network, region: Region | None = None) -> Network:
    """Return the network that clips and normalises raw inputs, and gives raw outputs.

    The added stages do not count as layers, and the result has no header left to apply. A network
    without a header is returned as it is.

    Args:
        region: The raw inputs that the result will get. If they are all within the header's limits
            the clip changes nothing and is left out, so that the layers still pair with those of a
            copy that has the normalisation folded in.
    """
    header = network.header
    if header is None:
        return network
    stages = _input_stages(header, region, network.name)
    shift = len(stages)
    for stage in network.stages:
        terms = tuple(Term(source + shift, linear) for source, linear in stage.terms)
        stages.append(replace(stage, terms=terms))
    if (header.output_mean, header.output_range) != (0, 1):
        size = network.output_size
        scaling = Term(len(stages), Stencil.identity(size, header.output_range))
        means = np.full(size, header.output_mean)
        stages.append(Stage((scaling,), means, name="raw outputs", is_layer=False, roundings=1))
    return replace(network, stages=tuple(stages), header=None, model=None)


def to_network_units(network: Network, raw: ArrayLike) -> Floats:
    """Clip and normalise raw inputs, in float64."""
    values, header = np.asarray(raw, np.float64), network.header
    if header is None:
        return values
    return (np.clip(values, header.minima, header.maxima) - header.means) / header.ranges


def to_raw_units(network: Network, inputs: ArrayLike) -> Floats:
    """Undo the normalisation of inputs, in float64."""
    values, header = np.asarray(inputs, np.float64), network.header
    return values if header is None else values * header.ranges + header.means


def headers_differ(a: Network, b: Network) -> bool:
    """Whether the networks state different normalisations. Stating none differs from any."""
    if a.header is None or b.header is None:
        return a.header is not b.header
    pairs = zip(a.header, b.header, strict=True)
    return not all(np.array_equal(np.asarray(x), np.asarray(y)) for x, y in pairs)


def _input_stages(header: Header, region: Region | None, name: str) -> list[Stage]:
    size = len(header.means)
    stages: list[Stage] = []
    lower, upper = (region.lower, region.upper) if region else (-np.inf, np.inf)
    if (lower < header.minima).any() or (upper > header.maxima).any():
        copy, clip = Term(0, Stencil.identity(size)), Clip(header.minima, header.maxima)
        stages.append(Stage((copy,), np.zeros(size), clip, "clip raw inputs", is_layer=False))
    if header.means.any() or (header.ranges != 1).any():
        stages.append(_normalising_stage(header, len(stages), name))
    return stages


def _normalising_stage(header: Header, source: int, name: str) -> Stage:
    """x * (1 / range) - mean / range. Each constant is one rounded quotient."""
    try:
        with np.errstate(all="raise"):
            factors, bias = 1 / header.ranges, -header.means / header.ranges
    except FloatingPointError as error:
        raise InputError(f"{name}: its header's means and ranges are beyond float64") from error
    only_powers_of_two = (np.abs(np.frexp(header.ranges)[0]) == 0.5).all()
    return Stage(
        (Term(source, Stencil.identity(len(factors), factors)),),
        bias,
        name="normalise inputs",
        is_layer=False,
        tolerance=0.0 if only_powers_of_two else _QUOTIENT_TOLERANCE,
        # A float32 runtime rounds the mean and the range as well.
        roundings=2,
    )
