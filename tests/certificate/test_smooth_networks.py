"""Certificates of networks with smooth curves and products, on both of the checker's routes."""

from dataclasses import replace

import numpy as np
import pytest

from reludiff import Box, CertificateError, Network, bound, check, verify
from reludiff import network as nn
from reludiff.certificate.contents import Proof, Split
from reludiff.certificate.schedule import OnWindows, schedule_for
from reludiff.certificate.storage import read_certificate
from reludiff.certificate.trusted import maps
from reludiff.certificate.trusted.layers import pair_of
from reludiff.lowering import Link
from reludiff.network import Dense, Stage, Term
from reludiff.question import Within
from tests.certificate.test_bounds import OUTPUTS, bounds_that_hold
from tests.certificate.test_convolutions import paired_on, random_cnn
from tests.certificate.test_rejecting import bare, code
from tests.limits import HANG
from tests.oracles import blocks, generators


def two_layers(rng, kind, outputs):
    return generators.random_network(rng, (kind,), inputs=2, outputs=outputs, depth=2)


@pytest.mark.usefixtures("quietly")
@pytest.mark.parametrize("has_forms", [False, True])
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(("tanh", "square", *generators.CURVED))))
def test_ranges_and_rows_hold_through_curves(seed, kind, has_forms, monkeypatch):
    rng = np.random.default_rng(seed)
    a = two_layers(rng, kind, OUTPUTS)
    b = generators.perturbed(rng, a, (1e-6, 0.3)[seed % 2])
    joint = paired_on(a, b, Box([-1, -1], [1, 1]), "float32" if seed % 4 == 1 else "real")
    assert np.isfinite(bounds_that_hold(rng, joint, seed, has_forms, monkeypatch)).all()


def assert_only_the_true_claim_checks(a, b, box, path, **options):
    ends = bound(a, b, box, gap=0.2, timeout=HANG, threads=1, **options)
    epsilon = 1.01 * ends.upper_bound
    verify(a, b, box, epsilon, certificate=path, timeout=HANG, threads=1, **options)
    assert check(path, a, b).verdict == "verified"

    true = read_certificate(path)
    false = true._replace(claim=true.claim._replace(question=Within(0.999 * ends.lower_bound)))
    with pytest.raises(CertificateError, match="do not prove"):
        check(false, a, b)


@pytest.mark.parametrize(
    "make", [blocks.gated, blocks.normalised, blocks.attention, blocks.recurrent]
)
def test_a_proof_about_products_checks_and_proves_nothing_false(make, tmp_path):
    rng = np.random.default_rng(1)
    a = make(rng)
    b, box = generators.perturbed(rng, a, 0.01), generators.random_box(rng, a.input_size, 0.1)
    assert_only_the_true_claim_checks(a, b, box, tmp_path / "proof")


def test_a_proof_about_smooth_convolutions_checks_and_proves_nothing_false(tmp_path, monkeypatch):
    monkeypatch.setattr(maps, "SMALL", 0)
    rng = np.random.default_rng(0)
    first, second, *rest = random_cnn(rng, 6, 2).stages
    stages = replace(first, activation=nn.Gelu()), replace(second, activation=nn.Silu()), *rest
    a, image = Network(36, stages), rng.random(36)
    b, box = generators.perturbed(rng, a, 0.02), Box(image - 0.005, image + 0.005)
    assert isinstance(schedule_for(pair_of(paired_on(a, b, box))), OnWindows)
    assert_only_the_true_claim_checks(a, b, box, tmp_path / "proof")


def test_tuned_hints_on_curves_that_fall_or_are_steep_check(tmp_path):
    """With more than eight inputs, the search tunes the lines of the ReLUs."""
    rng = np.random.default_rng(0)
    first, second, last = generators.random_mlp(rng, [9, 6, 4, 1]).stages
    a = Network(9, (first, replace(second, activation=nn.Square()), last))
    b, box = generators.perturbed(rng, a, 0.1), generators.random_box(rng, 9, 0.3)
    epsilon = 1.01 * bound(a, b, box, depth=2, threads=1).upper_bound
    verify(a, b, box, epsilon, certificate=tmp_path / "proof", timeout=HANG, threads=1)
    assert read_certificate(tmp_path / "proof").evidence.hints
    assert check(tmp_path / "proof", a, b).verdict == "verified"


def test_a_proof_may_rest_on_the_outputs_known_range(tmp_path):
    """Four normalised values lie within 2 of zero, where lines give a bound in the thousands."""
    rng = np.random.default_rng(0)
    first, last = generators.random_mlp(rng, [10, 8, 4]).stages
    a = Network(10, (first, replace(last, activation=nn.Normalise(np.arange(4)[None], 1e-5, True))))
    b, box = generators.perturbed(rng, a, 0.3), generators.random_box(rng, 10, 100.0)
    assert verify(a, b, box, 4.1, depth=0, certificate=tmp_path / "proof").verdict == "verified"
    assert check(tmp_path / "proof", a, b).verdict == "verified"


def unread(curve, first=None):
    """A curve of the input, or of its ReLU less one half, which the output then ignores."""
    stages = [Stage((Term(0, Dense([[1.0]])),), [0.0], first)] if first else []
    stages.append(Stage((Term(len(stages), Dense([[1.0]])),), [-0.5 * len(stages)], curve))
    return Network(1, (*stages, Stage((Term(len(stages), Dense([[0.0]])),), [0.0])))


@pytest.mark.parametrize("is_paired", [False, True])
@pytest.mark.parametrize(
    ("curve", "kept", "left"),
    [
        (nn.Log(), 1e-9, 0),
        (nn.Rsqrt(), 1e-9, 0),
        (nn.Reciprocal(), 1e-9, -1),
        (nn.Sqrt(), 0, -1e-300),
    ],
)
def test_nothing_is_proved_where_a_domain_is_left(curve, kept, left, is_paired):
    a = unread(curve)
    proof = Proof((Link(0, 0), Link(1, 1)) if is_paired else None, np.zeros(1), ())
    assert check(bare(a, a, [Box([kept], [1])], Within(1.0), proof), a, a).verdict == "verified"
    with pytest.raises(CertificateError, match="do not prove"):
        check(bare(a, a, [Box([left], [1])], Within(1.0), proof), a, a)


def test_a_split_cannot_hide_the_part_that_leaves_a_domain():
    """Where the root's argument is at most 0, it is not only 0."""
    a = unread(nn.Sqrt(), nn.Relu())
    matching = tuple(Link(k, k) for k in range(3))
    proof = Proof(matching, np.array([code(Split.NEURON_A, 2), 0, 0]), ())
    assert check(bare(a, a, [Box([0.6], [1])], Within(1.0), proof), a, a).verdict == "verified"
    with pytest.raises(CertificateError, match="do not prove"):
        check(bare(a, a, [Box([0.4], [1])], Within(1.0), proof), a, a)
