import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.planted import (
    convolutional_model,
    dense_model,
    lstm_model,
    parsed,
    with_scaled_rows,
)
from reludiff import Box, InputError, Network, load, truncate
from reludiff.formats.onnx import to_model
from reludiff.formats.onnx.editor import Graph
from reludiff.support.clock import OutOfTime
from reludiff.testing.compare import difftest
from reludiff.testing.fuzz import fuzz
from reludiff.testing.mutate import mutate
from reludiff.testing.tables import cause, proof_table
from tests.testing.faulty import FRAGILE, WRONG

# Every question here is decided at once, so the time limit only guards against a hang.
QUICK = {"threads": 1, "timeout": 600, "radius": 1e-3}


@pytest.fixture(autouse=True)
def _short_refinement(monkeypatch):
    """No test needs a layer's bounds to be any tighter than one pass makes them."""
    monkeypatch.setattr("reludiff.testing.proofs._SECONDS_TO_REFINE", 0.02)


def inputs(size, count=40):
    return np.random.default_rng(0).uniform(-1, 1, (count, size))


def planted(a, *layers):
    b = truncate(a, "fp16")
    for layer in layers:
        b = with_scaled_rows(b, layer, np.random.default_rng(layer))
    return b


def chain(*sizes, seed=0):
    rng = np.random.default_rng(seed)
    weights = [rng.normal(size=shape) for shape in zip(sizes[1:], sizes, strict=False)]
    return Network.dense(weights, [np.zeros(size) for size in sizes[1:]])


def largest(a, b, x):
    return np.abs(a(x) - b(x)).max()


@pytest.mark.parametrize("layers", [(0,), (1,), (2,), (3,), (0, 2)])
@pytest.mark.parametrize("build", [dense_model, convolutional_model])
def test_a_planted_fault_is_blamed_verified_there_and_shown_to_be_the_whole_cause(build, layers):
    a = load(build())
    b, x = planted(a, *layers), inputs(a.input_size)
    epsilon = np.sqrt(largest(a, b, x) * largest(a, planted(a), x))
    found = difftest(a, b, x, epsilon=epsilon, **QUICK)
    assert sorted(found.blamed) == list(layers)
    assert (found.verdict, found.verification.verdict) == ("different", "falsified")
    assert found.restored.verdict == "verified"
    for layer in layers:
        row, cut = found.layers[layer], (a.up_to_layer(layer), b.up_to_layer(layer))
        assert row.accumulated_error == pytest.approx(largest(*cut, x))
        assert row.verification.layer == layer
        assert row.verification.upper_bound >= row.verification.lower_bound > row.local_error / 2


@pytest.mark.parametrize("build", [dense_model, convolutional_model])
def test_a_clean_copy_is_not_flagged_and_is_proved_only_on_request(build):
    a = load(build())
    found = difftest(a, planted(a), inputs(a.input_size), epsilon=0.1, **QUICK)
    assert (found.verdict, found.blamed, found.verification) == ("same", [], None)
    assert "not a proof" in found.summary
    found = difftest(a, planted(a), inputs(a.input_size), epsilon=0.1, verify="always", **QUICK)
    assert found.verification.verdict == "verified"


@pytest.mark.parametrize("layer", [1, 2], ids=["weights to it", "weights from it"])
def test_a_fault_at_a_neuron_that_no_sample_activates_is_blamed_and_exposed(layer):
    def network(into=1.0, out_of=1.0):
        weights = [[[1]], [[1], [into]], [[1, out_of]]]
        return Network.dense(weights, [[0], [0, -2], [0]])

    b = network(into=1.05) if layer == 1 else network(out_of=1.05)
    found = difftest(network(), b, [[0.5], [1]], epsilon=0.01, region=Box([0], [4]), **QUICK)
    assert (found.largest_difference, found.layers[layer].local_error) == (0, 0)
    assert (found.blamed, found.verdict) == ([layer], "different")


@pytest.mark.parametrize("two_models", [True, False])
def test_the_time_limit_covers_the_tests_and_is_no_pass(two_models, runtime):
    a = chain(3, 6, 6, 2)
    runtimes = [] if two_models else [runtime("builtin"), runtime("reference")]
    found = difftest(
        a, a if two_models else None, inputs(3), epsilon=1, runtimes=runtimes, timeout=1e-9
    )
    assert (found.verdict, found.timed_out, found.layers) == ("undecided", True, ())


@pytest.mark.parametrize(("epsilon", "verdict"), [(1e-6, "different"), (99, "undecided")])
def test_what_was_found_before_the_time_ran_out_stands(epsilon, verdict):
    def status(step):
        if step == "comparing layers":
            raise OutOfTime

    a = chain(3, 6, 6, 2)
    found = difftest(a, planted(a, 1), inputs(3), epsilon=epsilon, status=status)
    assert (found.verdict, found.timed_out) == (verdict, True)


