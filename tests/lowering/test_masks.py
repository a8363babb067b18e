"""Scores that a large negative bias hides."""

from dataclasses import replace

import numpy as np
import pytest

from reludiff.lowering import lower
from reludiff.network import Network, Product, Softmax
from tests.lowering.containment import assert_contains, chain
from tests.oracles import exact

HIDDEN = np.triu(np.ones((3, 3)), 1)[:, ::-1].ravel()


def attention(mask):
    first, second = chain(
        Product(np.stack([range(9), range(8, -1, -1)], 1)),
        Softmax(np.arange(9).reshape(3, 3)),
        size=9,
    ).stages
    return Network(9, (first, replace(second, bias=mask * HIDDEN + 0.25)))


@pytest.mark.parametrize("mask", [-1e9, float(np.finfo(np.float32).min)])
@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_mask_costs_no_precision(mask, arithmetic):
    network, x = attention(mask), np.random.default_rng(0).normal(size=9).astype(np.float32)
    plain, y = lower(network, arithmetic), network(x, arithmetic)
    assert max(np.abs(stage.bias).max() for stage in plain.stages) <= 1
    assert np.allclose(np.array(exact.reach(plain, x), float), y[:, None], rtol=0, atol=1e-5)
    if arithmetic == "float32":
        assert_contains(plain, x, exact.fractions(y))


def test_a_score_that_could_outweigh_its_mask_allows_no_bound():
    network, x = attention(-1e9), np.zeros(9)
    x[[0, 8]] = 1e5
    assert network(x)[0] == 1
    with pytest.raises(OverflowError):
        exact.reach(lower(network), x)
