"""Whatever the matching, a joint's sides compute exactly A and B."""

import numpy as np
import pytest

from reludiff.lowering import Link, join, lower, side_by_side
from reludiff.lowering.joining import ABSENT
from reludiff.support.errors import InputError
from tests.lowering.joints import assert_joint_of
from tests.oracles import generators


def random_matching(rng, a, b):
    def places(count, width):
        return rng.permutation(np.concatenate([np.arange(count), np.full(width - count, ABSENT)]))

    links, i, j = [], 0, 0
    while i < len(a.stages) or j < len(b.stages):
        here = [*a.stages[i : i + 1], *b.stages[j : j + 1]]
        if len(here) == 2 and here[0].kind == here[1].kind and rng.random() < 0.8:
            width = max(len(stage.bias) for stage in here) + rng.integers(3)
            links.append(Link(i, j, *(places(len(stage.bias), width) for stage in here)))
        elif j == len(b.stages) or (i < len(a.stages) and rng.random() < 0.5):
            links.append(Link(i, ABSENT))
        else:
            links.append(Link(ABSENT, j))
        i, j = i + (links[-1].a != ABSENT), j + (links[-1].b != ABSENT)
    return tuple(links)


@pytest.mark.parametrize("seed", range(60))
def test_any_valid_matching_keeps_both_networks(seed):
    rng = np.random.default_rng(seed)
    first = generators.random_network(rng, inputs=3, outputs=2 * (seed % 2))
    second = generators.random_network(rng, inputs=3, outputs=first.output_size)
    second = generators.perturbed(rng, first) if seed % 3 else second
    a, b = (lower(network, "real" if seed % 4 else "float32") for network in (first, second))
    assert_joint_of(join(a, b, random_matching(rng, a, b)), a, b, rng)
    apart = side_by_side(a, b)
    assert_joint_of(apart, a, b, rng)
    assert all(stage.shared for stage in apart.stages[:-1])
    assert apart.stages[-1].kind == "linear"


@pytest.mark.parametrize(
    "matching",
    [
        (),
        (Link(0, 0),),
        (Link(1, 1), Link(0, 0)),
        (Link(0, 0), Link(0, 0), Link(1, 1)),
        (Link(0, 0), Link(1, 1), Link(2, 2)),
        (Link(-2, -2), Link(1, 1)),
        (Link(0, 0), Link(ABSENT, ABSENT), Link(1, 1)),
        (Link(0, ABSENT), Link(1, 0), Link(ABSENT, 1)),
        (Link(0, 0, np.array([0, 0])), Link(1, 1)),
        (Link(0, 0, np.array([0, -2])), Link(1, 1)),
        (Link(0, 0, np.array([0, ABSENT])), Link(1, 1)),
        (Link(0, 0, np.array([0.0, 1.0])), Link(1, 1)),
        (Link(0, 0, np.array([0, 1, ABSENT])), Link(1, 1)),
    ],
)
def test_an_invalid_matching_is_refused(matching):
    plain = lower(generators.random_mlp(np.random.default_rng(0), [3, 2, 2]))
    with pytest.raises(InputError, match="matching"):
        join(plain, plain, matching)


def test_equal_stages_are_shared_unless_they_round():
    network = generators.random_mlp(np.random.default_rng(0), [3, 2, 2])
    for arithmetic, expected in (("real", True), ("float32", False)):
        plain = lower(network, arithmetic)
        joint = join(plain, plain, tuple(Link(k, k) for k in range(len(plain.stages))))
        assert {stage.shared for stage in joint.stages} == {expected}
