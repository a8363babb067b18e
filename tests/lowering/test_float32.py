"""Lowering for float32: every execution lies within the noise, and the noise is not much wider."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.lowering import lower, restrict
from reludiff.network import Clip, Dense, LeakyRelu, Network, Quantize, Stage, Term
from tests.lowering.containment import assert_contains, chain
from tests.oracles import exact, generators
from tests.oracles.float32_runs import RUNTIMES, Runtime, execute

UNIT = 2.0**-24


def assert_all_runs_contained(network, x, runtimes=RUNTIMES):
    x = np.array(x, float)
    plain = lower(network, "float32")
    on_box, free = restrict(plain, x, x + np.abs(x) * (np.arange(len(x)) % 2))
    runs = [execute(network, x, runtime) for runtime in runtimes]
    for form, point in ((plain, x), (on_box, x[free]), (restrict(plain, x, x)[0], x[:1])):
        ends = exact.reach(form, point)
        for runtime, outputs in zip(runtimes, runs, strict=True):
            for (low, high), output in zip(ends, outputs, strict=True):
                assert low <= output <= high, runtime


def neuron(weights, bias=0.0):
    return Network.dense([[weights]], [[bias]])


@pytest.mark.parametrize("scale", [1e-42, 1e-38, 1e-30, 1.0, 1e10, 1e30])
def test_random_executions_are_contained(scale):
    rng = np.random.default_rng(0)
    kinds = generators.ALL if scale == 1 else generators.PIECEWISE
    for _ in range(120 if scale == 1 else 25):
        network = generators.random_network(rng, kinds, scale)
        if rng.random() < 0.5:
            network = generators.perturbed(rng, network)  # weights that are not float32 values
        runtimes = [RUNTIMES[k] for k in rng.integers(len(RUNTIMES), size=4)]
        assert_all_runs_contained(network, rng.normal(size=network.input_size), runtimes)


@pytest.mark.parametrize("cancels", [False, True])
def test_the_worst_sum_nearly_reaches_the_bound(cancels):
    weights = [1.0, *[UNIT] * 100, -1.0 * cancels]
    network, x = neuron(weights), np.ones(len(weights))
    assert_all_runs_contained(network, x)
    ((low, _),) = exact.reach(lower(network, "float32"), x)
    (true,), (run,) = exact.evaluate(network, x), execute(network, x, Runtime("forward"))
    assert true - run > 0.9 * (true - low)


def test_zero_weights_add_no_rounding():
    sparse, short = neuron([0.5, 0.25, *[0.0] * 100]), neuron([0.5, 0.25])
    noises = [lower(network, "float32").stages[-1].noise for network in (sparse, short)]
    assert noises[0].of_terms == noises[1].of_terms


@pytest.mark.parametrize(
    ("weights", "x"),
    [
        ([1e-39], [1e18]),  # a subnormal weight
        ([2.0**100], [1e-39]),  # a subnormal input
        ([2.0**-100], [2.0**-27]),  # a subnormal product
        ([1.0], [1 + UNIT]),  # an input that is no float32
        ([1.0, 1.0], [1.0, 1 + UNIT]),
        ([1 + UNIT], [1.0]),  # nor is this weight
        ([(1 + UNIT) * (1 + 2.0**-12)], [(1 + 2.0**-12) + UNIT]),
    ],
)
def test_single_roundings_are_contained(weights, x):
    assert_all_runs_contained(neuron(weights), x)


@pytest.mark.parametrize(
    "activation", [Clip(0.7, 0.9), Clip(-1, 1e-40), LeakyRelu(0.1), Quantize(0.1, -7, 7)]
)
@pytest.mark.parametrize("x", [-3.0, -0.25, 0.75, 3.0])
def test_constants_of_activations_are_rounded(activation, x):
    assert_all_runs_contained(chain(activation), [x])


@pytest.mark.parametrize(
    ("network", "x"),
    [
        (neuron([2e38, 2e38, -2e38, -2e38]), [1, 1, 1, 1]),
        (neuron([1e39]), [1e-20]),
        (neuron([0.0, 1.0]), [1e39, 1]),
        (neuron([1e-39]), [1e37]),
        (chain(LeakyRelu(1e30)), [-1e10]),
        (chain(LeakyRelu(1e-40)), [-1e30]),
    ],
)
def test_nothing_is_known_where_a_value_may_overflow(network, x):
    x = np.array(x, float)
    plain = lower(network, "float32")
    on_box, free = restrict(plain, x, x)
    for form, point in ((plain, x), (on_box, x[free])):
        with pytest.raises(OverflowError):
            exact.reach(form, point)


def test_a_weight_and_its_product_both_round():
    tie = 1 + 2.0**-12  # its square lies halfway between two float32 values
    assert_all_runs_contained(Network.dense([[[0.0]], [[tie + UNIT]]], [[tie], [0.0]]), [0])


def folded(factors):
    """A network that multiplies its input by each factor in turn, and one that does so at once."""
    steps = [Stage((Term(k, Dense([[f]])),), np.zeros(1)) for k, f in enumerate(factors)]
    term = Term(0, Dense([[np.prod(factors)]]))
    stage = Stage((term,), np.zeros(1), tolerance=2.0**-45, roundings=len(factors) - 1)
    return Network(1, tuple(steps)), Network(1, (stage,))


def test_folded_factors_round_one_by_one():
    rng = np.random.default_rng(0)
    for _ in range(20):
        in_steps, at_once = folded(generators.normal(rng, 40))
        assert_contains(lower(at_once, "float32"), [1], execute(in_steps, [1], Runtime()))


def test_folded_factors_may_overflow_in_between():
    in_steps, at_once = folded([2.0**100, 2.0**30, 2.0**-30])
    with pytest.raises(OverflowError):
        execute(in_steps, [1], Runtime())
    with pytest.raises(OverflowError):
        exact.reach(lower(at_once, "float32"), [1])


def test_cancellation_is_exact_over_the_reals_only():
    network, x = neuron([1.0, 2.0**30, -(2.0**30)]), [1, 1, 1]
    assert exact.reach(lower(network), x) == [(1, 1)]
    assert_contains(lower(network, "float32"), x, [Fraction(0)])
