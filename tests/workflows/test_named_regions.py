"""Ranges, boxes and samples whose columns or tensors have names."""

import json
import pickle
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import reludiff
from reludiff import InputError, Network
from reludiff.claim.constraints import Halfspace
from reludiff.claim.fitting import fitted, fitted_together
from reludiff.claim.intake import Intake
from reludiff.formats.onnx.transposing import with_inputs_in
from reludiff.network import Port
from reludiff.network.features import Feature
from reludiff.network.layouts import order_of
from reludiff.workflows.regions import RegionSource
from tests.pipelines import TABLE, Frame, as_csv, pipeline

PLAIN = Network.dense([[[1, 10, 100]]], [[0]])
COLUMNS = replace(PLAIN, inputs=tuple(Port(name, (1, 1)) for name in ("age", "body_mass", "bp")))
TENSORS = replace(PLAIN, inputs=(Port("obs", (1, 2)), Port("goal", (1, 1))))
ENDS = [[1, 3, 5], [2, 4, 6]]


@pytest.fixture
def write(tmp_path):
    def write(text, name="file.csv"):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return tmp_path / name

    return write


def region_for(network, **options):
    return RegionSource(**options).read_whole(network).region


def ends(region):
    return [region.lower.tolist(), region.upper.tolist()]


def test_a_range_holds_the_decimals_and_their_float32_values(write):
    rows = [["0.1", "-0.7", "3"], ["0.3", "-0.2", "3"]]
    region = reludiff.range_of(write("\n".join(map(",".join, rows))))
    for row in rows:
        for text, low, high in zip(row, region.lower, region.upper, strict=True):
            assert Fraction(low) <= Fraction(text) <= Fraction(high)
            assert low <= float(np.float32(text)) <= high
    np.testing.assert_allclose(ends(region), np.array(rows, float), rtol=1e-7)
    assert region.lower[2] == region.upper[2]


def test_the_range_of_float32_arrays_is_their_ends_in_their_shape():
    x = np.random.default_rng(0).random((5, 2, 3), np.float32)
    region = reludiff.range_of(x)
    assert ends(region) == [x.min(axis=0).ravel().tolist(), x.max(axis=0).ravel().tolist()]
    assert (region.shapes, region.whole) == ({(2, 3)}, None)


@pytest.mark.parametrize("samples", [[], [[1, np.nan]], [[1, 2], [3]], [["a"]], {}])
def test_bad_samples_have_no_range(samples):
    with pytest.raises(InputError):
        reludiff.range_of(samples)


def test_columns_that_look_whole_stay_continuous():
    region = region_for(PLAIN, range_of={"a": [0, 1], "b": [3, 4], "c": [5, 6]})
    assert region.whole is None
    assert "only 0 and 1 for a," in region.notes[0]


@pytest.mark.parametrize("kind", ["csv", "npz", "mapping", "frame", "records"])
def test_columns_are_matched_by_name_even_if_the_model_comes_later(kind, write, tmp_path):
    columns = {"id": [7, 8], "BP": [6, 5], "Body mass": [3, 4], "age": [1, 2], "target": [9, 9]}
    np.savez(tmp_path / "x.npz", **columns)
    samples = {
        "csv": write(as_csv(columns | {"when": ["1 May", "n/a"]})),
        "npz": tmp_path / "x.npz",
        "mapping": columns,
        "frame": Frame(columns),
        "records": np.rec.fromarrays(list(columns.values()), names=list(columns)),
    }[kind]
    early = pickle.loads(pickle.dumps(reludiff.range_of(samples)))
    for region in (region_for(COLUMNS, range_of=samples), fitted(early, COLUMNS)):
        assert ends(region) == ENDS
        assert "no such input: 'id', 'target'" in region.notes[0]
    assert ends(region_for(COLUMNS, center=samples, radius=0)) == ENDS


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("age,mass,bp", "has no 'body_mass', which network takes"),
        ("a,b,d", "has no 'age', 'body_mass', 'bp'"),
        ("age,body mass,Body-Mass", "more than one column is named 'body_mass'"),
    ],
)
def test_missing_and_clashing_names_are_errors(write, header, message):
    with pytest.raises(InputError, match=message):
        region_for(COLUMNS, range_of=write(f"{header}\n1,2,3\n"))


