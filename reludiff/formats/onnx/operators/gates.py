"""Activations that are a gate, a value times its own gate, or exponential below zero."""

from __future__ import annotations

import math

import numpy as np

from reludiff.formats.onnx.affine import Factors
from reludiff.formats.onnx.builder import Builder, Signal
from reludiff.formats.onnx.nodes import Node, operator
from reludiff.formats.onnx.operators.arithmetic import divide
from reludiff.network import Clip, Elu, Gelu, GeluTanh, HardSwish, Mish, Silu, Softsign
from reludiff.support.errors import InputError

_CURVES = {"HardSwish": HardSwish(), "Mish": Mish(), "Softsign": Softsign()}
_GELUS = {"none": Gelu, "tanh": GeluTanh}


@operator(" ".join(_CURVES))
def curve(node: Node) -> Signal:
    return node.builder.activated(node.signal(), _CURVES[node.proto.op_type])


@operator("Gelu", approximate="none")
def gelu(node: Node) -> Signal:
    if node["approximate"] not in _GELUS:
        raise InputError(f"its approximate {node['approximate']!r} is not supported")
    return node.builder.activated(node.signal(), _GELUS[node["approximate"]]())


@operator("Swish", alpha=1.0)
def swish(node: Node) -> Signal:
    """x sigmoid(alpha x) is silu(alpha x) / alpha."""
    alpha = np.array(node["alpha"])
    if not 2.0**-20 <= abs(alpha) <= 2.0**20:
        raise InputError("its alpha must be between 2^-20 and 2^20 in size")
    stretched = node.builder.scaled(node.signal(), Factors(alpha))
    return divide(node, node.builder.activated(stretched, Silu()), alpha)


@operator("HardSigmoid", alpha=float(np.float32(0.2)), beta=0.5)
def hard_sigmoid(node: Node) -> Signal:
    return hard_sigmoid_of(node.builder, node.signal(), node["alpha"], node["beta"])


def hard_sigmoid_of(builder: Builder, x: Signal, alpha: float, beta: float) -> Signal:
    if not math.isfinite(alpha + beta):
        raise InputError("its alpha or beta is NaN or infinite")
    line = builder.shifted(builder.scaled(x, Factors(np.array(alpha))), np.array(beta))
    return builder.activated(line, Clip(0.0, 1.0))


@operator("Elu", alpha=1.0)
@operator("Selu", alpha=float(np.float32(1.6732632423)), gamma=float(np.float32(1.0507009873)))
def elu(node: Node) -> Signal:
    scale = node.attributes.get("gamma", 1.0)
    return node.builder.activated(node.signal(), Elu(node["alpha"], scale))


@operator("Celu", alpha=1.0)
def celu(node: Node) -> Signal:
    return node.builder.activated(node.signal(), Elu(node["alpha"], stretch=node["alpha"]))
