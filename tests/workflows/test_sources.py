"""Every public function that takes a network takes paths, ONNX models and PyTorch modules."""

import inspect

import numpy as np
import onnx
import pytest

import reludiff
from reludiff import Box, InputError
from reludiff.formats.pytorch import _batch_of_one

X = np.random.default_rng(0).uniform(-1, 1, (12, 2))
BOX = Box([-1, -1], [1, 1])


def checked(net):
    assert reludiff.verify(net, net, BOX, 0.1, certificate="proof").proves
    return reludiff.check("proof", net, net).verdict == "verified"


def reported(net):
    reludiff.write_report("page.html", reludiff.verify("n.onnx", "n.onnx", BOX, 1), net, net, BOX)
    return True


def generated(net):
    with reludiff.profile(net, X) as profile:
        return reludiff.generate(profile, X, "nc", 0.1, tries=4, other=net, epsilon=1).tried <= 4


# These are told the shape of an input by a region or by samples.
WITH_INPUTS = {
    "verify": lambda net: reludiff.verify(net, net, center=X, radius=0.1, epsilon=0.1).total == 12,
    "bound": lambda net: reludiff.bound(net, "n.onnx", BOX).upper_bound < 1e-6,
    "assert_equivalent": lambda net: reludiff.assert_equivalent("n.onnx", net, BOX, 0.1).proves,
    "check": checked,
    "write_report": reported,
    "compress": lambda net: reludiff.compress(net, BOX, 0.1, formats=["fp16"]).best,
    "difftest": lambda net: reludiff.difftest(net, "n.onnx", X, epsilon=0.1).verdict == "same",
    "fuzz": lambda net: reludiff.fuzz(net, X, mutants=0) is not None,
    "coverage": lambda net: reludiff.coverage(net, X).inputs == 12,
    "profile": generated,
    "select": lambda net: len(reludiff.select(X, 2, model=net).indices) == 2,
    "analyse_mutants": lambda net: len(reludiff.analyse_mutants(net, X, count=1).mutants) == 1,
}
WITHOUT = {
    "load": lambda net: reludiff.load(net).input_size == 2,
    "save": lambda net: reludiff.save(net, "copy.onnx") is None,
    "truncate": lambda net: reludiff.truncate(net, "fp16").input_size == 2,
    "prune": lambda net: reludiff.prune(net, 0.5).input_size == 2,
    "subtract": lambda net: reludiff.subtract(net, net).input_size == 2,
    "in_raw_units": lambda net: reludiff.in_raw_units(net).input_size == 2,
}


@pytest.fixture
def network(toys):
    rng = np.random.default_rng(1)
    weights = [rng.integers(-8, 8, shape) / 8 for shape in ((4, 2), (2, 4))]
    made = reludiff.Network.dense(weights, [np.zeros(4), np.zeros(2)])
    reludiff.save(made, "n.onnx")
    return made


@pytest.fixture
def nn():
    pytest.importorskip("onnxscript")
    return pytest.importorskip("torch").nn


@pytest.fixture
def module(nn, network):
    import torch

    made = nn.Sequential(nn.Linear(2, 4, bias=False), nn.ReLU(), nn.Linear(4, 2, bias=False))
    for layer, stage in zip(made[::2], network.stages, strict=True):
        layer.weight.data = torch.tensor(stage.terms[0].map.weights, dtype=torch.float32)
    return made


def test_no_function_is_left_out():
    def takes_one(name):
        function = getattr(reludiff, name)
        parameters = inspect.isfunction(function) and inspect.signature(function).parameters
        return any("Source" in str(each.annotation) for each in (parameters or {}).values())

    elsewhere = {"generate", "paper_property", "read_vnnlib"}
    assert set(filter(takes_one, reludiff.__all__)) <= {*WITH_INPUTS, *WITHOUT, *elsewhere}


@pytest.mark.parametrize("name", WITH_INPUTS | WITHOUT)
def test_a_path_and_a_model_serve(network, toys, name):
    call = (WITH_INPUTS | WITHOUT)[name]
    assert call(toys / "n.onnx")
    assert call(onnx.load("n.onnx"))


@pytest.mark.parametrize("name", WITH_INPUTS)
def test_a_module_needs_no_example_beside_inputs(module, name):
    assert WITH_INPUTS[name](module)


@pytest.mark.parametrize("name", WITHOUT)
def test_otherwise_a_module_asks_for_its_example(nn, name):
    with pytest.raises(InputError, match=r"reludiff\.load\(module, example\)"):
        WITHOUT[name](nn.ReLU())


def test_a_spec_gives_a_module_its_size(module, toys):
    names = "".join(f"(declare-const {v}_{k} Real)" for v in "XY" for k in (0, 1))
    box = "".join(f"(assert (>= X_{k} -1))(assert (<= X_{k} 1))" for k in (0, 1))
    (toys / "one.vnnlib").write_text(f"{names}{box}(assert (>= Y_0 99))")
    assert reludiff.verify(module, vnnlib="one.vnnlib").proved_margin > 0


def test_a_batch_is_never_one_input_of_a_module(module):
    assert reludiff.verify(module, module, reludiff.around(X, 0.1), top1=True).total == 12


def test_the_module_tells_a_batch_from_one_input(nn):
    class Pooled(nn.Module):
        def forward(self, x):
            return x.mean(dim=1)

    classifier = nn.Sequential(nn.Linear(4, 3), nn.Softmax(dim=1))
    per_pixel = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Softmax(dim=1))
    flat = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(72, 2))
    for module, shape, expected in [
        (classifier, (4,), (1, 4)),
        (classifier, (9, 4), (1, 4)),
        (per_pixel, (1, 8, 8), (1, 1, 8, 8)),
        (flat, (1, 8, 8), (1, 1, 8, 8)),
        (flat, (9, 1, 8, 8), (1, 1, 8, 8)),
        (nn.GRU(4, 2, batch_first=True), (9, 4), (1, 9, 4)),
    ]:
        assert _batch_of_one(module.requires_grad_(False), shape) == expected
    with pytest.raises(InputError, match=r"does not take \[1, 64\]"):
        _batch_of_one(flat, (64,))
    with pytest.raises(InputError, match="takes both"):
        _batch_of_one(Pooled(), (9, 4))


def test_the_columns_of_a_data_frame_are_matched_in_tests_too(toys):
    pandas = pytest.importorskip("pandas")
    a, b = (reludiff.Network.dense([[[1.0, w]]], [[0.0]]) for w in (0.0, 1.0))
    reludiff.save(a, "a.onnx")
    name = reludiff.load("a.onnx").inputs[0].name
    frame = pandas.DataFrame({f"{name}_1": [0.0, 0.0], f"{name}_0": [5.0, 7.0]})
    assert reludiff.difftest("a.onnx", b, frame, epsilon=1).largest_difference == 0


@pytest.mark.parametrize("asked", [{"epsilon": [1, 2]}, {"epsilon": 1, "outputs": "output"}])
def test_difftest_refuses_what_only_verify_can_ask(network, asked):
    with pytest.raises(InputError, match="difftest takes"):
        reludiff.difftest(network, network, X, **asked)
