import gzip
import math
import operator
import random
from fractions import Fraction

import pytest

from reludiff import Network, load, save
from reludiff.formats.vnnlib import formulas, read_vnnlib
from reludiff.question import Case, Constraint
from reludiff.support.errors import InputError
from tests.formats.mutations import mutants
from tests.shared_data import shared

ONE = "(declare-const X_0 Real)(declare-const Y_0 Real)\n"
PLANE = ONE + "(declare-const X_1 Real)"
NETWORKS = """\
(vnnlib-version <2.0>)
(declare-network f (declare-input X real [2]) (declare-output Y real [2, 3]))
(declare-network g (isomorphic-to f) (declare-input U real [2]) (declare-output V real [2, 3]))
"""
BOUNDS = "(assert (and (>= X[0] -1.0) (<= X[0] 1.0) (>= U[1] -1.0) (<= X[1] 1.0)))\n"
TIES = "(assert (== X[0] U[0]))\n(assert (== U[1] X[1]))\n"
PAIR = NETWORKS + BOUNDS + TIES
DIFFERS = "(assert (> V[0,0] Y[0,0]))"


@pytest.fixture
def read(write):
    return lambda text: read_vnnlib(write("a.vnnlib", text))


def ends(region):
    return [(box.lower.tolist(), box.upper.tolist()) for box in region.boxes]


@pytest.mark.parametrize(
    "assertions",
    [
        "(assert (>= X_0 -1e0))(assert (<= X_0 2))",
        "; a comment (with parentheses\n(assert (<= (- 1) X_0 2.))",
        "(assert (>= (* (- 2) X_0) (- 4))) (assert (<= -3 (* X_0 3))) (assert (<= (* 0 X_0) 9))",
        "(assert (or (and (and (>= (+ X_0 X_0 1) -1)) (or (<= (/ X_0 4) 0.5)))))",
        "(assert (not (or (< X_0 -1) (> (- X_0 1 1) 0))))",
        "(assert (<= -5 X_0 2)) (assert (<= -1 X_0 7)) (assert (<= Y_0 X_0)) (check-sat)",
        "(assert (or (and (<= -1 X_0 2) (<= Y_0 0)) (and (<= -1 X_0 2) (>= Y_0 1))))",
        "(assert (or (<= -1 X_0 2) (<= 4 X_0 3)))",
        "(assert (<= -1 X_0 2))" + "(assert (or (<= Y_0 0) (>= Y_0 1)))" * 100,
        "(assert " + "(and (or " * 99 + "(<= -1 X_0 2)" + "))" * 99 + ")",
    ],
    ids=range(10),
)
def test_spellings_of_one_box(read, assertions):
    spec = read(ONE + assertions)
    assert ends(spec.region) == [([-1], [2])]
    assert spec.question is None


def test_unions_multiply_out(read):
    text = "(assert (or (<= 0 X_0 1) (<= 2 X_0 3)))\r\n(assert (or (= X_1 4) (<= 5 X_1 6)))"
    assert ends(read(gzip.compress((PLANE + text).encode())).region) == [
        ([0, 4], [1, 4]),
        ([0, 5], [1, 6]),
        ([2, 4], [3, 4]),
        ([2, 5], [3, 6]),
    ]


def test_ends_are_rounded_outwards_and_witnesses_keep_inside(read):
    (box,) = read(ONE + "(assert (>= (* 3 X_0) 1)) (assert (< X_0 2))").region.boxes
    assert box.lower[0] < Fraction(1, 3) < box.inner[0][0] == math.nextafter(box.lower[0], 1)
    assert (box.upper[0], box.inner[1][0]) == (2, math.nextafter(2, 0))


