import pickle
from dataclasses import replace

import numpy as np
import pytest

from reludiff.cli import Parser
from reludiff.cli.flags import add_region_arguments, region_from, source_from
from reludiff.network import Network
from reludiff.paper.numbering import STANDARD_HEADER
from reludiff.support.errors import InputError

NETWORK = Network.dense([np.eye(2)], [np.zeros(2)])
PAIR = """
(declare-network f (declare-input X real [2]) (declare-output Y real [2]))
(declare-network g (declare-input U real [2]) (declare-output V real [2]))
(assert (and (<= 0 X[0] 1) (<= 2 X[1] 3) (== X[0] U[0]) (== X[1] U[1]) (> Y[0] V[0])))
"""


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "box.json").write_text('{"lower": [0, 2], "upper": [1, 3]}')
    (tmp_path / "pair.vnnlib").write_text(PAIR)
    (tmp_path / "x.csv").write_text("label,a,b\n1,0.5,2.5\n0,0,1\n")
    np.save(tmp_path / "x.npy", [0.5, 2.5])


def parse(line):
    parser = Parser()
    add_region_arguments(parser)
    parser.add_argument("--units")
    return parser.read(line.split())


@pytest.mark.parametrize(
    "line", ["--box box.json", "--vnnlib pair.vnnlib", "--center x.npy --radius 0.5"]
)
def test_each_form_gives_the_box(line):
    (request,) = source_from(parse(line)).read(NETWORK)
    assert (request.region.lower.tolist(), request.region.upper.tolist()) == ([0, 2], [1, 3])
    assert line.split()[1] in request.region.description
    assert (request.question is not None) == ("vnnlib" in line)


def test_each_sample_has_a_request_and_together_they_are_a_union():
    args = parse("--center x.csv --radius 0.5 --clip -0.25 2.75")
    first, second = source_from(args).read(NETWORK)
    assert first.region.upper.tolist() == [1, 2.75]
    assert second.region.lower.tolist() == [-0.25, 0.5]
    assert second.region.description == "within 0.5 of sample 1 of x.csv, clipped to [-0.25, 2.75]"
    assert len(region_from(args, NETWORK).boxes) == 2
    assert pickle.loads(pickle.dumps(source_from(args))) == source_from(args)


def test_a_property_comes_in_the_units_asked_for():
    plain = Network.dense([np.eye(5)], [np.zeros(5)])
    narrow = replace(plain, header=STANDARD_HEADER._replace(maxima=np.full(5, 60000.0)))
    assert region_from(parse("--prop 1"), plain).lower[0] == pytest.approx(0.6)
    assert region_from(parse("--prop 1 --units raw"), plain).upper[0] == 60760
    assert region_from(parse("--prop 1 --units raw"), plain, other=narrow).upper[0] == 60000


@pytest.mark.parametrize(
    ("line", "sizes", "message"),
    [
        ("", (2, 2), "give one region"),
        ("--box box.json --prop 0", (2, 2), "give one region"),
        ("--box box.json --radius 0", (2, 2), "--radius applies only with --center"),
        ("--box box.json -t", (2, 2), "--three-pixels applies only with --prop"),
        ("--box x.npy", (2, 2), "for samples, give --center"),
        ("--center x.npy", (2, 2), "--center needs --radius"),
        ("--center x.csv --radius 0.1 --clip 0.5 9", (2, 2), "sample 1 of x.csv: input 0 is 0"),
        ("--box box.json", (2, 3), "box.json has 2 inputs, but network has 3"),
        ("--vnnlib pair.vnnlib", (2, 3), "pair.vnnlib has 2 inputs, but network has 3"),
        ("--vnnlib pair.vnnlib", (1, 2), "pair.vnnlib has 2 outputs, but network has 1"),
    ],
)
def test_faults(line, sizes, message):
    with pytest.raises(InputError, match=message):
        source_from(parse(line)).read(Network.dense([np.ones(sizes)], [np.zeros(sizes[0])]))


@pytest.mark.parametrize("flag", ["box", "vnnlib", "range-of", "center", "directions", "prop"])
def test_a_second_region_does_not_replace_the_first(flag, capsys):
    assert str(getattr(parse(f"--{flag} 1 --{flag} 1"), flag.replace("-", "_"))) == "1"
    with pytest.raises(SystemExit, match="2"):
        parse(f"--{flag} 1 --{flag} 2")
    assert "it takes one value, not 1 and 2" in capsys.readouterr().err
