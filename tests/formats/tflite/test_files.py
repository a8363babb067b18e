"""Published TFLite files, and those that must be refused."""

import contextlib
import gzip

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import reludiff
from reludiff.formats.onnx.layers import tensor_names
from reludiff.formats.tflite import translated
from reludiff.network import Quantize, Softmax
from reludiff.support.errors import InputError
from tests.formats.onnx.graphs import assert_close
from tests.oracles import tflite_files
from tests.oracles.tflite_files import RELU, Builder, File
from tests.shared_data import shared


def published(name):
    path = shared(f"deployed/tiny/{name}.tflite")
    network = reludiff.load(path)
    x = np.random.default_rng(0).random((1, network.input_size), np.float32)
    return network, path.read_bytes(), x * (255 if "Resnet" in name else 1)


@pytest.mark.parametrize("name", ["ad01_fp32", "pretrainedResnet", "vww_96_float"])
def test_a_published_float_model_equals_litert(name):
    network, content, x = published(name)
    assert_close(network(x), tflite_files.run(content, x, "AUTO"))


@pytest.mark.parametrize(
    "name", ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]
)
def test_each_layer_of_a_published_int8_model_is_within_a_step_of_litert(name):
    network, content, x = published(name)
    theirs, holders = tflite_files.all_tensors(content, x), translated(content, name).holders
    names, values = tensor_names(network.model), [x.astype(float)]
    for value, stage in enumerate(network.stages, 1):
        if isinstance(stage.activation, Softmax):  # its quantiser is the next stage
            values.append(stage(values))
            continue
        number, channels_first = holders[names[value]]
        expected = np.moveaxis(theirs[number], -1, 2) if channels_first else theirs[number]
        assert isinstance(stage.activation, Quantize)
        apart = np.abs(stage(values) - expected.reshape(1, -1)) / stage.activation.scale
        assert apart.max() < 1.001, stage.name
        values.append(expected.reshape(1, -1))


def test_a_hybrid_model_is_refused_by_name():
    with pytest.raises(InputError, match=r"CONV_2D 'functional_1/activation/Relu': it is hybrid"):
        published("kws_ref_model_float32")


def small():
    g = Builder([1, 3, 3, 2])
    x = g.CONV_2D(
        g.x, g.random(2, 2, 2, 2), g.random(2), strideH=1, strideW=1, fusedActivationFunction=RELU
    )
    x = g.AVERAGE_POOL_2D(x, filterHeight=2, filterWidth=2, strideH=2, strideW=2)
    g.SOFTMAX(g.FULLY_CONNECTED(g.RESHAPE(x, [1, -1]), g.random(3, 8), g.random(3)), beta=1)
    return tflite_files.quantised(g, g.random(8, 18))


def test_content_decides_the_format_and_buffers_may_follow_the_flatbuffer(tmp_path):
    file = small()
    digest = reludiff.load(file.save(tmp_path / "model.bin")).digest()
    buffer = file.model.buffers[1]
    data, buffer.data, buffer.offset, buffer.size = buffer.data, None, 1 << 14, len(buffer.data)
    content = file.content().ljust(1 << 14, b"\0") + data.tobytes()
    (tmp_path / "a.gz").write_bytes(gzip.compress(content))
    assert reludiff.load(tmp_path / "a.gz").digest() == digest


