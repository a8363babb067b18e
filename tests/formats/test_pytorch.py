"""`load(module, example)`. An export takes seconds, so one module has to show most of it."""

import copy

import numpy as np
import pytest

import reludiff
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
    module, box = nn.ReLU(), reludiff.Box([0], [1])
    with pytest.raises(reludiff.InputError, match=r"reludiff\.load\(module, example\)"):
        reludiff.verify(module, module, box, 0.1)
