"""Resize and Upsample: the nearest entry, or linear interpolation.

The specification maps each output index to a real coordinate in the input. Here that is done with
fractions, and once more in float32 as a runtime does it, to see where the two part.
"""

from __future__ import annotations

import math
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import Node, normal_axes, operator
from reludiff.formats.onnx.operators.layout import rearranged
from reludiff.formats.onnx.tensors import (
    MAX_NEURONS,
    MAX_TOTAL_ENTRIES,
    Array,
    check_size,
    is_float,
)
from reludiff.formats.onnx.windows import joint_table
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError

MAX_LENGTH = 1 << 16  # of an axis that is resized

# In units of 2**-24: a runtime's coordinate errs by at most this times (coordinate + 1), for the
# scale, its reciprocal, the product and the shift. Its weights err by that, and by three more
# units where it takes 1 - t, or interpolates as a + t * (b - a).
_COORDINATE_ROUNDINGS, _WEIGHT_ROUNDINGS = 4, 3
_ROUNDED = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - Fraction(1, 2)),
    "round_prefer_ceil": lambda x: math.floor(x + Fraction(1, 2)),
}


class Axis(NamedTuple):
    """Where each output lies among `size` inputs: exactly, and as float32 arithmetic finds it."""

    size: int
    scale: Fraction
    exact: list[Fraction]
    rounded: list[Fraction]


@operator("Upsample", 2, takes_integers=True, mode="nearest", scales=tuple)
@operator(
    "Resize",
    4,
    takes_integers=True,
    antialias=False,
    axes=list,
    coordinate_transformation_mode="half_pixel",
    cubic_coeff_a=float,
    exclude_outside=False,
    extrapolation_value=float,
    keep_aspect_ratio_policy="stretch",
    mode="nearest",
    nearest_mode="round_prefer_floor",
)
def resize(node: Node) -> Tensor:
    if node["mode"] not in ("nearest", "linear"):
        raise InputError(f"its mode {node['mode']!r} is not supported: only nearest and linear are")
    axes = axes_of(node)
    if node["mode"] == "linear":
        return _interpolated(node, axes)
    picks = [_nearest(node, axis) for axis in axes]
    return rearranged(node, node.tensor(), lambda entries: entries[np.ix_(*picks)])


def axes_of(node: Node) -> list[Axis]:
    """Return the coordinates along every axis of a node's input."""
    shape = node.tensor().shape
    scales, lengths = _scales_and_lengths(node)
    check_size(lengths, MAX_NEURONS)
    if min(lengths) < 1 or max(lengths) > MAX_LENGTH:
        raise InputError(f"each axis of its output must have 1 to {MAX_LENGTH:,} entries")
    node.builder.reserve((512, sum(lengths)), MAX_TOTAL_ENTRIES)  # fractions are slow
    if node.attributes.get("antialias") and min(scales) < 1:
        raise InputError("antialias is not supported where an axis shrinks")
    if node.attributes.get("antialias") and node["mode"] == "nearest":
        raise InputError("antialias is not defined for the mode 'nearest'")
    mode = "asymmetric" if _is_old(node) else node["coordinate_transformation_mode"]
    axes = []
    for size, length, scale in zip(shape, lengths, scales, strict=True):
        if length == size and scale != 1:
            raise InputError("runtimes disagree on a scale that leaves a size as it is")
        if mode == "align_corners" and size * scale != length:
            raise InputError("runtimes disagree on align_corners with this scale: give sizes")
        if mode == "half_pixel_symmetric" and not _is_binary(scale, length / (size * scale)):
            raise InputError("runtimes disagree on the rounding of half_pixel_symmetric here")
        exact, rounded = (
            [_coordinate(mode, *map(number, (k, scale, size, length))) for k in range(length)]
            for number in (Fraction, np.float32)
        )
        if mode == "align_corners" and length > 1 and size > 1:
            scale = Fraction(length - 1, size - 1)
        axes.append(Axis(size, scale, exact, [Fraction(float(x)) for x in rounded]))
    return axes


def leaks(axis: Axis) -> bool:
    """Whether float32 gives weight to an input whose exact weight is too small to pay for it."""
    return any(
        exact != rounded and abs(exact - round(exact)) * 2**24 <= slack
        for exact, rounded, slack in zip(axis.exact, axis.rounded, _slacks(axis), strict=True)
    )


def _scales_and_lengths(node: Node) -> tuple[list[Fraction], list[int]]:
    shape = node.tensor().shape
    axes = normal_axes(node.attributes.get("axes") or range(len(shape)), len(shape))
    given = node.setting(1 if _is_old(node) else 2, "scales")
    factors = [] if given is None else np.ravel(given).astype(np.float32).tolist()
    sizes = node.integers(3) or []
    if bool(factors) == bool(sizes) or len(factors or sizes) != len(axes):
        raise InputError(f"it needs either scales or sizes, for {len(axes)} axes")
    if not all(0 < factor < math.inf for factor in factors or sizes):
        raise InputError("its scales or sizes must be positive and finite")
    if sizes:
        chosen = [Fraction(n, shape[axis]) for n, axis in zip(sizes, axes, strict=True)]
        if (policy := node["keep_aspect_ratio_policy"]) != "stretch":
            if policy not in ("not_larger", "not_smaller"):
                raise InputError(f"its keep_aspect_ratio_policy {policy!r} is not supported")
            if min(node["axes"] or [0]) < 0:
                raise InputError("runtimes disagree on an aspect ratio with negative axes")
            chosen = [min(chosen) if policy == "not_larger" else max(chosen)] * len(axes)
    else:
        chosen = [Fraction(factor) for factor in factors]
    scales = [dict(zip(axes, chosen, strict=True)).get(k, Fraction(1)) for k in range(len(shape))]
    offset = Fraction(1, 2) if sizes else 0
    lengths = [math.floor(n * scale + offset) for n, scale in zip(shape, scales, strict=True)]
    in_float32 = np.floor(np.array([shape, scales], np.float32).prod(axis=0) + float(offset))
    if max(lengths) <= MAX_LENGTH and lengths != in_float32.tolist():
        raise InputError("runtimes disagree on the size that this scale gives: give sizes")
    return scales, lengths