def change(part, number, **fields):
    def apply(file):
        tensors, operators = file.graph.tensors, file.graph.operators
        entry = {
            "tensor": lambda: tensors[number],
            "grid": lambda: tensors[number].quantization,
            "operator": lambda: operators[number],
            "options": lambda: operators[number].builtinOptions,
            "code": lambda: file.model.operatorCodes[number],
            "model": lambda: file.model,
        }[part]()
        vars(entry).update(fields)

    return apply


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (
            change("code", 1, builtinCode=32, deprecatedBuiltinCode=32, customCode="edgetpu"),
            "CUSTOM edgetpu 't4'",
        ),
        (change("code", 1, builtinCode=999), "operator 999 't4': this operator is not supported"),
        (change("options", 0, fusedActivationFunction=4), "only the ReLUs"),
        (change("options", 0, strideW=0), "strides, dilations or padding are out of range"),
        (change("options", 0, strideW=2), "shapes do not fit its operators"),
        (change("options", 4, beta=0.0), "beta must be positive"),
        (
            change("operator", 1, builtinOptionsType=schema.BuiltinOptions.AddOptions),
            "options are AddOptions",
        ),
        (change("operator", 1, inputs=[6]), "nothing before it computes 't6'"),
        (change("operator", 1, inputs=[99]), "damaged or cut short"),
        (change("tensor", 1, shape=[2, 2, 2, 3]), "'t1' is damaged: it has 16 bytes for 24 values"),
        (change("tensor", 1, shape=[1 << 20, 1 << 20]), "larger than the limit"),
        (change("tensor", 1, sparsity=schema.SparsityParametersT()), "stored sparsely"),
        (change("tensor", 3, isVariable=True), "keeps a state"),
        (change("tensor", 3, type=schema.TensorType.INT16), "'t3' holds int16"),
        (change("tensor", 3, quantization=None), "integers that have no scale"),
        (change("grid", 1, zeroPoint=[0, 1]), "weights have a zero point"),
        (change("grid", 1, quantizedDimension=3), "has 2 scales"),
        (change("grid", 3, scale=[0.0]), "scale that is not positive"),
        (change("grid", 3, zeroPoint=[200]), "zero point out of range"),
        (change("grid", 4, scale=[0.5]), "must have one type, scale and zero point"),
        (change("model", 0, version=4), "schema has version 4"),
        (change("model", 0, signatureDefs=[schema.SignatureDefT()] * 2), "several signatures"),
    ],
)
def test_what_cannot_be_read_exactly_is_refused(edit, words, tmp_path):
    file = small()
    edit(file)
    with pytest.raises(InputError, match=r"b\.tflite: ") as caught:
        reludiff.load(file.save(tmp_path / "b.tflite"))
    assert words in str(caught.value)


def test_a_bias_has_the_scale_that_the_kernel_gives_it(tmp_path):
    file = small()
    digest = reludiff.load(file.save(tmp_path / "a.tflite")).digest()
    change("grid", 2, scale=[1.0, 1.0])(file)
    assert reludiff.load(file.save(tmp_path / "b.tflite")).digest() == digest


@pytest.mark.parametrize("field", ["builtinCode", "deprecatedBuiltinCode"])
def test_an_operator_may_be_named_in_either_field(field, tmp_path):
    g = Builder([1, 2])
    g.MAXIMUM(g.x, [0.5, 0.5])
    setattr(g.model.operatorCodes[0], field, 0)
    expected = tflite_files.run(g.content(), [[0, 1]]).tolist()
    assert reludiff.load(g.save(tmp_path / "a.tflite"))([[0, 1]]).tolist() == expected == [[0.5, 1]]


def test_a_tensor_that_is_written_twice_is_refused(tmp_path):
    file = File()
    file.graph.inputs, file.graph.outputs = [file.tensor([1, 2])], [file.tensor([1, 2])]
    file.operator("RELU", [0], [1])
    file.operator("NEG", [0], [1])
    with pytest.raises(InputError, match="'t1' is defined twice"):
        reludiff.load(file.save(tmp_path / "a.tflite"))


def test_a_damaged_file_is_read_or_refused_plainly(tmp_path, cli):
    content, path, rng = small().content(), tmp_path / "b.tflite", np.random.default_rng(0)
    for length in (0, 5, 8, 40, len(content) // 2, len(content) - 9):
        path.write_bytes(content[:length])
        run = cli("info", path)
        assert (run.code, "b.tflite: this" in run.stderr) == (2, True)
    loaded = 0
    for _ in range(100):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged)
        with contextlib.suppress(InputError):
            loaded += bool(reludiff.load(path))
    assert 0 < loaded < 75
