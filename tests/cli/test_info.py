from dataclasses import replace

import numpy as np

from reludiff.formats.networks import save
from reludiff.network import Header, Network
from tests.formats.onnx.graphs import Graph
from tests.shared_data import shared

NETWORK = Network.dense([[[1, 0], [0.5, -4]], [[3, -1]]], [[0.25, 0], [1 + 2**-20]])


def test_sizes_formats_and_header(cli, tmp_path):
    header = Header(*np.array([[0, 0], [np.inf, 9], [4.5, 1], [3, 2]]), 7.5, 100.0)
    save(replace(NETWORK, header=header), tmp_path / "a.nnet")
    facts = cli("info", tmp_path / "a.nnet", "--json").json()
    assert [facts[key] for key in ("inputs", "outputs", "layers", "parameters")] == [2, 1, 2, 9]
    assert (facts["weight_format"], facts["bias_format"]) == ("float16", "float32")
    assert [facts["stages"][0][key] for key in ("activation", "zeros", "largest")] == ["Relu", 2, 4]
    assert facts["header"]["maxima"] == [None, 9]
    text = cli("info", tmp_path / "a.nnet").stdout
    assert ["input", "0", "0.0", "inf", "4.5", "3.0"] in [
        line.split() for line in text.splitlines()
    ]


def test_the_stage_that_ends_a_layer_is_marked(cli, tmp_path):
    g = Graph([1, 2], dtype=np.float16)
    g.Relu(g.MatMul(g.x, g.random(2, 2)))
    save(g.network(), tmp_path / "half.onnx")
    stages = cli("info", tmp_path / "half.onnx", "--json").json()["stages"]
    marks = [(stage["layer"], stage["activation"], stage["ends_layer"]) for stage in stages]
    assert marks[1:] == [(0, "Round", None), (None, "Relu", 0)]


def test_a_convolution_counts_each_shared_weight_once(cli):
    first = cli("info", shared("models/vnncomp21/resnet_2b.onnx"), "--json").json()["stages"][0]
    assert (first["kind"], first["parameters"]) == ("convolution", 8 * 3 * 3 * 3 + 8)


def test_a_missing_file(cli, tmp_path):
    run = cli("info", tmp_path / "none.nnet")
    assert (run.code, "No such file" in run.stderr) == (2, True)
