"""The geometry of sliding windows, which convolutions and pools share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reludiff.formats.onnx.nodes import Node
from reludiff.formats.onnx.tensors import MAX_ENTRIES, Shape, check_size
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError


class Slide(NamedTuple):
    """How a window moves along one axis of `size` entries, to `steps` positions."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    steps: int = 0

    def coordinates(self) -> Indices:
        """Return what each position reads, as (steps, kernel). Padding is outside 0..size - 1."""
        starts = np.arange(self.steps) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation


def slides_of(node: Node, shape: Shape, kernel: Sequence[int]) -> list[Slide]:
    """Read a node's window, for an input of (batch, channels, spatial axes...)."""
    rank = len(shape) - 2
    strides = node["strides"] or [1] * rank
    dilations = node["dilations"] or [1] * rank
    pads = node["pads"] or [0] * 2 * rank
    if not 0 < rank == len(kernel) == len(strides) == len(dilations) == len(pads) / 2:
        raise InputError(f"its window does not fit an input of shape {list(shape)}")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise InputError(
            "its kernel, strides and dilations must be positive, its pads not negative"
        )
    if max(*strides, *dilations, *pads) > MAX_ENTRIES:
        raise InputError(f"a stride, dilation or pad is larger than the limit of {MAX_ENTRIES:,}")
    axes = zip(shape[2:], kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
    slides = [_completed(node, Slide(*axis)) for axis in axes]
    check_size((*shape[:2], *kernel, *(slide.steps for slide in slides)))
    return slides


def window_table(slides: Sequence[Slide]) -> Indices:
    """Return (positions, kernel entries) of flat indices into one channel, with -1 for padding."""
    return joint_table([slide.coordinates() for slide in slides], [slide.size for slide in slides])


def joint_table(tables: Sequence[Indices], sizes: Sequence[int]) -> Indices:
    """Combine a table of (positions, coordinates) for each axis into one of flat indices, or -1."""
    joint = np.zeros((1, 1), np.int64)
    for table, size in zip(tables, sizes, strict=True):
        outer, inner = joint[:, None, :, None], table[None, :, None, :]
        inside = (outer >= 0) & (inner >= 0) & (inner < size)
        joint = np.where(inside, outer * size + inner, -1).reshape(len(joint) * len(table), -1)
    return joint


def gather_windows(places: Indices, table: Indices) -> Indices:
    """Return (batch, channels, positions, kernel entries) of a tensor's places."""
    return np.where(table >= 0, places.reshape(*places.shape[:2], -1)[:, :, table], -1)


def convolution_taps(places: Indices, slides: Sequence[Slide], groups: int) -> Indices:
    """Return one row of places for each batch entry, group and position, in that order."""
    windows = gather_windows(places, window_table(slides))
    batch, channels, positions, entries = windows.shape
    grouped = windows.reshape(batch * groups, channels // groups, positions, entries)
    return grouped.swapaxes(1, 2).reshape(batch * groups * positions, -1)


def _completed(node: Node, slide: Slide) -> Slide:
    """Apply `auto_pad` and `ceil_mode`, and count the positions."""
    size, kernel, stride, dilation, before, after, _ = slide
    reach = (kernel - 1) * dilation + 1
    mode = node["auto_pad"] or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise InputError(f"auto_pad {mode!r} is not supported")
    if mode != "NOTSET" and (before or after):
        raise InputError("it has both auto_pad and pads")
    if mode.startswith("SAME"):
        total = (-(-size // stride) - 1) * stride + reach - size
        # onnxruntime cuts the input where the total is below -1, and pads pools as if not dilated.
        if total < -1 or (reach > kernel and node.proto.op_type != "Conv"):
            raise InputError("runtimes disagree on auto_pad for this window: give explicit pads")
        total = max(total, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        after = total - before
    room = before + size + after - reach
    steps = room // stride + 1
    if node.attributes.get("ceil_mode") and room % stride and steps * stride < before + size:
        if mode != "NOTSET":
            raise InputError("runtimes disagree on ceil_mode with auto_pad: give explicit pads")
        steps += 1
    if steps < 1:
        raise InputError(f"its window of {reach} is larger than its input of {size}")
    return Slide(size, kernel, stride, dilation, before, after, steps)
