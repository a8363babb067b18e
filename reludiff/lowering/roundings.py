"""What a rounding adds to a sum: at most half a step, and less where the region pins it down.

If a quantiser gives one result for all that a sum can be there, the error is that less the sum.
On a grid, the inputs take few values, and the errors of their rounding can be listed. Either way
the error lies in a known range, which is a shift of the sum and a smaller noise.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.claim.region import Region, add_down, add_up
from reludiff.lowering import float32
from reludiff.lowering.form import Binades, PlainStage
from reludiff.lowering.intervals import Enclosure, affine_sums, noise_bound, widened
from reludiff.lowering.noise import SLACK, bias_magnitude, disturbed, error, padded, shifted
from reludiff.network import Clip, MaxPool, Network, Quantize, Relu, Round, Stage, Term
from reludiff.network.stages import selection
from reludiff.support.arrays import Floats, Indices

# A runtime finds the step in float32, by a division or by a reciprocal. A fused integer kernel
# skips the rounding of its dequantised operands, rounds a product of scales, and may add up zero
# points apart from the data. The first errors grow with the terms, the last with the integer range.
_REQUANTISING_OF_TERMS = 8 * float32.UNIT
_REQUANTISING_OF_RANGE = 32 * float32.UNIT

_MOST_STEPS = 2.0**26  # so that whole steps times a float32 scale are exact


class Pin(NamedTuple):
    """What holds of one quantiser on a region, before its clip.

    Attributes:
        errors: The range of each result less its sum: the whole limit, unless `is_pinned`.
        results: The range of each result.
    """

    is_pinned: Indices
    errors: Enclosure
    results: Enclosure


def rounded(sums: PlainStage, rounding: Round, in_float32: bool) -> PlainStage:
    """Add any error up to the limit, and so also none: a runtime may skip such a rounding."""
    unit = rounding.unit_roundoff
    subnormals = rounding.smallest_normal * (1.0 if in_float32 else unit)  # flushed, or rounded
    noise = error(sums.bias, of_sum=unit, absolute=subnormals, sum_limit=rounding.largest)
    return disturbed(sums, noise._replace(binades=Binades(unit, 1)))


def quantised(
    sums: PlainStage, grid: Quantize, in_float32: bool, pin: Pin | None, has_relu: bool
) -> PlainStage:
    """Add a quantiser's error to the sums. Its clip is still to come.

    With `has_relu`, a ReLU that the network has before the quantiser comes after it here. Where it
    cuts, the pin covers a sum of 0, whose error is 0, so the ReLU still gives 0.
    """
    of_terms = _REQUANTISING_OF_TERMS * in_float32
    noise = error(sums.bias, of_terms=of_terms, absolute=padded(_limit(grid, in_float32)))
    if pin is None:
        return _on_steps(disturbed(sums, noise), grid)
    least, most = np.clip(pin.results, grid.lowest * grid.scale, grid.highest * grid.scale)
    if np.array_equal(least, most):
        terms = tuple(Term(k, linear.with_weights(0 * linear.weights)) for k, linear in sums.terms)
        return PlainStage(terms, least, "linear", None)
    if pin.is_pinned.any():
        middle = pin.errors.lower / 2 + pin.errors.upper / 2
        reach = padded(np.maximum(pin.errors.upper - middle, middle - pin.errors.lower))
        sums = shifted(sums, middle)
        noise = error(sums.bias, absolute=reach)
    least = np.where((pin.results.lower <= 0) & has_relu, -np.inf, pin.results.lower)
    sums = disturbed(sums, noise)._replace(known=np.stack([least, pin.results.upper], axis=1))
    return sums if has_relu else _on_steps(sums, grid)


def _on_steps(sums: PlainStage, grid: Quantize) -> PlainStage:
    """State that the noisy sums are whole steps, if they share one whose multiples are exact."""
    if np.ptp(grid.scale) or not float32.is_float32(grid.scale):
        return sums
    assert sums.noise
    return sums._replace(noise=sums.noise._replace(step=float(grid.scale.flat[0])))


def _limit(grid: Quantize, in_float32: bool) -> Floats:
    room = _REQUANTISING_OF_RANGE * (grid.highest - grid.lowest + 1) if in_float32 else 0.0
    return np.asarray((0.5 + room) * grid.scale)


def pins_on(network: Network, region: Region, in_float32: bool) -> dict[Stage, Pin]:
    """Follow intervals through the network, for as long as they pin quantisers down.

    A float32 execution is followed only as far as it computes nothing: to the inputs' quantiser.
    """
    if not any(isinstance(stage.activation, Quantize) for stage in network.stages):
        return {}
    pins, values = {}, [Enclosure(region.lower, region.upper)]
    listed = {0: region.values_taken()}
    with np.errstate(all="ignore"):
        for k, stage in enumerate(network.stages, 1):
            activation, chosen = stage.activation, _copied(stage)
            if not isinstance(activation, Relu | Clip | MaxPool | Quantize | None):
                break
            if in_float32 and (chosen is None or not isinstance(activation, Quantize | None)):
                break
            if chosen is None:
                sums, rows = _sums(stage, values), None
            else:
                source = stage.terms[0].source
                sums, rows = values[source].at(chosen), listed.get(source)
                rows = None if rows is None else rows[:, chosen]
            if not np.isfinite(sums).all():
                break
            if isinstance(activation, Quantize):
                if (pin := _pin(activation, sums, rows, in_float32)) is None:
                    break
                pins[stage] = pin
                if in_float32 or not pin.is_pinned.any():
                    break
                sums = pin.results  # which round to themselves
            listed[k] = None if activation else rows
            values.append(Enclosure(*activation(np.stack(sums))) if activation else sums)
    return pins


def _pin(grid: Quantize, sums: Enclosure, rows: Floats | None, in_float32: bool) -> Pin | None:
    """`rows` lists all that each sum can be. Returns None if whole steps may not be exact.

    Rounding is monotone, so a result lies between those of the sum's ends, each moved out by what
    may be lost before the exact rounding. Where the two agree, the error is that less the sum.
    """
    size = np.maximum(-sums.lower, sums.upper)
    steps = np.maximum(size / grid.scale, np.maximum(-grid.lowest, grid.highest))
    if not (float32.is_float32(grid.scale) and steps.max() < _MOST_STEPS):
        return None
    # Before the exact rounding: the division here or, with the input's rounding, a runtime's.
    limit, doubt = _limit(grid, in_float32), SLACK * size
    room = 2 * float32.UNIT * size + float32.TINY if in_float32 else 0.0  # the input's rounding
    if in_float32:
        doubt = 2 * _REQUANTISING_OF_TERMS * size + (limit - grid.scale / 2) + float32.TINY
        limit = limit + _REQUANTISING_OF_TERMS * (size + 2 * room)
    rounding = Quantize(grid.scale, -np.inf, np.inf)
    lower, upper = sums if rows is None else (rows, rows)
    least, most = rounding(add_down(lower, -doubt)), rounding(add_up(upper, doubt))
    below = np.atleast_2d(add_down(add_down(least, -upper), -room)).min(axis=0)
    above = np.atleast_2d(add_up(add_up(most, -lower), room)).max(axis=0)
    is_pinned = np.asarray(np.atleast_2d(least == most).all(axis=0))
    errors = np.where(is_pinned, below, -padded(limit)), np.where(is_pinned, above, padded(limit))
    results = np.atleast_2d(least).min(axis=0), np.atleast_2d(most).max(axis=0)
    return Pin(is_pinned, Enclosure(*errors), Enclosure(*results))


def _copied(stage: Stage) -> Indices | None:
    chosen = selection(stage.terms)
    adds_nothing = not (bias_magnitude(stage).any() or stage.tolerance or stage.roundings)
    return chosen if chosen is not None and adds_nothing and chosen.min() >= 0 else None


def _sums(stage: Stage, values: list[Enclosure]) -> Enclosure:
    folding = error(bias_magnitude(stage), of_terms=stage.tolerance)
    plain = PlainStage(stage.terms, stage.bias, "linear", folding)
    lower, upper = affine_sums(plain, values)
    sizes = {k: np.maximum(-values[k].lower, values[k].upper) for k, _ in stage.terms}
    reach = noise_bound(plain, sizes, np.maximum(-lower, upper))
    return widened(lower - reach, upper + reach, SLACK)
