"""What difftest says of a claim: on the samples, on a region, and of inputs that it never ran."""

import numpy as np
import onnx
import pytest
from scipy.stats import binomtest

from benchmarks.planted import parsed
from reludiff import Box, InputError, Network, difftest, load, truncate
from reludiff.testing.metrics import share_bound
from reludiff.testing.tables import statistics
from tests.testing.faulty import WRONG


def line(*weights, bias=0.0):
    return Network.dense([np.reshape(weights, (-1, 1))], [np.full(len(weights), bias)])


@pytest.mark.parametrize(("broken", "count"), [(0, 1), (0, 300), (3, 50), (49, 50), (50, 50)])
def test_the_bound_is_clopper_and_pearson_s(broken, count):
    exact = binomtest(broken, count, alternative="less").proportion_ci(0.95).high
    assert share_bound(broken, count) == pytest.approx(exact)


def test_an_input_that_breaks_the_claim_counts_as_often_as_it_comes():
    x = np.concatenate([np.full(900, 9.0), np.linspace(0, 0.5, 100)])[:, None]
    found = difftest(line(1), line(2), x, epsilon=1, verify="never")
    assert found.share.upper_bound == pytest.approx(share_bound(900, 1000))


def test_the_bound_counts_an_input_once_and_is_marked_as_no_proof():
    found = difftest(line(1), line(1), [[1], [2]] * 500, epsilon=1)
    assert (found.share.inputs, found.share.upper_bound) == (2, pytest.approx(1 - 0.05**0.5))
    assert statistics(found)[0].startswith("No proof")
    assert (found.verdict, found.to_json()["proved"]) == ("same", False)
    proved = difftest(line(1), line(1), [[1]], epsilon=1, radius=1, verify="always")
    assert (proved.proved, statistics(proved)) == (True, [])


@pytest.mark.parametrize(
    ("b", "options", "verdict"),
    [
        ((1, 2, 3.0001), {}, "same"),
        ((1, 3.1, 3), {}, "different"),
        ((1, 3, 3), {}, "different"),
        ((1, 3.1, 3), {"argmin": True, "verify": "always", "radius": 0.5}, "same"),
        ((1, 3.1, 3), {"outputs": [0, 1], "verify": "always", "radius": 0.5}, "same"),
        ((1, 2, 3), {"radius": 2}, "different"),
    ],
)
def test_top_1(b, options, verdict):
    a, b = line(1, 2, 3), line(*b)
    options = {"verify": "always", "radius": 0.5} | options if verdict == "same" else options
    assert difftest(a, b, [[1]], top1=True, threads=1, **options).verdict == verdict


@pytest.mark.parametrize("verify", ["never", "flagged"])
@pytest.mark.parametrize(
    "where",
    [
        {"brightness": 9},
        {"radius": 9, "step": 3},
        {"directions": [9, 9]},
        {"region": Box([9, 9], [10, 10])},
    ],
)
def test_a_region_is_tested_although_no_layer_is_flagged(where, verify):
    a = Network.dense([np.random.default_rng(0).normal(size=(9, 2))], [np.zeros(9)])
    b, x = truncate(a, "int8"), [[0.01, 0.02]]
    assert difftest(a, b, x, epsilon=0.01, verify=verify).verdict == "same"
    found = difftest(a, b, x, epsilon=0.01, verify=verify, **where)
    assert (found.verdict, found.blamed, found.share.broken) == ("different", [], 0)
    assert np.abs(a(found.drawn.worst_input) - b(found.drawn.worst_input)).max() > 0.01


def test_the_attack_finds_a_corner_that_the_draws_miss():
    a = Network.dense([np.random.default_rng(0).normal(size=(1, 200))], [[0]])
    b, x = truncate(a, "int8"), np.zeros((1, 200))
    worst = np.abs(a(np.eye(200)) - b(np.eye(200))).sum()
    found = difftest(a, b, x, epsilon=0.9 * worst, radius=1, threads=1)
    assert (found.verdict, found.broken, found.blamed) == ("different", False, [])
    found = difftest(a, b, x, epsilon=1.1 * worst, radius=1, threads=1)
    assert (found.verdict, found.proved, "--verify always" in found.notes[0]) == (
        "same",
        False,
        True,
    )


def test_runtimes_are_tested_on_the_region_too(runtime):
    model = parsed("g (float[1, 2] x) => (float[1, 2] y) { y = LeakyRelu(x) }")
    ask = {"runtimes": [runtime("builtin"), runtime(WRONG)], "samples": 8}
    assert difftest(model, None, [[1, 1]], **ask).verdict == "same"
    assert difftest(model, None, [[1, 1]], brightness=9, **ask).verdict == "different"


