"""Stencils multiply as their matrices do. Whole numbers leave no rounding between the two."""

import numpy as np
import pytest

from reludiff.certificate.trusted import maps
from reludiff.network import Stencil
from tests.oracles import generators


def random_stencil(rng, kind):
    if kind == "convolution":
        return generators.convolution(rng.integers(-9, 9, (3, 2, 2, 2)), 4)
    kernel_of, taps_of = rng.integers(3, size=12), rng.integers(6, size=12)
    if kind == "distinct":
        kernel_of, taps_of = np.divmod(rng.permutation(18)[:12], 6)
    return Stencil(rng.integers(-9, 9, (3, 4)), rng.integers(-1, 9, (6, 4)), kernel_of, taps_of, 9)


def written_out(stencil):
    matrix = np.zeros((stencil.output_size, stencil.input_size))
    for i, (kernel, taps) in enumerate(zip(stencil.kernel_of, stencil.taps_of, strict=True)):
        for weight, tap in zip(stencil.weights[kernel], stencil.taps[taps], strict=True):
            matrix[i, tap] += weight if tap >= 0 else 0
    return matrix


@pytest.mark.parametrize("kind", ["convolution", "distinct", "any"])
@pytest.mark.parametrize("seed", range(10))
def test_a_window_of_a_stencil_is_a_block_of_its_matrix(seed, kind, monkeypatch):
    monkeypatch.setattr(maps, "SMALL", 0)
    monkeypatch.setattr(maps, "_PATCH_ENTRIES", 20)
    rng = np.random.default_rng(seed)
    stencil = random_stencil(rng, kind)
    whole, matrix = maps.maps_of(None, stencil), written_out(stencil)
    outputs, inputs = (rng.permutation(size)[: rng.integers(1, size)] for size in matrix.shape)
    window, block = whole.writing(outputs).reading(inputs), matrix[np.ix_(outputs, inputs)]
    x, y = (rng.integers(-9, 9, (3, len(each))).astype(float) for each in (inputs, outputs))
    y *= rng.random(y.shape) < [[0.0], [0.3], [1.0]]

    assert isinstance(whole, maps.Stencils)
    assert not whole.weights[0].any()
    assert (window.forward(window.weights[1], x) == x @ block.T).all()
    assert (window.backward(window.weights[1], y) == y @ block).all()

    reads = written_out(stencil.with_weights(np.ones_like(stencil.weights)))
    assert (whole.reached_from(inputs) == reads[:, inputs].any(axis=1)).all()
    assert whole.fan_out == reads.sum(axis=0).max()
