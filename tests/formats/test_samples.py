import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from reludiff.formats.samples import read_inputs, read_labels, read_samples
from reludiff.support.errors import InputError
from tests.formats.mutations import mutants

pytestmark = pytest.mark.filterwarnings("ignore:.*is set aside as no input")

BARE = "1,0.5,-0.25,1200.5\n0,0.125,3,0.001\n"
TABLE = "label,a,b,c\n" + BARE
INPUTS = [[0.5, -0.25, 1200.5], [0.125, 3, 0.001]]

FORMS = {
    "header": TABLE,
    "no header": BARE,
    "label last": "0.5,-0.25,1200.5,1\n0.125,3,0.001,0\n",
    "label in the middle": "a,Class,b,c\n0.5,1,-0.25,1200.5\n0.125,0,3,0.001\n",
    "crlf and bom": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "tabs": TABLE.replace(",", "\t"),
    "blanks": TABLE.replace(",", "  "),
    "quoted": '"label","a","b","c"\n"1","0,5","-0,25","1200,5"\n"0","0,125","3","0,001"\n',
    "title and empty rows": "Test set; 2024,,,\n\n" + TABLE.replace("\n", "\n,,,\n"),
    "comments": "# one, two, three, four\n" + TABLE + "# 3,4\n",
    "numpy's header": "# a b c label\n0.5 -0.25 1200.5 1\n0.125 3 0.001 0\n",
    "pandas' index": ",label,a,b,c\n0,1,0.5,-0.25,1200.5\n1,0,0.125,3,0.001\n",
    "pandas' numbers": ",0,1,2,3\n0,1,0.5,-0.25,1200.5\n1,0,0.125,3,0.001\n",
    "pandas' numbers and a label": "0,1,2,label\n0.5,-0.25,1200.5,1\n0.125,3,0.001,0\n",
    "names with #": "id,label,a,b,c\n#1,1,0.5,-0.25,1200.5\n# so\n#2 b,0,0.125,3,0.001\n",
    "a row commented out": TABLE + "#1,0.5,0.5,0.5\n",
    "gzip": gzip.compress(TABLE.encode()),
}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_reads_the_same(write, form):
    samples = read_samples(write("x.csv", FORMS[form]), 3)
    assert samples.inputs.tolist() == INPUTS
    assert samples.labels.tolist() == [1, 0]


def test_without_a_size_only_a_named_column_holds_labels(write):
    assert read_samples(write("x.csv", BARE)).inputs.shape == (2, 4)
    assert read_samples(write("x.csv", TABLE)).inputs.tolist() == INPUTS


@pytest.mark.parametrize("size", [None, 2])
def test_a_coordinate_named_y_is_an_input(write, size):
    assert read_samples(write("x.csv", "x,y\n1,2\n"), size).inputs.tolist() == [[1, 2]]


