"""A PyTorch module as an ONNX model, exported in memory by PyTorch itself."""

from __future__ import annotations

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from reludiff.support.errors import InputError, require
from reludiff.support.text import harmless

if TYPE_CHECKING:
    import onnx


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
    if not examples:
        raise InputError(f"{name} is a PyTorch module: read it with reludiff.load(module, example)")
    require("onnxscript", "torch")
    try:
        arguments = tuple(_tensor(module, x) for x in examples)
        with _evaluating(module), _quietly():
            program = torch.onnx.export(
                module, arguments, dynamo=True, optimize=False, verbose=False
            )
    except Exception as error:  # the module's own code may raise anything
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"PyTorch cannot export {name}: {harmless(cause)}") from error
    assert program is not None
    model = program.model_proto
    model.graph.name = name
    _name_the_types(model)
    return model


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
    """Put back each part's own mode, and whatever a hook has set on it while it was traced."""
    states = [(part, dict(vars(part))) for part in module.modules()]
    try:
        module.eval()
        yield
    finally:
        for part, state in states:
            vars(part).clear()
            vars(part).update(state)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports on its own internals, and on libraries that are not installed."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
