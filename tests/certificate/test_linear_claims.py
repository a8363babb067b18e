"""Specs, relative limits, constraints and untied inputs: from the search to a file and back."""

import json
import zlib
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from reludiff import (
    Box,
    CertificateError,
    InputError,
    Network,
    Region,
    check,
    load,
    save,
    truncate,
    verify,
)
from reludiff.certificate import limits, storage
from reludiff.certificate.statement import stated
from reludiff.certificate.storage import read_certificate, write_certificate
from reludiff.claim.constraints import Halfspace
from reludiff.claim.grid import SteppedBox
from reludiff.claim.untied import Untied
from reludiff.question import Avoids, Case, Constraint, Within
from tests.campaign.families import optima
from tests.campaign.optimum import QUESTIONS
from tests.certificate.test_storage import places
from tests.limits import HANG
from tests.shared_data import shared
from tests.toy_files import relu

SAMPLES = Path(__file__).parent / "samples"
ONE = Fraction(1)

ZERO = Network.dense([[[0.0, 0.0]]], [[0.0]])
LEAD = Network.dense([[[-1.0, 1.0]], [[1.0]]], [[0.0], [0.0]])  # relu(x1 - x0)
SQUARE = Box([0.0, 0.0], [1.0, 1.0])


def leading_by(most, strict=False):
    """x1 - x0 <= most"""
    return Halfspace(((0, ONE), (1, -ONE)), -Fraction(most), strict)


def reaches(threshold, boxes=None):
    return Case((Constraint(((0, ONE),), (), Fraction(threshold)),), boxes)


@pytest.fixture
def certified(tmp_path):
    """Return the certificate of a claim, once it is confirmed with the verdict that is due."""

    def run(verdict, a, b, region, question, **options):
        path, options = tmp_path / "proof", {"timeout": HANG, "threads": 1} | options
        assert (
            verify(a, b, region, question=question, certificate=path, **options).verdict == verdict
        )
        confirmed = check(path, a, b)
        assert (confirmed.verdict, confirmed.claim.question) == (verdict, stated(question))
        assert confirmed.claim.region.constraints == Region.of(region).constraints
        return read_certificate(path)

    return run


def assert_rejected(certificate, a, b, cause="do not prove|does not confirm", **changes):
    with pytest.raises(CertificateError, match=cause):
        check(certificate._replace(claim=certificate.claim._replace(**changes)), a, b)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("family", ["constrained", "untied", "discrete", "relative", "alone"])
def test_on_both_sides_of_a_solvers_optimum(certified, family, seed):
    """Neither side's evidence passes for the other's claim."""
    rng, margins = np.random.default_rng(seed), (0, 0)
    while not margins[0] > 1e-3 > -1e-3 > margins[1]:
        if (case := getattr(optima, family)(rng)).kind not in ("bound", "top-1"):
            ask = QUESTIONS[case.kind]
            asked = [ask(np.random.default_rng(seed), case, room) for room in (0.01, -0.01)]
            (true, false), margins = zip(*asked, strict=True)
    pair, branching = (case.a, None if case.kind == "alone" else case.b), ("auto", "neurons")
    proof = certified("verified", *pair, case.region(), true, branching=branching[seed % 2])
    witness = certified("falsified", *pair, case.region(), false)
    assert_rejected(proof, *pair, question=false)
    assert_rejected(witness, *pair, "does not violate", question=true)


def test_a_proof_rests_on_its_constraints(certified):
    proof = certified("verified", ZERO, LEAD, SQUARE.where([leading_by("1/10")]), Within(0.1001))
    assert check(proof, ZERO, LEAD).boxes == 1
    for region in Region([SQUARE]), SQUARE.where([leading_by("0.1002")]):
        assert_rejected(proof, ZERO, LEAD, region=region)


def test_each_box_has_its_own_constraints(certified):
    boxes, cut = Region([SQUARE, Box([0.9, 0.0], [1.0, 1.0])]), [leading_by("1/10")]
    proof = certified("verified", ZERO, LEAD, boxes.with_constraints([cut, []]), Within(0.2))
    assert_rejected(proof, ZERO, LEAD, region=boxes.with_constraints([[], cut]))


def test_a_box_that_its_constraints_leave_empty_is_closed(certified):
    boxes = Region([SQUARE, Box([0.0, 5.0], [1.0, 6.0])])
    certified("verified", ZERO, LEAD, boxes.where([leading_by(0)]), Within(0.01))


