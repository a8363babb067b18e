import contextlib

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper

from reludiff.formats.onnx import from_model
from reludiff.support.errors import InputError
from tests.formats.onnx.graphs import Graph
from tests.formats.onnx.test_rounding import small_cnn


def test_every_unsupported_node_is_listed():
    g = Graph([1, 3])
    first = g.Tan(g.Relu(g.x))
    chosen = g.Where(first, 1.0, 2.0)
    g.Tan(g.Relu(g.Not(g.Pow(2.0, chosen)), slope=2))
    assert g.refusal().splitlines()[1:] == [
        "  Tan 'tan1', 'tan6': this operator is not supported",
        "  Where 'where2': its condition and one of its other operands must be constants",
        "  Pow 'pow3': only its first operand may depend on the network's input",
        "  Not 'not4': it is supported on constants only",
        "  Relu 'relu5': its attribute 'slope' is not supported",
    ]


def test_nodes_that_no_output_needs_do_not_count():
    g = Graph([1, 3])
    g.Tan(g.x)
    assert g.network(g.Relu(g.x)).output_size == 3


CASES = {
    "wrong type": lambda g: g.LeakyRelu(g.x, alpha="steep"),
    "not supported": lambda g: g.Relu(g.x, domain="com.example"),
    "takes at most 1": lambda g: g.Relu(g.x, g.x),
    "input 1 is missing": lambda g: g.MatMul(g.x),
    "nothing defines the tensor 'w'": lambda g: g.MatMul(g.x, "w"),
    "cannot multiply the shapes [1, 3] and [4, 2]": lambda g: g.MatMul(g.x, g.random(4, 2)),
    "does not fit": lambda g: g.Gemm(g.x, g.random(3, 2), g.random(4, 2)),
    "'c0' holds a value that is NaN": lambda g: g.MatMul(g.x, [1.0, np.nan, 1.0]),
    "NaN or infinite": lambda g: g.Add(g.x, np.inf),
    "pads with NaN or infinity": lambda g: g.Pad(g.x, [0, 1, 0, 0], -np.inf),
    "divides by zero": lambda g: g.Div(g.x, [1.0, 0.0, 1.0]),
    "STRING is not supported": lambda g: g.MatMul([2**62], np.array(["a"], object)),
    "mixes the types": lambda g: g.Add(g.x, np.zeros(3)),
    "training mode": lambda g: g.normalised(g.x, 3, training_mode=1),
    "evaluation mode": lambda g: g.Dropout(g.x, 0.5, np.array(True)),
    "is not positive": lambda g: g.BatchNormalization(g.x, *[-g.positive(3)] * 4),
    "has no axis 2": lambda g: g.Softmax(g.x, axis=2),
    "out of bounds": lambda g: g.Gather(g.x, [3], axis=1),
    "cannot reshape": lambda g: g.Reshape(g.x, [2, 2]),
    "both as an attribute and as an input": lambda g: g.Clip(g.x, 0.0, min=1.0),
    "its output is empty": lambda g: g.Slice(g.x, [0], [0]),
    "does not depend on the input": lambda g: g.Shape(g.x),
    "--top1": lambda g: g.ArgMax(g.x),
    "has a cycle": lambda g: g.Add(g.x, "add0_0"),
    "larger than the limit": lambda g: g.Expand(g.x, [10**6, 10**6, 3]),
    "limit of 16,777,216": lambda g: g.Pad(g.x, [0, 0, 0, 2**40]),
    "limit of 134,217,728": lambda g: g.Add(g.x, g.ConstantOfShape([2**40, 2**40, 1])),
    "[1000000000000] is larger": lambda g: g.Gather(g.x, g.Range(0, 10**12, 1)),
    "is larger than": lambda g: g.Conv(g.Reshape(g.x, [1, 1, 1, 3]), [[[[1.0]]]], pads=[10**5] * 4),
}


@pytest.mark.parametrize("cause", CASES)
def test_the_cause_is_named(cause):
    g = Graph([1, 3])
    assert cause in g.refusal(CASES[cause](g))


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (Graph([1, 2**31, 2**31]), "larger than the limit"),
        (Graph(["n", "length"]), "axis 1 of its input 'x' has no fixed size"),
        (Graph(None), "stated shape"),
        (Graph([3], dtype=np.uint8), "takes uint8"),
        (Graph([3], opset=5), "oldest supported is 6"),
        (Graph([3], opset=999), "may have changed"),
    ],
)
def test_inputs_and_opsets_that_cannot_be_read(graph, cause):
    assert cause in graph.refusal(graph.Relu(graph.x))


@pytest.mark.parametrize("dims", [[2**40, 2**40], [-3], [4]])
def test_a_tensor_that_lies_about_its_size(dims):
    g = Graph([3])
    g.Add(g.x, [1.0, 2.0, 3.0])
    g.initializers[0].dims[:] = dims
    assert "Add 'add0'" in g.refusal()


def test_a_tensor_defined_twice():
    g = Graph([3])
    g.Relu(g.x), g.Tanh(g.x)
    g.nodes[0].output[0] = g.nodes[1].output[0]
    assert "defined twice" in g.refusal()


def test_a_function_is_not_taken_for_the_operator_of_its_name():
    g = Graph([3])
    g.Relu(g.x)
    model = g.model()
    body = [helper.make_node("Neg", ["a"], ["b"])]
    model.functions.append(helper.make_function("", "Relu", ["a"], ["b"], body, []))
    with pytest.raises(InputError, match="inline_local_functions"):
        from_model(model)


def test_a_class_output_is_left_out_only_beside_its_scores():
    g = Graph([1, 3])
    scores, other = g.Softmax(g.x), g.Relu(g.x)
    label = g.Cast(g.ArgMax(scores, axis=1), to=TensorProto.INT32)
    assert g.network(label, scores).output_size == 3
    assert "ArgMax" in g.refusal(label, other)


def test_nodes_may_come_in_any_order():
    g = Graph([1, 3])
    output = g.Tanh(g.Gemm(g.Relu(g.x), g.random(3, 2)))
    in_order = g.network().digest()
    g.nodes.reverse()
    assert g.network(output).digest() == in_order


def test_names_cannot_steer_a_terminal():
    g = Graph([3])
    g.Tan(g.x)
    g.nodes[0].name, g.nodes[0].op_type = "\x1b[2J", "\x1b[31m"
    assert "\x1b" not in g.refusal()


def test_damaged_models_load_or_raise_input_error():
    rng, loaded = np.random.default_rng(0), 0
    original = small_cnn()
    content = np.frombuffer(original.SerializeToString(), np.uint8)
    for _ in range(1500):
        damaged, model = content.copy(), onnx.ModelProto()
        damaged[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        try:
            model.ParseFromString(damaged.tobytes())
        except DecodeError:
            continue
        with contextlib.suppress(InputError):
            from_model(model)
            loaded += 1
    assert 0 < loaded < 1000
