"""Every range and bound of a pass holds the exact values, on every kernel and in each precision."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from reludiff.claim.region import Box
from reludiff.engine._native import kernels
from reludiff.engine.problem import Settings
from reludiff.engine.search.local import bound_once
from reludiff.network import Network, Relu, Stage, Term
from reludiff.question import SameClass
from tests.engine.containment import (
    ON_A,
    ON_INPUT,
    assert_encloses,
    decision,
    meets,
    path_to,
    truth_at,
)
from tests.engine.problems import METHODS, PASSES, bound, close_pair, cube, differences, problem_of
from tests.oracles import generators
from tests.oracles.generators import PIECEWISE, ROUNDING, SCALES, SMOOTH

SETTINGS = [
    Settings(passes, kernel=kernel, precise=precise)
    for passes, kernel, precise in product(PASSES, kernels(), (False, True))
] + [Settings(branching="neurons", kernel=kernel) for kernel in kernels()]
SETTINGS += [Settings(windows=True, capacity=capacity) for capacity in (1e-6, 64.0)]


def dense(rng, scale):
    return generators.random_mlp(rng, rng.integers(1, 7, rng.integers(2, 8)), scale)


def many_inputs(rng, scale):
    return generators.random_mlp(rng, [12, 7, 6, 2], scale)


def convolutional(rng, scale):
    first = generators.convolution(generators.normal(rng, (2, 1, 2, 2), scale), 3)
    second = generators.convolution(generators.normal(rng, (2, 2, 2, 2)), 2)
    stages = [
        Stage((Term(k, each),), generators.normal(rng, each.output_size, scale), Relu())
        for k, each in enumerate((first, second))
    ]
    return Network(9, tuple(stages))


def linked(kinds):
    """Matrices, stencils and residual links, with these activations."""
    return lambda rng, scale: generators.random_network(rng, kinds, scale)


FAMILIES = {
    "dense": (dense, "real"),
    "many inputs": (many_inputs, "real"),
    "convolutional": (convolutional, "real"),
    "piecewise": (linked(PIECEWISE), "real"),
    "smooth": (linked(SMOOTH), "real"),
    "rounding": (linked(("relu", *ROUNDING)), "real"),
    "dense float32": (dense, "float32"),
    "anything float32": (linked(generators.ALL), "float32"),
}


def random_pair(rng, family, scale):
    """B is a copy that is changed little or much, and the box is wide, narrow or partly fixed."""
    make, arithmetic = FAMILIES[family]
    a = make(rng, scale)
    b = generators.perturbed(rng, a, rng.choice([1e-7, 1e-3, 0.5]))
    radius, fixed = rng.choice([1e-9, 0.05, 1.0, 3.0]), rng.choice([0, 0, 0.5])
    return a, b, generators.random_box(rng, a.input_size, radius, fixed), arithmetic


def truths_in(rng, problem, count):
    points = generators.points_in(rng, Box(problem.lower[0], problem.upper[0]), count)
    return [truth_at(problem, x, rng) for x in points]


def seeded(*key):
    return np.random.default_rng(list(repr(key).encode()))


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_pass_encloses_exact_values_in_the_root_and_down_a_path(family, scale):
    rng = seeded(family, scale)
    for method in ("auto", "auto", "auto", "deeppoly"):
        a, b, box, arithmetic = random_pair(rng, family, scale)
        problem = problem_of(a, b, box, method=method, arithmetic=arithmetic)
        truths = truths_in(rng, problem, 3)
        for path in ((), *(path_to(rng, problem, truth, rng.integers(1, 9)) for truth in truths)):
            inside = [t for t in truths if meets(t, path, problem.lower[0], problem.upper[0])]
            for settings in SETTINGS:
                _, bounds = assert_encloses(problem, settings, inside, path)
                assert np.isfinite(bounds).all(), settings


@pytest.mark.parametrize("scale", [1e-300, 1e-44, 1e-39, 1e38, 1e42, 1e150, 1e300])
def test_a_pass_encloses_values_at_the_edges_of_float32_and_float64(scale):
    rng = seeded(scale)
    for _ in range(4):
        a, b, box, _ = random_pair(rng, "dense", scale)
        problem = problem_of(a, b, box)
        truths = truths_in(rng, problem, 3)
        for settings in SETTINGS:
            assert_encloses(problem, settings, truths)


@pytest.mark.parametrize("scale", SCALES)
def test_a_pass_encloses_values_where_the_inputs_carry_the_scale(scale):
    rng = seeded(scale)
    for weights in (1.0, 1 / scale):
        a, b, box, _ = random_pair(rng, "dense", weights)
        problem = problem_of(a, b, Box(box.lower * scale, box.upper * scale))
        truths = truths_in(rng, problem, 4)
        for settings in SETTINGS:
            assert_encloses(problem, settings, truths)


def assert_encloses_at_the_ends(weights_a, weights_b, radius):
    """Chains on one input, without biases, whose first layer is linear: the bounds are attained."""
    chains = (Network.dense(w, [np.zeros(len(m)) for m in w]) for w in (weights_a, weights_b))
    a, b = (Network(1, (replace(n.stages[0], activation=None), *n.stages[1:])) for n in chains)
    problem = problem_of(a, b, cube(1, radius))
    truths = [truth_at(problem, [x]) for x in (-radius, radius)]
    for settings in SETTINGS:
        assert_encloses(problem, settings, truths)


@pytest.mark.parametrize("digits", [2, 3, 4, 6, 9, 12, 15])
def test_a_pass_allows_for_the_rounding_of_products_that_cancel(digits):
    rng = seeded(digits)
    for _ in range(6):
        first, seconds = rng.normal(size=(5, 1)), rng.normal(size=(2, 1, 5))
        seconds -= (1 - 10.0**-digits) * seconds @ first @ first.T / (first.T @ first)
        for rest in ([], [[[1.0]]]):
            assert_encloses_at_the_ends(*([first, second, *rest] for second in seconds), 1.0)


@pytest.mark.parametrize(
    ("weight", "radius"), [(1e-21, 1e30), (1e-24, 1e30), (1e-160, 1e300), (1e-170, 1e300)]
)
def test_a_pass_allows_for_coefficients_that_underflow(weight, radius):
    for factor in (1.1, 1.2, 1.3, 1.7):
        weights_a, weights_b = ([[[weight]], [[weight * w]], [[1.0]]] for w in (1, factor))
        assert_encloses_at_the_ends(weights_a, weights_b, radius)


@pytest.mark.parametrize("seed", range(6))
def test_a_pass_encloses_unrelated_networks_of_other_shapes(seed):
    rng = seeded(seed)
    a, b = (generators.random_network(rng, PIECEWISE + SMOOTH, inputs=3, outputs=2) for _ in "ab")
    problem = problem_of(a, b, generators.random_box(rng, 3))
    truths = truths_in(rng, problem, 3)
    for settings in SETTINGS:
        assert_encloses(problem, settings, truths)


@pytest.mark.parametrize("question", [SameClass(), SameClass(0.4), SameClass(0.6, argmin=True)])
def test_no_class_change_that_occurs_is_bounded_below_zero(question):
    rng = seeded(question)
    for seed in range(4):
        problem = problem_of(*close_pair(seed, [2, 5, 3], 0.5), cube(2, 2.0), question)
        for truth in truths_in(rng, problem, 8):
            path = path_to(rng, problem, truth, 10)
            for settings in SETTINGS:
                assert_encloses(problem, settings, [truth], path)


@pytest.mark.parametrize("passes", PASSES)
def test_a_path_that_no_input_meets_has_no_value(passes):
    a, b = (Network.dense([[[1.0], [-1.0]], [[w, 1.0]]], [[-0.5, -0.5], [0.0]]) for w in (1, 2))
    problem = problem_of(a, b, cube(1))
    path = (decision(0, ON_INPUT, 0), decision(1, ON_A, 1))  # x <= 0 and x - 0.5 >= 0
    assert (bound_once(problem, Settings(passes), 0, path)[1] == -np.inf).all()


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize("family", [name for name in FAMILIES if "float32" not in name])
def test_ranges_that_boxes_inherit_still_bound_the_networks_themselves(family, scale):
    rng = seeded(family, scale, "search")
    a, b, box, _ = random_pair(rng, family, scale)
    apart = [differences(a, b, x) for x in generators.points_in(rng, box, 6)]
    for method in METHODS:
        result = bound(a, b, box, method=method, depth=9 if method == "auto" else 4, attack=False)
        for (_, least, most, _), *values in zip(result.per_output, *apart, strict=True):
            assert -np.inf < least <= min(values) <= max(values) <= most < np.inf
