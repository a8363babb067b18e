"""Writing `.nnet` files that read back bit for bit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from reludiff.formats.nnet.reader import AFFINE_MARK, RELU_MARK, looks_subtracted
from reludiff.network import Header, Network, Relu, Stage
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, write_bytes

# At up to 25 bytes a number, the file stays within what `read_bytes` accepts.
MAX_WEIGHTS = 40_000_000


def write_nnet(network: Network, path: PathLike, round_weights: bool = False) -> None:
    """Write a chain of ReLU layers, or say why the format cannot hold the network.

    Each number has the digits that make float32 and float64 readers alike get its exact value.
    """
    _check_expressible(network)
    lines = list(_header_lines(network))
    for number, stage in enumerate(network.stages):
        matrix = stage.terms[0].map.matrix()
        weights, biases = _as_float32(matrix), _as_float32(stage.bias)
        exact = np.array_equal(weights, matrix) and np.array_equal(biases, stage.bias)
        if not (np.isfinite(weights).all() and np.isfinite(biases).all()):
            raise _refusal(network, number, "has a weight too large for float32")
        if not round_weights and (stage.tolerance or not exact):
            raise _refusal(
                network, number, "has weights that float32 cannot hold, unless they are rounded"
            )
        lines += (_line(row.tolist()) for row in weights)
        lines += (_line([bias]) for bias in biases.tolist())
    write_bytes(path, "".join(lines).encode())


def needs_affine_mark(network: Network) -> bool:
    """Whether the last two layers are affine, which only a comment can say. Other tools miss it."""
    return len(network.stages) > 1 and network.stages[-2].activation is None


def _check_expressible(network: Network) -> None:
    if network.takes_whole_inputs:
        raise InputError(f"{network.name}: .nnet cannot say that inputs are integers or categories")
    if network.choice:
        raise InputError(f"{network.name}: .nnet cannot hold its final {network.choice}")
    for number, stage in enumerate(network.stages):
        if [term.source for term in stage.terms] != [number]:
            raise _refusal(network, number, "reads something other than the layer before it")
        if fault := _activation_fault(stage, len(network.stages) - 1 - number):
            raise _refusal(network, number, fault)
    count = sum(stage.width * (stage.terms[0].map.input_size + 1) for stage in network.stages)
    if count > MAX_WEIGHTS:
        raise InputError(
            f"{network.name}: as .nnet it would have {count:,} weights, "
            f"above the limit of {MAX_WEIGHTS:,}; write ONNX instead"
        )


def _activation_fault(stage: Stage, layers_after: int) -> str | None:
    if stage.activation is None:
        return "has no ReLU" if layers_after > 1 else None
    if not isinstance(stage.activation, Relu):
        return f"has the activation {type(stage.activation).__name__}"
    return None if layers_after else "is the last, and has a ReLU"


def _refusal(network: Network, number: int, fault: str) -> InputError:
    layer = network.stages[number].name or number
    return InputError(f"{network.name} cannot be written as .nnet: layer {layer} {fault}")


def _header_lines(network: Network) -> Iterator[str]:
    sizes = [network.input_size, *(stage.width for stage in network.stages)]
    ones = np.ones(network.input_size)
    header = network.header or Header(-np.inf * ones, np.inf * ones, 0 * ones, ones, 0.0, 1.0)
    if needs_affine_mark(network):
        yield f"// {AFFINE_MARK}\n"
    elif looks_subtracted(network):
        yield f"// {RELU_MARK}\n"
    yield _line([len(network.stages), sizes[0], sizes[-1], max(sizes)])
    yield _line(sizes)
    yield _line([0])
    yield _line(np.asarray(header.minima).tolist())
    yield _line(np.asarray(header.maxima).tolist())
    yield _line(np.append(header.means, header.output_mean).tolist())
    yield _line(np.append(header.ranges, header.output_range).tolist())


def _as_float32(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _line(values: Iterable[float]) -> str:
    return ",".join(map(repr, values)) + ",\n"