def test_columns_count_by_order_where_the_model_has_no_names(write):
    assert ends(region_for(COLUMNS, range_of=write("1,3,5\n2,4,6\n"))) == ENDS
    named = replace(PLAIN, inputs=(Port("x", (1, 3)),))
    region = region_for(named, range_of=write("x,y,z,target\n1,3,5,0\n2,4,6,0\n"))
    assert (ends(region), region.names) == (ENDS, ("x", "y", "z"))
    assert ends(region_for(named, range_of=write("x_3,x_1,x_2\n5,1,3\n6,2,4\n"))) == ENDS


def test_samples_are_keyed_by_tensor(write, tmp_path):
    arrays = {"goal": [5, 6], "obs": [[1, 4], [2, 3]]}
    np.savez(tmp_path / "x.npz", **arrays)
    table = write("goal,obs[1],obs[0]\n5,4,1\n6,3,2\n")
    for samples in (arrays, tmp_path / "x.npz", table):
        assert ends(region_for(TENSORS, range_of=samples)) == ENDS
    region = reludiff.around({"goal": 5, "obs": [1, 3]}, {"obs": 0.5, "goal": 0})
    assert ends(fitted(region, TENSORS)) == [[0.5, 2.5, 5], [1.5, 3.5, 5]]
    with pytest.raises(InputError, match="first axes count the samples"):
        region_for(TENSORS, range_of={"goal": [5, 6, 7], "obs": [[1, 4], [2, 3]]})
    with pytest.raises(InputError, match=r"'obs' has the shape \[3\]"):
        region_for(TENSORS, range_of={"goal": 5, "obs": [1, 4, 2]})


@pytest.mark.parametrize(
    "box",
    [
        {"goal": {"lower": 5, "upper": 6}, "obs": {"lower": [1, 3], "upper": [2, 4]}},
        {"goal": [5, 6], "obs": [[1, 3], [2, 4]]},
        {"lower": {"goal": 5, "obs": [[1, 3]]}, "upper": {"obs": [[2, 4]], "goal": [6]}},
        {"names": ["goal", "obs_0", "obs_1"], "lower": [5, 1, 3], "upper": [6, 2, 4]},
        "name,lower,upper\ngoal,5,6\nobs[1],3,4\nobs[0],1,2\n",
    ],
)
def test_boxes_are_keyed_by_tensor(write, box):
    path = write(box, "box.txt")
    assert ends(region_for(TENSORS, box=path)) == ENDS
    assert ends(fitted(reludiff.read_box(path), TENSORS)) == ENDS
    assert ends(fitted([reludiff.read_box(path)] * 2, TENSORS)) == ENDS
    assert isinstance(box, str) or ends(region_for(TENSORS, box=box)) == ENDS


@pytest.mark.parametrize(
    "box", [{"obs": (-1, 1), "goal": 5}, "tensor,lower,upper\nobs,-1,1\ngoal,5,5\n"]
)
def test_one_end_stands_for_all_of_a_tensor(write, box):
    assert ends(region_for(TENSORS, box=write(box, "box.txt"))) == [[-1, -1, 5], [1, 1, 5]]


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ({"obs": [0, 1]}, "has no 'goal'"),
        ({"a": [0, 1], "b": [0, 1], "d": [0, 1]}, "names none of the inputs"),
        ({"obs": [[0, 0, 0], 1], "goal": 1}, "'obs': it has 3 and 2 ends, for 2 inputs"),
        ({"obs": [1, 0], "goal": 1}, "'obs': the box is empty"),
        ({"obs": {"min": 0, "max": 1}, "goal": 1}, "there is no field 'min'"),
        ({"obs": [0, 1, 2], "goal": 1}, "expected a pair of ends"),
        ({"lower": {"obs": 0}, "upper": {"goal": 1}}, "the same names"),
        ({"lower": [0] * 3, "upper": [1] * 3, "where": "goal > 2"}, "meets the constraints"),
    ],
)
def test_bad_boxes_name_their_fault(write, box, message):
    with pytest.raises(InputError, match=message):
        region_for(TENSORS, box=write(box, "box.json"))


def test_a_box_brings_its_own_conditions(write):
    box = {"bp": [5, 6], "body_mass": [3, 4], "age": [1, 2], "where": ["age + bp <= 6.5"]}
    zero = replace(Network.dense([[[0, 0, 0]]], [[0]]), inputs=COLUMNS.inputs)
    result = reludiff.bound(COLUMNS, zero, reludiff.read_box(write(box, "box.json")), gap=1e-6)
    assert result.lower_bound == pytest.approx(1 + 40 + 550) == result.upper_bound


