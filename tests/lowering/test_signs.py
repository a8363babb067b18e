"""Sums that are known never to be negative."""

import numpy as np

from reludiff.lowering.signs import unsigned_sums
from reludiff.network import Sigmoid, Sqrt, Square
from tests.lowering.containment import chain
from tests.oracles import generators


def test_no_sum_that_is_said_to_be_unsigned_is_negative():
    rng, said = np.random.default_rng(0), 0
    kinds = generators.ALL + generators.CURVED + generators.COMPOUND
    for _ in range(400):
        network = generators.random_network(rng, kinds)
        network = generators.with_numbers(network, lambda w: np.where(w < -1, w, np.abs(w)))
        least = rng.choice([0.0, -1.0], network.input_size)
        values = network.trace(least + rng.exponential(size=(50, network.input_size)) ** 3)
        for stage, known in zip(network.stages, unsigned_sums(network, least, False), strict=True):
            with np.errstate(all="ignore"):
                assert not (stage.sums(values)[:, known] < 0).any()
            said += known.sum()
    assert said > 500


def test_a_runtime_keeps_the_sign_of_a_square_but_maybe_not_of_a_sigmoid():
    assert unsigned_sums(chain(Square(), Sqrt()), None, True)[1].all()
    assert unsigned_sums(chain(Sigmoid(), Sqrt()), None, False)[1].all()
    assert not unsigned_sums(chain(Sigmoid(), Sqrt()), None, True)[1].any()
