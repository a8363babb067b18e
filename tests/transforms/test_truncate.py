import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from reludiff.formats.networks import load, save
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.transforms.truncate import truncate
from tests.oracles.generators import in_float16, random_mlp, random_network
from tests.shared_data import NNETS, shared


def conv_model(largest=1.0):
    """Conv, BatchNormalization and a MatMul, whose output channels lie on axis 1."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[1, 1, 3, 3] x) => (float[1, 3] y) {
            c = Conv(x, K, b)
            n = BatchNormalization(c, scale, shift, mean, var)
            r = Relu(n)
            f = Flatten(r)
            y = MatMul(f, W)
        }""")
    rng = np.random.default_rng(0)
    shapes = {"K": (2, 1, 2, 2), "W": (8, 3)} | dict.fromkeys(
        ["b", "scale", "shift", "mean", "var"], 2
    )
    for name, shape in shapes.items():
        values = rng.uniform(0.1, largest if name == "W" else 1, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


def initializers(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def test_fp16_rounds_weights_and_biases():
    network = random_mlp(np.random.default_rng(0), [4, 6, 3])
    assert truncate(network).digest() == in_float16(network).digest() != network.digest()


@pytest.mark.parametrize("name", ["mnist", "controller"])
def test_the_shipped_copies_are_the_fp16_ones(name):
    a, b = (load(NNETS / f"{name}{end}.nnet") for end in ("", "_fp16"))
    assert truncate(a).digest() == b.digest()


@pytest.mark.parametrize("suffix", [".nnet", ".onnx"])
@pytest.mark.parametrize("name", ["fp16", "bf16", "e4m3", "e5m2", "int8", "int4-channel", "dec2"])
def test_a_copy_reads_back_bit_for_bit(tmp_path, name, suffix):
    copy = truncate(random_mlp(np.random.default_rng(1), [4, 6, 3]), name)
    save(copy, tmp_path / f"copy{suffix}")
    for written, read in zip(copy.stages, load(tmp_path / f"copy{suffix}").stages, strict=True):
        assert np.array_equal(written.terms[0].map.weights, read.terms[0].map.weights)
        assert np.array_equal(written.bias, read.bias)


def test_only_the_chosen_layers_change():
    network = random_mlp(np.random.default_rng(2), [4, 6, 6, 3])
    copy = truncate(network, "e4m3", [1])
    kept = [a is b for a, b in zip(network.stages, copy.stages, strict=True)]
    assert kept == [True, False, True]


@pytest.mark.parametrize("seed", range(10))
def test_rounding_twice_changes_nothing_more(seed):
    once = truncate(random_network(np.random.default_rng(seed)), "bf16")
    assert truncate(once, "bf16").digest() == once.digest()


@pytest.mark.parametrize(
    ("layers", "cause"), [([2], "no layer 2"), ([-1], "no layer -1"), ([], "no layer is")]
)
def test_a_bad_choice_of_layers_is_refused(layers, cause):
    with pytest.raises(InputError, match=cause):
        truncate(random_mlp(np.random.default_rng(0), [2, 2, 2]), layers=layers)


def test_overflow_names_the_weight_or_the_bias():
    network = Network.dense([[[1.0], [2.0]], [[1.0, -65520.0]]], [[0.0, 500.0], [0.0]], "net")
    with pytest.raises(InputError, match=r"net: layer 1: weight \[0, 1\] is -65520, .* fp16"):
        truncate(network)
    with pytest.raises(InputError, match=r"layer 0: bias \[1\] is 500, .* e4m3"):
        truncate(network, "e4m3")
    with pytest.raises(InputError, match=r"layer 1: weight .* \(tensor 'W'\)"):
        truncate(load(conv_model(largest=1e6)))


def test_onnx_keeps_its_graph_and_its_batch_normalization():
    model = conv_model()
    copy = truncate(load(model)).model
    assert copy.graph.node == model.graph.node
    for name, values in initializers(model).items():
        expected = values.astype(np.float16) if name in "KbW" else values
        assert np.array_equal(initializers(copy)[name], expected)


def test_onnx_channels_are_the_outputs_whatever_the_layout():
    model = conv_model()
    before, after = initializers(model), initializers(truncate(load(model), "int2-channel").model)
    assert np.array_equal(after["W"].max(axis=0), before["W"].max(axis=0))
    assert np.array_equal(after["K"].max(axis=(1, 2, 3)), before["K"].max(axis=(1, 2, 3)))
    assert all(len(set(column) - {0}) == 1 for column in after["W"].T)


def test_both_formats_of_one_network_give_the_same_copy():
    name = "ACASXU_run2a_1_1_batch_2000"
    nnet = load(shared(f"paper/nnet/{name}.nnet"))
    model = load(shared(f"pairs/isomorphic/onnx/original/{name}.onnx"))
    x = np.random.default_rng(0).uniform(-0.5, 0.5, (20, 5))
    copies = [truncate(network, "int6-channel")(x) for network in (nnet, model)]
    assert np.allclose(*copies, rtol=0, atol=1e-9)
