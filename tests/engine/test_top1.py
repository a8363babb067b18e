"""Top-1 with a focus: its cases, many classes, and whether A is unstable by itself."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from reludiff import Box, InputError, check
from reludiff.certificate.contents import CertificateError
from reludiff.certificate.storage import read_certificate
from reludiff.claim.focus import MAX_CLASSES, Focus
from reludiff.claim.sign_off import combined
from reludiff.engine.cases import case_table, first_bounds
from reludiff.exact import outputs_violate
from reludiff.network import Network, Softmax
from reludiff.network.stages import Hazard
from reludiff.question import SameClass
from tests.engine.containment import cases_met, rows_at
from tests.engine.problems import close_pair, cube, is_inside, linear, verify
from tests.oracles import generators, milp

QUESTIONS = [
    SameClass(),
    SameClass(argmin=True),
    SameClass(0.3),
    SameClass(0.7),
    SameClass(0.6, argmin=True),
]


def breaks(question, of_a, of_b):
    """The claim as it is worded, class by class."""
    a, b = (-of_a, -of_b) if question.argmin else (of_a, of_b)
    sureness = a if question.scores == "probabilities" else np.exp(a) / np.exp(a).sum()
    return any(
        a[i] == a.max() and sureness[i] >= (question.confidence or 0) and (b >= b[i]).sum() > 1
        for i in range(len(a))
    )


def random_focus(rng, classes, boxes):
    weighed = rng.permutation(classes)[: rng.choice([0, *range(2, classes + 1)])]
    picks = int(rng.integers(len(weighed) + 1))
    leads = rng.integers(classes, size=0 if picks == classes else boxes)
    return Focus(tuple(leads.tolist()), tuple(weighed.tolist()), picks)


@pytest.mark.parametrize("question", [*QUESTIONS, SameClass(0.6, scores="probabilities")])
def test_with_any_focus_a_case_holds_wherever_the_claim_is_false(question):
    """The search and the checker number the cases alike, and replay agrees. Halves make ties."""
    rng, outputs, seen = np.random.default_rng(0), (5, 0, 3, 1, 4), set()
    for _ in range(16):
        focus, box = random_focus(rng, len(outputs), 3), int(rng.integers(3))
        table = case_table(question, outputs, 3, focus)
        concerns = first_bounds(table, 3)[box] > 0
        for _ in range(8):
            a = rng.integers(-3, 4, 6) * rng.choice([0.5, 1.5])
            b = a + rng.integers(-2, 3, 6) * rng.choice([0.5, 1.5])
            is_false = breaks(question, a[list(outputs)], b[list(outputs)])
            rows = rows_at(table, *([Fraction(y) for y in side] for side in (a, b)))
            met = concerns & cases_met(table, np.array(rows, float))
            assert met.any() or not is_false
            assert met.any() == is_false or focus.picks < len(outputs)
            assert outputs_violate(question, a, b, outputs, box) == is_false
            seen.add((is_false, bool(met.any())))
    assert seen == {(True, True), (False, True), (False, False)}


@pytest.mark.parametrize("confidence", [None, 0.55])
def test_among_twenty_classes_it_agrees_with_the_exact_answer(confidence, tmp_path):
    """All but three classes lie far behind, so the answer is that for the three."""
    verdicts = set()
    for seed in range(8):
        pair = close_pair(seed, [2, 4, 3], 0.3)
        box = generators.random_box(np.random.default_rng(seed), 2, 3.0 if confidence else 0.7)
        changes = milp.class_change_margin(*pair, box, confidence, False) > 0
        a, b = (with_stragglers(network, 17) for network in pair)
        result = verify(a, b, box, top1=True, confidence=confidence, certificate=tmp_path / "proof")
        assert result.verdict == ("falsified" if changes else "verified")
        assert check(tmp_path / "proof", a, b).verdict == result.verdict
        verdicts.add(result.verdict)
    assert len(verdicts) == 2


def with_stragglers(network, count):
    (first, last), biases = [s.terms[0].map.weights for s in network.stages], network.stages
    weights = np.vstack([np.zeros((count, last.shape[1])), last])
    return Network.dense([first, weights], [biases[0].bias, [*[-200] * count, *biases[1].bias]])


def compass(shift=0.0, classes=1000):
    """Classes 700, 70 and 7 win to the right, at the top and to the left. The others are noise."""
    rng = np.random.default_rng(0)
    weights, bias = rng.normal(size=(classes, 2)) / 4, rng.normal(size=classes) - 12
    weights[[700, 70, 7]], bias[[700, 70, 7]] = [[8, 0], [0, 8], [-8, 0]], [shift, 0, 0]
    return linear(weights, bias)


RIGHT, LEFT, ACROSS = Box([0.5, -1], [1, 0.3]), Box([-1, -1], [-0.5, 0.3]), Box([-0.9, 0], [1, 0.8])


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize(
    ("region", "confidence", "leads", "picks"),
    [([RIGHT, LEFT], None, (700, 7), set()), (ACROSS, 0.9, (70,), {7, 70, 700})],
)
def test_a_thousand_classes_are_certified_and_resumed(
    region, confidence, leads, picks, arithmetic, tmp_path
):
    a, b = compass(), compass(0.01)
    if arithmetic == "float32":
        head = Softmax([range(1000)])
        a, b = (replace(n, stages=(replace(n.stages[0], activation=head),)) for n in (a, b))
    files = {"certificate": tmp_path / "proof", "checkpoint": tmp_path / "saved"}
    for _ in "first", "resumed":
        options = {"confidence": confidence, "arithmetic": arithmetic, **files}
        result = verify(a, b, region, top1=True, **options)
        assert (result.verdict, result.empty) == ("verified", None)
    focus = read_certificate(files["certificate"]).evidence.focus
    assert (focus.leads, set(focus.weighed[: focus.picks])) == (leads, picks)
    assert check(files["certificate"], a, b).verdict == "verified"


@pytest.mark.parametrize(("shift", "confidence"), [(1e-7, None), (3.0, 0.9)])
def test_among_a_thousand_classes_a_change_is_found_beside_a_boundary(shift, confidence):
    a, b = compass(), compass(shift)
    result = verify(a, b, ACROSS, top1=True, confidence=confidence)
    x = result.counterexample.input
    assert is_inside(x, ACROSS)
    assert breaks(SameClass(confidence), a(x), b(x))
    assert result.to_json()["a_changes_class"] is True
    assert any("A itself changes class" in note for note in result.notes)


@pytest.mark.parametrize("confidence", [None, 0.7])
def test_a_claim_that_b_alone_breaks_is_not_blamed_on_a(confidence):
    result = verify(compass(), compass(-4.0), RIGHT, top1=True, confidence=confidence)
    assert (result.verdict, result.a_changes_class) == ("falsified", False)
    assert any("A itself keeps its class" in note for note in result.notes)


def test_that_a_keeps_its_class_is_withdrawn_with_the_bounds():
    a = replace(linear([[1.0], [0.0]], [2.0, 0.0]), hazards=(Hazard("Gemm", "wraps", "avoid it"),))
    result = verify(a, a, cube(1), top1=True, arithmetic="float32")
    assert (result.reason, result.a_changes_class) == ("runtime", None)
    assert not any("keeps its class" in note for note in result.notes)


def test_where_a_ties_the_result_names_the_class_that_b_drops():
    a, b = linear([[0.0], [0.0]], [1.0, 1.0]), linear([[0.0], [0.0]], [1.0, 0.0])
    classes = verify(a, b, cube(1), top1=True).classes
    assert (classes.a, classes.b) == (1, 0)


def test_many_samples_say_around_which_a_is_unstable():
    a, b = linear([[1.0], [0.0]], [0.0, 0.0]), linear([[-1.0], [0.0]], [0.0, 0.0])
    results = [verify(a, b, Box([x - 1], [x + 1]), top1=True) for x in (5.0, 0.0)]
    whole = combined(results, 2)
    assert whole.a_changes_class
    assert whole.notes[-1].endswith("around some of the samples. (sample 1)")


def test_a_boundary_that_b_shares_is_never_verified():
    """The tie at 1/3 is no float."""
    a = linear([[3.0], [0.0]], [0.0, 1.0])
    result = verify(a, a, cube(1), top1=True)
    assert (result.verdict, result.a_changes_class) == ("unknown", True)


@pytest.mark.parametrize(
    "focus",
    [
        None,
        Focus((700,)),
        Focus((7, 700)),
        Focus((700, 1000)),
        Focus((700, -993)),
        Focus((700, 7.0)),
        Focus((), (700, 7), 2),
        Focus((700, 7), (7, 7), 1),
        Focus((700, 7), (7,), 1),
        Focus((700, 7), (7, 70), 3),
    ],
)
def test_a_focus_that_does_not_fit_is_rejected(focus, tmp_path):
    a, b = compass(), compass(0.01)
    verify(a, b, [RIGHT, LEFT], top1=True, certificate=tmp_path / "proof")
    certificate = read_certificate(tmp_path / "proof")
    with pytest.raises(CertificateError):
        check(certificate._replace(evidence=certificate.evidence._replace(focus=focus)), a, b)


def test_too_many_classes_or_cases_are_refused():
    a = linear(np.ones((MAX_CLASSES + 1, 1)), np.zeros(MAX_CLASSES + 1))
    with pytest.raises(InputError, match="from 2 to 32,768 outputs, not 32,769"):
        verify(a, a, cube(1), top1=True)
    with pytest.raises(InputError, match="verify fewer at a time"):
        case_table(SameClass(), range(1000), 500, Focus(tuple(range(500))))
