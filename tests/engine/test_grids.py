"""Finite regions, against the exact values at every one of their points."""

import itertools
import json
from fractions import Fraction

import numpy as np
import pytest

import reludiff
from reludiff import Box, InputError, Network, around, bound, check, verify
from reludiff.cli import main
from reludiff.network import Dense, Quantize, Relu, Round, Stage, Stencil, Term
from reludiff.workflows.regions import RegionSource

ONE = {"threads": 1, "timeout": 120}


def rounded_pair(seed, rounding, sizes=(3, 6, 3)):
    rng = np.random.default_rng(seed)
    weights = [rng.normal(size=(n, m)).astype(np.float16) for m, n in itertools.pairwise(sizes)]
    biases = [rng.normal(size=n).astype(np.float16) for n in sizes[1:]]
    a = Network.dense(weights, biases)
    stages = [
        Stage((Term(0, Stencil.identity(sizes[0])),), np.zeros(sizes[0]), rounding, "", False)
    ]
    for w, bias in zip(weights, biases, strict=True):
        stages.append(Stage((Term(len(stages), Dense(w)),), bias, rounding))
        copy = Term(len(stages), Stencil.identity(len(bias)))
        stages.append(Stage((copy,), 0 * bias, Relu(), is_layer=False))
    return a, Network(sizes[0], tuple(stages[:-1]))


def tent(at, width):
    """Zero, and a peak of height 1."""
    a = Network.dense([[[0.0]], [[0.0]]], [[0.0], [0.0]])
    biases = [[width - at, -at, -at - width], [0.0]]
    return a, Network.dense([[[1.0]] * 3, [[1 / width, -2 / width, 1 / width]]], biases)


def grid_file(tmp_path, text, name="box.csv"):
    (tmp_path / name).write_text(text)
    return reludiff.read_box(tmp_path / name)


def all_inputs(region):
    (box,) = region.roots
    sides = [np.arange(low, high + 1) for low, high in zip(box.lower, box.upper, strict=True)]
    return region.inputs_at(np.array(list(itertools.product(*sides))))


@pytest.mark.parametrize("rounding", [Quantize(0.125, -60, 67), Round("float16")])
@pytest.mark.parametrize("steps", [1, 5])  # too few points for a pass, and more
def test_the_bound_is_the_largest_value_and_both_sides_of_it_are_decided(rounding, steps, tmp_path):
    a, b = rounded_pair(steps, rounding)
    x, step = np.array([0.3, -1.1, 0.7]), Fraction(1, 10)
    offsets = itertools.product(range(-steps, steps + 1), repeat=3)
    inputs = (np.array([3, -11, 7]) + np.array(list(offsets))) / 10
    largest = np.abs(b(inputs) - a(inputs)).max()
    region = around(x, radius=steps * step, step=0.1)
    result = bound(a, b, region, gap=1e-6, **ONE)
    assert (result.verdict, result.reason, result.error_floor) == ("bounded", None, None)
    assert largest * (1 - 1e-9) <= result.lower_bound <= result.upper_bound <= largest * (1 + 2e-6)

    path = tmp_path / "proof"
    assert verify(a, b, region, largest * (1 + 1e-8), certificate=path, **ONE).verdict == "verified"
    assert check(path, a, b).leaves == len(inputs)
    refuted = verify(a, b, region, largest * (1 - 1e-8), certificate=path, **ONE)
    assert refuted.counterexample.input.tolist() in inputs.tolist()
    assert check(path, a, b).verdict == "falsified"


def test_a_certificate_of_points_is_rejected_for_a_false_claim(tmp_path):
    from reludiff.certificate.storage import read_certificate
    from reludiff.claim.question import Within

    a, b = rounded_pair(0, Quantize(0.125, -60, 67))
    region = around([0.5, 0.5, 0.5], brightness=1, step=0.25)
    largest = bound(a, b, region, **ONE).lower_bound
    verify(a, b, region, 2 * largest, certificate=tmp_path / "proof", **ONE)
    proof = read_certificate(tmp_path / "proof")
    with pytest.raises(reludiff.CertificateError, match="every point"):
        check(proof._replace(claim=proof.claim._replace(question=Within(largest))), a, b)


