from dataclasses import replace

import numpy as np
import pytest

from reludiff.formats.networks import load, save
from reludiff.network import Header, Network, Relu
from reludiff.support.errors import InputError
from reludiff.transforms.subtract import subtract
from reludiff.transforms.truncate import truncate
from tests.oracles.exact import evaluate
from tests.oracles.generators import random_mlp, random_network
from tests.transforms.test_truncate import conv_model

SHAPES = [[3, 2], [3, 4, 2], [3, 5, 3, 4, 2]]


def assert_exact_difference(difference, a, b, rng):
    for x in rng.normal(size=(4, a.input_size)):
        expected = [y - z for y, z in zip(evaluate(b, x), evaluate(a, x), strict=True)]
        assert list(evaluate(difference, x)) == expected


@pytest.mark.parametrize("artifact", [False, True])
@pytest.mark.parametrize("shape_b", SHAPES)
@pytest.mark.parametrize("shape_a", SHAPES)
def test_a_saved_chain_is_exactly_b_minus_a(tmp_path, shape_a, shape_b, artifact):
    rng = np.random.default_rng(0)
    a, b = random_mlp(rng, shape_a), random_mlp(rng, shape_b)
    save(subtract(a, b, artifact), tmp_path / "d.nnet")
    difference = load(tmp_path / "d.nnet")
    assert_exact_difference(difference, a, b, rng)
    affine = [not isinstance(stage.activation, Relu) for stage in difference.stages]
    assert sum(affine) == 1 + artifact


@pytest.mark.parametrize(
    ("bias_a", "bias_b", "width"),
    [
        (1.0, 1.5, 2),
        (1.0, 2.0**-30, 3),
        (2.0**-100, 1.0, 3),
        (1.0, 2.0**-100, 3),
        (-(2.0**127), 2.0**127, 3),
    ],
)
def test_a_constant_neuron_is_added_only_where_the_biases_would_round(bias_a, bias_b, width):
    a, b = (Network.dense([[[1.0]], [[1.0]]], [[0.0], [bias]]) for bias in (bias_a, bias_b))
    assert subtract(a, b).stages[0].width == width
    assert_exact_difference(subtract(a, b), a, b, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(15))
def test_any_two_networks(seed):
    rng = np.random.default_rng(seed)
    a, b = (random_network(rng, inputs=4, outputs=2) for _ in range(2))
    x = rng.normal(size=(5, 4))
    assert np.array_equal(subtract(a, b)(x), b(x) - a(x))


def test_convolutions_run_in_onnxruntime(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    a = load(conv_model())
    b = truncate(a, "int3")
    save(subtract(a, b), tmp_path / "d.onnx")
    session = runtime.InferenceSession(tmp_path / "d.onnx")
    (given,) = session.get_inputs()
    x = np.random.default_rng(0).normal(size=(1, 1, 3, 3))
    (y,) = session.run(None, {given.name: x.astype(np.float32)})
    assert np.abs(y).max() > 0.01
    assert np.allclose(y, b(x) - a(x), atol=1e-5)


def test_the_header_keeps_its_scale_and_loses_the_outputs_mean():
    header = Header(*np.array([[-9.0], [9.0], [1.0], [2.0]]), 7.0, 3.0)
    a = replace(random_mlp(np.random.default_rng(0), [1, 2, 1]), header=header)
    assert subtract(a, a).header[-2:] == (0.0, 3.0)
    with pytest.raises(InputError, match="raw units"):
        subtract(a, replace(a, header=header._replace(output_range=4.0)))


def test_refusals():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match=r"3 inputs to 2 outputs, but .* 3 to 1"):
        subtract(random_mlp(rng, [3, 2]), random_mlp(rng, [3, 1]))
    with pytest.raises(InputError, match="dense ReLU layers"):
        subtract(load(conv_model()), load(conv_model()), artifact=True)
