"""A pass on windows holds the exact values, whatever it merges, and is as tight as whole rows."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from reludiff.claim.region import Box
from reludiff.engine._native import kernels
from reludiff.engine.problem import Settings
from reludiff.engine.search import Start
from reludiff.engine.search.local import bound_once, local_search
from reludiff.network import Dense, Network, Relu, Round, Sigmoid, Stage, Stencil, Term
from tests.engine.containment import assert_encloses, meets, path_to, truth_at
from tests.engine.problems import CAPACITIES, bound, cube, problem_of, verify
from tests.engine.test_enclosure import seeded, truths_in
from tests.limits import HANG
from tests.oracles import generators, images
from tests.oracles.generators import PIECEWISE, ROUNDING, SMOOTH

SETTINGS = [
    Settings(windows=True, kernel=kernel, capacity=capacity)
    for kernel, capacity in product(kernels(), CAPACITIES)
]

KINDS = {
    "relu": (("relu",), "real"),
    "piecewise": (PIECEWISE, "real"),
    "smooth": (SMOOTH[:3], "real"),
    "rounding": (("relu", "maxpool", *ROUNDING), "real"),
    "float32": (("relu",), "float32"),
}


def assert_encloses_a_pair(rng, a, b, radius, arithmetic="real"):
    box = generators.random_box(rng, a.input_size, radius, rng.choice([0, 0, 0.5]))
    problem = problem_of(a, b, box, arithmetic=arithmetic)
    truths = truths_in(rng, problem, 2)
    for path in ((), path_to(rng, problem, truths[0], 6)):
        inside = [t for t in truths if meets(t, path, problem.lower[0], problem.upper[0])]
        for settings in SETTINGS:
            _, bounds = assert_encloses(problem, settings, inside, path)
    return bounds


@pytest.mark.parametrize("radius", [1e-9, 0.03, 1.0])
@pytest.mark.parametrize("family", KINDS)
def test_a_pass_encloses_exact_values(family, radius):
    rng, (kinds, arithmetic) = seeded(family, radius), KINDS[family]
    for has_parameters in (False, False, True):
        a = images.random_cnn(rng, kinds)
        b = generators.perturbed(rng, a, rng.choice([0, 1e-7, 1e-2, 0.5]))
        pair = images.behind_parameters(rng, a, b) if has_parameters else (a, b)
        assert np.isfinite(assert_encloses_a_pair(rng, *pair, radius, arithmetic)).all()


@pytest.mark.parametrize("scale", [1e-310, 1e-300, 1e-160, 1e-40, 1e40, 1e160, 1e300])
def test_a_pass_encloses_values_that_underflow_or_are_about_to_overflow(scale):
    rng = seeded(scale)
    a = images.random_cnn(rng, scale=scale)
    assert_encloses_a_pair(rng, a, generators.perturbed(rng, a), 0.1)


def test_a_row_pays_for_a_weight_that_its_first_product_loses():
    lossy = Stencil([[2.0**60, 1.0, -(2.0**60)]], [[0, 0, 0]], [0], [0], 1)
    first = Stage((Term(0, Dense([[1.0]])),), [2.0], Relu())
    a = Network(1, (first, Stage((Term(1, lossy),), [-2.0], Relu())))
    problem = problem_of(a, a, cube(1))
    truths = [truth_at(problem, [x]) for x in (-1.0, 1.0)]
    for settings in SETTINGS:
        assert_encloses(problem, settings, truths)


def test_a_pass_encloses_unrelated_networks():
    rng = seeded("unrelated")
    networks = [images.random_cnn(rng, PIECEWISE) for _ in range(5)]
    for a, b in pairwise(networks):
        if a.input_size == b.input_size:
            assert_encloses_a_pair(rng, a, b, 0.1)


def test_a_pass_encloses_windows_that_read_a_pixel_twice():
    rng = seeded("reflected")
    image = np.pad(images.layout((2, 3, 3), False), [(0, 0), (1, 1), (1, 1)], "reflect")
    stencil, _ = images.convolution(rng, image, 4, kernel=3)
    stencil = Stencil(stencil.weights, stencil.taps, stencil.kernel_of, stencil.taps_of, 18)
    a = Network(18, (Stage((Term(0, stencil),), np.zeros(36), Relu()),))
    assert_encloses_a_pair(rng, a, generators.perturbed(rng, a), 0.01)


def chain(rng, side, channels, depth, activation=Relu):
    """Plain 3x3 convolutions, with more channels than a tile or a bundle holds."""
    image, stages = images.layout((3, side, side), False), []
    for k in range(depth):
        stencil, image = images.convolution(rng, image, channels, kernel=3, pads=(1, 1))
        bias = generators.normal(rng, image.size, 0.1)
        stages.append(Stage((Term(k, stencil),), bias, activation and activation()))
    head = Dense(generators.normal(rng, (3, image.size), image.size**-0.5))
    return Network(3 * side * side, (*stages, Stage((Term(depth, head),), np.zeros(3))))


def wide_problem(radius, **shape):
    rng = seeded("wide")
    a = chain(rng, **shape)
    box = generators.random_box(rng, a.input_size, radius)
    return problem_of(a, generators.perturbed(rng, a), box)


def test_a_pass_encloses_values_at_sites_that_span_tiles_or_are_cut():
    for shape in (
        {"side": 3, "channels": 19, "depth": 2},
        {"side": 2, "channels": 131, "depth": 1},
    ):
        problem = wide_problem(0.1, **shape)
        truths = [truth_at(problem, problem.upper[0])]
        for settings in SETTINGS:
            assert_encloses(problem, settings, truths)


@pytest.mark.parametrize("radius", [1e-4, 0.01, 0.05])
def test_windows_are_about_as_tight_as_whole_rows(radius):
    problem = wide_problem(radius, side=6, channels=8, depth=4)
    ours, whole = (bound_once(problem, Settings(windows=w, depth=0))[1] for w in (True, False))
    assert ours.max() <= 1.1 * whole.max()


def test_without_activations_the_generators_give_exact_ranges():
    rng = seeded("linear")
    a = chain(rng, side=5, channels=4, depth=4, activation=None)
    problem = problem_of(a, generators.perturbed(rng, a), cube(a.input_size))
    ranges, _ = bound_once(problem, Settings(windows=True, depth=0))
    slopes = a(np.eye(a.input_size)) - a(np.zeros(a.input_size))
    assert np.allclose(np.diff(ranges[-3:, 0]).ravel(), 2 * np.abs(slopes).sum(axis=0), 1e-9)


@pytest.mark.threads
def test_threads_that_share_a_pass_give_the_bounds_of_one():
    problem = wide_problem(0.02, side=12, channels=16, depth=3)
    one, three = (bound_once(problem, Settings(depth=0, threads=count)) for count in (1, 3))
    assert np.array_equal(one[0], three[0])
    assert np.array_equal(one[1], three[1])


def test_a_pass_that_runs_out_of_memory_leaves_bounds_that_hold():
    problem = wide_problem(0.02, side=16, channels=16, depth=2)
    settings = Settings(windows=True, depth=0, capacity=0.01, attack=False)
    whole = bound_once(problem, settings)[1]
    start, endings = Start.at_roots(np.full((1, 6), np.inf)), set()
    for limit in range(6 << 20, 24 << 20, 1 << 19):
        with local_search(problem, settings._replace(memory_limit=limit), start) as search:
            endings.add(search.wait(HANG))
            assert (search.state().bounds >= whole).all()
    assert endings == {"out of memory", "finished"}


@pytest.mark.parametrize("threads", [1, pytest.param(3, marks=pytest.mark.threads)])
def test_a_pass_that_is_stopped_at_any_time_leaves_bounds_that_hold(threads):
    """With little capacity, the cases' own rows take enough of the pass for stops to hit them."""
    problem = wide_problem(0.02, side=10, channels=8, depth=6)
    settings = Settings(windows=True, depth=0, capacity=1e-6, attack=False, threads=threads)
    whole = bound_once(problem, settings)[1]
    for seconds in np.geomspace(0.001, 0.02, 100):
        with local_search(problem, settings, Start.at_roots(np.full((1, 6), np.inf))) as search:
            search.wait(seconds)
            search.stop()
            assert (search.state().bounds >= whole).all()