def test_an_image_with_a_black_corner_has_its_label_first(write):
    samples = read_samples(write("x.csv", "7,0,255,0\n2,0,80,0\n"), 3)
    assert samples.labels.tolist() == [7, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row of numbers"),
        ("1,2,3\n4,5\n", "line 2: it has 2 cells, but line 1 has 3"),
        ("1,n/a,3\n4,5,6\n", "line 1: 'n/a' is not a number"),
        ("a,b,c\nm,m,s\n4,5,6\n", "line 2: 'm' is not a number"),
        ("1,2,3\n#DIV/0!,5,6\n", "line 2: '#DIV/0!' is not a number"),
        ("#N/A,2,3\n4,5,6\n", "line 1: '#N/A' is not a number"),
        ("1,2,3\n####,5,6\n", "line 2: '####' is not a number"),
        ("1,,3\n", "line 1: an empty cell"),
        ("1,2,3\n4,nan,6\n", "line 2: a value is NaN or infinite"),
        ("1,200;3;4\n", "may mark decimals or thousands"),
        ("1,5;0.5;4\n", "may mark decimals or thousands"),
        ("1,0.5,0.5,2\n", "either end could hold the labels"),
        ("0.5,0.5,0.5,0.5\n", "neither end can hold the labels"),
        ("label,a,b\n1,2,3\n", r"takes 3 inputs, .* 2 columns among label, a, b"),
        ("label,a,b,c\n1,2,3,\n", "line 2: an empty cell"),
        ("a,b,c,label\n1,2,3\n", "line 2: it has 3 cells, but line 1 has 4"),
        ("0,1,2\n0.5,0.5,0.5\n", "pandas' header or a sample"),
        ("0,1,2,3\n1,0.5,0.5,0.5\n", "pandas' header or a sample"),
        ("0,0.5,0.5,0.5\n1,0.5,0.5,0.5\n", "may number the rows or hold labels"),
        ("0,0.5,0.5,0\n", "either end could hold the labels"),
        ("id,a,b,target\n1,2,3,4\n", "either 'id' or 'target' is an input"),
        (",a,b\n0,2,3\n", r"2 columns among a, b"),
        ("1,2,3\n" * 70 + "1,1_0,3\n1,2,3\n", "line 71: '1_0' is not a number"),
        ("label,a,b,c\n0.5,1,2,3\n", "labels must be class numbers"),
    ],
)
def test_faults_in_tables(write, text, message):
    with pytest.raises(InputError, match=message):
        read_samples(write("x.csv", text), 3)


@pytest.mark.parametrize(
    ("shape", "size", "expected"),
    [
        ((5, 2, 3), None, (5, 2, 3)),
        ((5, 2, 3), 6, (5, 2, 3)),
        ((2, 3), 6, (1, 2, 3)),
        ((6,), None, (1, 6)),
        ((6,), 1, (6, 1)),
    ],
)
def test_arrays_keep_the_shape_of_a_sample(write, shape, size, expected):
    array = np.asfortranarray(np.random.default_rng(0).random(shape).astype(">f4"))
    samples = read_samples(write("x.npy", npy(array)), size)
    assert samples.inputs.shape == expected
    assert samples.flat.ravel().tolist() == array.ravel().tolist()


def test_labels_from_an_archive_or_another_file(write):
    path = write("x.npz", npz(x=INPUTS, y=[3, 4], weights=[1, 1], names=["a", "b"]))
    assert read_samples(path).labels.tolist() == [3, 4]
    assert read_samples(path, labels=write("y.csv", "5\n6\n")).labels.tolist() == [5, 6]
    with pytest.raises(InputError, match="3 labels for 2 samples"):
        read_samples(path, labels=write("y.csv", "5\n6\n7\n"))


@pytest.mark.parametrize(
    "content",
    [
        "1\n0\n2\n",
        "1,0,2",
        "file,label\na,1\nb,0\nc,2\n",
        npy(np.eye(3)[[1, 0, 2]]),
        npy([1, 0, 2]),
    ],
    ids=range(5),
)
def test_forms_of_labels(write, content):
    assert read_labels(write("y", content)).tolist() == [1, 0, 2]


