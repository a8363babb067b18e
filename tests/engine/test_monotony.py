"""Claims that a network is monotone, which have no margin where the two inputs meet."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from reludiff import Avoids, Box, Case, Constraint, Network, verify
from reludiff.claim.constraints import Halfspace
from reludiff.claim.untied import Untied
from reludiff.network import Elu
from tests.limits import HANG
from tests.oracles import generators, milp

ONE = Fraction(1)


def ahead(inputs, strict=False, least=-1.0):
    """B's first input is at least A's, and the others are tied."""
    box = Box([least] * (inputs + 1), [1.0] * (inputs + 1))
    order = Halfspace(((inputs, ONE), (0, -ONE)), Fraction(0), strict)
    return Untied([box], [inputs, *range(1, inputs)]).where([order])


def falls(strict=True):
    return Avoids((Case((Constraint(((0, ONE),), ((0, -ONE),), Fraction(0), strict),)),))


def answer(a, region, question, b=None, **options):
    return verify(a, b or a, region, question=question, timeout=HANG, **options)


def with_slope(network, slope):
    """Add slope * x[0] to the output, through two more neurons in each layer."""
    weights = [stage.terms[0].map.weights for stage in network.stages]
    biases = [stage.bias for stage in network.stages]
    weights[0] = np.vstack([weights[0], np.eye(1, network.input_size)])
    biases[0] = np.append(biases[0], 2.0)
    for k in range(1, len(weights) - 1):
        weights[k] = np.block([[weights[k], 0 * biases[k][:, None]], [0 * weights[k][0], 1.0]])
        biases[k] = np.append(biases[k], 0.0)
    weights[-1] = np.hstack([weights[-1], [[slope]]])
    return Network.dense(weights, biases)


@pytest.mark.parametrize("seed", range(24))
def test_it_agrees_with_the_exact_answer(seed):
    rng = np.random.default_rng(seed)
    inputs = int(rng.integers(1, 4))
    network = with_slope(generators.random_mlp(rng, [inputs, 4, 3, 1]), rng.choice([0.2, 1.0]))
    region = ahead(inputs)
    domain = milp.Domain(region.roots[0], None, region.of_b, region.constraints[0])
    drop = milp.nearest_violation(network, network, domain, [[([1.0], [-1.0], 0.0)]])
    result = answer(network, region, falls())
    assert result.verdict == ("falsified" if drop > 1e-5 else "verified")
    assert result.proved_margin is None
    if found := result.counterexample:
        x, y = found.input, found.parameters["input_b"]
        assert y[0] >= x[0]
        assert (x[1:] == y[1:]).all()
        assert network(y) < network(x)


def test_a_flat_stretch_is_monotone_but_not_strictly():
    hinge = Network.dense([[[1.0]], [[1.0]]], [[0.0], [0.0]])
    assert answer(hinge, ahead(1), falls()).verdict == "verified"
    assert answer(hinge, ahead(1, strict=True), falls(strict=False)).verdict != "verified"
    assert answer(hinge, ahead(1, True, 0.5), falls(strict=False)).verdict == "verified"
    assert answer(hinge, ahead(1, False, 0.5), falls(strict=False)).verdict == "falsified"


@pytest.mark.usefixtures("no_wait_at_the_floor")
def test_a_dip_that_no_sample_meets_is_no_pass():
    dip = Network.dense([[[1.0]] * 3, [[1.0, -2.0, 2.0]]], [[2.0, -0.3, -0.3 - 2.0**-45], [0.0]])
    assert answer(dip, ahead(1), falls()).verdict != "verified"


def test_inputs_in_no_order_are_not_taken_for_ordered():
    line = Network.dense([[[1.0]]], [[0.0]])
    assert answer(line, Untied([Box([0, 0], [1, 1])], [1]), falls()).verdict == "falsified"


def test_a_network_that_ignores_an_input_is_proved_to():
    blind = Network.dense([[[0.0, 1.0], [0.0, -2.0]], [[1.0, 1.0]]], [[0.0, 0.1], [0.0]])
    assert answer(blind, Untied([Box([-1] * 3, [1] * 3)], [2, 1]), falls()).verdict == "verified"


def test_the_slopes_of_a_say_nothing_of_another_b():
    a, b = (Network.dense([[[1.0]]], [[bias]]) for bias in (0.0, -1e-3))
    assert answer(a, ahead(1), falls(), b).verdict == "falsified"


@pytest.mark.usefixtures("no_wait_at_the_floor")
def test_in_float32_it_is_unknown_and_says_why():
    result = answer(Network.dense([[[0.3]]], [[0.1]]), ahead(1), falls(), arithmetic="float32")
    assert result.verdict == "unknown"
    assert any("small slack" in note for note in result.notes)


def test_a_large_factor_makes_no_margin_of_a_proof_that_has_none():
    large = Fraction(10**12)
    question = Avoids((Case((Constraint(((0, large),), ((0, -large),), Fraction(0), True),)),))
    result = answer(Network.dense([[[1.0]]], [[0.0]]), ahead(1), question)
    assert (result.verdict, result.proved_margin) == ("verified", None)


@pytest.mark.usefixtures("no_wait_at_the_floor")
@pytest.mark.parametrize("constants", [(-1e-250, 1.0), (-1e-200, 1e-200), (-1.0, 1e-250)])
def test_a_falling_elu_whose_slope_underflows_is_no_pass(constants):
    (stage,) = Network.dense([[[1.0]]], [[-1000.0]]).stages
    network = Network(1, (replace(stage, activation=Elu(*constants)),))
    assert answer(network, ahead(1), falls()).verdict != "verified"


@pytest.mark.usefixtures("no_wait_at_the_floor")
def test_an_input_that_is_fixed_at_the_smallest_float_is_not_taken_for_zero():
    network = Network.dense([[[1e-60, 1e300]], [[-1.0]]], [[-1e-30], [0.0]])
    region = Untied([Box([0, 5e-324, 2], [1, 5e-324, 3])], [2, 1])
    assert answer(network, region, falls()).verdict != "verified"
