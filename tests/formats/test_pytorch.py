"""`load(module, example)`. An export takes seconds, so one module has to show most of it."""

import copy

import numpy as np
import pytest

import reludiff
from reludiff.formats.networks import load_to_fit
from tests.formats.onnx.graphs import assert_close

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
nn = torch.nn


def test_a_module_is_read_as_it_is_deployed_and_left_as_it_was(capfd):
    from torch.nn.utils import prune

    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
    module.append(nn.Softplus())
    module(x := torch.randn(5, 3))  # gives the normalisation statistics
    prune.l1_unstructured(module[3], "weight", 0.25)
    module[0].eval()
    state, pruned = copy.deepcopy(module.state_dict()), module[3].weight

    network = reludiff.load(module, np.zeros((1, 3)))

    assert [part.training for part in module.modules()] == [True, False, *[True] * 4]
    assert module[3].weight is pruned
    assert all(torch.equal(state[key], value) for key, value in module.state_dict().items())
    assert capfd.readouterr() == ("", "")
    assert_close(network(x.numpy()), module.eval()(x).detach().numpy())
    # The graph holds the module's own weights, with no normalisation folded into them.
    stored = [tensor.raw_data for tensor in network.model.graph.initializer]
    assert module[0].weight.detach().numpy().tobytes() in stored


def test_a_module_that_branches_on_its_input_is_refused():
    class Branching(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    module = Branching()
    with pytest.raises(reludiff.InputError, match="PyTorch cannot export Branching"):
        reludiff.load(module, torch.ones(1, 2))
    assert module.training


def test_a_module_needs_an_example():
    with pytest.raises(reludiff.InputError, match=r"reludiff\.load\(module, example\)"):
        reludiff.load(nn.ReLU())


def test_finding_a_modules_shape_leaves_its_buffers_alone():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("in_place", torch.zeros(1))
            self.register_buffer("replaced", torch.zeros(1))

        def forward(self, x):
            y = x + self.in_place + self.replaced
            self.in_place += 1
            self.replaced = self.replaced + 1
            return y

    module = Counting()
    assert load_to_fit(module, reludiff.Region([reludiff.Box([0], [1])]))([0.5]) == [0.5]
    assert [buffer.item() for buffer in module.buffers()] == [0, 0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_scripted_module_is_refused_with_advice_and_keeps_its_mode():
    module = torch.jit.script(nn.Dropout())
    with pytest.raises(reludiff.InputError, match="dynamo=False"):
        reludiff.load(module, torch.ones(1, 2))
    assert module.training


def test_copies_are_made_of_modules(tmp_path):
    dense, x = nn.Sequential(nn.Linear(3, 2)), np.ones((1, 3))
    nn.init.constant_(dense[0].weight, 0.3)
    nn.init.zeros_(dense[0].bias)
    flat = nn.Sequential(nn.Flatten(), dense)
    with pytest.raises(reludiff.InputError, match="give example="):
        reludiff.truncate(flat)
    assert reludiff.truncate(dense, "q4.2")(x).tolist() == [[0.75, 0.75]]
    assert reludiff.truncate(flat, "q4.2", example=x)(x).tolist() == [[0.75, 0.75]]
    zero = reludiff.prune(flat, 1, example=x)
    assert_close(reludiff.subtract(zero, flat, example=x)(x), np.full((1, 2), 0.9))
    reludiff.save(flat, tmp_path / "flat.onnx", example=x)
    assert_close(reludiff.load(tmp_path / "flat.onnx")(x), np.full((1, 2), 0.9))


def test_a_property_gives_a_module_its_size():
    assert reludiff.paper_property(1, nn.ReLU()).size == 5
