"""Scatters with constant indices, which overwrite entries or add to them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import Node, normal_axis, operator
from reludiff.formats.onnx.operators.arithmetic import add
from reludiff.formats.onnx.operators.layout import rearranged
from reludiff.formats.onnx.operators.selection import concat
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError

_REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@operator("ScatterND", 3, "any", reduction="none")
def scatter_nd(node: Node) -> Tensor:
    entries, indices = _entries(node), _indices(node)
    node.builder.reserve((*indices.shape[:-1], *entries.shape[indices.shape[-1] :]))
    return _scattered(node, entries[tuple(np.moveaxis(indices, -1, 0))])


@operator("Scatter ScatterElements", 3, "any", axis=0, reduction="none")
def scatter_elements(node: Node) -> Tensor:
    return _scattered(node, _along_axis(node))


@operator("GatherElements", 2, takes_integers=True, axis=0)
def gather_elements(node: Node) -> Tensor:
    chosen = _along_axis(node)
    return rearranged(node, node.tensor(), lambda entries: entries.ravel()[chosen])


def _entries(node: Node) -> Indices:
    return np.arange(node.tensor().size).reshape(node.tensor().shape)


def _indices(node: Node) -> Indices:
    if node.constant(1).dtype.kind != "i":
        raise InputError("its indices must be whole numbers")
    return node.constant(1)


def _along_axis(node: Node) -> Indices:
    """Return the entry that each index names: it stands for one coordinate of its own position."""
    entries, indices = _entries(node), _indices(node)
    if indices.ndim != entries.ndim:
        raise InputError("its indices must have as many axes as its data")
    where: list[Indices] = list(np.indices(indices.shape, sparse=True))
    where[normal_axis(node["axis"], entries.ndim)] = indices
    return entries[tuple(where)]


def _scattered(node: Node, targets: Indices) -> Tensor:
    """Return the data, with each update applied to the flat entry that `targets` names."""
    x, updates, reduction = node.tensor(0), node.tensor(2), node["reduction"]
    if np.shape(targets) != updates.shape or x.dtype != updates.dtype:
        raise InputError("its updates do not fit its data and indices")
    targets = np.ravel(targets)
    most = np.bincount(targets, minlength=1).max()
    if reduction == "none":
        if most > 1:
            raise InputError("runtimes disagree on an index that is given twice")
        origins = _entries(node)
        origins.flat[targets] = x.size + np.arange(updates.size)
        flat = [rearranged(node, part, np.ravel) for part in (x, updates)]
        joined = concat(replace(node, inputs=flat, attributes={"axis": 0}))
        return rearranged(node, joined, lambda entries: entries[origins])
    if not isinstance(x, Signal) and not isinstance(updates, Signal) and reduction in _REDUCTIONS:
        result = x.flatten()
        _REDUCTIONS[reduction].at(result, targets, updates.ravel())
        return result.reshape(x.shape)
    if reduction != "add":
        raise InputError(f"its reduction {reduction!r} is not supported: only none and add are")
    node.builder.reserve((x.size, most))
    table = _grouped(targets, x.size, most)
    if isinstance(updates, Signal):
        taps, rows = np.append(node.builder.places(updates), -1)[table], np.arange(x.size)
        sums = node.builder.weighted(np.ones((1, most)), taps, 0 * rows, rows)
        data = x if isinstance(x, Signal) else node.reals(0)
        return add(node, data, Signal(sums, x.shape, x.dtype))
    rounds = np.append(node.reals(2), 0.0)[table.T]
    return reduce(partial(add, node), rounds.reshape(-1, *x.shape), x)


def _grouped(targets: Indices, size: int, most: int) -> Indices:
    """Return, for each of `size` entries, the updates that go to it, and then -1."""
    order = np.argsort(targets, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    table = np.full((size, max(most, 1)), -1)
    table[targets[order], ranks] = order
    return table
