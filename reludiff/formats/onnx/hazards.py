"""Recognising the nodes that a default onnxruntime session computes outside the float32 bounds.

Each rule names a rewrite of onnxruntime's optimiser, or a fault of the kernel that it picks. Where
its exact conditions vary with the version, the rule takes the wider ones: a false alarm costs a
proof, and a miss gives a wrong one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import OPERATORS, Node
from reludiff.formats.onnx.operators.rounding import Grid, scale_and_zero
from reludiff.formats.onnx.tensors import Array
from reludiff.formats.onnx.windows import slides_of
from reludiff.formats.onnx.wiring import Wiring, data_slot, kind, one_of
from reludiff.network import Hazard
from reludiff.text import harmless

Finding: TypeAlias = tuple[str, str]  # the effect and the remedy

_MERGES = (
    "merges this quantiser and the one before it into one with a new grid",
    "Take one of the two out of the model",
)
_QUANTISES_OUTPUT = (
    "moves this quantiser back past one of the graph's outputs, and so rounds that too",
    "Take that output from behind the quantiser, or leave it out",
)
_QUANTISES_INPUT = (
    "may run MatMulNBits, which rounds the input to 8 bits",
    "Store the dequantised weights, or quantise weights and activations to 8 bits",
)
_QUANTISES_WEIGHTS = (
    "quantises the floating-point weights, since the node stands between two quantisers",
    "Quantise them in the model, or take out one of those quantisers",
)
_QUANTISES_BIAS = (
    "rounds the bias to a multiple of the input's scale times the weights'",
    "Store it as int32 with that scale, as the static quantiser does",
)
_MISREADS_BIAS = (
    "reads the int32 bias with the input's scale times the weights' and no zero point, "
    "which are not its own",
    "Store it with that scale; for a Gemm, fold beta into the bias before quantising",
)
_MISREADS_SCALES = (
    "takes the weights' scales for one per output channel, which they are not",
    "Quantise the weights per tensor or per output channel",
)
_WRAPS = (
    "adds up in int32, which the bias and the products can overflow",
    "Quantise per tensor, or set the channel's tiny weights to zero before quantising",
)
_OVERSHOOTS = (
    "converts the result to int32 before it clips, which so fine a scale can overflow",
    "Give the quantiser after it a scale that fits the result",
)
_MISCOUNTS = (
    "divides by the whole kernel where ceil_mode makes a window overhang",
    "Set count_include_pad or ceil_mode to 0, or leave this node unquantised",
)
_ROUNDS_AGAIN = (
    "folds the next node's constants into this one's, and rounds them to 16 bits again",
    "Fold the two nodes before converting the model to 16 bits",
)
_SKIPS_ROUNDING = (
    "computes this 16-bit constant in float32, and may never round it",
    "Fold the model's constants before converting it to 16 bits",
)

_Q, _DQ = "QuantizeLinear", "DequantizeLinear"
_BYTES = ("int8", "uint8")
_PACKED = ("int2", "uint2", "int4", "uint4", *_BYTES)
_TAKES_AS_BIAS = (("MatMul", "Add"), ("Gemm", "Sum"))
_HALVES = ("float16", "bfloat16")
# The optimiser moves a quantiser across these.
_moves = one_of("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "MaxPool")
# Two roundings of a scale, which the bounds of an integer kernel have room for.
_SCALE_TOLERANCE = 2.0**-23


class _Quantised(NamedTuple):
    """The type of a constant's integers, and each entry's scale and zero point where it is read."""

    dtype: str
    scale: Array
    zero: Array


def find_hazards(
    nodes: Sequence[Node], tensors: Mapping[str, Tensor], outputs: Collection[str]
) -> tuple[Hazard, ...]:
    """Return the hazards among the nodes that were read, in their order."""
    if not any(x.dtype.name in _HALVES for x in tensors.values()) and _DQ not in map(kind, nodes):
        return ()
    wiring = Wiring(nodes, tensors, outputs)
    return tuple(
        Hazard(f"{kind(node)} {harmless(node.proto.name or node.proto.output[0])!r}", *finding)
        for node in nodes
        for kinds, rule in _RULES
        if kind(node) in kinds.split() and (finding := rule(wiring, node))
    )


def _merged_quantisers(wiring: Wiring, node: Node) -> Finding | None:
    """One node that moves entries keeps two quantisers apart. Several may cancel."""
    path, second = wiring.before(node, 0, _moves), wiring.result(node)
    if not path or kind(path[-1]) != _DQ or len(path) == 2:
        return None
    first = path[-1].tensor()
    if not (isinstance(first, Signal) and isinstance(second, Signal)):
        return None
    both_plain = isinstance(first.grid, Grid) and isinstance(second.grid, Grid)
    differ = first.dtype == second.dtype and first.grid != second.grid
    return _MERGES if both_plain and differ else None


def _quantised_output(wiring: Wiring, node: Node) -> Finding | None:
    path = wiring.before(node, 0, _moves)
    is_passed = any(wiring.is_output(each) and kind(each) != _DQ for each in path[1:])
    return _QUANTISES_OUTPUT if is_passed else None


def _overhanging_average(wiring: Wiring, node: Node) -> Finding | None:
    if not (node["count_include_pad"] and wiring.source(node, 0, _DQ, _moves)):
        return None
    overhangs = any(
        (s.steps - 1) * s.stride + (s.kernel - 1) * s.dilation >= s.before + s.size + s.after
        for s in slides_of(node, node.signal().shape, node["kernel_shape"])
    )
    return _MISCOUNTS if overhangs and _is_requantised(wiring, node) else None


def _overshooting_result(wiring: Wiring, node: Node) -> Finding | None:
    sources = [wiring.source(node, slot, _DQ, _moves) for slot in range(len(node.inputs))]
    if not all(sources) or not _is_requantised(wiring, node):
        return None
    # A byte lies within 256 steps of its zero point.
    reaches = [256 * np.abs(source.reals(1)).max() for source in sources if source]
    reach = np.prod(reaches) if kind(node) == "Mul" else sum(reaches)
    quantiser = wiring.after(node, lambda other: kind(other) != _Q)[-1]
    is_fused = wiring.result(quantiser).dtype.name in _BYTES
    return _OVERSHOOTS if is_fused and reach > 2**30 * quantiser.reals(1).min() else None


def _folded_halves(wiring: Wiring, node: Node) -> Finding | None:
    """A Conv takes in any factor or shift per channel, and a MatMul a BatchNormalization."""
    result = wiring.result(node)
    if not isinstance(result, Signal) or result.dtype.name not in _HALVES:
        return None
    if kind(node) == "MatMul":
        path = wiring.after(node, one_of("Reshape", "Transpose"))
        return _ROUNDS_AGAIN if path and kind(path[-1]) == "BatchNormalization" else None
    folded = [each for each in wiring.after(node, _is_per_channel) if _is_per_channel(each)]
    only_gives_a_bias = not node.has(2) and [*map(kind, folded)] == ["Add"]
    return _ROUNDS_AGAIN if folded and not only_gives_a_bias else None


def _unrounded_constant(wiring: Wiring, node: Node) -> Finding | None:
    """The processor has no 16-bit kernel to fold these with, and DequantizeLinear is not folded."""
    result = wiring.result(node)
    if isinstance(result, Signal) or result.dtype.name not in _HALVES:
        return None
    if kind(node).startswith("Cast"):
        is_exact = np.array_equal(result.astype(np.float64), node.constant(0))
        return None if is_exact or not wiring.source(node, 0, _DQ, _moves) else _SKIPS_ROUNDING
    return _SKIPS_ROUNDING


def _quantised_layer(wiring: Wiring, node: Node) -> Finding | None:
    slot = data_slot(node)
    if slot > 1 or not isinstance(node.tensor(slot), Signal):
        return None
    dequantiser = wiring.source(node, slot, _DQ, _moves)
    x = dequantiser.signal() if dequantiser else None
    grid = x.grid if x and isinstance(x.grid, Grid) else None
    weights, bias = _quantised(wiring, node, 1 - slot), _bias(wiring, node)
    between = grid is not None and _is_requantised(wiring, node)
    if weights is None:
        becomes_gemm = bias or "BatchNormalization" in map(kind, wiring.after(node, _moves))
        return _QUANTISES_WEIGHTS if between and (kind(node) != "MatMul" or becomes_gemm) else None

    on_bytes = bool(x and grid and x.dtype.name in _BYTES)
    if on_bytes and weights.dtype in _BYTES and (between or kind(node) != "Conv"):
        assert grid is not None
        return _integer_kernel(wiring, node, grid, weights, between)
    if _may_be_packed(wiring, node, weights) and not (on_bytes and between):
        return _QUANTISES_INPUT
    if grid and between and bias and not _quantised(wiring, *bias):
        steps = grid.scale * _by_channel(node, weights.scale)[:, 0]
        return None if _is_multiple(bias[0].reals(bias[1]), steps) else _QUANTISES_BIAS
    return None


def _integer_kernel(
    wiring: Wiring, node: Node, grid: Grid, weights: _Quantised, between: bool
) -> Finding | None:
    """The kernel adds the bias to the integer products, and scales each channel's sum once."""
    scale, zero = _by_channel(node, weights.scale), _by_channel(node, weights.zero)
    if (scale != scale[:, :1]).any() or (zero != zero[:, :1]).any():
        return _MISREADS_SCALES
    steps, offsets = grid.scale * scale[:, 0], np.zeros(1)
    if bias := _bias(wiring, node):
        values, stored = bias[0].reals(bias[1]), _quantised(wiring, *bias)
        if stored is None and between and not _is_multiple(values, steps):
            return _QUANTISES_BIAS
        if stored and stored.dtype == "int32":
            error = np.abs(_rows(stored.scale, steps) - steps) * (_rows(values, steps) != 0)
            if stored.zero.any() or (error > _SCALE_TOLERANCE * np.abs(steps)).any():
                return _MISREADS_BIAS
        if stored.dtype == "int32" if stored else between:
            offsets = _rows(values, steps) / steps
    integers = np.rint(_by_channel(node, node.reals(1 - data_slot(node))) / scale)
    up, down = integers.clip(min=0).sum(axis=1), integers.clip(max=0).sum(axis=1)
    ends = (up * grid.highest + down * grid.lowest, up * grid.lowest + down * grid.highest)
    # The margin is for the bias, which is known here only as a float32.
    return _WRAPS if any((np.abs(offsets + end) > 2**31 - 2**9).any() for end in ends) else None


