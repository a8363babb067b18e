import re

import numpy as np
import pytest

from reludiff.cli import delta_network_test
from reludiff.formats.networks import load
from reludiff.paper import paper_property
from tests.shared_data import NNETS

MNIST, CONTROLLER = (
    [NNETS / f"{name}{end}.nnet" for end in ("", "_fp16")] for name in ("mnist", "controller")
)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        code = delta_network_test.main([str(argument) for argument in arguments])
        output, log = capsys.readouterr()
        assert output == ""
        return code, log

    return run


def arrays(log):
    return [np.array(text.split(), float) for text in re.findall(r"\[([^,\]]*)\]", log)]


def differences(files, number):
    a, b = map(load, files)
    x = paper_property(number, a).sample(200, np.random.default_rng(0))
    return a(x), b(x) - a(x)


def test_a_proof_prints_the_artifacts_lines_in_order(run):
    code, log = run(400, *MNIST, 1, "-p", 3, "-e", 0)
    assert code == 0
    pattern = r"Initial output delta:\n\[.* \]\n\[.* \]\n\nNo adv!\ntime: [\d.]+ \n+numSplits: 0\n"
    assert re.fullmatch(pattern, log)
    lower, upper = arrays(log)
    _, delta = differences(MNIST, 400)
    assert ((lower <= delta) & (delta <= upper)).all()


def test_a_counterexample_replays(run):
    code, log = run(400, *MNIST, 1e-5, "-p", 3)
    assert code == 1
    assert re.search(r"adv found:\nadv is: \[.*\]\n.*\ntime: ", log)
    a, b = map(load, MNIST)
    x, region = arrays(log)[2], paper_property(400, a)
    assert ((region.lower <= x) & (x <= region.upper)).all()
    assert abs(b(x) - a(x))[region.outputs[0]] >= 1e-5


def test_depth_zero_prints_the_checked_outputs_intervals(run):
    _, log = run(400, *MNIST, 1, "-p", 3, "-m", 0)
    intervals = re.findall(r"Output (?:delta )?interval: \[(.*), (.*)\]", log)
    for (least, most), values in zip(intervals, differences(MNIST, 400), strict=True):
        assert float(least) <= values[:, 7].min() <= values[:, 7].max() <= float(most)


def test_an_undecided_run_prints_each_depth_and_no_time(run):
    code, log = run(7, *CONTROLLER, 0.005, "-m", 2)
    assert code == 3
    assert re.findall(r"depth: (\d)", log) == ["0", "1", "2"]
    assert "numSplits: 3" in log
    assert "time:" not in log
    assert "No adv!" not in log


def test_ctrl_c_prints_the_splits_and_no_time(run, monkeypatch):
    def interrupted(path):
        raise KeyboardInterrupt

    monkeypatch.setattr(delta_network_test, "load", interrupted)
    assert run(400, *MNIST, 1) == (130, "numSplits: 0\n")


@pytest.mark.parametrize(
    ("arguments", "cause"), [((17, *MNIST, 1), "no property 17"), ((400, *MNIST, 0), "epsilon")]
)
def test_bad_input(run, arguments, cause):
    code, log = run(*arguments)
    assert code == 2
    assert cause in log


def test_an_acas_xu_witness_is_in_raw_units(run):
    code, log = run(1, *CONTROLLER, 1e-9)
    region = paper_property(1, load(CONTROLLER[0]), units="raw")
    x = arrays(log)[2]
    assert code == 1
    assert ((region.lower - 1e-9 <= x) & (x <= region.upper + 1e-9)).all()
