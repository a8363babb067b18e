"""The nodes around a Softmax that hide some of its scores. By themselves they have no meaning."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import onnx

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.graph import kind_of
from reludiff.formats.onnx.nodes import Node, Reading
from reludiff.formats.onnx.operators.activations import softmax_groups
from reludiff.formats.onnx.operators.attention import masked_softmax, split_mask
from reludiff.formats.onnx.operators.rounding import rounded_to_type
from reludiff.formats.onnx.spellings.web import Web
from reludiff.formats.onnx.tensors import Array


def as_masking(node: onnx.NodeProto, then: onnx.NodeProto, web: Web) -> tuple[str, Reading] | None:
    """If two nodes are one step, return the tensor that it reads and how to read the second."""
    kinds = kind_of(node), kind_of(then)
    if node.attribute:
        return None
    if kinds == ("IsNaN", "Where"):
        # PyTorch mends rows that are hidden altogether. The reader has refused those.
        shares = node.input[0]
        filler = web.constant(then.input[1]) if len(then.input) == 3 else None
        is_softmax = shares in web.producers and kind_of(web.producers[shares]) == "Softmax"
        if is_softmax and filler is not None and then.input[::2] == [node.output[0], shares]:
            return shares, lambda where: where.builder.broadcast(where.signal(), filler.shape)
    elif kinds in (("Add", "Softmax"), ("Where", "Softmax")):
        operands = [web.constant(name) for name in node.input]
        if (mask := _mask(kinds[0], operands)) is not None and np.isneginf(mask).any():
            scores = next(name for name, c in zip(node.input, operands, strict=True) if c is None)
            return scores, partial(_softmax, mask)
    return None


def _mask(kind: str, operands: list[Array | None]) -> Array | None:
    """Return what a node with one operand that is no constant adds to that operand."""
    match kind, operands:
        case ("Add", [None, mask]) | ("Add", [mask, None]) if mask is not None:
            return np.asarray(mask, np.float64)
        case "Where", [np.ndarray() as test, np.ndarray() as filler, None]:
            hidden = test.astype(bool)
        case "Where", [np.ndarray() as test, None, np.ndarray() as filler]:
            hidden = ~test.astype(bool)
        case _:
            return None
    values = filler.astype(np.float64)
    return np.where(hidden, values, 0.0) if np.isneginf(values).all() else None


def _softmax(mask: Array, node: Node) -> Signal:
    offsets, kept = split_mask(mask)
    scores = rounded_to_type(node.builder, node.builder.shifted(node.signal(), offsets))
    groups = softmax_groups(replace(node, inputs=[scores]))
    return masked_softmax(node.builder, scores, kept, groups)
