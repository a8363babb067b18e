"""Published models, and fresh exports from PyTorch and scikit-learn."""

import numpy as np
import pytest
from onnx import numpy_helper

from reludiff.claim.units import in_raw_units
from reludiff.formats.networks import load
from reludiff.formats.onnx import from_model, read_model
from tests.formats.onnx.graphs import activations, assert_close, assert_equals_runtime, inputs_for
from tests.shared_data import shared

REJECTED_BY_ONNXRUNTIME = "controller_5_20.onnx"


@pytest.mark.parametrize("folder", ["models", "pairs"])
def test_published_models_equal_onnxruntime(folder):
    paths = sorted(shared(folder).rglob("*.onnx*"))
    assert paths
    for path in paths:
        if path.name != REJECTED_BY_ONNXRUNTIME:
            assert_equals_runtime(read_model(path))


@pytest.mark.parametrize(
    "name",
    [
        *(f"trained/table_{kind}.onnx" for kind in ("elu", "gelu", "ln", "silu")),
        *(f"trained/{kind}.onnx" for kind in ("lstm", "gru", "transformer")),
        "public/hls4ml_examples/conv2d_small_mp_keras.onnx",
        "public/lsnc/quadrotor2d_state.onnx.gz",
        "public/ml4acopf/14_ieee_ml4acopf.onnx.gz",
        "public/mujoco_playground/go1_policy.onnx",
        "public/nn4sys/pensieve_small_parallel.onnx.gz",
        "public/vit/pgd_2_3_16.onnx.gz",
    ],
)
def test_models_with_curves_and_products_equal_onnxruntime(name):
    network = assert_equals_runtime(read_model(shared(f"deployed/{name}")))
    # That controller is also run on a constant, its equilibrium.
    assert bool(network.hazards) == ("quadrotor" in name)


@pytest.mark.filterwarnings("ignore")
def test_each_of_pytorchs_activations_is_one_stage(tmp_path):
    torch = pytest.importorskip("torch")
    nn = torch.nn
    layers = [nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Hardswish(), nn.Hardsigmoid()]
    layers += [nn.SELU(), nn.CELU(0.5), nn.Softsign(), nn.Softplus()]
    module = nn.Sequential(nn.LayerNorm(4, elementwise_affine=False), *layers)
    path = tmp_path / "a.onnx"
    torch.onnx.export(module, (torch.zeros(1, 4),), path, dynamo=False, opset_version=13)
    network = assert_equals_runtime(read_model(path))
    assert len(network.stages) == len(module)
    assert "Product" not in activations(network)


def test_the_opset_6_controller_equals_its_nodes_run_by_hand():
    model = read_model(shared(f"models/archcomp24/{REJECTED_BY_ONNXRUNTIME}"))
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    network = from_model(model)
    y = x = inputs_for(network)
    for node in model.graph.node:
        if node.op_type == "Sub":
            y = y - stored[node.input[1]].ravel()
        elif node.op_type == "Gemm":
            y = y @ stored[node.input[1]].T + stored[node.input[2]]
        else:
            y = np.maximum(y, 0)
    assert_close(network(x), y)


def test_acas_xu_gives_the_stages_of_its_nnet():
    name = "ACASXU_run2a_1_1_batch_2000"
    from_onnx = load(shared(f"models/vnncomp21/{name}.onnx"))
    assert from_onnx.digest() == load(shared(f"paper/nnet/{name}.nnet")).digest()
    assert from_onnx.input_shape == (1, 1, 1, 5)


def test_a_copy_with_its_normalisation_folded_in_matches_in_raw_units():
    nnet, folded = (load(shared(f"models/nnet/TestNetwork2.{end}")) for end in ("nnet", "onnx"))
    x = np.random.default_rng(0).uniform(nnet.header.minima, nnet.header.maxima, (20, 5))
    assert_close(folded(x), in_raw_units(nnet)(x), 1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_pytorch_exports(tmp_path, dynamo):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    nn, functional = torch.nn, torch.nn.functional

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.PReLU(4))
            self.branch = nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect", groups=2)
            self.head = nn.Sequential(
                nn.Linear(12, 6), nn.BatchNorm1d(6), nn.LeakyReLU(), nn.Dropout(), nn.Linear(6, 3)
            )

        def forward(self, x):
            x = self.stem((x.permute(0, 3, 1, 2) - 0.5) / 0.2)
            x = functional.relu6(x + self.branch(x))
            left, right = functional.max_pool2d(functional.pad(x, (1, 0)), 2).chunk(2, dim=1)
            corner = functional.avg_pool2d(left, 2)[:, :, :1, 0]
            parts = x.mean((2, 3)), corner.view(x.size(0), -1), right[:, :, -1].flatten(1)
            return self.head(torch.cat(parts, 1)).log_softmax(1)

    torch.manual_seed(0)
    module, x = Net(), torch.randn(5, 8, 8, 2)
    module(x)  # gives the normalisations statistics
    dynamic = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(module.eval(), (x,), tmp_path / "net.onnx", dynamo=dynamo, **dynamic)
    network = assert_equals_runtime(read_model(tmp_path / "net.onnx"))
    assert_close(network(x.numpy()), module(x).detach().numpy())
    assert len(network.layers) == 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_scikit_learn_exports(classes):
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn import neural_network, pipeline, preprocessing

    x = np.random.default_rng(0).normal(3, 2, (30, 4)).astype(np.float32)
    kind = neural_network.MLPClassifier if classes else neural_network.MLPRegressor
    fitted = pipeline.make_pipeline(
        preprocessing.StandardScaler(), kind(hidden_layer_sizes=(5,), max_iter=5)
    )
    fitted.fit(x, np.array(list("abc"))[np.arange(30) % classes] if classes else x[:, 0])
    network = from_model(skl2onnx.to_onnx(fitted, x[:1]))
    assert_close(network(x), fitted.predict_proba(x) if classes else fitted.predict(x)[:, None])
    assert activations(network)[:2] == [None, "Relu"]