@pytest.mark.parametrize("with_proof", [False, True])
def test_a_peak_between_two_of_a_billion_points_is_not_in_the_region(with_proof, tmp_path):
    region = grid_file(tmp_path, "lower,upper,step\n0,1000000000,1\n")
    options = ONE | ({"certificate": tmp_path / "proof"} if with_proof else {})
    a, b = tent(123456789.5, 0.25)
    assert verify(a, b, Box([0], [1e9]), 0.5, **ONE).verdict == "falsified"
    result = verify(a, b, region, 0.5, **options)
    assert (result.verdict, result.nodes < 200) == ("verified", True)
    assert not with_proof or check(tmp_path / "proof", a, b).verdict == "verified"
    for at in 0, 123456789, 500000000, 500000001, 1000000000:
        assert verify(*tent(at, 0.25), region, 0.5, **options).counterexample.input == [at]


@pytest.mark.parametrize("classes", [2, 20])
def test_top1_holds_where_both_networks_change_class_between_the_same_two_points(classes):
    def scores(at):
        return Network.dense([[[1.0], *[[0.0]] * (classes - 1)]], [[-at, 0, *[-1] * (classes - 2)]])

    region = around([0], radius=1000, step=1)
    result = verify(scores(3.25), scores(3.75), region, top1=True, **ONE)
    assert result.verdict == "verified"
    assert result.a_changes_class is not False
    assert verify(scores(3.25), scores(4.25), region, top1=True, **ONE).counterexample.input == [4]


def test_a_search_resumes_and_a_checkpoint_knows_its_step(tmp_path, cut_short):
    a, b = rounded_pair(3, Quantize(0.125, -60, 67))
    region, options = around([0, 0, 0], radius=1.2, step=0.05), ONE | {"checkpoint": tmp_path / "c"}
    inputs = all_inputs(region)
    epsilon = np.abs(b(inputs) - a(inputs)).max() * (1 + 1e-8)
    assert cut_short(verify, a, b, region, epsilon, more=3, **options).verdict == "unknown"
    assert verify(a, b, region, epsilon, **options).verdict == "verified"
    with pytest.raises(InputError, match="another region"):
        verify(a, b, around([0, 0, 0], radius=1.2, step=0.1), epsilon, **options)


def test_a_single_input_of_networks_that_round_has_its_own_value_as_bound():
    a, b = rounded_pair(1, Quantize(0.125, -60, 67))
    x = np.array([0.0625, 0.1875, -0.3])  # two ties
    result = bound(a, b, Box(x, x), **ONE)
    assert result.upper_bound == pytest.approx(np.abs(b(x) - a(x)).max(), rel=1e-9)


def test_an_input_midway_between_steps_is_noted_under_real_and_covered_under_float32():
    scale, x = np.float32(1 / 255), np.float32([0.3])
    copy, one = Term(0, Stencil.identity(1)), np.zeros(1)
    b = Network(1, (Stage((copy,), one, Quantize(float(scale), 0, 255)),))
    a = Network.dense([[[0.0]]], [[0.0]])
    in_a_runtime = np.floor(x * (1 / scale) + np.float32(0.5)) * scale
    assert in_a_runtime == 77 * scale
    real, single = (bound(a, b, Box(x, x), arithmetic=each, **ONE) for each in ("real", "float32"))
    assert real.upper_bound == pytest.approx(76 / 255)
    assert any("midway" in note for note in real.notes)
    assert single.upper_bound >= in_a_runtime
    assert not any("midway" in note for note in single.notes)


def test_float32_on_a_grid_keeps_its_floor():
    a, b = rounded_pair(1, Round("float16"))
    region = around([0.5, 0.25, 1], brightness=0.5, step=0.25)
    real, single = (bound(a, b, region, arithmetic=x, **ONE) for x in ("real", "float32"))
    assert single.upper_bound > 1.5 * real.upper_bound
    assert single.worst_input.tolist() in all_inputs(region).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("step", [1 / 255, Fraction(1, 255)])
def test_grey_levels_move_to_the_other_grey_levels(dtype, step):
    levels = np.arange(256)
    region = around(levels.astype(dtype) / dtype(255), brightness=3 / 255, step=step, clip=(0, 1))
    moved = np.clip(levels + np.arange(-3, 4)[:, None], 0, 255)
    assert np.array_equal(all_inputs(region), moved.astype(dtype) / dtype(255))
    assert region.description.endswith("in steps of 1/255, clipped to [0, 1] (7 points)")


def test_a_clip_cuts_the_steps_and_is_itself_a_point():
    region = around([0.25, 0.0], radius=2, step=0.5, clip=(0, 1))
    inputs = all_inputs(region)
    assert [sorted(set(side)) for side in inputs.T] == [[0, 0.25, 0.75, 1], [0, 0.5, 1]]
    assert region.point_count == 12


