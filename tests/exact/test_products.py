"""Products by digits equal products of Fractions."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.exact.products import exact_product
from tests.oracles import exact, generators


@pytest.mark.parametrize("span", [0, 30, 1000])
def test_weights_and_values_of_any_size(span):
    rng = np.random.default_rng(span)
    for _ in range(20):
        linear = generators.random_map(rng, 4, 5)
        exponents = rng.integers(-span - 60, span + 1, size=linear.weights.shape)
        linear = linear.with_weights(np.ldexp(linear.weights * np.pi, exponents))
        x = [value / 3 for value in exact.fractions(rng.normal(size=5) * 2.0**-span)]
        expected = [sum(Fraction(w) * x[j] for w, j in row) for row in exact.rows(linear)]
        assert exact_product(linear, np.array(x)).tolist() == expected
