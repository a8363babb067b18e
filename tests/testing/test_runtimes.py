import numpy as np
import pytest

from benchmarks.planted import convolutional_model, lstm_model, parsed
from reludiff.runtimes import NAMES, RuntimeFailure, open_runtime
from reludiff.support.errors import InputError
from tests.testing.faulty import FRAGILE

FOR_ONNX = [name for name in NAMES if not name.startswith("litert")]


def lone(operator):
    return parsed(f"g (float[N, 2] x) => (float[N, 2] y) {{ y = {operator}(x) }}")


@pytest.mark.parametrize("name", FOR_ONNX)
def test_each_runtime_gives_outputs_and_inner_tensors(name, runtime):
    text = "g (float[N, 2] x) => (float[N, 2] y) { a = Neg(x) b = Relu(a) y = Add(b, x) }"
    x = np.array([[1, -2], [-3, 4], [5, 6]])
    assert runtime(name).outputs(parsed(text), x).tolist() == np.maximum(x, 0).tolist()
    inner = runtime(name).tensors(parsed(text), x, ["b", "a"])
    assert inner["a"].tolist() == (-x[:, None]).tolist()
    assert inner["b"].tolist() == np.maximum(-x[:, None], 0).tolist()


@pytest.mark.parametrize("name", [name for name in FOR_ONNX if name != "reference"])
def test_the_runtimes_agree_with_the_reference(name, runtime):
    x = np.random.default_rng(0).normal(size=(2, 36))
    for model, samples in (convolutional_model(), x), (lstm_model(), x[:, :15]):
        expected = runtime("reference").outputs(model, samples)
        assert runtime(name).outputs(model, samples) == pytest.approx(expected, abs=1e-5)


def test_a_runtime_goes_on_after_an_error_and_a_crash(runtime):
    fragile = runtime(FRAGILE)
    for operator, kind, words in (("Sin", "error", "no kernel"), ("Tanh", "crash", "signal 6")):
        with pytest.raises(RuntimeFailure, match=words) as failure:
            fragile.outputs(lone(operator), [[0, 99]])
        assert failure.value.kind == kind
        assert fragile.outputs(lone("Neg"), [[1, 2]]).tolist() == [[-1, -2]]


def test_a_runtime_goes_on_after_a_hang(runtime, monkeypatch):
    fragile = runtime(FRAGILE)
    with monkeypatch.context() as patch:
        patch.setattr(fragile, "_patience", 0.05)
        with pytest.raises(RuntimeFailure, match="hung"):
            fragile.outputs(lone("Cos"), [[1, 2]])
    assert fragile.outputs(lone("Neg"), [[1, 2]]).tolist() == [[-1, -2]]


def test_the_builtin_runtime_refuses_what_it_cannot_read(runtime):
    with pytest.raises(RuntimeFailure, match="Tan"):
        runtime("builtin").outputs(lone("Tan"), np.zeros((1, 2)))


def test_a_runtime_that_does_not_exist_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="choose from builtin, onnxruntime"):
        open_runtime("onxruntime")
    (tmp_path / "mine.py").write_text("lode = None\n")
    mine = open_runtime(f"{tmp_path}/mine.py:load")
    with mine, pytest.raises(InputError, match="no function 'load'"):
        mine.outputs(lone("Neg"), [[1, 2]])
