"""The table of TFLite's operators, and the view of one that its translation gets."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reludiff.formats.tflite.flatbuffer import Operator, Tensor, default_options
from reludiff.formats.tflite.graph import QUANTISED, UNLIMITED, Graph, grid_of
from reludiff.support.errors import InputError

# By the number of each in the schema: none, RELU, RELU_N1_TO_1 and RELU6.
_FUSED_ACTIVATIONS = {0: UNLIMITED, 1: (0.0, math.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
_FUSED = "FusedActivationFunction"


class Step:
    """One operator of the program, with the graph that it is written into."""

    def __init__(self, graph: Graph, operator: Operator, table: str) -> None:
        self.graph, self.kind = graph, operator.kind
        self.inputs, self.outputs = operator.inputs, operator.outputs
        self._options = operator.options
        if table and not operator.table:
            self._options = default_options(table, TABLES[table])
        elif table and operator.table != table:
            raise InputError(f"its options are {operator.table}, and not {table}")
        elif table and operator.fields > len(TABLES[table]):
            raise InputError("it has an option that is newer than this reader")

    def __getitem__(self, option: str) -> Any:
        return self._options[option]

    @property
    def result(self) -> Tensor:
        return self.graph.tensors[self.outputs[0]]

    def has(self, slot: int) -> bool:
        return slot < len(self.inputs) and self.inputs[slot] >= 0

    def tensor(self, slot: int = 0) -> Tensor:
        if not self.has(slot):
            raise InputError(f"its input {slot} is missing")
        return self.graph.tensors[self.inputs[slot]]

    def is_constant(self, slot: int) -> bool:
        return self.has(slot) and self.inputs[slot] in self.graph.constants

    def constant(self, slot: int) -> Tensor:
        """Return a constant as it is stored, before any DEQUANTIZE."""
        if not self.is_constant(slot):
            raise InputError(f"{self.tensor(slot).name!r} must be a constant")
        return self.graph.constants[self.inputs[slot]]

    def integers(self, slot: int) -> list[int]:
        """Return a constant that is a shape, a list of axes or the like."""
        x = self.constant(slot)
        if x.dtype not in ("int32", "int64") or x.values is None:
            raise InputError(f"{x.name!r} must hold whole numbers")
        return x.values.ravel().tolist()

    def read(self, slot: int = 0, channels_first: bool = False) -> str:
        """Return an operand that has the result's type, in real units."""
        x = self.tensor(slot)
        if x.dtype != self.result.dtype:
            raise InputError(f"it takes {x.dtype} and gives {self.result.dtype}")
        if x.dtype in QUANTISED:
            grid_of(x)  # only weights may have a scale for each channel
        if channels_first and len(x.shape) != 4 and not self.is_constant(slot):
            raise InputError(f"it needs an image of four axes, and gets {list(x.shape)}")
        return self.graph.read(self.inputs[slot], channels_first)

    def copied(self, slot: int = 0, channels_first: bool = False, output: int = 0) -> str:
        """Return an operand whose integers the kernel takes to be on the result's grid."""
        x, y = self.tensor(slot), self.graph.tensors[self.outputs[output]]
        alike = np.array_equal(x.scale, y.scale) and np.array_equal(x.zero, y.zero)
        if x.dtype != y.dtype or not (alike or x.dtype == "float32"):
            raise InputError("its input and its output must have one type, scale and zero point")
        return self.read(slot, channels_first)

    def is_channels_first(self, slots: Sequence[int] = (0,)) -> bool:
        """Whether these operands, which may meet in either layout, best do so channels-first."""
        varying = [k for k in slots if not self.is_constant(k)]
        are_images = all(len(self.tensor(k).shape) == 4 for k in varying)
        is_held = any(self.graph.written[self.inputs[k]].channels_first for k in varying)
        return are_images and is_held and len(self.result.shape) == 4

    def finish(self, x: str, channels_first: bool = False) -> None:
        """Make `x` the result, after the fused activation if the options have one."""
        fused = self._options.get(_FUSED, 0)
        if fused not in _FUSED_ACTIVATIONS:
            raise InputError("of fused activations, only the ReLUs are supported")
        self.graph.define(self.outputs[0], x, channels_first, _FUSED_ACTIVATIONS[fused])


Translate: TypeAlias = Callable[[Step], None]


class Rule(NamedTuple):
    translate: Translate
    most_inputs: int
    table: str


RULES: dict[str, Rule] = {}
TABLES: dict[str, tuple[str, ...]] = {}


def rule(
    kinds: str, most_inputs: int = 1, table: str = "", fields: str = ""
) -> Callable[[Translate], Translate]:
    """Enter a function in the table, for each of the names between spaces.

    Args:
        table: The type of the operator's options, if it has any that matter.
        fields: All its fields, in the schema's order. A file that sets a later one is refused.
    """

    def enter(translate: Translate) -> Translate:
        RULES.update(dict.fromkeys(kinds.split(), Rule(translate, most_inputs, table)))
        if table:
            TABLES[table] = tuple(fields.split())
        return translate

    return enter