def test_a_constraint_by_place_on_a_named_region_is_refused(write):
    halfspace = Halfspace(((0, Fraction(1)),), Fraction(11, 2))
    box = reludiff.read_box(write("name,lower,upper\nbp,5,6\nbody_mass,3,4\nage,1,2\n"))
    for region in (box, reludiff.range_of({"bp": [5, 6], "body_mass": [3, 4], "age": [1, 2]})):
        with pytest.raises(InputError, match="matched by name"):
            fitted(region.where([halfspace]), COLUMNS)


@pytest.mark.parametrize(
    "radii", ["c,a,b\n3,1,2\n", "radius,name,unit\n3,c,m\n1,a,s\n2,b,s\n", "c,3\nb,2\na,1\n"]
)
def test_radii_and_directions_meet_the_samples_by_name(write, radii):
    centre, path = write("a,b,c\n0,0,0\n", "centre.csv"), write(radii)
    for change in ("radius", "directions"):
        assert region_for(PLAIN, center=centre, **{change: path}).upper.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match=r"has no 'b', which .*centre.csv has"):
        region_for(PLAIN, center=centre, radius=write("c,a,d\n3,1,2\n"))


def test_networks_with_their_named_inputs_in_other_places_are_refused():
    for names in (("bp", "body_mass", "age"), ("body_mass", "bp", "pulse")):
        other = replace(PLAIN, inputs=tuple(Port(name, (1, 1)) for name in names))
        with pytest.raises(InputError, match="list them in the same order"):
            reludiff.verify(COLUMNS, other, reludiff.Box(*ENDS), 1)


def test_a_table_may_have_words_truths_and_gaps(write):
    lenient, imputed, scalers = (
        reludiff.load(pipeline(k)[0]) for k in ("lenient", "imputed", "scalers")
    )
    region = region_for(lenient, range_of=write("age,grade,city\n20,1,Oslo\n21,2,Lima\n"))
    assert [lenient.features[1].shown(v) for v in region.values_taken()[:, 1]] == [
        "Oslo",
        "(other)",
    ]
    assert "'Lima', which the model takes as '(other)'" in region.notes[0]
    region = region_for(imputed, range_of=write("bmi,age,level\n,20,1\n40,21,1\nNA,20,1\n"))
    assert region.lower[0] == pytest.approx(TABLE["bmi"].mean())
    assert "lacks 2 values" in region.notes[0]
    assert ends(region_for(scalers, range_of=write("age,bmi,smoker\n1,2,True\n1,2,FALSE\n"))) == [
        [1, 2, 0],
        [1, 2, 1],
    ]
    with pytest.raises(InputError, match="line 2: an empty cell"):
        region_for(scalers, range_of=write("age,bmi,smoker\n1,,1\n"))


@pytest.mark.parametrize(
    "box",
    [
        {"age": [20, 21], "grade": {"values": [10, 1]}, "city": ["Rome", "New York"]},
        "name,lower,upper,values\nage,20,21,\ngrade,,,1|10\ncity,,,New York|Rome\n",
    ],
)
def test_a_box_lists_categories(write, box):
    network = reludiff.load(pipeline("strict")[0])
    region = fitted(reludiff.read_box(write(box, "box.txt")), network)
    assert region.sides(0) == ["[20, 21] by 1", "[1, 10] by 9", "[0, 2] by 2"]
    with pytest.raises(InputError, match="'Lima' is none of its words"):
        region_for(network, box={"age": 20, "grade": 1, "city": ["Lima"]})


def named(*names):
    return replace(PLAIN, inputs=tuple(Port(name, (1, 1)) for name in names))


def with_words(*words):
    """Its last input takes these words, and any other."""
    feature = Feature(True, accepted=tuple(range(len(words) + 1)), words=(*words, "(other)"))
    return replace(named("age", "bp", "kind"), features={2: feature})


def words_in(region, network):
    last = range(int(region.lower[2]), int(region.upper[2]) + 1)
    return [network.features[2].shown(value) for value in last]