def test_a_pass_that_its_capacity_held_back_is_repeated_with_more():
    problem = wide_problem(0.02, side=6, channels=8, depth=3)
    problem = problem._replace(table=problem.table._replace(narrowing=True, threshold=0.0))
    start, bounds = Start.at_roots(np.full((1, 6), np.inf)), []
    for passes in (1, 4):
        settings = Settings(windows=True, capacity=0.01, most_nodes=passes, attack=False)
        with local_search(problem, settings, start) as search:
            while search.pulse().nodes < passes and search.wait(0.001) != "finished":
                pass
            search.stop()
            bounds.append(search.state().bounds.max())
    assert bounds[1] < bounds[0] / 2


@pytest.mark.parametrize("windows", [False, True])
def test_a_bound_is_never_worse_than_the_last_activation_allows(windows):
    rng = seeded("sigmoid")
    a, b = (generators.random_mlp(rng, [9, 30, 30, 30, 4], 1e3) for _ in "ab")
    a, b = (
        Network(9, (*n.stages[:-1], Stage(n.stages[-1].terms, np.zeros(4), Sigmoid())))
        for n in (a, b)
    )
    _, bounds = bound_once(problem_of(a, b, cube(9)), Settings(windows=windows, depth=0))
    assert bounds.max() < 1 + 1e-9


def test_splitting_a_few_parameters_reaches_the_gap():
    rng = seeded("brightness")
    a = chain(rng, side=8, channels=6, depth=3)
    first = Stage((Term(0, Dense(np.ones((a.input_size, 1)))),), rng.random(a.input_size))
    a, b = (images.behind(first, n) for n in (a, generators.perturbed(rng, a)))
    result = bound(a, b, Box([-0.3], [0.3]), timeout=HANG)
    assert (result.verdict, result.reason) == ("bounded", None)
    points = np.linspace(-0.3, 0.3, 200)[:, None]
    assert np.abs(b(points) - a(points)).max() <= result.upper_bound


def in_half_precision(network, last=None):
    *hidden, head = network.stages
    hidden = (replace(stage, activation=Round("float16")) for stage in hidden)
    return Network(network.input_size, (*hidden, replace(head, activation=last)))


def test_the_range_of_the_last_activation_is_no_bound_after_an_overflow():
    a = chain(seeded("overflow"), side=10, channels=8, depth=3)
    a, region = in_half_precision(a, Sigmoid()), cube(a.input_size, 1e6)
    with np.errstate(all="ignore"):
        assert np.isnan(a(region.upper)).all()
    result = verify(a, a, region, 1.5)
    assert (result.verdict, result.upper_bound) == ("unknown", None)
    assert result.overflow


def test_an_overflow_that_only_intervals_see_does_not_end_the_pass():
    a = in_half_precision(chain(seeded("overflow"), side=4, channels=4, depth=8))
    problem = problem_of(a, a, cube(a.input_size))
    intervals, whole = (
        bound_once(problem, Settings(windows=True, depth=0, capacity=capacity))[1]
        for capacity in (0.0, 64.0)
    )
    assert whole.max() < intervals.min() == np.inf
