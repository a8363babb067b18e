"""Claims about integers, categories and one-hot groups, against running every input."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import reludiff
from reludiff import Box, InputError, Network
from reludiff.claim.conditions import halfspaces_of
from reludiff.claim.fitting import fitted
from reludiff.claim.grid import SteppedBox
from reludiff.claim.intake import Intake
from reludiff.claim.query import make_query
from reludiff.claim.question import Within
from reludiff.claim.untied import Untied
from tests.pipelines import TABLE, pipeline, run

CITIES = ["New York", "Oslo", "Rome"]
ALL = {"age": range(18, 25), "grade": range(1, 11), "city": CITIES, "level": range(4)}


def pair(kind):
    model, names = pipeline(kind)
    return reludiff.load(model), reludiff.truncate(model, "int4"), names


def largest(a, b, values, keep=lambda **row: True):
    rows = [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]
    rows = [row for row in rows if keep(**row)]
    columns = {name: [row[name] for row in rows] for name in values}
    return np.abs(run(b.model, columns) - run(a.model, columns)).max(), rows


def assert_decided(a, b, most, rows, **region):
    assert reludiff.verify(a, b, epsilon=most * 1.002 + 1e-5, **region).verdict == "verified"
    result = reludiff.verify(a, b, epsilon=most * 0.998 - 1e-5, **region)
    assert result.verdict == "falsified"
    x = result.counterexample.input
    assert any(
        [
            CITIES.index(v) + ("" in a.features[k].words) if isinstance(v, str) else v
            for k, v in enumerate(row.values())
        ]
        == x.tolist()
        for row in rows
    )


@pytest.mark.parametrize("kind", ["strict", "lenient", "ordinal"])
@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_the_range_of_a_table_is_decided_as_by_onnxruntime(kind, arithmetic):
    a, b, names = pair(kind)
    values = {name: ALL[name] for name in names}
    values |= {"grade": [1, 2, 5, 10]} if kind == "strict" else {}
    most, rows = largest(a, b, values)
    assert_decided(a, b, most, rows, range_of=TABLE, arithmetic=arithmetic)


@pytest.mark.parametrize(
    ("where", "keep"),
    [
        ("grade > 2", lambda grade, **_: grade > 2),
        ("-grade >= -5 and 2*age < 43", lambda grade, age, **_: grade <= 5 and age < 21.5),
        ("grade == 5; city == 'Rome'", lambda grade, city, **_: (grade, city) == (5, "Rome")),
    ],
)
def test_conditions_cut_categories_with_gaps(where, keep):
    a, b, _ = pair("strict")
    most, rows = largest(a, b, {"age": ALL["age"], "grade": [1, 2, 5, 10], "city": CITIES}, keep)
    assert_decided(a, b, most, rows, range_of=TABLE, where=where)


def test_boxes_and_their_unions_keep_only_valid_values(tmp_path):
    a, b, _ = pair("strict")
    boxes = [Box([17.5, 0, 0], [19.5, 3, 0]), Box([24, 4, 1], [25, 40, 2])]
    first = largest(a, b, {"age": [18, 19], "grade": [1, 2], "city": CITIES[:1]})
    second = largest(a, b, {"age": [24, 25], "grade": [5, 10], "city": CITIES[1:]})
    most = max(first[0], second[0])
    assert_decided(a, b, most, first[1] + second[1], region=boxes)
    result = reludiff.verify(a, b, boxes, most * 1.01, certificate=tmp_path / "proof")
    assert any("grade is only 1, 2, 5, 10" in note for note in result.notes)
    assert reludiff.check(tmp_path / "proof", a, b).claim.region.point_count == 12


def test_words_that_the_samples_lack_are_left_out():
    a, b, _ = pair("strict")
    values = {"age": [20, 21], "grade": [2, 5], "city": ["New York", "Rome"]}
    assert_decided(a, b, *largest(a, b, values), range_of=values)


@pytest.mark.parametrize("step", [None, 0.5, 1])
def test_a_radius_moves_integers_in_whole_values_and_words_not_at_all(step):
    a, b, _ = pair("strict")
    most, rows = largest(a, b, {"age": [19, 20, 21], "grade": [1, 2], "city": ["Rome"]})
    centre = {"city": "Rome", "grade": 2, "age": 20}
    assert_decided(a, b, most, rows, region=reludiff.around(centre, 1.5, step=step))


def test_directions_may_move_only_the_other_inputs():
    a, b, _ = pair("scalers")
    region = fitted(reludiff.around([20, 25, 1], 0.5, directions=[0, 2, 0]), a, b)
    assert (region.lower.tolist(), region.upper.tolist()) == ([20, 22.5, 1], [20, 27.5, 1])
    for changes in ({"directions": [1, 2, 0]}, {"brightness": 1}, {"contrast": 0.1}):
        with pytest.raises(InputError, match="age takes only whole numbers"):
            reludiff.verify(a, b, reludiff.around([20, 25, 1], **changes), 1)


def test_no_claim_reaches_the_engine_off_whole_values():
    a, b, _ = pair("strict")

    def region_of(given):
        return make_query(a, b, given, Within(1.0), {}).claim.region

    fine = SteppedBox(*([*map(Fraction, x)] for x in (["18.5", 1, 0], [21, 10, 2], ["1/2", 0, 0])))
    for given in (Box([18.2, 0.5, 0], [21, 10, 2.5]), fine):
        region = region_of(given)
        drawn = region.sample(500, np.random.default_rng(0))
        assert [sorted(set(column)) for column in drawn.T.tolist()] == [
            [19, 20, 21],
            [1, 2, 5, 10],
            [0, 1, 2],
        ]
        assert region_of(region) is region
    with pytest.raises(InputError, match="no value for grade, which takes only 1, 2, 5, 10"):
        region_of(Box([20, 3, 0], [20, 4.5, 0]))
    with pytest.raises(InputError, match="age takes only whole numbers"):
        region_of(Untied([Box([20, 1, 0, 19], [20, 1, 0, 20])], [3, 1, 2]))
    with pytest.raises(InputError, match="sample 1 has 3 for grade"):
        region_of(reludiff.range_of({"age": [1, 2], "grade": [1, 3], "city": CITIES[:2]}))


def test_networks_that_know_other_words_are_refused():
    a, _, _ = pair("strict")
    other = reludiff.load(a.model).model.__deepcopy__()
    for attribute in (each for node in other.graph.node for each in node.attribute if each.strings):
        attribute.strings[1] = b"Paris"
    with pytest.raises(InputError, match="only one has 'Oslo', 'Paris'"):
        reludiff.verify(a, other, range_of=TABLE, epsilon=1)


@pytest.mark.parametrize("seed", range(6))
def test_integers_and_one_hot_groups_of_a_float_model(seed):
    rng = np.random.default_rng(seed)
    weights, biases = [rng.normal(size=(8, 7)), rng.normal(size=(1, 8))], [rng.normal(size=8), [0]]
    a = Network.dense(weights, biases)
    b = Network.dense([w + rng.normal(size=w.shape) / 20 for w in weights], biases)
    names = ["rooms", "floor", "wall_a", "wall_b", "wall_c", "yes", "no"]
    samples = dict(
        zip(
            names,
            np.array([[-2, 0, 1, 0, 0, 1, 0], [3, 4, 0, 1, 0, 0, 1], [0, 0, 0, 0, 1, 0, 1]]).T,
            strict=True,
        )
    )
    x = np.array(
        [
            [rooms, floor, *wall, *answer]
            for rooms, floor, wall, answer in itertools.product(
                range(-2, 4), range(5), np.eye(3), np.eye(2)
            )
            if rooms + 2 * floor - 3 * wall[0] < 6
        ]
    )
    most = np.abs(b(x) - a(x)).max()
    region = {"range_of": samples, "integers": "rooms,1", "one_hot": ["wall_*", "yes,no"]}
    region["where"] = "rooms + 2*floor - 3*wall_a < 6"
    assert reludiff.verify(a, b, epsilon=most * 1.0001, **region).verdict == "verified"
    found = reludiff.verify(a, b, epsilon=most * 0.9999, **region).counterexample
    assert found.input.tolist() in x.tolist()


def test_rules_must_hold_of_the_samples():
    a = Network.dense([np.ones((1, 2))], [[0]])
    with pytest.raises(InputError, match=r"sample 1 has 0\.5 for q"):
        reludiff.bound(a, a, range_of={"p": [1, 0], "q": [0, 0.5]}, integers="all")
    with pytest.raises(InputError, match="in sample 1, p, q are not one-hot"):
        reludiff.bound(a, a, range_of={"p": [1, 0], "q": [0, 0]}, one_hot=["p", "q"])


def test_a_constraint_on_a_grid_holds_just_where_it_does_of_the_inputs():
    ends = (["0.1", -1, 7, 1], ["0.5", 1, 7, 9], ["0.1", "1/2", 0, 0])
    grid = SteppedBox(*([*map(Fraction, x)] for x in ends), listed={3: [1, 2, 9]})
    for text in ("3*x[0] - x[1] + x[2] <= 7.9", "x[0] + x[1] > 0.3", "x[3] < 9", "-2*x[3] <= -4"):
        (halfspace,) = halfspaces_of(text, Intake(), 4)
        cut = grid.where([halfspace])
        for point in itertools.product(range(5), range(5), range(3)):
            x = [Fraction(repr(v)) for v in grid.inputs_at(np.array([point], float))[0].tolist()]
            excess = sum(c * x[i] for i, c in halfspace.terms) - halfspace.threshold
            assert cut.holds(np.array(point, float), 0) == (
                excess > 0 if halfspace.strict else excess >= 0
            )
    assert cut.definition() != grid.definition()
    with pytest.raises(InputError, match="not evenly spaced"):
        grid.where(halfspaces_of("x[3] + x[0] < 3", Intake(), 4))
    again = SteppedBox.from_terms(grid.terms(), [4])
    assert again.sides(0) == ["[1/10, 1/2] by 1/10", "[-1, 1] by 1/2", "[7, 7]", "{1, 2, 9}"]