def test_a_witness_meets_the_constraints_exactly(certified):
    found = certified("falsified", ZERO, LEAD, SQUARE.where([leading_by("1/2")]), Within(0.25))
    on_the_edge = found._replace(evidence=np.array([0.25, 0.75]))
    assert check(on_the_edge, ZERO, LEAD).verdict == "falsified"
    beyond = found._replace(evidence=np.array([0.25, np.nextafter(0.75, 1)]))
    assert_rejected(beyond, ZERO, LEAD, "outside the region")
    strict = SQUARE.where([leading_by("1/2", strict=True)])
    assert_rejected(on_the_edge, ZERO, LEAD, "outside the region", region=strict)


def test_a_witness_on_an_equality_with_an_input_that_no_float_holds(certified):
    tenth = Fraction(1, 10)
    box, edge = Box.exact([tenth, 0], [tenth, 1]), leading_by("1/3")
    certified("falsified", ZERO, LEAD, box.where([edge, edge.opposite()]), Within(0.33))


def test_only_points_that_break_a_constraint_are_skipped(certified):
    grid = SteppedBox([0 * ONE] * 2, [ONE] * 2, [ONE / 4] * 2)
    proof = certified("verified", ZERO, LEAD, grid.where([leading_by("1/2", True)]), Within(0.3))
    assert check(proof, ZERO, LEAD).leaves == 19
    assert_rejected(proof, ZERO, LEAD, region=grid.where([leading_by("1/2")]))


def test_a_point_that_breaks_a_constraint_by_a_hair_is_skipped(certified):
    """Floats cannot tell this constraint from x0 >= x1, which (1, 1) meets."""
    grid, total = SteppedBox([0 * ONE] * 2, [ONE] * 2, [ONE] * 2), Network.dense([[[1, 1]]], [[0]])
    hair = Halfspace(((0, ONE), (1, -1 - Fraction(1, 10**30))), 0 * ONE)
    proof = certified("verified", ZERO, total, grid.where([hair]), Within(1.5))
    assert check(proof, ZERO, total).leaves == 2


@pytest.mark.parametrize("step", [0, 1])
def test_the_gaps_between_categories_and_pieces_are_kept(certified, step):
    """The networks differ only where x0 is near 2. With a step for x1, each point is evaluated."""
    peak = Network.dense([[[1.0, 1e-3]] * 3, [[1.0, -2.0, 1.0]]], [[-1.0, -2.0, -3.0], [0.0]])
    ends = [0 * ONE] * 2, [4 * ONE, ONE], [ONE, step * ONE]
    apart = [Box([0, 0], [1, 1]), Box([3, 0], [4, 1])]
    for gaps in {"listed": {0: [0, 1, 3, 4]}}, {"pieces": apart}:
        proof = certified("verified", ZERO, peak, SteppedBox(*ends, **gaps), Within(0.5))
        assert_rejected(proof, ZERO, peak, "tree|does not confirm", region=SteppedBox(*ends))
        certified("falsified", ZERO, peak, SteppedBox(*ends, **gaps), Within(5e-4))


def test_a_scikit_learn_pipeline_against_its_fp16_weights(cli, tmp_path):
    a, table = (shared(f"deployed/trained/table_pipeline.{kind}") for kind in ("onnx", "csv"))
    b, proof = tmp_path / "fp16.onnx", tmp_path / "proof"
    save(truncate(load(a)), b)
    for epsilon, verdict in (0.02, "verified"), (0.001, "falsified"):
        cli("verify", "--range-of", table, a, b, epsilon, "--certificate", proof)
        assert cli("check", proof, a, b, "--json").json()["verdict"] == verdict


def test_each_output_keeps_its_own_epsilon(certified):
    a, b = (Network.dense([[[0.0], [0.0], [0.0]]], [bias]) for bias in ([0, 0, 0], [1, 2, 3]))
    proof = certified("verified", a, b, Box([0], [1]), Within((3.1, 1.1)), outputs=[2, 0])
    assert_rejected(proof, a, b, question=Within((1.1, 3.1)))
    assert_rejected(proof, a, b, outputs=(0, 2))
    assert_rejected(proof, a, b, "epsilons", outputs=(2, 0, 1))


def test_rtol_is_of_a_and_not_of_b(certified):
    a, b, box = relu(-1.0), relu(-2.0), Box([1.0], [2.0])
    proof = certified("verified", a, b, box, Within(0.0, 1.001))
    for question in Within(0.0, 0.999), Within(1.999), Within(0.99, 0.5):
        assert_rejected(proof, a, b, question=question)


