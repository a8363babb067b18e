import os

import numpy as np
import pytest

from reludiff import InputError
from reludiff.adequacy import analyse_training
from reludiff.adequacy.source_mutants import source_mutants
from tests.adequacy.test_training_mutants import TESTS, TRAINING, centroids
from tests.limits import HANG

pytest.importorskip("cloudpickle")

SCALE = 3


class Shift:
    def by(self, x: "list[1]"):
        return x + SCALE


def helper(x):
    return Shift().by(x)


def not_used(x):
    return x * 7


def mutants_of(function):
    original, mutants = source_mutants(function, 100, np.random.default_rng(0))
    return original, {name.partition(" ")[2]: mutant for name, mutant in mutants.items()}


def test_a_mutant_changes_one_place_in_the_function_or_in_what_it_uses():
    limit = 10

    def outer(x):
        if x > limit:
            x -= 2
        return helper(x)

    original, mutants = mutants_of(outer)
    assert [original(x) for x in (10, 11)] == [13, 12]
    assert {name: [mutant(x) for x in (10, 11)] for name, mutant in mutants.items()} == {
        "x + SCALE -> x - SCALE": [7, 6],
        "x > limit -> x >= limit": [11, 12],
        "x -= 2 -> x += 2": [13, 16],
        "x -= 2 -> pass": [13, 14],
        "2 -> 3": [13, 11],
    }
    assert outer(11) == 12


def test_a_mutant_knows_whether_its_change_was_reached():
    def choose(x):
        return 1.5 if x else False

    mutants = mutants_of(choose)[1]
    assert [(mutant(1), mutant.was_reached) for mutant in mutants.values()] == [
        (15.0, True),
        (1.5, False),
    ]


def learner(x, y, seed):
    while x is None or len(x) == 0:
        x = -x
    means = np.array([x[y == label].mean(axis=0) for label in np.unique(y)])
    return lambda rows: np.linalg.norm(rows[:, None] - means, axis=2).argmin(axis=1)


@pytest.mark.parametrize(
    ("timeout", "wanted"),
    [
        (
            HANG,
            {
                "2 -> 3": "fatal",
                "-x -> x": "never executed",
                "y == label -> y != label": "killed",
                "x is None or len(x) == 0 -> x is None and len(x) == 0": "equivalent",
            },
        ),
        (0.1, {"len(x) == 0 -> len(x) != 0": "timed out"}),
    ],
)
def test_generated_mutants_are_classed_and_none_ends_the_run(monkeypatch, timeout, wanted):
    original, mutants = mutants_of(learner)
    chosen = original, {name: mutants[name] for name in wanted}
    monkeypatch.setattr("reludiff.adequacy.training_mutants.source_mutants", lambda *_: chosen)
    options = {"relations": [], "curve": [], "runs": 10, "timeout": timeout}
    found = analyse_training(learner, None, TRAINING, TESTS, **options)
    assert {name: variant.status for name, variant in found.variants.items()} == wanted


def test_with_a_time_limit_a_given_variant_may_end_its_process():
    variants = {"exits": lambda x, y, seed: os._exit(3)}
    found = analyse_training(centroids, variants, TRAINING, TESTS, runs=2, timeout=HANG)
    assert (found.variants["exits"].status, found.causes) == (
        "fatal",
        {"exits": "crashed (exit status 3)"},
    )


def test_an_original_that_fails_or_has_no_source_is_refused():
    def broken(x, y, seed):
        return 1 / 0

    with pytest.raises(InputError, match="original fails on the check 'accuracy': ZeroDivision"):
        analyse_training(broken, None, TRAINING, TESTS)
    for train in (lambda x, y, seed: None, print):
        with pytest.raises(InputError, match="need the training function's source"):
            analyse_training(train, None, TRAINING, TESTS)
