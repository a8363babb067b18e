import gzip
import re
from dataclasses import replace

import numpy as np
import pytest

from reludiff.claim.units import headers_differ
from reludiff.formats.networks import load, save
from reludiff.network import Network, Relu, Tanh, Term
from reludiff.support.errors import InputError
from tests.formats.mutations import mutants
from tests.shared_data import shared

TEXT = """\
// A comment, with commas
2,2,1,2,
2,2,1,
0,
-1.5,0.0,
1.5,2000.5,
0.5,1.0,2.5,
2.0,4.0,8.0,
0.25,-1.125,
1500.5,2.5e-01,
0.5,
-0.75,
1.0,-2.5,
0.125,
"""
NETWORK = Network.dense([[[0.25, -1.125], [1500.5, 0.25]], [[1, -2.5]]], [[0.5, -0.75], [0.125]])
INF = float("inf")


def with_line(number, line):
    lines = TEXT.splitlines()
    lines[number - 1] = line
    return "\n".join(lines) + "\n"


def with_header(*header):
    lines = TEXT.splitlines()
    return "\n".join([*lines[:4], *header, *lines[8:]]) + "\n"


def listed(header):
    return header and [np.asarray(part).tolist() for part in header]


FORMS = {
    "plain": TEXT,
    "no trailing commas": TEXT.replace(",\n", "\n"),
    "no last line end": TEXT.rstrip(),
    "spaces": TEXT.replace(",", " , "),
    "only blanks": TEXT.replace(",", "\t"),
    "padded by a spreadsheet": TEXT.replace(",\n", ",,,\n,,,\n"),
    "crlf and bom": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "a comment in latin-1": ("// größe\n" + TEXT).encode("latin-1"),
    "blank lines and comments": TEXT.replace("\n", " // größe\n\n// more\n"),
    "gzip": gzip.compress(TEXT.encode()),
    "only the layer count": with_line(2, "2"),
    "too many sizes": with_line(3, "2,2,1,1"),
    "prose for the flag": with_line(4, "This line is not used; ignore it"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(write, form):
    network = load(write("a.nnet", FORMS[form]))
    assert network.digest() == NETWORK.digest()
    assert listed(network.header) == [[-1.5, 0], [1.5, 2000.5], [0.5, 1], [2, 4], 2.5, 8]


@pytest.mark.parametrize(
    ("lines", "header"),
    [
        ("0 0 0 0", None),
        ("0,0 0,0 0,0,0 0,0,0", None),
        ("-inf,-3.40282e+38 inf,3.40282e+38 0,0,0 1,inf,1", None),
        ("0,0 255,255 0,0 0,0", [[0, 0], [255, 255], [0, 0], [1, 1], 0, 1]),
        ("0 0 1,2 3,4", [[-INF, -INF], [INF, INF], [1, 2], [3, 4], 0, 1]),
        ("1,2,3 4,5,6 7,8,9,10 2,3,4,5", [[1, 2], [4, 5], [7, 8], [2, 3], 10, 5]),
    ],
)
def test_normalisation_lines(write, lines, header):
    assert listed(load(write("a.nnet", with_header(*lines.split()))).header) == header


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file ends before the number of layers"),
        (with_line(2, "0"), "line 2: .* 0 is not a positive whole number"),
        (with_line(2, "inf"), "line 2: .* inf is not a positive whole number"),
        (with_line(2, "2,3,1,2"), "line 3: this line gives 2 inputs, but the one before gives 3"),
        (with_line(2, "1,2,1,2"), "line 3: this line gives 2 outputs"),
        (with_line(2, "1"), "line 13: the file goes on after the last layer"),
        (with_line(2, "999999999999"), "line 3: 999999999999 layers need"),
        (with_line(3, "2,1e15,1"), "line 11: row 3 of the 1000000000000000 rows"),
        ("1\n1e300,1\n0\n0\n0\n0\n0\n1\n1\n", "line 2: the header promises"),
        (with_line(5, "2,0"), "line 6: input 0 has no value"),
        (with_line(7, "1"), "line 7: the means have 1 entries, but there are 2 inputs"),
        (with_line(7, "nan,1"), "line 7: there is a NaN in the means"),
        (with_line(9, "1,nan"), "line 9: there is a NaN in row 1"),
        (with_line(9, "1,-inf"), "line 9: .* infinite, or too large for float32"),
        (with_line(11, "1e39"), "line 11: .* infinite, or too large for float32"),
        (with_line(9, "0,25,1,5"), "line 9: .* has 4 numbers, but the header implies 2"),
        (with_line(9, "0,25;1,5"), "line 9: .* found a semicolon"),
        (with_line(9, "1,,2"), "line 9: .* '' is not a number"),
        (with_line(9, "1_0,2"), "line 9: .* '1_0' is not a number"),
        (with_line(9, "1,\x0c2"), "line 9: .* a character that is no part of a number"),
        (TEXT[:-7], "line 13: the file ends before row 1 of the 1 rows of layer 1's biases"),
        (TEXT[:-3], "line 14: the file seems cut short"),
    ],
    ids=range(22),
)
def test_faults_name_their_line(write, text, message):
    with pytest.raises(InputError, match=rf"a\.nnet, {message}"):
        load(write("a.nnet", text))


def test_damaged_files_are_refused_or_read_as_written(write):
    accepted = 0
    for text in mutants(TEXT):
        try:
            network = load(write("a.nnet", text))
        except InputError:
            continue
        accepted += 1
        stored = [v for s in network.stages for v in (*s.terms[0].map.weights.flat, *s.bias)]
        words = re.findall(r"[^\s,]+", re.sub(r"//.*", "", text))
        assert stored == np.array(words[-len(stored) :], np.float32).tolist(), text
    assert accepted > 50