@pytest.mark.parametrize(
    "text",
    [
        '"bp" "age" "body_mass"\n"7" 5 1 3\n"3" 6 2 4\n',
        '"bp","age","body_mass"\n"Fiat 128",5,1,3\n"Valiant",6,2,4\n',
        "bp\tage\tbody_mass\n1\t5\t1\t3\n2\t6\t2\t4\n",
    ],
)
def test_a_header_may_lack_a_title_for_the_rows_names_as_in_r(write, text):
    assert ends(region_for(COLUMNS, range_of=write(text))) == ENDS


@pytest.mark.parametrize(
    "text", ["bp,age\n5,1,3\n7,2,4\n", "bp,age,body_mass,\n1,1,3,0.5\n2,1,3,0.5\n"]
)
def test_a_header_that_does_not_fit_its_rows_is_no_title(write, text):
    with pytest.raises(InputError, match="names inputs of network, but is no header"):
        fitted(reludiff.range_of(write(text)), COLUMNS)


def test_rows_with_too_few_columns_do_not_join_into_one_sample(write):
    with pytest.raises(InputError, match="2 columns among a, b"):
        region_for(Network.dense([[[1] * 4]], [[0]]), range_of=write("a,b\n1,2\n3,4\n"))


@pytest.mark.parametrize("row", ["#2,9,True,False", "#2,9,,NA", "#00FF00,9,,"])
def test_a_row_that_starts_with_a_hash_may_hold_truths_and_gaps(write, row):
    network = replace(COLUMNS, features={i: Feature(fill=0.0) for i in (1, 2)})
    path = write(f"id,age,body_mass,bp\nA,1,0,0\n{row}\n# a comment, and, so, on\n")
    assert region_for(network, range_of=path).upper[0] == 9


@pytest.mark.parametrize(
    ("words", "cell"), [(("a", "nan"), ""), (("a", "nan"), "NA"), (("", "a"), "nan")]
)
def test_a_missing_word_is_the_models_own(write, words, cell):
    network = with_words(*words)
    for samples in (write(f"age,kind,bp\n1,{cell},2\n"), {"age": [1], "bp": [2], "kind": [None]}):
        region = region_for(network, range_of=samples)
        assert words_in(region, network) == [word for word in words if word != "a"]


@pytest.mark.parametrize(
    ("word", "cell"), [("01234", "1234"), ("1", "1.0"), ("True", "TRUE"), ("None", "")]
)
def test_a_word_that_a_program_may_have_rewritten_is_not_taken_for_another(write, word, cell):
    with pytest.raises(InputError, match=f"has '{cell}', .* may be its '{word}'"):
        region_for(with_words(word, "z"), range_of=write(f"age,kind,bp\n1,{cell},2\n"))


def test_words_in_another_encoding_are_refused(tmp_path):
    (tmp_path / "x.csv").write_text("age,kind,bp\n1,São Paulo,2\n", "cp1252")
    with pytest.raises(InputError, match="is not UTF-8"):
        region_for(with_words("São Paulo"), range_of=tmp_path / "x.csv")


def test_a_word_that_the_model_refuses_is_named(write):
    with pytest.raises(InputError, match="'city' has 'Lima', but takes only 'New York', 'Oslo'"):
        region_for(reludiff.load(pipeline("strict")[0]), range_of=write("age,grade,city\n1,1,Lima"))


def test_large_integers_get_a_note_or_a_limit():
    region = region_for(
        COLUMNS, box={"age": 2**24 + 1, "body_mass": 0, "bp": [0, 2]}, integers="all"
    )
    assert [note[:26] for note in region.notes] == ["age goes beyond 16,777,216"]
    with pytest.raises(InputError, match="age runs from 0 to 10000000000000, past the limit"):
        region_for(COLUMNS, box={"age": [0, 10**13], "body_mass": 0, "bp": 0}, integers="age")


def test_a_word_that_is_a_number_is_never_its_place(write):
    network = with_words("1", "2", "3")
    box = reludiff.read_box(write({"age": [0, 1], "bp": [0, 1], "kind": "1"}, "box.json"))
    assert words_in(fitted(box, network), network) == ["1"]
    for region, message in (
        ({"box": [box, box]}, "a union of boxes cannot hold"),
        ({"box": {"lower": [0, 0, 1], "upper": [1, 1, 2]}}, "must name its inputs"),
        ({"range_of": np.array([[0, 0, 1]])}, "name the columns"),
    ):
        with pytest.raises(InputError, match=message):
            region_for(network, **region)


