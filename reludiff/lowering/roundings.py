"""What a rounding adds to a sum: at most half a step, and less where the region pins it down.

If all that a sum can be on the region rounds to one result, the error is that result less the sum.
On a grid, the inputs take few values, and the errors of their rounding can be listed. Either way
the error lies in a known range, which is a shift of the sum and a smaller noise.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.claim.region import Region, add_down, add_up
from reludiff.lowering import float32
from reludiff.lowering.form import Binades, Noise, PlainStage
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
    """What holds of one rounding on a region. A quantiser's results are those before its clip.

    Attributes:
        errors: The range of each result less its sum, where `is_pinned`.
        results: The range of each result.
    """

    is_pinned: Indices
    errors: Enclosure
    results: Enclosure


def rounded(
    sums: PlainStage, rounding: Round | Quantize, in_float32: bool, pin: Pin | None, has_relu: bool
) -> PlainStage:
    """Add a rounding's error to the sums. A quantiser's clip is still to come.

    With `has_relu`, a ReLU that the network has before the rounding comes after it here. Where it
    cuts, the pin covers a sum of 0, whose error is 0, so the ReLU still gives 0.
    """
    if pin is None:
        return _on_steps(disturbed(sums, _anywhere(rounding, sums.bias, in_float32)), rounding)
    least, most = pin.results
    if isinstance(rounding, Quantize):
        ends = rounding.lowest * rounding.scale, rounding.highest * rounding.scale
        least, most = np.clip(pin.results, *ends)
    if np.array_equal(least, most):
        terms = tuple(Term(k, linear.with_weights(0 * linear.weights)) for k, linear in sums.terms)
        return PlainStage(terms, least, "linear", None)
    middle = np.where(pin.is_pinned, pin.errors.lower / 2 + pin.errors.upper / 2, 0.0)
    reach = padded(np.maximum(pin.errors.upper - middle, middle - pin.errors.lower))
    sums = shifted(sums, middle)
    if isinstance(rounding, Round):
        # With its limit the noise keeps its own stage before a pool, whatever the region.
        return disturbed(sums, error(sums.bias, absolute=reach, sum_limit=2 * rounding.largest))
    anywhere = _anywhere(rounding, sums.bias, in_float32)
    sums = disturbed(sums, error(sums.bias, absolute=reach) if pin.is_pinned.any() else anywhere)
    least = np.where((pin.results.lower <= 0) & has_relu, -np.inf, pin.results.lower)
    sums = sums._replace(known=np.stack([least, pin.results.upper], axis=1))
    return sums if has_relu else _on_steps(sums, rounding)


def _on_steps(sums: PlainStage, grid: Round | Quantize) -> PlainStage:
    """State that the noisy sums are whole steps, if they share one whose multiples are exact."""
    if isinstance(grid, Round) or np.ptp(grid.scale) or not float32.is_float32(grid.scale):
        return sums
    assert sums.noise
    return sums._replace(noise=sums.noise._replace(step=float(grid.scale.flat[0])))


def _anywhere(rounding: Round | Quantize, bias: Floats, in_float32: bool) -> Noise:
    """Any error up to the limit, and so also none: a runtime may skip a float's rounding."""
    if isinstance(rounding, Quantize):
        of_terms = _REQUANTISING_OF_TERMS * in_float32
        return error(bias, of_terms=of_terms, absolute=padded(_limit(rounding, in_float32)))
    unit = rounding.unit_roundoff
    subnormals = rounding.smallest_normal * (1.0 if in_float32 else unit)  # flushed, or rounded
    noise = error(bias, of_sum=unit, absolute=subnormals, sum_limit=rounding.largest)
    return noise._replace(binades=Binades(unit, 1))


def _limit(grid: Quantize, in_float32: bool) -> Floats:
    room = _REQUANTISING_OF_RANGE * (grid.highest - grid.lowest + 1) if in_float32 else 0.0
    return np.asarray((0.5 + room) * grid.scale)


def pins_on(network: Network, region: Region, in_float32: bool) -> dict[Stage, Pin]:
    """Follow intervals through the network, for as long as they pin roundings down.

    A float32 execution is followed only as far as it computes nothing: to the inputs' quantiser.
    """
    if not any(isinstance(stage.activation, Round | Quantize) for stage in network.stages):
        return {}
    pins, values = {}, [Enclosure(region.lower, region.upper)]
    listed = {0: region.values_taken()}
    with np.errstate(all="ignore"):
        for k, stage in enumerate(network.stages, 1):
            activation, chosen = stage.activation, _copied(stage)
            if not isinstance(activation, Relu | Clip | MaxPool | Round | Quantize | None):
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
            if isinstance(activation, Round | Quantize):
                if (pin := _pin(activation, sums, rows, in_float32)) is None:
                    break
                pins[stage] = pin
                if in_float32 or not pin.is_pinned.any():
                    break
                sums = pin.results  # which round to themselves
            listed[k] = None if activation else rows
            values.append(Enclosure(*activation(np.stack(sums))) if activation else sums)
    return pins


def _pin(
    rounding: Round | Quantize, sums: Enclosure, rows: Floats | None, in_float32: bool
) -> Pin | None:
    """`rows` lists all that each sum can be. Returns None if a part of the region could lose.

    Rounding is monotone, so a result lies between those of the sum's ends, each moved out by what
    may be lost before the exact rounding. Where the two agree, the error is that less the sum.
    """
    size = np.maximum(-sums.lower, sums.upper)
    doubt = 0 * size
    room = 2 * float32.UNIT * size + float32.TINY if in_float32 else 0.0  # the input's rounding
    if isinstance(rounding, Quantize):
        steps = np.maximum(size / rounding.scale, np.maximum(-rounding.lowest, rounding.highest))
        if not (float32.is_float32(rounding.scale) and steps.max() < _MOST_STEPS):
            return None
        # Before the exact rounding: the division here or, with the input's rounding, a runtime's.
        limit, doubt = _limit(rounding, in_float32), SLACK * size
        if in_float32:
            doubt = 2 * _REQUANTISING_OF_TERMS * size + (limit - rounding.scale / 2) + float32.TINY
            limit = limit + _REQUANTISING_OF_TERMS * (size + 2 * room)
        rounding = Quantize(rounding.scale, -np.inf, np.inf)
    elif rounding.to == "float32":
        return None  # `restriction` drops such a first stage, and stored files count on that
    else:
        limit = rounding.spacing(size) / 2
    lower, upper = sums if rows is None else (rows, rows)
    least, most = rounding(add_down(lower, -doubt)), rounding(add_up(upper, doubt))
    if not np.isfinite([least, most]).all():
        return None
    below = np.atleast_2d(add_down(add_down(least, -upper), -room)).min(axis=0)
    above = np.atleast_2d(add_up(add_up(most, -lower), room)).max(axis=0)
    is_pinned = np.asarray(np.atleast_2d(least == most).all(axis=0))
    if isinstance(rounding, Round):
        in_one_binade = rounding.spacing(np.clip(0, *sums)) == 2 * limit
        if not (is_pinned.any() and (is_pinned | in_one_binade).all()):
            return None  # one limit for a sum that spans binades would not shrink with the box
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
