"""A spec's own question, constraints between inputs, and inputs that are not tied."""

import pickle
import random
from fractions import Fraction

import numpy as np
import pytest

from reludiff import Network, bound, load, read_vnnlib, save, verify
from reludiff.claim.constraints import Halfspace
from reludiff.claim.untied import Untied
from reludiff.formats.vnnlib import implied
from reludiff.question import Case, Constraint
from reludiff.support.errors import InputError
from tests.engine.problems import linear
from tests.formats.test_vnnlib import NETWORKS, ONE, PLANE, official_value
from tests.limits import HANG
from tests.shared_data import shared

UNIT = ONE + "(assert (<= 0 X_0 1))\n"
SINGLE = """(vnnlib-version <2.0>)
(declare-network f (declare-input X real [2]) (declare-output Y real [2, 3]))
"""


@pytest.fixture
def read(write):
    return lambda text, *networks: read_vnnlib(write("a.vnnlib", text), *networks)


def ends(region):
    return [(box.lower.tolist(), box.upper.tolist()) for box in region.roots]


def at_least(threshold, factor=1):
    return Constraint(((0, factor),), (), threshold)


def test_a_requirement_is_not_asked_of_a_pair_whose_second_breaks_it(read):
    spec = read(UNIT + "(assert (>= Y_0 2))")._replace(name="approved")
    a, b = linear([[1.0]], [0.0]), linear([[1.0]], [5.0])
    assert verify(a, a, spec.region, question=spec.requirement()).proves
    assert verify(b, spec).verdict == "falsified"
    for region, question in (spec.region, spec.requirement()), spec.posed():
        with pytest.raises(InputError, match="would go unchecked"):
            verify(a, b, region, question=question)


def test_the_networks_may_be_paths(read, tmp_path):
    save(linear([[1.0]], [0.0]), fits := tmp_path / "fits.onnx")
    save(linear([[1.0, 1.0]], [0.0]), wide := tmp_path / "wide.nnet")
    assert ends(read(UNIT, fits, str(fits)).region) == [([0], [1])]
    with pytest.raises(InputError, match=r"has 1 inputs, but .*wide.nnet has 2"):
        read(UNIT, wide)
    with pytest.raises(InputError, match="B is given, and A is not"):
        read(UNIT, None, fits)


def test_each_box_keeps_its_own_cases(read):
    low, high = "(<= 0 X_0 1)", "(<= 2 X_0 3)"
    spec = read(
        f"{ONE}(assert (or (and {low} (>= Y_0 5)) (and (<= 9 X_0 8) (>= Y_0 0))"
        f"(and {high} (or (>= Y_0 7) (<= Y_0 -1))) (and (<= Y_0 -1) {low})))"
    )
    assert spec.question is None
    assert ends(spec.region) == [([0], [1]), ([2], [3])]
    assert pickle.loads(pickle.dumps(spec)).requirement().cases == (
        Case((at_least(5),), (0,)),
        Case((at_least(1, -1),)),
        Case((at_least(7),), (1,)),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no constraint on the outputs"),
        ("(assert (or (>= Y_0 2) true))", "no constraint on the outputs"),
        ("(assert (or (>= Y_0 2) (>= X_0 0)))", "no constraint on the outputs"),
        ("(assert (>= (- Y_0 Y_0) 0))", "no constraint on the outputs"),
        ("(assert (>= Y_0 X_0))", "mix inputs with outputs"),
        ("(assert (or (>= Y_0 2) (and (<= X_0 0.5) (>= Y_0 1))))", "repeat an input's bounds"),
        ("(assert (!= Y_0 0))" * 40, "line 3: .* limit of 50,000 cases"),
    ],
    ids=range(7),
)
def test_a_spec_with_no_usable_question_is_still_a_region(read, text, message):
    spec = read(UNIT + text)
    assert ends(spec.region) == [([0], [1])]
    with pytest.raises(InputError, match=rf"a\.vnnlib.*{message}"):
        spec.requirement()


def test_declared_outputs_count_only_for_the_requirement(read):
    spec = read(UNIT + "(assert (>= Y_0 2))", Network.dense([[[1], [1]]], [[0, 0]]))
    with pytest.raises(InputError, match="has 1 outputs, but network has 2"):
        spec.requirement()


def test_a_float32_output_meets_the_rounded_number(read):
    text = UNIT.replace("Real", "float32") + "(assert (or (>= Y_0 0.7) (>= Y_0 0.1)))"
    below, above = (case.constraints[0].threshold for case in read(text).requirement().cases)
    assert below == float(np.float32(0.7)) < Fraction("0.7")
    assert above == Fraction("0.1") < float(np.float32(0.1))


def test_a_bound_is_on_the_part_that_coupled_inputs_leave(read):
    """B - A is X_1 - X_0 + 1, which is at most 1 where X_0 >= X_1, and 2 elsewhere."""
    a, b = Network.dense([[[1, 1]]], [[0]]), Network.dense([[[0, 2]]], [[1]])
    box = PLANE + "(assert (and (>= X_0 0) (<= X_0 1) (>= X_1 0) (<= X_1 1) {}))"
    result = bound(a, b, read(box.format("(>= X_0 X_1)")).region, timeout=HANG)
    assert result.lower_bound <= 1 <= result.upper_bound <= 1.05
    assert result.worst_input[0] >= result.worst_input[1]
    assert bound(a, b, read(box.format("true")).region).lower_bound == pytest.approx(2)


