"""Products, norms, powers and Elu in the plain form, in any frames."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.claim.query import make_query
from reludiff.claim.question import HowFar
from reludiff.lowering import lower
from reludiff.lowering.balance import balanced
from reludiff.lowering.claims import lower_query
from reludiff.lowering.pairing import match
from reludiff.lowering.products import Frames
from reludiff.network import Elu, Normalise, Power, Product
from tests.lowering.containment import assert_contains, chain
from tests.oracles import exact, generators


def assert_equals(network, plain, x):
    """The plain network can give the output, and nothing that is far from it."""
    assert_contains(plain, x, exact.evaluate(network, x), digits=1e6)
    ends = np.array(exact.reach(plain, x), float)
    assert np.allclose(ends, network(x)[:, None], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("kind", generators.COMPOUND)
def test_a_rewrite_adds_next_to_nothing(kind):
    rng = np.random.default_rng(0)
    for _ in range(8):
        network = generators.random_network(rng, (kind,), depth=2)
        assert_equals(network, lower(network), rng.normal(size=network.input_size))


@pytest.mark.parametrize("exponent", [2, 3, 4, 7, -1, -2, -3, 0.5, -0.5, 1.5, -2.5, 0.3, -1.7])
def test_powers(exponent):
    network = chain(Power(exponent))
    for x in [0.37, 2.9, *([-1.3] if float(exponent).is_integer() else [])]:
        assert_equals(network, lower(network), [x])


@pytest.mark.parametrize("elu", [Elu(), Elu(0.1, 1 / 3, 0.7), Elu(-2), Elu(0), Elu(0.3, 1, 0.3)])
def test_an_elu_whose_constants_round(elu):
    network = chain(elu, size=4)
    assert_equals(network, lower(network), [-30.0, -0.3, 0.0, 1.7])


def test_no_frame_changes_a_product():
    rng = np.random.default_rng(0)
    network = chain(Product(rng.integers(40, size=(40, 2))), size=40)
    x = rng.normal(size=40)
    for size in (1e-300, 1e-9, 1.0, 1e9, 1e300):
        centres, spreads = rng.normal(size=(2, 2, 40)) * np.exp(5 * rng.normal(size=(2, 2, 40)))
        with np.errstate(all="ignore"):
            plain = balanced(lower(network), {1: Frames(size * centres, abs(spreads))}, x, x)
        assert exact.trace_plain(plain, x)[-1].values == exact.evaluate(network, x)


def test_a_norm_of_one_outlier_reaches_what_is_known():
    plain = lower(chain(Normalise([range(4)], 0.0, centred=False), size=4))
    assert abs(exact.trace_plain(plain, [5.0, 0, 0, 0])[-1].values[0] - 2) < 1e-50
    assert 2 <= plain.stages[-1].known[0, 1] < 2.0001


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_joint_form_computes_both_networks_within_its_known_ranges(arithmetic):
    rng = np.random.default_rng(1)
    kinds = (*generators.COMPOUND, "product", "layernorm", "clip", "tanh", "silu")
    for trial in range(30):
        a = generators.random_network(rng, kinds, inputs=3, outputs=2, depth=3)
        b = generators.perturbed(rng, a)
        if trial % 3 == 0:
            b = generators.random_network(rng, kinds, inputs=3, outputs=2, depth=2)
        box = generators.random_box(rng, 3, 10 ** rng.uniform(-3, 0.5), fixed=0.2)
        lowered = lower_query(make_query(a, b, box, HowFar(), {"arithmetic": arithmetic}))
        moving = lowered.moving
        joint = lowered.joint(match(lowered.a, lowered.b, box.lower[moving], box.upper[moving]))
        for x in generators.points_in(rng, box, 2):
            sides = exact.trace_joint(joint, x[moving])
            for network, layers, which in zip((a, b), sides, "ab", strict=True):
                assert np.allclose(np.array(layers[-1].values, float), network(x), 1e-8, 1e-8)
                for stage, layer in zip(joint.stages, layers, strict=True):
                    if (known := getattr(stage, f"known_{which}")) is not None:
                        room = Fraction(1, 10**60)
                        for z, (least, most) in zip(layer.sums, known.tolist(), strict=True):
                            assert least <= z + room
                            assert z - room <= most
