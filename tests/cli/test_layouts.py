"""Networks and regions meet entry by entry, so orders and layouts that disagree are refused."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import reludiff
from reludiff.certificate.contents import CertificateError
from reludiff.network.layouts import Port, check_ports, same_layout
from tests.formats.onnx.graphs import Graph
from tests.toy_files import write_box

pytestmark = pytest.mark.usefixtures("toys")


def save_relu(path, shape):
    g = Graph(shape)
    g.Flatten(g.Relu(g.x))
    onnx.save(g.model(), path)


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ((784,), (1, 28, 28), True),
        ((1, 1, 28, 28), (28, 28, 1), True),
        ((1, 3, 1024), (3, 32, 32), True),
        ((1, 784), (28, 28), True),
        ((), (1, 1), True),
        ((1, 3, 32, 32), (1, 32, 32, 3), False),
        ((16, 4, 4), (4, 4, 16), False),
        ((25, 5), (5, 25), False),
    ],
)
def test_shapes_agree_if_one_only_joins_axes(a, b, same):
    assert same_layout(a, b) == same_layout(b, a) == same


@pytest.mark.parametrize(
    ("b", "fits"),
    [
        ({"15": (2, 3), "18": (2,)}, True),  # exporters number their tensors
        ({"all": (1, 8)}, True),
        ({"p": (2,), "q": (2, 3)}, False),
        ({"p": (3, 2), "q": (2,)}, False),
    ],
)
def test_other_names_pair_in_order_if_the_shapes_do(b, fits):
    ports = [Port("12", (2, 3)), Port("15", (2,))], [Port(*port) for port in b.items()]
    if fits:
        assert check_ports("outputs", ("A", "B"), *ports) is None
    else:
        with pytest.raises(reludiff.InputError, match="same order and layout"):
            check_ports("outputs", ("A", "B"), *ports)


@pytest.mark.parametrize("side", ["input", "output"])
def test_the_same_names_in_another_order(cli, side):
    g = Graph([1])
    g.inputs.append(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1]))
    model = g.model(g.Relu("x"), g.Neg("y"))
    onnx.save(model, "a.onnx")
    getattr(model.graph, side).reverse()
    onnx.save(model, "b.onnx")
    write_box(Path("box.json"), [0, 0], [1, 1])
    refused = ["subtract a.onnx b.onnx d.onnx"]
    if side == "input":  # these are matched by name
        assert cli("verify", "--box", "box.json", "a.onnx", "b.onnx", 1e-9).code == 0
    else:
        refused.append("verify --box box.json a.onnx b.onnx 9")
    for command in refused:
        run = cli(*command.split())
        assert run.code == 2
        assert f"a.onnx has the {side}s" in run.stderr
        assert "in the same order" in run.stderr


@pytest.mark.parametrize("side", ["input", "output"])
def test_a_certificate_does_not_pass_for_a_copy_whose_names_are_swapped(side):
    def network(*names):
        given = {"input": ("x", "y"), "output": ("p", "q")} | {side: names}
        inputs, outputs = (tuple(Port(name, (1,)) for name in each) for each in given.values())
        plain = reludiff.Network.dense([np.eye(2)], [np.zeros(2)])
        return replace(plain, inputs=inputs, outputs=outputs)

    a = network("u", "v")
    reludiff.verify(a, a, reludiff.Box([0, 0], [1, 1]), 0.5, certificate="proof")
    assert reludiff.check("proof", a, a).verdict == "verified"
    with pytest.raises(CertificateError, match=f"has the {side}s .* in the same order"):
        reludiff.check("proof", a, network("v", "u"))


def test_channels_first_against_channels_last(cli):
    save_relu("a.onnx", [1, 3, 2, 2])
    save_relu("b.onnx", [1, 2, 2, 3])
    write_box(Path("box.json"), [0] * 12, [1] * 12)
    run = cli("verify", "--box", "box.json", "a.onnx", "b.onnx", 1)
    assert run.code == 2
    assert "'x' [1, 3, 2, 2], but b.onnx has 'x' [1, 2, 2, 3]" in run.stderr


@pytest.mark.parametrize(("shape", "code"), [((3, 2, 2), 0), ((12,), 0), ((2, 2, 3), 2)])
def test_a_region_must_have_the_networks_layout(cli, shape, code):
    save_relu("a.onnx", [1, 3, 2, 2])
    x = np.zeros(shape)
    np.save("one.npy", x)
    np.save("two.npy", [x, x])
    write_box(Path("box.json"), x.tolist(), (x + 1).tolist())
    bounds = "".join(f"(assert (<= 0 X{list(index)} 1))" for index in np.ndindex(shape))
    Path("x.vnnlib").write_text(f"(declare-network f (declare-input X real {list(shape)})){bounds}")
    regions = "--box box.json", "--vnnlib x.vnnlib", "--center one.npy", "--center two.npy"
    for region in regions:
        radius = ["--radius", 1] if "center" in region else []
        run = cli("verify", *region.split(), *radius, "a.onnx", "a.onnx", 1)
        assert (run.code, "[2, 2, 3]" in run.stderr) == (code, code == 2)


def test_the_probabilities_of_one_head_do_not_pass_for_logits(cli):
    g = Graph([1, 2])
    onnx.save(g.model(g.Softmax(g.x), g.Tanh(g.x)), "a.onnx")
    write_box(Path("box.json"), [5, 0], [6, 1])
    run = cli("verify", "--box", "box.json", "a.onnx", "a.onnx", 1, "--logits")
    assert (run.code, "Softmax cannot be left off" in run.stderr) == (2, True)
    claim = "--top1", "--confidence", 0.9, "--outputs", "0,1", "--json"
    answer = cli("verify", "--box", "box.json", "a.onnx", "a.onnx", *claim).json()
    assert (answer["verdict"], answer["empty"]) == ("verified", None)
    assert "confidence (its output) is at least 0.9" in answer["claim"]