def test_the_errors_of_a_case_worked_by_hand():
    a = Network.dense([[[1]], [[2]], [[1]]], [[0], [0], [0]])
    b = Network.dense([[[1.5]], [[2]], [[1]]], [[0], [0], [0.25]])
    rows = difftest(a, b, [[1], [2]], epsilon=9, verify="never").layers
    assert [row.local_error for row in rows] == [1, 0, 0.25]
    assert [row.accumulated_error for row in rows] == [1, 2, 2.25]
    assert [row.change_rate for row in rows] == pytest.approx([1e7, 1, 0.125], rel=1e-5)
    assert [row.flagged for row in rows] == [True, False, True]


def test_a_flag_leads_the_verifier_to_a_difference_that_the_samples_miss():
    a = load(dense_model())
    b, x = planted(a, 1), inputs(6, 4) / 10
    epsilon, box = 1.5 * largest(a, b, x), Box(-np.ones(6), np.ones(6))
    found = difftest(a, b, x, region=box, epsilon=epsilon, **QUICK)
    assert found.largest_difference < epsilon
    assert found.verdict == "different"
    assert largest(a, b, found.verification.counterexample.input) >= epsilon


def test_a_flag_is_cleared_by_a_proof_and_is_open_without_one():
    a = load(dense_model())
    arguments = {"region": Box(np.zeros(6), np.full(6, 0.2)), "epsilon": 1.0, **QUICK}
    proved = difftest(a, planted(a, 1), **arguments)
    assert (proved.verdict, proved.blamed, proved.verification.verdict) == ("same", [1], "verified")
    assert difftest(a, planted(a, 1), verify="never", **arguments).verdict == "undecided"


def test_restoring_does_not_clear_a_difference_that_is_spread_over_the_other_layers():
    a = load(dense_model())
    found = difftest(a, planted(a, 1), inputs(6), epsilon=1e-6, **QUICK)
    assert (found.blamed, found.restored.verdict) == ([1], "falsified")


def test_an_extra_layer_counts_towards_the_next_one():
    b = mutate(dense_model(), "LC", np.random.default_rng(0)).model
    found = difftest(dense_model(), b, inputs(6), epsilon=1e-3, **QUICK)
    (blamed,) = found.blamed
    assert found.layers[blamed].index_b == blamed + 1
    assert f"Layers of B with no match: {blamed}." in found.notes[0]
    assert found.restored.verdict == "verified"


def test_a_fault_on_a_residual_branch_is_placed_and_restored():
    text = """g (float[1, 8] x) => (float[1, 8] y) {
        a = MatMul(x, u) p = Relu(a) b = MatMul(p, v) q = Relu(b)
        c = MatMul(q, w) d = Add(c, p) r = Relu(d) y = MatMul(r, z) }"""
    a = load(parsed(text, **dict.fromkeys("uvwz", (8, 8))))
    b = with_scaled_rows(a, 0, np.random.default_rng(0))
    found = difftest(a, b, inputs(8), epsilon=1e-3, **QUICK)
    assert (found.blamed, found.restored.verdict) == ([0], "verified")


def test_models_with_no_layers_in_common_say_so_and_never_pass_untested():
    a, b = chain(3, 8, 2), chain(3, 5, 6, 2)
    found = difftest(a, b, inputs(3), epsilon=0.1, **QUICK)
    assert (found.verdict, found.layers) == ("different", ())
    assert "no layers in common" in found.notes[0]
    assert difftest(a, b, inputs(3), epsilon=1e3, **QUICK).verification.verdict == "verified"
    assert difftest(a, b, inputs(3), epsilon=1e3, verify="never").verdict == "undecided"


def test_an_external_runtime_finds_the_same_layer(runtime):
    a = load(convolutional_model())
    b = to_model(planted(a, 1))
    own = difftest(a, b, inputs(36, 6), epsilon=1, verify="never")
    found = difftest(a, b, inputs(36, 6), epsilon=1, runtimes=[runtime("reference")], **QUICK)
    assert found.blamed == own.blamed == [1]
    assert found.layers[1].local_error == pytest.approx(own.layers[1].local_error, rel=1e-3)
    assert found.layers[1].verification.upper_bound > 0


def test_weights_behind_dequantize_linear_are_compared_on_an_external_runtime(runtime):
    text = """g (float[1, 2] x) => (float[1, 2] y) <int8[2, 2] k = {1, 2, 3, 4}, float s = {0.5}> {
        w = DequantizeLinear(k, s)  y = MatMul(x, w) }"""
    a, b = parsed(text, 13), parsed(text.replace("0.5", "0.75"), 13)
    found = difftest(a, b, [[1, 1]], epsilon=9, runtimes=[runtime("onnxruntime")], verify="never")
    assert (found.blamed, found.layers[0].local_error) == ([0], 1.5)


def unreadable_lstm():
    model = lstm_model()
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Tan"
    return model


