"""Inner ranges that are tuned, or kept after a neuron split, against exact oracles."""

import numpy as np
import pytest

from reludiff.certificate import check
from reludiff.engine.problem import Settings
from reludiff.engine.search.local import bound_once
from reludiff.network import Network
from tests.engine.containment import assert_encloses, truth_at
from tests.engine.problems import bound, close_pair, cube, problem_of, verify
from tests.oracles import generators, milp

INPUTS = 9  # too many to halve


def unrelated_pair(seed):
    rng = np.random.default_rng(seed)
    shapes = [INPUTS, 8, 8, 6, 1], [INPUTS, 7, 7, 1]
    return tuple(generators.random_mlp(rng, sizes) for sizes in shapes)


PAIRS = {
    "other shapes": unrelated_pair,
    "far apart": lambda seed: close_pair(seed, [INPUTS, 8, 8, 6, 1], 1.0),
}


def extreme_corners(problem, rng, count=4000):
    """For each end of each sum, the best of many corners: few points, which come close."""
    corners = rng.choice([-1.0, 1.0], (count, INPUTS))
    best = set()
    for side in ("a", "b"):
        values = [corners]
        for stage in problem.joint.stages:
            sums = np.tile(getattr(stage, f"bias_{side}"), (count, 1))
            for term in stage.terms:
                if dense := getattr(term, side):
                    sums += values[term.source] @ dense.weights.T
            best.update(sums.argmin(axis=0), sums.argmax(axis=0))
            values.append(np.maximum(sums, 0))
    return corners[sorted(best)]


@pytest.mark.parametrize(("seed", "arithmetic"), [(0, "real"), (1, "float32")])
@pytest.mark.parametrize("pair", PAIRS)
def test_tuned_inner_ranges_are_narrower_and_hold_the_extremes(pair, seed, arithmetic):
    problem = problem_of(*PAIRS[pair](seed), cube(INPUTS), arithmetic=arithmetic)
    rng = np.random.default_rng(seed)
    truths = [truth_at(problem, x, rng) for x in extreme_corners(problem, rng)]
    tuned, bounds = assert_encloses(problem, Settings(), truths)
    plain, plain_bounds = bound_once(problem, Settings(record_proof=True))
    assert np.diff(tuned).sum() < 0.97 * np.diff(plain).sum()
    assert (bounds < plain_bounds).all()


def test_a_certificate_of_an_unrelated_pair_rests_on_no_tuned_range(tmp_path):
    a, b = unrelated_pair(0)
    epsilon = 1.01 * bound(a, b, cube(INPUTS), depth=0).upper_bound
    assert verify(a, b, cube(INPUTS), epsilon).nodes == 1
    result = verify(a, b, cube(INPUTS), epsilon, certificate=tmp_path / "proof")
    assert result.nodes > 1
    assert check(tmp_path / "proof", a, b).verdict == "verified"


def with_idle_kinks(network, count=300):
    """Unstable neurons that nothing reads leave the function alone, and make a pass costly."""
    weights = [stage.terms[0].map.weights for stage in network.stages]
    biases = [stage.bias for stage in network.stages]
    weights[0] = np.vstack([weights[0], np.random.default_rng(0).normal(size=(count, INPUTS))])
    biases[0] = np.pad(biases[0], (0, count))
    weights[1] = np.pad(weights[1], ((0, 0), (0, count)))
    return Network.dense(weights, biases)


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_ranges_that_are_kept_after_neuron_splits_decide_both_ways(seed):
    a, b = close_pair(seed, [INPUTS, 5, 4, 1], 0.3)
    largest, _ = milp.largest_difference(a, b, cube(INPUTS))
    pair = with_idle_kinks(a), with_idle_kinks(b), cube(INPUTS)
    result = bound(*pair, gap=0.02, branching="neurons")
    assert result.nodes > 3
    assert largest * (1 - 1e-6) <= result.upper_bound <= largest * 1.021
    assert verify(*pair, 0.99 * largest, branching="neurons").verdict == "falsified"
