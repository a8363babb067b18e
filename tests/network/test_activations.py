"""An activation that is described in one place and not in another fails here."""

import inspect

import numpy as np
import pytest

import reludiff
from reludiff.certificate.trusted import curves
from reludiff.engine import _native
from reludiff.exact.enclosure import enclose
from reludiff.formats.onnx import to_model
from reludiff.network import CURVES, Curve, Dense, Network, Stage, Term, activations
from tests.engine.problems import bound, cube


def test_python_the_core_and_the_checker_know_the_same_kinds():
    assert {"linear", *CURVES} >= set(_native.KINDS)
    assert set(CURVES) == {"relu", *curves.CURVES}


def test_every_activation_is_in_the_union_that_the_type_checker_goes_through():
    classes = [x for x in vars(activations).values() if isinstance(x, type)]
    own = [x for x in classes if issubclass(x, activations.BaseActivation)]
    own = [x for x in own if not inspect.isabstract(x)]
    assert len(own) > 10
    assert [x for x in own if not issubclass(x, activations.Activation)] == []


def test_a_curve_must_state_all_that_is_needed():
    with pytest.raises(TypeError, match="turns"):
        type("Elu", (Curve,), {}, name="Elu")


@pytest.mark.parametrize("curve", list(CURVES.values())[:4])
def test_one_description_serves_every_part(curve):
    network = Network(1, (Stage((Term(0, Dense([[1.0]])),), [0.0], curve()),))
    zero, x = Network.dense([[[0.0]]], [[0.0]]), np.linspace(-20, 20, 4001)[:, None]
    assert (np.diff(network(x)[:, 0]) >= 0).all()
    assert reludiff.load(to_model(network)).digest() == network.digest()
    lower, upper = enclose(network, np.ones(1))
    assert lower <= network([1.0]) <= upper
    for arithmetic in ("real", "float32"):
        reached = bound(zero, network, cube(1), arithmetic=arithmetic).per_output[0].most
        assert network([1.0])[0] <= reached <= 1.06 * network([1.0])[0]
