"""Dense layers, convolutions, pools and reductions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from reludiff.formats.tflite.graph import QUANTISED, TO_CHANNELS_FIRST, grid_of
from reludiff.formats.tflite.steps import Step, rule
from reludiff.support.errors import InputError

_SAME, _VALID = 0, 1
_HYBRID = (
    "it is hybrid: its weights are integers and its input is float, which LiteRT quantises anew "
    "for each call. Convert with a representative dataset, or with float or float16 weights"
)
_REDUCTIONS = {"MEAN": "ReduceMean", "SUM": "ReduceSum", "REDUCE_MAX": "ReduceMax"}


@rule(
    "FULLY_CONNECTED",
    3,
    "FullyConnectedOptions",
    "FusedActivationFunction WeightsFormat KeepNumDims AsymmetricQuantizeInputs QuantizedBiasType",
)
def fully_connected(step: Step) -> None:
    graph, shape, weights = step.graph, step.tensor().shape, step.constant(1)
    if step["WeightsFormat"] or len(weights.shape) != 2:
        raise InputError("its weights are not a plain matrix")
    parameters, x = _parameters(step, (0, 1), 0), step.read()
    if shape[1:] != weights.shape[1:]:
        x = graph.node("Reshape", x, graph.integers([-1, weights.shape[1]]))
    y = graph.node("Gemm", x, *parameters, transB=1)
    if step["KeepNumDims"] and len(shape) != 2:
        y = graph.node("Reshape", y, graph.integers([*shape[:-1], weights.shape[0]]))
    step.finish(y)


@rule(
    "CONV_2D",
    3,
    "Conv2DOptions",
    "Padding StrideW StrideH FusedActivationFunction DilationWFactor DilationHFactor "
    "QuantizedBiasType",
)
def convolution(step: Step) -> None:
    """The weights are (outputs, height, width, inputs of a group)."""
    _convolve(step, TO_CHANNELS_FIRST, step.tensor().shape[3] // step.constant(1).shape[3])


@rule(
    "DEPTHWISE_CONV_2D",
    3,
    "DepthwiseConv2DOptions",
    "Padding StrideW StrideH DepthMultiplier FusedActivationFunction DilationWFactor "
    "DilationHFactor",
)
def depthwise_convolution(step: Step) -> None:
    """The weights are (1, height, width, outputs). Their shape implies the multiplier."""
    _convolve(step, (3, 0, 1, 2), step.tensor().shape[3])


@rule(
    "AVERAGE_POOL_2D MAX_POOL_2D",
    1,
    "Pool2DOptions",
    "Padding StrideW StrideH FilterWidth FilterHeight FusedActivationFunction",
)
def pool(step: Step) -> None:
    """An average does not count the padding."""
    kind = "MaxPool" if step.kind == "MAX_POOL_2D" else "AveragePool"
    x, kernel = step.copied(0, True), (step["FilterHeight"], step["FilterWidth"])
    step.finish(step.graph.node(kind, x, **_sliding(step, kernel)), True)


@rule(" ".join(_REDUCTIONS), 2, "ReducerOptions", "KeepDims")
def reduction(step: Step) -> None:
    graph, rank = step.graph, len(step.tensor().shape)
    axes = sorted({range(rank)[axis] for axis in step.integers(1)})
    x = step.copied() if step.kind == "REDUCE_MAX" else step.read()
    settings = {"keepdims": int(step["KeepDims"]), "noop_with_empty_axes": 1}
    step.finish(graph.node(_REDUCTIONS[step.kind], x, graph.integers(axes), **settings))


def _convolve(step: Step, order: Sequence[int], groups: int) -> None:
    parameters, x = _parameters(step, order, order[0]), step.read(0, True)
    dilations = step["DilationHFactor"], step["DilationWFactor"]
    sliding = _sliding(step, step.constant(1).shape[1:3], dilations)
    step.finish(step.graph.node("Conv", x, *parameters, group=groups, **sliding), True)


def _sliding(
    step: Step, kernel: Sequence[int], dilations: Sequence[int] = (1, 1)
) -> dict[str, Any]:
    """Return a window's attributes. SAME puts the odd row and column of its padding last."""
    strides = step["StrideH"], step["StrideW"]
    if min(*kernel, *strides, *dilations) < 1 or step["Padding"] not in (_SAME, _VALID):
        raise InputError("its window, strides, dilations or padding are out of range")
    totals = [
        max(0, (size - 1) // stride * stride + (width - 1) * dilation + 1 - size)
        * (step["Padding"] == _SAME)
        for size, width, stride, dilation in zip(
            step.tensor().shape[1:3], kernel, strides, dilations, strict=True
        )
    ]
    pads = [*(total // 2 for total in totals), *(total - total // 2 for total in totals)]
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


def _parameters(step: Step, order: Sequence[int], channel_axis: int) -> list[str]:
    """Return the weights in ONNX's order, and the bias if there is one.

    An integer kernel adds the bias to its products as it stands. So the bias has the input's scale
    times the weights', whatever the file says of it.
    """
    x, weights, dtype = step.tensor(), step.constant(1), step.tensor(1).dtype
    if dtype != x.dtype:
        is_hybrid = x.dtype == "float32" and dtype in QUANTISED
        raise InputError(_HYBRID if is_hybrid else f"it mixes {x.dtype} and {dtype}")
    if len(weights.shape) != len(order):
        raise InputError(f"its weights have the shape {list(weights.shape)}")
    channels = weights.shape[channel_axis]
    if dtype in QUANTISED:
        by_channel = dtype == "int8" and weights.axis == channel_axis
        scale, zero = grid_of(weights, channels if by_channel else 1)
        if dtype == "int8" and zero.any():
            raise InputError("its int8 weights have a zero point, which only some kernels heed")
    parameters = [step.graph.constant(weights, order)]
    if not step.has(2):
        return parameters
    bias = step.constant(2)
    wanted = "int32" if dtype in QUANTISED else "float32"
    if (step.tensor(2).dtype, bias.shape) != (wanted, (channels,)):
        raise InputError(f"its bias must be {channels} values of {wanted}")
    if dtype in QUANTISED:
        steps = np.ravel(grid_of(x)[0] * scale)
        bias = bias._replace(scale=steps, zero=np.zeros(steps.shape), axis=0)
    return [*parameters, step.graph.constant(bias)]
