"""An activation that is described in one place and not in another fails here."""

import inspect

import numpy as np
import pytest

import reludiff
from reludiff import Box
from reludiff.certificate.trusted import curves
from reludiff.engine import _native
from reludiff.exact.enclosure import enclose
from reludiff.formats.onnx import to_model
from reludiff.network import CURVES, Curve, Dense, Network, Stage, Term, activations
from tests.engine.problems import bound
from tests.formats.onnx.graphs import assert_close, run
from tests.oracles import generators


def test_python_the_core_and_the_checker_know_the_same_kinds():
    assert {"linear", *CURVES} == set(_native.KINDS)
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


@pytest.mark.parametrize("curve", CURVES.values())
def test_one_description_serves_every_part(curve):
    network = Network(1, (Stage((Term(0, Dense([[1.0]])),), [0.0], curve()),))
    zero, box = Network.dense([[[0.0]]], [[0.0]]), Box([0.5], [1.0])
    x = np.linspace(0.5, 1, 5)[:, None]
    assert np.allclose(reludiff.load(to_model(network))(x), network(x), rtol=1e-14, atol=0)
    lower, upper = enclose(network, np.ones(1))
    assert lower <= network([1.0]) <= upper
    for arithmetic in ("real", "float32"):
        result, most = bound(zero, network, box, arithmetic=arithmetic), np.abs(network(x)).max()
        assert most <= result.upper_bound <= 1.06 * most


@pytest.mark.parametrize("kind", generators.COMPOUND)
def test_a_compound_activation_is_written_as_onnxruntime_runs_it(kind):
    rng = np.random.default_rng(0)
    for _ in range(3):
        network = generators.random_network(rng, (kind,), depth=2)
        model, x = to_model(network), rng.normal(size=(3, network.input_size))
        assert_close(run(model, x), network(x), 1e-3)
        assert_close(reludiff.load(model)(x), network(x), 1e-12)
