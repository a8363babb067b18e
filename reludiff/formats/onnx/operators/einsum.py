"""Einsum, as changes of layout around one MatMul."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from reludiff.formats.onnx.affine import Affine
from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import ANY_NUMBER, Node, operator
from reludiff.formats.onnx.operators.layout import rearranged
from reludiff.formats.onnx.operators.products import matmul
from reludiff.formats.onnx.tensors import Array, Shape
from reludiff.support.errors import InputError

Labels: TypeAlias = list[str]  # a letter for each axis, or for one of an ellipsis its number

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


@operator("Einsum", ANY_NUMBER, "any", equation="")
def einsum(node: Node) -> Tensor:
    operands = [node.tensor(slot) for slot in range(len(node.inputs))]
    terms, result = _parsed(node["equation"], [x.shape for x in operands])
    sizes = _sizes(terms, [x.shape for x in operands])
    if not any(isinstance(x, Signal) for x in operands):
        node.builder.reserve(tuple(sizes.values()))  # a limit on time too
        constants = map(node.constant, range(len(operands)))
        return np.asarray(np.einsum(node["equation"], *constants)).astype(operands[0].dtype)
    if len(operands) > 2:
        raise InputError("it is supported with one or two operands: split it into several")

    def arranged(slot: int, *groups: Labels) -> Tensor:
        """Return an operand with an axis for each group of labels."""
        shape = tuple(math.prod(sizes[label] for label in group) for group in groups)
        node.builder.reserve(shape)
        order = [label for group in groups for label in group]
        x = operands[slot]
        x = node.builder.closed(x) if isinstance(x, Signal) and len(groups) > 1 else x
        return rearranged(node, x, lambda e: _along(e, terms[slot], order, sizes).reshape(shape))

    summed = [label for label in sizes if label not in result]
    if len(operands) == 1:
        order = result
        y = _row_sums(node, arranged(0, result, summed)) if summed else arranged(0, result)
    else:
        left, right = ([k for k in result if k not in other] for other in reversed(terms))
        both = [label for label in result if label not in left + right]
        order = both + left + right
        factors = [arranged(0, both, left, summed), arranged(1, both, summed, right)]
        y = matmul(replace(node, inputs=factors))
        y = _as_stored(node, y, terms, left + right, not all(set(summed) <= {*t} for t in terms))
    shape = tuple(sizes[label] for label in order)
    return rearranged(node, y, lambda entries: _along(entries.reshape(shape), order, result, sizes))


def _parsed(equation: str, shapes: list[Shape]) -> tuple[list[Labels], Labels]:
    """Return the labels of each operand's axes, and of the result's."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    matches = [match for term in (*given.split(","), wanted) if (match := _TERM.fullmatch(term))]
    misfit = InputError(f"its equation {equation!r} does not fit its operands")
    if not len(matches) == len(shapes) + 1 == given.count(",") + 2:
        raise misfit

    def labels(match: re.Match[str], unnamed: int) -> Labels:
        return [*match[1], *map(str, range(-unnamed if match[2] else 0, 0)), *match[3]]

    unnamed = [len(s) - len(m[1] + m[3]) for m, s in zip(matches, shapes, strict=False)]
    terms = [labels(match, count) for match, count in zip(matches, unnamed, strict=False)]
    counts = Counter(label for term in terms for label in term)
    once = sorted(label for label, count in counts.items() if count == 1 and label.isalpha())
    result = labels(matches[-1], max(unnamed))
    result = result if arrow else [*map(str, range(-max(unnamed), 0)), *once]
    fits = [*map(len, terms)] == [*map(len, shapes)] and len(set(result)) == len(result)
    if not fits or not counts.keys() >= set(result):
        raise misfit
    return terms, result


def _sizes(terms: list[Labels], shapes: list[Shape]) -> dict[str, int]:
    """Return each label's length. A length of 1 broadcasts."""
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, length in zip(term, shape, strict=True):
            sizes[label] = np.broadcast_shapes(sizes.get(label, 1), length)[0]
    return sizes


def _along(entries: Array, labels: Labels, order: Labels, sizes: dict[str, int]) -> Array:
    """Return entries with their axes in another order: on diagonals, and repeated as needed."""
    own = [label for label in order if label in labels]
    moved = np.einsum(entries, [*map(order.index, labels)], [*map(order.index, own)])
    missing = [k for k, label in enumerate(order) if label not in labels]
    return np.broadcast_to(np.expand_dims(moved, missing), [sizes[label] for label in order])


def _row_sums(node: Node, x: Tensor) -> Signal:
    assert isinstance(x, Signal)
    rows = np.arange(x.shape[0])
    sums = node.builder.weighted(np.ones((1, x.shape[1])), node.builder.places(x), 0 * rows, rows)
    return Signal(sums, x.shape[:1], x.dtype)


def _as_stored(node: Node, y: Tensor, terms: list[Labels], own: Labels, presums: bool) -> Tensor:
    """Name the channels' axis in the stored weights, and not in the MatMul's.

    A runtime first sums an operand over labels that the other lacks, which can make a product round
    that would not have.
    """
    if not isinstance(y, Signal) or not isinstance(y.content, Affine):
        return y
    slot = int(isinstance(node.tensor(0), Signal))
    axis = next((k for k, label in enumerate(terms[slot]) if label in own), None)
    uses = tuple(use._replace(axis=axis) for use in y.content.uses)
    return replace(
        y, content=replace(y.content, uses=uses, roundings=y.content.roundings + presums)
    )