def _coordinate(mode: str, index: Any, scale: Any, size: Any, length: Any) -> Any:
    """Compute in the arguments' type. Coordinates past either end count as that end."""
    half = size / size / 2
    match mode:
        case "asymmetric":
            x = index / scale
        case "align_corners":
            x = index * (size - 1) / max(length - 1, 1)
        case "half_pixel" | "pytorch_half_pixel" if length > 1 or mode == "half_pixel":
            x = (index + half) / scale - half
        case "pytorch_half_pixel":
            x = 0 * index
        case "half_pixel_symmetric":
            x = size / 2 * (1 - length / (scale * size)) + (index + half) / scale - half
        case _:
            raise InputError(f"its coordinate_transformation_mode {mode!r} is not supported")
    return min(max(x, 0 * x), size - 1)


def _nearest(node: Node, axis: Axis) -> Indices:
    mode = "floor" if _is_old(node) else node["nearest_mode"]
    if _is_old(node) and axis.scale < 1:
        raise InputError("runtimes disagree on shrinking before opset 11")
    if mode not in _ROUNDED:
        raise InputError(f"its nearest_mode {mode!r} is not supported")
    exact, rounded = ([*map(_ROUNDED[mode], each)] for each in (axis.exact, axis.rounded))
    if exact != rounded:
        raise InputError(
            "runtimes disagree on the nearest entry, since float32 rounds a coordinate across a "
            "boundary: choose sizes whose ratio float32 holds"
        )
    return np.array(exact)


def _interpolated(node: Node, axes: list[Axis]) -> Signal:
    """Each output is a sum over the corners around it, with a product of one weight per axis."""
    x = node.signal()
    if not is_float(x.dtype):
        raise InputError("runtimes disagree on interpolating integers: dequantise them first")
    tables, kernels, kernel_ofs = zip(*map(_neighbours, axes), strict=True)
    node.builder.reserve(tuple(n for table in tables for n in table.shape))
    taps = node.builder.places(x).ravel()[joint_table(tables, x.shape)]
    weights = reduce(np.kron, (kernel.astype(np.float64) for kernel in kernels))
    kernel_of = joint_table([each[:, None] for each in kernel_ofs], [*map(len, kernels)]).ravel()
    sums = node.builder.weighted(weights, taps, kernel_of, np.arange(len(taps)))
    mixed = [axis for axis, table in zip(axes, tables, strict=True) if table.shape[1] > 1]
    denominator = math.prod(math.lcm(*(t.denominator for t in axis.exact)) for axis in mixed)
    is_exact = _is_binary(Fraction(denominator)) and denominator <= 2**53
    sums = replace(
        sums, inexact=0 if is_exact else 2 * len(mixed), roundings=sum(map(_roundings, mixed))
    )
    return Signal(sums, tuple(len(axis.exact) for axis in axes), x.dtype)


def _neighbours(axis: Axis) -> tuple[Indices, Array, Indices]:
    """Return what each output reads, the distinct rows of weights, and each output's row."""
    left = np.array([math.floor(x) for x in axis.exact])
    shares = {t: k for k, t in enumerate(dict.fromkeys(x % 1 for x in axis.exact))}
    kernel_of = np.array([shares[x % 1] for x in axis.exact])
    if set(shares) == {0}:
        return left[:, None], np.ones((1, 1)), kernel_of
    table = np.stack([left, np.minimum(left + 1, axis.size - 1)], axis=1)
    return table, np.array([(1 - t, t) for t in shares]), kernel_of


def _roundings(axis: Axis) -> int:
    """Count an absolute error in a weight as roundings, which are relative to the smaller weight.

    Next to a whole coordinate there is no such weight. There the runtime is exact, or it `leaks`.
    One more rounding is for the product with the other axes' weights.
    """
    pairs = zip(axis.exact, _slacks(axis), strict=True)
    errors = ((abs(x - round(x)), slack) for x, slack in pairs)
    counts = ((slack + _WEIGHT_ROUNDINGS) / w for w, slack in errors if w * 2**24 > slack)
    return math.ceil(max(counts, default=0)) + 1


def _slacks(axis: Axis) -> list[Fraction]:
    """Bound each float32 coordinate's error, in units of 2**-24."""
    is_exact = axis.exact == axis.rounded and _is_binary(axis.scale)
    return [(x + 1) * (0 if is_exact else _COORDINATE_ROUNDINGS) for x in axis.exact]


def _is_old(node: Node) -> bool:
    return node.opset < 11 or node.proto.op_type == "Upsample"


def _is_binary(*ratios: Fraction) -> bool:
    """Whether each is a power of two, by which float32 multiplies and divides exactly."""
    return all((ratio.numerator * ratio.denominator).bit_count() == 1 for ratio in ratios)