POOLED = """g (float[1, 2, 4, 4] x) => (float[1, 3] y) <float[4] by = {{1, 1, 2, 2}}> {{
    a = Conv(x, u)  r = Relu(a)  p = {}  b = Conv(p, v)  q = Relu(b)  m = GlobalAveragePool(q)
    f = Flatten(m)  y = MatMul(f, w) }}"""
AVERAGE = "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = {}>(r)"


@pytest.mark.parametrize(
    "steps",
    [
        (AVERAGE.format(0), AVERAGE.format(1)),
        ("MaxPool<kernel_shape = [2, 2]>(r)", "AveragePool<kernel_shape = [2, 2]>(r)"),
        ('Resize<mode = "linear">(r, , by)', 'Resize<mode = "nearest">(r, , by)'),
    ],
)
def test_a_pool_or_resize_at_fault_is_named_and_not_the_next_conv(steps):
    shapes = {"u": (4, 2, 1, 1), "v": (4, 4, 2, 2), "w": (4, 3)}
    a, b = (load(parsed(POOLED.format(step), **shapes)) for step in steps)
    x, ask = np.random.default_rng(0).uniform(-1, 1, (8, 32)), {"epsilon": 99, "verify": "never"}
    name = steps[1].partition("<")[0] + " 'p'"
    for copy in b, truncate(b, "int8"):
        found = difftest(a, copy, x, **ask)
        assert [row.name for row in found.layers if row.flagged] == [name]
        assert f"{name} stands out" in found.summary
    changed = parsed(
        POOLED.format(steps[0]).replace("b = Conv(p, v)", "c = Conv(p, v) b = Neg(c)"), **shapes
    )
    assert "layer 1 stands out" in difftest(a, changed, x, **ask).summary


def encoder(inputs="int64[batch, length] ids, int64[batch, length] mask"):
    text = f"""g ({inputs}) => (float[batch, length, 4] y) <int64[1] last = {{2}}> {{
        e = Gather(table, ids)  h = MatMul(e, w)  c = Cast<to = 1>(mask)  m = Unsqueeze(c, last)
        y = Mul(h, m) }}"""
    return parsed(text, table=(50, 4), w=(4, 4))


TOKENS = {"mask": [[1, 1, 0], [1, 1, 1]], "other": [[7], [7]], "ids": [[5, 9, 0], [49, 3, 4]]}


def test_a_tokeniser_s_arrays_meet_the_inputs_by_name(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = encoder(), truncate(encoder("int64[batch, length] mask, int64[batch, length] ids"))
    onnx.save(a, "a.onnx")
    onnx.save(b, "b.onnx")
    np.savez("x.npz", **TOKENS)
    run = cli("difftest", "a.onnx", "b.onnx", "--inputs", "x.npz", "--epsilon", 0.01, "--json")
    table, w = (onnx.numpy_helper.to_array(tensor) for tensor in a.graph.initializer[1:])
    rounded = [values.astype(np.float16).astype(np.float32) for values in (table, w)]
    gaps = (rounded[0] @ rounded[1] - table @ w)[TOKENS["ids"]] * np.expand_dims(TOKENS["mask"], 2)
    assert (run.code, run.json()["samples"]) == (0, 2)
    assert run.json()["largest_difference"] == pytest.approx(np.abs(gaps).max(), rel=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": None}, "no array 'mask'"),
        ({"mask": [[1, 1, 1]]}, "ids has 2, mask has 1"),
        ({"ids": [[1], [1, 2]]}, "padded to one length"),
        ({"ids": [[0.5] * 3] * 2}, "cannot hold the samples"),
        ({"ids": np.ones((2, 2, 3, 4))}, r"has the shape \[2, 3, 4\]"),
    ],
)
def test_bad_named_inputs(changes, message, runtime):
    arrays = {name: array for name, array in (TOKENS | changes).items() if array is not None}
    with pytest.raises(InputError, match=message):
        difftest(encoder(), encoder(), arrays, epsilon=1, runtimes=[runtime("reference")])


def test_a_runtime_s_own_error_is_in_the_summary(runtime):
    arrays = TOKENS | {"ids": [[5, 9, 0], [77, 3, 4]]}
    found = difftest(encoder(), encoder(), arrays, epsilon=1, runtimes=[runtime("onnxruntime")])
    assert (found.verdict, found.findings[0].sample) == ("undecided", 1)
    assert all(words in found.summary for words in ("Gather", "out of data bounds", "77"))
