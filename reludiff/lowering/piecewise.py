"""LeakyRelu, Clip, Quantize and ToInteger, written with ReLUs and noise.

Each function takes the sums as a linear stage not yet added, and returns the result's value.
"""

from __future__ import annotations

import numpy as np

from reludiff.lowering import float32
from reludiff.lowering.builder import Builder
from reludiff.lowering.form import PlainStage
from reludiff.lowering.noise import disturbed, error, shifted
from reludiff.network import Quantize, ToInteger
from reludiff.support.arrays import Floats

_ROUNDING = 2.0**-52  # bounds the relative error of a constant computed by one float64 operation
_NEAR = 2.0**16  # shifting sums by more than this, and back, would drown them in rounding


def leaky_relu(builder: Builder, sums: PlainStage, slopes: Floats) -> int:
    """slope * z + (1 - slope) * relu(z)."""
    z = builder.add(sums)
    positive = builder.add(builder.mix("relu", (z, 1.0)))
    rest = 1 - slopes
    result = builder.mix("linear", (z, slopes), (positive, rest))
    if not ((1 - rest == slopes) & (rest + slopes == 1)).all():
        result = disturbed(result, error(result.bias, of_terms=_ROUNDING))
    return builder.add(result)


def clip(builder: Builder, sums: PlainStage, lower: Floats, upper: Floats) -> int:
    """r - relu(r - upper), where r = max(z, lower) = lower + relu(z - lower).

    The first ReLU is the one that a plain ReLU in another network pairs with.
    """
    zeros = np.zeros(len(sums.bias))
    lower, upper = lower + zeros, upper + zeros
    if (np.abs(lower) <= _NEAR).all():
        offset, raised = lower, builder.add(shifted(sums, -lower)._replace(kind="relu"))
    else:
        offset, raised = zeros, builder.add(sums)
        if np.isfinite(lower).any():
            shortfall = _excess(builder, raised, zeros, -1.0, lower)
            raised = builder.add(builder.mix("linear", (raised, 1.0), (shortfall, 1.0)))
    parts = [(raised, 1.0)]
    if np.isfinite(upper).any():
        parts.append((_excess(builder, raised, offset, 1.0, upper), -1.0))
    elif not offset.any():
        return raised
    return builder.add(builder.mix("linear", *parts)._replace(bias=offset))


def quantize(builder: Builder, sums: PlainStage, grid: Quantize) -> int:
    """Clip sums that have been rounded: rounding commutes with a clip to whole steps."""
    lower, upper = grid.lowest * grid.scale, grid.highest * grid.scale
    first, result = len(builder.stages), clip(builder, sums, lower, upper)
    is_whole = float32.is_float32(grid.lowest) and not np.any(grid.lowest % 1)
    if sums.noise and is_whole and (noise := (stage := builder.stages[first]).noise):
        # The first stage holds the sums, less whole steps.
        builder.stages[first] = stage._replace(noise=noise._replace(step=sums.noise.step))
    if not all(map(float32.is_float32, (grid.scale, grid.lowest, grid.highest))):
        # Products of float32 values are exact. Others moved the ends, and so a clipped result.
        builder.disturb(result, error(0 * sums.bias, of_sum=_ROUNDING))
    return result


def to_integer(builder: Builder, sums: PlainStage, rounding: ToInteger) -> int:
    """The result lies in a range of width 1: below the sum, above it, or around it."""
    middle = {"Floor": -0.5, "Ceil": 0.5, "Round": 0.0}[rounding.direction]
    moved = shifted(sums, np.full(len(sums.bias), middle))
    return builder.add(disturbed(moved, error(moved.bias, absolute=0.5)))


def _excess(builder: Builder, value: int, offset: Floats, sign: float, end: Floats) -> int:
    """Add relu(sign * (value + offset - end)), which is zero wherever the end is infinite."""
    finite = np.isfinite(end)
    stage = builder.mix("relu", (value, sign * finite))._replace(bias=sign * offset * finite)
    return builder.add(shifted(stage, np.where(finite, -sign * end, 0.0)))