def test_a_pair_has_a_question(read):
    spec = read(PAIR + "(assert (< (- V[1, 2] (* 2.0 Y[0,1])) 0.1))")
    assert ends(spec.region) == [([-1, -1], [1, 1])]
    constraint = Constraint(((1, 2),), ((5, -1),), Fraction("-0.1"), strict=True)
    assert spec.question.cases == (Case((constraint,)),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "declares no input"),
        (ONE + "(assert (<= X_0 1))", "X_0 is unbounded below"),
        (ONE + "(assert (or (<= 0 X_0 1) (<= Y_0 0)))", "X_0 is unbounded"),
        (ONE + "(assert (<= 1 X_0 0.99999999999999999999))", "empty: the bounds on X_0"),
        (ONE + "(assert (and (< 1 X_0) (<= X_0 1)))", "empty: the bounds on X_0"),
        (ONE + "(assert (< 1 0))", "empty: its assertions are always false"),
        (ONE + "(assert (<= 0 X_0 1e400))", "too large for float64"),
        (ONE + "(assert (<= 0 X_0 1e99999999))", "line 2: .* past the limit"),
        (ONE + "(assert (<= X_0 (* 1e999 1e999 1e999)))", "line 2: .* limit of 8192 bits"),
        (ONE + "(assert (<= X_0 (/ 1 0)))", "line 2: this divides by zero"),
        (ONE + "(assert (<= X_0 1,5))", "line 2: '1,5' is not a finite number"),
        (ONE + "(assert (<= X_1 1))", "line 2: 'X_1' is neither a number nor a declared"),
        (ONE + "(assert (<= (* X_0 X_0) 1))", "line 2: nonlinear"),
        (ONE + "(assert (<= (abs X_0) 1))", "line 2: the arithmetic operator 'abs'"),
        (ONE + "(assert (forall X_0 1))", "line 2: the operator 'forall'"),
        (ONE + "(assert (<= X_0 1)\n", r"line 2: this '\(' is never closed"),
        (ONE + "(assert (<= X_0 1)))", r"line 2: expected '\(', but found '\)'"),
        (ONE + "(assert ())", "line 2: expected an operator"),
        (ONE + "(push 1)", "line 2: the command 'push'"),
        (ONE + "(" * 100_000, "line 2: it is nested deeper than the limit"),
        (ONE + ONE, "line 2: 'X_0' is declared twice"),
        (ONE + "(declare-const X_99999999999 Real)", "more than the limit"),
        (ONE + "(declare-const X_1 Int)", "type 'Int'"),
        (PLANE + "(assert (<= 0 X_0 X_1))", "X_0 is unbounded above"),
        (PLANE + "(assert (<= 1 X_0 X_1 0))", "empty: its constraints contradict"),
        (NETWORKS + BOUNDS + DIFFERS, r"X\[1\] is unbounded below"),
        (PAIR.replace("(== X[0] U[0])", "true") + DIFFERS, r"tie it by \(== X\[0\] U\[0\]\)"),
        (PAIR + "(assert (< X[0] U[0]))" + DIFFERS, "empty: its constraints contradict"),
        (PAIR, "no constraint on the outputs"),
        (PAIR + "(assert (<= X[0] Y[0,0]))", "mix inputs with outputs"),
        (PAIR + "(assert (<= Y[0,3] 0))", r"line 7: .* not an element of shape \[2, 3\]"),
        (PAIR + "(assert (<= Y[0] 0))", "not an element of shape"),
        (PAIR + "(assert (!= Y[0,0] 0))" * 40, "limit of 50,000 cases"),
        (NETWORKS + "(declare-network h)", "a third network"),
        (NETWORKS + ONE, "mixes declare-const"),
        (NETWORKS.replace("U real [2]", "U real [3]"), "2 and 3 inputs"),
        (NETWORKS.replace("[2]", "[99999,99999]"), "more than the limit"),
        (NETWORKS.replace("2.0", "3.0"), "line 1: only versions"),
        (
            PAIR.replace("(isomorphic-to f)", '(declare-hidden H real [] "h")')
            + "(assert (> H 0))",
            "hidden variables",
        ),
    ],
    ids=range(39),
)
def test_what_cannot_be_decided_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=rf"a\.vnnlib.*{message}"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        PAIR + "(assert (or (> V[0,0] (+ Y[0,0] 0.05)) (not (<= (* 2 Y[1,2]) (/ 1 3)))))",
        PLANE
        + "(assert (or (and (<= -1e0 X_0 (- 2 1)) (<= Y_0 0)) (= X_0 3)))(assert (< 0 X_1 1))",
    ],
    ids=["2.0", "1.0"],
)
def test_damaged_specs_are_refused_or_give_a_region(read, text):
    accepted = 0
    for mutant in mutants(text):
        try:
            accepted += read(mutant).region.size > 0
        except InputError:
            continue
    assert accepted > 20


