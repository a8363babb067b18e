import csv
import gzip
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from reludiff import verify
from reludiff.formats.networks import load
from reludiff.formats.vnnlib import read_vnnlib
from reludiff.network import Header, Network
from reludiff.paper import paper_property
from reludiff.support.errors import InputError
from tests.shared_data import shared


def network(inputs):
    return Network.dense([np.zeros((10, inputs))], [np.zeros(10)])


def assert_encloses(box, lower, upper):
    """The box holds the exact ends, closely, and its inner ends are those rounded inwards."""
    rows = zip(box.lower, lower, box.inner[0], box.inner[1], upper, box.upper, strict=True)
    for outer_low, low, inner_low, inner_high, high, outer_high in rows:
        assert outer_low <= low <= high <= outer_high
        assert low <= inner_low <= outer_high
        assert outer_low <= inner_high <= high
        assert low == high or inner_low <= inner_high  # they cross where no float64 lies between
        assert max(inner_low - outer_low, outer_high - inner_high) <= 1e-15 * max(1, abs(high))


def mnist_digit(digit):
    images = gzip.decompress(shared("mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress(shared("mnist/t10k-labels-idx1-ubyte.gz").read_bytes())
    return labels[8 + digit], list(images[16 + 784 * digit :][:784])


def test_acas_xu_boxes_are_clipped_then_normalised():
    acas = load(shared("paper/nnet/ACASXU_run2a_1_1_batch_2000.nnet"))
    minima, maxima, means, ranges = ([*map(Fraction, part)] for part in acas.header[:4])
    for row in csv.DictReader(shared("paper/acas_properties.csv").read_text().splitlines()):
        raw = [
            [min(max(Fraction(row[f"{end}{i}"]), minima[i]), maxima[i]) for i in range(5)]
            for end in ("lower", "upper")
        ]
        normalised = [[(end[i] - means[i]) / ranges[i] for i in range(5)] for end in raw]
        for holder in (acas, network(5)):
            for units, ends in (("network", normalised), ("raw", raw)):
                region = paper_property(int(row["property"]), holder, units=units)
                assert_encloses(*region.boxes, *ends)
                assert region.outputs == (int(row["output"]),)


def test_property_1_is_the_competitions_box():
    published = read_vnnlib(shared("pairs/isomorphic/epsilon_0.05.vnnlib")).region
    region = paper_property(1, network(5))
    assert region.lower == pytest.approx(published.lower, abs=1e-6)
    assert region.upper == pytest.approx(published.upper, abs=1e-6)


def test_property_6_is_both_halves():
    whole, *halves = (paper_property(number, network(5)) for number in (6, 16, 26))
    assert repr(whole.boxes) == repr((*halves[0].boxes, *halves[1].boxes))


@pytest.mark.parametrize(("digit", "perturb"), [(0, None), (41, 0.1), (99, 0)])
def test_mnist_boxes(digit, perturb):
    label, levels = mnist_digit(digit)
    region = paper_property(400 + digit, network(784), perturb)
    p = Fraction(3 if perturb is None else str(perturb))
    lower, upper = ([min(max((v + d) / 255, 0), 1) for v in levels] for d in (-p, p))
    assert_encloses(*region.boxes, lower, upper)
    assert region.outputs == (label,)


@pytest.mark.usefixtures("paper_data")
@pytest.mark.parametrize(
    ("options", "free"),
    [({"three_pixels": True}, [743, 240, 781]), ({"pixels": 4}, [275, 14, 24, 660])],
)
def test_the_papers_pixels(options, free):
    fixed = [Fraction(level, 255) for level in mnist_digit(1)[1]]
    lower, upper = ([end if i in free else v for i, v in enumerate(fixed)] for end in (0, 1))
    assert_encloses(*paper_property(401, network(784), **options).boxes, lower, upper)


def test_drawn_pixels_need_no_data_and_follow_the_seed():
    def free(number, count, seed):
        region = paper_property(number, network(784), pixels=count, pixel_seed=seed)
        return set(np.flatnonzero(region.upper - region.lower == 1))

    assert len(free(400, 50, 0)) == 50
    assert free(400, 5, 0) < free(400, 50, 0)
    assert free(400, 5, 1) != free(400, 5, 0) != free(401, 5, 0)


def test_a_pixel_property_can_be_falsified():
    a = network(784)
    b = Network.dense([np.ones((10, 784))], [np.zeros(10)])
    region = paper_property(400, a, three_pixels=True, pixel_seed=0)
    assert verify(a, b, region, 1.0).verdict == "falsified"


@pytest.mark.usefixtures("paper_data")
def test_har_boxes():
    label, *sample = shared("paper/har_test_100.csv").read_text().splitlines()[99].split(",")
    region = paper_property(1099, network(561))
    lower, upper = (
        [min(max(Fraction(value) + Fraction(step, 10), -1), 1) for value in sample]
        for step in (-1, 1)
    )
    assert_encloses(*region.boxes, lower, upper)
    assert region.outputs == (int(label),)


def test_raw_units_undo_the_header_of_a_classifier():
    ones = np.ones(784)
    scaled = replace(network(784), header=Header(0 * ones, 255 * ones, 0 * ones, 255 * ones, 0, 1))
    raw = paper_property(400, scaled, units="raw")
    assert raw.upper == pytest.approx(255 * paper_property(400, scaled).upper, rel=1e-15)
    assert raw.boxes[0].inner[1][0] <= 3 <= raw.upper[0]


@pytest.mark.parametrize(
    ("number", "inputs", "options", "message"),
    [
        (17, 5, {}, "there is no property 17"),
        (400, 5, {}, "property 400 has 784 inputs, but network takes 5"),
        (1, 5, {"perturb": 1}, "only to the MNIST and HAR"),
        (1000, 561, {"pixels": 3}, "only to the MNIST"),
        (400, 784, {"perturb": -1}, "zero or more"),
        (400, 784, {"pixel_seed": 1}, "needs a number of pixels"),
        (400, 784, {"pixels": 3, "three_pixels": True}, "either"),
        (400, 784, {"pixels": 0}, "must be 1 to 784"),
        (400, 784, {"pixels": 31}, "for more, give --pixel-seed"),
        (400, 784, {"three_pixels": True}, "run 'reludiff data fetch'"),
        (1000, 561, {}, "run 'reludiff data fetch'"),
    ],
)
def test_faults(number, inputs, options, message):
    with pytest.raises(InputError, match=message):
        paper_property(number, network(inputs), **options)


def test_a_damaged_data_file(tmp_path, monkeypatch):
    monkeypatch.setenv("RELUDIFF_DATA", str(tmp_path))
    (tmp_path / "har_test_100.csv").write_text("4,0.5\n")
    for number in (1000, 1050):
        with pytest.raises(InputError, match="it is damaged"):
            paper_property(number, network(561))
