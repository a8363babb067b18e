"""Folding fixed inputs keeps every value that the network can give on the box."""

import numpy as np
import pytest

from reludiff.lowering import lower, restrict
from reludiff.network import Network
from tests.lowering.containment import assert_contains
from tests.oracles import exact, generators


@pytest.mark.parametrize("scale", generators.SCALES)
def test_the_restricted_network_contains_the_original(scale):
    rng = np.random.default_rng(0)
    for _ in range(30):
        network = generators.random_network(rng, scale=scale, inputs=5)
        box = generators.random_box(rng, 5, fixed=0.6)
        high = np.where(rng.random(5) < 0.5, np.nextafter(box.upper, np.inf), box.upper)
        plain, free = restrict(lower(network), box.lower, high)
        assert free.tolist() == (np.flatnonzero(box.upper > box.lower).tolist() or [0])
        assert_contains(plain, high[free], exact.evaluate(network, high), digits=scale + 1)


def test_a_bias_that_cancels_keeps_what_it_swallowed():
    network, x = Network.dense([[[1.0, 2.0**60, 1.0, -(2.0**60)]]], [[0.0]]), np.ones(4)
    plain, free = restrict(lower(network), x, x)
    assert_contains(plain, x[free], [2])


def test_nothing_changes_without_a_fixed_input():
    plain = lower(generators.random_mlp(np.random.default_rng(0), [3, 4, 2]))
    assert restrict(plain, np.zeros(3), np.ones(3))[0] is plain


def test_rounding_the_input_does_not_hinder_folding():
    network = generators.random_mlp(np.random.default_rng(0), [30, 4, 2])
    plain, _ = restrict(lower(network, "float32"), np.ones(30), 1.0 + (np.arange(30) < 2))
    assert [stage.terms[0].map.weights.shape for stage in plain.stages] == [(4, 2), (2, 4)]
