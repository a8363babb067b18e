"""Bounds are not vacuous: they are exact where they can be, and each technique gains something."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

from reludiff.claim.region import Box
from reludiff.engine.problem import Settings
from reludiff.engine.search.local import bound_once
from reludiff.network import Network, Stage
from tests.engine.containment import ON_A, ON_B, ON_INPUT, decision
from tests.engine.problems import METHODS, PASSES, bound, close_pair, cube, problem_of, verify
from tests.oracles import generators
from tests.toy_files import relu


def one_pass(a, b, box, method):
    return bound(a, b, box, method=method, depth=0).upper_bound


@pytest.mark.parametrize("scale", generators.SCALES)
@pytest.mark.parametrize("passes", PASSES)
def test_a_linear_pair_is_bounded_exactly(passes, scale):
    rng = np.random.default_rng(0)
    stages = generators.random_mlp(rng, [4, 6, 5, 3], scale).stages
    a = Network(4, tuple(Stage(stage.terms, stage.bias) for stage in stages))
    b = generators.perturbed(rng, a, 0.1)
    centre, *axes = (b(x) - a(x) for x in np.eye(5, 4, -1))
    reach = np.abs(axes - centre).sum(axis=0)
    expected = np.column_stack([reach + centre, reach - centre]).ravel()
    for precise, tolerance in ((False, 1e-3), (True, 1e-11)):
        _, bounds = bound_once(problem_of(a, b, cube(4)), Settings(passes, precise=precise))
        assert bounds == pytest.approx(expected, abs=tolerance * scale)


@pytest.mark.parametrize("passes", PASSES)
def test_a_point_is_bounded_exactly(passes):
    """The forward pass bounds a smooth difference by a range of slopes, even at a point."""
    kinds = generators.PIECEWISE + (() if passes == "forward" else ("sigmoid", "tanh", "softplus"))
    rng = np.random.default_rng(1)
    for _ in range(20):
        a = generators.random_network(rng, kinds)
        b, x = generators.perturbed(rng, a), rng.normal(size=a.input_size)
        ranges, bounds = bound_once(problem_of(a, b, Box(x, x)), Settings(passes, precise=True))
        assert bounds == pytest.approx(np.outer(b(x) - a(x), [1, -1]).ravel(), abs=1e-9)
        assert np.diff(ranges[:, 0]).max() < 1e-9


@pytest.mark.parametrize("method", ["auto", "reludiff"])
def test_a_network_is_proved_equal_to_itself_in_one_pass(method):
    a, _ = close_pair(0, [5, 20, 20, 20, 3])
    result = verify(a, a, cube(5, 100.0), 1e-12, method=method)
    assert (result.verdict, result.nodes) == ("verified", 1)


@pytest.mark.parametrize("seed", range(3))
def test_differential_passes_are_far_tighter_than_separate_ones(seed):
    a, b = close_pair(seed, [5, 20, 20, 20, 3], 1e-4)
    reached = {method: one_pass(a, b, cube(5, 0.5), method) for method in METHODS}
    assert reached["auto"] < reached["reludiff"] < reached["deeppoly"] / 100
    assert reached["deeppoly"] < reached["reluval"]


def test_a_bound_shrinks_with_the_change():
    large, small = (
        one_pass(*close_pair(0, [5, 20, 20, 3], amount), cube(5), "auto") for amount in (1e-3, 1e-6)
    )
    assert small < large / 500


@pytest.mark.parametrize("seed", range(3))
def test_tuned_slopes_tighten_a_pass_over_many_inputs(seed):
    problem = problem_of(*close_pair(seed, [30, 20, 20, 1], 0.5), cube(30, 0.2))
    tuned, plain = (bound_once(problem, Settings(each))[1] for each in ("combined", "backward"))
    assert (tuned <= plain).all()
    assert (tuned < 0.98 * plain).any()


@pytest.mark.parametrize("passes", PASSES)
def test_neurons_that_are_split_off_contribute_nothing(passes):
    problem = problem_of(relu(), relu(slope=2.0), cube(1))
    off = (decision(1, ON_A, 0), decision(1, ON_B, 0))
    assert bound_once(problem, Settings(passes))[1][0] >= 1
    assert bound_once(problem, Settings(passes), 0, off)[1] == pytest.approx([0, 0], abs=1e-6)


def affine_sums(network, signs):
    """Each layer's sums as rows (slopes, constant), where the hidden ones have the given signs."""
    rows, sums = np.eye(network.input_size, network.input_size + 1), []
    for stage, on in zip(network.stages, [*signs, True], strict=True):
        rows = stage.terms[0].map.weights @ rows
        rows[:, -1] += stage.bias
        sums.append(rows)
        rows = rows * np.reshape(on, (-1, 1))
    return sums


