"""Reading `.nnet` files."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np

from reludiff.formats.nnet.lines import Lines
from reludiff.network import Header, Network
from reludiff.support.arrays import Floats, frozen
from reludiff.support.files import PathLike, read_text

# The format has a ReLU after every layer but the last. ReluDiff's artifact leaves out one more in
# its subtracted networks, and does not say so. These comments do.
AFFINE_MARK = "reludiff: the last two layers are affine, with no ReLU between them"
RELU_MARK = "reludiff: there is a ReLU between the last two layers"

# The artifact can add 100 to both outputs, for tools that do apply that ReLU.
_LEAST_SHIFTED_BIAS = 50.0

# Writers spell "no limit" as the largest float32, often cut to a few digits.
_NO_LIMIT = 3.4e38


def read_nnet(path: PathLike) -> Network:
    """Read a network. Its weights are the float32 values nearest to the file's decimals."""
    lines = Lines(read_text(path), os.fspath(path))
    sizes = _read_sizes(lines)
    lines.line("the flag line")
    header = _read_header(lines, sizes[0])
    weights, biases = [], []
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        weights.append(lines.matrix(outputs, inputs, f"layer {layer}'s weights"))
        biases.append(lines.matrix(outputs, 1, f"layer {layer}'s biases").ravel())
    lines.finish()
    network = Network.dense(weights, biases, lines.name)
    stages = network.stages
    if len(stages) > 1 and _ends_affine(network, lines.comments):
        stages = (*stages[:-2], replace(stages[-2], activation=None), stages[-1])
    return replace(network, stages=stages, header=header)


def looks_subtracted(network: Network) -> bool:
    """Whether a chain is two of one shape side by side, and a last layer of first minus second."""
    *doubled, last = network.stages
    if len(doubled) < 2 or last.bias.any() or doubled[-1].width != 2 * last.width:
        return False
    if any(stage.width % 2 for stage in doubled) or doubled[-1].bias.min() > _LEAST_SHIFTED_BIAS:
        return False
    for stage in doubled[1:]:
        weights = stage.terms[0].map.matrix()
        rows, columns = (length // 2 for length in weights.shape)
        if weights[:rows, columns:].any() or weights[rows:, :columns].any():
            return False
    return np.array_equal(last.terms[0].map.matrix(), np.kron([1, -1], np.eye(last.width)))


def _ends_affine(network: Network, comments: list[str]) -> bool:
    if AFFINE_MARK in comments:
        return True
    if RELU_MARK in comments or not looks_subtracted(network):
        return False
    warnings.warn(
        f"{network.name} is laid out as the ReluDiff artifact's subtracted networks are, so it is "
        f"read with no ReLU before its last layer. To settle it, add the line '// {AFFINE_MARK}' "
        f"or '// {RELU_MARK}'",
        stacklevel=1,
    )
    return True


def _read_sizes(lines: Lines) -> list[int]:
    """Read the first two lines. Return the number of inputs, then each layer's width."""
    layers, *stated = _read_counts(lines, "the number of layers")
    sizes = _read_counts(lines, "the layer sizes")[: layers + 1]
    if len(sizes) <= layers:
        raise lines.error(f"{layers} layers need {layers + 1} sizes, but the line has {len(sizes)}")
    ends = ("inputs", sizes[0]), ("outputs", sizes[-1])
    for first, (what, size) in zip(stated, ends, strict=False):
        if first != size:
            raise lines.error(f"this line gives {size} {what}, but the one before gives {first}")
    if 2 * sizes[0] > lines.bytes_left:
        raise lines.error(f"the header promises {sizes[0]:,} inputs, more than the file holds")
    return sizes


def _read_counts(lines: Lines, what: str) -> list[int]:
    values = lines.numbers(what)
    for value in values:
        if value < 1 or not value.is_integer():
            raise lines.error(f"expected {what}, but {value:g} is not a positive whole number")
    return [int(value) for value in values]


def _read_header(lines: Lines, inputs: int) -> Header | None:
    """Read the four normalisation lines. Return None if they change nothing."""
    minima, maxima = _read_limits(lines, inputs)
    means = _read_scaling(lines, inputs, "the means", neutral=0.0)
    ranges = _read_scaling(lines, inputs, "the ranges", neutral=1.0)
    if np.isinf([minima, maxima]).all() and not means.any() and (ranges == 1).all():
        return None
    per_input = map(frozen, (minima, maxima, means[:-1], ranges[:-1]))
    return Header._make((*per_input, float(means[-1]), float(ranges[-1])))


def _read_limits(lines: Lines, inputs: int) -> tuple[Floats, Floats]:
    """Read the minima and maxima. Two lines of zeros state no limit."""
    minima = _read_entries(lines, inputs, "the inputs' minima", -np.inf)[:inputs]
    maxima = _read_entries(lines, inputs, "the inputs' maxima", np.inf)[:inputs]
    unstated = not minima.any() and not maxima.any()
    for i in np.flatnonzero((minima > maxima) | (minima == np.inf) | (maxima == -np.inf)):
        raise lines.error(f"input {i} has no value from minimum {minima[i]} to maximum {maxima[i]}")
    minima[unstated | (minima <= -_NO_LIMIT)] = -np.inf
    maxima[unstated | (maxima >= _NO_LIMIT)] = np.inf
    return minima, maxima


def _read_scaling(lines: Lines, inputs: int, what: str, neutral: float) -> Floats:
    """Read an entry per input, then the outputs'. Zero and infinity mean no scaling."""
    values = _read_entries(lines, inputs, what, neutral)
    # The ACAS Xu files list two inputs that their networks lack, so the outputs' entry is the last.
    values = np.append(values[:inputs], values[-1] if len(values) > inputs else neutral)
    return np.where(np.isinf(values) | (values == 0), neutral, values)


def _read_entries(lines: Lines, inputs: int, what: str, unstated: float) -> Floats:
    values = lines.numbers(what)
    if len(values) >= inputs:
        return np.array(values)
    if values == [0]:
        return np.full(inputs, unstated)
    raise lines.error(f"{what} have {len(values)} entries, but there are {inputs} inputs")