def test_a_damaged_first_label_is_not_taken_for_a_header(write):
    with pytest.raises(InputError, match="line 2: 'n/a' is not a number"):
        read_labels(write("y.csv", "label\nn/a\n0\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([{}], object)), "never unpickled"),
        (npy(np.ones(3, complex)), "no array of real numbers"),
        (npy(np.ones(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"), "more than it"),
        (npy(np.ones((0, 3))), "no samples"),
        (npy([[1, 2], [3, np.inf]]), "sample 1 holds a NaN or an infinite value"),
        (npz(p=[1], q=[2]), "cannot tell which of its arrays"),
        (npz(x=[1])[:-30], r"cannot read it as \.npz"),
    ],
    ids=range(7),
)
def test_faults_in_arrays(write, content, message):
    with pytest.raises(InputError, match=message):
        read_samples(write("x.npy", content))


def test_damaged_tables_are_refused_or_have_the_right_width(write):
    for text in mutants(TABLE):
        try:
            samples = read_samples(write("x.csv", text), 3)
        except InputError:
            continue
        assert samples.flat.shape[1] == 3
        assert np.isfinite(samples.inputs).all()


def test_a_named_column_is_not_guessed_to_be_the_label(tmp_path):
    (tmp_path / "x.csv").write_text("rooms,area,price\n3,71.5,0.25\n2,40.5,0.125\n")
    with pytest.raises(InputError, match="name the column that is no input"):
        read_samples(tmp_path / "x.csv", 2)


@pytest.mark.parametrize("label", ["0.25", "-1", "cat"])
def test_a_region_needs_no_class_numbers(tmp_path, label):
    (tmp_path / "x.csv").write_text(f"rooms,area,target\n3,71.5,{label}\n")
    np.savez(tmp_path / "x.npz", x=[[3, 71.5]], y=[0.25])
    for name in ("x.csv", "x.npz"):
        assert read_inputs(tmp_path / name, 2).inputs.tolist() == [[3, 71.5]]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("a,target,c\n1,2,3\n", None),
        ("id,class,y\n1,2,3\n", None),
        (",a,target,c\n0,1,2,3\n", None),
        ("id,target,c,label\n1,2,3,7\n", [7]),
        ("id,a,b,c,y\n9,1,2,3,7\n", [7]),
    ],
)
def test_a_column_is_set_aside_only_if_one_is_spare(write, text, labels):
    samples = read_samples(write("x.csv", text), 3)
    assert samples.inputs.tolist() == [[1, 2, 3]]
    assert labels == (None if samples.labels is None else samples.labels.tolist())


def test_row_numbers_do_not_keep_a_region_from_being_read(write):
    path = write("x.csv", "0,0.5,0.25\n1,0.75,0.5\n")
    assert read_inputs(path, 2).inputs.tolist() == [[0.5, 0.25], [0.75, 0.5]]


@pytest.mark.parametrize("text", ["id,label\n1,\n2,\n", "id\tlabel\n1\t\n", "id,label\n1\n2\n"])
def test_ids_do_not_stand_in_for_missing_labels(write, text):
    with pytest.raises(InputError, match=r"line 2: (an empty cell|it has 1 cells)"):
        read_labels(write("y.csv", text))


def test_a_workbook_is_called_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.xlsx", "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
    with pytest.raises(InputError, match="workbook: save the sheet as CSV"):
        read_samples(tmp_path / "x.xlsx")


def test_a_table_takes_little_more_memory_than_its_values(write):
    path = write("x.csv", ("7," + "0.123456789012," * 199 + "0.5\n") * 2000)
    tracemalloc.start()
    try:
        inputs = read_samples(path, 200).inputs
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * inputs.nbytes


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("f1,f10,f2,label", "column f2 comes after f10"),
        ("px,y,speed,reward", "name the column that is no input"),
    ],
)
def test_columns_are_not_taken_for_other_inputs(header, message, tmp_path):
    (tmp_path / "x.csv").write_text(f"{header}\n0.5,0.25,0.125,1\n")
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path / "x.csv", 3)


def test_a_column_with_no_name_is_not_set_aside_in_silence(tmp_path):
    (tmp_path / "x.csv").write_text("3,0.5,0.25,12.5\n7,0.5,0.25,3.25\n")
    with pytest.warns(UserWarning, match="the first is set aside"):
        assert read_samples(tmp_path / "x.csv", 3).labels.tolist() == [3, 7]


def test_lags_may_count_down(tmp_path):
    (tmp_path / "x.csv").write_text("lag3,lag2,lag1\n0.5,0.25,0.125\n")
    assert read_samples(tmp_path / "x.csv", 3).inputs.tolist() == [[0.5, 0.25, 0.125]]
