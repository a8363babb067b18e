"""Writing any network as an ONNX graph."""

from __future__ import annotations

from typing import assert_never

import numpy as np
import onnx
from onnx import TensorProto

from reludiff.formats.onnx.draft import Draft
from reludiff.formats.onnx.origin import drop_origin
from reludiff.formats.onnx.reader import from_model
from reludiff.formats.onnx.recognition import Convolution, as_convolution
from reludiff.formats.onnx.tensors import DType, check_size
from reludiff.network import (
    Activation,
    Clip,
    Curve,
    Dense,
    DynamicQuantize,
    Elu,
    Gelu,
    GeluTanh,
    HardSwish,
    LeakyRelu,
    LinearMap,
    LogSoftmax,
    MaxPool,
    Mish,
    Near,
    Network,
    Normalise,
    Port,
    Power,
    Product,
    Quantize,
    Round,
    Rsqrt,
    Silu,
    Softmax,
    Square,
    Stage,
    Stencil,
    Term,
    ToInteger,
)
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError


def to_model(network: Network, round_weights: bool = False) -> onnx.ModelProto:
    """Return a model that computes the network, in network units.

    A network that was read from a model gives that model back. Any other is written in float32
    if that holds all its constants exactly, and otherwise in float64, unless `round_weights`
    allows the nearest float32.
    """
    if network.model is not None and from_model(network.model).digest() == network.digest():
        model = onnx.ModelProto()
        model.CopyFrom(network.model)
        drop_origin(model)
        return model
    try:
        if network.takes_whole_inputs:
            raise InputError("only its own graph can say which inputs are integers or categories")
        draft = _written(network, np.float32)
        if round_weights and not draft.is_finite:
            raise InputError("a weight is too large for float32")
        return (draft if draft.is_exact or round_weights else _written(network, np.float64)).model()
    except InputError as error:
        raise InputError(f"{network.name}: cannot write it as ONNX: {error}") from error


def _written(network: Network, dtype: type) -> Draft:
    """Every value is a tensor of (batch, size)."""
    shape = network.input_shape or ()
    one_input = shape[1:] if len(shape) > 1 and shape[0] == 1 else (network.input_size,)
    given = Port(_name(network.inputs, "input"), one_input)
    draft = Draft(dtype, given, Port(_name(network.outputs, "output"), (network.output_size,)))
    values = [draft.node("Flatten", given.name) if len(one_input) > 1 else given.name]
    for number, stage in enumerate(network.stages):
        draft.stage = stage.name or f"layer{number}"
        sums = _write_sums(draft, stage, values)
        activation = stage.activation
        values.append(
            _write_activation(draft, activation, sums, stage.width) if activation else sums
        )
    draft.end_with(values[-1], network.choice)
    return draft


def _name(ports: tuple[Port, ...], default: str) -> str:
    """Keep the user's name for a tensor, which the code that runs the model may rely on."""
    return (len(ports) == 1 and ports[0].name) or default


def _write_sums(draft: Draft, stage: Stage, values: list[str]) -> str:
    zero = np.zeros(stage.width)
    first, *others = stage.terms or [Term(0, Stencil.selection(zero - 1, draft.input_size))]
    bias, rest = _split(stage.bias, draft.dtype)
    total = _write_map(draft, first.map, values[first.source], bias, stage.is_layer)
    for source, linear in others:
        total = draft.node(
            "Add", total, _write_map(draft, linear, values[source], zero, stage.is_layer)
        )
    return _write_shift(draft, total, rest)


def _split(bias: Floats, dtype: DType) -> tuple[Floats, Floats]:
    """Return two vectors that add up to a bias exactly, and are of the type if that can be done.

    The biases of a residual sum were added up in reading, and would otherwise force float64.
    """
    with np.errstate(all="ignore"):
        nearest = bias.astype(dtype).astype(np.float64)
        rest = bias - nearest
        fits = np.isfinite(rest).all() and np.array_equal(rest.astype(dtype), rest)
    return (nearest, rest) if fits else (bias, np.zeros_like(bias))


def _write_map(draft: Draft, linear: LinearMap, x: str, bias: Floats, is_layer: bool) -> str:
    """Return the name of linear(x) + bias."""
    if isinstance(linear, Dense):
        weights = draft.reals(linear.weights, "weight")
        return draft.node("Gemm", x, weights, draft.reals(bias, "bias"), transB=1)
    convolution = as_convolution(linear) if is_layer else None
    if convolution is not None:
        return _write_convolution(draft, linear, convolution, x, bias)
    if is_layer and len(linear.taps) * len(linear.weights) <= 4 * linear.output_size:
        return _write_shift(draft, _write_patches(draft, linear, x), bias)
    return _write_shift(draft, _write_products(draft, linear, x), bias)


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
    return _write_shift(
        draft, draft.gathered(draft.node("Flatten", result), size, conv.order), bias
    )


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


def _write_shift(draft: Draft, x: str, bias: Floats) -> str:
    """Return the name of x + bias."""
    return draft.node("Add", x, draft.reals(bias, "bias")) if bias.any() else x


