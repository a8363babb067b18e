"""Samples of the published benchmarks, read in place."""

import csv
from functools import cache

import numpy as np
import pytest

from reludiff import load, paper_property, read_vnnlib, truncate
from tests.engine.problems import assert_falsified, bound, is_inside, verify
from tests.shared_data import shared

pytestmark = pytest.mark.usefixtures("paper_data")


@cache
def with_fp16_copy(name):
    network = load(shared(f"paper/nnet/{name}.nnet"))
    return network, truncate(network)


def acas(number, name):
    a, b = with_fp16_copy(f"ACASXU_run2a_{name}_batch_2000")
    return a, b, paper_property(number, a)


def boxes(row):
    return int(row["probe_nodes_0.05"] or 0)


def quickest_instances():
    """For each property, up to two instances that are quick even under the thread sanitizer."""
    with shared("paper/acas_instances.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if 0 < boxes(row) < 1500]
    by_property = {}
    for row in sorted(rows, key=boxes):
        by_property.setdefault(row["property"], []).append(row)
    return [row for rows in by_property.values() for row in rows[:2]]


@pytest.mark.threads
def test_acas_xu_is_verified_with_bounds_above_the_known_differences():
    rows = quickest_instances()
    assert len(rows) > 10
    for row in rows:
        result = verify(*acas(int(row["property"]), row["network"]), 0.05, threads=2)
        assert result.verdict == "verified", row
        assert float(row["largest_difference_found"]) <= result.upper_bound < 0.05, row


def test_acas_xu_closes_in_about_the_usual_number_of_boxes():
    results = [verify(*acas(*each), 0.01) for each in ((12, "3_3"), (13, "1_1"))]
    assert [result.verdict for result in results] == ["verified"] * 2
    assert sum(result.nodes for result in results) < 5000


def test_property_3_on_network_4_2_is_false_at_a_hundredth():
    a, b, region = acas(3, "4_2")
    assert_falsified(verify(a, b, region, 0.01), a, b, *region.boxes)


def test_property_1_closes_in_float32_arithmetic():
    assert verify(*acas(1, "1_1"), 0.05, arithmetic="float32").verdict == "verified"


def test_bound_reaches_its_gap_on_property_4():
    result = bound(*acas(4, "1_1"))
    assert (result.verdict, result.reason) == ("bounded", None)
    assert result.lower_bound <= result.upper_bound <= 1.05 * result.lower_bound


@pytest.mark.parametrize(
    ("name", "first", "options", "epsilon"),
    [
        ("mnist_relu_3_100", 400, {}, 1),
        ("mnist_relu_3_100", 400, {"three_pixels": True}, 1),
        ("HAR", 1000, {}, 0.25),
    ],
)
def test_mnist_and_har_are_verified_at_the_papers_settings(name, first, options, epsilon):
    a, b = with_fp16_copy(name)
    for number in range(first, first + 100, 33):
        region = paper_property(number, a, **options)
        result = verify(a, b, region, epsilon)
        points = region.sample(20, np.random.default_rng(number))
        assert result.verdict == "verified"
        assert np.abs(b(points) - a(points))[:, region.outputs].max() <= result.upper_bound


def test_the_jet_classifiers_agree_at_high_confidence_only():
    a, b = (load(shared(f"pairs/pruned/{name}.onnx")) for name in ("2_80-1", "2_80-1-0.1"))
    region = read_vnnlib(shared("pairs/pruned/sigma_0.1.vnnlib")).region
    assert verify(a, b, region, top1=True, confidence=0.999).verdict == "verified"
    x = verify(a, b, region, top1=True, confidence=0.9).counterexample.input
    assert is_inside(x, *region.boxes)
    assert a(x).argmax() != b(x).argmax()
    assert a(x).max() >= 0.9  # the networks end in Softmax
