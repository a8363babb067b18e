"""Operators that only move entries, and the little that works out their shapes."""

from __future__ import annotations

import numpy as np

from reludiff.formats.onnx.tensors import Array
from reludiff.formats.tflite.flatbuffer import MAX_OPERANDS
from reludiff.formats.tflite.graph import TO_CHANNELS_LAST
from reludiff.formats.tflite.steps import Step, rule
from reludiff.support.errors import InputError

_REFLECT = 0


@rule("RESHAPE SQUEEZE EXPAND_DIMS", 2)
def reshape(step: Step) -> None:
    """The stated shape is the one that the next operators' own were worked out from."""
    if step.kind == "RESHAPE" and step.is_constant(1):
        target, stated = step.integers(1), step.result.shape
        if len(target) != len(stated) or any(
            n not in (-1, stated[k]) for k, n in enumerate(target)
        ):
            raise InputError(
                f"it is to give the shape {target}, but the file states {list(stated)}"
            )
    step.finish(_reshaped(step, step.copied()))


@rule("TRANSPOSE", 2)
def transpose(step: Step) -> None:
    axes = range(len(step.tensor().shape))
    step.finish(
        step.graph.node("Transpose", step.copied(), perm=[axes[k] for k in step.integers(1)])
    )


@rule("PAD PADV2", 3)
def pad(step: Step) -> None:
    """Integers are padded with their zero point, which stands for 0."""
    graph, x = step.graph, step.copied()
    value = [graph.node("Reshape", step.copied(2), graph.integers([]))] if step.has(2) else []
    step.finish(graph.node("Pad", x, _pads(step), *value))


@rule("MIRROR_PAD", 2, "MirrorPadOptions", "Mode")
def mirror_pad(step: Step) -> None:
    if step["Mode"] != _REFLECT:
        raise InputError("only the mode REFLECT is supported")
    step.finish(step.graph.node("Pad", step.copied(), _pads(step), mode="reflect"))


@rule("CONCATENATION", MAX_OPERANDS, "ConcatenationOptions", "Axis FusedActivationFunction")
def concatenation(step: Step) -> None:
    if step["FusedActivationFunction"]:
        raise InputError("it has a fused activation, which only some kernels heed")
    slots = range(len(step.inputs))
    first, axis = step.is_channels_first(slots), step["Axis"]
    parts = [step.read(k, first) for k in slots]
    axis = TO_CHANNELS_LAST[axis] if first else axis
    step.finish(step.graph.node("Concat", *parts, axis=axis), first)


@rule("SPLIT", 2, "SplitOptions", "NumSplits")
def split(step: Step) -> None:
    (axis,), shape = step.integers(0), step.tensor(1).shape
    size, rest = divmod(shape[axis], len(step.outputs))
    if rest or step["NumSplits"] != len(step.outputs):
        raise InputError(
            f"it cannot cut {shape[axis]} entries into its {len(step.outputs)} outputs"
        )
    for k, output in enumerate(step.outputs):
        settings = map(step.graph.integers, ([k * size], [(k + 1) * size], [axis]))
        step.graph.define(output, step.graph.node("Slice", step.copied(1, output=k), *settings))


@rule("SLICE", 3)
def slice_by_size(step: Step) -> None:
    """A size of -1 reaches to the end."""
    cuts = zip(step.tensor().shape, step.integers(1), step.integers(2), strict=True)
    kept = [range(start, end if size == -1 else start + size) for end, start, size in cuts]
    step.finish(_sliced(step, kept))


@rule(
    "STRIDED_SLICE",
    4,
    "StridedSliceOptions",
    "BeginMask EndMask EllipsisMask NewAxisMask ShrinkAxisMask Offset",
)
def strided_slice(step: Step) -> None:
    if step["EllipsisMask"] or step["NewAxisMask"] or step["Offset"]:
        raise InputError("ellipses, new axes and ends that are offsets are not supported")
    kept = [range(size) for size in step.tensor().shape]
    for k, (start, end, stride) in enumerate(zip(*map(step.integers, (1, 2, 3)), strict=True)):
        open_start, open_end, shrinks = (
            step[mask] >> k & 1 for mask in ("BeginMask", "EndMask", "ShrinkAxisMask")
        )
        chosen = slice(None if open_start else start, None if open_end or shrinks else end, stride)
        kept[k] = kept[k][chosen][:1] if shrinks else kept[k][chosen]
    if _is_shape(step):
        _give_shape(step, np.reshape(step.integers(0), step.tensor().shape)[np.ix_(*kept)])
    else:
        step.finish(_reshaped(step, _sliced(step, kept)))


@rule("SHAPE")
def shape_of(step: Step) -> None:
    _give_shape(step, np.array(step.tensor().shape))


@rule("PACK", MAX_OPERANDS, "PackOptions", "ValuesCount Axis")
def pack(step: Step) -> None:
    graph, slots = step.graph, range(len(step.inputs))
    if _is_shape(step):
        parts = [np.reshape(step.integers(k), step.tensor(k).shape) for k in slots]
        _give_shape(step, np.stack(parts, step["Axis"]))
    else:
        axes = graph.integers([step["Axis"]])
        rows = [graph.node("Unsqueeze", step.copied(k), axes) for k in slots]
        step.finish(graph.node("Concat", *rows, axis=step["Axis"]))


def _reshaped(step: Step, x: str) -> str:
    """Shape inference lets a Reshape change the size, so the network's reader checks that."""
    return step.graph.node("Reshape", x, step.graph.integers(step.result.shape))


def _pads(step: Step) -> str:
    pads = step.integers(1)
    if min(pads, default=0) < 0:
        raise InputError("its padding is negative")
    return step.graph.integers([*pads[::2], *pads[1::2]])


def _sliced(step: Step, kept: list[range]) -> str:
    """Keep these positions along each axis. To Slice, an end of -1 is the last entry."""
    shape = step.tensor().shape
    if not all(r and 0 <= r[0] < n and 0 <= r[-1] < n for r, n in zip(kept, shape, strict=True)):
        raise InputError("it keeps nothing, or reaches outside its input")
    ends = [r.stop if r.stop >= 0 else -n - 1 for r, n in zip(kept, shape, strict=True)]
    settings = [r.start for r in kept], ends, range(len(kept)), [r.step for r in kept]
    return step.graph.node("Slice", step.copied(), *map(step.graph.integers, settings))


def _is_shape(step: Step) -> bool:
    return step.result.dtype in ("int32", "int64")


def _give_shape(step: Step, values: Array) -> None:
    if not _is_shape(step):
        raise InputError(f"a shape cannot be {step.result.dtype}")
    result = step.result._replace(values=values.reshape(step.result.shape))
    step.graph.define_constant(step.outputs[0], result)
