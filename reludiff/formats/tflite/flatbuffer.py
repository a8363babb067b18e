"""The content of a TFLite file as plain records. Nothing in the file is trusted."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from reludiff.formats.onnx.graph import MAX_NODES
from reludiff.formats.onnx.tensors import MAX_ENTRIES, Array, Shape, check_size
from reludiff.support.errors import InputError, require
from reludiff.support.text import harmless

MAX_RANK = 8
MAX_OPERANDS = 1000

_SCHEMA_VERSION = 3
_LONGEST_NAME = 1 << 16
_STORED_TYPES = ("float32", "float16", "int8", "uint8", "int32", "int64")
_FIELDS_TO_COME = 16  # how far past a table's known fields to look for newer ones
_WIDE_CODE = 10  # where an operator code's table of fields lists builtin_code
_EMPTY_TABLE = struct.pack("<IHHi", 8, 4, 4, 4)
# How the flatbuffers package and NumPy report an offset or a length that leaves the file.
_DAMAGE = (struct.error, IndexError, TypeError, ValueError, OverflowError)


class Tensor(NamedTuple):
    """A real number is scale * (integer - zero), with one of each or one per entry of `axis`.

    Attributes:
        scale, zero: Empty if the tensor is not quantised.
        values: What a constant stores.
        fault: What keeps the tensor from being read, if anything.
    """

    name: str
    dtype: str
    shape: Shape
    scale: Array
    zero: Array
    axis: int
    values: Array | None
    fault: str


class Operator(NamedTuple):
    """Operands are numbers of tensors, with -1 for one that is left out.

    Attributes:
        table: The type of its options in the schema, or "" if it has none.
        options: The value of each field by its name in the schema.
        fields: How many fields would have to be known to know all that are set.
    """

    kind: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    table: str
    options: dict[str, Any]
    fields: int


class Program(NamedTuple):
    """The graph that an interpreter runs, with its operators in their order."""

    tensors: list[Tensor]
    operators: list[Operator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    metadata: list[str]


def parse(content: bytes, tables: dict[str, tuple[str, ...]]) -> Program:
    """Read a file's first graph. `tables` names the fields to read of each type of options."""
    schema = require("tflite", "tflite")
    if content[4:8] != b"TFL3":
        raise InputError("this is not a TFLite model: it lacks the mark TFL3")
    try:
        return _Parser(schema, content, tables).program()
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError("this TFLite model is damaged or cut short") from error


def default_options(table: str, fields: tuple[str, ...]) -> dict[str, Any]:
    """Return the options of an operator that stores none."""
    return _options(getattr(require("tflite", "tflite"), table).GetRootAs(_EMPTY_TABLE), fields)


