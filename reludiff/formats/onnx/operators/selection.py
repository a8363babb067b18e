"""Operators that pick, repeat, pad and join entries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import ANY_NUMBER, Node, normal_axes, normal_axis, operator
from reludiff.formats.onnx.operators.layout import rearranged
from reludiff.formats.onnx.tensors import MAX_ENTRIES, MAX_NEURONS, Shape, check_size
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError


@operator("Slice", 5, takes_integers=True, starts=list, ends=list, axes=list)
def slice_node(node: Node) -> Tensor:
    x, starts, ends = node.tensor(), node.integers(1, "starts"), node.integers(2, "ends")
    if starts is None or ends is None:
        raise InputError("its starts or ends are missing")
    axes = normal_axes(node.integers(3, "axes") or range(len(starts)), x.ndim)
    steps = node.integers(4) or [1] * len(starts)
    cuts = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and end >= 2**31 - 1:
            raise InputError(
                "runtimes disagree on a backward slice that ends at the largest integer"
            )
        # Going backwards from before the first entry, ONNX takes that entry and Python does not.
        cuts[axis] = slice(max(start, -x.shape[axis]), end, step)
    return rearranged(node, x, lambda entries: entries[tuple(cuts)])


@operator("Gather", 2, takes_integers=True, axis=0)
def gather(node: Node) -> Tensor:
    x, indices = node.tensor(), node.constant(1)
    axis = normal_axis(node["axis"], x.ndim)
    _reserve(node, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    return rearranged(node, x, lambda entries: entries.take(indices, axis))


@operator("ai.onnx.ml.ArrayFeatureExtractor", 2)
def extract_features(node: Node) -> Tensor:
    """It picks columns. A vector counts as one row."""
    x, columns = node.tensor(), node.integers(1)
    if not columns or min(columns) < 0:
        raise InputError("it must name some columns, counted from the first")
    _reserve(node, (*x.shape[:-1], len(columns)))
    return rearranged(node, x, lambda entries: np.atleast_2d(entries).take(columns, -1))


@operator("GatherND", 2, takes_integers=True, batch_dims=0)
def gather_nd(node: Node) -> Tensor:
    x, indices = node.tensor(), node.constant(1)
    if node["batch_dims"] or indices.dtype.kind != "i" or not indices.shape[-1]:
        raise InputError("it is supported with whole numbers as indices, and without batch_dims")
    _reserve(node, (*indices.shape[:-1], *x.shape[indices.shape[-1] :]))
    return rearranged(node, x, lambda entries: entries[tuple(np.moveaxis(indices, -1, 0))])


@operator("Where", 3, "one of the last two")
def where(node: Node) -> Tensor:
    """A constant mask fills some entries with constants."""
    mask, yes, no = node.constant(0).astype(bool), node.tensor(1), node.tensor(2)
    shape = np.broadcast_shapes(mask.shape, yes.shape, no.shape)
    _reserve(node, shape)
    if isinstance(yes, Signal):
        x, kept, filler = yes, mask, node.reals(2)
    elif isinstance(no, Signal):
        x, kept, filler = no, ~mask, node.reals(1)
    else:
        return np.where(mask, yes, no)
    kept = np.broadcast_to(kept, shape)
    masked = node.builder.rearranged(x, lambda places: np.where(kept, places, -1))
    return node.builder.shifted(masked, np.where(kept, 0.0, filler))


@operator("Expand", 2, takes_integers=True)
def expand(node: Node) -> Tensor:
    shape = np.broadcast_shapes(node.tensor().shape, tuple(node.integers(1) or ()))
    _reserve(node, shape)
    return rearranged(node, node.tensor(), lambda entries: np.broadcast_to(entries, shape))


@operator("Tile", 2, takes_integers=True)
def tile(node: Node) -> Tensor:
    x, repeats = node.tensor(), node.integers(1) or []
    if len(repeats) != x.ndim:
        raise InputError(f"it has {len(repeats)} repeats for {x.ndim} axes")
    _reserve(node, tuple(n * count for n, count in zip(x.shape, repeats, strict=True)))
    return rearranged(node, x, lambda entries: np.tile(entries, repeats))


@operator("Split", 2, takes_integers=True, axis=0, split=list, num_outputs=int)
def split(node: Node) -> list[Tensor]:
    x, count = node.tensor(), len(node.proto.output)
    axis = normal_axis(node["axis"], x.ndim)
    length = x.shape[axis]
    each = -(-length // count)
    sizes = node.integers(1, "split") or [each] * (count - 1) + [length - each * (count - 1)]
    if (
        sum(sizes) != length
        or min(sizes) < 0
        or {len(sizes), node["num_outputs"] or count} != {count}
    ):
        raise InputError(f"it cannot split {length} entries into {count} parts of sizes {sizes}")
    cuts = np.cumsum(sizes)[:-1]
    if not isinstance(x, Signal):
        return list(np.split(x, cuts, axis))
    parts = np.split(node.builder.places(x), cuts, axis)
    return [replace(x, content=part.ravel(), shape=part.shape) for part in parts]


@operator("Concat", ANY_NUMBER, "any", axis=int)
def concat(node: Node) -> Tensor:
    parts = [node.tensor(slot) for slot in range(len(node.inputs))]
    axis = normal_axis(node["axis"], parts[0].ndim)
    _reserve(node, (sum(part.size for part in parts),))
    if len({part.dtype for part in parts}) > 1:
        raise InputError("its inputs differ in type")
    signals = [part for part in parts if isinstance(part, Signal)]
    if not signals:
        return np.concatenate([node.constant(slot) for slot in range(len(parts))], axis)
    places = np.concatenate(_places_apart(node, parts), axis)
    constants = [
        np.zeros(x.shape) if isinstance(x, Signal) else node.reals(k) for k, x in enumerate(parts)
    ]
    grid = signals[0].grid if len({x.grid for x in signals}) == 1 else None
    joined = Signal(places.ravel(), places.shape, signals[0].dtype, grid)
    return node.builder.shifted(joined, np.concatenate(constants, axis))


@operator("Pad", 4, mode="constant", pads=list, value=float)
def pad(node: Node) -> Tensor:
    x, mode = node.tensor(), node["mode"]
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise InputError(f"its mode {mode!r} is not supported")
    pads = _pads(node)
    _reserve(
        node, tuple(n + max(a, 0) + max(b, 0) for n, (a, b) in zip(x.shape, pads, strict=True))
    )
    origins = _padded_origins(x.shape, pads, mode)
    setting = node.setting(2, "value")
    value = np.zeros(()) if setting is None or np.size(setting) == 0 else np.reshape(setting, ())
    filler = value.astype(x.dtype)
    if not isinstance(x, Signal):
        return np.append(x, filler)[origins]
    if origins.min(initial=0) < 0 and not np.isfinite(filler):
        raise InputError("it pads with NaN or infinity; before a MaxPool, use that node's own pads")
    padded = node.builder.rearranged(x, lambda places: np.append(places, -1)[origins])
    return node.builder.shifted(padded, np.where(origins < 0, filler.astype(np.float64), 0.0))


def _places_apart(node: Node, parts: Sequence[Tensor]) -> list[Indices]:
    """Return each part's places. Rounded ones that an earlier part holds too get a stage.

    A runtime may skip the rounding for one part alone, and lowering finds such readers by stage.
    """
    builder, result = node.builder, []
    held: set[int] = set()
    for x in parts:
        places = builder.places(x) if isinstance(x, Signal) else np.full(x.shape, -1)
        if isinstance(x, Signal) and isinstance(x.grid, str):
            own = places[places >= 0].tolist()
            if not held.isdisjoint(own):
                places = builder.places(replace(x, content=builder.sums(x)))
            held.update(own)
        result.append(places)
    return result


def _pads(node: Node) -> list[tuple[int, int]]:
    """Return what is added before and after each axis."""
    rank, amounts = node.tensor().ndim, node.integers(1, "pads") or []
    axes = normal_axes(node.integers(3) or range(rank), rank)
    if len(amounts) != 2 * len(axes):
        raise InputError(f"it has {len(amounts)} pads for {len(axes)} axes")
    given = {axis: (amounts[k], amounts[k + len(axes)]) for k, axis in enumerate(axes)}
    return [given.get(axis, (0, 0)) for axis in range(rank)]


def _padded_origins(shape: Shape, pads: Sequence[tuple[int, int]], mode: Any) -> Indices:
    """Return each entry's flat index before padding, or -1. Negative pads cut first."""
    if any(max(-a, 0) + max(-b, 0) > n for n, (a, b) in zip(shape, pads, strict=True)):
        raise InputError("its negative pads cut off more than there is")
    kept = tuple(slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(shape, pads, strict=True))
    origins = np.arange(check_size(shape)).reshape(shape)[kept]
    options: dict[str, Any] = {"constant_values": -1} if mode == "constant" else {}
    return np.pad(origins, np.maximum(pads, 0), mode, **options)


def _reserve(node: Node, shape: Shape) -> None:
    varies = any(isinstance(x, Signal) for x in node.inputs)
    node.builder.reserve(shape, MAX_NEURONS if varies else MAX_ENTRIES)
