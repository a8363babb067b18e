import copy

import numpy as np
import pytest
from onnx import numpy_helper

from benchmarks.planted import dense_model, parsed
from reludiff import InputError
from reludiff.runtimes import Runtime, installed, open_runtime
from reludiff.testing.compare import difftest
from reludiff.testing.model import Model
from tests.shared_data import shared
from tests.testing.faulty import FRAGILE, WRONG

X = np.random.default_rng(0).uniform(-1, 1, (6, 4))


def around(middle, opset=17):
    """Two dense layers, with some nodes from `a` to `b` between them."""
    text = f"g (float[1, 4] x) => (float[1, 4] y) {{ a = MatMul(x, u) {middle} y = MatMul(b, v) }}"
    return parsed(text, opset, u=(4, 4), v=(4, 4))


def placed(found):
    return [(f.kind, f.runtime, *(node.operator for node in f.nodes)) for f in found.findings]


def test_runtimes_that_only_round_differently_pass(runtime):
    found = difftest(
        dense_model(), None, np.tile(X, 2)[:, :6], runtimes=[*map(runtime, installed())]
    )
    assert (found.verdict, found.findings, found.blamed) == ("same", (), [])
    assert {row.status for row in found.runtimes} == {"inside the envelope"}


def test_every_wrong_node_is_named_with_its_runtime_even_without_a_majority(runtime):
    model = around("p = LeakyRelu(a) q = Neg(p) b = LeakyRelu(q)")
    found = difftest(model, None, X, runtimes=[runtime(WRONG), runtime("reference")])
    assert found.verdict == "different"
    assert placed(found) == [("fault", WRONG, "LeakyRelu")] * 2
    assert [row.status for row in found.runtimes] == ["outside the envelope", "inside the envelope"]


def test_a_wide_gap_that_cancellation_explains_is_no_fault(runtime):
    text = """g (float[1, 4] x) => (float[1, 4] y) {
        big = Constant<value_float = 1e6>() a = Add(x, big) y = Sub(a, big) }"""
    found = difftest(parsed(text), None, X, runtimes=[runtime("builtin"), runtime("reference")])
    assert found.largest_difference > 0.01
    assert (found.verdict, found.findings, found.blamed) == ("same", (), [])


def quantised_twice():
    return around("""r = Relu(a)  s = Constant<value_float = 0.1>()
        t = Constant<value_float = 0.013>()
        z = Constant<value = uint8 {0}>()  o = Constant<value = uint8 {20}>()
        p = QuantizeLinear(r, s, z)  d = DequantizeLinear(p, s, z)
        q = QuantizeLinear(d, t, o)  b = DequantizeLinear(q, t, o)""")


def test_an_optimiser_that_merges_two_quantisers_makes_a_difference(runtime):
    model, x = quantised_twice(), np.random.default_rng(0).uniform(0, 1, (32, 4))
    optimised = runtime("onnxruntime")
    with open_runtime("onnxruntime-unoptimised") as plain:
        moved = np.abs(plain.outputs(model, x) - optimised.outputs(model, x)).max()
        found = difftest(model, None, x, runtimes=[optimised, plain])
        assert found.verdict == ("different" if moved > 0.01 else "same")
        assert difftest(model, None, x, runtimes=[runtime("builtin"), plain]).verdict == "same"


def test_runtimes_that_give_no_number_do_not_agree(runtime):
    model = around("n = Abs(a) m = Neg(n) b = Sqrt(m)")
    found = difftest(model, None, X, runtimes=[runtime("reference"), runtime(WRONG)])
    assert (found.verdict, found.findings[0].kind) == ("different", "nan")


def test_a_wrong_fusion_that_exposing_would_hide_is_narrowed_to_its_two_nodes(runtime):
    text = """g (float[1, 1, 2, 2] x) => (float[1, 1, 3, 3] y) {
        pads = Constant<value_ints = [0, 0, 1, 1, 0, 0, 1, 1]>()  a = Neg(x)  b = Neg(a)
        p = Pad<mode = "constant">(b, pads)  m = MaxPool<kernel_shape = [2, 2]>(p)  y = Neg(m) }"""
    found = difftest(parsed(text), None, X, runtimes=[runtime("builtin"), runtime(WRONG)])
    assert placed(found) == [("fault", WRONG, "Pad", "MaxPool")]


def test_without_an_envelope_only_a_majority_names_a_runtime(runtime):
    model, two = around("b = Tan(a)"), [runtime("reference"), runtime(WRONG)]
    found = difftest(model, None, X, runtimes=two)
    assert (found.verdict, placed(found)) == ("different", [("disagreement", None, "Tan")])
    assert "no envelope" in found.notes[0]
    assert difftest(model, None, X, runtimes=two, epsilon=100).verdict == "undecided"
    found = difftest(model, None, X, runtimes=[*two, runtime(FRAGILE)])
    assert placed(found) == [("disagreement", WRONG, "Tan")]