class _Parser:
    def __init__(
        self, schema: ModuleType, content: bytes, tables: dict[str, tuple[str, ...]]
    ) -> None:
        self._schema, self._content, self._tables = schema, content, tables
        self._model = schema.Model.GetRootAs(content)
        self._types = _names_in(schema.TensorType)
        self._kinds = _names_in(schema.BuiltinOperator)
        self._table_names = _names_in(schema.BuiltinOptions)

    def program(self) -> Program:
        model = self._model
        if model.Version() != _SCHEMA_VERSION:
            raise InputError(f"its schema has version {model.Version()}, not {_SCHEMA_VERSION}")
        if model.SignatureDefsLength() > 1:
            raise InputError("it has several signatures: convert the one that is to be compared")
        graph = _entry(model, "Subgraphs", 0)
        self._count = graph.TensorsLength()
        return Program(
            [self._tensor(k, entry) for k, entry in enumerate(_entries(graph, "Tensors"))],
            [self._operator(entry) for entry in _entries(graph, "Operators")],
            self._operands(graph, "Inputs"),
            self._operands(graph, "Outputs"),
            [_text(entry.Name()) for entry in _entries(model, "Metadata")],
        )

    def _tensor(self, number: int, entry: Any) -> Tensor:
        name = _text(entry.Name()) or f"tensor {number}"
        dtype = self._types.get(entry.Type(), f"type {entry.Type()}").lower()
        shape = tuple(_vector(entry, "Shape", MAX_RANK).tolist())
        size = check_size(shape)
        grid = entry.Quantization()
        scale, zero = (_vector(grid, field, MAX_ENTRIES) for field in ("Scale", "ZeroPoint"))
        data, values, fault = self._data(entry.Buffer()), None, ""
        if dtype not in _STORED_TYPES:
            fault = f"holds {dtype}"
        elif entry.IsVariable():
            fault = "keeps a state between calls"
        elif entry.Sparsity():
            fault = "is stored sparsely"
        elif grid and grid.DetailsType():
            fault = "is quantised by blocks, or in a way of its own"
        elif data.size not in (0, size * np.dtype(dtype).itemsize):
            raise InputError(
                f"the tensor {name!r} is damaged: it has {data.size:,} bytes for "
                f"{math.prod(shape):,} values of {dtype}"
            )
        elif data.size or not size:
            values = data.view(np.dtype(dtype).newbyteorder("<")).reshape(shape)
        axis = grid.QuantizedDimension() if grid else 0
        return Tensor(name, dtype, shape, scale, zero, axis, values, fault)

    def _data(self, number: int) -> Array:
        """A large model keeps its buffers behind the flatbuffer. The offset 1 stands for none."""
        buffer = _entry(self._model, "Buffers", number) if number else None
        if buffer and buffer.Offset() > 1:
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        return _vector(buffer, "Data", len(self._content))

    def _operator(self, entry: Any) -> Operator:
        code = _entry(self._model, "OperatorCodes", entry.OpcodeIndex())
        number = _code_of(code)
        kind = self._kinds.get(number, f"operator {number}")
        if kind == "CUSTOM":
            kind = f"CUSTOM {harmless(_text(code.CustomCode()))}"
        operands = self._operands(entry, "Inputs", -1), self._operands(entry, "Outputs")
        stored, number = entry.BuiltinOptions(), entry.BuiltinOptionsType()
        table = self._table_names.get(number, f"type {number}") if stored and number else ""
        if table not in self._tables:
            return Operator(kind, *operands, table, {}, 0)
        options, known = getattr(self._schema, table)(), self._tables[table]
        options.Init(stored.Bytes, stored.Pos)
        present = (k + 1 for k in range(len(known) + _FIELDS_TO_COME) if stored.Offset(4 + 2 * k))
        return Operator(kind, *operands, table, _options(options, known), max(present, default=0))

    def _operands(self, table: Any, field: str, least: int = 0) -> tuple[int, ...]:
        numbers = tuple(_vector(table, field, MAX_OPERANDS).tolist())
        if not all(least <= number < self._count for number in numbers):
            raise IndexError(field)
        return numbers


def _code_of(entry: Any) -> int:
    """LiteRT takes the larger of two fields. The package's own accessor prefers the older one."""
    table = entry._tab
    offset = table.Offset(_WIDE_CODE)
    wide = struct.unpack_from("<i", table.Bytes, table.Pos + offset)[0] if offset else 0
    return max(wide, entry.DeprecatedBuiltinCode())


def _options(table: Any, fields: tuple[str, ...]) -> dict[str, Any]:
    return {
        field: _vector(table, field, MAX_RANK).tolist()
        if hasattr(table, f"{field}Length")
        else getattr(table, field)()
        for field in fields
    }


def _vector(table: Any, field: str, limit: int) -> Array:
    if not table or not _length(table, field, limit):
        return np.zeros(0, np.uint8)
    return getattr(table, f"{field}AsNumpy")()


def _length(table: Any, field: str, limit: int) -> int:
    length = getattr(table, f"{field}Length")()
    if length > limit:
        raise InputError(
            f"it is damaged or too large: its list {field} has {length:,} entries, and the limit "
            f"is {limit:,}"
        )
    return length


def _entries(table: Any, field: str) -> Iterator[Any]:
    return map(getattr(table, field), range(_length(table, field, MAX_NODES)))


def _entry(table: Any, field: str, number: int) -> Any:
    """The generated code checks no index."""
    if number >= getattr(table, f"{field}Length")():
        raise IndexError(field)
    return getattr(table, field)(number)


def _text(stored: bytes | None) -> str:
    if stored and len(stored) > _LONGEST_NAME:
        raise InputError(f"it is damaged, or has a name of over {_LONGEST_NAME:,} bytes")
    return (stored or b"").decode(errors="replace")


def _names_in(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if not name.startswith("_")}
