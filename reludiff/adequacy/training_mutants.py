"""Mutation analysis of training code: would the tests notice this change to the learner?"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from reludiff.adequacy import data
from reludiff.adequacy.relations import RELATIONS
from reludiff.adequacy.significance import (
    RunsTest,
    ScoreComparison,
    Status,
    classify,
    compare_runs,
    holm,
)
from reludiff.adequacy.source_mutants import source_mutants
from reludiff.adequacy.training_runs import Labelled, Run, Runs, Scores, Trainer
from reludiff.claim.result import SCHEMA, plain
from reludiff.runtimes.base import one_line
from reludiff.runtimes.child import NoAnswer, described
from reludiff.support.errors import InputError, check_positive

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Pair: TypeAlias = "tuple[ArrayLike, ArrayLike]"
TrainingStatus: TypeAlias = Status | Literal["fatal", "timed out", "never executed"]

MUTANTS = 100
_ORDINARY = "accuracy"

# A run has timed out after this many times the original's slowest, but not before these seconds.
_SLOWER, _LEAST_SECONDS = 10.0, 5.0
_NO_LIMIT = 1e6


class Variant(NamedTuple):
    """What became of one variant. `comparisons` starts with accuracy on the ordinary tests."""

    name: str
    status: TrainingStatus
    separated_by: tuple[str, ...]
    comparisons: tuple[ScoreComparison, ...]


@dataclass(frozen=True)
class TrainingAnalysis:
    """The answer of `analyse_training`, with the variants by name.

    Attributes:
        causes: Why each variant that is fatal, or timed out, is so.
    """

    variants: dict[str, Variant]
    runs: int
    causes: dict[str, str] = field(default_factory=dict)
    interrupted: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA} | plain(vars(self))


def analyse_training(
    train: Trainer,
    variants: Mapping[str, Trainer] | None,
    training: Pair,
    tests: Pair,
    *,
    shifted: Mapping[str, Pair] | None = None,
    relations: Sequence[str] = tuple(RELATIONS),
    curve: Sequence[float] = (0.1, 0.3),
    radius: float | None = None,
    runs: int = 20,
    subsample: float = 0.9,
    test: RunsTest = "t",
    count: int = MUTANTS,
    timeout: float | None = None,
    seed: int = 0,
    progress: data.OnProgress = data.silent,
) -> TrainingAnalysis:
    """Train the original and each variant repeatedly, and class each variant by hypothesis tests.

    A variant that accuracy does not kill goes on to the separating checks, whose p-values are
    corrected by Holm's method. Each is scored against the original, so a relation that the learner
    itself breaks does no harm. Ctrl-C ends the analysis, and returns the variants that are done.

    Args:
        train, variants: Functions of (inputs, labels, seed) that return a model: a function of
            flat inputs, or an object with `predict`, that gives labels or class scores. With None
            for the variants, they are mutants of `train`'s source, at most `count` of them.
        training, tests: Each is (inputs, labels), with classes 0 to k - 1.
        shifted: More labelled test sets, by name.
        relations: The metamorphic relations to check. Some change the number of attributes or
            classes, which the learner must then take from its data.
        curve: The shares of the training data at which to check the learning curve.
        radius: Check adversarial robustness within this distance of each test, per attribute.
        subsample: Each run trains on this random share of the data. Without it, a deterministic
            learner's runs have no spread, and one changed prediction would be significant.
        test: "t" or "wilcoxon".
        timeout: The seconds that one run of a variant may take, in a process of its own. For
            mutants it is by default ten times the original's slowest, and at least 5. Without it,
            variants that are given run in this process.
    """
    _check_settings(variants, relations, [*curve, subsample], runs, test)
    known = _training_set(training)
    sets = {_ORDINARY: _test_set(tests, "the test", known)}
    for name, pair in (shifted or {}).items():
        sets[f"accuracy on {name}"] = _test_set(pair, f"the {name!r}", known)
    checks = _checks(sets, relations, curve, radius)
    rng = data.seeded(seed)
    seeds = rng.integers(2**31, size=runs).tolist()
    is_apart = variants is None or timeout is not None
    if timeout is not None:
        check_positive(timeout, "the time limit")
    if variants is None:
        data.check_count(count, "the number of mutants")
        train, variants = source_mutants(train, count, rng)

    def scores(trainer: Trainer, name: str) -> closing[Scores]:
        own = Runs(trainer, name, known, subsample, seeds, checks)
        return closing(Scores(own, _NO_LIMIT if is_apart else None, progress))

    judged: dict[str, Variant] = {}
    causes: dict[str, str] = {}
    with scores(train, "the original") as original, suppress(KeyboardInterrupt):
        for name, trainer in variants.items():
            with scores(trainer, name) as variant:
                compare = partial(_compare, original, variant, test, timeout)
                try:
                    judged[name] = _judge(name, compare, list(checks), len(sets))
                except _Failed as failure:
                    status, causes[name] = failure.args
                    judged[name] = Variant(name, status, (), ())
                if name not in causes and not variant.was_reached:
                    judged[name] = judged[name]._replace(status="never executed")
    return TrainingAnalysis(judged, runs, causes, len(judged) < len(variants))


class _Failed(Exception):
    """A variant gave no score. The arguments are its class and the cause."""


def _compare(
    original: Scores, variant: Scores, test: RunsTest, timeout: float | None, check: str
) -> ScoreComparison:
    try:
        expected = original(check)
    except NoAnswer as failure:
        raise InputError(f"the original fails on the check '{check}': {failure}") from failure
    if variant.patience is not None:
        variant.patience = timeout or max(_LEAST_SECONDS, _SLOWER * original.slowest)
    try:
        found = variant(check)
    except NoAnswer as failure:
        raise _Failed("timed out" if failure.kind == "hang" else "fatal", failure.detail) from None
    except Exception as error:
        raise _Failed("fatal", one_line(described(error))) from None
    return compare_runs(check, expected, found, test)


def _judge(
    name: str, compare: Callable[[str], ScoreComparison], checks: list[str], data_sets: int
) -> Variant:
    """Class a variant. The first `data_sets` checks are accuracies, the ordinary one leading."""
    ordinary = compare(checks[0])
    others = [] if ordinary.is_worse else holm([compare(check) for check in checks[1:]])
    separating = tuple(other.check for other in others if other.differs)
    status = classify([ordinary, *others][:data_sets], bool(separating))
    return Variant(name, status, separating, (ordinary, *others))


def _checks(
    sets: dict[str, Labelled],
    relations: Sequence[str],
    curve: Sequence[float],
    radius: float | None,
) -> dict[str, Callable[[Run], float]]:
    tests = sets[_ORDINARY]
    checks = {name: partial(Run.accuracy, tests=labelled) for name, labelled in sets.items()}
    for relation in relations:
        checks[relation] = partial(Run.persistence, tests=tests, relation=relation)
    for share in curve:
        name = f"accuracy with {100 * share:g}% of the data"
        checks[name] = partial(Run.accuracy_with_less, tests=tests, share=share)
    if radius is not None:
        check_positive(radius, "the radius")
        checks["robustness"] = partial(Run.robustness, tests=tests, radius=radius)
    return dict(checks)


def _check_settings(
    variants: Mapping[str, Trainer] | None,
    relations: Sequence[str],
    shares: Sequence[float],
    runs: int,
    test: str,
) -> None:
    if variants is not None and not (isinstance(variants, Mapping) and variants):
        raise InputError("give the variants as a dictionary from names to training functions")
    for relation in set(relations) - set(RELATIONS):
        raise InputError(f"there is no relation {relation!r}: choose from {', '.join(RELATIONS)}")
    if not all(0 < share <= 1 for share in shares):
        raise InputError("a share of the training data must be above 0 and at most 1")
    if test not in get_args(RunsTest):
        raise InputError(f"the test must be 't' or 'wilcoxon', not {test!r}")
    data.check_count(runs, "the number of runs", least=2)


def _training_set(pair: Pair) -> Labelled:
    inputs = data.as_rows(pair[0], "the training inputs")
    labels = data.as_labels(pair[1], "the training labels", len(inputs))
    if len(np.unique(labels)) != labels.max() + 1:
        raise InputError("the training labels must use every class from 0 to their largest")
    return Labelled(inputs, labels)


def _test_set(pair: Pair, what: str, training: Labelled) -> Labelled:
    inputs = data.as_rows(pair[0], f"{what} inputs", training.inputs.shape[1])
    classes = int(training.labels.max()) + 1
    return Labelled(inputs, data.as_labels(pair[1], f"{what} labels", len(inputs), classes))