def _may_be_packed(wiring: Wiring, node: Node, weights: _Quantised) -> bool:
    """Whether the node is a plain product with a matrix of small integers, as MatMulNBits is."""
    is_matrix = data_slot(node) == 0 and node.tensor(1).ndim == 2
    if kind(node) == "Conv" or weights.dtype not in _PACKED or not is_matrix:
        return False
    if kind(node) == "MatMul":
        return True
    stays_transposed = node["transB"] and len(wiring.before(node, 1, _moves)) == 1
    return node["alpha"] == 1 and not stays_transposed


def _is_requantised(wiring: Wiring, node: Node) -> bool:
    """Whether a quantiser follows, past all that the optimiser drops or folds into the node."""

    def vanishes(other: Node) -> bool:
        pair = kind(node), kind(other)
        folds = (
            (kind(node) == "Conv" and _is_per_channel(other))
            or (pair in _TAKES_AS_BIAS and _constant_operand(other) is not None)
            or pair == ("MatMul", "BatchNormalization")
        )
        return folds or _moves(other) or kind(other) in ("Relu", "Clip")

    path = wiring.after(node, vanishes)
    return bool(path) and kind(path[-1]) == _Q


def _bias(wiring: Wiring, node: Node) -> tuple[Node, int] | None:
    """Return the node and the slot of a layer's constant bias, which for a MatMul is in an Add."""
    if node.has(2):
        return None if isinstance(node.tensor(2), Signal) else (node, 2)
    for following in wiring.after(node):
        is_constant = _constant_operand(following) is not None
        if (kind(node), kind(following)) in _TAKES_AS_BIAS and is_constant:
            return following, 1 - data_slot(following)
    return None


