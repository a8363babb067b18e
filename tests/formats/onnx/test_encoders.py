"""Integer and string inputs, and scikit-learn's encoders, against onnxruntime."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

import reludiff
from reludiff import InputError
from reludiff.network.features import by_name
from tests.pipelines import KINDS, TABLE, pipeline, run


def model_of(nodes, element=TensorProto.INT64):
    graph = helper.make_graph(
        [
            helper.make_node(
                kind, [x], [y], domain="" if kind in ("Cast", "Neg") else "ai.onnx.ml", **rest
            )
            for kind, x, y, rest in nodes
        ],
        "encoders",
        [helper.make_tensor_value_info("grade", element, [None, 1])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 2)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pipeline_equals_onnxruntime_wherever_it_takes_its_inputs(kind):
    model, names = pipeline(kind)
    network = reludiff.load(model)
    choices = []
    for i, name in enumerate(names):
        feature = network.features.get(i)
        if feature and feature.is_whole:
            wide = np.array([*range(-2, 12), 19, 20, 21, 1000], float)
            choices.append(wide[feature.takes(wide)])
        else:
            choices.append(TABLE[name][:2].astype(float))
    x = np.array(list(itertools.product(*choices)))
    fed = [by_name(network, row, names) for row in x]
    expected = run(model, {name: [row[name] for row in fed] for name in names})
    np.testing.assert_allclose(network(x), expected, rtol=2e-5, atol=2e-5)
    np.testing.assert_allclose(network(x, "float32"), expected, rtol=2e-5, atol=2e-5)


def test_a_network_takes_just_the_categories_that_onnxruntime_does():
    model, _ = pipeline("strict")
    network = reludiff.load(model)
    for grade in range(12):
        try:
            run(model, {"age": [20], "grade": [grade], "city": ["Oslo"]})
        except Exception:
            with pytest.raises(
                InputError, match=f"cannot take {grade} for grade: it takes 1, 2, 5, 10"
            ):
                network([20, grade, 1])
        else:
            assert network([20, grade, 1]).shape == (1,)


@pytest.mark.parametrize("x", [[20.5, 1, 0], [20, 1.5, 0], [20, 1, 0.5], [20, 1, 3]])
def test_a_network_refuses_to_run_between_whole_values(x):
    with pytest.raises(InputError, match="cannot take"):
        reludiff.load(pipeline("strict")[0])(x)


def test_large_categories_and_chained_encoders_are_exact():
    keys = [-7, 94110, 94111, 2**24 - 2]
    model = model_of(
        [
            (
                "LabelEncoder",
                "grade",
                "k",
                {"keys_int64s": keys, "values_int64s": [3, 4, 3, 5], "default_int64": 4},
            ),
            ("OneHotEncoder", "k", "y", {"cats_int64s": [3, 4, 5]}),
        ]
    )
    x = np.array([[key + shift] for key in keys for shift in (-1, 0, 1, 3)])
    expected = run(model, {"grade": x}).reshape(-1, 3)
    for arithmetic in ("real", "float32"):
        np.testing.assert_array_equal(reludiff.load(model)(x, arithmetic), expected)


def test_an_integer_that_marks_a_missing_value_is_replaced():
    settings = {"imputed_value_int64s": [7], "replaced_value_int64": -1}
    model = model_of([("Imputer", "grade", "k", settings), ("Cast", "k", "y", {"to": 1})])
    x = np.arange(-3, 9)[:, None]
    np.testing.assert_array_equal(reludiff.load(model)(x), run(model, {"grade": x}))


@pytest.mark.parametrize(
    ("nodes", "element", "message"),
    [
        ([("OneHotEncoder", "grade", "y", {"cats_int64s": [2**24]})], TensorProto.INT64, "limit"),
        ([("OneHotEncoder", "grade", "y", {"cats_int64s": [1, 1]})], TensorProto.INT64, "distinct"),
        (
            [("Neg", "grade", "k", {}), ("Cast", "k", "y", {"to": 1})],
            TensorProto.INT64,
            "cast them",
        ),
        ([("Cast", "grade", "y", {"to": 1})], TensorProto.STRING, "strings to float32"),
        (
            [("Neg", "grade", "k", {}), ("OneHotEncoder", "k", "y", {"cats_int64s": [1]})],
            1,
            "own inputs",
        ),
        ([("Imputer", "grade", "y", {"imputed_value_floats": [1.0]})], 1, "only where NaN"),
        (
            [("LabelEncoder", "grade", "y", {"keys_floats": [0.5], "values_floats": [1.0]})],
            1,
            "whole numbers",
        ),
    ],
)
def test_what_cannot_be_read_exactly_is_refused(nodes, element, message):
    with pytest.raises(InputError, match=message):
        reludiff.load(model_of(nodes, element))


def test_no_copy_forgets_that_inputs_are_whole(tmp_path):
    network = reludiff.load(pipeline("strict")[0])
    with pytest.raises(InputError, match="integers or categories"):
        reludiff.save(network, tmp_path / "a.nnet")
    with pytest.raises(InputError, match="integers or categories"):
        reludiff.save(network.up_to_layer(0), tmp_path / "a.onnx")
    with pytest.raises(InputError, match="integers or categories"):
        reludiff.subtract(network, network)
    reludiff.save(reludiff.truncate(network), tmp_path / "b.onnx")
    assert reludiff.load(tmp_path / "b.onnx").features == network.features
