"""One network against its spec, untied inputs, and inputs and outputs by name."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import reludiff
from reludiff import Box, Halfspace, InputError, NotProved, Untied
from reludiff.cli import solver
from reludiff.network import Header
from tests.report.browser import Page
from tests.toy_files import relu, write_pair_spec

pytestmark = pytest.mark.usefixtures("toys")


def spec(limit):
    """Write the spec that an output of `limit` or more on [-1, 1] violates."""
    Path("one.vnnlib").write_text(
        "(declare-const X_0 Real)(declare-const Y_0 Real)"
        f"(assert (>= X_0 -1))(assert (<= X_0 1))(assert (>= Y_0 {limit}))"
    )
    return "one.vnnlib"


@pytest.mark.parametrize(("limit", "code"), [(1.5, 0), (0.5, 1)])
def test_one_network_leads_with_its_margin_and_has_no_b(cli, limit, code):
    run = cli("verify", "--vnnlib", spec(limit), "a.nnet", "--report", "page.html")
    page = Page(Path("page.html").read_text())
    assert run.code == code
    assert "margin of" in run.stdout.splitlines()[0] == page.headings[0]
    assert not re.search(r"\bB\b|ifference|both", run.stdout + page.text.split("}")[-1])
    answer = cli("verify", "--vnnlib", spec(limit), "a.nnet", "--json").json()
    assert list(answer)[:4] == ["schema", "verdict", "margin", "proved_margin"]
    assert (answer["margin"] > 0) == (code == 0)
    assert (answer["upper_bound"], answer["lower_bound"]) == (None, None)
    assert "output_b" not in (answer["counterexample"] or {})


def test_python_takes_the_spec_as_a_path_or_as_read():
    read = reludiff.read_vnnlib(spec(1.5))
    for result in reludiff.verify("a.nnet", vnnlib=spec(1.5)), reludiff.verify("a.nnet", read):
        assert result.alone
        assert 0 < result.proved_margin <= 0.5 <= result.margin
    with pytest.raises(NotProved, match="least margin found"):
        reludiff.assert_equivalent("steep.nnet", read)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--vnnlib one.vnnlib a.nnet b.nnet", "--vnnlib SPEC NET"),
        ("--vnnlib one.vnnlib a.nnet 0.5", "B is missing"),
        ("--vnnlib one.vnnlib a.nnet --epsilon 0.5", "B is missing"),
        ("--vnnlib one.vnnlib a.nnet --top1", "B is missing"),
        ("--vnnlib pair.vnnlib a.nnet", "two networks"),
        ("--box box.json a.nnet", "B is missing"),
    ],
)
def test_a_forgotten_b_or_epsilon_is_no_other_claim(cli, toys, line, cause):
    spec(9)
    write_pair_spec(toys / "pair.vnnlib", 9)
    run = cli("verify", *line.split())
    assert (run.code, run.stdout) == (2, "")
    assert cause in run.stderr


@pytest.mark.parametrize("asked", [{"epsilon": 1}, {"top1": True}, {"rtol": 1}])
def test_nor_is_it_in_python(asked):
    with pytest.raises(InputError, match="two networks"):
        reludiff.verify("a.nnet", vnnlib=spec(9), **asked)


def test_untied_inputs_are_both_shown():
    region = Untied([Box([0, 0], [1, 1])], [1]).where([Halfspace(((0, 1), (1, -1)), 0)])
    result = reludiff.verify(relu(), relu(), region, 0.5)
    assert re.search(r"A takes: .*\n +B takes: ", str(result))
    reludiff.write_report("page.html", result, relu(), relu(), region)
    text = Page(Path("page.html").read_text()).text
    assert "B takes" in text
    assert "left blank" in text


@pytest.fixture
def named():
    """Two models of `age` and `pos`, whose `risk` differs by 1 and whose `move` by 0.25."""
    for name, (risk, move) in {"a": (0, 0), "b": (1, 0.25)}.items():
        text = f"""<ir_version: 8, opset_import: ["": 17]>
            g (float[1, 1] age, float[1, 2] pos) => (float[1, 1] risk, float[1, 2] move)
            <float r = {{{risk}}}, float m = {{{move}}}>
            {{ risk = Add(age, r)  move = Add(pos, m) }}"""
        onnx.save(onnx.parser.parse_model(text), f"{name}.onnx")
    Path("box.json").write_text('{"lower": [41, 1, 2], "upper": [41, 1, 2]}')
    return "--box", "box.json", "a.onnx", "b.onnx"


def test_a_counterexample_is_shown_by_name(cli, named):
    text = cli("verify", *named, 0.5).stdout
    assert re.search(r"Input: +age = 41\n +pos = \[1, 2\]\n +A gives: +risk = 41\n", text)
    found = cli("verify", *named, 0.5, "--json").json()["counterexample"]
    assert found["named"] == {"age": 41, "pos": [1, 2]}
    assert found["named_output_b"] == {"risk": 42, "move": [1.25, 2.25]}
    assert re.search(r"^move\[1\] +0\.2", cli("bound", *named).stdout, re.MULTILINE)


@pytest.mark.parametrize(("epsilon", "code"), [("1.5,0.5", 0), ("0.5,1.5", 1), ("0,5", 2)])
def test_epsilon_may_be_a_list(cli, named, epsilon, code):
    assert cli("verify", *named, epsilon).code == code


def test_a_network_compared_with_itself_is_no_proof_of_its_spec(cli):
    broken = "--vnnlib", spec(0.5)
    assert cli("verify", *broken, "a.nnet", "a.nnet", 1, "--certificate", "proof").code == 0
    assert cli("check", "proof", "a.nnet", "a.nnet", *broken).code == 0
    run = cli("check", "proof", "a.nnet", *broken)
    assert (run.code, "with itself" in run.stdout) == (1, True)


def test_a_spec_in_raw_units_is_not_proved_in_network_units_unasked(cli):
    """The header makes the output x + 1000 for x in [0, 1000], and without it that is x."""
    limits = np.array([[0.0], [1000.0], [0.0], [1000.0]])
    reludiff.save(replace(relu(), header=Header(*limits, 1000.0, 1000.0)), "raw.nnet")

    def asked(upper, *units):
        text = Path(spec(1000)).read_text().replace("-1)", "0)").replace("X_0 1)", f"X_0 {upper})")
        Path("one.vnnlib").write_text(text)
        return cli("verify", "--vnnlib", "one.vnnlib", "raw.nnet", *units)

    assert asked(1).code == 0
    assert [asked(500, "--units", units).code for units in ("raw", "network")] == [1, 0]
    run = asked(500)
    assert (run.code, "seems to be in raw units" in run.stderr) == (2, True)
    assert solver.main(["verify", "one.vnnlib", "--network", "n=raw.nnet"]) == 2
