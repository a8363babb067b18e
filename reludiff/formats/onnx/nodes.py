"""The table of operators, and the view of one node that an operator's function gets."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import onnx
from onnx import AttributeProto, helper

from reludiff.formats.onnx.builder import Builder, Signal, Tensor
from reludiff.formats.onnx.tensors import Array, Shape, is_float
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError

# Which of a node's operands may depend on the network's input.
Varying = Literal["none", "first", "one of the last two", "any"]
ANY_NUMBER = 1 << 20

_ATTRIBUTE_TYPES: dict[type, tuple[int, ...]] = {
    bool: (AttributeProto.INT,),
    int: (AttributeProto.INT,),
    float: (AttributeProto.FLOAT,),
    str: (AttributeProto.STRING,),
    list: (AttributeProto.INTS,),
    tuple: (AttributeProto.FLOATS,),
    onnx.TensorProto: (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR),
    object: tuple(AttributeProto.AttributeType.values()),
}


class NotASignal(InputError):
    """An operator's function needs an operand to depend on the network's input."""


@dataclass(frozen=True)
class Node:
    """One node of the graph with its operands, of which omitted ones are None."""

    proto: onnx.NodeProto
    number: int
    opset: int
    inputs: Sequence[Tensor | None]
    attributes: dict[str, Any]
    builder: Builder

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def has(self, slot: int) -> bool:
        return slot < len(self.inputs) and self.inputs[slot] is not None

    def tensor(self, slot: int = 0) -> Tensor:
        tensor = self.inputs[slot] if slot < len(self.inputs) else None
        if tensor is None:
            raise InputError(f"its input {slot} is missing")
        return tensor

    def signal(self, slot: int = 0) -> Signal:
        tensor = self.tensor(slot)
        if not isinstance(tensor, Signal):
            raise NotASignal("it is not supported on constants alone")
        return tensor

    def constant(self, slot: int) -> Array:
        tensor = self.tensor(slot)
        if isinstance(tensor, Signal):
            raise InputError(f"its input {slot} must be a constant")
        return tensor

    def reals(self, slot: int) -> Array:
        """Return a constant of finite floating-point numbers, as float64."""
        constant = self.constant(slot)
        name = self.proto.input[slot]
        if not is_float(constant.dtype):
            raise InputError(f"{name!r} holds {constant.dtype.name}, not floating-point numbers")
        values = constant.astype(np.float64)
        if not np.isfinite(values).all():
            raise InputError(f"{name!r} holds a value that is NaN or infinite")
        return values

    def setting(self, slot: int, attribute: str) -> Any:
        """Return what older opsets give as an attribute and newer ones as an input, or None."""
        old = self.attributes.get(attribute)
        if self.has(slot) and old is not None:
            raise InputError(f"it gives {attribute} both as an attribute and as an input")
        return self.constant(slot) if self.has(slot) else old

    def integers(self, slot: int, attribute: str = "") -> list[int] | None:
        """Return a setting that is a list of whole numbers, or None."""
        setting = self.setting(slot, attribute)
        if setting is None:
            return None
        if np.size(setting) and np.asarray(setting).dtype.kind not in "iu":
            raise InputError(f"its input {slot} must hold whole numbers")
        return np.ravel(setting).tolist()


Reading = Callable[
    [Node], "Tensor | Sequence[Tensor | None]"
]  # None: a result that is not modelled
_Function = TypeVar("_Function", bound=Reading)


class Operator(NamedTuple):
    """How to read a kind of node. An attribute maps to its default, or its type if it has none."""

    read: Reading
    most_inputs: int
    varying: Varying
    takes_integers: bool
    attributes: dict[str, Any]

    def settings(self, node: onnx.NodeProto) -> dict[str, Any]:
        """Return a node's attributes with the defaults filled in. Unknown ones are refused."""
        values = {k: None if isinstance(v, type) else v for k, v in self.attributes.items()}
        for attribute in node.attribute:
            if attribute.name not in self.attributes:
                raise InputError(f"its attribute {attribute.name!r} is not supported")
            default = self.attributes[attribute.name]
            kind = default if isinstance(default, type) else type(default)
            if attribute.type not in _ATTRIBUTE_TYPES[kind] or attribute.ref_attr_name:
                raise InputError(f"its attribute {attribute.name!r} has the wrong type")
            value = helper.get_attribute_value(attribute)
            if kind is bool and value not in (0, 1):
                raise InputError(f"its attribute {attribute.name!r} must be 0 or 1")
            values[attribute.name] = value.decode(errors="replace") if kind is str else value
        return values

    def check_operands(self, varies: Sequence[bool]) -> None:
        """Refuse operands that are too many, or that depend on the input where they must not."""
        if len(varies) > self.most_inputs:
            raise InputError(f"it has {len(varies)} inputs, and takes at most {self.most_inputs}")
        if self.varying == "none" and any(varies):
            raise InputError("it is supported on constants only")
        if self.varying == "one of the last two" and (any(varies[:1]) or sum(varies) > 1):
            raise InputError("its condition and one of its other operands must be constants")
        if self.varying == "first" and any(varies[1:]):
            raise InputError("only its first operand may depend on the network's input")


OPERATORS: dict[str, Operator] = {}


def operator(
    names: str,
    most_inputs: int = 1,
    varying: Varying = "first",
    takes_integers: bool = False,
    **attributes: Any,
) -> Callable[[_Function], _Function]:
    """Enter a function in the table, for each of the names between spaces.

    `takes_integers` says that it also works between a QuantizeLinear and its DequantizeLinear.
    """

    def enter(read: _Function) -> _Function:
        for name in names.split():
            OPERATORS[name] = Operator(read, most_inputs, varying, takes_integers, attributes)
        return read

    return enter


def normal_axis(axis: int, rank: int) -> int:
    """Return an axis counted from the front."""
    if not -rank <= axis < rank:
        raise InputError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def normal_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    """Return distinct axes counted from the front."""
    normal = tuple(normal_axis(axis, rank) for axis in axes)
    if len(set(normal)) < len(normal):
        raise InputError(f"the axes {list(axes)} name one axis twice")
    return normal


def groups_along(shape: Shape, axes: Sequence[int]) -> Indices:
    """Return the numbers of a tensor's entries, with a row for those that differ only on `axes`."""
    entries = np.arange(math.prod(shape)).reshape(shape)
    count = math.prod(shape[axis] for axis in axes)
    return np.moveaxis(entries, axes, range(-len(axes), 0)).reshape(-1, count)


def along_axis(values: Array, axis: int, rank: int) -> Array:
    """Return a constant shaped so that its first axis meets `axis` of a tensor."""
    after = rank - normal_axis(axis, rank) - values.ndim
    if after < 0:
        raise InputError(f"the shape {list(values.shape)} does not fit from axis {axis}")
    return values.reshape(values.shape + (1,) * after)
