"""Translating a TFLite program to an ONNX graph, operator by operator."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx

from reludiff.formats.onnx import from_model
from reludiff.formats.onnx.origin import with_origin
from reludiff.formats.tflite import operators  # noqa: F401  (it fills RULES)
from reludiff.formats.tflite.flatbuffer import Operator, Program, parse
from reludiff.formats.tflite.graph import QUANTISED, Graph, Held
from reludiff.formats.tflite.steps import RULES, TABLES, Step
from reludiff.network import Hazard, Network
from reludiff.network.stages import LITERT
from reludiff.support import files
from reludiff.support.errors import InputError
from reludiff.support.text import harmless

# How NumPy and Python report shapes and axes that do not fit. InputError is a ValueError.
_MISFITS = (ValueError, IndexError, TypeError, OverflowError, ZeroDivisionError)

_INTEGER_KERNEL = (
    "runs an integer kernel, which does not round to the nearest step. Each layer can be a step "
    "off, and the outputs several",
    "--runtime litert tries those kernels at some inputs",
)
_HALF_PRECISION = (
    "may compute in float16, which the model's metadata allows",
    "Convert without declaring support for reduced precision",
)


class Translated(NamedTuple):
    """A program, the model that it became, and the tensors that the two have in common."""

    program: Program
    model: onnx.ModelProto
    holders: dict[str, Held]


def read_tflite(path: files.PathLike) -> Network:
    """Return the network of a TFLite file, with LiteRT's hazards in place of onnxruntime's."""
    program, model, _ = translated(files.read_bytes(path), str(path))
    ends = (program.tensors[number] for number in (*program.inputs, *program.outputs))
    integer_ends = tuple(end.name for end in ends if end.dtype in QUANTISED)
    network = from_model(model, str(path))
    return replace(network, hazards=_hazards(program), integer_ends=integer_ends)


def translated(content: bytes, name: str) -> Translated:
    """Translate a file's content, or list every operator that stands in the way."""
    try:
        with np.errstate(all="ignore"):
            program = parse(content, TABLES)
            graph = _graph_of(program)
            return Translated(program, with_origin(graph.model(), content), graph.holders)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _graph_of(program: Program) -> Graph:
    graph = Graph(program)
    if not program.inputs or not program.outputs:
        raise InputError("its graph has no input, or no output")
    for number in program.inputs:
        _check_tensor(program, number)
        graph.work_on(number)
        graph.begin_with(number)
    unknown: set[int] = set()  # the results of refused operators, and all that follows
    refused: dict[tuple[str, str], list[str]] = {}
    for operator in _needed(program):
        graph.work_on(operator.outputs[0])
        try:
            if operator.kind not in RULES:
                raise InputError("this operator is not supported")
            if unknown.isdisjoint(operator.inputs):
                _translate(program, graph, operator)
                continue
        except _MISFITS as error:
            cause = str(error) if isinstance(error, InputError) else "its shapes or axes do not fit"
            refused.setdefault((operator.kind, cause), []).append(repr(harmless(graph.stem)))
        unknown.update(operator.outputs)
    if refused:
        lines = [f"  {kind} {', '.join(at)}: {cause}" for (kind, cause), at in refused.items()]
        raise InputError("\n".join(["these operators are not supported:", *lines]))
    for number in program.outputs:
        if number not in graph.written:
            raise InputError(f"nothing computes its output {program.tensors[number].name!r}")
        graph.work_on(number)
        graph.end_with(number)
    return graph


def _needed(program: Program) -> list[Operator]:
    """An operator that overwrites a tensor counts too, so that it is refused."""
    needed, kept = set(program.outputs), []
    for operator in reversed(program.operators):
        if not needed.isdisjoint(operator.outputs):
            kept.append(operator)
            needed.update(operator.inputs)
    return kept[::-1]


def _translate(program: Program, graph: Graph, operator: Operator) -> None:
    translate, most_inputs, table = RULES[operator.kind]
    if len(operator.inputs) > most_inputs:
        raise InputError(f"it has {len(operator.inputs)} inputs, and takes at most {most_inputs}")
    for number in filter(lambda number: number >= 0, (*operator.inputs, *operator.outputs)):
        _check_tensor(program, number)
        if number in operator.inputs and not graph.has(number):
            raise InputError(f"nothing before it computes {program.tensors[number].name!r}")
    translate(Step(graph, operator, table))


def _check_tensor(program: Program, number: int) -> None:
    if fault := program.tensors[number].fault:
        raise InputError(f"the tensor {program.tensors[number].name!r} {fault}")


def _hazards(program: Program) -> tuple[Hazard, ...]:
    """The float kernels stay within the float32 bounds. No claim is made of the integer ones."""
    found = []
    for operator in _needed(program):
        result = program.tensors[operator.outputs[0]]
        node = f"{operator.kind} {harmless(result.name.partition(';')[0])!r}"
        if result.dtype in QUANTISED:
            found.append(Hazard(node, *_INTEGER_KERNEL, LITERT))
        elif "reduced_precision_support" in program.metadata:
            found.append(Hazard(node, *_HALF_PRECISION, LITERT))
    return tuple(found)
