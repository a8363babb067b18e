"""What a claim is about (outputs, layer, logits, units), fixed depths, and bad arguments."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from reludiff import assert_equivalent
from reludiff.claim.region import Box, Region
from reludiff.network import Header, Network, Quantize, Softmax
from reludiff.question import Avoids, Case, Constraint
from reludiff.support.errors import InputError
from tests.engine.problems import METHODS, bound, close_pair, cube, linear, verify
from tests.oracles import generators, milp
from tests.toy_files import relu

# Raw inputs in [0, 20] become (raw - 10) / 4, and an output y stands for 100 y + 7.
HEADER = Header(*np.array([[0.0], [20.0], [10.0], [4.0]]), 7.0, 100.0)
SPEC = Avoids((Case((Constraint(((0, 1),), (), 1),)),))


def has_note(result, words):
    return any(words in note for note in result.notes)


def with_softmax(network):
    last = replace(network.stages[-1], activation=Softmax([range(network.output_size)]))
    return Network(network.input_size, (*network.stages[:-1], last))


@pytest.mark.parametrize(
    ("of_region", "chosen", "checked", "verdict"),
    [
        (None, None, (0, 1, 2), "falsified"),
        (None, [2, 0, 2], (2, 0), "verified"),
        ([0], None, (0,), "verified"),
        ([0], [1], (1,), "falsified"),
        ([0], "all", (0, 1, 2), "falsified"),
    ],
)
def test_only_the_chosen_outputs_count(of_region, chosen, checked, verdict):
    shifts = [0.25, -2.0, -0.5]
    a, b = linear(np.ones((3, 1)), [0, 0, 0]), linear(np.ones((3, 1)), shifts)
    result = verify(a, b, Region([cube(1)], outputs=of_region), 1, outputs=chosen)
    assert (result.verdict, result.outputs) == (verdict, checked)
    for output, least, most, _ in result.per_output:
        assert (least, most) == pytest.approx((shifts[output],) * 2, abs=1e-3)


@pytest.mark.parametrize("output", [0, 31, 32, 69])
def test_each_of_many_outputs_can_hold_the_violation(output):
    a, b = (linear(np.ones((70, 1)), 0.5 + size * np.eye(70)[output]) for size in (0, 2))
    assert verify(a, b, cube(1), 1).verdict == "falsified"


def test_bound_reaches_its_gap_on_each_of_many_outputs():
    result = bound(*close_pair(0, [2, 6, 70], 0.1), cube(2))
    assert (result.verdict, result.reason) == ("bounded", None)


@pytest.mark.parametrize("layer", range(3))
def test_a_layer_is_compared_after_its_activation(layer):
    (a, b), box = close_pair(2, [2, 3, 2, 2], 0.1), cube(2)
    largest, _ = milp.largest_difference(*(Network(2, n.stages[: layer + 1]) for n in (a, b)), box)
    result = bound(a, b, Region([box], outputs=[0]), 0.001, layer=layer)
    assert (result.layer, len(result.outputs)) == (layer, a.stages[layer].width)
    assert f"at layer {layer}" in result.claim
    assert largest - 1e-5 <= result.upper_bound <= 1.002 * largest
    assert verify(a, b, box, 0.99 * largest, layer=layer).verdict == "falsified"


def test_a_softmax_is_part_of_the_claim_unless_logits_are_asked_for():
    a, b = (linear([[1.0], [-1.0]], [shift, shift]) for shift in (0.0, 3.0))
    whole = verify(with_softmax(a), with_softmax(b), cube(1), 0.01)
    logits = verify(with_softmax(a), with_softmax(b), cube(1), 0.01, logits=True)
    assert (whole.verdict, logits.verdict) == ("verified", "falsified")
    assert logits.lower_bound == pytest.approx(3)
    assert has_note(whole, "part of the claim")
    assert has_note(logits, "about the logits")
    assert has_note(verify(a, with_softmax(a), cube(1), 0.01), "Only B ends in Softmax")


def test_raw_units_clip_and_scale_the_inputs_and_scale_the_outputs():
    a, b = (replace(relu(slope), header=HEADER) for slope in (1.0, 1.5))
    raw = Box([-50], [50])
    assert bound(a, b, raw, 0.001, units="raw").upper_bound == pytest.approx(125, 0.002)
    assert bound(a, b, raw, 0.001).upper_bound == pytest.approx(25, 0.002)
    assert verify(a, b, raw, 1e-3, units="raw", layer=0).verdict == "verified"
    for units, box, epsilon in (("raw", Box([0], [18]), 99), ("network", Box([-2], [2]), 0.99)):
        result = verify(a, b, box, epsilon, units=units)
        assert (result.verdict, result.units) == ("falsified", units)
        assert result.counterexample.input == pytest.approx([2], 0.01)
        assert result.counterexample.raw_input == pytest.approx([18], 0.01)


def test_a_pair_that_agrees_in_the_other_units_gets_a_hint():
    stated = replace(relu(), header=HEADER)
    folded = Network.dense([[[0.25]], [[100.0]]], [[-2.5], [7.0]])
    for b, right, wrong in ((folded, "raw", "network"), (relu(), "network", "raw")):
        assert verify(stated, b, Box([1], [2]), 1e-3, units=right).verdict == "verified"
        assert has_note(verify(stated, b, Box([1], [2]), 1e-3, units=wrong), f"--units {right}.")
    assert has_note(verify(stated, relu(), cube(1), 1), "Only A has a .nnet header")


@pytest.mark.parametrize("method", METHODS)
def test_a_depth_gives_nested_bounds_at_each_depth(method):
    (a, b), box = close_pair(0, [2, 10, 10, 2]), cube(2)
    result = verify(a, b, box, 1e3, depth=5, method=method)
    assert (result.verdict, result.nodes, result.closed_at_depth) == ("verified", 63, (1,))
    depths, least, most = map(np.array, zip(*result.depth_bounds, strict=True))
    points = generators.points_in(np.random.default_rng(0), box, 500)
    assert depths.tolist() == list(range(6))
    assert (np.diff(least, axis=0) >= 0).all()
    assert (np.diff(most, axis=0) <= 0).all()
    assert (most[-1] - least[-1] < 0.7 * (most[0] - least[0])).all()
    assert ((least[-1] <= b(points) - a(points)) & (b(points) - a(points) <= most[-1])).all()
    assert result.upper_bound == max(most[-1].max(), -least[-1].min())


@pytest.mark.parametrize("method", METHODS)
def test_the_boxes_that_close_make_up_the_region_and_a_lesser_depth_leaves_it_open(method):
    (a, b), box = close_pair(0, [2, 10, 10, 2], 0.1), cube(2)
    epsilon = 1.2 * bound(a, b, box).upper_bound
    result = verify(a, b, box, epsilon, method=method)
    assert result.verdict == "verified"
    assert sum(count / 2**depth for depth, count in enumerate(result.closed_at_depth)) == 1
    assert result.nodes == 2 * sum(result.closed_at_depth) - 1 > 1
    shallow = verify(a, b, box, epsilon, method=method, depth=1)
    assert (shallow.verdict, shallow.reason) == ("unknown", "depth")
    assert shallow.proved < 1
    assert shallow.upper_bound >= epsilon


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *(({"epsilon": bad}, "epsilon must be") for bad in (0, -1, math.nan, math.inf)),
        ({"epsilon": "small"}, "epsilon must be"),
        ({"epsilon": None}, "give EPSILON or --top1"),
        ({"top1": True}, "give one thing"),
        ({"confidence": 0.9}, "go with top1 only"),
        ({"argmin": True}, "go with top1 only"),
        ({"epsilon": None, "top1": True}, "top-1 needs from 2"),
        ({"epsilon": None, "top1": True, "confidence": 1}, "between 0 and 1"),
        ({"epsilon": None, "top1": True, "layer": 0}, "epsilon only"),
        ({"epsilon": None, "question": SPEC, "outputs": [0]}, "names its own outputs"),
        ({"a": 3}, "a network is a path"),
        ({"b": linear([[1.0, 1.0]], [0.0])}, "has 1 inputs, but"),
        ({"b": linear([[1.0], [1.0]], [0.0, 0.0])}, "has 1 outputs, but"),
        ({"region": cube(2)}, "the region has 2 inputs"),
        ({"region": []}, "no box"),
        ({"region": ([0], [1])}, "a region is a Box"),
        ({"outputs": []}, "no output is chosen"),
        *(({"outputs": [bad]}, "there is no output") for bad in (1, -1)),
        *(({"outputs": bad}, "list of indices") for bad in (0, [0.5])),
        *(({"layer": bad}, "layer") for bad in (2, -1, 0.5)),
        *(({name: "best"}, f"{name} must be one of") for name in ("method", "branching", "units")),
        ({"arithmetic": "float16"}, "arithmetic must be one of"),
        *(({"threads": bad}, "threads must be") for bad in (0, 1.5, 10**6)),
        *(({"depth": bad}, "depth must be") for bad in (-1, 10**6)),
        *(({"timeout": bad}, "timeout must be") for bad in (0, -1, math.nan)),
    ],
)
def test_a_bad_argument_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        verify(**{"a": relu(), "b": relu(), "region": cube(1), "epsilon": 1} | arguments)


@pytest.mark.parametrize("gap", [-0.1, math.nan, math.inf])
def test_a_bad_gap_is_refused(gap):
    with pytest.raises(InputError, match="the gap must be"):
        bound(relu(), relu(), cube(1), gap)


def test_a_misspelt_option_is_not_ignored():
    with pytest.raises(TypeError, match="arithmatic"):
        verify(relu(), relu(), cube(1), 1, arithmatic="float32")


def test_assert_equivalent_passes_on_a_proof_only():
    assert assert_equivalent(relu(), relu(shift=0.5), cube(1), 1).verdict == "verified"
    with pytest.raises(AssertionError, match=r"< 0\.25 is false .* a counterexample is \["):
        assert_equivalent(relu(), relu(shift=0.5), cube(1), 0.25)
    with pytest.raises(AssertionError, match=r"is undecided .*\(depth\).* the proved bound is"):
        assert_equivalent(relu(), relu(), cube(1), 0.25, method="deeppoly", depth=0)


@pytest.mark.parametrize("epsilon", [0.25, 1])
def test_a_result_is_strict_json(epsilon):
    result = verify(relu(), relu(shift=0.5), cube(1), epsilon, depth=1)
    fields = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert (fields["verdict"], fields["upper_bound"]) == (result.verdict, result.upper_bound)


def test_a_network_against_itself_gets_a_note():
    a, b = close_pair(0, [2, 4, 1])
    assert any("the same weights" in note for note in verify(a, a, cube(2), 1.0).notes)
    assert not any("the same weights" in note for note in verify(a, b, cube(2), 100.0).notes)


def test_a_float32_proof_about_a_quantiser_says_what_it_leaves_out():
    plain, box, words = Network.dense([[[1.0]]], [[0.0]]), cube(1), "integer kernels"
    stage = replace(plain.stages[0], activation=Quantize(0.25, -128, 127))
    quantised, in_float32 = replace(plain, stages=(stage,)), {"arithmetic": "float32", "depth": 0}
    assert has_note(verify(plain, quantised, box, 1.0, **in_float32), words)
    assert has_note(bound(quantised, plain, box, **in_float32), words)
    assert not has_note(verify(plain, quantised, box, 1e-3, **in_float32), words)
    assert not has_note(verify(plain, quantised, box, 1.0), words)
    assert not has_note(verify(plain, plain, box, 1.0, **in_float32), words)
