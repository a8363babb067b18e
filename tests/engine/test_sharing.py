"""What many samples share, and what a question does not pay for."""

import json

import numpy as np
import pytest

import reludiff
from reludiff import Network, around
from reludiff.cli import main
from reludiff.engine import problem, solve
from reludiff.lowering import claims
from reludiff.support.clock import OutOfTime
from reludiff.support.remembering import once, remembered, remembering


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


def pair():
    rng = np.random.default_rng(0)
    weights, biases = [rng.normal(size=(6, 4)), rng.normal(size=(3, 6))], [np.ones(6), np.zeros(3)]
    return Network.dense(weights, biases), Network.dense([w * 1.001 for w in weights], biases)


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("change", [{"radius": 0.1}, {"contrast": 0.1}, {"radius": [0, 0, 1, 0]}])
def test_samples_are_prepared_once_and_answered_as_if_alone(
    change, arithmetic, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    samples = np.random.default_rng(1).normal(size=(4, 4))
    ((name, value),) = change.items()
    np.save("x.npy", samples)
    np.save("r.npy", value)
    for path, network in zip(("a.onnx", "b.onnx"), pair(), strict=True):
        reludiff.save(network, path)
    a, b = reludiff.load("a.onnx"), reludiff.load("b.onnx")
    options = {"depth": 0, "threads": 1, "arithmetic": arithmetic}
    alone = [reludiff.bound(a, b, around(x, **change), **options).upper_bound for x in samples]

    lowered, matched = (
        counting(monkeypatch, claims, "lower"),
        counting(monkeypatch, problem, "match"),
    )
    flags = f"--{name} {'r.npy' if np.ndim(value) else value} --arithmetic {arithmetic}"
    main(f"bound a.onnx b.onnx --center x.npy {flags} -m 0 --threads 1 --json".split())
    assert [s["upper_bound"] for s in json.loads(capsys.readouterr().out)["samples"]] == alone
    assert [n.name for n, *_ in lowered if n.name != "the region"] == ["a.onnx", "b.onnx"]
    assert len(matched) == 1


def test_results_are_kept_by_their_arguments_and_only_within_the_block():
    copy, first, second = remembered(np.copy), np.zeros(1), np.zeros(1)
    with remembering():
        kept = copy(first)
        assert copy(first) is kept is not copy(second)
        assert [once(("key",), lambda k=k: k) for k in (1, 2)] == [1, 1]
        assert [copy(np.full(1, k))[0] for k in range(20)] == [*range(20)]
        assert copy(first) is not kept
    assert copy(first) is not copy(first)
    assert once(("key",), lambda: 3) == 3


def test_top1_is_settled_before_the_distance_and_does_not_need_it(monkeypatch):
    region = around([1, 0, 2, 0], brightness=0.01)
    whole = reludiff.verify(*pair(), region, top1=True)
    assert 0 < whole.lower_bound <= whole.upper_bound

    def too_slow(outputs):
        raise OutOfTime

    monkeypatch.setattr(solve, "distance_table", too_slow)
    result = reludiff.verify(*pair(), region, top1=True)
    assert (result.verdict, result.reason, result.upper_bound) == ("verified", None, None)
    assert 0 < result.lower_bound <= whole.upper_bound
    assert "too little time" in result.notes[-1]
    assert not whole.notes
