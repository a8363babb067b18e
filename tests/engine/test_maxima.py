"""The difference of two maxima lies among their members', and nothing else is taken for one."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from reludiff.engine.problem import Settings
from reludiff.engine.search.local import bound_once
from reludiff.network import Dense, Network, Quantize, Relu, Round, Stage, Stencil, Term
from tests.engine.containment import assert_encloses, truth_at
from tests.engine.problems import cube, problem_of
from tests.engine.test_enclosure import seeded, truths_in
from tests.oracles import generators, images

PASSES = [Settings(windows=True), Settings(windows=False), Settings(windows=True, capacity=0.0)]


def pooled(rng, activation, kernel):
    stencil, image = images.convolution(rng, images.layout((1, 5, 5), False), 2, kernel=1)
    first = Stage((Term(0, stencil),), generators.normal(rng, image.size, 0.1), activation)
    pool, image = images.max_pool(image, 1, kernel=kernel, stride=2)
    head = Stage((Term(2, Dense(generators.normal(rng, (2, image.size)))),), np.zeros(2))
    return Network(25, (first, pool, head))


@pytest.mark.parametrize("kernel", [2, 3])
@pytest.mark.parametrize("activation", [None, Relu(), Round("bfloat16")])
def test_a_pass_encloses_the_values_of_a_pool(activation, kernel):
    rng = seeded("pool", kernel)
    a = pooled(rng, activation, kernel)
    for change, radius in product((0, 0.05), (0.02, 1.0)):
        box = generators.random_box(rng, 25, radius)
        problem = problem_of(a, generators.perturbed(rng, a, change), box)
        truths = truths_in(rng, problem, 3)
        for settings in PASSES:
            assert_encloses(problem, settings, truths)


@pytest.mark.parametrize("settings", PASSES)
def test_a_pool_differs_by_no_more_than_its_members(settings):
    image, shifts = images.layout((1, 3, 3), False), np.linspace(-0.01, 0.01, 9)
    pool, _ = images.max_pool(image, 1, kernel=3)
    a, b = (
        Network(9, (Stage((Term(0, Dense(np.eye(9))),), bias + 2, Relu()), pool))
        for bias in (0 * shifts, shifts)
    )
    assert bound_once(problem_of(a, b, cube(9)), settings)[1].max() < 0.0101


@pytest.mark.parametrize("settings", PASSES)
def test_a_pool_behind_a_clip_in_one_network_keeps_to_its_members_ranges(settings):
    """The clip takes stages of its own, so that the two pools read different neurons."""
    rng = seeded("clipped pool")
    a = pooled(rng, Relu(), 2)
    first, pool, head = a.stages
    b = Network(25, (replace(first, activation=Quantize(0.125, 0, 6)), pool, head))
    for pair, radius in product(((a, b), (b, a)), (0.02, 1.0)):
        problem = problem_of(*pair, generators.random_box(rng, 25, radius))
        assert_encloses(problem, settings, truths_in(rng, problem, 3))

    pool, _ = images.max_pool(images.layout((1, 2, 2), False), 1, kernel=2)
    a, b = (
        Network(4, (Stage((Term(0, Dense(np.eye(4))),), np.full(4, 2.0), each), pool))
        for each in (Relu(), Quantize(0.125, 0, 255))
    )
    ranges, _ = bound_once(problem_of(a, b, cube(4)), settings)
    assert ranges[-1, :2] == pytest.approx(np.array([[1, 3], [1, 3]]), abs=1e-3)


def step(on_u=-1.0, on_v=1.0, gain_bias=0.0, base=0, on_base=1.0, on_gain=1.0, bias=0.0):
    """As it stands, x0 + relu(x1 - x0)."""
    gain = Stencil([[on_u, on_v]], [[0, 1]], [0], [0], 2)
    terms = (
        Term(0, Stencil([[on_base]], [[base]], [0], [0], 2)),
        Term(1, Stencil([[on_gain]], [[0]], [0], [0], 1)),
    )
    return Network(2, (Stage((Term(0, gain),), [gain_bias], Relu()), Stage(terms, [bias])))


NEAR_MISSES = [
    {"on_u": -2.0},
    {"on_v": 2.0},
    {"on_u": 1.0},
    {"gain_bias": 0.5},
    {"base": 1},
    {"on_base": 2.0},
    {"on_gain": 2.0},
    {"bias": 0.5},
]


@pytest.mark.parametrize("miss", NEAR_MISSES, ids=str)
def test_what_is_nearly_a_maximum_is_not_bounded_as_one(miss):
    for a, b in ((step(), step(**miss)), (step(**miss), step()), (step(**miss), step(**miss))):
        problem = problem_of(a, b, cube(2))
        truths = [truth_at(problem, x) for x in product((-1.0, 1.0), repeat=2)]
        for settings in PASSES:
            assert_encloses(problem, settings, truths)
