"""Bounds on networks that round hold their exact values, and are no wider than they need be."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff import Box, Network, around, bound, check, verify, write_report
from reludiff.exact.enclosure import enclose
from reludiff.network import Dense, Quantize, Round, Stage, Term
from tests.lowering.rounded_pairs import copying, rounded_pair
from tests.oracles import exact

ONE = {"threads": 1, "timeout": 20}
GRID = Quantize(np.float32(0.1), -20, 21)


def rounding_only(rounding, size=1):
    return tuple(Network(size, (copying(0, size, each),)) for each in (None, rounding))


@pytest.mark.parametrize("rounding", [GRID, Quantize(0.125, 0, 15), Round("bfloat16")])
@pytest.mark.parametrize("seed", range(6))
def test_bounds_and_enclosures_hold_the_exact_values(rounding, seed):
    rng = np.random.default_rng(seed)
    a, b = rounded_pair(rng, rounding, (4, 5, 4, 2))
    centre = rng.integers(-32, 33, 4) / 32
    reach = rng.choice([0, 2.0**-12, 2.0**-7, 2.0**-3], 4) * 4.0 ** -(seed % 3)
    points = centre + reach * rng.integers(-1, 2, (12, 4))
    result = bound(a, b, Box(centre - reach, centre + reach), depth=seed % 2, attack=False, **ONE)
    for x, *ends in zip(points, *enclose(b, points), strict=True):
        of_a, of_b = (exact.evaluate(network, x) for network in (a, b))
        assert ends[0].tolist() == list(of_b) == ends[1].tolist()  # ties and all
        for output, y_a, y_b in zip(result.per_output, of_a, of_b, strict=True):
            assert Fraction(output.least) <= y_b - y_a <= Fraction(output.most)


@pytest.mark.parametrize(
    ("lower", "upper", "error"),
    [(1.1, 1.9, 2.0**-11), (0.6, 1.0, 2.0**-12), (0, 2.0**-15, 2.0**-25), (1, 2.5, 2.0**-10)],
)
def test_float16_errs_by_half_a_unit_of_the_binade(lower, upper, error, tmp_path):
    a, b = rounding_only(Round("float16"))
    box, most = Box([lower], [upper]), 1.001 * error + 2.0**-25
    assert error <= bound(a, b, box, depth=0, **ONE).upper_bound <= most
    assert verify(a, b, box, most, certificate=tmp_path / "proof", **ONE).verdict == "verified"
    assert check(tmp_path / "proof", a, b).verdict == "verified"


def test_float32_may_flush_a_float16_to_zero():
    a, b = rounding_only(Round("float16"))
    assert bound(a, b, Box([0], [2.0**-15]), arithmetic="float32", **ONE).upper_bound >= 2.0**-15


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_quantiser_within_one_step_is_a_constant(arithmetic):
    box = Box([0.31], [0.32])
    result = bound(*rounding_only(GRID), box, depth=0, arithmetic=arithmetic, **ONE)
    (output,) = result.per_output
    assert (output.least, output.most) == pytest.approx((-0.02, -0.01), abs=2e-4)


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_quantiser_leaves_its_own_grid_alone(arithmetic):
    a, b = rounding_only(Quantize(np.float32(1 / 255), 0, 255), 256)
    image = np.arange(256, dtype=np.float32) / np.float32(255)
    for x, least, most in (image, 0, 1e-6), (image + 0.001, 0.00099, 0.00102):
        region = around(x, radius=2 / 255, step=1 / 255, clip=(0, 1))
        assert (
            least <= bound(a, b, region, depth=0, arithmetic=arithmetic, **ONE).upper_bound < most
        )


def test_a_quantiser_needs_no_ends_over_the_reals():
    a, b = rounding_only(Quantize(0.125, -np.inf, np.inf))
    assert bound(a, b, Box([0], [1]), depth=0, **ONE).upper_bound == pytest.approx(0.0625, abs=1e-4)


def test_the_attack_lines_roundings_up():
    rng = np.random.default_rng(0)
    w = rng.choice([-1.0, 1.0], (1, 200))
    a = Network.dense([w], [[0.0]])
    b = Network(200, (copying(0, 200, GRID), Stage((Term(1, Dense(w)),), [0.5])))
    result = bound(a, b, around(rng.uniform(-1, 1, 200), radius=0.1), **ONE)
    assert 10.49 < result.lower_bound <= result.upper_bound < 10.51


def test_the_attack_also_tries_the_largest_output():
    """Output 0 differs most at random, by its bias. Output 1 can differ by 400 * 2^-11."""
    w = np.stack([np.zeros(400), np.ones(400)])
    a = Network.dense([w], [[0.0, 0.0]])
    b = Network(400, (copying(0, 400, Round("float16")), Stage((Term(1, Dense(w)),), [0.05, 0])))
    result = bound(a, b, Box(np.full(400, 1.25), np.full(400, 1.5)), depth=0, **ONE)
    assert 0.19 < result.lower_bound <= result.upper_bound < 0.22


def test_halving_one_input_finds_where_the_steps_of_two_quantisers_agree():
    """They err by 0.05 and 0.1 at most, but their results are never more than 0.1 apart."""
    a, b = (rounding_only(Quantize(np.float32(step), -50, 50))[1] for step in (0.1, 0.2))
    assert verify(a, b, Box([0], [1]), 0.11, **ONE).verdict == "verified"
    assert verify(a, b, Box([0], [1]), 0.09, **ONE).verdict == "falsified"


def test_a_bound_covers_a_runtime_that_skips_a_float16_rounding():
    """All of the box rounds up to 1, and yet the difference may be 0."""
    box = Box([1 - 2.0**-13], [1 - 2.0**-14])
    (output,) = bound(*rounding_only(Round("float16")), box, depth=0, **ONE).per_output
    assert output.least <= 0 < 2.0**-13 <= output.most


def test_a_floor_is_shared_out_among_its_sources(tmp_path):
    """100 inputs err by 0.05 each and the layer by 0.5, and the bias has moved by 0.25."""
    w = np.resize([-1.0, 1.0], (1, 100))
    a, region = Network.dense([w], [[0.0]]), around(np.zeros(100), radius=0.5)
    layer = Stage((Term(1, Dense(w)),), [0.25], Quantize(1.0, -128, 127))
    b = Network(100, (copying(0, 100, GRID), layer))
    result = bound(a, b, region, gap=0.001, attack=False, **ONE)
    assert (result.reason, result.error_floor) == ("precision", pytest.approx(5.75, abs=0.02))
    parts = result.to_json()["floor_parts"]
    assert [(part["source"], part["layer"]) for part in parts] == [
        ("weights", None),
        ("inputs", None),
        ("layer", 0),
        ("rest", None),
    ]
    assert [part["amount"] for part in parts] == pytest.approx([0.25, 5, 0.5, 0], abs=0.02)
    assert 0.25 <= result.weights_bound < 0.27

    write_report(tmp_path / "page.html", result, a, b, region)
    page = (tmp_path / "page.html").read_text()
    assert "5 from rounding the inputs, 0.5 from layer 0" in page
    assert "if nothing were rounded" in page

    proved = verify(a, b, region, 6, **ONE)
    assert (proved.verdict, proved.floor_parts, proved.weights_bound) == ("verified", (), None)