def test_factors_that_cancel_only_once_they_are_rounded(certified):
    """Equal networks differ by nothing, and so leave no other rounding to hide this one."""
    a, box, hair = relu(), Box([1.0], [2.0]), Fraction(1, 10**20)
    proof = certified("verified", a, a, box, Within(1e-30))
    is_met = Constraint(((0, hair - 1),), ((0, ONE),), hair)
    one_case = proof._replace(evidence=proof.evidence._replace(hints=()))
    assert_rejected(one_case, a, a, question=Avoids((Case((is_met,)),)))


def test_a_case_counts_in_its_own_boxes(certified):
    a, boxes = relu(), Region([Box([0.0], [1.0]), Box([0.0], [3.0]), Box([9.0], [9.0])])
    proof = certified("verified", a, None, boxes, Avoids((reaches(2, (0,)), reaches(4, (1,)))))
    for cases in (reaches(2, (1,)), reaches(4, (0,))), (reaches(2, (0,)), reaches(4)):
        assert_rejected(proof, a, None, question=Avoids(cases))
    found = certified("falsified", a, None, boxes, Avoids((reaches("1/2", (1,)),)))
    in_both = found._replace(evidence=np.array([0.75]))
    assert check(in_both, a).counterexample.output_a.tolist() == [0.75]
    assert_rejected(in_both, a, None, "does not violate", question=Avoids((reaches(0, (2,)),)))


def test_a_strict_case_needs_a_witness_beyond_its_threshold(certified):
    a = relu()
    found = certified("falsified", a, None, Box([0.0], [1.0]), Avoids((reaches(1),)))
    beyond = Avoids((Case((Constraint(((0, ONE),), (), ONE, strict=True),)),))
    assert_rejected(found, a, None, "does not violate", question=beyond)


def test_the_searchs_multipliers_fit_conditions_of_any_scale(certified):
    """No condition can be ruled out alone, but their sum can."""
    a, rows = Network.dense([np.eye(2)], [np.zeros(2)]), [(7, -3), (-5, 7), (-2, -4)]
    conditions = tuple(Constraint(((0, p * ONE), (1, q * ONE)), (), ONE / 99) for p, q in rows)
    proof = certified("verified", a, None, Box([-1, -1], [1, 1]), Avoids((Case(conditions),)))
    assert check(proof, a).own_boxes == 0
    without = proof._replace(evidence=proof.evidence._replace(hints=()))
    assert check(without, a).own_boxes > 0


def test_untied_inputs_are_not_taken_for_tied_ones(certified):
    a, near = relu(), [leading_by("1/10"), leading_by("-1/10").opposite()]
    region = Untied([SQUARE], [1]).where(near)
    proof = certified("verified", a, a, region, Within(0.11))
    assert check(proof, a).verdict == "verified"
    assert_rejected(proof, a, a, region=Untied([SQUARE], [1]))
    found = check(certified("falsified", a, a, region, Within(0.09)), a, a).counterexample
    assert 0.09 <= abs(found.parameters["input_b"] - found.input).item() <= 0.1 + 1e-15


def test_the_number_of_networks_is_the_certificates(certified):
    a, b, box = relu(), relu(2.0), Box([0.0], [1.0])
    of_one = certified("verified", a, None, box, Avoids((reaches(2),)))
    with pytest.raises(InputError, match="about one network, and two"):
        check(of_one, a, a)
    assert_rejected(of_one, b, None, "another network")
    about_b = Avoids((Case((Constraint((), ((0, ONE),), 2 * ONE),)),))
    assert_rejected(of_one, a, None, "about two networks", question=about_b)
    with pytest.raises(InputError, match="about two networks, and one"):
        check(certified("verified", a, b, box, Within(2.0)), a)


@pytest.mark.parametrize(
    ("number", "network", "verdict"),
    [
        (1, "1_1", "verified"),
        (2, "1_1", "verified"),
        (3, "1_7", "falsified"),
        (4, "1_1", "verified"),
    ],
)
def test_acas_xu_against_its_properties(cli, tmp_path, number, network, verdict):
    spec = shared(f"deployed/public/acasxu/prop_{number}.vnnlib")
    other = shared(f"deployed/public/acasxu/prop_{number % 4 + 1}.vnnlib")
    a, proof = shared(f"paper/nnet/ACASXU_run2a_{network}_batch_2000.nnet"), tmp_path / "proof"
    cli("verify", "--vnnlib", spec, a, "--certificate", proof)
    assert check(proof, a, vnnlib=spec).verdict == verdict
    with pytest.raises(CertificateError, match="is not that of"):
        check(proof, a, vnnlib=other)


