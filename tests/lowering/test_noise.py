"""The algebra of noise, on errors so large that second-order terms show."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.lowering import Noise
from reludiff.lowering.noise import in_turn, without_terms
from tests.oracles.exact import noise_bound


def random_noise(rng):
    of_terms, of_sum = rng.random(2) * rng.integers(2, size=2)
    return Noise(of_terms, of_sum, rng.random(1), np.ones(1), *rng.uniform(5, 200, size=2))


def bounds(rng, noise):
    """Yield sizes of the products and of the sum at which the noise is known, with its bound."""
    for _ in range(20):
        products = Fraction(10 ** rng.uniform(-1, 2))
        total = (products + 1) * Fraction(min(1, rng.uniform(0, 2)))
        if products + 1 < noise.terms_limit and total < noise.sum_limit:
            yield products, total, noise_bound(noise, 0, products, total)


@pytest.mark.parametrize("seed", range(20))
def test_two_errors_in_turn(seed):
    rng = np.random.default_rng(seed)
    for _ in range(5):
        first, then = random_noise(rng), random_noise(rng)
        for products, total, both in bounds(rng, in_turn(first, then)):
            moved = noise_bound(first, 0, products, total)
            assert moved + noise_bound(then, 0, products + moved, total + moved) <= both


@pytest.mark.parametrize("seed", range(20))
def test_a_copy_with_a_bias_through_its_sum_alone(seed):
    rng = np.random.default_rng(seed)
    noise = random_noise(rng)
    for _, total, restated in bounds(rng, without_terms(noise, np.ones(1))):
        assert noise_bound(noise, 0, total + 1, total) <= restated