COMPARISONS = {
    "GreaterThan": operator.gt,
    "GreaterEqual": operator.ge,
    "LessThan": operator.lt,
    "LessEqual": operator.le,
    "Equal": operator.eq,
    "NotEqual": operator.ne,
}


def official_value(node, point):
    """Evaluate the official parser's tree exactly. `point` maps a name and indices to a value."""
    kind = type(node).__name__
    if kind == "Var":
        return point[node.name, *node.indices]
    if hasattr(node, "lexeme"):
        return Fraction(node.lexeme)
    parts = [official_value(child, point) for child in node.children()]
    if kind in COMPARISONS:
        return COMPARISONS[kind](*parts)
    if kind in ("Negate", "Minus"):
        return -parts[0] if kind == "Negate" else parts[0] - sum(parts[1:])
    return {"Plus": sum, "Multiply": math.prod, "And": all, "Or": any, "Assertion": all}[kind](
        parts
    )


def violates(spec, x, a, b):
    def holds(constraint):
        total = sum(c * a[i] for i, c in constraint.a) + sum(c * b[i] for i, c in constraint.b)
        return total > constraint.threshold if constraint.strict else total >= constraint.threshold

    inside = {
        i
        for i, box in enumerate(spec.region.boxes)
        if all(low <= v <= high for low, v, high in zip(box.inner[0], x, box.inner[1], strict=True))
    }
    return any(
        inside.intersection(case.boxes or inside) and all(map(holds, case.constraints))
        for case in spec.question.cases
    )


def random_term(rng, depth):
    number = f"{rng.randint(-4, 4) / 2}"
    if not depth:
        return f"{rng.choice('YV')}[{rng.randrange(2)},{rng.randrange(3)}]"
    left, right = random_term(rng, depth - 1), random_term(rng, 0)
    return rng.choice(
        [
            f"(+ {left} {right} {number})",
            f"(- {left} {right} {number})",
            f"(- {left})",
            f"(* {number} {left})",
        ]
    )


def random_condition(rng, depth):
    if depth:
        parts = [random_condition(rng, depth - 1) for _ in range(2)]
        if rng.random() < 0.3:
            bound = f"({rng.choice(['<', '>='])} {rng.choice('XU')}[{rng.randrange(2)}] 0.5)"
            parts[0] = f"(and {bound} {parts[0]})"
        return f"({rng.choice(['and', 'or'])} {' '.join(parts)})"
    comparison = rng.choice(["<", "<=", ">", ">=", "==", "!="])
    return f"({comparison} {random_term(rng, 2)} {random_term(rng, 1)})"


def test_random_pairs_mean_what_the_official_parser_reads(read):
    vnnlib = pytest.importorskip("vnnlib")
    rng, outcomes = random.Random(0), []
    for _ in range(40):
        text = PAIR + f"(assert {random_condition(rng, 3)})\n"
        spec, official = read(text), vnnlib.parse_query_string(text)
        for _ in range(25):
            x, a, b = ([Fraction(rng.randint(-2, 3), 2) for _ in range(n)] for n in (2, 6, 6))
            point = {(name, i): x[i] for name in "XU" for i in range(2)}
            point |= {(n, *divmod(i, 3)): y[i] for n, y in (("Y", a), ("V", b)) for i in range(6)}
            outcomes.append(all(official_value(node, point) for node in official.assertions))
            assert violates(spec, x, a, b) == outcomes[-1], text
    assert 100 < sum(outcomes) < 900


