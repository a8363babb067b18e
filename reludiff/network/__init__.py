"""The one form that every network takes: stages of an affine map and an activation."""

from reludiff.network.activations import (
    CURVES,
    Activation,
    Clip,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Quantize,
    Relu,
    RisingCurve,
    Round,
    Sigmoid,
    Softmax,
    Softplus,
    Tanh,
)
from reludiff.network.layouts import Port
from reludiff.network.linear import Dense, LinearMap, Stencil
from reludiff.network.stages import Arithmetic, Hazard, Header, Network, Stage, Term

__all__ = [
    "CURVES",
    "Activation",
    "Arithmetic",
    "Clip",
    "Dense",
    "Hazard",
    "Header",
    "LeakyRelu",
    "LinearMap",
    "LogSoftmax",
    "MaxPool",
    "Network",
    "Port",
    "Quantize",
    "Relu",
    "RisingCurve",
    "Round",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Stage",
    "Stencil",
    "Tanh",
    "Term",
]
