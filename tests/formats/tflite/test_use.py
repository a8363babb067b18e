"""What answers mean for TFLite files, LiteRT as a runtime, and pairs in two layouts."""

from typing import NamedTuple

import numpy as np
import onnx
import pytest

import reludiff
from reludiff.formats.networks import matched
from reludiff.formats.onnx.editor import Editor, Graph
from reludiff.formats.onnx.layers import tensor_names
from reludiff.runtimes import RuntimeFailure, open_runtime
from reludiff.runtimes.feeds import feeds_for
from reludiff.support.errors import InputError
from tests.formats.onnx.graphs import assert_close
from tests.oracles import onnx_graphs, tflite_files
from tests.oracles.tflite_files import RELU, VALID, Builder
from tests.toy_files import write_box


class Files(NamedTuple):
    """One CNN on 3 x 3 x 3 images, so that no shape tells the layouts apart."""

    nchw: object
    float: object
    int8: object
    x: np.ndarray


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, g, a = (
        tmp_path_factory.mktemp("cnn"),
        Builder([1, 3, 3, 3]),
        onnx_graphs.Builder([1, 3, 3, 3]),
    )
    first, second, bias = g.random(4, 2, 2, 3) / 3, g.random(2, 1, 1, 4), g.random(4)
    window = {"strideH": 1, "strideW": 1, "padding": VALID}
    hidden = g.CONV_2D(g.x, first, bias, fusedActivationFunction=RELU, **window)
    g.CONV_2D(hidden, second, bias[:2], **window)
    hidden = a.Relu(a.Conv(a.x, first.transpose(0, 3, 1, 2), bias))
    a.Conv(hidden, second.transpose(0, 3, 1, 2), bias[:2])
    onnx.save(a.model(), folder / "a.onnx")
    x = np.float32(g.rng.random((32, 27)))
    int8 = tflite_files.quantised(g, x).save(folder / "b.tflite")
    return Files(folder / "a.onnx", g.save(folder / "a.tflite"), int8, x)


@pytest.fixture(scope="module")
def litert():
    with open_runtime("litert", patience=300) as runtime:
        yield runtime


def verify(a, b, files, epsilon, **options):
    return reludiff.verify(
        a, b, reludiff.around(files.x[0], 0.01), epsilon, threads=1, depth=2, **options
    )


def test_a_proof_over_the_reals_says_that_it_is_about_the_graph_as_written(files):
    result = verify(files.float, files.int8, files, 1)
    assert result.verdict == "verified"
    assert any("B as written" in note and "integer kernel" in note for note in result.notes)
    assert any("real units" in note for note in result.notes)


def test_float32_covers_float_kernels_and_makes_no_claim_of_integer_ones(files):
    assert verify(files.float, files.float, files, 1e-4, arithmetic="float32").verdict == "verified"
    result = verify(files.float, files.int8, files, 1, arithmetic="float32")
    assert (result.verdict, result.reason, result.upper_bound) == ("unknown", "runtime", None)
    assert "LiteRT runs an integer kernel" in result.notes[0]


def test_a_model_that_may_run_in_float16_is_a_hazard(tmp_path):
    g = Builder([1, 2])
    g.RELU(g.x)
    g.model.metadata = [tflite_files.schema.MetadataT("reduced_precision_support")]
    assert "float16" in reludiff.load(g.save(tmp_path / "a.tflite")).hazards[0].effect


def test_litert_runs_the_file_and_any_cut_of_it(files, litert):
    network, content = reludiff.load(files.int8), files.int8.read_bytes()
    expected = tflite_files.run(content, files.x, "AUTO")
    assert_close(litert.outputs(network.model, files.x), expected)
    name = tensor_names(network.model)[network.layer_output(0)]
    hidden = litert.tensors(network.model, files.x, [name])[name]
    assert hidden.shape[1:] == (1, 4, 2, 2)
    step = network.stages[1].activation.scale
    assert np.abs(hidden.reshape(32, -1) - network.up_to_layer(0)(files.x)).max() < 1.001 * step
    given = {name: hidden[::-1]}
    cut = Graph(network.model).extract([name, network.outputs[0].name], given)
    own, outputs = litert.run(cut, feeds_for(network.model, files.x) | given)
    assert np.array_equal(own, hidden)
    assert_close(outputs.reshape(32, -1), expected[::-1])


def test_litert_refuses_whatever_is_not_the_file(files, litert):
    editor = Editor(reludiff.load(files.float).model)
    conv = next(node for node in editor.graph.steps if node.op_type == "Conv")
    with pytest.raises(RuntimeFailure, match="inside one of its operators"):
        litert.tensors(editor.graph.model, files.x, conv.output)
    editor.set_constant(conv, 2, np.zeros(4, np.float32))
    with pytest.raises(RuntimeFailure, match="changed copy"):
        litert.outputs(editor.finished(), files.x)
    for model in (onnx.load(files.nchw), reludiff.truncate(reludiff.load(files.float)).model):
        with pytest.raises(InputError, match="litert runs only TFLite files"):
            litert.outputs(model, files.x)