def test_any_graph_is_tested_and_the_report_says_why_it_is_not_verified():
    b = unreadable_lstm()
    weights = Graph(b).initializers["r1"]
    weights.raw_data = (np.frombuffer(weights.raw_data, np.float32) * np.float32(1.05)).tobytes()
    found = difftest(unreadable_lstm(), b, inputs(15, 8), epsilon=1.0)
    assert (found.verdict, found.blamed) == ("undecided", [1])
    assert "Nothing was verified" in found.notes[0]
    assert "Tan" in found.notes[0]
    assert json.loads(json.dumps(found.to_json()))["layers"][1]["verification"] is None


def test_a_nan_or_a_refusal_on_one_side_is_a_finding(runtime):
    def lone(operator):
        return parsed(f"g (float[1, 2] x) => (float[1, 2] y) {{ y = {operator}(x) }}")

    arguments = {"epsilon": 1.0, "runtimes": [runtime(FRAGILE)], "verify": "never"}
    found = difftest(lone("Relu"), lone("Sigmoid"), inputs(2, 3), **arguments)
    assert (found.verdict, found.summary) == ("different", "Different: B gives NaN or infinity.")
    json.dumps(found.to_json(), allow_nan=False)
    found = difftest(lone("Relu"), lone("Sin"), inputs(2, 3), **arguments)
    assert (found.verdict, found.findings[0].nodes[0].operator) == ("undecided", "Sin")


@pytest.mark.parametrize("where", [{}, {"region": Box(np.zeros(6), np.zeros(6))}])
def test_boxes_of_no_width_prove_nothing_and_clear_no_flag(where):
    a = load(dense_model())
    for b, verify in ((planted(a, 1), "flagged"), (a, "always")):
        found = difftest(a, b, inputs(6), epsilon=1, verify=verify, **where)
        assert (found.verdict, found.at_points) == ("undecided", True)
        assert "prove" not in f"{found.summary} {proof_table(found)} {cause(found)}"


def test_a_proof_that_was_asked_for_and_not_made_is_no_pass():
    arguments = (unreadable_lstm(), unreadable_lstm(), inputs(15, 2))
    assert difftest(*arguments, epsilon=1).verdict == "same"
    assert difftest(*arguments, epsilon=1, verify="always").verdict == "undecided"


def test_a_proof_about_the_models_clears_no_flag_of_a_runtime(runtime):
    text = """g (float[1, 4] x) => (float[1, 4] y) {
        a = MatMul(x, u) b = LeakyRelu(a) y = MatMul(b, v) }"""
    model, runtimes = parsed(text, u=(4, 4), v=(4, 4)), [runtime("reference"), runtime(WRONG)]
    found = difftest(model, model, inputs(4, 6), epsilon=99, runtimes=runtimes, **QUICK)
    assert (found.blamed, found.verification.verdict) == ([0], "verified")
    assert found.verdict == "undecided"


def test_layouts_that_flattening_would_scramble_are_refused():
    def image(shape, operator="Relu"):
        return parsed(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = {operator}(x) }}")

    with pytest.raises(InputError, match="same order and layout"):
        difftest(image("N, 2, 3"), image("N, 3, 2"), inputs(6), epsilon=1)
    for model in image("N, 2, 3"), image("N, 2, 3", "Sin"):
        with pytest.raises(InputError, match=r"shape \[3, 2\], but the model takes"):
            difftest(model, model, np.zeros((4, 3, 2)), epsilon=1)
        with pytest.raises(InputError, match="transpose them"):
            fuzz(model, np.zeros((4, 3, 2)))


def test_only_the_chosen_outputs_count():
    a = chain(3, 8, 2)
    b = replace(a, stages=(a.stages[0], replace(a.stages[1], bias=[0, 5])))
    assert difftest(a, b, inputs(3), epsilon=1, outputs=[0], **QUICK).verdict == "same"
    assert difftest(a, b, inputs(3), epsilon=1, outputs=[1], **QUICK).verdict == "different"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epsilon": None}, "needs an epsilon"),
        ({"epsilon": float("nan")}, "positive"),
        ({"inputs": None}, "give some inputs"),
        ({"inputs": np.zeros((0, 3))}, "at least one"),
        ({"inputs": np.zeros((2, 4))}, "takes 3 inputs"),
        ({"inputs": [[np.nan, 0, 0]]}, "finite"),
        ({"labels": [0]}, "labels have shape"),
        ({"b": chain(4, 8, 2)}, "numbers of inputs differ"),
        ({"b": chain(3, 8, 5)}, "has 2 outputs"),
        ({"outputs": [2]}, "from 0 to 1"),
        ({"radius": -1}, "radius"),
        ({"clip": (5, 6)}, "outside"),
        ({"budget": 0}, "budget"),
        ({"tolerance": 0.1}, "two models have epsilon"),
        ({"b": None, "verify": "always"}, "only two models"),
        ({"layer": 0}, "no option 'layer'"),
        ({"runtimes": ["builtin"] * 3}, "one for each"),
    ],
)
def test_bad_input(changes, message):
    good = {"a": chain(3, 8, 2), "b": chain(3, 8, 2), "inputs": inputs(3), "epsilon": 1.0}
    with pytest.raises(InputError, match=message):
        difftest(**(good | changes))
