"""ConvTranspose, as a stencil with one kernel for each filter and phase of the stride."""

from __future__ import annotations

import numpy as np

from reludiff.formats.onnx.affine import Use
from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.nodes import Node, along_axis, operator
from reludiff.formats.onnx.tensors import MAX_NEURONS, check_size
from reludiff.formats.onnx.windows import Slide, gather_windows, joint_table
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError


@operator(
    "ConvTranspose",
    3,
    auto_pad=str,
    dilations=list,
    group=1,
    kernel_shape=list,
    output_padding=list,
    output_shape=list,
    pads=list,
    strides=list,
)
def conv_transpose(node: Node) -> Signal:
    x, weights, groups, builder = node.signal(), node.reals(1), node["group"], node.builder
    if weights.ndim != x.ndim or groups < 1 or len(weights) % groups or len(weights) != x.shape[1]:
        raise InputError(
            f"weights of shape {list(weights.shape)} in {groups} groups do not fit an input of "
            f"shape {list(x.shape)}"
        )
    slides = _slides(node)
    batch, filters = x.shape[0], weights.shape[1] * groups
    shape = (batch, filters, *(slide.size for slide in slides))
    check_size(shape, MAX_NEURONS)

    phases, entries, reads = zip(*map(_phases, slides), strict=True)
    builder.reserve((*x.shape[:2], *(n for table in reads for n in table.shape)))
    builder.reserve((*weights.shape[:2], *(n for table in entries for n in table.shape)))
    phase_of = joint_table([phase[:, None] for phase in phases], [*map(len, entries)]).ravel()
    entry_of = joint_table(entries, weights.shape[2:])
    windows = gather_windows(builder.places(x), joint_table(reads, x.shape[2:]))
    taps = windows.reshape(batch * groups, -1, *windows.shape[2:]).swapaxes(1, 2)
    stored = weights.reshape(groups, -1, weights.shape[1], np.prod(weights.shape[2:]))
    kernels = np.where(entry_of >= 0, stored[..., entry_of], 0.0).transpose(0, 2, 3, 1, 4)
    sums = builder.weighted(
        kernels.reshape(filters * len(entry_of), -1),
        taps.reshape(batch * groups * len(phase_of), -1),
        np.arange(filters).reshape(groups, -1, 1) * len(entry_of) + phase_of,
        np.arange(batch * groups * len(phase_of)).reshape(batch, groups, 1, -1),
        Use("weights", node.number, 1, 1),
    )
    result = Signal(sums, shape, x.dtype)
    if not node.has(2):
        return result
    if node.reals(2).shape != (filters,):
        raise InputError(f"it has {filters} filters, and its bias must have one entry for each")
    bias = along_axis(node.reals(2), 1, result.ndim)
    return builder.shifted(result, bias, Use("bias", node.number, 2))


def _slides(node: Node) -> list[Slide]:
    """Return the window of the Conv that this is the transpose of: `size` is our output's."""
    sizes, kernel = node.signal().shape[2:], node.constant(1).shape[2:]
    rank, mode = len(sizes), node["auto_pad"] or "NOTSET"
    strides, dilations = node["strides"] or [1] * rank, node["dilations"] or [1] * rank
    pads, extras = node["pads"] or [0] * 2 * rank, node["output_padding"] or [0] * rank
    wanted = node["output_shape"] or [None] * rank
    lengths = {len(pads) / 2, *map(len, (strides, dilations, extras, wanted))}
    if not rank or lengths != {rank} or node["kernel_shape"] not in (None, list(kernel)):
        raise InputError(f"its window does not fit an input of shape {list(node.signal().shape)}")
    if min(*kernel, *strides, *dilations) < 1 or min(*pads, *extras) < 0:
        raise InputError(
            "its kernel, strides and dilations must be positive, its pads not negative"
        )
    if max(*strides, *dilations, *pads, *extras) > MAX_NEURONS:
        raise InputError(f"a stride, dilation or pad is larger than the limit of {MAX_NEURONS:,}")
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise InputError(f"auto_pad {mode!r} is not supported")
    if mode != "NOTSET" and any(pads):
        raise InputError("it has both auto_pad and pads")
    slides = []
    for k, steps in enumerate(sizes):
        full = (steps - 1) * strides[k] + (kernel[k] - 1) * dilations[k] + 1 + extras[k]
        before, after, size = pads[k], pads[rank + k], wanted[k]
        if size is None and mode.startswith("SAME"):
            size = steps * strides[k]
        if size is not None:
            cut = full - size
            if cut < 0 and (cut < -1 or mode != "NOTSET"):
                raise InputError("runtimes disagree on an output this large: give explicit pads")
            if cut % 2 and cut > 0 and node.opset < 11:
                raise InputError("runtimes disagree on uneven pads here: give explicit pads")
            before = cut // 2 if mode == "SAME_UPPER" else cut - cut // 2
            after = cut - before
        if full - before - after < 1:
            raise InputError("its pads leave no output")
        window = kernel[k], strides[k], dilations[k], before, after
        slides.append(Slide(full - before - after, *window, steps))
    return slides


def _phases(slide: Slide) -> tuple[Indices, Indices, Indices]:
    """Return each output's phase, each phase's kernel entries, and what each output reads there.

    Input i reaches output o through entry k where o + before = i * stride + k * dilation. So the
    entries that reach o depend only on the remainder of o + before. Rows are filled up with -1.
    """
    shifted = np.arange(slide.size) + slide.before
    remainders, phase_of = np.unique(shifted % slide.stride, return_inverse=True)
    check_size((slide.size, slide.kernel))
    fits = np.arange(slide.kernel) * slide.dilation % slide.stride == remainders[:, None]
    entries = np.sort(np.where(fits, np.arange(slide.kernel), -1), axis=1)[:, ::-1]
    entries = entries[:, : max(1, fits.sum(axis=1).max())]
    reads = (shifted[:, None] - entries[phase_of] * slide.dilation) // slide.stride
    return phase_of, entries, np.where(entries[phase_of] >= 0, reads, -1)
