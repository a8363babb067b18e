"""Writing a linear map with its bias, in the most specific operators that fit it."""

from __future__ import annotations

import numpy as np

from reludiff.arrays import Floats
from reludiff.formats.onnx.draft import Draft
from reludiff.formats.onnx.recognition import Convolution, as_convolution
from reludiff.formats.onnx.tensors import check_size
from reludiff.network import Dense, LinearMap, Stencil


def write_map(draft: Draft, linear: LinearMap, x: str, bias: Floats, is_layer: bool) -> str:
    """Return the name of linear(x) + bias."""
    if isinstance(linear, Dense):
        weights = draft.reals(linear.weights, "weight")
        return draft.node("Gemm", x, weights, draft.reals(bias, "bias"), transB=1)
    convolution = as_convolution(linear) if is_layer else None
    if convolution is not None:
        return _write_convolution(draft, linear, convolution, x, bias)
    if is_layer and len(linear.taps) * len(linear.weights) <= 4 * linear.output_size:
        return write_shift(draft, _write_patches(draft, linear, x), bias)
    return write_shift(draft, _write_products(draft, linear, x), bias)


def _write_convolution(
    draft: Draft, stencil: Stencil, conv: Convolution, x: str, bias: Floats
) -> str:
    slides, filters = conv.slides, len(stencil.weights)
    sizes = [slide.size for slide in slides]
    if conv.channels_last:
        x = draft.reshaped(x, *sizes, conv.channels)
        x = draft.node("Transpose", x, perm=[0, len(sizes) + 1, *range(1, len(sizes) + 1)])
    else:
        x = draft.reshaped(x, conv.channels, *sizes)
    kernels = stencil.weights.reshape(filters, -1, *(slide.kernel for slide in slides))
    operands = [x, draft.reals(kernels, "weight")]
    of_filter = np.zeros(filters)
    of_filter[stencil.kernel_of] = bias
    if np.array_equal(of_filter[stencil.kernel_of], bias):
        operands.append(draft.reals(of_filter, "bias"))
        bias = np.zeros_like(bias)
    result = draft.node(
        "Conv",
        *operands,
        group=conv.groups,
        kernel_shape=kernels.shape[2:],
        strides=[slide.stride for slide in slides],
        dilations=[slide.dilation for slide in slides],
        pads=[slide.before for slide in slides] + [slide.after for slide in slides],
    )
    size = filters * len(stencil.taps) // conv.groups
    return write_shift(draft, draft.gathered(draft.node("Flatten", result), size, conv.order), bias)


def _write_patches(draft: Draft, stencil: Stencil, x: str) -> str:
    """Multiply every list of taps by every kernel, and pick the pairs that are outputs."""
    patches = draft.gathered(x, stencil.input_size, stencil.taps)
    pairs = draft.node("MatMul", patches, draft.reals(stencil.weights.T, "weight"))
    order = stencil.taps_of * len(stencil.weights) + stencil.kernel_of
    return draft.gathered(
        draft.node("Flatten", pairs), len(stencil.taps) * len(stencil.weights), order
    )


def _write_products(draft: Draft, stencil: Stencil, x: str) -> str:
    """Gather each output's inputs, weigh them and add them up."""
    check_size((stencil.output_size, stencil.fan_in))
    taps, weights = stencil.taps[stencil.taps_of], stencil.weights[stencil.kernel_of]
    if stencil.fan_in == 1:
        x = draft.gathered(x, stencil.input_size, taps[:, 0])
        return _scaled(draft, x, weights[:, 0])
    x = draft.gathered(x, stencil.input_size, taps)
    factors = weights[:, 0]
    if np.any(weights != factors[:, None]):  # not a pool
        x, factors = draft.node("Mul", x, draft.reals(weights, "weight")), np.ones(len(weights))
    return _scaled(draft, draft.node("ReduceSum", x, draft.integers([2]), keepdims=0), factors)


def _scaled(draft: Draft, x: str, factors: Floats) -> str:
    """Multiply, or divide where the factors came of a division, as by 9 or by 255."""
    if np.all(factors == 1):
        return x
    with np.errstate(all="ignore"):
        divisors = (1 / factors).astype(np.float32).astype(np.float64)
        divides = np.any(factors.astype(np.float32) != factors) and np.all(1 / divisors == factors)
    if divides and np.isfinite(divisors).all():
        return draft.node("Div", x, draft.reals(divisors, "divisor"))
    return draft.node("Mul", x, draft.reals(factors, "factor"))


def write_shift(draft: Draft, x: str, bias: Floats) -> str:
    """Return the name of x + bias."""
    return draft.node("Add", x, draft.reals(bias, "bias")) if bias.any() else x