def test_a_published_constraint():
    spec = read_vnnlib(shared("deployed/public/vnnlib_acc/prop_far0_eps0.vnnlib.gz"))
    assert spec.region.constraints == (
        (Halfspace(((1, -1), (2, Fraction(2, 3))), Fraction(10, 3)),),
    )
    assert len(spec.requirement().cases) == 2


def test_a_fixed_input_enters_constraints_exactly(read):
    region = read(PLANE + "(assert (= X_0 0.1))(assert (= X_1 (* 5 X_0)))").region
    assert (region.lower[1], region.upper[1], region.constraints) == (0.5, 0.5, ())


def test_a_diamond_has_bounds_that_no_one_constraint_gives(read):
    faces = (f"(assert (<= (+ (* {p} X_0) (* {q} X_1)) 2))" for p in (1, -1) for q in (4, -4))
    assert ends(read(PLANE + "".join(faces)).region) == [([-2, -0.5], [2, 0.5])]


def test_implied_bounds_are_those_of_a_linear_program():
    linprog = pytest.importorskip("scipy.optimize").linprog
    rng, seen = np.random.default_rng(0), set()
    for _ in range(120):
        rows = rng.integers(-2, 3, (rng.integers(3, 9), 4))
        rows[:, 0] |= 1
        least = rng.integers(-4, 2, len(rows))
        floors = {(s, i): Fraction(-3) for s in (0, 1) for i in range(4) if rng.random() < 0.3}
        halfspaces = [
            Halfspace(tuple((i, Fraction(c)) for i, c in enumerate(row) if c), Fraction(t))
            for row, t in zip(rows.tolist(), least.tolist(), strict=True)
        ]
        found = implied.implied_floors(floors, halfspaces, implied.Budget())
        limits = [
            [x if (s, i) in floors else None for s, x in enumerate((-3, 3))] for i in range(4)
        ]
        if linprog(np.zeros(4), -rows, -least, bounds=limits).status:
            assert found is None
            seen.add("empty")
            continue
        for side, i in {(s, i) for s in (0, 1) for i in range(4)} - floors.keys():
            best = linprog(np.eye(4)[i] * (-1) ** side, -rows, -least, bounds=limits).fun
            assert found.get((side, i)) == pytest.approx(best, abs=1e-9)
            seen.add(best is None)
    assert seen == {"empty", True, False}


def test_implied_bounds_have_a_limit(read, monkeypatch):
    monkeypatch.setattr(implied, "MAX_STEPS", 3)
    with pytest.raises(InputError, match="state a lower and an upper bound"):
        read(PLANE + "(assert (<= 0 X_0 X_1 1))")


MONOTONE = """(vnnlib-version <2.0>)
(declare-network f (declare-input X real [2]) (declare-output Y real [1]))
(declare-network g (equal-to f) (declare-input U real [2]) (declare-output V real [1]))
(assert (and (<= X[0] 1.0) (>= X[0] -1.0) (== X[1] 0.227272727) (== X[1] U[1])))
(assert (and (>= X[0] U[0]) (>= U[0] -1.0)))
(assert ((+ Y[0] 0.01) < V[0]))
"""


@pytest.mark.parametrize(("slope", "verdict"), [(-0.5, "verified"), (-1.5, "falsified")])
def test_monotonicity(read, slope, verdict):
    network = Network.dense([[[1, 0], [1, -1]], [[1, slope]]], [[1, 0], [0]])
    spec = read(MONOTONE, network)
    assert spec.is_of_one_model
    assert (spec.region.of_b.tolist(), spec.region.upper[2]) == ([2, 1], 1)
    result = verify(network, network, spec.region, question=spec.question, timeout=HANG)
    assert result.verdict == verdict
    if witness := result.counterexample:
        x, u = witness.input, witness.parameters["input_b"]
        assert x[0] >= u[0]
        assert network(x) + 0.01 < network(u)


def comparison(rng, names):
    left, right = rng.choices(names, k=2)
    right = rng.choice([right, f"(- {right})", f"(+ {right} 0.5)", "0.5", "0.0"])
    return f"({rng.choice(['<', '<=', '>', '>=', '>=', '==', '!='])} {left} {right})"


def condition(rng, depth, inputs, outputs):
    """Every case says something of the outputs."""
    if not depth:
        return f"({rng.choice(['<', '>='])} {' '.join(rng.sample(outputs, 2))})"
    parts = [condition(rng, depth - 1, inputs, outputs) for _ in range(2)]
    parts = [f"(and {comparison(rng, inputs)} {p})" if rng.random() < 0.4 else p for p in parts]
    return f"({rng.choice(['and', 'or', 'or'])} {' '.join(parts)})"