def test_a_table_counts_decimal_steps_from_its_lower_ends(tmp_path):
    region = grid_file(tmp_path, "lower,upper,step\n0.1,0.7,0.2\n0,0.01,1/255\n0.3,0.3,\n")
    sides = [sorted(set(side)) for side in all_inputs(region).T]
    assert sides == [[0.1, 0.3, 0.5, 0.7], [0, 1 / 255, 2 / 255], [0.3]]
    text = json.dumps({"lower": [0, 0], "upper": [1, 1], "step": 0.1})
    assert grid_file(tmp_path, text, "box.json").point_count == 121


def test_inputs_with_no_step_stay_free(tmp_path):
    region = grid_file(tmp_path, "lower,upper,step\n0,4,1\n0,0.25,\n")
    a = Network.dense([[[0.0, 0.0]], [[0.0]]], [[0.0], [0.0]])

    def peak(at):
        return Network.dense(
            [[[1.0, 1.0]] * 3, [[8, -16, 8]]], [[0.125 - at, -at, -at - 0.125], [0]]
        )

    assert verify(a, peak(2.5), region, 0.5, **ONE).verdict == "verified"
    assert verify(a, peak(2.125), region, 0.9, **ONE).counterexample.input[0] == 2
    mixed = around([0, 0], brightness=2, step=1, directions=[[0, 0.25]])
    assert verify(a, peak(2.5), mixed, 0.5, **ONE).verdict == "verified"
    assert verify(a, peak(2.125), mixed, 0.9, **ONE).counterexample.parameters["brightness"] == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"radius": 0.01, "step": 1}, "less than one step"),
        ({"radius": 0.031, "step": 1 / 255}, "0.031 falls just short of 8 steps of 1/255"),
        ({"brightness": 8 / 255, "step": 0.003922}, "just short of 8 steps"),
        ({"radius": 1, "step": 0}, "positive"),
        ({"radius": 1, "step": float("nan")}, "positive"),
        ({"radius": 1, "step": 1e-20}, "too small"),
        ({"contrast": 0.1, "step": 1}, "neither is given"),
    ],
)
def test_a_step_that_makes_no_sense_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        around([1.0], **arguments)


def test_no_input_is_fixed_in_silence_by_a_step_beyond_its_radius():
    with pytest.raises(InputError, match=r"radius of 0\.5 is less than one step"):
        around([0, 0, 0], radius=[2, 0.5, 0], step=1)
    assert around([0, 0, 0], radius=[2, 1.99, 0], step=1).point_count == 15


@pytest.mark.parametrize("row", ["0,1,0.003922", "-1.3416,1.3416,0.89443", "0,0.031,1/255"])
def test_an_upper_end_that_is_a_step_but_for_its_digits_is_a_point(row, tmp_path):
    upper, region = float(row.split(",")[1]), grid_file(tmp_path, f"lower,upper,step\n{row}\n")
    assert verify(*tent(upper, 2**-12), region, 0.5, **ONE).counterexample.input == [upper]


@pytest.mark.parametrize(
    ("cell", "words"), [("-1", "negative"), ("x", "step of input 0"), ("2", "less than its step")]
)
def test_a_bad_step_in_a_table_is_refused(cell, words, tmp_path):
    with pytest.raises(InputError, match=words):
        grid_file(tmp_path, f"lower,upper,step\n0,1,{cell}\n")


def test_the_commands_take_steps(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, network in zip(("a.onnx", "b.onnx"), tent(1.5, 0.25), strict=True):
        reludiff.save(network, name)
    np.save("x.npy", [[1.0], [7.0]])
    region = RegionSource(center="x.npy", radius=2, step=1).read_whole(tent(0, 1)[0]).region
    assert region.point_count == 10
    assert verify(*tent(9, 0.25), region, 0.5, **ONE).counterexample.parameters["sample"] == 1
    (tmp_path / "box.csv").write_text("lower,upper,step\n0,3,1\n")
    pair = ["a.onnx", "b.onnx"]
    assert main(["verify", "--center", "x.npy", "--radius", "2", "--step", "1", *pair, "0.5"]) == 0
    assert (
        main(["verify", "--center", "x.npy", "--radius", "2", "--step", "1/2", *pair, "0.5"]) == 1
    )
    files = ["--certificate", "proof", "--report", "page.html"]
    assert main(["verify", "--box", "box.csv", *pair, "0.5", *files]) == 0
    assert main(["check", "proof", *pair]) == 0
    assert "[0, 3] by 1" in capsys.readouterr().out
    (tmp_path / "list.csv").write_text(
        "a,b,center,radius,step,epsilon\na.onnx,b.onnx,x.npy,2,1,0.5\n"
    )
    assert main(["batch", "list.csv", "--out", "results.jsonl"]) == 0
