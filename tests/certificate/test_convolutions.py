"""Convolutional networks, on which the checker goes forwards with generators."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from reludiff import Box, CertificateError, Network, bound, check, verify
from reludiff.certificate.births import Births
from reludiff.certificate.contents import Proof
from reludiff.certificate.heuristics import Passes
from reludiff.certificate.schedule import OnWindows, schedule_for
from reludiff.certificate.storage import read_certificate
from reludiff.certificate.trusted import maps
from reludiff.certificate.trusted.bounds import Bounds
from reludiff.certificate.trusted.layers import pair_of
from reludiff.lowering import Link, lower
from reludiff.lowering.pairing import pair as paired
from reludiff.network import Clip, Dense, MaxPool, Relu, Stage, Stencil, Term
from reludiff.question import Within
from tests.certificate.test_bounds import run_exactly, unknown_ranges, usual_advice
from tests.certificate.test_rejecting import bare
from tests.limits import HANG
from tests.oracles import generators


@pytest.fixture(autouse=True)
def _no_stencil_is_small(monkeypatch):
    monkeypatch.setattr(maps, "SMALL", 0)


def random_cnn(rng, side, channels):
    """Two convolutions, a residual link around a third, a MaxPool, and three outputs."""

    def convolved(source, inputs, k, side):
        kernels = generators.normal(rng, (channels, inputs, k, k), (2 / inputs) ** 0.5 / k)
        return Term(source, generators.convolution(kernels, side))

    def stage(*terms):
        return Stage(terms, generators.normal(rng, terms[0].map.output_size, 0.1), Relu())

    width = channels * (side - 4) ** 2
    copy, pool = Stencil.identity(width), MaxPool(np.arange(width).reshape(-1, 2))
    scores = Dense(generators.normal(rng, (3, width // 2), width**-0.5))
    stages = (
        stage(convolved(0, 1, 3, side)),
        stage(convolved(1, channels, 3, side - 2)),
        stage(convolved(2, channels, 1, side - 4), Term(2, copy)),
        Stage((Term(3, copy),), np.zeros(width), pool),
        Stage((Term(4, scores),), np.zeros(3)),
    )
    return Network(side * side, stages)


def brightened(network, image):
    """The network's outputs as a function of what is added to every pixel of an image."""
    first = Stage((Term(0, Dense(np.ones((len(image), 1)))),), image, Clip(0.0, 1.0))
    later = [replace(s, terms=tuple(Term(k + 1, m) for k, m in s.terms)) for s in network.stages]
    return Network(1, (first, *later))


def random_pair(seed, side, channels, has_one_input):
    rng = np.random.default_rng(seed)
    a, image = random_cnn(rng, side, channels), rng.random(side * side)
    b = generators.perturbed(rng, a, 0.02)
    if has_one_input:
        return brightened(a, image), brightened(b, image), Box([-0.3], [0.3])
    return a, b, Box(image - 0.01, image + 0.01)


def paired_on(a, b, box, arithmetic="real"):
    return paired(lower(a, arithmetic), lower(b, arithmetic), box.lower, box.upper)


@pytest.mark.parametrize("seed", range(6))
def test_forms_hold_and_are_far_tighter_than_intervals(seed):
    a, b, box = random_pair(seed, 7, 2, has_one_input=seed % 2)
    joint, rng = paired_on(a, b, box), np.random.default_rng(seed)
    pair, widths = pair_of(joint), []
    for births in None, Births(pair):
        ranges = unknown_ranges(pair, [box])
        with np.errstate(all="ignore"):
            Bounds(pair, ranges, usual_advice(pair, 1, passes=Passes(births, False)))
        widths.append((ranges.high - ranges.low)[:, 0, -3:].sum(axis=1))
    assert (widths[1] < widths[0] / 2).all()
    for x in generators.points_in(rng, box, 4):
        (z, y), _ = run_exactly(rng, joint, x)
        assert (ranges.low[:, 0].astype(object) <= [z, y, y - z]).all()
        assert (ranges.high[:, 0].astype(object) >= [z, y, y - z]).all()


@pytest.mark.parametrize("has_one_input", [True, False])
def test_a_proof_is_confirmed_and_the_same_tree_proves_nothing_false(has_one_input, tmp_path):
    a, b, box = random_pair(0, 8, 3, has_one_input)
    assert isinstance(schedule_for(pair_of(paired_on(a, b, box))), OnWindows)
    ends = bound(a, b, box, gap=0.05 if has_one_input else 0.5, timeout=HANG, threads=1)
    path = tmp_path / "proof"
    verify(a, b, box, 1.001 * ends.upper_bound, certificate=path, timeout=HANG, threads=1)
    assert check(path, a, b).verdict == "verified"

    true = read_certificate(path)
    false = true._replace(claim=true.claim._replace(question=Within(0.999 * ends.lower_bound)))
    with pytest.raises(CertificateError, match="do not prove"):
        check(false, a, b)


def test_memory_follows_the_real_weights():
    """As a matrix, the second convolution alone would take 3 GB in each network."""
    a, b, _ = random_pair(0, 40, 16, has_one_input=True)
    box = Box([-1e-3], [1e-3])
    epsilon = 1.1 * np.abs(b(np.zeros(1)) - a(np.zeros(1))).max()
    matching = tuple(Link(k, k) for k in range(len(lower(a, "real").stages)))
    certificate = bare(a, b, [box], Within(epsilon), Proof(matching, np.zeros(1), ()))
    tracemalloc.start()
    try:
        assert check(certificate, a, b).verdict == "verified"
        assert tracemalloc.get_traced_memory()[1] < 150e6
    finally:
        tracemalloc.stop()