def _write_activation(draft: Draft, activation: Activation, x: str, width: int) -> str:
    """Return the name of activation(x)."""
    match activation:
        case Curve():
            return _write_curve(draft, activation, x)
        case Near():
            return _write_curve(draft, activation.curve, x)
        case Elu():
            return _write_elu(draft, activation, x)
        case Power():
            return draft.node("Pow", x, draft.reals(activation.exponent, "exponent"))
        case Product():
            return draft.node(
                "Mul", *(draft.gathered(x, width, side) for side in activation.pairs.T)
            )
        case Normalise():
            return _write_normalisation(draft, activation, x, width)
        case LeakyRelu():
            return draft.node("PRelu", x, draft.reals(activation.slopes.ravel(), "slope"))
        case Clip():
            return _write_clip(draft, activation, x)
        case Softmax() | LogSoftmax():
            return _write_softmax(draft, activation, x, width)
        case MaxPool():
            windows = draft.gathered(x, width, activation.windows)
            pooled = draft.node("MaxPool", windows, kernel_shape=activation.windows.shape[1:])
            return draft.node("Flatten", pooled)
        case Round():
            draft.is_exact &= activation.to != draft.dtype.name  # or the casts would do nothing
            name = "FLOAT" if activation.to == "float32" else activation.to.upper()
            rounded = draft.node("Cast", x, to=TensorProto.DataType.Value(name))
            return draft.node("Cast", rounded, to=draft.type_code)
        case ToInteger():
            return draft.node(activation.direction, x)
        case DynamicQuantize():
            raise InputError("a dynamic quantiser can be written only in the graph that it came of")
        case Quantize():
            return _write_quantiser(draft, activation, x, width)
    assert_never(activation)


def _write_curve(draft: Draft, curve: Curve, x: str) -> str:
    if isinstance(curve, Gelu | GeluTanh | Mish | HardSwish):
        draft.opset = 21
    match curve:
        case GeluTanh():
            return draft.node("Gelu", x, approximate="tanh")
        case HardSwish():
            return draft.node("HardSwish", x)
        case Silu():
            return draft.node("Mul", x, draft.node("Sigmoid", x))
        case Square():
            return draft.node("Mul", x, x)
        case Rsqrt():
            return draft.node("Reciprocal", draft.node("Sqrt", x))
    return draft.node(curve.name, x)


def _write_elu(draft: Draft, elu: Elu, x: str) -> str:
    """An attribute is a float32, so other constants are written as factors."""
    alpha, scale, stretch = constants = elu.alpha, elu.scale, elu.stretch
    if all(float(np.float32(constant)) == constant for constant in constants):
        if stretch == scale == 1:
            return draft.node("Elu", x, alpha=alpha)
        if stretch == 1:
            return draft.node("Selu", x, alpha=alpha, gamma=scale)
        if stretch == alpha and scale == 1 and draft.dtype == np.float32:
            return draft.node("Celu", x, alpha=alpha)
    negative = draft.node("Div", draft.node("Min", x, draft.reals(0)), draft.reals(stretch))
    below = draft.node("Mul", draft.node("Elu", negative), draft.reals(alpha))
    return draft.node("Mul", draft.node("Add", draft.node("Relu", x), below), draft.reals(scale))


def _write_normalisation(draft: Draft, normalise: Normalise, x: str, width: int) -> str:
    draft.opset, groups, epsilon = 21, normalise.groups, normalise.epsilon
    x = draft.gathered(x, width, groups)
    if normalise.centred and float(np.float32(epsilon)) == epsilon and draft.dtype == np.float32:
        ones = draft.reals(np.ones(groups.shape[1]), "scale")
        result = draft.node("LayerNormalization", x, ones, epsilon=epsilon)
    else:
        last = draft.integers([2])
        if normalise.centred:
            x = draft.node("Sub", x, draft.node("ReduceMean", x, last))
        spread = draft.node("ReduceMean", draft.node("Mul", x, x), last)
        root = draft.node("Sqrt", draft.node("Add", spread, draft.reals(epsilon, "epsilon")))
        result = draft.node("Div", x, root)
    return draft.gathered(draft.node("Flatten", result), width, np.argsort(groups.ravel()))


def _write_clip(draft: Draft, clip: Clip, x: str) -> str:
    lower, upper = draft.reals(clip.lower, "lower"), draft.reals(clip.upper, "upper")
    if clip.lower.ndim == clip.upper.ndim == 0:
        return draft.node("Clip", x, lower, upper)
    return draft.node("Min", draft.node("Max", x, lower), upper)


def _write_softmax(draft: Draft, softmax: Softmax | LogSoftmax, x: str, width: int) -> str:
    kind, groups = type(softmax).__name__, softmax.groups
    if len(groups) == 1:
        return draft.node(kind, x, axis=1)
    result = draft.node(kind, draft.gathered(x, width, groups), axis=2)
    return draft.gathered(draft.node("Flatten", result), width, np.argsort(groups.ravel()))


def _write_quantiser(draft: Draft, quantiser: Quantize, x: str, width: int) -> str:
    if draft.dtype != np.float32:
        raise InputError("its weights need float64, which QuantizeLinear does not take")
    scale, lowest, highest = np.broadcast_arrays(
        quantiser.scale, quantiser.lowest, quantiser.highest
    )
    steps = set((highest - lowest).ravel().tolist())
    if steps not in ({255}, {65535}) or np.any((lowest > 0) | (highest < 0) | (lowest % 1 != 0)):
        raise InputError("a quantiser's range is not that of an 8-bit or 16-bit integer")
    if steps == {65535}:
        draft.opset = 21
    shape = (width,) if scale.size > 1 else ()
    zero = np.reshape(-lowest, shape).astype(np.uint8 if steps == {255} else np.uint16)
    parameters = draft.reals(scale.reshape(shape), "scale"), draft.constant(zero, "zero_point")
    return draft.node("DequantizeLinear", draft.node("QuantizeLinear", x, *parameters), *parameters)
