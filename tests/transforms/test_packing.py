import numpy as np
import onnx
import pytest

from benchmarks.planted import parsed
from reludiff import Box, InputError, compress, load, save, verify
from reludiff.transforms.number_formats import number_format
from reludiff.transforms.packing import Packed, pack_layers
from reludiff.transforms.parameters import layer_tensors
from tests.formats.onnx.graphs import run

BOX = Box(np.zeros(32), np.full(32, 0.01))


def network():
    text = """g (float[1, 8, 2, 2] x) => (float[1, 2] y) {
        a = Conv(x, k, c)  p = Relu(a)  f = Flatten(p)  b = MatMul(f, u)  q = Relu(b)
        y = Gemm<transB = 1>(q, v, d) }"""
    return load(parsed(text, 11, k=(64, 8, 2, 2), c=(64,), u=(64, 65), v=(2, 65), d=(2,)))


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("fp16", 0.56),
        ("bf16", 0.56),
        ("int12", 0.56),
        ("int8-channel", 0.36),
        ("q4.4", 0.34),
        ("int3-channel", 0.26),
    ],
)
def test_the_file_is_smaller_and_onnxruntime_runs_the_rounded_weights(name, share):
    a, number = network(), number_format(name)
    b = pack_layers(a, dict.fromkeys((0, 1), Packed.of(number)), "packed")
    onnx.checker.check_model(b.model, full_check=True)
    assert b.model.ByteSize() < share * a.model.ByteSize()
    for layer, (old, new) in enumerate(zip(layer_tensors(a), layer_tensors(b), strict=True)):
        assert np.array_equal(new[0], number.round(old[0]) if layer < 2 else old[0])
        assert all(map(np.array_equal, new[1:], old[1:]))
    x = np.random.default_rng(0).uniform(-1, 1, (2, 32))
    assert np.ravel(run(b.model, x)) == pytest.approx(b(x).ravel(), abs=1e-4)
    assert not b.hazards


def test_compress_proves_the_very_file_that_it_writes(cli, tmp_path):
    save(network(), tmp_path / "a.onnx")
    np.save(tmp_path / "x.npy", np.full((1, 32), 0.1))
    region = ("--center", tmp_path / "x.npy", "--radius", 0.001, "--threads", 1, "--json")
    pair = tmp_path / "a.onnx", tmp_path / "small.onnx"
    asked = ("--epsilon", 0.1, "--packed", "--formats", "fp16,int8", "--proof-timeout", 600)
    found = cli("compress", *pair, *region, *asked).json()
    assert [layer["format"] for layer in found["layers"]][:2] == ["int8", "int8"]
    assert found["bits"] / 8 < found["bytes"] == pair[1].stat().st_size < pair[0].stat().st_size / 3
    assert cli("verify", *region, *pair, 0.1).json()["upper_bound"] == found["upper_bound"]


def test_a_copy_that_breaks_epsilon_is_not_returned():
    ask = {"formats": ["int4"], "packed": True, "proof_timeout": 600, "threads": 1}
    found = compress(network(), BOX, 1e-6, **ask)
    assert (found.network, found.attempts[0].result.verdict) == (None, "falsified")
    assert (
        verify(network(), compress(network(), BOX, 9, **ask).network, BOX, 9).verdict == "verified"
    )


@pytest.mark.parametrize("name", ["e4m3", "dec3", "int24"])
def test_a_format_that_no_file_type_holds_is_refused(name):
    with pytest.raises(InputError, match="cannot be packed"):
        compress(network(), BOX, 1, formats=[name], packed=True)
