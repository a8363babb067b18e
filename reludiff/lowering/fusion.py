"""What an integer kernel may err by, beyond the float32 nodes that a runtime fuses into it.

A kernel may scale its integers and their zero points apart, and subtract afterwards: onnxruntime's
QLinearAdd does. Each of at most five roundings is then a share of its operands' whole grids,
however small their values are. `roundings` allows for the same on the result's grid.

Its QLinearSoftmax multiplies by floor(1 / scale) where the model divides by the scale. That loses
less than `scale` times the result. The runtime also uses it where a Relu, Clip or MaxPool stands
before the quantiser, by dropping that node or quantising ahead of it. So the loss is charged to
the stage that reads the Softmax.
"""

from __future__ import annotations

import numpy as np

from reludiff.lowering.float32 import UNIT
from reludiff.lowering.form import Noise
from reludiff.lowering.noise import absolute_map, bias_magnitude, error, padded
from reludiff.network import Network, Quantize, Softmax, Stage
from reludiff.network.stages import only_selects

_SHARE_OF_GRIDS = 8 * UNIT

# Assumed of a quantised constant, whose grid the reader does not keep: its integers and its zero
# point, times the scale, are at most this many times its largest entry.
_CONSTANT_GRID = 4


def fusion_noises(network: Network) -> dict[Stage, Noise]:
    """Bound these errors on the sums of each stage that may have one."""
    spans: dict[int, float] = {}  # by value: the width of the grid that it lies on
    softmaxes: set[int] = set()
    scales = _scales_ahead(network)
    noises: dict[Stage, Noise] = {}
    for value, stage in enumerate(network.stages, 1):
        operands = [(spans[source], linear) for source, linear in stage.terms if source in spans]
        lost = scales[value] if any(source in softmaxes for source, _ in stage.terms) else 0.0
        grids = np.zeros(stage.width)
        if operands:
            grids += _CONSTANT_GRID * bias_magnitude(stage).max()
        for span, linear in operands:
            grids += absolute_map(linear, np.full((1, linear.input_size), span))[0]

        activation = stage.activation
        if isinstance(activation, Quantize):
            spans[value] = np.max(activation.scale * (activation.highest - activation.lowest))
        elif isinstance(activation, Softmax):
            softmaxes.add(value)
        elif operands and only_selects(stage):
            spans[value] = max(span for span, _ in operands)
        if operands or lost:
            absolute = padded(_SHARE_OF_GRIDS * grids)
            noises[stage] = error(stage.bias, of_terms=lost, absolute=absolute)
    return noises


def _scales_ahead(network: Network) -> list[float]:
    """By value: the largest scale that its stage's sums are quantised with, there or later."""
    scales = [0.0] * (len(network.stages) + 1)
    for value, stage in reversed(list(enumerate(network.stages, 1))):
        if isinstance(stage.activation, Quantize):
            scales[value] = float(stage.activation.scale.max())
        elif scales[value] and not only_selects(stage):
            scales[value] = 0.0
        for source, _ in stage.terms:
            scales[source] = max(scales[source], scales[value])
    return scales
