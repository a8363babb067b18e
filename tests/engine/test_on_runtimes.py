"""No pass for a model that a runtime is known, or seen, to compute otherwise."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

import reludiff
from reludiff import Box, InputError, Network
from reludiff.cli import main
from reludiff.network import Header
from reludiff.runtimes import Runtime, open_runtime
from reludiff.support.clock import OutOfTime, time_limit
from tests.oracles import rewritten
from tests.oracles.rewritten import f32, graph, session

FLOAT32 = {"arithmetic": "float32", "threads": 1}
CASES = [rewritten.int32_wraps, rewritten.pool_ceil, rewritten.int16_activations]
UNIT = Box([0.0, 0.0], [1.0, 1.0])


def loaded(case):
    a, b, (lower, upper), epsilon = case()
    a, b = reludiff.load(a), reludiff.load(b)
    return a, b, Box(np.full(a.input_size, lower), np.full(a.input_size, upper)), epsilon


@pytest.fixture
def in_process(monkeypatch):
    """Make every runtime onnxruntime in this process. `change(outputs, x)` alters B's answers."""

    def use(change=lambda y, x: y):
        class Local(Runtime):
            name, calls = "local", 0

            def run(self, model, feeds):
                ((name, x),) = feeds.items()
                self.calls += 1
                y = session(model, name=name)(x).astype(np.float64)
                return [y if self.calls % 2 else change(y, x.reshape(len(x), -1))]

        monkeypatch.setattr("reludiff.runtimes.open_runtime", lambda *_: Local())
        return {"runtime": "local", "threads": 1}

    return use


def pair():
    """B - A is 0.01 * x0 on the first output, and 0 on the second."""
    weights = f32([[1, 0], [0, 1]])
    return [
        reludiff.load(
            graph((1, 2), "h = MatMul(x, w) r = Relu(h) c = Gemm(r, v, b) y = Softmax(c)", **given)
        )
        for w in (weights, weights * f32([1.01, 1]))
        for given in [{"w": w, "v": weights, "b": f32([3, 0])}]
    ]


@pytest.mark.parametrize("case", CASES)
def test_a_known_rewrite_allows_no_proof_but_as_written(case, in_process):
    a, b, box, epsilon = loaded(case)
    promised = reludiff.verify(a, b, box, epsilon, as_written=True, **FLOAT32)
    assert promised.verdict == reludiff.verify(a, b, box, epsilon).verdict == "verified"
    for result in (
        reludiff.verify(a, b, box, epsilon, **FLOAT32),
        reludiff.bound(a, b, box, depth=0, **FLOAT32),
    ):
        assert (result.verdict, result.reason) == ("unknown", "runtime")
        assert b.hazards[0].node in result.notes[0]
        assert b.hazards[0].remedy in result.notes[0]
        stored = result.to_json()
        assert stored["upper_bound"] is stored["per_output"][0]["most"] is None

    seen = reludiff.verify(a, b, box, epsilon, as_written=True, **FLOAT32 | in_process())
    x = seen.counterexample.input.reshape(1, *a.input_shape).astype(f32)
    assert (seen.verdict, seen.upper_bound) == ("falsified", None)
    assert seen.counterexample.output_b.tolist() == session(b.model)(x)[0].tolist()
    assert seen.lower_bound == seen.runtime.largest_difference >= epsilon


def test_a_counterexample_stays_one():
    a, b, box, _ = loaded(rewritten.pool_ceil)
    assert reludiff.verify(a, b, box, 1e-4, **FLOAT32).verdict == "falsified"