@pytest.mark.parametrize("name", ["a.nnet", "a.NNET.gz"])
def test_any_float32_reads_back_bit_for_bit(tmp_path, name):
    bits = np.random.default_rng(0).integers(0, 2**32, (40, 50), dtype=np.uint32)
    bits[0, :3] = 0x80000000, 1, 0x7F7FFFFF
    values = np.nan_to_num(bits.view(np.float32))
    network = Network.dense([values[:, 1:]], [values[:, 0]])
    save(network, tmp_path / name)
    assert load(tmp_path / name).digest() == network.digest()


def test_every_fp16_value_is_exact_for_a_float64_reader(tmp_path):
    values = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    save(Network.dense([values[None]], [[0]]), tmp_path / "a.nnet")
    row = (tmp_path / "a.nnet").read_text().splitlines()[7]
    assert list(map(float, row.rstrip(",").split(","))) == values.tolist()


def test_weights_are_rounded_only_on_request(tmp_path):
    network, path = Network.dense([[[0.1]]], [[0]]), tmp_path / "a.nnet"
    with pytest.raises(InputError, match="float32 cannot hold"):
        save(network, path)
    with pytest.raises(InputError, match="too large for float32"):
        save(Network.dense([[[1e39]]], [[0]]), path, round_weights=True)
    assert not path.exists()
    save(network, path, round_weights=True)
    assert load(path)([1.0]) == [float(np.float32(0.1))]


@pytest.mark.parametrize(
    ("stage", "change", "message"),
    [
        (0, {"activation": None}, "has no ReLU"),
        (1, {"activation": Tanh()}, "has the activation Tanh"),
        (2, {"activation": Relu()}, "is the last, and has a ReLU"),
        (2, {"terms": (Term(0, NETWORK.stages[0].terms[0].map),)}, "reads something other"),
        (1, {"tolerance": 1e-16}, "has weights that float32 cannot hold"),
    ],
)
def test_what_the_format_cannot_express_is_refused(tmp_path, stage, change, message):
    stages = list(Network.dense([np.eye(2)] * 3, [np.zeros(2)] * 3).stages)
    stages[stage] = replace(stages[stage], **change)
    with pytest.raises(InputError, match=f"layer {stage} {message}"):
        save(Network(2, tuple(stages)), tmp_path / "a.nnet")


def test_utf_16_as_powershell_writes_it(write):
    wide, plain = write("a.nnet", TEXT.encode("utf-16")), write("b.nnet", TEXT)
    assert load(wide).digest() == load(plain).digest()


def subtracted(shift=0.0):
    """(relu(x) - 1) - (2 relu(x) - 3), as the artifact lays it out, with a ReLU everywhere."""
    weights = [[[1], [1]], [[1, 0], [0, 2]], [[1, -1]]]
    return Network.dense(weights, [[0, 0], [shift - 1, shift - 3], [0]])


def unmarked(network, path):
    save(network, path)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if not line.startswith("//")))
    return path


def test_the_artifacts_subtracted_network_is_recognised_and_says_so(tmp_path):
    with pytest.warns(UserWarning, match="no ReLU before its last layer"):
        network = load(unmarked(subtracted(), tmp_path / "a.nnet"))
    assert network([[0.0], [0.5]]).ravel().tolist() == [2, 1.5]


@pytest.mark.filterwarnings("error")
def test_a_network_that_only_looks_subtracted_keeps_its_relu(tmp_path):
    save(subtracted(), tmp_path / "a.nnet")
    assert load(tmp_path / "a.nnet").digest() == subtracted().digest()
    coupled = Network.dense([[[1], [1]], [[1, 1], [0, 2]], [[1, -1]]], [[0, 0], [0, 0], [0]])
    for network in (subtracted(100.0), coupled):
        assert load(unmarked(network, tmp_path / "b.nnet")).digest() == network.digest()


def test_two_affine_layers_at_the_end_survive_the_round_trip(tmp_path):
    first, last = NETWORK.stages
    network = Network(2, (replace(first, activation=None), last))
    save(network, tmp_path / "a.nnet")
    assert load(tmp_path / "a.nnet").digest() == network.digest() != NETWORK.digest()


@pytest.mark.parametrize(
    ("name", "sizes", "output_scaling"),
    [
        ("paper/nnet/ACASXU_run2a_1_1_batch_2000.nnet", (5, 5), (7.5188840201005975, 373.94992)),
        ("paper/nnet/HAR.nnet", (561, 6), None),
        ("paper/nnet/mnist_relu_3_100.nnet", (784, 10), None),
        ("models/archcomp24/controller_single_pendulum.nnet", (2, 1), None),
        ("models/nnet/TestNetwork2.nnet", (5, 5), (7.5188840201, 373.94992)),
        ("models/nvjl/R2_R2.nnet", (2, 2), None),
        ("models/nvjl/cartpole_nnet.nnet", (4, 2), None),
        ("models/nvjl/mnist1.nnet", (784, 10), (0, 1)),
    ],
)
def test_published_files(tmp_path, name, sizes, output_scaling):
    network = load(shared(name))
    assert (network.input_size, network.output_size) == sizes
    assert (network.header and network.header[4:]) == output_scaling
    save(network, tmp_path / "copy.nnet")
    copy = load(tmp_path / "copy.nnet")
    assert copy.digest() == network.digest()
    assert not headers_differ(copy, network)