def signs_at(network, x):
    signs = []
    for stage in network.stages[:-1]:
        x = np.maximum(stage.terms[0].map.weights @ x + stage.bias, 0)
        signs.append(x > 0)
    return signs


@pytest.mark.parametrize("seed", range(8))
def test_a_small_box_with_every_sign_fixed_is_bounded_exactly(seed):
    """The box is around a point where A and B disagree on a neuron, so its region is a sliver."""
    a, b = close_pair(seed, [3, 4, 3, 1], 1e-2)
    points = np.random.default_rng(seed).uniform(-1, 1, (100_000, 3))
    x = next(p for p in points if (np.hstack(signs_at(a, p)) != np.hstack(signs_at(b, p))).any())
    path, ends = [], np.array([[-1.0, 1.0]] * 3)
    for i in [0, 1, 2] * 4:
        side = x[i] > ends[i].mean()
        ends[i, 1 - side] = ends[i].mean()
        path.append(decision(i, ON_INPUT, side))
    constraints, outputs = [], []
    for split, network in ((ON_A, a), (ON_B, b)):
        signs = signs_at(network, x)
        *hidden, output = affine_sums(network, signs)
        path += [decision(3 + n, split, on) for n, on in enumerate(np.hstack(signs))]
        constraints.append(np.vstack(hidden) * np.where(np.hstack(signs), 1, -1)[:, None])
        outputs.append(output[0])
    constraints, change = np.vstack(constraints), outputs[1] - outputs[0]
    expected = [
        row[-1] - linprog(-row[:-1], -constraints[:, :-1], constraints[:, -1], bounds=ends).fun
        for row in (change, -change)
    ]

    _, bounds = bound_once(problem_of(a, b, cube(3)), Settings(), 0, tuple(path))
    tuned = np.argmin(bounds - expected)  # a pass stops tuning at the first case that stays open
    assert (bounds >= np.array(expected) - 1e-9).all()
    assert bounds[tuned] == pytest.approx(expected[tuned], abs=1e-7)


@pytest.mark.parametrize(
    ("arithmetic", "amount"),
    [("real", 1e-3), ("real", 1e-10), ("float32", 1e-5), ("float32", 1e-7)],
)
def test_bound_does_not_stall_between_a_neurons_two_kinks(arithmetic, amount):
    def give_up(progress):
        assert progress.nodes < 20_000

    for seed in range(8):
        pair = close_pair(seed, [3, 10, 10, 10, 2], amount)
        result = bound(*pair, cube(3), arithmetic=arithmetic, progress=give_up)
        assert result.reason in (None, "precision")


def test_inherited_ranges_of_a_first_layer_are_narrowed_whatever_the_sign_of_delta():
    rng = np.random.default_rng(0)
    weights, bias = [rng.normal(size=(8, 1)), rng.normal(size=(1, 8))], rng.normal(size=8) / 2
    a, b = (Network.dense(weights, [bias + by, [0.0]]) for by in (0, 0.01))
    problem, halves = problem_of(a, b, cube(1)), [decision(0, ON_INPUT, side) for side in (0, 1)]
    afresh = [bound_once(problem, Settings(depth=4), 0, p)[1] for p in product(halves, repeat=4)]
    assert bound(a, b, cube(1), depth=4).upper_bound <= 1.01 * np.max(afresh)
