import numpy as np
import pytest

from reludiff.claim.units import in_raw_units
from reludiff.formats.networks import load, save
from reludiff.network import Header, Network
from tests.formats.onnx.graphs import Graph

DENSE = Network.dense([[[1, -2], [0.5, 3]], [[1, 1]]], [[0, 1], [0.25]])


@pytest.fixture
def with_header(tmp_path):
    header = Header(*np.array([[-1.0, -1], [1, 2], [0.5, 0], [3, 7]]), 1.0, 2.0)
    save(Network(2, DENSE.stages, header=header), tmp_path / "a.nnet")
    return tmp_path / "a.nnet"


def test_there_and_back(cli, tmp_path):
    save(DENSE, tmp_path / "a.nnet")
    for source, target in (("a.nnet", "b.onnx.gz"), ("b.onnx.gz", "c.nnet")):
        run = cli("convert", tmp_path / source, tmp_path / target)
        assert (run.code, run.stderr) == (0, "")
        assert load(tmp_path / target).digest() == DENSE.digest()


def test_a_header_is_not_dropped_in_silence(cli, tmp_path, with_header):
    for command in (["convert"], ["truncate"], ["prune", "--fraction", 0.1]):
        assert "--units raw" in cli(*command, with_header, tmp_path / "b.onnx").stderr
    assert load(tmp_path / "b.onnx").digest() == DENSE.digest()


@pytest.mark.parametrize(("options", "error"), [((), 1e-14), (("--round-weights",), 1e-6)])
def test_raw_units_build_the_header_in(cli, tmp_path, with_header, options, error):
    run = cli("convert", with_header, tmp_path / "b.onnx", "--units", "raw", *options)
    assert ("float64" in run.stderr) == (not options)
    x = np.random.default_rng(0).normal(0, 2, (20, 2))
    assert abs(load(tmp_path / "b.onnx")(x) - in_raw_units(load(with_header))(x)).max() < error


def test_what_nnet_cannot_hold_is_refused(cli, tmp_path):
    g = Graph([1, 2])
    folded = g.normalised(g.Gemm(g.x, g.random(2, 2)), 2)
    for output, rounding_helps in ((folded, True), (g.Tanh(folded), False)):
        (tmp_path / "a.onnx").write_bytes(g.model(output).SerializeToString())
        command = "convert", tmp_path / "a.onnx", tmp_path / f"{output}.nnet"
        assert cli(*command).code == 2
        assert not command[2].exists()
        assert cli(*command, "--round-weights").code == (0 if rounding_helps else 2)