def meets(terms, threshold, strict):
    total = sum(c * value for c, value in terms)
    return total > threshold if strict else total >= threshold


def violates(region, question, x, u, a, b):
    point = dict(enumerate(x))
    of_b = region.of_b.tolist() if isinstance(region, Untied) else range(len(x))
    if any(point.setdefault(entry, value) != value for entry, value in zip(of_b, u, strict=True)):
        return False
    inside = {
        k
        for k, box in enumerate(region.roots)
        if all(box.inner[0][i] <= value <= box.inner[1][i] for i, value in point.items())
        and all(
            meets([(c, point[i]) for i, c in terms], *rest)
            for terms, *rest in (region.constraints[k] if region.constraints else ())
        )
    }
    return any(
        inside.intersection(boxes or inside)
        and all(
            meets([(c, a[j]) for j, c in of_a] + [(c, b[j]) for j, c in of_b], *rest)
            for of_a, of_b, *rest in constraints
        )
        for constraints, boxes in question.cases
    )


@pytest.mark.parametrize(
    ("head", "ins", "outs"), [(SINGLE, "X", "Y"), (NETWORKS, "XU", "YV")], ids="12"
)
def test_random_specs_mean_what_the_official_parser_reads(read, head, ins, outs):
    vnnlib = pytest.importorskip("vnnlib")
    inputs = [f"{name}[{i}]" for name in ins for i in range(2)]
    outputs = [f"{name}[{i},{j}]" for name in outs for i in range(2) for j in range(3)]
    head += "".join(f"(assert (and (>= {x} -1.0) (<= {x} 1.0)))\n" for x in inputs)
    rng, outcomes, required = random.Random(0), [], 0
    for _ in range(60):
        tie = "(assert (== X[1] U[1]))" * (len(ins) == 2 and rng.random() < 0.5)
        text = f"{head}{tie}(assert {condition(rng, 2, inputs, outputs)})"
        try:
            spec = read(text)
        except InputError:
            readings = []  # refused as empty, which the points must bear out
        else:
            readings = [spec.posed()]
            try:
                readings.append((spec.region, spec.requirement()))
                required += 1
            except InputError:
                pass
        official = vnnlib.parse_query_string(text)
        for _ in range(25):
            x, u, a, b = ([Fraction(rng.randint(-1, 2), 2) for _ in range(n)] for n in (2, 2, 6, 6))
            u = u if len(ins) == 2 else x
            point = {(n, i): v[i] for n, v in (("X", x), ("U", u)) for i in range(2)}
            point |= {(n, *divmod(i, 3)): y[i] for n, y in (("Y", a), ("V", b)) for i in range(6)}
            outcomes.append(all(official_value(node, point) for node in official.assertions))
            found = {violates(*reading, x, u, a, b) for reading in readings} or {False}
            assert found == {outcomes[-1]}, text
    assert 200 < sum(outcomes) < 1300
    assert required > 10 or len(ins) == 2


TENSORS = """(vnnlib-version <2.0>)
(declare-network f
  (declare-input Q real [1, 1] {}) (declare-input P real [1, 1] {})
  (declare-output D real [1, 1] {}) (declare-output S real [1, 1] {}))
(assert (and (<= 0 Q[0,0] 1) (<= 2 P[0,0] 3) (>= D[0,0] 4)))
"""
UNNAMED = TENSORS.format(*[""] * 4)
NAMED = TENSORS.format('"q"', '"p"', '"difference"', '"sum"')


@pytest.fixture
def two_by_two():
    parser = pytest.importorskip("onnx.parser")
    return load(
        parser.parse_model("""<ir_version: 8, opset_import: ["": 13]>
        g (float[1,1] p, float[1,1] q) => (float[1,1] sum, float[1,1] difference) {
            sum = Add(p, q)
            difference = Sub(p, q)
        }""")
    )


@pytest.mark.parametrize(
    ("text", "lower", "output"),
    [(NAMED, [2, 0], 1), (UNNAMED.replace("Q", "X").replace("P", "W"), [0, 2], 0)],
    ids="12",
)
def test_tensors_go_by_their_onnx_names_or_else_in_order(read, two_by_two, text, lower, output):
    spec = read(text, two_by_two)
    assert spec.region.lower.tolist() == lower
    assert spec.requirement().cases[0].constraints[0].a == ((output, 1),)


def test_onnx_names_are_never_guessed(read, two_by_two):
    with pytest.raises(InputError, match="list them in the same order"):
        read(UNNAMED, two_by_two)  # Q and P, for the model's p and q
    with pytest.raises(InputError, match="needs the networks too"):
        read(NAMED)
    with pytest.raises(InputError, match="needs the networks too"):
        read(TENSORS.format("", "", '"difference"', '"sum"')).requirement()
    with pytest.raises(InputError, match=r"takes input 0 to be 'r', but those of g are 'p'"):
        read(NAMED.replace('"q"', '"r"'), two_by_two)
    with pytest.raises(InputError, match="takes output 1 to be 'sum'"):
        read(NAMED.replace('"difference"', '"sum"'), two_by_two).requirement()
