"""No steps lose the goal in which a claim is false, so the rest of the checker needs no trust."""

import ast
from pathlib import Path

import numpy as np
import pytest

from reludiff import CertificateError, Network, check
from reludiff.certificate import checker, trusted
from reludiff.certificate.heuristics import STYLES, Heuristics
from reludiff.certificate.trusted.cases import cases_of
from reludiff.certificate.trusted.goals import Goals
from reludiff.certificate.trusted.layers import pair_of
from reludiff.lowering import Link, join, lower
from reludiff.question import Within


def goals_left(seed, epsilon, rounds):
    """B - A is a narrow peak of size 1, anywhere. Split at random, and bound after each round."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(-60, 60) + np.array([-1.0, 0.0, 1.0])
    peak = (-1) ** seed * np.array([[1.0, -2.0, 1.0]])
    a, b = (Network.dense([[[64.0]] * 3, w], [-corners, [0.0]]) for w in (0 * peak, peak))
    pair = pair_of(join(lower(a), lower(b), (Link(0, 0), Link(1, 1))))
    cases = cases_of(Within(epsilon), (0,), 1)
    goals, numbers = Goals(pair, cases, [(-np.ones(1), np.ones(1))]), [0]
    for _ in range(rounds):
        for number in list(numbers):
            if rng.random() < 0.1:
                numbers.append(goals.set_apart(number, rng.integers(-1, 3)))
            else:
                neuron = rng.integers(pair.inputs if rng.random() < 0.7 else pair.neurons)
                numbers.append(goals.cut(number, rng.integers(2), neuron))
        styles = rng.choice(STYLES, len(numbers))
        with np.errstate(all="ignore"):
            goals.bound(numbers, Heuristics(pair, cases, styles, [{}] * len(numbers)))
        if not (numbers := [number for number in numbers if number in goals]):
            break
    return len(goals)


@pytest.mark.parametrize("seed", range(6))
def test_random_splits_prove_a_true_claim_and_never_a_false_one(seed):
    assert goals_left(seed, 1.01, rounds=100) == 0
    assert goals_left(seed, 0.99, rounds=14) > 0


def test_a_walk_that_gives_up_in_silence_confirms_nothing(by_inputs, monkeypatch):
    monkeypatch.setattr(checker, "walk", lambda *_: (1, 1, 0))
    with pytest.raises(CertificateError, match="left unproved"):
        check(by_inputs.path, by_inputs.a, by_inputs.b)


def test_the_trusted_part_imports_nothing_else_of_the_checker():
    imported = {
        node.module
        for path in Path(trusted.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("reludiff.certificate")
    }
    assert {name.split(".")[2] for name in imported} == {"trusted"}