def test_the_isomorphic_spec_agrees_with_the_official_parser():
    vnnlib = pytest.importorskip("vnnlib")
    path = shared("pairs/isomorphic/epsilon_0.05.vnnlib")
    spec, official = read_vnnlib(path), vnnlib.parse_query_file(str(path))
    assert [n.name for n in spec.networks] == [n.name for n in official.networks]
    rng, outcomes = random.Random(0), []
    for _ in range(200):
        x = [Fraction(v) for v in ("0.625", "0", "0", rng.choice(["0.4", "0.5"]), "-0.5")]
        a, b = ([Fraction(rng.randint(0, 3), 40) for _ in range(5)] for _ in "ab")
        values = {"X_f": x, "X_g": x, "Y_f": a, "Y_g": b}
        point = {(name, i): v for name, vector in values.items() for i, v in enumerate(vector)}
        outcomes.append(all(official_value(node, point) for node in official.assertions))
        assert violates(spec, x, a, b) == outcomes[-1]
    assert 20 < sum(outcomes) < 180


@pytest.mark.parametrize(
    ("name", "boxes", "inputs", "first_ends"),
    [
        ("models/marabou/test_exp_notation.vnnlib", 1, 1, (-1, 1)),
        ("models/marabou/test_mul_var_const.vnnlib", 1, 1, (0, 1)),
        ("models/vnncomp21/prop_6.vnnlib", 2, 5, (-0.129289109, 0.700434925)),
        ("models/vnncomp22/lindex_200.vnnlib.gz", 200, 1, (0.0027011514175683, 0.0027013614308089)),
        ("pairs/pruned/sigma_0.1.vnnlib", 1, 16, (-0.1, 0.1)),
        ("pairs/pruned/mnist_0_local_15.vnnlib", 1, 784, (0, 0)),
    ],
)
def test_published_specs(name, boxes, inputs, first_ends):
    region = read_vnnlib(shared(name)).region
    assert (len(region.boxes), region.size) == (boxes, inputs)
    box = region.boxes[0]
    assert (box.lower[0], box.upper[0]) == pytest.approx(first_ends, rel=1e-15)


@pytest.mark.parametrize(("declared", "arithmetic"), [("real", None), ("float32", "float32")])
def test_the_region_carries_the_declared_type(read, declared, arithmetic):
    assert read(PAIR.replace("real ", f"{declared}\n") + DIFFERS).region.arithmetic == arithmetic


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        *(("real", name, f"type '{name}'") for name in ("float16", "bfloat16", "float64", "int8")),
        ("V real", "V float32", "mixes real with float32"),
        ("isomorphic-to f", "isomorphic-to h", "must name the network above"),
    ],
)
def test_declarations_that_no_proof_covers(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(PAIR.replace(old, new) + DIFFERS)


def chain(hidden, weight=1.0):
    return Network.dense([[[weight] * 2] * hidden, [[1] * hidden] * 6], [[0] * hidden, [0] * 6])


def test_networks_must_stand_to_each_other_as_declared(read):
    isomorphic, equal = (
        read(PAIR.replace("isomorphic", w) + DIFFERS) for w in ("isomorphic", "equal")
    )
    isomorphic.check_fits(chain(3), chain(3, 2.0))
    equal.check_fits(chain(3), chain(3))
    with pytest.raises(InputError, match=r"isomorphic-to f, but .* \[3, 6\] and of \[4, 6\]"):
        isomorphic.check_fits(chain(3), chain(4))
    with pytest.raises(InputError, match="not the same network"):
        equal.check_fits(chain(3), chain(3, 2.0))


def test_a_model_must_have_the_declared_type(read, tmp_path):
    pytest.importorskip("onnx")
    save(chain(3, 0.1), tmp_path / "double.onnx")
    spec = read(PAIR.replace("real", "float32") + DIFFERS)
    with pytest.raises(InputError, match=r"declares float32 variables, but .* is double"):
        spec.check_fits(chain(3), load(tmp_path / "double.onnx"))


@pytest.mark.parametrize("form", ["(assert {})", "{}"])
@pytest.mark.parametrize(("unions", "limit"), [(15, "inputs in all"), (16, "50,000 cases")])
def test_an_oversized_union_is_refused_before_it_is_multiplied(
    read, monkeypatch, form, unions, limit
):
    monkeypatch.setattr(formulas, "product", None)
    names = "".join(f"(declare-const X_{i} Real)" for i in range(784))
    parts = "".join(form.format(f"(or (<= X_{i} 0) (>= X_{i} 1))") for i in range(unions))
    with pytest.raises(InputError, match=limit):
        read(names + (parts if "assert" in form else f"(assert (and {parts}))"))