# ---- Files ----

SAMPLES_OF_VERSION_4 = {
    "spec": ("verified", "no input meets the spec's 2 forbidden cases"),
    "relative": ("verified", "|B - A| < (0.2, 0.3, 0.3) + 0.01 * |A|, output by output"),
    "untied": ("verified", "|B - A| < 0.5"),
    "one_hot": ("verified", "|B - A| < 0.3"),
    "categories": ("verified", "|B - A| < 0.4"),
    "equality_witness": ("falsified", "|B - A| < 0.01"),
}


def networks_of(name):
    return [load(SAMPLES / f"{side}.nnet") for side in ("a" if name == "spec" else "ab")]


@pytest.mark.parametrize("name", SAMPLES_OF_VERSION_4)
def test_files_of_format_version_4(name, tmp_path):
    path = SAMPLES / f"{name}.proof"
    confirmed = check(path, *networks_of(name))
    assert path.read_bytes().startswith(b"reludiff certificate 4\n")
    assert (confirmed.verdict, confirmed.in_words) == SAMPLES_OF_VERSION_4[name]
    assert bool(confirmed.claim.region.constraints) == (name not in ("relative", "categories"))
    write_certificate(tmp_path / "again", read_certificate(path))
    assert parts(tmp_path / "again") == parts(path)


def parts(path):
    head, _, arrays = zlib.decompress(path.read_bytes().partition(b"\n")[2]).partition(b"\n")
    return json.loads(head), arrays


def packed(path, fields, arrays, version=4):
    content = json.dumps(fields).encode() + b"\n" + arrays
    path.write_bytes(b"reludiff certificate %d\n%s" % (version, zlib.compress(content)))
    return path


@pytest.mark.parametrize("name", SAMPLES_OF_VERSION_4)
def test_no_older_version_states_these_claims(name, tmp_path):
    for version in 1, 2, 3:
        with pytest.raises(CertificateError, match="malformed"):
            read_certificate(packed(tmp_path / "file", *parts(SAMPLES / f"{name}.proof"), version))


@pytest.mark.parametrize("name", ["spec", "relative", "untied"])
def test_a_wrong_value_in_any_new_field_is_rejected(name, tmp_path):
    (fields, arrays), networks = parts(SAMPLES / f"{name}.proof"), networks_of(name)
    new = {key: fields[key] for key in fields.keys() & {"question", "constraints", "of_b", "alone"}}
    for container, key in places(new):
        right = container[key]
        for container[key] in ({"?": 1}, [[1.5]], -7, 10**30, float("nan"), "1/0"):
            with pytest.raises(CertificateError):
                check(packed(tmp_path / "file", fields | new, arrays), *networks)
        container[key] = right


def test_inner_ends_must_lie_in_their_boxes(tmp_path):
    fields, arrays = parts(SAMPLES / "equality_witness.proof")
    at = 2 * 8 * fields["shapes"]["lower"][1]
    moved = arrays[:at] + np.array(-99.0, "<f8").tobytes() + arrays[at + 8 :]
    with pytest.raises(CertificateError, match="inner ends"):
        read_certificate(packed(tmp_path / "file", fields, moved))


class Ball(Region):
    pass


@pytest.mark.parametrize(
    ("region", "question", "cause"),
    [
        (Ball([SQUARE]), Within(2.0), "this kind of region"),
        (SQUARE.where([leading_by(Fraction(1, 3**5000))]), Within(2.0), "2,300 digits"),
    ],
)
def test_what_no_file_can_state_is_refused(region, question, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        verify(ZERO, LEAD, region, question=question, certificate=tmp_path / "proof")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("region", "cause"),
    [(SQUARE, "spec is too large"), (SQUARE.where([leading_by(0)]), "too many constraints")],
)
def test_limits_on_cases_and_constraints(certified, monkeypatch, region, cause):
    question = Avoids((reaches(2), reaches(3))[: 2 if region is SQUARE else 1])
    proof = certified("verified", LEAD, None, region, question)
    monkeypatch.setattr(limits, "MAX_ENTRIES", 1)
    assert_rejected(proof, LEAD, None, cause)
    with pytest.raises(InputError, match=cause):
        certified("verified", LEAD, None, region, question)
    monkeypatch.setattr(storage, "MAX_JSON_BYTES", 99)
    with pytest.raises(InputError, match="claim is too large"):
        certified("verified", LEAD, None, region, question)
