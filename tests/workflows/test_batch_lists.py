import pickle

import pytest

from reludiff import InputError
from reludiff.question import HowFar, SameClass, Within
from reludiff.workflows.batch.instances import BadRow, Instance
from reludiff.workflows.batch.lists import read_list
from reludiff.workflows.regions import RegionSource
from tests.shared_data import shared
from tests.toy_files import write_pair_spec

PLAIN = "a,b,box,epsilon\na.nnet,b.nnet,box.json,0.5\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, epsilon=None, **options):
        (tmp_path / "list.csv").write_bytes(text.encode())
        return read_list(tmp_path / "list.csv", epsilon, options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        "Release check\n\n" + PLAIN + ",,,\n# done\n",
        'Epsilon,"A",B,Box,comment,\n5e-1,"a.nnet",b.nnet,box.json,"fine, so far",\n',
    ],
)
def test_ways_to_save_a_list_give_the_same_instance(read, tmp_path, text):
    (row,) = read(text)
    a, b, box = (str(tmp_path / name) for name in ("a.nnet", "b.nnet", "box.json"))
    assert row == Instance(row.line, "", a, b, RegionSource(box=box), Within(0.5), {})
    assert pickle.loads(pickle.dumps(row)) == row


@pytest.mark.parametrize(
    "text",
    [
        "\"[('f', 'n/a.onnx'), ('g', 'b, c.onnx')]\",s.vnnlib,100",
        "[('f','n/a.onnx'),('g','b, c.onnx')],s.vnnlib,100.0",
        "[('g', 'b, c.onnx'), ('f', 'n/a.onnx')];s.vnnlib;100",
        '"[(""f"", ""n/a.onnx""), (""g"", ""b, c.onnx"")]",s.vnnlib,100',
    ],
)
def test_a_row_of_the_competition(read, tmp_path, text):
    write_pair_spec(tmp_path / "s.vnnlib", 1)
    a, b, spec = (str(tmp_path / name) for name in ("n/a.onnx", "b, c.onnx", "s.vnnlib"))
    assert read(text) == [Instance(1, "", a, b, RegionSource(vnnlib=spec), None, {"timeout": 100})]


@pytest.mark.parametrize(
    "text",
    [
        "n/a.onnx,s.vnnlib,100",
        '"./n/a.onnx";./s.vnnlib;100.0',
        "[('net', 'n/a.onnx')],s.vnnlib,100",
        "onnx,vnnlib,timeout\nn/a.onnx,s.vnnlib,100",
        "a,b,vnnlib,timeout\nn/a.onnx,,s.vnnlib,100",
    ],
)
def test_a_row_of_one_network(read, tmp_path, text):
    (tmp_path / "s.vnnlib").write_text("(declare-const X_0 Real)")
    a, spec = (str(tmp_path / name) for name in ("n/a.onnx", "s.vnnlib"))
    (row,) = read(text)
    assert row == Instance(row.line, "", a, None, RegionSource(vnnlib=spec), None, {"timeout": 100})
    assert "both networks" in read(text, epsilon=0.1)[0].error


def test_a_network_that_equals_the_first_needs_no_file(read, tmp_path):
    spec = write_pair_spec(tmp_path / "s.vnnlib", 1)
    assert "['f', 'g'], but ['a.onnx'] are given" in read("a.onnx,s.vnnlib,9")[0].error
    spec.write_text(spec.read_text().replace("network g", "network g (equal-to f)"))
    (row,) = read("a.onnx,s.vnnlib,9")
    assert row.a == row.b == str(tmp_path / "a.onnx")


def test_epsilon_and_rtol_each_fill_the_rows_that_lack_them(tmp_path):
    text = 'a,b,prop,epsilon,rtol,top1\na,b,1,"0.1,0.2"\na,b,1,,0.5\na,b,1,,,yes'
    (tmp_path / "list.csv").write_text(text)
    rows = read_list(tmp_path / "list.csv", 0.3, {}, rtol=0.01)
    assert [r.question for r in rows] == [Within((0.1, 0.2), 0.01), Within(0.3, 0.5), SameClass()]