def _quantised(wiring: Wiring, node: Node, slot: int) -> _Quantised | None:
    """Describe a constant operand that comes of a DequantizeLinear."""
    *movers, dequantiser = wiring.before(node, slot, _moves) or [node]
    if kind(dequantiser) != _DQ:
        return None
    integers = dequantiser.constant(0)
    parts = [np.broadcast_to(part, integers.shape) for part in scale_and_zero(dequantiser)]
    for mover in reversed(movers):
        read = OPERATORS[kind(mover)].read
        parts = [np.asarray(read(replace(mover, inputs=[p, *mover.inputs[1:]]))) for p in parts]
    shape = node.tensor(slot).shape
    return _Quantised(integers.dtype.name, *(part.reshape(shape) for part in parts))


def _by_channel(node: Node, weights: Array) -> Array:
    """Return an array that is shaped like a layer's weights with a row for each output channel.

    A kernel takes a first factor to have one scale, so that is all one row.
    """
    if data_slot(node):
        return weights.reshape(1, -1)
    if kind(node) != "Conv" and not (kind(node) == "Gemm" and node["transB"]):
        weights = weights[None] if weights.ndim == 1 else np.moveaxis(weights, -1, 0)
    return weights.reshape(len(weights), -1)


def _rows(bias: Array, steps: Array) -> Array:
    """Return a bias so that it broadcasts against one number per channel."""
    fits = bias.shape[-1:] == steps.shape
    return bias.reshape(-1, len(steps) if fits else 1)


def _is_multiple(bias: Array, steps: Array) -> bool:
    counts = _rows(bias, steps) / steps
    return bool((np.abs(counts - np.rint(counts)) <= _SCALE_TOLERANCE * np.abs(counts)).all())


def _constant_operand(node: Node) -> Array | None:
    constants = [x for x in node.inputs if x is not None and not isinstance(x, Signal)]
    return constants[0] if len(constants) == 1 and len(node.inputs) == 2 else None


def _is_per_channel(node: Node) -> bool:
    if kind(node) == "BatchNormalization":
        return True
    constant = _constant_operand(node)
    if kind(node) not in ("Add", "Mul") or constant is None:
        return False
    spatial = node.tensor(data_slot(node)).ndim - 2
    return all(size == 1 for size in constant.shape[-spatial:])


_RULES: tuple[tuple[str, Callable[[Wiring, Node], Finding | None]], ...] = (
    (_Q, _merged_quantisers),
    (_Q, _quantised_output),
    ("AveragePool", _overhanging_average),
    ("Add Mul AveragePool", _overshooting_result),
    ("Conv MatMul", _folded_halves),
    ("Add Sub Sum Mul Div MatMul Gemm Cast CastLike", _unrounded_constant),
    ("Conv Gemm MatMul", _quantised_layer),
)
