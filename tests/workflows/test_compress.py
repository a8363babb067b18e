import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from reludiff import verify
from reludiff.claim.region import Box
from reludiff.formats.networks import load, save
from reludiff.network import Header, Network
from reludiff.support.errors import InputError
from reludiff.transforms.truncate import truncate
from reludiff.workflows import compress as search
from tests.limits import HANG
from tests.oracles.generators import random_mlp
from tests.oracles.milp import largest_difference
from tests.shared_data import NNETS, shared
from tests.transforms.test_truncate import conv_model

BOX = Box([-1, -1], [1, 1])
NETWORK = random_mlp(np.random.default_rng(0), [2, 5, 5, 1])
CONTROLLER = NNETS / "controller.nnet"
CONTROLLER_BOX = NNETS / "controller_box.json"

compress = partial(search.compress, proof_timeout=HANG)


@pytest.fixture
def command(cli):
    return partial(cli, "compress", "--proof-timeout", HANG)


def with_formats(network, names):
    for layer, name in enumerate(names):
        network = truncate(network, name, [layer])
    return network


def test_the_copy_is_what_the_table_says_and_is_within_epsilon():
    found = compress(NETWORK, BOX, 0.05)
    names = [layer.format for layer in found.best.layers]
    assert found.network.digest() == with_formats(NETWORK, names).digest()
    assert (
        largest_difference(NETWORK, found.network, BOX)[0] <= found.best.result.upper_bound < 0.05
    )
    assert found.best.bits == min(a.bits for a in found.attempts if a.result.verdict == "verified")
    assert found.best.bits < 16 * sum(layer.parameters for layer in found.best.layers)
    assert found.stopped is None


def test_it_finds_the_smallest_mix_of_two_formats():
    formats = ["fp16", "e4m3"]
    sizes = [15, 30, 6]
    holding = [
        sum(size * (16 if name == "fp16" else 8) for size, name in zip(sizes, names, strict=True))
        for names in itertools.product(formats, repeat=3)
        if largest_difference(NETWORK, with_formats(NETWORK, names), BOX)[0] < 0.025
    ]
    assert 8 * sum(sizes) < min(holding) < 16 * sum(sizes)
    assert compress(NETWORK, BOX, 0.025, formats=formats).best.bits == min(holding)


def test_layers_that_are_not_chosen_or_would_overflow_stay():
    found = compress(NETWORK, BOX, 10, formats=["e4m3"], layers=[1])
    assert [layer.format for layer in found.best.layers] == ["fp32", "e4m3", "fp32"]
    huge = Network.dense([[[1e6, 1]], [[0.3]]], [[0], [0]])
    found = compress(huge, BOX, 1e5, formats=["fp16"])
    assert [layer.format for layer in found.best.layers] == ["fp32", "fp16"]


def test_onnx_keeps_its_graph():
    model = conv_model()
    found = compress(load(model), Box(np.zeros(9), np.full(9, 0.1)), 0.5, formats=["fp16", "e4m3"])
    assert found.network.model.graph.node == model.graph.node
    assert [layer.parameters for layer in found.best.layers] == [10, 24]


def test_an_undecided_mix_is_never_returned(monkeypatch):
    def undecided(*arguments, **options):
        return replace(verify(*arguments, **options), verdict="unknown", reason="timeout")

    monkeypatch.setattr("reludiff.workflows.compress.verify", undecided)
    found = compress(NETWORK, BOX, 10)
    assert found.attempts
    assert (found.network, found.best) == (None, None)


def test_ctrl_c_keeps_the_best_so_far():
    def interrupt(attempt):
        if attempt.result.verdict == "verified":
            raise KeyboardInterrupt

    found = compress(NETWORK, BOX, 0.05, on_attempt=interrupt)
    assert (found.stopped, found.best) == ("interrupted", found.attempts[-1])


def test_the_timeout_is_for_the_whole_search():
    found = compress(NETWORK, BOX, 0.05, timeout=1e-9)
    assert (found.stopped, found.network) == ("timeout", None)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"epsilon": 0}, "epsilon must be"),
        ({"region": Box([0], [1])}, "takes 2 inputs"),
        ({"formats": ["fp9"]}, "unknown number format"),
        ({"proof_timeout": 0}, "time limit"),
        ({"certificate": "proof"}, "takes no 'certificate'"),
    ],
)
def test_bad_input(changes, cause):
    with pytest.raises(InputError, match=cause):
        compress(NETWORK, **{"region": BOX, "epsilon": 0.1} | changes)


def test_the_command_writes_nothing_unless_it_is_proved(command, tmp_path):
    run = command("--box", CONTROLLER_BOX, CONTROLLER, tmp_path / "b.nnet", "--epsilon", 1e-9)
    assert run.code == 3
    assert "nothing was written" in run.stdout
    assert not list(tmp_path.iterdir())


def test_a_format_that_cannot_hold_the_copy_is_refused_first(command, tmp_path):
    save(load(conv_model()), tmp_path / "a.onnx")
    files = tmp_path / "a.onnx", tmp_path / "b.nnet"
    run = command("--box", tmp_path / "never read.json", *files, "--epsilon", 1)
    assert run.code == 2
    assert "cannot be written as .nnet" in run.stderr


def test_a_file_that_is_proved_in_raw_units_keeps_its_header(cli, command, tmp_path):
    header = Header(*np.array([[-9.0], [9.0], [1.0], [2.0]]), 3.0, 5.0)
    original, box = tmp_path / "a.nnet", tmp_path / "box.json"
    save(replace(Network.dense([[[1.5]]], [[0.25]]), header=header), original)
    box.write_text('{"lower": [2], "upper": [3]}')
    options = "--box", box, "--units", "raw"
    run = command(original, tmp_path / "b.onnx", "--epsilon", 0.1, *options)
    assert run.code == 2
    assert not (tmp_path / "b.onnx").exists()
    assert command(original, tmp_path / "b.nnet", "--epsilon", 0.1, *options).code == 0
    assert cli("verify", original, tmp_path / "b.nnet", 0.1, *options).code == 0


def test_the_command_prints_a_table(command, tmp_path):
    files = CONTROLLER, tmp_path / "b.onnx"
    run = command("--box", CONTROLLER_BOX, *files, "--epsilon", 0.05, "--formats", "fp16")
    assert run.code == 0
    assert "100% of fp16" in run.stdout
    assert ["1", "fp16", "1,056", "16,896"] in [line.split() for line in run.stdout.splitlines()]


def test_acas_xu_gets_smaller_than_fp16(cli, command, tmp_path):
    files = shared("paper/nnet/ACASXU_run2a_1_1_batch_2000.nnet"), tmp_path / "b.nnet"
    options = "--epsilon", 0.05, "--formats", "fp16,int12-channel", "--json"
    report = command("--prop", 3, *files, *options).json()
    assert report["bits"] < 16 * sum(layer["parameters"] for layer in report["layers"])
    assert cli("verify", "--prop", 3, *files, 0.05).code == 0
