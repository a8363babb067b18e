"""The set that `around` makes, held against its definition in Fractions."""

from fractions import Fraction

import numpy as np
import pytest

import reludiff
from reludiff import InputError, Network, around
from reludiff.claim.perturbation import MAX_DIRECTIONS, Perturbation
from reludiff.claim.query import make_query
from reludiff.claim.question import HowFar
from reludiff.claim.values import fraction, fraction_or_file
from reludiff.lowering.claims import lower_query

exact = np.vectorize(Fraction, otypes=[object])


def identity(size):
    return Network.dense([np.eye(size)], [np.zeros(size)])


def lowered(region, **options):
    network = identity(region.size)
    return lower_query(make_query(network, network, region, HowFar(), options))


def by_definition(region, parameters):
    sample = exact(region.samples[parameters.get("sample", 0)])
    x = sample + Fraction(parameters.get("brightness", 0)) + exact(parameters.get("offsets", 0))
    x = x + Fraction(parameters.get("contrast", 0)) * (sample - sample.sum() / len(sample))
    if "directions" in parameters:
        x = x + exact(parameters["directions"]) @ exact(region.perturbation.directions)
    low, high = region.perturbation.ends
    return np.array([min(max(value, low), high) for value in x])


def what_stages_can_give(stages, point):
    """The noises are absolute, and one neuron's own, so intervals are exact enough."""
    values = [(exact(point), exact(0 * point))]
    for stage in stages:
        centre, radius = exact(stage.bias), exact(stage.noise.absolute if stage.noise else 0)
        for source, linear in stage.terms:
            centre = centre + exact(linear.matrix()) @ values[source][0]
            radius = radius + abs(exact(linear.matrix())) @ values[source][1]
        if stage.kind == "relu":
            low, high = np.maximum(centre - radius, 0), np.maximum(centre + radius, 0)
            centre, radius = (low + high) / Fraction(2), (high - low) / Fraction(2)
        values.append((centre, radius))
    return values[-1]


def drawn_region(rng):
    size = 70 if rng.random() < 0.05 else 5
    options = {
        "radius": [0.0, 0.1, Fraction(1, 255), rng.random(size) * (rng.random(size) < 0.5)],
        "brightness": [0, 0.1, 0.25],
        "contrast": [0.1, Fraction(1, 3), 0],
        "directions": [None, rng.normal(size=(2, size)) / 8],
        "clip": [None, (0.1, 0.9), (0, 1), (0, np.inf), (-np.inf, 0.7)],
    }
    chosen = {name: each[rng.integers(len(each))] for name, each in options.items()}
    chosen["brightness"] = chosen["brightness"] if chosen["contrast"] else 0.3
    samples = rng.uniform(0.1, 0.7, (rng.integers(1, 4), size))
    return Perturbation(**chosen).region(samples, "samples")


def test_inputs_hulls_and_first_stages_hold_the_set_as_defined():
    rng = np.random.default_rng(0)
    for _ in range(25):
        region = drawn_region(rng)
        form = lowered(region)
        for root, box in enumerate(region.roots):
            corner = np.where(rng.random(box.size) < 0.5, box.lower, box.upper)
            for point in corner, rng.uniform(box.lower, box.upper):
                x, doubt = region.input_at(point, root)
                parameters = region.parameters_at(point, root, x)
                truth, hull = by_definition(region, parameters), region.hulls[root]
                assert (abs(exact(x) - truth) <= doubt).all()
                assert doubt.max() == parameters["rounding"] < 1e-14
                assert ((hull.lower <= truth) & (truth <= hull.upper)).all()
                assert np.allclose(region.inputs_at(point[None])[0], x, rtol=0, atol=1e-14)
                assert np.array_equal(region.point_of(x, parameters)[0], point)
                centre, radius = what_stages_can_give(form.first.stages, point)
                assert (abs(centre - truth[form.moving]) <= radius).all()
                assert radius.max() < 1e-14


def test_amounts_are_rounded_outwards_for_a_proof_and_inwards_for_a_witness():
    (box,) = around([0, 1], Fraction(1, 255), brightness=0.1, contrast=0.3).roots
    meant = [Fraction(1, 10), Fraction(3, 10), Fraction(1, 255), Fraction(1, 255)]
    assert (exact(box.inner[1]) < meant).all()
    assert (exact(box.upper) > meant).all()
    assert np.array_equal(box.lower, -box.upper)


