"""Activations, arithmetic and changes of type."""

from __future__ import annotations

import math

import numpy as np

from reludiff.formats.tflite.graph import QUANTISED
from reludiff.formats.tflite.steps import Step, rule
from reludiff.support.errors import InputError

_LIMITS = {
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}
_FUNCTIONS = {
    "LOGISTIC": "Sigmoid",
    "TANH": "Tanh",
    "HARD_SWISH": "HardSwish",
    "ELU": "Elu",
    "NEG": "Neg",
    "ABS": "Abs",
}
_ARITHMETIC = {
    "ADD": "Add",
    "SUB": "Sub",
    "MUL": "Mul",
    "DIV": "Div",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "PRELU": "PRelu",
}


@rule(" ".join(_LIMITS))
def clip(step: Step) -> None:
    first = step.is_channels_first()
    step.graph.define(step.outputs[0], step.read(0, first), first, _LIMITS[step.kind])


@rule(" ".join(_FUNCTIONS))
def function(step: Step) -> None:
    _apply(step, _FUNCTIONS[step.kind])


@rule("LEAKY_RELU", 1, "LeakyReluOptions", "Alpha")
def leaky_relu(step: Step) -> None:
    _apply(step, "LeakyRelu", alpha=step["Alpha"])


@rule("SOFTMAX", 1, "SoftmaxOptions", "Beta")
def softmax(step: Step) -> None:
    """The kernels subtract the largest score before they multiply, and so need beta above 0."""
    graph, x = step.graph, step.read()
    if not step["Beta"] > 0:
        raise InputError("its beta must be positive")
    if step["Beta"] != 1:
        x = graph.node("Mul", x, graph.stored(np.float32(step["Beta"])))
    step.finish(graph.node("Softmax", x, axis=-1))


@rule("LOG_SOFTMAX")
def log_softmax(step: Step) -> None:
    step.finish(step.graph.node("LogSoftmax", step.read(), axis=-1))


@rule("ADD", 2, "AddOptions", "FusedActivationFunction PotScaleInt16")
@rule("SUB", 2, "SubOptions", "FusedActivationFunction PotScaleInt16")
@rule("MUL", 2, "MulOptions", "FusedActivationFunction")
@rule("DIV", 2, "DivOptions", "FusedActivationFunction")
@rule("MAXIMUM MINIMUM PRELU", 2)
def arithmetic(step: Step) -> None:
    first = step.is_channels_first((0, 1))
    read = step.copied if step.kind in ("MAXIMUM", "MINIMUM") else step.read
    step.finish(step.graph.node(_ARITHMETIC[step.kind], read(0, first), read(1, first)), first)


@rule("QUANTIZE DEQUANTIZE")
def change_of_type(step: Step) -> None:
    """Values are in real units already, so this leaves only the result's own rounding."""
    graph, x, y = step.graph, step.tensor(), step.result
    expands = x.dtype in (*QUANTISED, "float16") and y.dtype == "float32"
    if not (y.dtype in QUANTISED if step.kind == "QUANTIZE" else expands) or x.shape != y.shape:
        raise InputError(f"it cannot turn {x.dtype} {list(x.shape)} into {y.dtype} {list(y.shape)}")
    if step.is_constant(0) and expands:
        graph.define_constant(step.outputs[0], step.constant(0))
    else:
        first = step.is_channels_first()
        step.finish(graph.read(step.inputs[0], first), first)


def _apply(step: Step, kind: str, **attributes: float) -> None:
    first = step.is_channels_first()
    step.finish(step.graph.node(kind, step.read(0, first), **attributes), first)