def test_the_command_exits_3_and_a_certificate_needs_the_promise(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    a, b, box, epsilon = loaded(rewritten.int16_activations)
    onnx.save(a.model, "a.onnx")
    onnx.save(b.model, "b.onnx")
    ends = {"lower": box.lower.tolist(), "upper": box.upper.tolist()}
    (tmp_path / "box.json").write_text(json.dumps(ends))
    command = f"verify --box box.json a.onnx b.onnx {epsilon} --arithmetic float32".split()

    assert main([*command, "--certificate", "proof"]) == 3
    assert "MatMulNBits" in capsys.readouterr().out
    assert not (tmp_path / "proof").exists()
    assert main([*command, "--certificate", "proof", "--as-written"]) == 0
    assert reludiff.check("proof", a, b).claim.as_written

    harmless = Network(b.input_size, b.stages)
    reludiff.verify(a, harmless, box, epsilon, certificate="unpromised", **FLOAT32)
    with pytest.raises(reludiff.CertificateError, match="MatMulNBits"):
        reludiff.check("unpromised", a, b)

    capsys.readouterr()
    assert main([*command, "--as-written", "--runtime", "onnxruntime", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["runtime"]["largest_difference"] > epsilon


def test_difftest_does_not_pass_a_known_rewrite_that_it_has_not_run():
    a, b, box, epsilon = loaded(rewritten.int32_wraps)
    ask = {"region": box, "epsilon": epsilon, **FLOAT32}
    found = reludiff.difftest(a, b, **ask)
    assert (found.verdict, "onnxruntime rewrites Gemm" in found.summary) == ("undecided", True)
    assert reludiff.difftest(a, b, as_written=True, **ask).verdict == "same"


def test_difftest_proves_nothing_about_a_known_rewrite():
    a, b, box, epsilon = loaded(rewritten.int16_activations)
    ask = {"region": box, "epsilon": epsilon, "verify": "always", **FLOAT32}
    found = reludiff.difftest(a, b, **ask)
    assert (found.verdict, found.verification.reason) == ("undecided", "runtime")
    assert reludiff.difftest(a, b, as_written=True, **ask).verdict == "same"


@pytest.mark.parametrize(
    ("options", "largest"),
    [
        ({}, 0.00045),
        ({"logits": True}, 0.01),
        ({"layer": 0}, 0.01),
        ({"logits": True, "outputs": [1]}, 0),
    ],
)
def test_the_runtime_runs_what_the_claim_compares(options, largest, in_process):
    result = reludiff.bound(*pair(), UNIT, **FLOAT32 | options | in_process(), depth=4)
    assert result.verdict == "bounded"
    assert result.runtime.largest_difference == pytest.approx(largest, rel=0.02)
    assert result.runtime.largest_difference >= result.lower_bound - 1e-6


def test_a_network_with_no_graph_runs_in_raw_units(in_process):
    header = Header(*np.array([[0.0], [9.0], [1.0], [2.0]]), 5.0, 100.0)
    a, b = (replace(Network.dense([[[w]]], [[0.0]]), header=header) for w in (1.0, 1.25))
    box = Box([1.0], [5.0])
    result = reludiff.bound(a, b, box, units="raw", depth=2, **FLOAT32 | in_process())
    assert result.verdict == "bounded"
    assert result.runtime.largest_difference == 50


def test_a_run_that_changes_the_class_falsifies_top1_with_no_certificate(in_process, tmp_path):
    ask = FLOAT32 | {"logits": True}
    assert reludiff.verify(*pair(), UNIT, top1=True, **ask | in_process()).verdict == "verified"
    swapped = ask | in_process(lambda y, x: y[:, ::-1])
    result = reludiff.verify(*pair(), UNIT, top1=True, certificate=tmp_path / "c", **swapped)
    assert result.verdict == "falsified"
    assert result.counterexample.output_b.argmax() == 1
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize("error", [0.1, np.nan])
def test_a_run_that_breaks_only_the_bound_at_the_worst_input_is_no_pass(error, in_process):
    wrong = in_process(lambda y, x: np.where(x[:, :1] == 1, y + error, y))
    result = reludiff.verify(*pair(), UNIT, 0.5, logits=True, **FLOAT32 | wrong)
    assert (result.verdict, result.reason, result.upper_bound) == ("unknown", "runtime", None)


def test_a_check_that_runs_out_of_time_is_no_pass(in_process):
    def late(y, x):
        if (x[:, 0] == 1).any():
            raise OutOfTime
        return y

    result = reludiff.verify(*pair(), UNIT, 0.5, logits=True, **in_process(late))
    assert (result.verdict, result.reason) == ("unknown", "timeout")


def test_a_runtimes_process_is_left_at_the_time_limit():
    with open_runtime("reference") as runtime, time_limit(0), pytest.raises(OutOfTime):
        runtime.outputs(pair()[0].model, [[0, 0]])


@pytest.mark.parametrize("name", ["onnxruntim", "absent.py:load"])
def test_a_bad_name_is_refused_before_the_search(name, monkeypatch):
    monkeypatch.delattr("reludiff.engine.solve.make_problem")
    with pytest.raises(InputError, match=name):
        reludiff.verify(*pair(), UNIT, 0.5, runtime=name)


def test_a_bound_on_the_reals_that_rounding_breaks_is_no_pass(in_process):
    a = Network.dense([[[1.0]], [[1.0]]], [[0.0], [0.0]])
    b = Network.dense([[[1.0]], [[1.0]]], [[2.0**30], [-(2.0**30)]])
    result = reludiff.bound(a, b, Box([0.0], [1.0]), depth=0, **in_process())
    assert (result.verdict, result.reason) == ("unknown", "runtime")
    assert "--arithmetic float32" in result.notes[0]


def test_compress_proves_nothing_about_a_known_rewrite():
    _, b, box, _ = loaded(rewritten.pool_ceil)
    assert reludiff.compress(b, box, 0.5, formats=["fp16"], **FLOAT32).best is None
    assert reludiff.compress(b, box, 0.5, formats=["fp16"], as_written=True, **FLOAT32).best