def test_a_pair_in_two_layouts_is_compared_on_request(files):
    options = {"channels_last": "B", "runtime": "litert", "arithmetic": "float32"}
    result = verify(files.nchw, files.float, files, 1e-4, **options)
    assert result.verdict == "verified"
    assert result.runtime.largest_difference < 1e-5
    assert any("litert cannot run A" in note for note in result.notes)
    assert verify(files.float, files.nchw, files, 1e-9, channels_last="A").verdict == "verified"
    assert (
        verify(files.nchw, files.int8, files, 0.2, channels_last="B", layer=0).verdict == "verified"
    )


def test_a_pair_in_two_layouts_is_never_compared_in_silence(files, tmp_path):
    g, a = Builder([1, 2, 2, 3]), onnx_graphs.Builder([1, 3, 2, 2])
    g.RELU(g.x), a.Relu(a.x)
    pair = a.model(), g.save(tmp_path / "b.tflite"), reludiff.Box([0] * 12, [1] * 12), 0.1
    with pytest.raises(InputError, match="--channels-last"):
        reludiff.verify(*pair)
    with pytest.raises(InputError, match="moving its channels last does not give"):
        reludiff.verify(*pair, channels_last="A")
    assert reludiff.verify(*pair, channels_last="B").verdict == "verified"
    assert any(
        "--channels-last" in note for note in verify(files.nchw, files.float, files, 99).notes
    )


def test_matching_layouts_twice_is_matching_them_once(files):
    a, b = reludiff.load(files.nchw), reludiff.load(files.float)
    assert_close(matched(a, matched(a, b, "B"), "B")(files.x), a(files.x))


def test_difftest_runs_the_layers_on_litert(files, litert):
    options = {"epsilon": 0.5, "verify": "never"}
    found = reludiff.difftest(files.float, files.int8, files.x, runtimes=[litert], **options)
    assert (len(found.layers), found.blamed, found.notes) == (2, [], ())
    found = reludiff.difftest(files.nchw, files.int8, files.x, channels_last="B", **options)
    assert (len(found.layers), found.blamed, found.notes) == (2, [], ())
    found = reludiff.difftest(files.float, files.int8, files.x, runtimes=["builtin"], **options)
    assert any("B was tested as written" in note for note in found.notes)


def test_difftest_runs_integers_on_litert_unless_they_are_wanted_as_written(files):
    for as_written in False, True:
        options = {"epsilon": 0.5, "verify": "never", "as_written": as_written}
        found = reludiff.difftest(files.float, files.int8, files.x, **options)
        assert (found.verdict, found.b.endswith("on litert")) == ("same", not as_written)


def test_every_point_of_a_finite_region_is_run(files, tmp_path):
    """A copy as written is the same function. LiteRT's kernels leave it at a few of the points."""
    reludiff.save(reludiff.load(files.int8), tmp_path / "written.onnx")
    written = reludiff.load(tmp_path / "written.onnx")
    region = reludiff.around(files.x[0], brightness=0.5, step=0.001)
    x = region.inputs_at(np.arange(-500.0, 501)[:, None])
    gaps = np.abs(tflite_files.run(files.int8.read_bytes(), x, "BUILTIN_REF") - written(x)).max(1)
    options = {"runtime": "litert-reference", "threads": 1}
    result = reludiff.verify(written, files.int8, region, 2 * gaps.max(), **options)
    assert (result.verdict, result.runtime.inputs) == ("verified", 1001)
    assert result.upper_bound == pytest.approx(gaps.max(), rel=1e-4)
    assert gaps.max() > 1e-3
    assert "every point" in " ".join(result.notes)
    refuted = reludiff.verify(written, files.int8, region, 0.99 * gaps.max(), **options)
    assert refuted.verdict == "falsified"


def test_the_stored_integers_make_an_empty_region(files):
    steps = np.rint(files.x * 255 - 128)
    pair = files.int8, reludiff.truncate(files.int8, "int2", [0])
    result = reludiff.verify(*pair, reludiff.around(steps[0], 0.01), 99, threads=1)
    assert "where both networks' quantisers saturate" in result.empty
    found = reludiff.difftest(files.int8, files.int8, steps, epsilon=1, as_written=True)
    assert (found.verdict, "as good as empty" in found.summary) == ("undecided", True)
    assert verify(*pair, files, 99).empty is None
    assert not reludiff.verify(files.float, files.int8, reludiff.around(steps[0]), 1e9).empty


def test_check_says_that_a_proof_is_about_the_graph_as_written(files, cli, tmp_path):
    verify(files.float, files.int8, files, 1, certificate=tmp_path / "proof")
    assert "B as written" in cli("check", tmp_path / "proof", files.float, files.int8).stdout


def test_the_commands_take_tflite_files(files, cli, tmp_path):
    assert cli("info", files.int8, "--json").json()["format"] == "TFLite"
    assert cli("convert", files.int8, tmp_path / "b.onnx").code == 0
    assert reludiff.load(tmp_path / "b.onnx").digest() == reludiff.load(files.int8).digest()
    assert cli("info", tmp_path / "b.onnx", "--json").json()["format"] == "ONNX"
    write_box(box := tmp_path / "box.json", [0.4] * 27, [0.5] * 27)
    proof, pair = tmp_path / "proof", (files.nchw, files.float)
    run = cli("verify", "--box", box, *pair, 0.01, "--channels-last", "B", "--certificate", proof)
    assert (run.code, cli("check", proof, *pair).code) == (0, 0)