def test_networks_that_the_spec_does_not_declare_make_a_bad_row(read, tmp_path):
    write_pair_spec(tmp_path / "s.vnnlib", 1)
    (row,) = read("[('f', 'a.onnx'), ('h', 'b.onnx')],s.vnnlib,100")
    assert "declares the networks ['f', 'g'], but ['f', 'h'] are given" in row.error


def test_the_competitions_own_list():
    rows = read_list(shared("pairs/isomorphic/instances.csv"), None, {})
    assert [row.options for row in rows] == [{"timeout": 100}] * 50


def test_columns_choose_the_question(read):
    rows = read("a,b,prop,gap,top1,argmin,confidence\na,b,1,0.1\na,b,1,,yes,1,0.9\na,b,1,,no", 0.3)
    assert [row.question for row in rows] == [HowFar(0.1), SameClass(0.9, True), Within(0.3)]


def test_a_row_overrides_the_options_but_the_shorter_time_limit_wins(read):
    text = "a,b,prop,timeout,outputs\na,b,1,5,0 2-3\na,b,1,50\na,b,1"
    assert [row.options for row in read(text, timeout=10, outputs="all")] == [
        {"timeout": 5, "outputs": [0, 2, 3]},
        {"timeout": 10, "outputs": "all"},
        {"timeout": 10, "outputs": "all"},
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.nnet,b.nnet,box.json,0,5", "5 cells"),
        ('a.nnet,b.nnet,box.json,"0,5"', "write a decimal point"),
        ("a.nnet,b.nnet,box.json,-1", "positive"),
        ("a.nnet,b.nnet,,1", "give one region"),
        ("garbage", "both networks"),
        ("a.nnet,,box.json,1", "both networks"),
    ],
)
def test_a_bad_row_leaves_the_others_alone(read, row, cause):
    good, bad = read(PLAIN + row, epsilon=1.0)
    assert isinstance(good, Instance)
    assert isinstance(bad, BadRow)
    assert bad.line == 3
    assert cause in bad.error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither a header"),
        ("a.onnx,b.onnx,box.json,0.5\n", "neither a header"),
        ("a,b,box,epsilon\n", "no instance"),
        ("a,b,box,arithmatic\n1,2,3,4", "line 1: there is no column 'arithmatic'; try arithmetic"),
        ("a,b,box,box\n1,2,3,4", "more than one column"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused_whole(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_half_a_row_is_not_run_without_its_later_cells(toys):
    (toys / "list.csv").write_text('a,b,box,note,epsilon\na.nnet,b.nnet,box.json,"two\nlines",0.1')
    assert "line break" in read_list("list.csv", 1.0, {})[0].error


def test_a_name_may_start_as_a_comment_does(read):
    rows = read("name,a,b,prop,gap\n# first, the good\n#2 retrained,a.nnet,b.nnet,1\n#3,a,b,1,1", 1)
    assert [row.name for row in rows] == ["#2 retrained", "#3"]


def test_a_row_is_commented_out_unless_its_file_starts_with_the_mark(read, tmp_path):
    text = PLAIN + "#a.nnet,b.nnet,box.json,0.5\n"
    assert len(read(text)) == 1
    (tmp_path / "#a.nnet").touch()
    assert len(read(text)) == 2


def test_a_row_above_the_header_is_no_title(read):
    with pytest.raises(InputError, match="line 1: a row is above the header"):
        read("a.nnet,b.nnet,box.json,0.1\n" + PLAIN)


def test_a_path_in_another_encoding_is_called_that(tmp_path):
    (tmp_path / "list.csv").write_bytes(PLAIN.replace("a.nnet", "ä.nnet").encode("latin-1"))
    assert "not in UTF-8" in read_list(tmp_path / "list.csv", None, {})[0].error
