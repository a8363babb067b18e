"""Scaled dot-product attention, and the Softmax that leaves masked entries out."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from reludiff.formats.onnx.affine import Factors
from reludiff.formats.onnx.bilinear import matrix_product
from reludiff.formats.onnx.builder import Builder, Signal
from reludiff.formats.onnx.nodes import Node, groups_along, operator
from reludiff.formats.onnx.operators.arithmetic import add, divide
from reludiff.formats.onnx.tensors import Array, Shape
from reludiff.network import Softmax, Tanh
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError

_MASK = 3
_CACHES = {4: "past_key", 5: "past_value", 6: "nonpad_kv_seqlen"}

# The specification scales each factor by the root of the scale, which takes three roundings to
# compute: two roots and a quotient. Each factor then has those and its product's.
_SCALE_ROUNDINGS = 8


@operator(
    "Attention",
    7,
    "any",
    is_causal=False,
    kv_num_heads=int,
    q_num_heads=int,
    qk_matmul_output_mode=0,  # concerns an output that is refused
    scale=float,
    softcap=0.0,
    softmax_precision=int,
    left_window_size=-1,
    right_window_size=-1,
)
def attention(node: Node) -> Signal:
    builder = node.builder
    _check_settings(node)
    queries = _heads(node, 0, "q_num_heads")
    batch, heads, length, width = queries.shape
    keys, values = (_shared(node, slot, heads) for slot in (1, 2))
    if keys.shape[::3] != (batch, width) or keys.shape[:3] != values.shape[:3]:
        raise InputError("the shapes of its queries, keys and values do not fit together")
    keys = builder.rearranged(keys, lambda entries: entries.swapaxes(2, 3))
    scores = _scores(node, queries, keys, (batch, heads, length, keys.shape[3]))
    scores, kept = _masked(node, scores)
    groups = groups_along(scores.shape, [3])
    shares = masked_softmax(builder, scores, kept, groups)
    shape = (batch, heads, length, values.shape[3])
    result = matrix_product(builder, shares, values, shape)
    if node.tensor().ndim == 4:
        return result
    return builder.rearranged(result, lambda y: y.swapaxes(1, 2).reshape(batch, length, -1))


def masked_softmax(builder: Builder, x: Signal, kept: Array, groups: Indices) -> Signal:
    """Return the Softmax of the kept entries in each group, and zero for the others.

    Groups with as many kept entries share a stage.
    """
    kept = np.broadcast_to(kept, x.shape).ravel()[groups]
    if kept.all():
        return builder.activated(x, Softmax(groups))
    counts = kept.sum(axis=1)
    if not counts.all():
        raise InputError("its mask hides a whole row, on which runtimes disagree")
    scores, shares = builder.places(x).ravel(), np.full(x.size, -1)
    for count in np.unique(counts):
        entries = groups[kept & (counts == count)[:, None]]
        softmax = Softmax(np.arange(entries.size).reshape(-1, count))
        shares[entries] = builder.selected(scores[entries], softmax)
    return Signal(shares, x.shape, x.dtype)


def _check_settings(node: Node) -> None:
    for slot, name in _CACHES.items():
        if node.has(slot):
            raise InputError(f"its input {name} is not supported")
    dtype = node.tensor().dtype
    if dtype.itemsize == 2:
        raise InputError(
            f"in {dtype.name}, runtimes round its steps differently: export with an opset "
            "below 23, where each step is a node"
        )
    if any(node.tensor(slot).dtype != dtype for slot in (1, 2)):
        raise InputError("its queries, keys and values differ in type")
    wide_enough = (None, TensorProto.DOUBLE, *([TensorProto.FLOAT] * (dtype != np.float64)))
    if node["softmax_precision"] not in wide_enough:
        raise InputError("its softmax_precision has fewer bits than float32 or its input")
    if not 0 <= node["softcap"] < math.inf or not 0 < (node["scale"] or 1) < math.inf:
        raise InputError("its scale and its softcap must be positive and finite")
    if node["scale"] == 0:
        raise InputError("runtimes disagree on a scale of zero")


def _heads(node: Node, slot: int, attribute: str) -> Signal:
    """Return an operand as (batch, heads, length, width)."""
    x, heads = node.tensor(slot), node[attribute]
    if not isinstance(x, Signal):  # such as learned queries
        zeros = Signal(np.full(x.size, -1), x.shape, x.dtype)
        x = node.builder.shifted(zeros, node.reals(slot))
    if x.ndim == node.tensor().ndim == 4 and heads in (None, x.shape[1]):
        return x
    if not x.ndim == node.tensor().ndim == 3 or not heads or heads < 0 or x.shape[2] % heads:
        raise InputError(f"its {attribute} does not fit the shape {list(x.shape)}")
    shape = (*x.shape[:2], heads, -1)
    return node.builder.rearranged(x, lambda entries: entries.reshape(shape).swapaxes(1, 2))


def _shared(node: Node, slot: int, heads: int) -> Signal:
    """Return the keys or values, with each head repeated for the query heads that share it."""
    x = _heads(node, slot, "kv_num_heads")
    if heads % x.shape[1]:
        raise InputError(f"its {heads} query heads cannot share {x.shape[1]} heads of keys")
    return node.builder.rearranged(x, lambda entries: entries.repeat(heads // x.shape[1], axis=1))


def _scores(node: Node, queries: Signal, keys: Signal, shape: Shape) -> Signal:
    builder = node.builder
    scale = np.array(node["scale"] or 1 / math.sqrt(queries.shape[3]))
    scores = matrix_product(builder, queries, keys, shape)
    scores = builder.scaled(scores, Factors(scale, 2 * (not node["scale"]), _SCALE_ROUNDINGS))
    if cap := node["softcap"]:
        squashed = builder.activated(divide(node, scores, np.array(cap)), Tanh())
        scores = builder.scaled(squashed, Factors(np.array(cap)))
    return scores


def _masked(node: Node, scores: Signal) -> tuple[Signal, Array]:
    """Return the scores with the mask's finite part added, and which of them count."""
    ahead = np.arange(scores.shape[3]) - np.arange(scores.shape[2])[:, None]
    kept = (ahead <= 0) | (not node["is_causal"])
    for sign, reach in (-1, node["left_window_size"]), (1, node["right_window_size"]):
        if reach < -1:
            raise InputError("its window sizes must be -1 or more")
        kept &= (sign * ahead <= reach) | (reach < 0)
    if not node.has(_MASK):
        return scores, kept
    mask = node.tensor(_MASK)
    fits = np.broadcast_shapes(mask.shape, scores.shape) == scores.shape
    if not fits or mask.shape[-1:] != scores.shape[-1:]:
        raise InputError(f"its attn_mask of shape {list(mask.shape)} does not cover its scores")
    if mask.dtype not in (bool, scores.dtype):
        raise InputError(f"its attn_mask must hold booleans or {scores.dtype.name}")
    if isinstance(mask, Signal):
        total = add(node, scores, mask)
        assert isinstance(total, Signal)
        return total, kept
    if mask.dtype == bool:
        return scores, kept & mask
    offsets, counts = split_mask(mask)
    return node.builder.shifted(scores, offsets), kept & counts


def split_mask(mask: Array) -> tuple[Array, Array]:
    """Return what an additive mask adds to the scores that it keeps, and which those are."""
    values = mask.astype(np.float64)
    if not (values < np.inf).all():
        raise InputError("its mask holds a value that is NaN or plus infinity")
    return np.where(values > -np.inf, values, 0.0), values > -np.inf