@pytest.mark.parametrize(
    ("operator", "kind", "verdict"),
    [("Sigmoid", "nan", "different"), ("Abs", "shape", "different"), ("Sin", "error", "undecided")],
)
def test_a_broken_answer_is_placed_at_its_node(operator, kind, verdict, runtime):
    runtimes = [runtime("reference"), runtime(WRONG), runtime(FRAGILE)]
    found = difftest(around(f"b = {operator}(a)"), None, X, runtimes=runtimes)
    assert (found.verdict, placed(found)) == (verdict, [(kind, FRAGILE, operator)])


def test_a_majority_that_ignores_an_attribute_does_not_win(runtime):
    model = around("b = Shrink<bias = 0.4, lambd = 0.1>(a)")

    class Deaf(Runtime):
        def __init__(self, name):
            self.name = name

        def run(self, model, feeds):
            model = copy.deepcopy(model)
            for attribute in (a for node in model.graph.node for a in node.attribute):
                attribute.f *= attribute.name != "bias"
            return runtime("reference").run(model, feeds)

    found = difftest(model, None, X, runtimes=[runtime("reference"), Deaf("one"), Deaf("two")])
    assert placed(found) == [("disagreement", "one", "Shrink"), ("disagreement", "two", "Shrink")]
    assert "ignores the attribute 'bias'" in found.findings[0].detail
    assert [row.status for row in found.runtimes] == ["answered", "disagrees", "disagrees"]


def test_a_graph_in_16_bits_is_not_held_to_the_float32_envelope(runtime):
    model = around("h = Cast<to = 10>(a) s = Add(h, h) b = Cast<to = 1>(s)")
    found = difftest(model, None, X, runtimes=[runtime("builtin"), runtime("reference")])
    assert (found.verdict, found.enveloped) == ("same", False)


def test_a_crash_is_placed_at_its_node_and_sample(runtime):
    model = parsed("g (float[1, 4] x) => (float[1, 4] y) { a = Relu(x) y = Tanh(a) }")
    x = np.array([[0, 0, 0, 0], [99, 0, 0, 0]])
    found = difftest(model, None, x, runtimes=[runtime("reference"), runtime(FRAGILE)])
    assert (found.verdict, placed(found)) == ("different", [("crash", FRAGILE, "Tanh")])
    assert found.findings[0].sample == 1
    assert "crashed at Tanh 'y'" in found.summary


def test_a_hang_is_placed_at_its_node(runtime):
    # Cos comes first, so that the impatient runtime is given nothing that it would ever answer.
    model = parsed("g (float[1, 4] x) => (float[1, 4] y) { a = Cos(x) y = Neg(a) }")
    found = difftest(model, None, X[:1], runtimes=[runtime("reference"), FRAGILE], patience=0.05)
    assert (found.verdict, placed(found)) == ("different", [("hang", FRAGILE, "Cos")])


def test_a_model_that_nothing_can_run_is_bad_input(runtime):
    with pytest.raises(InputError, match="no runtime can run"):
        difftest(
            around("t = Tan(a) b = Sin(t)"),
            None,
            X,
            runtimes=[runtime("builtin"), runtime(FRAGILE)],
        )


def softmax_case():
    """Until opset 13, Softmax flattens all axes from `axis` on."""
    text = "g (float[1, 2, 2] x) => (float[1, 2, 2] y) { a = Neg(x) y = Softmax<axis = 1>(a) }"
    return parsed(text, 11), np.exp(-X) / np.exp(-X).sum(axis=1, keepdims=True)


def batch_normalisation_case():
    text = """g (float[1, 4] x) => (float[1, 4] y) {
        a = Neg(x) y = BatchNormalization(a, two, one, one, two) }"""
    model = parsed(text, 9)
    for name, value in (("one", 1), ("two", 2)):
        model.graph.initializer.append(numpy_helper.from_array(np.full(4, value, np.float32), name))
    return model, 2 * (-X - 1) / np.sqrt(2 + 1e-5) + 1


@pytest.mark.parametrize("case", [softmax_case, batch_normalisation_case])
def test_a_known_fault_of_the_reference_is_found_exactly_while_it_lasts(case, runtime):
    model, right = case()
    faulty = not np.allclose(runtime("reference").outputs(model, X), right, atol=1e-4)
    found = difftest(model, None, X, runtimes=[runtime("builtin"), runtime("reference")])
    assert placed(found) == [("fault", "reference", model.graph.node[-1].op_type)] * faulty


def test_correct_runtimes_stay_inside_the_envelope_on_published_models(runtime):
    paths = [
        path for path in sorted(shared("models").glob("*/*.onnx*")) if path.stat().st_size < 2e5
    ]
    assert len(paths) > 10
    for path in paths:
        model = Model.of(path)
        x = np.random.default_rng(0).uniform(-1, 1, (2, model.input_size))
        found = difftest(
            model, None, x, runtimes=[*map(runtime, ("builtin", "onnxruntime", "tract"))]
        )
        assert found.enveloped, path
        assert {finding.kind for finding in found.findings} <= {"error"}, path