def test_a_radius_alone_makes_a_box_whose_fixed_inputs_are_folded_away():
    radius = np.zeros((4, 4))
    radius[1:3, 1:3] = 0.1
    region = around(np.zeros(16), radius)
    assert lowered(region).free.tolist() == [5, 6, 9, 10]
    assert region.boxes[0].shape == (4, 4)
    assert Fraction(region.boxes[0].inner[1][5]) < Fraction(1, 10) < Fraction(region.upper[5])


def test_only_what_moves_is_a_parameter_or_an_input():
    form = lowered(around(np.ones(6), [0, 0, 0, 0, 0.5, 0], directions=[1, 1, 0, 0, 0, 0]))
    assert (len(form.free), form.moving.tolist()) == (2, [0, 1, 4])


def test_a_clip_that_changes_nothing_adds_no_stage():
    counts = [
        len(lowered(around([20, 235], brightness=b, clip=(0, 255))).first.stages) for b in (20, 21)
    ]
    assert counts == [1, 3]


def test_in_float32_the_first_stages_are_shared_and_round_no_parameter():
    form = lowered(around([0.1, 0.2, 0.4], contrast=0.5, clip=(0.1, 1)), arithmetic="float32")
    first = form.joint(None).stages[: len(form.first.stages)]
    assert all(stage.shared for stage in first)
    noises = [stage.noise_a for stage in first if stage.noise_a]
    assert noises
    assert all(noise.of_sum == noise.of_terms == 0 for noise in noises)


def test_a_region_with_parameters_has_no_boxes():
    region = around([1, 2], brightness=1)
    assert (region.lower.tolist(), region.upper.tolist()) == ([0, 1], [2, 3])
    assert np.allclose(np.diff(region.sample(9, np.random.default_rng(0))), 1)
    with pytest.raises(AttributeError, match="no union of boxes"):
        _ = region.boxes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"directions": np.ones((2, 5))}, r"shape \[2, 5\], but a sample has \[2, 3\]"),
        ({"directions": np.ones((4, 3, 2))}, "sample's layout"),
        ({"directions": np.ones((6, 2))}, "sample's layout"),
        ({"directions": np.ones((MAX_DIRECTIONS + 1, 6))}, "1,025 directions, and the limit"),
        ({"directions": np.ones((0, 6))}, "at least one"),
        ({"directions": [[np.nan] * 6]}, "finite"),
        ({"radius": np.ones((3, 2))}, "one radius for each input"),
        ({"radius": [0, 0, -1, 0, 0, 0]}, "input 2 is negative"),
        ({"brightness": -1}, "the brightness must be a finite number"),
        ({"contrast": np.nan}, "the contrast must be a finite number"),
        ({"brightness": [1, 2]}, "the brightness must be a finite number"),
        ({"brightness": 1e300}, "below 1e"),
        ({"brightness": 1, "clip": (3, 4)}, r"input 0 is 1, and never comes within \[3, 4\]"),
        ({"brightness": 1, "clip": (1, 0)}, "leaves no input"),
        ({"brightness": 1, "clip": 1}, "two numbers"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        around(np.ones((2, 3)), **arguments)


def test_directions_are_held_to_the_layout_of_the_network():
    from dataclasses import replace

    from reludiff.network.layouts import Port

    network = replace(identity(6), inputs=(Port("x", (1, 3, 2)),))
    with pytest.raises(InputError, match="transpose it"):
        reludiff.bound(network, network, around(np.ones(6), directions=np.ones((2, 2, 3))))


def test_text_is_a_fraction_a_number_or_a_file():
    assert [*map(fraction_or_file, ("2.5/255", "1e-3", "1/r.csv", "r.npy"))] == [
        *(Fraction(1, 102), 0.001, "1/r.csv", "r.npy")
    ]
    for text in "1/0", "1/2/3", "0,1", "5%":
        with pytest.raises(InputError, match="number"):
            fraction_or_file(text)
    terms = Perturbation(Fraction(1, 3), 0.1, Fraction(0.1), clip=(-np.inf, 1e22)).terms()
    assert [fraction(terms[name]) for name in ("radius", "contrast")] == [Fraction(1, 3), 0.1]
