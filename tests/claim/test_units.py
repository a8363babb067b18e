from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from reludiff.claim.region import Box, Region
from reludiff.claim.units import headers_differ, in_raw_units, to_network_units, to_raw_units
from reludiff.formats.networks import load
from reludiff.network import Header, Network
from tests.shared_data import shared

PLAIN = Network.dense([[[1, -2], [0.5, 4]], [[3, -1]]], [[0.25, -1], [2]])
HEADER = Header(*np.array([[0, -np.inf], [10, 5], [4.1, -1], [3, -0.7]]), 7.5, 100.0)
SCALED = replace(PLAIN, header=HEADER)


def test_the_header_is_applied_on_both_sides():
    raw = np.random.default_rng(0).uniform(-20, 20, (100, 2))
    normalised = (np.clip(raw, [0, -np.inf], [10, 5]) - [4.1, -1]) / [3, -0.7]
    np.testing.assert_allclose(in_raw_units(SCALED)(raw), PLAIN(normalised) * 100 + 7.5, atol=1e-9)
    np.testing.assert_array_equal(to_network_units(SCALED, raw), normalised)
    np.testing.assert_allclose(to_raw_units(SCALED, to_network_units(SCALED, [3, 2])), [3, 2])


def test_layers_keep_their_numbers_and_the_header_applies_once():
    raw = in_raw_units(SCALED)
    assert len(raw.layers) == 2
    assert in_raw_units(raw) is raw


@pytest.mark.parametrize(("lower", "upper", "stages"), [(0, 5, 4), (-1e-300, 5, 5), (0, 5.5, 5)])
def test_the_clip_is_left_out_only_where_it_changes_nothing(lower, upper, stages):
    corners = np.array([[lower, -99], [10, upper]])
    raw = in_raw_units(SCALED, Region([Box(*corners)]))
    assert len(raw.stages) == stages
    assert raw(corners).tolist() == in_raw_units(SCALED)(corners).tolist()


def test_the_tolerance_covers_the_rounded_constants():
    stage = in_raw_units(SCALED).stages[1]
    rows = zip(stage.terms[0].map.weights[:, 0], stage.bias, *HEADER[2:4], strict=True)
    for weight, bias, mean, scale in (map(Fraction, row) for row in rows):
        assert 0 < abs(weight - 1 / scale) <= Fraction(stage.tolerance) * abs(weight)
        assert abs(bias + mean / scale) <= Fraction(stage.tolerance) * abs(bias)


def test_headers_differ():
    assert not headers_differ(SCALED, replace(PLAIN, header=Header(*HEADER)))
    assert not headers_differ(PLAIN, PLAIN)
    assert headers_differ(SCALED, PLAIN)
    assert headers_differ(SCALED, replace(PLAIN, header=HEADER._replace(output_mean=0.0)))


def test_a_copy_with_the_normalisation_folded_in():
    nnet, folded = (load(shared(f"models/nnet/TestNetwork2.{kind}")) for kind in ("nnet", "onnx"))
    raw = np.random.default_rng(0).uniform(nnet.header.minima, nnet.header.maxima, (100, 5))
    assert in_raw_units(nnet)(raw) == pytest.approx(folded(raw), abs=1e-2)
