"""Loading and saving networks in each format."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from reludiff.formats.nnet import read_nnet, write_nnet
from reludiff.formats.pytorch import exported, exported_to_fit, is_module
from reludiff.network import Network
from reludiff.network.layouts import order_of
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, is_path, keeping_pipes, reading, write_bytes
from reludiff.support.floating import in_standard_mode

if TYPE_CHECKING:
    import onnx
    import torch

    from reludiff.claim.region import Region

Source: TypeAlias = "Network | PathLike | onnx.ModelProto | torch.nn.Module"

_ONNX_START = b"\x08"  # the tag of ir_version, a model's first field
_NNET_STARTS = (b"//", *(b"%d" % digit for digit in range(10)))
_UTF16_MARKS = b"\xff\xfe", b"\xfe\xff"
_TFLITE_MARK = b"TFL3"  # after the offset of the root table
FORMATS = ".nnet", ".onnx", ".tflite"
_OTHER_FORMATS = (
    (b"PK\x03\x04", "a zip archive, such as a PyTorch or Keras file: export the model to ONNX"),
    (b"\x89HDF", "an HDF5 file, such as a Keras model: export the model to ONNX"),
    (b"\x80", "a pickle, which is never opened: export the model to ONNX"),
    (b"version https://git-lfs", "a Git LFS pointer: run `git lfs pull` to get the network"),
)


def load(source: Source, example: Any = None) -> Network:
    """Read a `.nnet`, ONNX or TFLite file, gzipped or not, an `onnx.ModelProto`, or a module.

    A file's content decides its format, and its name where the content leaves doubt. A
    `torch.nn.Module` is exported to ONNX in memory, in evaluation mode, and is left as it was.

    Args:
        example: An input, or a tuple with one for each of several. A module needs it, as a batch of
            one, unless it is a `Sequential` that starts with a `Linear`. For an ONNX model it fixes
            the sizes that are left open.

    Raises:
        InputError: The file is missing or malformed, or holds something unsupported.
    """
    examples = () if example is None else example if isinstance(example, tuple) else (example,)
    if is_module(source):
        source = exported(source, examples)
    return load_sized(source, lambda: [tuple(np.shape(x)) for x in examples])


def matched(a: Network, b: Network, channels_last: str | None) -> Network:
    """Return B in A's layout, if one of the two is named as the one with its channels last."""
    if channels_last is None:
        return b
    from reludiff.formats.onnx.transposing import in_layout_of

    return in_layout_of(a, b, channels_last == "A")


def in_order_of(a: Network, b: Network) -> Network:
    """Return B with its input tensors in A's order, if both have the same names for them."""
    if (order := order_of(a.inputs, b.inputs)) is None:
        return b
    from reludiff.formats.onnx.transposing import with_inputs_in

    return with_inputs_in(order, b)


def load_to_fit(source: Source, region: Region) -> Network:
    """Read a network, with any sizes that it leaves open as a region's inputs have them."""
    return load_sized(source, lambda: [max(region.shapes, key=len)])


@in_standard_mode
@keeping_pipes()
def load_sized(source: Source, shapes: Callable[[], Sequence[tuple[int, ...]]]) -> Network:
    """Read a network, and ask for the shapes of its inputs only if it leaves sizes open."""
    if isinstance(source, Network):
        return source
    if is_module(source):
        source = exported_to_fit(source, shapes())
    if is_path(source):
        held = format_held(source)
        if held == ".nnet":
            return read_nnet(source)
        if held == ".tflite":
            from reludiff.formats.tflite import read_tflite

            return read_tflite(source)
    elif type(source).__name__ != "ModelProto":
        raise InputError(
            "a network is a path, an onnx.ModelProto, a torch.nn.Module or a Network, "
            f"not {type(source).__name__}"
        )
    from reludiff.formats.onnx import from_model, read_model
    from reludiff.formats.onnx.integer_ends import with_real_ends
    from reludiff.formats.onnx.sizes import sized

    if is_path(source):
        model, name = read_model(source), os.fspath(source)
    else:
        model = cast("onnx.ModelProto", source)
        name = model.graph.name or "network"
    model, integer_ends = with_real_ends(sized(model, name, shapes), name)
    return replace(from_model(model, name), integer_ends=integer_ends)


@in_standard_mode
def save(
    network: Source, path: PathLike, *, round_weights: bool = False, example: Any = None
) -> None:
    """Write a network in the format that the name gives: `.nnet` or `.onnx`, then `.gz` or not.

    Args:
        round_weights: Write the nearest float32 of weights that are not float32. Otherwise `.nnet`
            refuses them, and ONNX gets a float64 graph.
        example: As for `load`.

    Raises:
        InputError: The format cannot hold this network, or the file cannot be written.
    """
    network = load(network, example)
    if format_of(path) == ".nnet":
        write_nnet(network, path, round_weights)
    elif format_of(path) == ".onnx":
        from reludiff.formats.onnx import to_model

        write_bytes(path, to_model(network, round_weights).SerializeToString())
    else:
        raise InputError(f"{path}: the name must end in .nnet or .onnx, with or without .gz")


def format_of(path: PathLike) -> str:
    """Return a name's extension in lower case, leaving out a final `.gz`."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def format_held(path: PathLike) -> str:
    """Return which of `FORMATS` a file holds. Other well-known formats are refused by name."""
    with reading(path) as file:
        start = file.read(4096)
    if start[4:8] == _TFLITE_MARK:
        return ".tflite"
    for magic, what in _OTHER_FORMATS:
        if start.startswith(magic):
            raise InputError(f"{path}: this is {what}")
    if start.startswith(_ONNX_START):
        return ".onnx"
    if b"\0" in start and not start.startswith(_UTF16_MARKS) and format_of(path) not in FORMATS:
        raise InputError(
            f"{path}: this is neither ONNX, TFLite nor .nnet: export the model to ONNX"
        )
    is_named = format_of(path) in FORMATS and not start.startswith(_NNET_STARTS)
    return format_of(path) if is_named else ".nnet"
