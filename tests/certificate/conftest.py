from typing import NamedTuple

import numpy as np
import pytest

from reludiff import Box, Network, bound, verify
from reludiff.certificate.contents import Certificate
from reludiff.certificate.storage import read_certificate
from tests.oracles import generators


class Proved(NamedTuple):
    """A certificate for an epsilon a little above `largest`, a difference that is reached."""

    a: Network
    b: Network
    box: Box
    largest: float
    path: str
    certificate: Certificate


def _proved(folder, **options):
    rng = np.random.default_rng(3)
    a = generators.random_mlp(rng, [3, 8, 8, 2])
    b = generators.perturbed(rng, a, 0.05)
    box = Box([-1.0] * 3, [1.0] * 3)
    worst = bound(a, b, box, gap=1e-3, threads=1).worst_input
    largest = float(np.abs(b(worst) - a(worst)).max())
    path = folder / "proof"
    result = verify(a, b, box, 1.02 * largest, certificate=path, threads=1, **options)
    assert result.verdict == "verified"
    return Proved(a, b, box, largest, path, read_certificate(path))


@pytest.fixture
def quietly():
    """As in `check`, an overflow or a NaN gives no warning."""
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="session")
def by_inputs(tmp_path_factory):
    return _proved(tmp_path_factory.mktemp("by_inputs"), branching="inputs")


@pytest.fixture(scope="session")
def by_neurons(tmp_path_factory):
    return _proved(tmp_path_factory.mktemp("by_neurons"), branching="neurons")
