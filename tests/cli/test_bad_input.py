"""Bad input to `verify` exits with 2 and names the cause, and nothing looks like a verdict."""

import pytest

from tests.toy_files import write_network

pytestmark = pytest.mark.usefixtures("toys")

NNET = "2,1,1,1,\n1,1,1,\n0,\n-1,\n1,\n0,0,\n1,1,\n1.0,\n0.0,\n{weight},\n0.0,\n"


def refusal(run):
    assert (run.code, run.stdout) == (2, "")
    assert "Traceback" not in run.stderr
    return run.stderr


def test_the_network_that_the_cases_below_damage_is_sound(cli, toys):
    (toys / "c.nnet").write_text(NNET.format(weight=1))
    assert cli("verify", "--box", "box.json", "c.nnet", "c.nnet", 1).code == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "line 1: the file ends"),
        (NNET.format(weight=1)[:-5], "ends"),
        (NNET.format(weight="1.0.0"), "line 10"),
        (NNET.format(weight="nan"), "line 10"),
        (NNET.format(weight="-inf"), "line 10"),
        (NNET.format(weight="1e39"), "line 10"),
        (NNET.format(weight=1).replace("2,1,1,1,\n1,1,", "2,1,1,90000,\n1,90000,"), "90000 rows"),
    ],
    ids=["empty", "cut", "malformed", "nan", "infinite", "beyond float32", "promises more"],
)
def test_a_damaged_network(cli, toys, content, cause):
    (toys / "c.nnet").write_text(content)
    message = refusal(cli("verify", "--box", "box.json", "a.nnet", "c.nnet", 1))
    assert "c.nnet" in message
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"lower": [1], "upper": [-1]}', "empty"),
        ('{"lower": [-Infinity], "upper": [1]}', "not a finite number"),
        ('{"lower": [0, 0], "upper": [1, 1]}', "has 2 inputs, but a.nnet has 1"),
        ('{"lower": [0], "upper": [1', "line 1"),
    ],
)
def test_a_bad_box(cli, toys, content, cause):
    (toys / "box.json").write_text(content)
    message = refusal(cli("verify", "--box", "box.json", "a.nnet", "b.nnet", 1))
    assert "box.json" in message
    assert cause in message


@pytest.mark.parametrize(("shape", "what"), [((1, 2), "inputs"), ((2, 1), "outputs")])
def test_networks_of_different_sizes(cli, toys, shape, what):
    outputs, inputs = shape
    write_network(toys / "c.nnet", [[[1.0] * inputs], [[1.0]] * outputs], [[0.0], [0.0] * outputs])
    message = refusal(cli("verify", "--box", "box.json", "a.nnet", "c.nnet", 1))
    assert "c.nnet" in message
    assert what in message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--box box.json a.nnet missing.nnet 1", "missing.nnet: cannot read it"),
        ("--box missing.json a.nnet b.nnet 1", "missing.json: cannot read it"),
        ("--box box.json a.nnet . 1", "cannot read it"),
        ("a.nnet b.nnet 1", "give one region"),
        ("--prop 1 a.nnet b.nnet 1", "5 inputs"),
        ("--prop 77 a.nnet b.nnet 1", "77"),
    ],
)
def test_a_missing_file_or_a_region_that_does_not_fit(cli, arguments, cause):
    assert cause in refusal(cli("verify", *arguments.split()))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *((epsilon, "positive") for epsilon in ("0", "-0.5", "-1e-3", "nan", "inf")),
        ("small", "EPSILON"),
        ("", "give EPSILON or --top1"),
        ("1 --top1", "only one of epsilon, top1"),
        ("1 --epsilon 2", "not both"),
        ("--epsilon 1 --top1", "only one of epsilon, top1"),
        ("0,5", "write a decimal point"),
        ("1/255", "write it as a decimal"),
        ("1 --confidence 0.9", "go with top1 only"),
        ("--top1 --confidence 90", "between 0 and 1"),
        ("1 --outputs 1", "output 1"),
        ("1 --outputs=", "--outputs"),
        ("1 --outputs 3-1", "--outputs"),
        ("1 --layer 2", "no layer 2"),
        ("1 --threads 0", "--threads"),
        ("1 --timeout -1", "positive number of seconds"),
        ("1 --timeout nan", "positive number of seconds"),
        ("1 -m -1", "from 0 up"),
        ("1 --time 5", "unrecognized"),
        ("1 --report page.pdf", ".html"),
        ("1 --report missing/page.html", "folder is missing"),
        ("1 --certificate b.nnet", "would overwrite an input"),
        ("1 --certificate x --checkpoint ./x", "would overwrite the file of --certificate"),
    ],
)
def test_a_bad_question_or_option(cli, arguments, cause):
    run = cli("verify", "--box", "box.json", "a.nnet", "b.nnet", *arguments.split())
    assert cause in refusal(run)