@pytest.mark.parametrize("of_a", [Feature(True, accepted=(1, 2, 5)), Feature(True), Feature()])
def test_no_region_drops_a_value_that_only_b_refuses(of_a):
    a, b = (replace(COLUMNS, features={0: x}) for x in (of_a, Feature(True, accepted=(1, 5))))
    others = {"body_mass": 0, "bp": 0}
    for region in (
        {"box": others | {"age": [1, 5]}},
        {"center": others | {"age": 1}, "radius": 1},
        {"range_of": {"age": [1, 5], "body_mass": [0, 0], "bp": [0, 0]}},
    ):
        with pytest.raises(InputError, match=r"A takes \d for age, but B takes only 1, 5"):
            reludiff.verify(a, b, epsilon=1, **region)
    assert reludiff.verify(a, b, others | {"age": {"values": [1, 5]}}, 1).verdict == "verified"
    assert reludiff.verify(b, a, others | {"age": [1, 5]}, 1).verdict == "verified"


def test_inputs_that_differ_only_in_spelling_do_not_pair_by_place():
    with pytest.raises(InputError, match="list them in the same order"):
        reludiff.verify(COLUMNS, named("BP", "Body mass", "Age"), reludiff.Box(*ENDS), 1)


def test_a_column_that_only_b_names_is_not_left_out(write):
    other = named("Age", "weight", "bp")
    result = reludiff.verify(COLUMNS, other, epsilon=1, range_of=write("age,body_mass,bp\n1,2,3\n"))
    assert any("B takes 'weight' as A's 'body_mass'." in note for note in result.notes)
    path = write("age,body_mass,weight,bp\n1,2,70,3\n")
    with pytest.raises(InputError, match="both 'body_mass', which A takes, and 'weight'"):
        reludiff.verify(COLUMNS, other, epsilon=1, range_of=path)


def test_an_order_that_was_assumed_is_said_once(write):
    rows, box = write("bp,age,mass\n1,2,3\n"), {"bp": [0, 1], "age": [0, 1], "mass": [0, 1]}
    listed = {"columns": [*box], "lower": [0] * 3, "upper": [1] * 3}
    for region in (
        {"range_of": rows},
        {"center": rows, "radius": 1},
        {"box": box},
        {"box": listed},
    ):
        notes = reludiff.verify(PLAIN, PLAIN, epsilon=1, **region).notes
        assert sum("in order: bp, age, mass." in note for note in notes) == 1
    for region in ({"range_of": write("1,2,3\n")}, {"box": {"lower": [0] * 3, "upper": [1] * 3}}):
        assert (
            "the order is taken to be age, body_mass, bp" in region_for(COLUMNS, **region).notes[0]
        )


def test_a_named_range_keeps_its_names_in_a_union_and_beside_another():
    first = reludiff.range_of({"age": [1], "body_mass": [3], "bp": [5]})
    second = reludiff.range_of({"bp": [6], "body_mass": [4], "age": [2]})
    for network in (COLUMNS, PLAIN):
        assert ends(fitted([*first.boxes, *second.boxes], network)) == ENDS
        parts = fitted_together([first, second], Intake.of(network))
        assert [part.lower.tolist() for part in parts] == ENDS


def test_a_named_region_keeps_what_was_set_on_it():
    region = reludiff.range_of({"bp": [6], "body_mass": [4], "age": [2]})
    region.arithmetic = "float32"
    assert reludiff.verify(COLUMNS, COLUMNS, region, 1).arithmetic == "float32"


def test_the_first_entry_of_a_column_called_x_is_that_column():
    intake = Intake.of(named("y", "z", "x"))
    assert [intake.find(name, 3).start for name in ("x[0]", "x", "x[1]", "z[0]")] == [2, 2, 1, 1]


def test_a_model_takes_its_inputs_in_another_order():
    model, columns = pipeline("strict")
    a = reludiff.load(model)
    b = with_inputs_in([2, 0, 1], a)
    assert [port.name for port in b.inputs] == [columns[k] for k in (2, 0, 1)]
    assert order_of(a.inputs, a.inputs) is order_of(a.inputs, b.inputs[:2]) is None
    assert with_inputs_in(order_of(a.inputs, b.inputs), b).digest() == a.digest() != b.digest()
