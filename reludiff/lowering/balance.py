"""Choose the frames of all products for a region. Any choice is sound.

Squares bound a product best where both factors vary by about one unit. A difference between two
squares is small only if both have the same frames, so paired products share theirs.

The choice is made again for a certificate or a checkpoint. It comes of a fixed stream of samples
and is rounded coarsely, so that the last bits of another machine's sums do not reach it.
"""

from __future__ import annotations

import numpy as np

from reludiff.lowering.form import PlainNetwork, PlainStage
from reludiff.lowering.intervals import noise_bound, with_known_products
from reludiff.lowering.joining import Matching
from reludiff.lowering.products import Frames, factors_of, reframed
from reludiff.network import CURVES
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import check_time

_POINTS = 16

# Samples may miss where a factor moves. So its spread counts as at least these shares of the mean
# spread of its stage, and of its size.
_SHARE_OF_SPREADS = 2.0**-4
_SHARE_OF_SIZE = 2.0**-16


def multiplies(network: PlainNetwork) -> bool:
    return any(stage.starts_product for stage in network.stages)


def sample_points(lower: Floats, upper: Floats) -> Floats:
    """Return pairs of opposite points of a box."""
    shares = _stream().uniform(-1, 1, (_POINTS // 2, len(lower)))
    return lower / 2 + upper / 2 + (upper / 2 - lower / 2) * np.concatenate([shares, -shares])


def run(network: PlainNetwork, points: Floats) -> list[Floats]:
    """Return every value, with each noise at one of its limits."""
    values, stream = [points], _stream()
    for k, stage in enumerate(network.stages):
        check_time()
        if k and network.stages[k - 1].starts_product:  # its squares would cancel
            sums = _factors(network.stages[k - 1], values).prod(axis=0)
        else:
            sums = np.tile(stage.bias, (len(points), 1))
            for source, linear in stage.terms:
                sums += linear(values[source])
        if stage.noise:
            sizes = {source: np.abs(values[source]).max(axis=0) for source, _ in stage.terms}
            most = noise_bound(stage, sizes, np.abs(sums).max(axis=0))
            sums += np.where(most < np.inf, most, 0) * (2 * stream.randint(2, size=sums.shape) - 1)
        if stage.known is not None:
            sums = np.clip(sums, *stage.known.T)
        values.append(sums if stage.kind == "linear" else CURVES[stage.kind]()(sums))
    return values


def balanced(
    network: PlainNetwork, frames: dict[int, Frames], lower: Floats, upper: Floats
) -> PlainNetwork:
    """Return the network in these frames. It is valid on this box, whose ranges it knows."""
    stages = list(with_known_products(network, lower, upper).stages)
    for k, own in frames.items():
        stages[k : k + 2] = reframed(stages[k], stages[k + 1], own)
    return network._replace(stages=tuple(stages))


def measure(network: PlainNetwork, points: Floats) -> dict[int, Frames]:
    """Return the frames that fit these points, by the index of each stage of squares."""
    values, frames = run(network, points), {}
    for k, stage in enumerate(network.stages):
        if stage.starts_product:
            factors = np.nan_to_num(_factors(stage, values), posinf=0, neginf=0)
            centres, spreads = factors.mean(axis=1), factors.std(axis=1)
            sizes = np.abs(centres) + np.abs(centres).mean(axis=1, keepdims=True)
            least = _SHARE_OF_SPREADS * spreads.mean(axis=1, keepdims=True) + _SHARE_OF_SIZE * sizes
            frames[k] = Frames(centres, np.maximum(spreads, least))
    return frames


def share(of_a: dict[int, Frames], of_b: dict[int, Frames], matching: Matching) -> None:
    """Give two products whose first squares are paired A's centres, and the wider spreads."""
    for link in matching:
        if link.a in of_a and link.b in of_b:
            a, b = of_a[link.a], of_b[link.b]
            i, j = _products(link.neurons_a, a), _products(link.neurons_b, b)
            both = (i >= 0) & (j >= 0)
            i, j = i[both], j[both]
            b.centres[:, j] = a.centres[:, i]
            a.spreads[:, i] = b.spreads[:, j] = np.maximum(a.spreads[:, i], b.spreads[:, j])


def _factors(squares: PlainStage, values: list[Floats]) -> Floats:
    return np.stack([values[value][:, neurons] for value, neurons in factors_of(squares)])


def _products(neurons: Indices | None, frames: Frames) -> Indices:
    """For each joint neuron, the product whose first square it is, or a negative number."""
    count = frames.centres.shape[1]
    squares = np.arange(2 * count) if neurons is None else neurons
    return np.where(squares < count, squares, -1)


def _stream() -> np.random.RandomState:
    """NumPy promises never to change this generator's numbers."""
    return np.random.RandomState(0)
