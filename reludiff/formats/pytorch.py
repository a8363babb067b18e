"""A PyTorch module as an ONNX model, exported in memory by PyTorch itself."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from reludiff.support.errors import InputError, require
from reludiff.support.text import harmless

if TYPE_CHECKING:
    import onnx

    from reludiff.support.arrays import Floats

_NOT_EXPORTED = ("torch.ao.nn.quantized", "torch.ao.quantization.fake_quantize", "torch.jit")


def is_module(source: object) -> bool:
    """Whether this is a `torch.nn.Module`. Whoever has one has imported PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.nn.Module)


def exported(module: Any, examples: Sequence[Any]) -> onnx.ModelProto:
    """Return what a module computes in evaluation mode, on inputs shaped like the examples.

    The exporter's optimiser stays off: it folds a BatchNorm into rounded weights, and drops factors
    that are only close to 1.
    """
    import torch

    name = type(module).__name__
    examples = examples or _evident_examples(module)
    require("onnxscript", "torch")
    try:
        arguments = tuple(_tensor(module, x) for x in examples)
        with _evaluating(module), _quietly():
            program = torch.onnx.export(
                module, arguments, dynamo=True, optimize=False, verbose=False
            )
    except Exception as error:  # the module's own code may raise anything
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        if any(type(part).__module__.startswith(_NOT_EXPORTED) for part in module.modules()):
            cause = (
                "it is quantised or scripted. Write it to a file with "
                "torch.onnx.export(..., dynamo=False), and give that"
            )
        raise InputError(f"PyTorch cannot export {name}: {harmless(cause)}") from error
    assert program is not None
    model = program.model_proto
    model.graph.name = name
    _name_the_types(model)
    return model


def exported_to_fit(module: Any, shapes: Sequence[tuple[int, ...]]) -> onnx.ModelProto:
    """Return a module's model for inputs of these shapes, which a region or samples have.

    A single shape is that of one input without its batch axis, or that of a batch. The module is
    run on both readings to tell which. Several shapes are those of its arguments, as they stand.
    """
    if len(shapes) == 1:
        shapes = [_batch_of_one(module, tuple(shapes[0]))]
    return exported(module, [np.zeros(shape) for shape in shapes])


def _evident_examples(module: Any) -> list[Floats]:
    """Only a plain chain that starts with a dense layer shows the shape of its input."""
    from torch import nn

    first = module
    while type(first) is nn.Sequential and len(first):
        first = first[0]
    if type(first) is not nn.Linear:
        raise InputError(
            f"the module {type(module).__name__} does not show the shape of its input: give "
            "example=, or read it with reludiff.load(module, example)"
        )
    return [np.zeros((1, first.in_features))]


def _batch_of_one(module: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    as_input, as_batch = (1, *shape), (1, *shape[1:])
    on_input = _run(module, _probe(as_input))
    on_batch = _run(module, _probe(as_batch)) if len(shape) > 1 else None
    if on_input is not None and on_batch is None:
        return as_input
    if on_input is not None and on_batch is not None:
        if not _keeps_rows_apart(module, shape[1:]):
            return as_input
        if on_input.size == shape[0] * on_batch.size:  # the module does not pool the first axis
            return as_batch
    elif on_batch is not None:
        return as_batch
    readings = [str(list(each)) for each in (as_input, as_batch)[: len(shape) or 1]]
    doubt = "does not take " + " or ".join(readings)
    if on_input is not None:
        doubt = "takes both " + " and ".join(readings)
    raise InputError(
        f"the inputs have the shape {list(shape)}, and the module {type(module).__name__} {doubt}: "
        "read it with reludiff.load(module, example), where the example is a batch of one"
    )


def _keeps_rows_apart(module: Any, shape: tuple[int, ...]) -> bool:
    """Whether a first axis before this shape is a batch, and not channels or steps."""
    pair = _probe((2, *shape))
    both, first, second = (_run(module, x) for x in (pair, pair[:1], pair[1:]))
    if both is None or first is None or second is None or both.size != 2 * first.size:
        return False
    apart = np.sort(np.append(first, second))  # several outputs interleave the rows
    return bool(np.allclose(np.sort(both), apart, 1e-3, 1e-5, equal_nan=True))


def _probe(shape: tuple[int, ...]) -> Floats:
    return np.random.default_rng(0).random(shape)


def _run(module: Any, x: Floats) -> Floats | None:
    """Return all of a module's outputs, flat, or None if it does not take this input."""
    import torch
    from torch.utils._pytree import tree_leaves

    try:
        with _evaluating(module), torch.no_grad(), _quietly():
            outputs = tree_leaves(module(_tensor(module, x)))
            return np.concatenate([y.double().cpu().numpy() for y in outputs], axis=None)
    except Exception:  # the module's own code may raise anything
        return None


def _name_the_types(model: onnx.ModelProto) -> None:
    """Make each CastLike a Cast, so that a constant does not seem to depend on the input."""
    from onnx import helper

    from reludiff.formats.onnx.editor import Graph

    graph = Graph(model)
    for node in model.graph.node:
        if node.op_type == "CastLike" and (like := graph.types.get(node.input[1])):
            node.op_type = "Cast"
            node.attribute.append(helper.make_attribute("to", like.element))
            del node.input[1]


def _tensor(module: Any, values: Any) -> Any:
    """Anything but a tensor takes the type and the device of the module's weights."""
    import torch

    if isinstance(values, torch.Tensor):
        return values
    weights = next(module.parameters(), torch.empty(0))
    return torch.tensor(values, dtype=weights.dtype, device=weights.device)


@contextlib.contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Put back each part's own mode, whatever a hook has set on it, and its buffers.

    Some parts write to those in any mode, as the observers that calibrate a quantiser do.
    """
    import torch

    states = [(part, part.training, dict(vars(part))) for part in module.modules()]
    buffers = [
        (part, name, buffer, buffer.clone())
        for part in module.modules()
        for name, buffer in part.named_buffers(recurse=False)
        if not torch.nn.parameter.is_lazy(buffer)
    ]
    try:
        module.eval()
        yield
    finally:
        for part, training, state in states:
            vars(part).clear()
            vars(part).update(state)
            part.training = training  # a scripted module keeps it elsewhere
        for part, name, buffer, values in buffers:
            buffer.data = values
            setattr(part, name, buffer)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports on its own internals, and on libraries that are not installed."""
    import logging

    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
